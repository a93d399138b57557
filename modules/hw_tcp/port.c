/* One endpoint's sockets, and how they are polled.
 *
 * A few hot connections are read directly. All other sockets are in an epoll set, which is also the
 * descriptor that the core waits on. A port that has been quiet for a while looks at that set only
 * now and then, and one without connections is not polled at all. */
#include "tcp.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define EVENT_BATCH 64
#define QUIET_POLLS 4096 /* with nothing to show: cools a connection, or quietens the port */
#define QUIET_GAP_NS 20000
#define MAX_STRIDE 1024
#define MAX_STRANGERS 256

uint64_t port_now_ns(const struct tcp_port *port)
{
    return weft_now_ns(port->core->device->module);
}

void port_wake_at(struct tcp_port *port, uint64_t when_ns)
{
    if (when_ns < port->core->service_at_ns)
        port->core->service_at_ns = when_ns;
    if (when_ns < port->tend_at_ns)
        port->tend_at_ns = when_ns;
}

void port_stir(struct tcp_port *port)
{
    port->core->polled = true;
    port->stirred = true;
}

static void free_closed(struct tcp_port *port)
{
    for (struct list *node; (node = list_pop(&port->closed));)
        free(owner_of(node, struct socket, node));
}

static void dispatch_events(struct tcp_port *port)
{
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(port->epoll_fd, events, EVENT_BATCH, 0);

    for (int i = 0; i < count; i++) {
        struct socket *socket = events[i].data.ptr;
        if (socket->fd >= 0)
            socket->ready(socket, events[i].events);
    }
}

static void advance_outboxes(struct tcp_port *port)
{
    struct list busy;

    if (list_empty(&port->busy))
        return;
    list_take_all(&busy, &port->busy);
    for (struct list *node; (node = list_pop(&busy));)
        port->delivered += outbox_advance(owner_of(node, struct connection, busy_node));
}

static void retry_stalled(struct tcp_port *port)
{
    struct list stalled;

    list_take_all(&stalled, &port->stalled);
    for (struct list *node; (node = list_pop(&stalled));)
        inbox_advance(owner_of(node, struct connection, stalled_node));
}

static void read_hot(struct tcp_port *port)
{
    for (unsigned i = 0; i < port->hot_count; i++) {
        struct connection *connection = port->hot[i];
        inbox_advance(connection);
        if (++connection->empty_polls > QUIET_POLLS)
            connection_cool(connection);
    }
}

/* Counting polls is cheaper than reading the clock, so the stride follows the caller's pace. */
static bool time_to_look(struct tcp_port *port)
{
    if (++port->skips < port->stride)
        return false;
    uint64_t now_ns = port_now_ns(port);
    uint64_t stride = (uint64_t)port->skips * QUIET_GAP_NS / (now_ns - port->looked_ns + 1);
    port->stride = stride < MAX_STRIDE ? (unsigned)stride : MAX_STRIDE;
    port->skips = 0;
    port->looked_ns = now_ns;
    port->core->polled = port->connection_count > 0 || !list_empty(&port->lingering);
    return true;
}

static bool has_cold_sockets(const struct tcp_port *port)
{
    return port->connection_count > port->hot_count || port->hot_count == 0 ||
           port->stranger_count || !list_empty(&port->dials);
}

int port_poll(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    port->round++;
    port->delivered = 0;
    if (port->stirred) {
        port->stirred = false;
        port->empty_polls = 0;
    }
    advance_outboxes(port);
    if (!list_empty(&port->stalled))
        retry_stalled(port);
    if (port->empty_polls < QUIET_POLLS || port->hot_count) {
        port->empty_polls += port->empty_polls < QUIET_POLLS;
        read_hot(port);
        /* What has just arrived should not wait for a second system call; nor may it starve others.
         */
        if (has_cold_sockets(port) && (!port->delivered || ++port->skips % 4 == 0))
            dispatch_events(port);
    } else if (time_to_look(port)) {
        dispatch_events(port);
    }
    /* Part of a payload counts too, or the core would doze off in the middle of it. */
    return port->delivered ? port->delivered : port->stirred;
}

void port_service(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    dispatch_events(port);
    uint64_t now_ns = port_now_ns(port);
    if (port->tend_at_ns <= now_ns) {
        port->tend_at_ns = WEFT_UNLIMITED;
        listeners_tend(port, now_ns);
        dials_tend(port, now_ns);
        connections_tend(port, now_ns);
        free_closed(port);
    }
    advance_outboxes(port);
    core->service_at_ns = port->tend_at_ns;
}

int port_arm(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    while (port->hot_count)
        connection_cool(port->hot[0]);
    port->sleeps++;
    port->stride = 0;
    return list_empty(&port->busy) ? WEFT_OK : WEFT_ERR_AGAIN;
}

static bool would_lose_bytes(struct tcp_port *port)
{
    weft_list_each (node, &port->connections) {
        const struct connection *connection = owner_of(node, struct connection, socket.node);
        if (connection->failed || connection->send_error)
            continue;
        if ((connection->outbox && connection->outbox->backlog) ||
            connection_undelivered(connection))
            return true;
    }
    weft_list_each (node, &port->lingering)
        if (connection_undelivered(owner_of(node, struct connection, socket.node)))
            return true;
    return false;
}

int port_flush(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    advance_outboxes(port);
    port->round++;
    return core->closing && would_lose_bytes(port) ? WEFT_POSTED : WEFT_DONE;
}

/* Strangers may have a quarter of the process's descriptors at most. */
static unsigned room_for_strangers(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur / 4 >= MAX_STRANGERS)
        return MAX_STRANGERS;
    return (unsigned)(limit.rlim_cur + 3) / 4;
}

static struct tcp_port *port_new(struct weft_port *core)
{
    const struct host *host = core->device->module->state;
    struct tcp_port *port = malloc(sizeof(*port));

    if (!port)
        return NULL;
    *port = (struct tcp_port){.core = core,
                              .host = host,
                              .round = 1,
                              .inboxes.size = inbox_size(host),
                              .outboxes.size = outbox_size(host),
                              .max_strangers = room_for_strangers(),
                              .tend_at_ns = WEFT_UNLIMITED,
                              .listen_at_ns = WEFT_UNLIMITED,
                              .check_at_ns = WEFT_UNLIMITED};
    struct list *lists[] = {&port->busy,        &port->stalled,   &port->listeners,
                            &port->strangers,   &port->waiting,   &port->dials,
                            &port->connections, &port->lingering, &port->closed};
    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
        list_init(lists[i]);
    return port;
}

int port_open(struct weft_port *core)
{
    struct tcp_port *port = core->state = port_new(core);
    char text[128];

    if (!port)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    struct locator locator = port->host->locator;
    port->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int status = port->epoll_fd >= 0 ? listeners_open(port, &locator)
                                     : weft_fail(WEFT_ERR_SYSTEM, "cannot make an epoll set: %s",
                                                 socket_error(errno, text, sizeof(text)));
    if (status != WEFT_OK) {
        port_close(core);
        return status;
    }
    core->locator_length = locator_encode(&locator, core->locator);
    core->fd = port->epoll_fd;
    core->polled = false;
    return WEFT_OK;
}

static void close_all(struct list *sockets)
{
    while (!list_empty(sockets))
        socket_close(owner_of(sockets->next, struct socket, node));
}

void port_close(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    /* With no input left unread, the kernel goes on delivering after the close. */
    weft_list_each (node, &port->lingering) {
        struct socket *socket = owner_of(node, struct socket, node);
        socket->ready(socket, EPOLLIN);
    }
    close_all(&port->lingering);
    close_all(&port->listeners);
    close_all(&port->strangers);
    close_all(&port->waiting);
    free_closed(port);
    pool_fini(&port->inboxes);
    pool_fini(&port->outboxes);
    if (port->epoll_fd >= 0)
        close(port->epoll_fd);
    free(port);
    core->state = NULL;
}
