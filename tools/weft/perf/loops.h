/* The loops that are timed. Each returns false if the lane or its control line has failed. */
#ifndef PERF_LOOPS_H
#define PERF_LOOPS_H

#include "lane.h"

/* The durations of single round trips, in nanoseconds, for as many as there is room. */
struct samples {
    double *values;
    size_t count, room;
};

/* Does this side's part of the prepared job. `samples` may be NULL. */
bool loop_run(struct lane *lane, struct samples *samples);

/* Keeps the endpoint going until the other side has something to say. */
bool loop_await_note(struct lane *lane);

/* The target of one-sided operations sees none of them go by, so it deals with the bytes of a
 * whole job before and after. That limits such a job to one operation for each slot. */
uint64_t job_most_at_once(const struct job *job);
void loop_stock_target(struct lane *lane);
bool loop_audit_target(struct lane *lane);

#endif
