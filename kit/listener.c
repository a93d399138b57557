#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/listener.h>

#define MILLISECOND 1000000ull
#define GRACE_NS (200 * MILLISECOND)
#define REST_NS (50 * MILLISECOND)
#define SHED_NS MILLISECOND
#define MAX_STRANGERS 1024
#define ACCEPT_BATCH 32

struct listening {
    struct watch watch;
    struct listener *listener;
    struct list node;
};

/* ---- Callers ---- */

static struct caller *oldest(const struct seats *seats)
{
    /* NOLINTNEXTLINE(*unix.Malloc): a caller leaves its seat before it is freed */
    return list_first(&seats->callers, struct caller, node);
}

static void seat(struct caller *caller, struct seats *seats)
{
    if (caller->seats)
        caller->seats->count--;
    list_remove(&caller->node);
    caller->seats = seats;
    if (seats) {
        list_append(&seats->callers, &caller->node);
        seats->count++;
    }
}

static void fill_patient_seat(struct listener *listener)
{
    if (listener->hurried.count && listener->patient.count < listener->max_strangers / 2)
        seat(oldest(&listener->hurried), &listener->patient);
}

static void caller_close(struct caller *caller, bool overdue)
{
    struct listener *listener = caller->listener;

    if (listener->rules->leave)
        listener->rules->leave(caller, overdue);
    watch_close(&caller->watch);
    timer_cancel(&caller->timer);
    seat(caller, NULL);
    free(caller);
    fill_patient_seat(listener);
}

void caller_trust(struct caller *caller)
{
    timer_cancel(&caller->timer);
    seat(caller, &caller->listener->trusted);
    fill_patient_seat(caller->listener);
}

void caller_pause(struct caller *caller, uint64_t delay_ns)
{
    caller_trust(caller);
    watch_want(&caller->watch, 0);
    timer_set_in(&caller->timer, delay_ns);
}

static void caller_ready(struct watch *watch, uint32_t happened)
{
    struct caller *caller = container_of(watch, struct caller, watch);

    if (!caller->listener->rules->hear(caller))
        caller_close(caller, false);
}

/* What a stranger has said counts, however late this process comes to read it. */
static void caller_expired(struct timer *timer)
{
    struct caller *caller = container_of(timer, struct caller, timer);

    if (!watch_want(&caller->watch, EPOLLIN) || !caller->listener->rules->hear(caller))
        caller_close(caller, false);
    else if (caller->seats != &caller->listener->trusted)
        caller_close(caller, true);
}

static void caller_open(struct listener *listener, struct caller *caller, int fd)
{
    caller->listener = listener;
    caller->since_ns = events_now_ns(listener->events);
    list_init(&caller->node);
    watch_init(&caller->watch, listener->events, fd, caller_ready);
    timer_init(&caller->timer, listener->events, caller_expired);
    timer_set_in(&caller->timer, listener->timeout_ns);
    seat(caller, &listener->hurried);
    fill_patient_seat(listener);
    if (!watch_want(&caller->watch, EPOLLIN) || !listener->rules->hear(caller))
        caller_close(caller, false);
}

static bool evict(struct seats *seats, uint64_t grace_ns)
{
    struct caller *caller = oldest(seats);

    if (!caller || events_now_ns(caller->listener->events) - caller->since_ns < grace_ns)
        return false;
    caller_expired(&caller->timer);
    return true;
}

/* ---- Accepting ---- */

static bool want_callers(struct listener *listener, uint32_t wanted)
{
    bool all = true;

    weft_list_each (node, &listener->sockets)
        all &= watch_want(&container_of(node, struct listening, node)->watch, wanted);
    return all;
}

/* Callers wait in the kernel's backlog meanwhile, and nobody spins on them. */
static void rest(struct listener *listener, uint64_t time_ns)
{
    want_callers(listener, 0);
    timer_set_in(&listener->rest, time_ns);
}

static void rested(struct timer *timer)
{
    struct listener *listener = container_of(timer, struct listener, rest);

    if (!want_callers(listener, EPOLLIN))
        rest(listener, REST_NS);
}

static int accept_from(int fd)
{
    return descriptor_lift(accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static bool has_backlog(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

static void keep_spare(struct listener *listener)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = fcntl(listener->events->port->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static void drop_spare(struct listener *listener)
{
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    listener->spare_fd = -1;
}

static void refuse_backlog(struct listener *listener, int listening_fd)
{
    drop_spare(listener);
    for (int i = 0, fd; i < SOMAXCONN && (fd = accept_from(listening_fd)) >= 0; i++) {
        if (listener->rules->refuse)
            listener->rules->refuse(fd);
        close(fd);
    }
    keep_spare(listener);
}

static void bear_shortage(struct listener *listener, int listening_fd, int error)
{
    struct weft_port *port = listener->events->port;
    uint64_t now_ns = events_now_ns(listener->events);
    char text[ERROR_TEXT_SIZE];

    if (evict(&listener->hurried, GRACE_NS) || evict(&listener->patient, LISTENER_SHORTAGE_NS / 2))
        return;
    if (!listener->short_since_ns)
        listener->short_since_ns = now_ns;
    bool shedding = weft_port_shed(port);
    if (!shedding && !listener->told_of_shortage) {
        weft_log(port->device->module, WEFT_LOG_NOTICE,
                 "new peers must wait until others leave, or are refused: %s",
                 error_explain(error, text));
        listener->told_of_shortage = true;
    }
    if (!shedding && now_ns - listener->short_since_ns >= LISTENER_SHORTAGE_NS) {
        refuse_backlog(listener, listening_fd);
        listener->short_since_ns = 0;
    }
    rest(listener, shedding ? SHED_NS : REST_NS);
}

/* Returns whether there may be more. */
static bool accept_one(struct listener *listener, int listening_fd)
{
    if (listener->patient.count + listener->hurried.count >= listener->max_strangers) {
        if (!has_backlog(listening_fd))
            return false;
        if (!evict(&listener->hurried, GRACE_NS)) {
            rest(listener, REST_NS);
            return false;
        }
    }
    struct caller *caller = calloc(1, listener->rules->caller_size);
    int fd = caller ? accept_from(listening_fd) : -1;
    int error = errno;

    if (fd >= 0) {
        listener->short_since_ns = 0;
        caller_open(listener, caller, fd);
        return true;
    }
    free(caller);
    /* The kernel reports a shortage whether or not anyone is calling. */
    if (error != EAGAIN && error != ECONNABORTED && error != EINTR && has_backlog(listening_fd))
        bear_shortage(listener, listening_fd, error);
    return false;
}

static void listening_ready(struct watch *watch, uint32_t happened)
{
    struct listener *listener = container_of(watch, struct listening, watch)->listener;

    for (int i = 0; i < ACCEPT_BATCH && accept_one(listener, watch->fd); i++)
        continue;
}

void listener_drain(struct listener *listener)
{
    weft_list_each (node, &listener->sockets) {
        int fd = container_of(node, struct listening, node)->watch.fd;
        for (int i = 0; i <= SOMAXCONN && accept_one(listener, fd); i++)
            continue;
    }
}

/* ---- Opening and closing ---- */

static unsigned room_for_strangers(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur / 4 >= MAX_STRANGERS)
        return MAX_STRANGERS;
    return (unsigned)(limit.rlim_cur + 3) / 4;
}

void listener_init(struct listener *listener, struct events *events,
                   const struct listener_rules *rules, uint64_t timeout_ns)
{
    *listener = (struct listener){.events = events,
                                  .rules = rules,
                                  .timeout_ns = timeout_ns,
                                  .max_strangers = room_for_strangers(),
                                  .spare_fd = -1};
    list_init(&listener->sockets);
    list_init(&listener->patient.callers);
    list_init(&listener->hurried.callers);
    list_init(&listener->trusted.callers);
    timer_init(&listener->rest, events, rested);
}

int listener_add(struct listener *listener, int fd)
{
    struct listening *listening = malloc(sizeof(*listening));

    if (!listening) {
        close(fd);
        return ENOMEM;
    }
    watch_init(&listening->watch, listener->events, fd, listening_ready);
    keep_spare(listener);
    if (listener->spare_fd < 0 || listen(fd, INT_MAX) != 0 /* net.core.somaxconn */ ||
        !watch_want(&listening->watch, EPOLLIN)) {
        int error = errno;
        watch_close(&listening->watch);
        free(listening);
        return error;
    }
    listening->listener = listener;
    list_append(&listener->sockets, &listening->node);
    return 0;
}

void listener_clear(struct listener *listener)
{
    struct seats *all[] = {&listener->hurried, &listener->patient, &listener->trusted};

    for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++)
        weft_list_each_safe (node, &all[i]->callers)
            caller_close(container_of(node, struct caller, node), false);
    drop_spare(listener);
    for (struct list *node; (node = list_pop(&listener->sockets));) {
        struct listening *listening = container_of(node, struct listening, node);

        /* A forked child may keep a Unix socket open, and with it the backlog. */
        shutdown(listening->watch.fd, SHUT_RDWR);
        for (int fd; (fd = accept_from(listening->watch.fd)) >= 0;)
            close(fd);
        watch_close(&listening->watch);
        free(listening);
    }
    timer_cancel(&listener->rest);
}
