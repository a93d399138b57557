/* Where an endpoint's counters live, and how they leave it. */
#ifndef FRAMEWORK_STATS_H
#define FRAMEWORK_STATS_H

#include "env/log.h"
#include <weft/stats.h>

struct stats_store {
    struct weft_stats *stats;
    struct log *log;
    int fd;          /* that `stats` maps, or -1 if they are on the heap */
    int copy_fd;     /* that gets copies of them, or -1 */
    char *directory; /* of WEFT_STATS, absolute; or NULL */
    char *path;      /* of the file there that outlasts a sudden end, or NULL */
    uint64_t copied_ns;
};

/* Counters that are zero but for what describes the process. NULL if memory ran out. */
struct weft_stats *stats_open(struct stats_store *store, struct log *log);

/* Call after each refresh of the levels. */
void stats_refreshed(struct stats_store *store);

/* Writes the counters into WEFT_STATS as JSON, if that is set, and frees them. */
void stats_close(struct stats_store *store);

#endif
