/* Bytes that are committed but may not have arrived: whether any are left, whether their peer has
 * gone silent, and how they outlive their link. */
#include "tcp.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#define DEFAULT_TIMEOUT_NS (30 * SECOND)
#define SHORT_PATIENCE_NS (3 * SECOND)
#define LINGER_NS (60 * SECOND)
#define FIRST_LINGER_CHECK_NS (50 * MILLISECOND) /* longer than a delayed ACK */

/* A new link finds the network's return sooner than the kernel's retransmissions do. But whoever
 * has raised the time-out wants a long outage to be borne. */
static uint64_t patience_ns(const struct connection *connection)
{
    uint64_t timeout_ns = connection->port->host->timeout_ns;
    bool replaceable = connection->link && connection->link->replaceable;

    if (replaceable && timeout_ns > SHORT_PATIENCE_NS && timeout_ns <= DEFAULT_TIMEOUT_NS)
        return SHORT_PATIENCE_NS;
    return timeout_ns;
}

static void check_later(struct connection *connection)
{
    uint64_t interval_ns = patience_ns(connection) / 4;

    timer_set_in(&connection->check, interval_ns < SECOND ? interval_ns : SECOND);
}

void delivery_follow(struct connection *connection)
{
    list_append(&connection->port->unconfirmed, &connection->unconfirmed_node);
    check_later(connection);
}

static bool holds_bytes(const struct connection *connection, unsigned long question)
{
    int bytes;

    if (connection->failed || connection->send_error)
        return false;
    return (connection->outbox && connection->outbox->backlog) ||
           (ioctl(connection->socket.fd, question, &bytes) == 0 && bytes > 0);
}

/* Within a host a byte that is sent has arrived, and its delayed ACK is not worth the wait. */
static bool undelivered(const struct connection *connection)
{
    return holds_bytes(connection, connection->local ? SIOCOUTQNSD : SIOCOUTQ);
}

static void stop_following(struct connection *connection)
{
    list_remove(&connection->unconfirmed_node);
    timer_cancel(&connection->check);
    connection->silent_checks = 0;
    if (!connection->link)
        connection_free(connection);
}

/* Keepalive guards only an idle connection. One with bytes under way is lost when the peer's kernel
 * leaves data or window probes unanswered; a shut window by itself is just a busy peer. */
static bool is_silent(struct connection *connection)
{
    struct tcp_info info;
    socklen_t length = sizeof(info);

    if (getsockopt(connection->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return false;
    bool unanswered = info.tcpi_probes >= 2 ||
                      (info.tcpi_unacked > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv);
    bool silent = unanswered && info.tcpi_last_ack_recv * MILLISECOND >= patience_ns(connection);

    /* Once could be an answer that is on its way. */
    connection->silent_checks = silent ? connection->silent_checks + 1 : 0;
    return connection->silent_checks >= 2;
}

static void check(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, check);

    if (!holds_bytes(connection, SIOCOUTQ) ||
        (!connection->link && events_now_ns(timer->events) >= connection->linger_until_ns)) {
        stop_following(connection);
        return;
    }
    check_later(connection);
    if (connection->link && is_silent(connection)) {
        connection->send_error = ETIMEDOUT;
        shutdown(connection->socket.fd, SHUT_RDWR); /* what has arrived is read before the end */
        connection_watch(connection);
    }
}

void delivery_init(struct connection *connection)
{
    list_init(&connection->unconfirmed_node);
    timer_init(&connection->check, &connection->port->events, check);
}

bool deliveries_pending(struct tcp_port *port)
{
    weft_list_each_safe (node, &port->unconfirmed) {
        struct connection *connection = container_of(node, struct connection, unconfirmed_node);
        if (undelivered(connection))
            return true;
        stop_following(connection);
    }
    return false;
}

/* ---- After the link ---- */

static bool discard_input(int fd)
{
    ssize_t got = recv(fd, NULL, INT32_MAX, MSG_TRUNC);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

/* Input that is unread at close, or comes after it, makes the kernel reset the connection and
 * forget what it has not delivered. So the socket stays open, and drains, until the peer closes. */
static void lingering_ready(struct watch *socket, uint32_t happened)
{
    if (!discard_input(socket->fd))
        stop_following(container_of(socket, struct connection, socket));
}

void delivery_finish(struct connection *connection)
{
    struct watch *socket = &connection->socket;

    connection->link = NULL;
    if (list_empty(&connection->unconfirmed_node) || !connection->ip.length ||
        !undelivered(connection)) {
        stop_following(connection);
        return;
    }
    socket_prolong(socket->fd);
    shutdown(socket->fd, SHUT_WR);
    socket->ready = lingering_ready;
    watch_want(socket, EPOLLIN);
    connection->linger_until_ns = events_now_ns(socket->events) + LINGER_NS;
    timer_set_in(&connection->check, FIRST_LINGER_CHECK_NS);
}

/* With no input left unread, the kernel goes on delivering after the close. */
void deliveries_abandon(struct tcp_port *port)
{
    weft_list_each_safe (node, &port->unconfirmed) {
        struct connection *connection = container_of(node, struct connection, unconfirmed_node);
        discard_input(connection->socket.fd);
        stop_following(connection);
    }
}
