/* Connecting: a race between the peer's addresses.
 *
 * Each address gets a head start on the next. The first to answer with the peer's name gets our
 * introduction, and the others are dropped. Only the TCP connection has a time limit: a listener
 * that has yet to speak may be a peer that is paused, or busy computing. */
#include "tcp.h"

#include <sys/resource.h>
#include <unistd.h>

#define HEAD_START_NS (250 * MILLISECOND)
#define REDIAL_NS (20 * MILLISECOND)
/* The kernel's SYNs grow ever rarer, so a new socket finds a network sooner when it returns. */
#define FRESH_SOCKET_NS (2 * SECOND)
#define MAX_STRIKES 3
#define TURN_PATIENCE_NS SECOND

enum fate {
    OPEN, /* being tried, or still to be */
    SILENT,
    GONE, /* its host has no such endpoint */
    UNWANTED,
};

/* One of the peer's addresses. */
struct attempt {
    struct watch socket;
    struct dial *dial;
    struct opening opening;
    bool connected;
    bool was_busy;
    uint64_t started_ns;  /* this socket */
    uint64_t deadline_ns; /* for a TCP connection; 0 until it is tried */
    unsigned strikes;

    enum fate fate;
    int error;
    const char *finding; /* in place of the error's own text */
};

struct dial {
    struct tcp_port *port;
    struct weft_link *link;
    struct timer timer;
    uint64_t next_start_ns;
    struct attempt *introduced;
    bool knows_way; /* the first address has led to the peer before */
    bool same_host;
    bool incomplete; /* the peer has addresses that it could not offer */
    unsigned count;
    struct attempt attempts[];
};

/* ---- One address ---- */

static void hang_up(struct attempt *attempt)
{
    struct opening *opening = &attempt->opening;

    attempt->dial->port->socket_count -= attempt->socket.fd >= 0;
    attempt->dial->port->call_count -= attempt->socket.fd >= 0;
    watch_close(&attempt->socket);
    tls_close(opening->tls);
    *opening = (struct opening){.ip = opening->ip, .port_number = opening->port_number};
    attempt->connected = false;
    if (attempt->dial->introduced == attempt)
        attempt->dial->introduced = NULL;
}

static void go_on_in(struct dial *dial, uint64_t delay_ns)
{
    dial->next_start_ns = delay_ns ? events_now_ns(&dial->port->events) + delay_ns : 0;
    timer_set(&dial->timer, dial->next_start_ns);
}

static void rule_out(struct attempt *attempt, enum fate fate, int error, const char *finding)
{
    hang_up(attempt);
    attempt->fate = fate;
    attempt->error = error;
    attempt->finding = finding;
    go_on_in(attempt->dial, 0);
}

static void cannot_connect(struct attempt *attempt, int error)
{
    rule_out(attempt, error == ECONNREFUSED ? GONE : SILENT, error, NULL);
}

static void call_again(struct attempt *attempt)
{
    hang_up(attempt);
    attempt->deadline_ns = 0;
    go_on_in(attempt->dial, REDIAL_NS);
}

/* A descriptor is worth waiting for while the core sheds links, or others of ours come and go. */
static bool await_descriptor(struct dial *dial, uint64_t now_ns)
{
    struct tcp_port *port = dial->port;
    bool shedding = weft_port_shed(port->core);

    if (!port->short_since_ns || now_ns - port->short_since_ns > 2 * LISTENER_SHORTAGE_NS)
        port->short_since_ns = now_ns;
    if (!shedding && (!port->socket_count || now_ns - port->short_since_ns > LISTENER_SHORTAGE_NS))
        return false;
    go_on_in(dial, shedding ? MILLISECOND : REDIAL_NS);
    return true;
}

/* If all endpoints spent their descriptors on calls, none could answer one. So calls get half of
 * what is left, unless they go unanswered: the next may be to the only peer that is not busy. */
static bool must_await_turn(const struct tcp_port *port, int fd, uint64_t now_ns)
{
    struct rlimit limit;

    return port->call_count && now_ns - port->answered_ns < TURN_PATIENCE_NS &&
           getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + port->call_count >= limit.rlim_cur;
}

static void start(struct attempt *attempt, uint64_t now_ns)
{
    struct dial *dial = attempt->dial;
    struct tcp_port *port = dial->port;
    struct opening *opening = &attempt->opening;
    union socket_address address;
    socklen_t length = ip_to_socket(&opening->ip, opening->port_number, &address);
    int fd = socket_open(port->host, address.any.sa_family);

    if (fd < 0) {
        int error = errno;
        if (!is_shortage(error) || !await_descriptor(dial, now_ns))
            cannot_connect(attempt, error);
        return;
    }
    if (must_await_turn(port, fd, now_ns)) {
        close(fd);
        go_on_in(dial, REDIAL_NS);
        return;
    }
    if (!port->call_count++)
        port->answered_ns = now_ns;
    port->short_since_ns = 0;
    port->socket_count++;
    attempt->socket.fd = opening->greeter.fd = fd;
    attempt->started_ns = now_ns;
    if (!attempt->deadline_ns)
        attempt->deadline_ns = now_ns + port->host->connect_timeout_ns;
    dial->next_start_ns = now_ns + HEAD_START_NS;
    if (ip_is_local(&opening->ip, &port->host->interfaces))
        socket_favour_local(fd);
    if (!rail_bind(port->host, fd) ||
        (connect(fd, &address.any, length) != 0 && errno != EINPROGRESS) ||
        !watch_want(&attempt->socket, EPOLLIN))
        cannot_connect(attempt, errno);
}

/* A listener that has answered is alive, and took us for an idle stranger. One that has not may
 * have closed, or have had no room in its backlog, and the next call tells which. */
static void ended(struct attempt *attempt, int error)
{
    bool waited = events_now_ns(&attempt->dial->port->events) - attempt->started_ns > SECOND;

    if (opening_answered(&attempt->opening) || (error && waited) ||
        ++attempt->strikes < MAX_STRIKES)
        call_again(attempt);
    else
        rule_out(attempt, SILENT, error, error ? NULL : attempt->opening.greeter.finding);
}

static void drop_the_others(struct attempt *attempt)
{
    struct dial *dial = attempt->dial;

    dial->introduced = attempt;
    for (struct attempt *other = dial->attempts; other < dial->attempts + dial->count; other++) {
        if (other != attempt) {
            hang_up(other);
            other->deadline_ns = 0;
        }
    }
}

static void greet(struct attempt *attempt)
{
    struct opening *opening = &attempt->opening;
    struct dial *dial = attempt->dial;

    errno = 0;
    enum greeter_result result = opening_call(opening, dial->link);

    if (result == GREETER_PROVEN) {
        dial->port->socket_count--;
        dial->port->call_count--;
        dial->port->answered_ns = events_now_ns(&dial->port->events);
        connection_open(dial->link, &attempt->socket, opening);
    } else if (result == GREETER_PENDING) {
        if (opening->greeter.spoke && !dial->introduced)
            drop_the_others(attempt);
    } else if (result == GREETER_ENDED) {
        ended(attempt, errno);
    } else if (result == GREETER_STRANGER && opening->tls && ++attempt->strikes < MAX_STRIKES) {
        call_again(attempt); /* damage on the way looks the same as a wrong key */
    } else {
        enum fate fate = result == GREETER_STRANGER  ? GONE
                         : result == GREETER_REFUSED ? UNWANTED
                                                     : SILENT;
        rule_out(attempt, fate, 0, opening->greeter.finding);
    }
}

static void attempt_ready(struct watch *socket, uint32_t happened)
{
    struct attempt *attempt = container_of(socket, struct attempt, socket);
    int error = 0;

    port_stir(attempt->dial->port);
    if (!attempt->connected && happened & EPOLLERR)
        getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    attempt->connected = true;
    if (error == ECONNRESET || error == ECONNABORTED || error == EPIPE)
        ended(attempt, error);
    else if (error)
        cannot_connect(attempt, error);
    else
        greet(attempt);
}

/* ---- The race ---- */

/* Our own addresses, where the peer has others too, belong to a bridge that both hosts have. */
static bool shows_death(const struct dial *dial)
{
    for (unsigned i = 0; i < (dial->knows_way ? 1 : dial->count); i++) {
        const struct attempt *attempt = &dial->attempts[i];
        if (attempt->fate != GONE &&
            (dial->same_host || !ip_is_local(&attempt->opening.ip, &dial->port->host->interfaces)))
            return false;
    }
    return true;
}

static void give_up(struct dial *dial)
{
    struct weft_link *link = dial->link;
    int status = shows_death(dial) ? WEFT_ERR_PEER_DEAD : WEFT_ERR_LINK_DOWN;
    char tried[560] = ""; /* the core keeps little more, and the advice must fit too */
    size_t used = 0;

    for (unsigned i = 0; i < dial->count && used < sizeof(tried); i++) {
        const struct attempt *attempt = &dial->attempts[i];
        char where[IP_TEXT_SIZE];
        char text[ERROR_TEXT_SIZE];

        if (attempt->fate == OPEN)
            continue;
        if (attempt->fate == UNWANTED || is_shortage(attempt->error))
            status = attempt->fate == UNWANTED ? WEFT_ERR_UNREACHABLE : WEFT_ERR_SYSTEM;
        used += (size_t)snprintf(
            tried + used, sizeof(tried) - used, "%s%s (%s)", used ? ", " : "",
            ip_format(&attempt->opening.ip, attempt->opening.port_number, where),
            attempt->finding ? attempt->finding : error_explain(attempt->error, text));
    }
    const char *advice =
        status == WEFT_ERR_SYSTEM || dial->knows_way ? ""
        : dial->incomplete ? "; the peer had no room to offer all its addresses: log.level = info "
                             "there names the rest, and hw_tcp.interface chooses"
                           : "; check hw_tcp.interface on both sides";
    int error = dial->attempts[0].error;

    rail_note_miss(dial->port);
    dial_end(dial);
    weft_link_fail(link, status, error, "tried %s%s", tried, advice);
}

static uint64_t earlier(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns < b_ns ? a_ns : b_ns;
}

static uint64_t next_check_ns(const struct attempt *attempt)
{
    return earlier(attempt->deadline_ns, attempt->started_ns + FRESH_SOCKET_NS);
}

static void check_connecting(struct attempt *attempt, uint64_t now_ns)
{
    if (now_ns < next_check_ns(attempt) ||
        (attempt->connected = socket_is_connected(attempt->socket.fd)))
        return;
    /* A full backlog leaves calls unanswered too, and within a host we can see it. */
    bool busy = attempt->dial->same_host && socket_has_backlog(attempt->opening.port_number);

    if (busy || attempt->was_busy)
        attempt->deadline_ns = 0;
    attempt->was_busy = busy;
    if (attempt->deadline_ns && now_ns >= attempt->deadline_ns) {
        rule_out(attempt, SILENT, ETIMEDOUT, "no answer within hw_tcp.connect_timeout");
    } else {
        hang_up(attempt);
        start(attempt, now_ns);
    }
}

/* Starts and times out what is due. Returns false once there is no hope. */
static bool race(struct dial *dial)
{
    uint64_t now_ns = events_now_ns(&dial->port->events);
    uint64_t next_ns = WEFT_UNLIMITED;
    struct attempt *end = dial->attempts + dial->count;
    bool hope = false;

    for (struct attempt *attempt = dial->attempts; attempt < end; attempt++)
        if (attempt->socket.fd >= 0 && !attempt->connected)
            check_connecting(attempt, now_ns);
    for (struct attempt *attempt = dial->attempts; attempt < end && !shows_death(dial); attempt++) {
        bool waiting = attempt->fate == OPEN && attempt->socket.fd < 0 && !dial->introduced;

        if (waiting && dial->next_start_ns <= now_ns)
            start(attempt, now_ns);
        if (attempt->fate != OPEN)
            continue;
        hope = true;
        if (attempt->socket.fd >= 0 && !attempt->connected)
            next_ns = earlier(next_ns, next_check_ns(attempt));
        else if (attempt->socket.fd < 0 && waiting)
            next_ns = earlier(next_ns, dial->next_start_ns);
    }
    hope &= !shows_death(dial);
    timer_set(&dial->timer, hope ? next_ns : 0);
    return hope;
}

static void dial_expired(struct timer *timer)
{
    struct dial *dial = container_of(timer, struct dial, timer);

    if (!race(dial))
        give_up(dial);
}

static int read_plan(const struct weft_link *link, struct locator *plan)
{
    const struct tcp_port *port = link->port->state;
    uint32_t annex_length;
    const uint8_t *annex = weft_link_annex(link, &annex_length);

    if (!locator_decode(link->locator, link->locator_length, plan) ||
        (annex && !locator_decode_annex(annex, annex_length, plan)))
        return weft_fail(WEFT_ERR_UNREACHABLE, "the TCP part of its address is malformed");
    if (plan->tls != (port->host->tls != NULL))
        return weft_fail(
            WEFT_ERR_UNREACHABLE, "%s uses TLS and %s does not; give both the same hw_tcp.tls",
            plan->tls ? "the peer" : "this endpoint", plan->tls ? "this endpoint" : "the peer");
    locator_plan(plan, &port->host->interfaces);
    return WEFT_OK;
}

int dial_start(struct weft_link *link)
{
    struct tcp_port *port = link->port->state;
    const struct ip *trail = trail_find(port, link->identity);
    struct locator plan;
    int status = read_plan(link, &plan);

    if (status != WEFT_OK)
        return status;
    struct dial *dial = calloc(1, sizeof(*dial) + plan.count * sizeof(struct attempt));
    if (!dial)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    dial->port = port;
    dial->link = link;
    dial->count = plan.count;
    dial->incomplete = plan.incomplete;
    dial->knows_way = trail && locator_prefer(&plan, trail);
    dial->same_host = ip_is_local(&plan.candidates[0], &port->host->interfaces);
    timer_init(&dial->timer, &port->events, dial_expired);
    for (unsigned i = 0; i < plan.count; i++) {
        struct attempt *attempt = &dial->attempts[i];
        watch_init(&attempt->socket, &port->events, -1, attempt_ready);
        attempt->dial = dial;
        attempt->opening = (struct opening){.ip = plan.candidates[i], .port_number = plan.port};
    }
    ((struct peer *)link->state)->dial = dial;
    port_stir(port);
    race(dial); /* if all addresses fail at once, the timer reports it */
    return WEFT_POSTED;
}

void dial_end(struct dial *dial)
{
    for (unsigned i = 0; i < dial->count; i++)
        hang_up(&dial->attempts[i]);
    timer_cancel(&dial->timer);
    ((struct peer *)dial->link->state)->dial = NULL;
    free(dial);
}

bool dial_introduced(const struct dial *dial)
{
    return dial->introduced;
}
