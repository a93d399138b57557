/* The life of a greeted connection: how it is watched, when it counts as lost, and how it ends. */
#include "tcp.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LINGER_NS (60 * SECOND)

static struct connection *connection_of(struct socket *socket)
{
    return owner_of(socket, struct connection, socket);
}

static uint64_t check_interval_ns(const struct host *host)
{
    return host->timeout_ns / 4 < SECOND ? host->timeout_ns / 4 : SECOND;
}

/* ---- Watching ---- */

void connection_watch(struct connection *connection)
{
    uint32_t events = 0;

    if (!connection->hot && !connection->failed) {
        events |= list_empty(&connection->stalled_node) ? EPOLLIN : 0;
        events |= connection->blocked && !connection->send_error ? EPOLLOUT : 0;
    }
    if (!socket_watch(&connection->socket, events))
        connection_fail(connection, WEFT_ERR_SYSTEM, errno, strerror(errno));
}

/* A hot socket leaves the epoll set: that saves its reader a system call, and whoever delivers to
 * it a callback. */
void connection_heat(struct connection *connection)
{
    struct tcp_port *port = connection->socket.port;

    if (connection->hot || connection->failed || port->hot_count == MAX_HOT)
        return;
    port->hot[port->hot_count++] = connection;
    connection->hot = true;
    connection->empty_polls = 0;
    connection_watch(connection);
}

static void leave_hot_set(struct connection *connection)
{
    struct tcp_port *port = connection->socket.port;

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

static void connection_ready(struct socket *socket, uint32_t events)
{
    struct connection *connection = connection_of(socket);

    if (events & ~EPOLLIN && connection->blocked) {
        connection->blocked = false;
        outbox_mark_busy(connection);
    }
    if (events & ~EPOLLOUT)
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
    struct connection *connection = calloc(1, sizeof(*connection));

    if (!connection) {
        hang_up(fd);
        errno = ENOMEM;
        return NULL;
    }
    socket_init(&connection->socket, port, fd, connection_ready);
    if (!socket_watch(&connection->socket, EPOLLIN)) {
        int error = errno;
        socket_close(&connection->socket);
        errno = error;
        return NULL;
    }
    connection->link = link;
    list_init(&connection->busy_node);
    list_init(&connection->stalled_node);
    list_append(&port->connections, &connection->socket.node);
    port->connection_count++;
    if (port->check_at_ns == WEFT_UNLIMITED)
        port->check_at_ns = port_now_ns(port) + check_interval_ns(port->host);
    port_wake_at(port, port->check_at_ns);
    port_stir(port);
    return connection;
}

struct connection *connection_open(struct weft_link *link, int fd, const struct ip *ip,
                                   uint16_t port_number)
{
    struct tcp_port *port = link->port->state;
    struct peer *peer = link->state;
    bool wanted = peer->dial;

    if (wanted)
        dial_end(peer->dial);
    struct connection *connection = peer->connection = connection_new(link, fd);
    if (!connection) {
        weft_link_fail(link, WEFT_ERR_SYSTEM, errno, "cannot keep its connection: %s",
                       strerror(errno));
        return NULL;
    }
    ip_format(ip, port_number, connection->where);
    connection->local = ip_is_local(ip, &port->host->interfaces);
    if (connection->local)
        socket_favour_local(fd);
    weft_log(link->port->device->module, WEFT_LOG_DEBUG, "connected to %s at %s", link->peer_name,
             connection->where);
    if (wanted)
        weft_link_ready(link);
    return connection;
}

static int connect_to_self(struct weft_link *link)
{
    struct peer *peer = link->state;
    int ends[2];
    char text[128];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        peer->connection = connection_new(link, ends[0]);
        peer->far_end = connection_new(link, ends[1]);
    }
    if (!peer->connection || !peer->far_end)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a pair of sockets: %s",
                         socket_error(errno, text, sizeof(text)));
    snprintf(peer->connection->where, IP_TEXT_SIZE, "itself");
    snprintf(peer->far_end->where, IP_TEXT_SIZE, "itself");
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
    socket_watch(&connection->socket, 0);
}

void connection_fail(struct connection *connection, int status, int error, const char *cause)
{
    if (connection->failed)
        return;
    retire(connection);
    shutdown(connection->socket.fd, SHUT_RDWR);
    weft_link_fail(connection->link, status, error, "the connection with %s ended: %s",
                   connection->where, cause);
}

/* Within a host a byte that is sent has arrived, and its delayed ACK is not worth the wait. */
bool connection_undelivered(const struct connection *connection)
{
    unsigned long question = connection->local ? SIOCOUTQNSD : SIOCOUTQ;
    int bytes;

    return connection->unconfirmed && !connection->send_error &&
           ioctl(connection->socket.fd, question, &bytes) == 0 && bytes > 0;
}

/* Input that is unread at close, or comes after it, makes the kernel reset the connection and
 * forget what it has not delivered. So the socket stays open, and drains, until the peer closes. */
static void lingering_ready(struct socket *socket, uint32_t events)
{
    ssize_t got = recv(socket->fd, NULL, INT32_MAX, MSG_TRUNC);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        socket_close(socket);
}

static void linger(struct connection *connection)
{
    struct socket *socket = &connection->socket;

    socket_prolong(socket->fd);
    shutdown(socket->fd, SHUT_WR);
    socket->ready = lingering_ready;
    connection->linger_until_ns = port_now_ns(socket->port) + LINGER_NS;
    list_append(&socket->port->lingering, &socket->node);
    socket_watch(socket, EPOLLIN);
}

static void connection_close(struct connection *connection)
{
    struct tcp_port *port = connection->socket.port;
    bool sound = !connection->failed;

    if (sound && connection->outbox)
        outbox_send(connection);
    retire(connection);
    outbox_abandon(connection);
    if (connection->inbox)
        pool_give(&port->inboxes, connection->inbox);
    port->connection_count--;
    if (sound && connection_undelivered(connection))
        linger(connection);
    else
        socket_close(&connection->socket);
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
    port_wake_at(link->port->state, 0); /* a caller may be waiting for this link */
}

/* ---- Silence ---- */

/* Keepalive guards only an idle connection. One with bytes under way is lost when the peer's kernel
 * leaves data or window probes unanswered; a shut window by itself is just a busy peer. */
static void check_for_silence(struct connection *connection, uint64_t timeout_ns)
{
    struct tcp_info info;
    socklen_t length = sizeof(info);

    connection->unconfirmed = connection_undelivered(connection);
    if (!connection->unconfirmed ||
        getsockopt(connection->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return;
    bool unanswered = info.tcpi_probes >= 2 ||
                      (info.tcpi_unacked > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv);
    bool silent = unanswered && info.tcpi_last_ack_recv * MILLISECOND >= timeout_ns;
    /* Once could be an answer that is on its way. */
    connection->silent_checks = silent ? connection->silent_checks + 1 : 0;
    if (connection->silent_checks < 2)
        return;
    connection->send_error = ETIMEDOUT;
    shutdown(connection->socket.fd, SHUT_RDWR); /* what has arrived is read first, then the end */
    connection_watch(connection);
}

void connections_tend(struct tcp_port *port, uint64_t now_ns)
{
    if (port->check_at_ns <= now_ns) {
        weft_list_each (node, &port->connections) {
            struct connection *connection = connection_of(owner_of(node, struct socket, node));
            if (!connection->failed)
                check_for_silence(connection, port->host->timeout_ns);
        }
        weft_list_each (node, &port->lingering) {
            struct connection *connection = connection_of(owner_of(node, struct socket, node));
            if (connection->linger_until_ns <= now_ns || !connection_undelivered(connection))
                socket_close(&connection->socket);
        }
        pool_trim(&port->inboxes);
        pool_trim(&port->outboxes);
        bool needed = port->connection_count || !list_empty(&port->lingering) ||
                      port->inboxes.count > 1 || port->outboxes.count > 1;
        port->check_at_ns = needed ? now_ns + check_interval_ns(port->host) : WEFT_UNLIMITED;
    }
    port_wake_at(port, port->check_at_ns);
}
