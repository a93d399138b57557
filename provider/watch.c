/* Sleeping until a queue or a counter has news.
 *
 * News comes from an endpoint's descriptor, or from another thread's call, which rings the bell of
 * every armed watch. A sleeper arms under the lock, after its last look, so it misses neither. */
#include "endpoint.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_MS 1000000
#define SPIN_NS 20000 /* about what a sleep and a wake-up cost */

int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

struct deadline deadline_after(int timeout_ms)
{
    return (struct deadline){now_ns(), timeout_ms};
}

int deadline_left_ms(struct deadline deadline)
{
    if (deadline.timeout_ms < 0)
        return -1;
    int64_t left = deadline.timeout_ms - (now_ns() - deadline.start_ns) / NS_PER_MS;
    return left > 0 ? (int)left : 0;
}

static int include(int set, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};

    return epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event) && errno != EEXIST ? -errno : 0;
}

static int include_endpoint(int set, struct endpoint *ep)
{
    int descriptor = weft_ep_fd(ep->weft);

    return descriptor < 0 ? call_failed(descriptor) : include(set, descriptor);
}

static int open_descriptor(struct watch *watch)
{
    if (watch->descriptor >= 0)
        return 0;
    int set = epoll_create1(EPOLL_CLOEXEC);
    if (set < 0)
        return -errno;
    int result = include(set, watch->bell);
    for (size_t i = 0; i < watch->endpoints.count && !result; i++)
        result = include_endpoint(set, watch->endpoints.items[i]);
    if (result)
        close(set);
    else
        watch->descriptor = set;
    return result;
}

bool wait_kind_offered(enum fi_wait_obj kind)
{
    return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
           kind == FI_WAIT_YIELD;
}

int watch_init(struct watch *watch, struct domain *domain, enum fi_wait_obj kind)
{
    *watch = (struct watch){.domain = domain, .kind = kind, .bell = -1, .descriptor = -1};
    if (!wait_kind_offered(kind))
        return -FI_ENOSYS;
    if (kind != FI_WAIT_NONE && (watch->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return -errno;
    int result = kind == FI_WAIT_FD ? open_descriptor(watch) : 0;
    if (result)
        close(watch->bell);
    else
        domain->users++;
    return result;
}

int watch_fini(struct watch *watch)
{
    domain_lock(watch->domain);
    bool busy = watch->endpoints.count;
    watch_wake_all(watch->domain); /* which takes this one off the list */
    domain_unlock(watch->domain);
    if (busy)
        return -FI_EBUSY;
    if (watch->descriptor >= 0)
        close(watch->descriptor);
    if (watch->bell >= 0)
        close(watch->bell);
    free(watch->endpoints.items);
    watch->domain->users--;
    return 0;
}

int watch_add(struct watch *watch, struct endpoint *ep)
{
    if (watch->domain != ep->domain)
        return -FI_EDOMAIN;
    int result = watch->descriptor >= 0 ? include_endpoint(watch->descriptor, ep) : 0;
    return result ? result : endpoints_add(&watch->endpoints, ep);
}

void watch_remove(struct watch *watch, struct endpoint *ep)
{
    if (watch->descriptor >= 0)
        epoll_ctl(watch->descriptor, EPOLL_CTL_DEL, weft_ep_fd(ep->weft), NULL);
    endpoints_remove(&watch->endpoints, ep);
}

int watch_control(const struct watch *watch, int command, void *arg)
{
    switch (command) {
    case FI_GETWAITOBJ:
        *(enum fi_wait_obj *)arg = watch->kind;
        return 0;
    case FI_GETWAIT:
        if (watch->kind != FI_WAIT_FD)
            return -FI_ENODATA;
        *(int *)arg = watch->descriptor;
        return 0;
    default:
        return -FI_ENOSYS;
    }
}

void watch_ring(struct watch *watch)
{
    eventfd_write(watch->bell, 1);
}

void watch_wake_all(struct domain *domain)
{
    for (; domain->armed; domain->armed = domain->armed->next_armed) {
        domain->armed->armed = false;
        watch_ring(domain->armed);
    }
}

/* Makes progress and prepares for a sleep on the descriptor. -FI_EAGAIN: do not sleep now. */
static int arm(struct watch *watch, watch_test_fn *over, void *arg)
{
    eventfd_t rings;
    int result = watch->kind == FI_WAIT_NONE ? -FI_EINVAL : open_descriptor(watch);

    if (result)
        return result;
    /* A bell that has rung stays so until everyone asleep on it has heard. */
    if (!watch->sleepers)
        eventfd_read(watch->bell, &rings);
    endpoints_progress(&watch->endpoints);
    for (size_t i = 0; i < watch->endpoints.count && !result; i++)
        result = call_result(weft_ep_arm(watch->endpoints.items[i]->weft));
    if (result || over(arg))
        return result ? result : -FI_EAGAIN;
    if (!watch->armed) {
        watch->armed = true;
        watch->next_armed = watch->domain->armed;
        watch->domain->armed = watch;
    }
    return 0;
}

/* With the endpoints just armed, no other sleeper has to look again. */
static void unlock_quietly(struct domain *domain)
{
    if (domain->shared)
        pthread_mutex_unlock(&domain->lock);
}

int watch_try(struct watch *watch, watch_test_fn *over, void *arg)
{
    domain_lock(watch->domain);
    int result = arm(watch, over, arg);
    if (result)
        domain_unlock(watch->domain);
    else
        unlock_quietly(watch->domain);
    return result;
}

static void sleep_once(struct watch *watch, int timeout_ms)
{
    struct pollfd poller = {.fd = watch->descriptor, .events = POLLIN};

    watch->sleepers++;
    unlock_quietly(watch->domain);
    poll(&poller, 1, timeout_ms);
    domain_lock(watch->domain);
    watch->sleepers--;
}

int watch_wait(struct watch *watch, watch_test_fn *over, void *arg, int timeout_ms)
{
    if (watch->kind == FI_WAIT_NONE)
        return -FI_EINVAL;
    struct deadline deadline = deadline_after(timeout_ms);
    for (;;) {
        endpoints_progress(&watch->endpoints);
        if (over(arg))
            return 0;
        int left_ms = deadline_left_ms(deadline);
        if (!left_ms)
            return -FI_ETIMEDOUT;
        if (!watch->domain->shared && now_ns() - deadline.start_ns < SPIN_NS)
            continue;
        int result = arm(watch, over, arg);
        if (!result) {
            sleep_once(watch, left_ms);
        } else if (result == -FI_EAGAIN) {
            domain_unlock(watch->domain); /* other threads get their turn */
            domain_lock(watch->domain);
        } else {
            return result;
        }
    }
}
