/* Two configurations, measured in turns. A machine's speed drifts, but it does so for both, so the
 * ratio within a round is steadier than either figure. */
#ifndef PERF_COMPARE_H
#define PERF_COMPARE_H

#include "session.h"

struct spread {
    double min, p10, median, p90, p99, max;
};

struct comparison {
    unsigned rounds;
    struct result results[2];
    struct spread speedup;          /* of the second over the first, round by round */
    struct spread round_trip_ns[2]; /* of single operations, in a latency test */
};

/* Sorts the values, of which there is at least one. */
struct spread spread_of(double *values, size_t count);

/* Runs the job on the session's first two lanes. Returns an exit status. */
int compare_lanes(struct session *session, const struct job *job, struct comparison *comparison);

#endif
