/* The driver's side: a peer, the lanes to it, and measurements on them. */
#ifndef PERF_SESSION_H
#define PERF_SESSION_H

#include "loops.h"
#include "options.h"
#include <sys/types.h>
#include <weft/stats.h>

struct session {
    const struct options *options;
    struct control control;
    pid_t child;       /* 0 if the peer is a listener */
    struct lane *lane; /* the one last used */
    uint64_t operations;
    unsigned lane_count;
    struct lane lanes[MAX_LANES];
};

/* What one or more runs of a job on one lane came to. Valid while the session lasts. */
struct result {
    struct job job; /* with the count of all runs together */
    uint64_t elapsed_ns;
    const char *hardware;
    /* How much the counters grew, indexed as in `stats`. */
    const struct weft_stats *stats;
    uint64_t routes[WEFT_MAX_ROUTES];
    uint64_t fallbacks[WEFT_MAX_FALLBACK_KINDS];
    struct rail_growth {
        uint64_t bytes_sent, bytes_received, failures;
    } rails[WEFT_MAX_RAIL_PORTS];
};

/* All of these report their own failure, and return an exit status. */

/* Starts or calls the peer, runs `experiment`, and ends the peer. */
int session_conduct(const struct options *options, int (*experiment)(struct session *session));

/* Adds session->lanes[n], for one of the compared files if any, and preferring `route` if given. */
int session_add_lane(struct session *session, unsigned variant, const char *route);

/* Runs the job until it is warm. Unless the user gave a count, sets one to fill the time. */
int session_warm_up(struct session *session, struct lane *lane, struct job *job);

/* Runs the job and adds it to `result`, which starts zeroed. `samples` may be NULL. */
int session_measure(struct session *session, struct lane *lane, const struct job *job,
                    struct result *result, struct samples *samples);

/* What the peer moves over rails is counted here only once it has told. For JSON, waits for that,
 * and adds it to `result` unless that is NULL. It concerns the lane last used. */
int session_await_rail_news(struct session *session, const struct job *job, struct result *result);

/* Measures one turn of a warm job, and gives the time that each operation took. The next turn's
 * count follows that pace, so that a machine under load does not drag the experiment out. */
int session_take_turn(struct session *session, struct lane *lane, struct job *job,
                      struct result *result, struct samples *samples, double *pace_ns);

static inline double result_ns_per_operation(const struct result *result)
{
    return (double)result->elapsed_ns / (double)result->job.count;
}

#endif
