/* Listening, and what becomes of a caller that has proved that it holds this endpoint's address. */
#include "tcp.h"

#define EPHEMERAL_TRIES 16
/* Between looks at a dial or a connection that is in the way. */
#define WAIT_NS (20 * MILLISECOND)

struct tcp_caller {
    struct caller caller;
    struct opening opening;
    struct weft_address address;
    bool proven;
};

static struct tcp_port *port_of(const struct caller *caller)
{
    return container_of(caller->listener, struct tcp_port, listener);
}

/* ---- Proven callers ---- */

/* A caller says nothing between its introduction and the verdict. */
static bool has_hung_up(const struct caller *caller)
{
    uint8_t byte;
    return recv(caller->watch.fd, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

/* When two endpoints dial each other at once, the dial of the one with the lower name wins. */
static bool our_dial_wins(const struct peer *peer, const struct weft_link *link)
{
    return peer->dial && dial_introduced(peer->dial) &&
           memcmp(link->port->identity->name, link->identity->name, 16) < 0;
}

/* A peer that calls has given up the connection that we still have, so that ends as soon as it has
 * no more to deliver. The caller gets the link that the core makes next. */
static bool displace(struct connection *old, struct caller *caller)
{
    /* Unless the call crossed the one that made the connection. If it did not, it comes again. */
    if (!old->failed && caller->since_ns <= old->opened_ns)
        return false;
    if (!inbox_advance(old) && list_empty(&old->stalled_node))
        connection_fail(old, WEFT_ERR_LINK_DOWN, 0, "the peer has given it up and called again");
    caller_pause(caller, list_empty(&old->stalled_node) ? 0 : WAIT_NS);
    return true;
}

static bool admit(struct tcp_caller *self)
{
    struct weft_port *core = port_of(&self->caller)->core;

    if (has_hung_up(&self->caller))
        return false;
    struct weft_link *link = weft_port_link(core, self->address.bytes, self->address.length);
    struct peer *peer = link ? link_peer(link) : NULL;

    if (!peer) {
        weft_log(core->device->module, WEFT_LOG_INFO, "refused a peer: %s", weft_last_error());
        greeter_decide(&self->opening.greeter, core, false);
        return false;
    }
    if (peer->connection)
        return displace(peer->connection, &self->caller);
    if (our_dial_wins(peer, link)) {
        caller_pause(&self->caller, WAIT_NS);
        return true;
    }
    if (greeter_decide(&self->opening.greeter, core, true))
        connection_open(link, &self->caller.watch, &self->opening);
    return false;
}

/* ---- Strangers ---- */

static void note_origin(struct tcp_caller *self)
{
    union socket_address from = {.any.sa_family = AF_INET};
    socklen_t length = sizeof(from);

    self->opening.greeter.fd = self->caller.watch.fd;
    getpeername(self->caller.watch.fd, &from.any, &length);
    self->opening.ip = ip_from_socket(&from.any);
    self->opening.port_number = ntohs(from.v4.sin_port);
}

static void turn_away(const struct tcp_caller *self, const char *why)
{
    char where[IP_TEXT_SIZE];

    weft_log(port_of(&self->caller)->core->device->module, WEFT_LOG_INFO,
             "closed a connection from %s: %s",
             ip_format(&self->opening.ip, self->opening.port_number, where), why);
}

static bool hear(struct caller *caller)
{
    struct tcp_caller *self = container_of(caller, struct tcp_caller, caller);
    struct tcp_port *port = port_of(caller);

    port_stir(port);
    if (self->proven)
        return admit(self);
    if (!self->opening.ip.length)
        note_origin(self);

    enum greeter_result result = opening_answer(&self->opening, port->core, &self->address);
    if (result == GREETER_PENDING)
        return true;
    if (result == GREETER_PROVEN) {
        self->proven = true;
        return admit(self);
    }
    if (result == GREETER_STRANGER || self->opening.greeter.received)
        weft_port_drop(port->core);
    turn_away(self, self->opening.greeter.finding);
    return false;
}

static void leave(struct caller *caller, bool overdue)
{
    struct tcp_caller *self = container_of(caller, struct tcp_caller, caller);

    if (overdue)
        turn_away(self, "it did not introduce itself in time");
    tls_close(self->opening.tls);
}

const struct listener_rules caller_rules = {sizeof(struct tcp_caller), hear, leave, greeter_refuse};

/* ---- Listeners ---- */

/* Port 0 becomes the one that the kernel chose. Returns 0 or an errno. */
static int listen_on(struct tcp_port *port, const struct ip *ip, uint16_t *number)
{
    union socket_address address;
    socklen_t length = ip_to_socket(ip, *number, &address);
    int fd = socket_open(port->host, address.any.sa_family);

    if (fd < 0)
        return errno;
    if (ip_is_loopback(ip))
        socket_favour_local(fd);
    if (bind(fd, &address.any, length) != 0 || getsockname(fd, &address.any, &length) != 0) {
        int error = errno;
        close(fd);
        return error;
    }
    *number = ntohs(address.v4.sin_port);
    return listener_add(&port->listener, fd);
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
    if (error)
        listener_clear(&port->listener);
    return error;
}

int listeners_open(struct tcp_port *port, struct locator *locator)
{
    const struct host *host = port->host;
    unsigned tries = host->first_port ? host->last_port - host->first_port + 1u : EPHEMERAL_TRIES;
    int error = EADDRINUSE;
    char text[ERROR_TEXT_SIZE];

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
                         "cannot listen for TCP connections: %s", error_explain(error, text));
    return WEFT_OK;
}
