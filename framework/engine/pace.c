#include "pace.h"
#include <sched.h>

/* Fewer idle calls than this are just the wait for an answer. */
#define SHORT_IDLE_CALLS 64
/* Time outside Weft that is only a caller's loop, such as MPI's round of its other transports. */
#define BACK_TO_BACK_US 1

/* In cycles. They are the thread's own, since one loop may poll several endpoints. */
static _Thread_local struct {
    uint64_t worked_at, left_at, back_to_back_since;
} loop;

void pace_catch_up(struct weft_ep *ep)
{
    if (!ep->station.context->simulator)
        station_tick_soon(&ep->station);
}

/* One half of wait.spin passes with no work on any endpoint, and the other with calls timed. */
static bool half_has_passed(const struct weft_ep *ep, uint64_t since)
{
    uint64_t half_us = ep->station.context->settings.spin_ns / 2000;

    return (ep->called_at - since) / cycles_in_us(1) >= half_us;
}

static void review_work(struct weft_ep *ep)
{
    /* A receive that finds its message waiting completes with no help from progress. */
    if (ep->reviewed_completions != ep->operations.completions)
        ep->idle_calls = 0;
    ep->reviewed_completions = ep->operations.completions;
    if (ep->idle_calls < SHORT_IDLE_CALLS)
        loop.worked_at = ep->called_at;
    ep->may_spin = ep->idle_calls >= SHORT_IDLE_CALLS && half_has_passed(ep, loop.worked_at) &&
                   ep->station.context->settings.wait_mode != WAIT_SPIN;
}

/* Reading the clock is a third of an idle call. Calls that come quickly can go without, where the
 * progress thread looks at the descriptors if they stop. */
void pace_review(struct weft_ep *ep)
{
    uint64_t before = ep->reviewed_at;

    ep->called_at = ep->reviewed_at = cycles_now();
    review_work(ep);
    ep->is_untimed = ep->stand_in.thread && !ep->may_spin &&
                     ep->reviewed_at - before < cycles_in_us(RARE_CALL_US);
}

/* With more processes than cores, the peer that we spin for may be waiting for this core. */
void pace_leave_idle(struct weft_ep *ep)
{
    if (ep->called_at - loop.left_at > cycles_in_us(BACK_TO_BACK_US))
        loop.back_to_back_since = ep->called_at;
    review_work(ep);

    bool spins = ep->may_spin && half_has_passed(ep, loop.back_to_back_since);

    ep_leave(ep);
    if (spins)
        sched_yield();
    loop.left_at = cycles_now();
}
