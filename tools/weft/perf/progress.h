/* A line on standard error that says how far a run is, if that is a terminal. */
#ifndef PERF_PROGRESS_H
#define PERF_PROGRESS_H

#include "job.h"

void progress_show(unsigned done, unsigned total, const struct job *job);

/* Call before printing anything else. */
void progress_clear(void);

#endif
