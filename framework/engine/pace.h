/* How often the application calls. One that spins is spared the slow work and gives up its core;
 * one that works between calls gets all that has arrived, and keeps its core. */
#ifndef FRAMEWORK_PACE_H
#define FRAMEWORK_PACE_H

#include "cycles.h"
#include "ep.h"

/* After this long, a look at the descriptors costs about a hundredth of the time passed. */
#define RARE_CALL_US 50

void pace_catch_up(struct weft_ep *ep);
/* Every few calls: decides whether each of the next is worth timing. */
void pace_review(struct weft_ep *ep);
void pace_leave_idle(struct weft_ep *ep);

static inline void pace_begin_call(struct weft_ep *ep)
{
    if (likely(ep->is_untimed))
        return;

    uint64_t now = cycles_now();
    uint64_t gap = now - ep->called_at;

    ep->called_at = now;
    if (unlikely(gap > cycles_in_us(RARE_CALL_US)))
        pace_catch_up(ep);
}

/* In place of ep_leave(), for a call that does not block. */
static inline void pace_leave(struct weft_ep *ep)
{
    if (unlikely(ep->may_spin))
        pace_leave_idle(ep);
    else
        ep_leave(ep);
}

#endif
