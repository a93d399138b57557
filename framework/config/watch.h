/* Notices when an ini, or a file that it includes, has changed. */
#ifndef CONFIG_WATCH_H
#define CONFIG_WATCH_H

#include <stdbool.h>

struct config_watch;

/* Watches `file` from its present state on. NULL, with the error text set, if memory ran out. */
struct config_watch *config_watch_open(const char *file);
void config_watch_close(struct config_watch *watch);

/* True once for each change. A change counts only when it has stayed the same between two calls,
 * since an editor may be half way. */
bool config_watch_changed(struct config_watch *watch, const char *file);

#endif
