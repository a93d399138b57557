/* Notices when an ini, or a file that it includes, has changed. */
#ifndef CONFIG_WATCH_H
#define CONFIG_WATCH_H

#include "files.h"

/* Starts zeroed. */
struct config_watch {
    struct arena arena;
    struct file_list files;
    uint64_t seen, reported; /* digests of the files' identities, sizes and times */
};

/* Watches `file` from its present state on, in place of what was watched before. */
void config_watch_start(struct config_watch *watch, const char *file);
void config_watch_fini(struct config_watch *watch);

/* True once for each change. A change counts only when it has stayed the same between two calls,
 * since an editor may be half way. */
bool config_watch_changed(struct config_watch *watch, const char *file);

#endif
