/* Connecting: a race between the peer's addresses, and the dialer's half of the greeting.
 *
 * Each address gets a head start on the next. The first to answer with the peer's name gets our
 * introduction, and the others are dropped. Only the TCP connection has a time limit: a listener
 * that has yet to speak may be a peer that is paused, or busy computing. */
#include "tcp.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#define HEAD_START_NS (250 * MILLISECOND)
#define REDIAL_NS (20 * MILLISECOND)

enum stage {
    CONNECTING,
    AWAITING_CHALLENGE,
    AWAITING_VERDICT
};

struct attempt {
    struct socket socket;
    struct dial *dial;
    unsigned index;
    enum stage stage;
    uint64_t deadline_ns;
    size_t received;
    struct greeting greeting;
};

/* What became of one address. With neither an attempt nor a failure, it is still to be tried. */
struct outcome {
    struct attempt *attempt;
    bool failed;
    int error;
    const char *finding; /* in place of the error's own text */
};

struct dial {
    struct list node;
    struct tcp_port *port;
    struct weft_link *link;
    struct locator plan;
    struct outcome outcomes[MAX_CANDIDATES];
    uint64_t next_start_ns;
    bool introduced;
};

static void attempt_ready(struct socket *socket, uint32_t events);

static void drop_attempt(struct outcome *outcome)
{
    if (outcome->attempt)
        socket_close(&outcome->attempt->socket);
    outcome->attempt = NULL;
}

static void start_next_at(struct dial *dial, uint64_t when_ns)
{
    dial->next_start_ns = when_ns;
    port_wake_at(dial->port, when_ns);
}

static void rule_out(struct dial *dial, unsigned index, int error, const char *finding)
{
    drop_attempt(&dial->outcomes[index]);
    dial->outcomes[index] = (struct outcome){.failed = true, .error = error, .finding = finding};
    dial->introduced = false;
    start_next_at(dial, 0);
}

static void start_attempt(struct dial *dial, unsigned index, uint64_t now_ns)
{
    struct tcp_port *port = dial->port;
    const struct ip *ip = &dial->plan.candidates[index];
    union socket_address address;
    socklen_t length = ip_to_socket(ip, dial->plan.port, &address);
    struct attempt *attempt = calloc(1, sizeof(*attempt));

    if (!attempt) {
        rule_out(dial, index, ENOMEM, NULL);
        return;
    }
    int fd = socket_open(port->host, address.any.sa_family);
    socket_init(&attempt->socket, port, fd, attempt_ready);
    attempt->dial = dial;
    attempt->index = index;
    attempt->deadline_ns = now_ns + port->host->connect_timeout_ns;
    dial->outcomes[index].attempt = attempt;
    if (fd >= 0 && ip_is_local(ip, &port->host->interfaces))
        socket_favour_local(fd);
    if (fd < 0 || (connect(fd, &address.any, length) != 0 && errno != EINPROGRESS) ||
        !socket_watch(&attempt->socket, EPOLLOUT)) {
        rule_out(dial, index, errno, NULL);
        return;
    }
    port_wake_at(port, attempt->deadline_ns);
    dial->next_start_ns = now_ns + HEAD_START_NS;
}

/* ---- The greeting ---- */

static void connected(struct attempt *attempt)
{
    int error = 0;
    socklen_t length = sizeof(error);

    if (getsockopt(attempt->socket.fd, SOL_SOCKET, SO_ERROR, &error, &length) != 0 ||
        (!error && !socket_watch(&attempt->socket, EPOLLIN)))
        error = errno;
    if (error)
        rule_out(attempt->dial, attempt->index, error, NULL);
    else
        attempt->stage = AWAITING_CHALLENGE;
}

/* The peer is alive, but took us for an idle stranger. */
static void redial(struct attempt *attempt)
{
    struct dial *dial = attempt->dial;

    drop_attempt(&dial->outcomes[attempt->index]);
    dial->introduced = false;
    start_next_at(dial, port_now_ns(dial->port) + REDIAL_NS);
}

static void introduce(struct attempt *attempt)
{
    struct dial *dial = attempt->dial;
    struct greeting *greeting = &attempt->greeting;

    if (!introduction_write(greeting, dial->link->identity, dial->port->core->address)) {
        rule_out(dial, attempt->index, errno, NULL);
        return;
    }
    if (!socket_say(attempt->socket.fd, &greeting->introduction, sizeof(struct introduction))) {
        redial(attempt);
        return;
    }
    for (unsigned i = 0; i < dial->plan.count; i++)
        if (i != attempt->index)
            drop_attempt(&dial->outcomes[i]);
    attempt->stage = AWAITING_VERDICT;
    attempt->received = 0;
    dial->introduced = true;
}

static void hear_challenge(struct attempt *attempt)
{
    struct challenge *challenge = &attempt->greeting.challenge;
    struct dial *dial = attempt->dial;

    if (!socket_collect(attempt->socket.fd, challenge, sizeof(*challenge), &attempt->received))
        rule_out(dial, attempt->index, errno, errno ? NULL : "closed without a greeting");
    else if (!greeting_plausible(challenge->magic, attempt->received))
        rule_out(dial, attempt->index, 0,
                 "something other than this version of Weft listens there");
    else if (attempt->received < sizeof(*challenge))
        return;
    else if (!challenge_names(&attempt->greeting, dial->link->identity))
        rule_out(dial, attempt->index, 0, "another endpoint listens there");
    else
        introduce(attempt);
}

static void hear_verdict(struct attempt *attempt)
{
    struct verdict *verdict = &attempt->greeting.verdict;
    struct dial *dial = attempt->dial;
    unsigned index = attempt->index;

    if (!socket_collect(attempt->socket.fd, verdict, sizeof(*verdict), &attempt->received)) {
        redial(attempt);
    } else if (attempt->received < sizeof(*verdict)) {
        return;
    } else if (!verdict_genuine(&attempt->greeting, dial->link->identity)) {
        rule_out(dial, index, 0, "the listener there could not prove that it is the peer");
    } else if (!verdict->welcome) {
        rule_out(dial, index, 0, "the peer refused this endpoint");
    } else {
        struct ip ip = dial->plan.candidates[index];
        dial->outcomes[index].attempt = NULL;
        connection_open(dial->link, socket_release(&attempt->socket), &ip, dial->plan.port);
    }
}

static void attempt_ready(struct socket *socket, uint32_t events)
{
    struct attempt *attempt = owner_of(socket, struct attempt, socket);

    port_stir(socket->port);
    if (attempt->stage == CONNECTING)
        connected(attempt);
    else if (attempt->stage == AWAITING_CHALLENGE)
        hear_challenge(attempt);
    else
        hear_verdict(attempt);
}

/* ---- The race ---- */

static bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

static void give_up(struct dial *dial)
{
    struct weft_link *link = dial->link;
    bool ran_short = false;
    char tried[MAX_CANDIDATES * 160] = "";
    size_t used = 0;

    for (unsigned i = 0; i < dial->plan.count && used < sizeof(tried); i++) {
        const struct outcome *outcome = &dial->outcomes[i];
        char where[IP_TEXT_SIZE];
        char text[128];
        ran_short |= is_shortage(outcome->error);
        used += (size_t)snprintf(
            tried + used, sizeof(tried) - used, "%s%s (%s)", i ? ", " : "",
            ip_format(&dial->plan.candidates[i], dial->plan.port, where),
            outcome->finding ? outcome->finding : socket_error(outcome->error, text, sizeof(text)));
    }
    int error = dial->outcomes[0].error;
    dial_end(dial);
    weft_link_fail(link, ran_short ? WEFT_ERR_SYSTEM : WEFT_ERR_UNREACHABLE, error, "tried %s%s",
                   tried, ran_short ? "" : "; check hw_tcp.interface on both sides");
}

static bool is_connected(int fd)
{
    union socket_address address;
    socklen_t length = sizeof(address);
    return getpeername(fd, &address.any, &length) == 0;
}

static void check_deadline(struct attempt *attempt, uint64_t now_ns)
{
    if (attempt->stage != CONNECTING)
        return;
    if (attempt->deadline_ns > now_ns)
        port_wake_at(attempt->dial->port, attempt->deadline_ns);
    else if (!is_connected(attempt->socket.fd))
        rule_out(attempt->dial, attempt->index, ETIMEDOUT,
                 "no answer within hw_tcp.connect_timeout");
}

/* Returns false once every address has failed. */
static bool race(struct dial *dial, uint64_t now_ns)
{
    bool hope = false;

    for (unsigned i = 0; i < dial->plan.count; i++)
        if (dial->outcomes[i].attempt)
            check_deadline(dial->outcomes[i].attempt, now_ns);
    for (unsigned i = 0; i < dial->plan.count; i++) {
        const struct outcome *outcome = &dial->outcomes[i];
        if (!outcome->failed && !outcome->attempt && !dial->introduced) {
            if (dial->next_start_ns <= now_ns)
                start_attempt(dial, i, now_ns);
            else
                port_wake_at(dial->port, dial->next_start_ns);
        }
        hope |= !outcome->failed;
    }
    return hope;
}

void dials_tend(struct tcp_port *port, uint64_t now_ns)
{
    weft_list_each (node, &port->dials) {
        struct dial *dial = owner_of(node, struct dial, node);
        if (!race(dial, now_ns))
            give_up(dial);
    }
}

int dial_start(struct weft_link *link)
{
    struct tcp_port *port = link->port->state;
    struct peer *peer = link->state;
    struct locator plan;

    if (!locator_decode(link->locator, link->locator_length, &plan))
        return weft_fail(WEFT_ERR_UNREACHABLE, "the TCP part of its address is malformed");
    struct dial *dial = calloc(1, sizeof(*dial));
    if (!dial)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    locator_plan(&plan, &port->host->interfaces);
    *dial = (struct dial){.port = port, .link = link, .plan = plan};
    list_init(&dial->node);
    list_append(&port->dials, &dial->node);
    peer->dial = dial;
    port_stir(port);
    /* If all addresses fail at once, that has asked for the service which reports it. */
    race(dial, port_now_ns(port));
    return WEFT_POSTED;
}

void dial_end(struct dial *dial)
{
    struct peer *peer = dial->link->state;

    for (unsigned i = 0; i < dial->plan.count; i++)
        drop_attempt(&dial->outcomes[i]);
    list_remove(&dial->node);
    peer->dial = NULL;
    free(dial);
}

bool dial_introduced(const struct dial *dial)
{
    return dial->introduced;
}
