/* One process's end of a measured connection: a context, its endpoint and the buffers.
 * Each configuration that takes part in an experiment has a lane of its own. */
#ifndef PERF_LANE_H
#define PERF_LANE_H

#include "control.h"
#include "recipe.h"

#define MAX_LANES 32

struct lane {
    struct weft_ep *ep;
    weft_peer_t peer;
    int status; /* of the first failure */
    unsigned spins;
    bool drives; /* this is the side that holds the stopwatch */

    /* The job under way. Operation n uses slot n % slots, which is `stride` bytes from the last.
     * When nobody looks at the bytes, that is 0, and all operations share one buffer. */
    struct job job;
    unsigned slots;
    size_t stride;
    size_t inbound;            /* the offset of a ping-pong's receive buffer */
    struct weft_remote remote; /* the peer's buffer */
    uint64_t arrivals;         /* of the peer's writes with data */
    uint64_t arrived_data;     /* the sum of their data */

    uint8_t *buffer;
    size_t buffer_length;
    enum memory memory;
    struct weft_region *region;

    struct weft_context *context;
    struct control *control;
    uint64_t last_look_ns;
    char error[2 * MAX_ERROR];
    bool busy[MAX_WINDOW]; /* an operation's context points at its flag */
};

/* Functions that can fail return lane->status. A lane that failed to open is closed too. */
int lane_open(struct lane *lane, const struct recipe *recipe, struct control *control);
int lane_connect(struct lane *lane, const struct weft_address *address);
void lane_close(struct lane *lane);

/* Lays out the buffer for a job, and describes it for the peer. */
int lane_prepare(struct lane *lane, const struct job *job, struct weft_remote *memory);

int lane_fail(struct lane *lane, int status, const char *format, ...) WEFT_PRINTF(3, 4);

/* Records the failure of a call to Weft, if `status` is one. */
int lane_check(struct lane *lane, int status);

/* Looks at the control line, if `interval_ns` has passed. False if that is broken. */
bool lane_look_up(struct lane *lane, uint64_t interval_ns);

/* The status and text that best explain why a session broke off. `lane` may be NULL. */
int lane_diagnose(struct lane *lane, struct control *control, const char **text);

/* How many operations a job can have in flight, each in a slot. */
unsigned job_slots(const struct job *job);

/* Whether the peer answers each operation with one of its own. */
static inline bool job_is_ping_pong(const struct job *job)
{
    return job->test == TEST_LATENCY && (job->op == OP_SEND || job->op == OP_WRITE_DATA);
}

#endif
