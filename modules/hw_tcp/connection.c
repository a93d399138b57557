/* The life of a greeted connection: how it starts, is watched, and ends. */
#include "tcp.h"

#define SMALLEST_SEGMENT 536
#define SHED_BATCH 16

/* ---- Watching ---- */

void connection_watch(struct connection *connection)
{
    uint32_t events = 0;

    if (!connection->hot && !connection->failed) {
        events |= list_empty(&connection->stalled_node) ? EPOLLIN : 0;
        events |= (connection->blocked || connection->wants_room) && !connection->send_error
                      ? EPOLLOUT
                      : 0;
    }
    if (!watch_want(&connection->socket, events))
        connection_fail(connection, WEFT_ERR_SYSTEM, errno, strerror(errno));
}

/* A hot socket leaves the epoll set: that saves its reader a system call, and whoever delivers to
 * it a callback. */
void connection_heat(struct connection *connection)
{
    struct tcp_port *port = connection->port;

    if (connection->hot || connection->failed || port->hot_count == MAX_HOT)
        return;
    port->hot[port->hot_count++] = connection;
    connection->hot = true;
    connection->empty_polls = 0;
    connection_watch(connection);
}

static void leave_hot_set(struct connection *connection)
{
    struct tcp_port *port = connection->port;

    for (unsigned i = 0; i < port->hot_count; i++)
        if (port->hot[i] == connection)
            port->hot[i] = port->hot[--port->hot_count];
    connection->hot = false;
    connection->streak = 0;
}

void connection_cool(struct connection *connection)
{
    leave_hot_set(connection);
    connection_watch(connection);
}

static void connection_ready(struct watch *socket, uint32_t happened)
{
    struct connection *connection = container_of(socket, struct connection, socket);

    if (happened & ~EPOLLIN) {
        connection->blocked = connection->wants_room = false;
        outbox_mark_busy(connection);
        port_stir(connection->port);
    }
    if (happened & ~EPOLLOUT)
        inbox_advance(connection);
}

/* ---- Opening ---- */

struct peer *link_peer(struct weft_link *link)
{
    if (!link->state && !(link->state = calloc(1, sizeof(struct peer))))
        weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    return link->state;
}

/* Closes the descriptor if it fails, and leaves errno set. */
static struct connection *connection_new(struct weft_link *link, int fd)
{
    struct tcp_port *port = link->port->state;
    struct connection *connection = fd < 0 ? NULL : calloc(1, sizeof(*connection));
    struct watch lost;
    struct watch *socket = connection ? &connection->socket : &lost;

    watch_init(socket, &port->events, fd, connection_ready);
    if (!connection || !watch_want(socket, EPOLLIN)) {
        watch_close(socket);
        free(connection);
        return NULL;
    }
    connection->port = port;
    connection->link = link;
    connection->segment_size = SMALLEST_SEGMENT;
    connection->opened_ns = events_now_ns(&port->events);
    list_init(&connection->busy_node);
    list_init(&connection->stalled_node);
    delivery_init(connection);
    port->socket_count++;
    port_stir(port);
    return connection;
}

/* Descriptors are handed out lowest first, so a high one means that few are left. The application
 * needs some too. */
static void keep_headroom(struct weft_port *core, int fd)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd < limit.rlim_cur - limit.rlim_cur / 8)
        return;
    for (int i = 0; i < SHED_BATCH && weft_port_shed(core); i++)
        continue;
}

void connection_open(struct weft_link *link, struct watch *socket, struct opening *opening)
{
    struct peer *peer = link->state;
    struct connection *connection = peer->connection = connection_new(link, watch_release(socket));
    int error = errno;
    bool wanted = peer->dial;
    char where[IP_TEXT_SIZE];

    if (connection) {
        connection->ip = opening->ip;
        connection->port_number = opening->port_number;
        connection->tls = opening->tls;
        opening->tls = NULL;
    }
    if (wanted)
        dial_end(peer->dial);
    if (!connection) {
        weft_link_fail(link, WEFT_ERR_SYSTEM, error, "cannot keep its connection: %s",
                       strerror(error));
        return;
    }
    if (connection->tls)
        tls_read_ahead(connection->tls, false);
    connection->local = ip_is_local(&connection->ip, &connection->port->host->interfaces);
    if (connection->local)
        socket_favour_local(connection->socket.fd);
    weft_log(link->port->device->module, WEFT_LOG_DEBUG, "connected to %s at %s%s", link->peer_name,
             ip_format(&connection->ip, connection->port_number, where),
             connection->tls ? ", with TLS" : "");
    keep_headroom(link->port, connection->socket.fd);
    if (wanted)
        weft_link_ready(link);
}

static int connect_to_self(struct weft_link *link)
{
    struct peer *peer = link->state;
    int ends[2];
    char text[ERROR_TEXT_SIZE];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        peer->connection = connection_new(link, descriptor_lift(ends[0]));
        peer->far_end = connection_new(link, descriptor_lift(ends[1]));
    }
    if (!peer->connection || !peer->far_end)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a pair of sockets: %s",
                         error_explain(errno, text));
    return WEFT_DONE;
}

int link_connect(struct weft_link *link)
{
    const struct weft_identity *self = link->port->identity;
    struct peer *peer = link_peer(link);

    if (!peer)
        return WEFT_ERR_NO_MEMORY;
    if (peer->connection)
        return WEFT_DONE;
    if (peer->dial)
        return WEFT_POSTED;
    if (memcmp(link->identity->name, self->name, sizeof(self->name)) == 0)
        return connect_to_self(link);
    return dial_start(link);
}

/* ---- Ending ---- */

static void retire(struct connection *connection)
{
    connection->failed = true;
    leave_hot_set(connection);
    list_remove(&connection->busy_node);
    list_remove(&connection->stalled_node);
    watch_want(&connection->socket, 0);
}

void connection_fail(struct connection *connection, int status, int error, const char *cause)
{
    char where[IP_TEXT_SIZE] = "itself";

    if (connection->failed)
        return;
    retire(connection);
    /* What the kernel still holds must not turn up after it was sent again on another link. */
    if (status == WEFT_ERR_LINK_DOWN)
        socket_abort(connection->socket.fd);
    shutdown(connection->socket.fd, SHUT_RDWR);
    if (connection->ip.length)
        ip_format(&connection->ip, connection->port_number, where);
    weft_link_fail(connection->link, status, error, "the connection with %s ended: %s", where,
                   cause);
}

void connection_free(struct connection *connection)
{
    watch_close(&connection->socket);
    connection->port->socket_count--;
    free(connection);
}

static void connection_close(struct connection *connection)
{
    struct tcp_port *port = connection->port;
    bool failed = connection->failed || connection->link->abandoned;

    if (connection->link->abandoned)
        socket_abort(connection->socket.fd);
    if (!failed && connection->outbox)
        outbox_send(connection);
    retire(connection);
    outbox_abandon(connection);
    pool_put(&port->pool, connection->inbox);
    tls_close(connection->tls);
    if (connection->ip.length && !connection->local && !port->core->closing)
        trail_leave(port, connection->link->identity, &connection->ip);
    connection->failed = failed;
    delivery_finish(connection);
}

void link_close(struct weft_link *link)
{
    struct peer *peer = link->state;

    if (!peer)
        return;
    if (peer->dial)
        dial_end(peer->dial);
    if (peer->connection)
        connection_close(peer->connection);
    if (peer->far_end)
        connection_close(peer->far_end);
    free(peer);
    link->state = NULL;
}
