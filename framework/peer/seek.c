/* Finding hardware that reaches a peer: at first in the ini's order, again when a link breaks, and
 * in the background for a way back after a fallback. */
#include "base/bytes.h"
#include "rails.h"
#include <stdlib.h>

#define FIRST_PAUSE_NS MILLISECOND_NS
#define LONGEST_PAUSE_NS (500 * MILLISECOND_NS)
#define SCOUT_INTERVAL_NS (2000 * MILLISECOND_NS)

static struct weft_hardware_stats *port_stats(const struct port *port)
{
    return &port->station->stats->hardware[port_index(port)];
}

static bool has_locator(const struct peer *peer, const struct port *port)
{
    uint32_t ignored;

    return link_locator(peer, port, &ignored);
}

bool seek_has_choice(const struct peer *peer)
{
    for (unsigned i = 0; i < peer->station->port_count; i++) {
        if ((peer->way.untried >> i & 1) && has_locator(peer, &peer->station->ports[i]))
            return true;
    }
    return false;
}

static void set_cause(struct way *way, const char *text)
{
    free(way->cause);
    way->cause = text ? strdup(text) : NULL;
}

/* Other hardware may say the same of a peer that it merely does not reach. */
static bool shows_death(const struct peer *peer, const struct port *port, int status)
{
    return (peer->way.proved >> port_index(port) & 1) &&
           (status == WEFT_ERR_PEER_DEAD ||
            (status == WEFT_ERR_UNREACHABLE && port_can(port, WEFT_HW_REPORTS_DEATH)));
}

void seek_pass_over(struct peer *peer, struct port *port, int status)
{
    struct way *way = &peer->way;
    char *tried;

    if (peer->trial) {
        peer->trial->passed_over = true;
        peer->trial->broken |= way->proved || status == WEFT_ERR_LINK_DOWN;
    }
    peer->trial = NULL;
    peer_schedule(peer);
    if (peer->state == PEER_READY)
        return;
    log_write(peer->station->context->log, WEFT_LOG_INFO, "%s does not reach %s: %s",
              port_name(port), peer->who.name, weft_last_error());
    if (asprintf(&tried, "%s%s%s: %s", way->cause ? way->cause : "", way->cause ? "; " : "",
                 port_name(port), weft_last_error()) >= 0) {
        free(way->cause);
        way->cause = tried;
    }
    way->ran_short |= status == WEFT_ERR_SYSTEM || status == WEFT_ERR_NO_MEMORY;
    way->hopeful |= status == WEFT_ERR_LINK_DOWN;
    way->dead |= shows_death(peer, port, status);
    port_stats(port)->passed_over += !way->proved;
    peer->state = PEER_SEEKING;
}

static void note_move(struct peer *peer, const struct port *from, const struct port *to)
{
    struct station *station = peer->station;
    bool falls_back = port_index(to) > port_index(from);

    station->stats->hardware_fallbacks += falls_back;
    log_write(station->context->log, falls_back ? WEFT_LOG_NOTICE : WEFT_LOG_INFO,
              "traffic to %s moves from %s to %s%s", peer->who.name, port_name(from), port_name(to),
              falls_back ? ", until that reaches it again: check its network" : "");
    link_trace(peer, to, TRACE_LINK_MOVED, port_name(from));
    peer->numbering->moved = true;
    peer->numbering->scouted_ns = peer_now_ns(peer);
    peer_watch(peer);
    epoch_sync(peer, SYNC_FENCE);
    handshake_renew(peer);
}

void seek_succeed(struct peer *peer)
{
    struct way *way = &peer->way;
    struct link *link = peer->trial;

    if (!link || peer_is_lost(peer))
        return;

    const struct port *port = link_port(link), *previous = &peer->station->ports[way->last];

    peer->trial = NULL;
    if (peer->link && link_is_rail(peer->link))
        port_stats(link_port(peer->link))->peers--; /* it goes on as a rail */
    else if (peer->link)
        link_retire(peer->link);
    peer->link = link;
    peer->hardware = peer_is_numbered(peer) ? &numbered_hardware : port->hardware;
    peer->state = PEER_READY;
    peer->due_ns = 0;
    link->passed_over = false;
    way->port = way->last = (uint8_t)port_index(port);
    way->home = way->proved ? (uint8_t)min_u64(way->home, way->port) : way->port;
    way->proved |= 1U << way->port;
    way->connectionless |= port_can(port, WEFT_HW_RAW_ADDRESS);
    way->vendor_code = 0;
    way->in_round = way->parked = false;
    set_cause(way, NULL);
    port_stats(port)->peers++;
    port_stats(port)->reached++;
    if (!port_can(port, WEFT_HW_REPORTS_DEATH) || peer->has_sessions)
        peer_watch(peer);
    peer->session.used_lossless |= !link_is_lossy(link);
    if (peer_is_numbered(peer)) {
        peer->numbering->awaits_sync = true;
        epoch_sync(peer, SYNC_ASK | SYNC_NEW_LINK);
        if (port_index(port) != port_index(previous))
            note_move(peer, previous, port);
    }
    handshake_on_link(peer);
}

/* Without connections only a packet can tell. No message is risked while there is another way. */
static int prove(struct link *link)
{
    struct peer *peer = link->peer;

    if (!port_can(link_port(link), WEFT_HW_RAW_ADDRESS) ||
        (!peer->link && (link->inbound || !seek_has_choice(peer))))
        return WEFT_DONE;

    int result = outbox_probe(link, probe_ticket(peer));

    peer->probe.out += result == WEFT_POSTED;
    link->proving = result == WEFT_POSTED;
    return result;
}

void probe_returned(struct weft_op *ticket, int status)
{
    struct peer *peer = container_of(ticket, struct peer, probe);

    if (--peer->probe.out == 0 && peer->state == PEER_FAILED)
        peer_schedule(peer); /* to be reaped */
    if (!status) {
        peer->session.backoff_ns = 0;
        if (peer->trial && peer->trial->proving)
            seek_succeed(peer);
    }
}

/* Returns WEFT_ERR_AGAIN if the probe found no room, and the link is to be tried again. */
static int try_port(struct peer *peer, struct port *port)
{
    struct link *link = link_get(peer, port);

    if (!link) {
        seek_pass_over(peer, port,
                       has_locator(peer, port) ? WEFT_ERR_NO_MEMORY : WEFT_ERR_UNREACHABLE);
        return WEFT_OK;
    }

    bool connected = peer->trial == link;

    if (peer->state != PEER_READY)
        peer->state = PEER_CONNECTING;
    peer->trial = link;

    int result = connected ? WEFT_DONE : port->hardware->connect(&link->public);

    if (peer->trial != link)
        return WEFT_OK;
    if (result == WEFT_DONE && (result = prove(link)) == WEFT_ERR_AGAIN)
        return result;
    if (result == WEFT_DONE)
        seek_succeed(peer);
    else if (result != WEFT_POSTED && peer->trial == link)
        seek_pass_over(peer, port, result);
    return WEFT_OK;
}

static uint32_t now_ms(const struct peer *peer)
{
    return (uint32_t)(peer_now_ns(peer) / MILLISECOND_NS);
}

void seek_start_clock(struct peer *peer)
{
    peer->way.failed_ms = now_ms(peer);
    peer->way.spent_ms = 1;
}

double seek_seconds(const struct peer *peer)
{
    return (peer->way.spent_ms - 1.0 + (now_ms(peer) - peer->way.failed_ms)) / 1e3;
}

/* A try that took long may have been waiting for either program to call, while the way was back.
 * So none uses up more than half of the time. Returns whether any is left. */
static bool count_failed_try(struct peer *peer)
{
    struct way *way = &peer->way;
    uint64_t timeout_ms = reconnect_timeout_ns(peer) / MILLISECOND_NS;

    if (!way->spent_ms)
        seek_start_clock(peer);

    uint32_t took_ms = now_ms(peer) - way->failed_ms;

    way->failed_ms += took_ms;
    way->spent_ms =
        (uint32_t)min_u64(way->spent_ms + min_u64(took_ms, (timeout_ms + 1) / 2), UINT32_MAX);
    return way->spent_ms <= timeout_ms;
}

/* Waits a little longer each time. Returns false once peer.reconnect_timeout is up. */
static bool pause_search(struct peer *peer)
{
    struct way *way = &peer->way;
    uint64_t now_ns = peer_now_ns(peer);

    if (!count_failed_try(peer))
        return false;
    peer->state = PEER_SEEKING;
    peer->due_ns = way->pause_ns ? now_ns + way->pause_ns : 0;
    way->pause_ns = way->pause_ns ? min_u64(2 * way->pause_ns, LONGEST_PAUSE_NS) : FIRST_PAUSE_NS;
    peer_schedule(peer);
    return true;
}

static void give_up(struct peer *peer, int status)
{
    if (peer->way.spent_ms && !peer->way.dead && reconnect_timeout_ns(peer))
        weft_fail(status, "%s; no way to it came back within peer.reconnect_timeout, %.3g s",
                  weft_last_error(), (double)reconnect_timeout_ns(peer) / 1e9);
    peer_lose(peer, status, peer->way.vendor_code);
}

void seek_again(struct peer *peer, int status)
{
    set_cause(&peer->way, weft_last_error());
    if (!pause_search(peer))
        give_up(peer, status);
}

static void end_round(struct peer *peer)
{
    struct way *way = &peer->way;
    bool worth_waiting = way->proved ? !way->dead : way->hopeful;
    int status = way->proved ? WEFT_ERR_PEER_LOST : WEFT_ERR_UNREACHABLE;

    weft_fail(status, "%s", way->cause ? way->cause : "no hardware reaches it");
    if (!worth_waiting || !session_outlives_links(peer) || !pause_search(peer))
        give_up(peer, status);
}

static bool has_link_to_close(const struct peer *peer)
{
    for (const struct link *link = peer->links; link; link = link->next) {
        if (link->broken)
            return true;
    }
    return false;
}

void peer_connect(struct peer *peer)
{
    struct station *station = peer->station;
    struct way *way = &peer->way;

    if (peer->state > PEER_SEEKING)
        return;
    station_tick_soon(station);
    peer->state = PEER_SEEKING;
    if (!way->in_round) {
        const struct rails *rails = rails_of(peer);

        /* A rail is better than the next hardware, and takes over once it has answered. */
        way->untried = (uint8_t)(rails && rails->up ? 1U << port_index(rails->base)
                                                    : (1U << station->port_count) - 1);
        way->hopeful = false;
    }
    /* The first round adds to the cause of the break. Later ones would only repeat it. */
    if (!way->in_round && way->pause_ns != FIRST_PAUSE_NS)
        set_cause(way, NULL);
    way->in_round = true;
    while (peer->state == PEER_SEEKING && way->untried && !way->dead) {
        unsigned index =
            way->untried >> way->port & 1 ? way->port : (unsigned)__builtin_ctz(way->untried);

        /* Hardware may be calling, so only the next progress can close the old link. */
        if (has_link_to_close(peer)) {
            peer_schedule(peer);
            return;
        }
        way->untried &= (uint8_t) ~(1U << index);
        if (try_port(peer, &station->ports[index]) == WEFT_ERR_AGAIN) {
            way->untried |= 1U << index;
            peer->state = PEER_SEEKING;
            peer_schedule(peer);
            return;
        }
    }
    if (peer->state == PEER_SEEKING) {
        way->in_round = false;
        end_round(peer);
    }
}

void seek_stop(struct peer *peer)
{
    peer->way.parked = true;
    if (peer->trial)
        link_retire(peer->trial);
    peer->state = PEER_IDLE;
    peer->way.in_round = false;
    peer->way.spent_ms = peer->way.pause_ns = 0;
    peer->due_ns = 0;
    peer_schedule(peer);
}

void seek_rail(struct link *link, bool is_first)
{
    struct peer *peer = link->peer;

    if (peer->trial)
        link_retire(peer->trial);
    peer->trial = link;
    peer->numbering->scouted_ns = peer_now_ns(peer);
    seek_succeed(peer);
    if (is_first)
        epoch_sync(peer, SYNC_FENCE);
}

void seek_scout(struct peer *peer, struct port *port)
{
    if (peer->trial || has_link_to_close(peer))
        return;
    peer->numbering->scouted_ns = peer_now_ns(peer);
    if (try_port(peer, port) == WEFT_ERR_AGAIN)
        link_retire(peer->trial);
}

bool seek_home(struct peer *peer, uint64_t now_ns)
{
    struct way *way = &peer->way;

    if (!peer->link || (way->port == way->home && !link_is_rail(peer->link)) ||
        !peer_is_numbered(peer))
        return false;
    if (now_ns - peer->numbering->scouted_ns >= SCOUT_INTERVAL_NS)
        seek_scout(peer, &peer->station->ports[way->home]);
    return true;
}
