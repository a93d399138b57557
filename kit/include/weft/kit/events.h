/* A port's descriptors and timers, behind its `fd` and `service_at_ns`.
 *
 * Watches and timers are embedded in their owners. A callback may close or cancel any of them and
 * free its owner at once: nothing that is closed or cancelled is called afterwards. */
#ifndef WEFT_KIT_EVENTS_H
#define WEFT_KIT_EVENTS_H

#include <sys/epoll.h>
#include <weft/hardware.h>
#include <weft/kit/list.h>

struct events {
    struct weft_port *port;
    struct timer *earliest;    /* the root of a pairing heap */
    struct epoll_event *batch; /* being dispatched */
    int batch_count;
};

struct watch {
    struct events *events;
    int fd; /* -1 if there is none */
    uint32_t wanted;
    void (*ready)(struct watch *watch, uint32_t happened);
};

struct timer {
    struct events *events;
    void (*expired)(struct timer *timer);
    uint64_t due_ns; /* WEFT_UNLIMITED while it is not set */
    struct list siblings, children;
};

/* For open_port(): makes port->fd an epoll set. Returns WEFT_OK or weft_fail(...). */
int events_init(struct events *events, struct weft_port *port);
void events_fini(struct events *events);
/* Calls a bounded batch of ready watches, and returns how many. poll() may use it too. */
int events_dispatch(struct events *events);
/* All that service() has to do: dispatches, runs the timers that are due, and asks for the next. */
void events_service(struct events *events);

static inline uint64_t events_now_ns(const struct events *events)
{
    return weft_now_ns(events->port->device->module);
}

/* The watch owns fd, which may be -1, and wants nothing yet. */
void watch_init(struct watch *watch, struct events *events, int fd,
                void (*ready)(struct watch *watch, uint32_t happened));
/* EPOLLIN and the like; with 0 it leaves the set. Free if unchanged. False, with errno set. */
bool watch_want(struct watch *watch, uint32_t wanted);
/* Gives the descriptor up to the caller. */
int watch_release(struct watch *watch);
/* Hangs up and closes, if it has a descriptor. Keeps errno. */
void watch_close(struct watch *watch);

void timer_init(struct timer *timer, struct events *events, void (*expired)(struct timer *timer));
/* Replaces its time. 0 means the next service(), and WEFT_UNLIMITED cancels. It expires once. */
void timer_set(struct timer *timer, uint64_t due_ns);
void timer_cancel(struct timer *timer);

static inline void timer_set_in(struct timer *timer, uint64_t delay_ns)
{
    timer_set(timer,
              delay_ns == WEFT_UNLIMITED ? delay_ns : events_now_ns(timer->events) + delay_ns);
}

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->due_ns != WEFT_UNLIMITED;
}

#endif
