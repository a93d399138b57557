#include "watch.h"
#include <sys/stat.h>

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

void config_watch_start(struct config_watch *watch, const char *file)
{
    struct entries entries = {&watch->arena};
    struct stat outermost;

    config_watch_fini(watch);
    /* A pipe can be read only once. */
    if (stat(file, &outermost) == 0 && !S_ISREG(outermost.st_mode))
        return;
    /* Only the list matters. If a file is wrong or missing, mending that one is the next change. */
    files_read(&entries, &watch->files, file, "");
    watch->seen = watch->reported = digest_files(&watch->files);
}

void config_watch_fini(struct config_watch *watch)
{
    arena_fini(&watch->arena);
    *watch = (struct config_watch){0};
}

bool config_watch_changed(struct config_watch *watch, const char *file)
{
    uint64_t before = watch->seen;

    watch->seen = digest_files(&watch->files);
    if (watch->seen != before || watch->seen == watch->reported)
        return false;
    config_watch_start(watch, file);
    return true;
}
