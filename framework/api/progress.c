/* The application's calls that move traffic, or wait for it. */
#include "engine/progress.h"
#include "base/bytes.h"
#include "engine/pace.h"
#include <limits.h>
#include <sys/eventfd.h>

int weft_ep_progress(struct weft_ep *ep)
{
    int status = ep_enter(ep);

    if (unlikely(status))
        return status;

    uint64_t before = ep->operations.completions;

    pace_begin_call(ep);
    progress(ep);
    if (unlikely(ep->operations.stored_bytes))
        follow_bulk(ep);
    status = (int)min_u64(ep->operations.completions - before, INT_MAX);
    pace_leave(ep);
    return status;
}

int weft_ep_wait(struct weft_ep *ep, int timeout_ms)
{
    if (timeout_ms == 0)
        return weft_ep_progress(ep);

    int status = ep_enter(ep);

    if (status)
        return status;

    uint64_t before = ep->operations.completions;

    pace_begin_call(ep);
    ep_progress(ep);
    if (ep->operations.completions == before)
        ep_wait(ep, before, timeout_ms);
    status = (int)min_u64(ep->operations.completions - before, INT_MAX);
    ep_leave(ep);
    return status;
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
    int status = ep_enter(ep);

    return status ? status : ep_arm_and_leave(ep);
}
