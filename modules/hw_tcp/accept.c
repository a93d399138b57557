/* Listening, and the listener's half of the greeting. A caller is a stranger until it has proved
 * that it holds this endpoint's address; strangers get few descriptors, and not for long. */
#include "tcp.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* What a stranger is sure to get when others are waiting. A true peer that was slower redials. */
#define GRACE_NS (200 * MILLISECOND)
#define REST_NS (50 * MILLISECOND)
#define ACCEPT_BATCH 32
#define EPHEMERAL_TRIES 16

struct caller {
    struct socket socket;
    struct ip ip;
    uint16_t port_number;
    uint64_t since_ns;
    size_t received;
    struct greeting greeting;
    struct weft_address address; /* once proven */
};

static struct caller *caller_at(struct list *node)
{
    return owner_of(node, struct caller, socket.node);
}

/* ---- Proven callers ---- */

/* When two endpoints dial each other at once, the dial of the one with the lower name wins. */
static bool must_wait(const struct peer *peer, const struct weft_link *link)
{
    const uint8_t *ours = link->port->identity->name;
    return peer->connection || (peer->dial && dial_introduced(peer->dial) &&
                                memcmp(ours, link->identity->name, 16) < 0);
}

static bool has_hung_up(const struct caller *caller)
{
    uint8_t byte;
    return recv(caller->socket.fd, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

static bool give_verdict(struct caller *caller, bool welcome)
{
    verdict_write(&caller->greeting, caller->socket.port->core->identity, welcome);
    return socket_say(caller->socket.fd, &caller->greeting.verdict, sizeof(struct verdict));
}

/* A caller waits while its link has another connection. Either the caller hangs up, having settled
 * on that one, or that one is from the peer's earlier life and its end is about to be read. */
static void admit(struct caller *caller)
{
    struct tcp_port *port = caller->socket.port;

    if (has_hung_up(caller)) {
        socket_close(&caller->socket);
        return;
    }
    struct weft_link *link =
        weft_port_link(port->core, caller->address.bytes, caller->address.length);
    struct peer *peer = link ? link_peer(link) : NULL;
    if (!peer) {
        weft_log(port->core->device->module, WEFT_LOG_INFO, "refused a peer: %s",
                 weft_last_error());
        give_verdict(caller, false);
        socket_close(&caller->socket);
    } else if (must_wait(peer, link)) {
        list_append(&port->waiting, &caller->socket.node);
    } else if (give_verdict(caller, true)) {
        connection_open(link, socket_release(&caller->socket), &caller->ip, caller->port_number);
    } else {
        socket_close(&caller->socket); /* or it would wait for the verdict for ever */
    }
}

/* A caller says nothing between its introduction and the verdict. */
static void waiting_caller_ready(struct socket *socket, uint32_t events)
{
    socket_close(socket);
}

/* ---- Strangers ---- */

static void turn_away(struct caller *caller, const char *why)
{
    struct tcp_port *port = caller->socket.port;
    char where[IP_TEXT_SIZE];

    if (caller->received)
        weft_port_drop(port->core);
    weft_log(port->core->device->module, WEFT_LOG_INFO, "closed a connection from %s: %s",
             ip_format(&caller->ip, caller->port_number, where), why);
    port->stranger_count--;
    socket_close(&caller->socket);
}

static void stranger_ready(struct socket *socket, uint32_t events)
{
    struct caller *caller = owner_of(socket, struct caller, socket);
    struct introduction *introduction = &caller->greeting.introduction;
    struct tcp_port *port = socket->port;

    if (!socket_collect(socket->fd, introduction, sizeof(*introduction), &caller->received)) {
        turn_away(caller, "it left without introducing itself");
    } else if (!greeting_plausible(introduction->magic, caller->received)) {
        turn_away(caller, "it does not speak Weft");
    } else if (caller->received < sizeof(*introduction)) {
        return;
    } else if (!introduction_read(&caller->greeting, port->core->identity, &caller->address)) {
        give_verdict(caller, false);
        turn_away(caller, "it does not hold this endpoint's address");
    } else {
        port->stranger_count--;
        socket->ready = waiting_caller_ready;
        admit(caller);
    }
}

static uint64_t deadline_of(const struct caller *stranger)
{
    return stranger->since_ns + stranger->socket.port->host->greeting_timeout_ns;
}

static void challenge(struct tcp_port *port, int fd, const union socket_address *from)
{
    struct caller *caller = calloc(1, sizeof(*caller));
    if (!caller) {
        close(fd);
        return;
    }
    socket_init(&caller->socket, port, fd, stranger_ready);
    caller->ip = ip_from_socket(&from->any);
    caller->port_number = ntohs(from->v4.sin_port);
    caller->since_ns = port_now_ns(port);
    list_append(&port->strangers, &caller->socket.node);
    port->stranger_count++;
    port_wake_at(port, deadline_of(caller));
    port_stir(port);
    if (!challenge_write(&caller->greeting, port->core->identity) ||
        !socket_say(fd, &caller->greeting.challenge, sizeof(struct challenge)) ||
        !socket_watch(&caller->socket, EPOLLIN))
        turn_away(caller, strerror(errno));
}

/* An introduction that has arrived counts, however late this process comes to read it. */
static void give_last_chance(struct caller *stranger)
{
    stranger_ready(&stranger->socket, EPOLLIN);
    if (stranger->socket.fd >= 0 && stranger->socket.ready == stranger_ready)
        turn_away(stranger, "it did not introduce itself in time");
}

/* ---- Listeners ---- */

static bool watch_listeners(struct tcp_port *port, uint32_t events)
{
    bool all = true;
    weft_list_each (node, &port->listeners)
        all &= socket_watch(owner_of(node, struct socket, node), events);
    return all;
}

/* Callers wait in the kernel's backlog meanwhile, and nobody spins on them. */
static void rest(struct tcp_port *port)
{
    watch_listeners(port, 0);
    port->listen_at_ns = port_now_ns(port) + REST_NS;
    port_wake_at(port, port->listen_at_ns);
}

static bool evict_stranger(struct tcp_port *port)
{
    if (list_empty(&port->strangers))
        return false;
    struct caller *oldest = caller_at(port->strangers.next);
    if (port_now_ns(port) - oldest->since_ns < GRACE_NS)
        return false;
    give_last_chance(oldest);
    return true;
}

static void cannot_accept(struct tcp_port *port, int error)
{
    char text[128];

    if (evict_stranger(port))
        return;
    if (!port->told_of_limit)
        weft_log(port->core->device->module, WEFT_LOG_NOTICE,
                 "new peers must wait until others leave: %s",
                 socket_error(error, text, sizeof(text)));
    port->told_of_limit = true;
    rest(port);
}

static void listener_ready(struct socket *listener, uint32_t events)
{
    struct tcp_port *port = listener->port;

    if (port->stranger_count >= port->max_strangers && !evict_stranger(port)) {
        rest(port);
        return;
    }
    for (unsigned i = 0; i < ACCEPT_BATCH && port->stranger_count < port->max_strangers; i++) {
        union socket_address from = {0};
        socklen_t length = sizeof(from);
        int fd = accept4(listener->fd, &from.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            /* Only the first call is sure to have had a caller waiting. */
            if (i == 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
                cannot_accept(port, errno);
            return;
        }
        challenge(port, fd, &from);
    }
}

void listeners_tend(struct tcp_port *port, uint64_t now_ns)
{
    struct list waiting;

    while (!list_empty(&port->strangers)) {
        struct caller *oldest = caller_at(port->strangers.next);
        if (deadline_of(oldest) > now_ns) {
            port_wake_at(port, deadline_of(oldest));
            break;
        }
        give_last_chance(oldest);
    }
    list_take_all(&waiting, &port->waiting);
    for (struct list *node; (node = list_pop(&waiting));)
        admit(caller_at(node));

    if (port->listen_at_ns <= now_ns) {
        port->listen_at_ns = WEFT_UNLIMITED;
        if (!watch_listeners(port, EPOLLIN))
            rest(port);
    }
    port_wake_at(port, port->listen_at_ns);
}

/* Port 0 becomes the one that the kernel chose. Returns 0 or an errno. */
static int listen_on(struct tcp_port *port, const struct ip *ip, uint16_t *number)
{
    union socket_address address;
    socklen_t length = ip_to_socket(ip, *number, &address);
    struct socket *listener = malloc(sizeof(*listener));

    if (!listener)
        return ENOMEM;
    int fd = socket_open(port->host, address.any.sa_family);
    socket_init(listener, port, fd, listener_ready);
    list_append(&port->listeners, &listener->node);
    if (ip_is_loopback(ip) && fd >= 0)
        socket_favour_local(fd);
    if (fd < 0 || bind(fd, &address.any, length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &length) != 0 || !socket_watch(listener, EPOLLIN)) {
        int error = errno;
        socket_close(listener);
        return error;
    }
    *number = ntohs(address.v4.sin_port);
    return 0;
}

static int listen_on_all(struct tcp_port *port, struct locator *locator)
{
    int error = 0;

    if (locator->everywhere) {
        error = listen_on(port, &(struct ip){.length = 16}, &locator->port);
        if (error && error != EADDRINUSE) /* a host without IPv6 */
            error = listen_on(port, &(struct ip){.length = 4}, &locator->port);
        return error;
    }
    for (unsigned i = 0; i < locator->count && !error; i++)
        error = listen_on(port, &locator->candidates[i], &locator->port);
    while (error && !list_empty(&port->listeners))
        socket_close(owner_of(port->listeners.next, struct socket, node));
    return error;
}

int listeners_open(struct tcp_port *port, struct locator *locator)
{
    const struct host *host = port->host;
    unsigned tries = host->first_port ? host->last_port - host->first_port + 1u : EPHEMERAL_TRIES;
    int error = EADDRINUSE;
    char text[128];

    for (unsigned i = 0; i < tries && error == EADDRINUSE; i++) {
        locator->port = host->first_port ? (uint16_t)(host->first_port + i) : 0;
        error = listen_on_all(port, locator);
    }
    if (error == EADDRINUSE && host->first_port)
        return weft_fail(WEFT_ERR_LIMIT,
                         "ports %u to %u are all in use, and each endpoint needs one; widen "
                         "hw_tcp.ports",
                         host->first_port, host->last_port);
    if (error)
        return weft_fail(error == EMFILE || error == ENFILE ? WEFT_ERR_LIMIT : WEFT_ERR_SYSTEM,
                         "cannot listen for TCP connections: %s",
                         socket_error(error, text, sizeof(text)));
    return WEFT_OK;
}
