/* Sleeping. One epoll set holds the ports' descriptors, a timer, and an event for other threads. */
#include "base/bytes.h"
#include "ep.h"
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>

/* Other events have their port's number. */
#define WAKE_EVENT (WEFT_MAX_HARDWARE + WEFT_MAX_RAIL_PORTS)
#define TIMER_EVENT (WAKE_EVENT + 1)
#define SPINS_PER_CLOCK 16
#define MAX_COURTESIES 64

static bool watch(struct sleeper *sleeper, int fd, uint32_t port)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = port};

    return fd >= 0 && epoll_ctl(sleeper->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

int sleeper_open(struct weft_ep *ep)
{
    struct sleeper *sleeper = &ep->sleeper;

    sleeper->epoll_fd = descriptor_lift(epoll_create1(EPOLL_CLOEXEC));

    bool good = sleeper->epoll_fd >= 0;

    if (good) {
        sleeper->wake_fd = descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
        good = watch(sleeper, sleeper->wake_fd, WAKE_EVENT);
    }
    if (good) {
        sleeper->timer_fd =
            descriptor_lift(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
        good = watch(sleeper, sleeper->timer_fd, TIMER_EVENT);
    }
    for (unsigned i = 0; good && i < ep->station.port_count; i++) {
        if (ep->station.ports[i].public.fd >= 0) {
            good = watch(sleeper, ep->station.ports[i].public.fd, i);
            sleeper->has_port_fds = true;
        }
    }
    if (!good)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make the endpoint's wait descriptor: %s",
                         error_explain(errno, (char[ERROR_TEXT_SIZE]){0}));
    return WEFT_OK;
}

int sleeper_watch(const struct port *port, unsigned number)
{
    struct weft_ep *ep = (struct weft_ep *)port->station;

    stand_in_unwatch_ports(ep);
    if (port->public.fd < 0 || watch(&ep->sleeper, port->public.fd, number))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_SYSTEM, "cannot wait for its port: %s",
                     error_explain(errno, (char[ERROR_TEXT_SIZE]){0}));
}

void sleeper_close(struct weft_ep *ep)
{
    int fds[] = {ep->sleeper.timer_fd, ep->sleeper.wake_fd, ep->sleeper.epoll_fd};

    for (unsigned i = 0; i < 3; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
}

void sleeper_service_ports(struct weft_ep *ep)
{
    struct epoll_event events[TIMER_EVENT + 1];
    int count =
        ep->sleeper.has_port_fds ? epoll_wait(ep->sleeper.epoll_fd, events, TIMER_EVENT + 1, 0) : 0;

    for (int i = 0; i < count; i++) {
        struct port *port = station_port(&ep->station, events[i].data.u32);

        if (port && port->hardware->service)
            port->hardware->service(&port->public);
    }
}

void sleeper_kick(struct weft_ep *ep)
{
    if (!ep->sleeper.kicked)
        eventfd_write(ep->sleeper.wake_fd, 1);
    ep->sleeper.kicked = true;
    ep->sleeper.armed = false;
}

/* Hardware that cannot say when it has work must be looked at now and then. */
static bool can_wake_us(const struct weft_ep *ep)
{
    for (unsigned i = 0; i < ep->station.port_count; i++) {
        if (ep->station.ports[i].public.fd < 0)
            return false;
    }
    return true;
}

uint64_t ep_next_deadline_ns(struct weft_ep *ep)
{
    bool sweeps = !list_empty(&ep->station.active) || ep->station.context->settings.follow;
    uint64_t due_ns = min_u64(sweeps ? ep->sweep_ns : WEFT_UNLIMITED, ep->matcher.review_ns);

    if (!list_empty(&ep->station.busy) || !list_empty(&ep->operations.paused))
        due_ns = min_u64(due_ns, ep->station.peers_due_ns);
    for (unsigned i = 0; i < ep->station.polled_count; i++)
        due_ns = min_u64(due_ns, ep->station.ports[i].public.service_at_ns);
    if (!can_wake_us(ep))
        due_ns = min_u64(due_ns, context_now_ns(ep->station.context) + MILLISECOND_NS);
    return due_ns;
}

void timer_set_at(int fd, uint64_t due_ns)
{
    struct itimerspec when = {0};

    /* A time of 0 would stop the timer. */
    if (due_ns != WEFT_UNLIMITED)
        when.it_value =
            (struct timespec){(time_t)(due_ns / 1000000000U), (long)(due_ns % 1000000000U) | 1};
    timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static bool has_work(const struct weft_ep *ep)
{
    return ep->station.restless && !list_empty(&ep->station.busy);
}

bool ports_arm(struct weft_ep *ep)
{
    station_tick_soon(&ep->station);
    if (has_work(ep) || ep->station.context->simulator)
        return false;
    /* Room that has come already wakes nobody. */
    if (!list_empty(&ep->station.stalled)) {
        list_splice(&ep->station.busy, &ep->station.stalled);
        if (peers_attend(ep))
            return false;
    }
    for (unsigned i = 0; i < ep->station.polled_count; i++) {
        struct port *port = &ep->station.ports[i];

        if (port->hardware->flush)
            port->hardware->flush(&port->public);
        if (port->hardware->arm && port->hardware->arm(&port->public) != WEFT_OK)
            return false;
    }
    ep_refresh_levels(ep); /* what others see for as long as it sleeps */
    return !has_work(ep);
}

/* Returns whether it is safe to sleep, provided that `woken` is then found clear. */
static bool arm(struct weft_ep *ep)
{
    struct sleeper *sleeper = &ep->sleeper;
    eventfd_t ignored;

    if (!ports_arm(ep))
        return false;
    /* While anyone sleeps, the event must stay set until they have seen it. */
    if (!sleeper->count) {
        eventfd_read(sleeper->wake_fd, &ignored);
        sleeper->kicked = false;
    }

    uint64_t due_ns = ep_next_deadline_ns(ep);

    if (due_ns != sleeper->timer_ns)
        timer_set_at(sleeper->timer_fd, due_ns);
    sleeper->timer_ns = due_ns;
    return true;
}

/* Leaves without waking other sleepers, for whom the endpoint has just been armed. */
static void leave_armed(struct weft_ep *ep)
{
    gate_leave(ep);
    if (ep->shared)
        lock_release(&ep->lock);
}

int ep_arm_and_leave(struct weft_ep *ep)
{
    uint64_t before = ep->operations.completions;

    if (!arm(ep) || ep->operations.completions != before ||
        atomic_exchange(&ep->sleeper.woken, false)) {
        ep_leave(ep);
        return WEFT_ERR_AGAIN;
    }
    ep->sleeper.armed = true;
    leave_armed(ep);
    return WEFT_OK;
}

/* Returns false if it cannot sleep yet. */
static bool sleep_for(struct weft_ep *ep, uint64_t longest_ns)
{
    struct epoll_event event;
    uint64_t before = ep->operations.completions;

    /* The event is cleared by the last to wake, so let the others wake first. */
    if (ep->sleeper.count && ep->sleeper.kicked) {
        leave_armed(ep);
        sched_yield();
        ep_enter(ep);
        return true;
    }
    if (!arm(ep) || ep->operations.completions != before || atomic_load(&ep->sleeper.woken))
        return false;
    ep->sleeper.count++;
    leave_armed(ep);
    int ready = epoll_wait(ep->sleeper.epoll_fd, &event, 1,
                           (int)min_u64((longest_ns - 1) / MILLISECOND_NS + 1, INT_MAX));

    ep_enter(ep);
    ep->sleeper.kicked |= ready == 1 && event.data.u32 == WAKE_EVENT;
    ep->sleeper.count--;
    station_tick_soon(&ep->station);
    return true;
}

static bool was_woken(struct weft_ep *ep)
{
    return atomic_load_explicit(&ep->sleeper.woken, memory_order_relaxed) &&
           atomic_exchange(&ep->sleeper.woken, false);
}

/* Lets other threads in, and takes up a new plan. A mutex is not fair, so they go first. */
static void step_aside(struct weft_ep *ep, bool yields)
{
    ep_leave(ep);
    if (yields)
        sched_yield();
    for (unsigned i = 0; i < MAX_COURTESIES && lock_is_wanted(&ep->lock); i++)
        sched_yield();
    ep_enter(ep);
}

void ep_wait(struct weft_ep *ep, uint64_t before, int timeout_ms)
{
    struct weft_context *context = ep->station.context;
    uint64_t busy_ns = context_now_ns(context);
    uint64_t end_ns =
        timeout_ms < 0 ? WEFT_UNLIMITED : busy_ns + (uint64_t)timeout_ms * MILLISECOND_NS;
    unsigned spins = context->simulator ? 1 : SPINS_PER_CLOCK;

    for (;;) {
        bool moved = false;

        for (unsigned i = 0; i < spins && ep->operations.completions == before; i++) {
            moved |= ep_progress(ep);
            if (lock_is_wanted(&ep->lock))
                break;
        }
        if (ep->operations.completions != before || was_woken(ep))
            return;

        uint64_t now_ns = context_now_ns(context);

        if (now_ns >= end_ns)
            return;
        if (moved)
            busy_ns = now_ns;

        bool has_spun = !moved && !context->simulator && context->settings.wait_mode != WAIT_SPIN &&
                        now_ns - busy_ns >= context->settings.spin_ns;

        if (has_spun && context->settings.wait_mode == WAIT_SLEEP && sleep_for(ep, end_ns - now_ns))
            continue;
        step_aside(ep, has_spun);
    }
}
