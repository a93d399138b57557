/* Hears from the kernel when addresses stop meaning the pages they meant: munmap, mremap, brk,
 * madvise, or a new mapping on top. There is one monitor in a process, because a mapping can
 * report to only one, and each of its readers gets every change. */
#ifndef FRAMEWORK_MONITOR_H
#define FRAMEWORK_MONITOR_H

#include "spans.h"

#define MONITOR_REMEDY "use Linux 5.11 or later (6.10 on aarch64), and allow userfaultfd in seccomp"

struct monitor_reader {
    uint64_t next; /* the number of the next change to read */
};

/* Fails, with the error text set, where changes cannot be observed. */
int monitor_open(void);
void monitor_close(void);

/* Returns whether every change to the range will be reported. */
bool monitor_watch(struct span span);

/* Whether monitor_next() will now give every change that has already happened. */
bool monitor_is_current(void);
bool monitor_next(struct monitor_reader *reader, struct span *changed);

#endif
