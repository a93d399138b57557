/* Where an endpoint's counters live, and how they leave it. */
#ifndef FRAMEWORK_STATS_H
#define FRAMEWORK_STATS_H

#include "env/log.h"
#include <weft/stats.h>

/* Zeroed counters with their magic, in a memory file (*fd) or, failing that, in plain memory
 * (*fd = -1). NULL if memory ran out. */
struct weft_stats *stats_open(int *fd);

/* Writes the counters into WEFT_STATS, if that is set, and frees them. */
void stats_close(struct weft_stats *stats, int fd, struct log *log);

#endif
