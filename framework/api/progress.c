/* The application's calls that move traffic, or wait for it. */
#include "engine/progress.h"
#include "base/bytes.h"
#include "engine/pace.h"
#include <limits.h>
#include <sys/eventfd.h>

/* Returns how many completions there were. */
static inline __attribute__((always_inline)) int progress_and_leave(struct weft_ep *ep,
                                                                    uint64_t before)
{
    pace_begin_call(ep);
    progress(ep);
    if (unlikely(ep->operations.stored_bytes))
        follow_bulk(ep);

    int count = (int)min_u64(ep->operations.completions - before, INT_MAX);

    pace_leave(ep);
    return count;
}

static __attribute__((noinline)) int enter_and_progress(struct weft_ep *ep)
{
    int delivered = ep_enter_slowly(ep);

    return delivered < 0 ? delivered
                         : progress_and_leave(ep, ep->operations.completions - (unsigned)delivered);
}

int weft_ep_progress(struct weft_ep *ep)
{
    return likely(ep_enter_quickly(ep)) ? progress_and_leave(ep, ep->operations.completions)
                                        : enter_and_progress(ep);
}

int weft_ep_wait(struct weft_ep *ep, int timeout_ms)
{
    if (timeout_ms == 0)
        return weft_ep_progress(ep);

    int count = ep_enter_quickly(ep) ? 0 : ep_enter_slowly(ep);

    if (count < 0)
        return count;

    uint64_t before = ep->operations.completions - (unsigned)count;

    pace_begin_call(ep);
    ep_progress(ep);
    if (ep->operations.completions == before)
        ep_wait(ep, before, timeout_ms);
    count = (int)min_u64(ep->operations.completions - before, INT_MAX);
    ep_leave(ep);
    return count;
}

void weft_ep_wake(struct weft_ep *ep)
{
    if (!ep)
        return;
    atomic_store(&ep->sleeper.woken, true);
    eventfd_write(ep->sleeper.wake_fd, 1);
}

int weft_ep_fd(struct weft_ep *ep)
{
    return ep ? ep->sleeper.epoll_fd : weft_fail(WEFT_ERR_INVALID, "the endpoint is NULL");
}

int weft_ep_arm(struct weft_ep *ep)
{
    int delivered = ep_enter_quickly(ep) ? 0 : ep_enter_slowly(ep);

    if (delivered <= 0)
        return delivered ? delivered : ep_arm_and_leave(ep);
    ep_leave(ep);
    return WEFT_ERR_AGAIN;
}
