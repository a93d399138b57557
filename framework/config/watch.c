#include "watch.h"
#include "files.h"
#include <stdlib.h>
#include <sys/stat.h>

struct config_watch {
    struct arena arena;
    struct file_list files;
    uint64_t seen, reported; /* digests of the files' identities, sizes and times */
};

static uint64_t mix(uint64_t digest, uint64_t value)
{
    digest = (digest ^ value) * 0x9e3779b97f4a7c15U;
    return digest ^ digest >> 32;
}

static uint64_t digest_files(const struct file_list *files)
{
    uint64_t digest = 0;

    for (unsigned i = 0; i < files->count; i++) {
        struct stat file;

        if (stat(files->paths[i], &file) != 0)
            file = (struct stat){0};
        digest = mix(mix(digest, file.st_ino), (uint64_t)file.st_size);
        digest = mix(mix(digest, (uint64_t)file.st_mtim.tv_sec), (uint64_t)file.st_mtim.tv_nsec);
    }
    return digest;
}

static void restart(struct config_watch *watch, const char *file)
{
    struct entries entries = {&watch->arena};
    struct stat outermost;

    arena_fini(&watch->arena);
    *watch = (struct config_watch){0};
    /* A pipe can be read only once. */
    if (stat(file, &outermost) == 0 && !S_ISREG(outermost.st_mode))
        return;
    /* Only the list matters. If a file is wrong or missing, mending that one is the next change. */
    files_read(&entries, &watch->files, file, "");
    watch->seen = watch->reported = digest_files(&watch->files);
}

struct config_watch *config_watch_open(const char *file)
{
    struct config_watch *watch = calloc(1, sizeof(*watch));

    if (watch)
        restart(watch, file);
    else
        weft_fail(WEFT_ERR_NO_MEMORY, "out of memory to follow %s", file);
    return watch;
}

void config_watch_close(struct config_watch *watch)
{
    if (watch)
        arena_fini(&watch->arena);
    free(watch);
}

bool config_watch_changed(struct config_watch *watch, const char *file)
{
    uint64_t before = watch->seen;

    watch->seen = digest_files(&watch->files);
    if (watch->seen != before || watch->seen == watch->reported)
        return false;
    restart(watch, file);
    return true;
}
