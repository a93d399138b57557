/* Finds module files and loads them with libltdl. */
#include "catalog.h"
#include "words.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <ltdl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY_POINT "weft_module_entry"

/* libltdl counts its users and each file's loads, but is not safe for threads. */
static pthread_mutex_t ltdl_lock = PTHREAD_MUTEX_INITIALIZER;

static int add_library_directory(struct catalog *catalog)
{
    Dl_info library;

    if (!dladdr(&ltdl_lock, &library) || !strchr(library.dli_fname, '/'))
        return WEFT_OK;

    int length = (int)(strrchr(library.dli_fname, '/') - library.dli_fname);
    const char *directory = arena_print(catalog->arena, "%.*s/weft", length, library.dli_fname);
    if (!directory)
        return WEFT_ERR_NO_MEMORY;
    catalog->directories[catalog->directory_count++] = directory;
    return WEFT_OK;
}

int catalog_init(struct catalog *catalog, struct arena *arena, const char *module_path)
{
    char *rest = arena_copy(arena, module_path);

    *catalog = (struct catalog){.arena = arena};
    if (!rest)
        return WEFT_ERR_NO_MEMORY;
    while (rest) {
        const char *directory = trim(strsep(&rest, ":"));

        if (!*directory)
            continue;
        if (catalog->directory_count == MAX_DIRECTORIES)
            return weft_fail(WEFT_ERR_CONFIG, "weft.module_path has more than %d directories",
                             MAX_DIRECTORIES);
        catalog->directories[catalog->directory_count++] = directory;
    }
    return add_library_directory(catalog);
}

static void unload(struct module_file *file)
{
    if (!file->handle)
        return;
    pthread_mutex_lock(&ltdl_lock);
    lt_dlclose(file->handle);
    lt_dlexit();
    pthread_mutex_unlock(&ltdl_lock);
    file->handle = NULL;
}

void catalog_fini(struct catalog *catalog)
{
    for (struct module_file *file = catalog->files; file; file = file->next)
        unload(file);
}

/* Asks a question about a file's bytes, without running any of them. False if it is unreadable. */
static bool file_is(const char *path, bool (*question)(const char *bytes, size_t size))
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *bytes = MAP_FAILED;
    struct stat facts;

    if (fd < 0)
        return false;
    if (fstat(fd, &facts) == 0)
        bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return false;

    bool answer = question(bytes, (size_t)facts.st_size);
    munmap(bytes, (size_t)facts.st_size);
    return answer;
}

static bool a_module(const char *bytes, size_t size)
{
    return memmem(bytes, size, ENTRY_POINT, sizeof(ENTRY_POINT));
}

/* The dynamic loader dies of SIGBUS on a half-copied file. Section headers come last in one. */
static bool cut_short(const char *bytes, size_t size)
{
    const ElfW(Ehdr) *header = (const void *)bytes;

    return size >= sizeof(*header) && memcmp(bytes, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_shoff + (size_t)header->e_shnum * header->e_shentsize > size;
}

static int open_with_ltdl(struct module_file *file, void **entry)
{
    int status = WEFT_OK;

    pthread_mutex_lock(&ltdl_lock);
    bool started = lt_dlinit() == 0;
    file->handle = started ? lt_dlopen(file->module.path) : NULL;
    if (file->handle) {
        *entry = lt_dlsym(file->handle, ENTRY_POINT);
    } else {
        const char *cause = lt_dlerror();

        status = weft_fail(WEFT_ERR_CONFIG, "libltdl: %s", cause ? cause : "unknown error");
        if (started)
            lt_dlexit();
    }
    pthread_mutex_unlock(&ltdl_lock);
    return status;
}

/* Whoever reports the problem gives the path. */
static const char *without_path(const char *cause, const char *path)
{
    size_t length = strlen(path);

    return strncmp(cause, path, length) == 0 && cause[length] == ':' ? cause + length + 2 : cause;
}

static int open_file(struct arena *arena, struct module_file *file)
{
    const struct weft_module_info *(*entry)(void) = NULL;

    if (file_is(file->module.path, cut_short))
        return weft_fail(WEFT_ERR_CONFIG, "the file is cut short; install it again");

    /* libltdl binds lazily, and calls every failure "file not found". Loading the file first finds
     * an unresolved symbol now, and gives the real cause. */
    void *bound = dlopen(file->module.path, RTLD_NOW | RTLD_LOCAL);
    if (!bound)
        return weft_fail(WEFT_ERR_CONFIG, "%s", without_path(dlerror(), file->module.path));

    int status = open_with_ltdl(file, (void **)&entry);
    dlclose(bound);
    if (status != WEFT_OK)
        return status;
    if (!entry)
        return weft_fail(WEFT_ERR_CONFIG,
                         "it has no entry point " ENTRY_POINT "; define it with WEFT_MODULE()");
    return descriptor_copy(arena, file, entry());
}

static int locate(struct catalog *catalog, struct module_file *file)
{
    struct phrase searched = {""};

    for (unsigned i = 0; i < catalog->directory_count; i++) {
        char *path = arena_print(catalog->arena, "%s/%s.so", catalog->directories[i], file->name);
        char resolved[PATH_MAX];

        if (!path)
            return WEFT_ERR_NO_MEMORY;
        if (access(path, F_OK) != 0) {
            bool odd = errno != ENOENT;

            phrase_list(&searched, ", ", catalog->directories[i]);
            if (odd)
                phrase_add(&searched, " (%s)", strerror(errno));
            continue;
        }
        /* Loaded files are told apart by name, so a name must not depend on the directory. */
        if (*path != '/' && realpath(catalog->directories[i], resolved))
            path = arena_print(catalog->arena, "%s/%s.so", resolved, file->name);
        file->module.path = path;
        return path ? WEFT_OK : WEFT_ERR_NO_MEMORY;
    }
    return weft_fail(WEFT_ERR_CONFIG, "no %s.so in %s", file->name, searched.text);
}

struct module_file *catalog_find(const struct catalog *catalog, const char *name)
{
    struct module_file *file = catalog->files;

    while (file && strcmp(file->name, name) != 0)
        file = file->next;
    return file;
}

struct module_file *catalog_load(struct catalog *catalog, const char *name)
{
    struct module_file *file = catalog_find(catalog, name), **end = &catalog->files;

    if (file)
        return file;
    file = arena_zeroed(catalog->arena, sizeof(*file));
    if (!file || !(file->name = arena_copy(catalog->arena, name)))
        return NULL;

    int status = locate(catalog, file);
    if (status == WEFT_OK)
        status = open_file(catalog->arena, file);
    if (status != WEFT_OK) {
        unload(file);
        file->module = (struct config_module){.path = file->module.path};
        if (status != WEFT_ERR_CONFIG ||
            !(file->problem = arena_copy(catalog->arena, weft_last_error())))
            return NULL;
    }
    while (*end)
        end = &(*end)->next;
    return *end = file;
}

void catalog_list(struct catalog *catalog, struct module_file *file)
{
    struct module_file **link = &catalog->files;

    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    while (*link)
        link = &(*link)->next;
    *link = file;
    file->next = NULL;
    file->listed = true;
}

/* Loading runs a library's constructors, so leave alone whatever is plainly not a module. */
static int load_if_module(struct catalog *catalog, const char *directory, char *file_name)
{
    char path[PATH_MAX], *suffix = strrchr(file_name, '.');

    if (!suffix || strcmp(suffix, ".so") != 0 ||
        (size_t)snprintf(path, sizeof(path), "%s/%s", directory, file_name) >= sizeof(path))
        return WEFT_OK;
    *suffix = '\0';
    if (!is_name(file_name) || !file_is(path, a_module))
        return WEFT_OK;
    return catalog_load(catalog, file_name) ? WEFT_OK : WEFT_ERR_NO_MEMORY;
}

int catalog_load_all(struct catalog *catalog)
{
    int status = WEFT_OK;

    for (unsigned i = 0; i < catalog->directory_count && !catalog->complete; i++) {
        struct dirent **found;
        int count = scandir(catalog->directories[i], &found, NULL, alphasort);

        for (int j = 0; j < count; j++) {
            if (status == WEFT_OK)
                status = load_if_module(catalog, catalog->directories[i], found[j]->d_name);
            free(found[j]);
        }
        if (count >= 0)
            free(found);
    }
    catalog->complete = status == WEFT_OK;
    return status;
}
