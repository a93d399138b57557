/* A read that finds its queue empty in the middle of an exchange goes on polling for a moment.
 *
 * Between two reads, MPI does work of its own or yields the core, which can take longer than the
 * next completion does. A caller whose completions do not come that soon is soon left alone. */
#include "endpoint.h"

#define LINGER_NS 8000 /* an answer from this host, or a 64 KiB message */
#define MAX_POLLS_PER_CLOCK 32
#define MAX_PENALTY 255

static bool poll_briefly(struct cq *cq)
{
    int64_t end_ns = 0;

    /* The clock costs more than a poll of shared memory, and much less than one of a socket. */
    for (unsigned polls = 2;; polls += polls < MAX_POLLS_PER_CLOCK ? polls : 0) {
        for (unsigned i = 0; i < polls; i++) {
            endpoints_progress(&cq->watch.endpoints);
            if (!cq_empty(cq))
                return true;
        }
        if (!end_ns)
            end_ns = now_ns() + LINGER_NS;
        else if (now_ns() >= end_ns)
            return false;
    }
}

void cq_linger(struct cq *cq)
{
    struct linger *linger = &cq->linger;

    linger->earned = false;
    if (linger->skips)
        linger->skips--;
    else if (poll_briefly(cq))
        linger->penalty /= 2;
    else
        linger->skips = linger->penalty = (2 * linger->penalty + 1) & MAX_PENALTY;
}
