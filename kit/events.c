#include <sys/socket.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/events.h>

#define BATCH_SIZE 64

/* ---- Watches ---- */

void watch_init(struct watch *watch, struct events *events, int fd,
                void (*ready)(struct watch *watch, uint32_t happened))
{
    *watch = (struct watch){.events = events, .fd = fd, .ready = ready};
}

bool watch_want(struct watch *watch, uint32_t wanted)
{
    if (wanted == watch->wanted)
        return true;
    struct events *events = watch->events;
    struct epoll_event event = {.events = wanted, .data.ptr = watch};
    int change = !wanted ? EPOLL_CTL_DEL : watch->wanted ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    for (int i = 0; !wanted && i < events->batch_count; i++)
        if (events->batch[i].data.ptr == watch)
            events->batch[i].data.ptr = NULL;
    if (epoll_ctl(events->port->fd, change, watch->fd, &event) != 0)
        return false;
    watch->wanted = wanted;
    return true;
}

int watch_release(struct watch *watch)
{
    int fd = watch->fd;

    watch_want(watch, 0);
    watch->fd = -1;
    return fd;
}

/* While a forked child has a copy, closing alone neither leaves the set nor tells the peer. */
void watch_close(struct watch *watch)
{
    int error = errno;
    int fd = watch_release(watch);

    if (fd >= 0) {
        shutdown(fd, SHUT_RDWR);
        close(fd);
    }
    errno = error;
}

/* ---- Timers ---- */

static struct timer *pop_timer(struct list *timers)
{
    struct list *node = list_pop(timers);
    return node ? container_of(node, struct timer, siblings) : NULL;
}

static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *first = b->due_ns < a->due_ns ? b : a;
    struct timer *second = first == a ? b : a;

    list_append(first->children.next, &second->siblings);
    return first;
}

/* In pairs first, which is what keeps the heap shallow. */
static struct timer *meld_children(struct timer *parent)
{
    struct timer *root = NULL;
    struct list pairs;

    list_init(&pairs);
    for (struct timer *child; (child = pop_timer(&parent->children));)
        list_append(pairs.next, &meld(child, pop_timer(&parent->children))->siblings);
    for (struct timer *pair; (pair = pop_timer(&pairs));)
        root = meld(root, pair);
    return root;
}

void timer_init(struct timer *timer, struct events *events, void (*expired)(struct timer *timer))
{
    *timer = (struct timer){.events = events, .expired = expired, .due_ns = WEFT_UNLIMITED};
    list_init(&timer->siblings);
    list_init(&timer->children);
}

static void leave_heap(struct timer *timer)
{
    struct events *events = timer->events;

    list_remove(&timer->siblings);
    events->earliest =
        meld(events->earliest == timer ? NULL : events->earliest, meld_children(timer));
}

void timer_cancel(struct timer *timer)
{
    leave_heap(timer);
    timer->due_ns = WEFT_UNLIMITED;
}

void timer_set(struct timer *timer, uint64_t due_ns)
{
    struct events *events = timer->events;

    leave_heap(timer);
    timer->due_ns = due_ns;
    if (due_ns != WEFT_UNLIMITED)
        events->earliest = meld(events->earliest, timer);
    if (due_ns < events->port->service_at_ns)
        events->port->service_at_ns = due_ns;
}

/* Those that are due are set aside first, so one that sets itself again waits for the next call. */
static void run_timers(struct events *events)
{
    uint64_t now_ns = events_now_ns(events);
    struct timer *timer;
    struct list due;

    list_init(&due);
    while ((timer = events->earliest) && timer->due_ns <= now_ns) {
        leave_heap(timer);
        list_append(&due, &timer->siblings);
    }
    while ((timer = pop_timer(&due))) {
        timer->due_ns = WEFT_UNLIMITED;
        timer->expired(timer);
    }
}

/* ---- The set ---- */

int events_init(struct events *events, struct weft_port *port)
{
    char text[ERROR_TEXT_SIZE];

    *events = (struct events){.port = port};
    port->fd = descriptor_lift(epoll_create1(EPOLL_CLOEXEC));
    if (port->fd < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make an epoll set: %s",
                         error_explain(errno, text));
    return WEFT_OK;
}

void events_fini(struct events *events)
{
    if (events->port->fd >= 0)
        close(events->port->fd);
    events->port->fd = -1;
}

int events_dispatch(struct events *events)
{
    struct epoll_event batch[BATCH_SIZE];
    int count = epoll_wait(events->port->fd, batch, BATCH_SIZE, 0);

    if (count <= 0)
        return 0;
    events->batch = batch;
    events->batch_count = count;
    for (int i = 0; i < count; i++) {
        struct watch *watch = batch[i].data.ptr;
        if (watch)
            watch->ready(watch, batch[i].events);
    }
    events->batch = NULL;
    events->batch_count = 0;
    return count;
}

void events_service(struct events *events)
{
    events_dispatch(events);
    if (events->earliest)
        run_timers(events);
    events->port->service_at_ns = events->earliest ? events->earliest->due_ns : WEFT_UNLIMITED;
}
