/* Sleeping until a queue or a counter has news.
 *
 * News comes from a parked endpoint's descriptor, or from another thread's call, which rings the
 * bell of an armed watch. A sleeper arms under the guard, after its last look, so it misses
 * neither.
 */
#include "endpoint.h"
#include <sys/eventfd.h>
#include <time.h>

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

bool wait_kind_offered(enum fi_wait_obj kind)
{
    return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
           kind == FI_WAIT_YIELD;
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

void watch_wake(struct watch *watch)
{
    if (watch->armed)
        watch_ring(watch);
    watch->armed = false;
}

/* Prepares for a sleep on the descriptor. -FI_EAGAIN: do not sleep now. */
static int arm(struct watch *watch, watch_test_fn *over, void *arg)
{
    eventfd_t rings;
    int result = watch_open_descriptor(watch);

    if (result)
        return result;
    /* A bell that has rung stays so until everyone asleep on it has heard. */
    if (!watch->sleepers)
        eventfd_read(watch->bell, &rings);
    result = watch_park_all(watch);
    if (result || over(arg))
        return result ? result : -FI_EAGAIN;
    watch->armed = true;
    return 0;
}

int watch_try(struct watch *watch, watch_test_fn *over, void *arg)
{
    if (watch->kind == FI_WAIT_NONE)
        return -FI_EINVAL;
    ward_lock(&watch->ward);
    watch_progress(watch);
    int result = over(arg) ? -FI_EAGAIN : arm(watch, over, arg);
    ward_unlock(&watch->ward);
    return result;
}

static void sleep_once(struct watch *watch, int timeout_ms)
{
    struct pollfd poller = {.fd = watch->descriptor, .events = POLLIN};

    watch->sleepers++;
    ward_unlock(&watch->ward);
    poll(&poller, 1, timeout_ms);
    ward_lock(&watch->ward);
    watch->sleepers--;
}

int watch_wait(struct watch *watch, watch_test_fn *over, void *arg, int timeout_ms)
{
    if (watch->kind == FI_WAIT_NONE)
        return -FI_EINVAL;
    struct deadline deadline = deadline_after(timeout_ms);
    for (;;) {
        watch_progress(watch);
        if (over(arg))
            return 0;
        ward_unlock(&watch->ward); /* other threads get their turn */
        int left_ms = deadline_left_ms(deadline);
        bool spins = now_ns() - deadline.start_ns < SPIN_NS;
        ward_lock(&watch->ward);
        if (!left_ms)
            return over(arg) ? 0 : -FI_ETIMEDOUT;
        int result = spins ? -FI_EAGAIN : arm(watch, over, arg);
        if (!result)
            sleep_once(watch, left_ms);
        else if (result != -FI_EAGAIN)
            return result;
    }
}
