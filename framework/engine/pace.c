#include "pace.h"
#include <sched.h>

/* Time outside Weft that is only a caller's loop, such as MPI's round of its other transports. */
#define BACK_TO_BACK_US 1

void pace_catch_up(struct weft_ep *ep)
{
    if (!ep->station.context->simulator)
        station_tick_soon(&ep->station);
}

/* With more processes than cores, the peer that we spin for may be waiting for this core. */
void pace_leave_idle(struct weft_ep *ep)
{
    /* The thread's own, since one loop may spin on several endpoints. */
    static _Thread_local uint64_t left_at, spinning_since;
    const struct weft_context *context = ep->station.context;
    uint64_t called_at = ep->called_at;

    ep_leave(ep);
    if (context->settings.wait_mode == WAIT_SPIN || context->simulator)
        return;
    if (called_at - left_at > cycles_in_us(BACK_TO_BACK_US))
        spinning_since = called_at;
    if ((called_at - spinning_since) / cycles_in_us(1) >= context->settings.spin_ns / 1000)
        sched_yield();
    left_at = cycles_now();
}
