/* Attending to peers as time passes, and ending everything that is tied to a lost one. */
#include "base/bytes.h"
#include "ep.h"
#include <inttypes.h>
#include <stdlib.h>

/* One that was given up while it is still talking cannot keep its operations waiting for ever. */
#define MAX_LAST_WORDS 200

#define LONG_WAIT_NS (60000 * MILLISECOND_NS)

/* Peers that nobody inserted are probed too, but slowly, so that their memory comes back. */
#define STRANGER_PROBE_FACTOR 10

static void disconnect(struct peer *peer)
{
    peer_disconnect(peer);
    sender_disconnect(peer);
}

/* Without connections, a peer may send its messages and close before our handshake gets there. */
static bool only_missed_handshake(const struct peer *peer)
{
    const struct session *session = &peer->session;

    return peer->who.has_raw_locator && session->handshake_sent && !session->handshake_received &&
           !session->addressed;
}

static void fail(struct peer *peer)
{
    struct weft_ep *ep = ep_of(peer);
    bool was_needed = peer->ops;
    char text[ERROR_SIZE];

    disconnect(peer);

    int status = peer_error(peer);

    snprintf(text, sizeof(text), "%s", weft_last_error());
    log_write(ep->station.context->log, was_needed ? WEFT_LOG_NOTICE : WEFT_LOG_INFO, "%s", text);
    ep->station.stats->failed_peers++;
    messages_orphan(peer, status);
    ops_fail_all(&ep->operations, peer, status, peer->session.vendor_code, text, OP_PEER_KNOWS);
    if (was_needed || (peer->inserted && !only_missed_handshake(peer)))
        operations_complete(&ep->operations,
                            &(struct weft_completion){.kind = WEFT_EVENT,
                                                      .status = status,
                                                      .vendor_code = peer->session.vendor_code,
                                                      .peer = peer->handle,
                                                      .peer_context = peer->context,
                                                      .error = text});
}

void peers_disconnect(struct weft_ep *ep)
{
    for (uint32_t slot = 0; slot < ep->station.peers.used; slot++) {
        if (ep->station.peers.slots[slot])
            disconnect(ep->station.peers.slots[slot]);
    }
}

/* Keeps the peer busy without keeping the endpoint awake. */
static void look_again(struct peer *peer, uint64_t by_ns)
{
    struct weft_ep *ep = ep_of(peer);

    ep->station.peers_due_ns = min_u64(ep->station.peers_due_ns, by_ns);
    if (list_empty(&peer->busy))
        list_append(&ep->station.busy, &peer->busy);
}

static bool is_due(struct peer *peer)
{
    if (peer->due_ns && context_now_ns(peer->station->context) < peer->due_ns) {
        look_again(peer, peer->due_ns);
        return false;
    }
    peer->due_ns = 0;
    return true;
}

static void attend_dying(struct peer *peer)
{
    if (peer->heard && peer->session.last_words++ < MAX_LAST_WORDS)
        peer_await_last_words(peer);
    if (!is_due(peer))
        return;
    if (peer->station->ticks < peer->due_tick) {
        station_tick_soon(peer->station);
        peer_schedule(peer);
        return;
    }
    fail(peer);
    peer_reap(peer);
}

static bool attend(struct peer *peer)
{
    uint64_t before = operations_of(peer)->packets_sent;

    links_close(peer, true);
    if (peer->state == PEER_SEEKING) {
        peer_connect(peer);
    } else if (peer->state == PEER_DYING) {
        attend_dying(peer);
        return false;
    } else if (peer->state == PEER_IDLE || peer->state == PEER_FAILED) {
        peer_reap(peer);
        return false;
    }
    if (peer->state != PEER_READY || !is_due(peer))
        return false;
    if (!outbox_flush(peer) || !send_resume(peer))
        look_again(peer, WEFT_UNLIMITED);
    queues_refresh(peer);
    return operations_of(peer)->packets_sent != before;
}

bool peers_attend(struct weft_ep *ep)
{
    struct list busy;
    bool moved = false;

    ep->station.peers_due_ns = ops_wake_paused(&ep->operations);
    ep->station.restless = false;
    list_init(&busy);
    list_splice(&busy, &ep->station.busy);
    while (!list_empty(&busy)) {
        struct peer *peer = container_of(busy.next, struct peer, busy);

        list_remove(&peer->busy);
        moved |= attend(peer);
    }
    return moved;
}

static void probe_if_silent(struct peer *peer, uint64_t now_ns)
{
    struct session *session = &peer->session;
    uint64_t interval_ns = peer->station->context->settings.probe_interval_ns;
    /* Messages that came early wait for one that a dead peer will never send. */
    bool awaited = peer->ops || !list_empty(&sender_of(peer)->early);

    if (peer->heard || !session->quiet_since_ns || (peer->inserted && !awaited)) {
        peer->heard = false;
        session->quiet_since_ns = now_ns;
    }
    if ((now_ns - session->quiet_since_ns) / (awaited ? 1 : STRANGER_PROBE_FACTOR) < interval_ns ||
        !list_empty(&peer->backlog))
        return;
    session->quiet_since_ns = now_ns;
    outbox_probe(peer->link, NULL);
}

void peers_sweep(struct weft_ep *ep, uint64_t now_ns, uint64_t absent_ns)
{
    uint64_t timeout_ns = ep->station.context->settings.handshake_timeout_ns;

    weft_list_each (node, &ep->station.active) {
        struct peer *peer = container_of(node, struct peer, active);

        /* A handshake takes turns from this side too, so its own absence does not count. */
        if (peer->session.held_since_ns)
            peer->session.held_since_ns = min_u64(peer->session.held_since_ns + absent_ns, now_ns);
        if (!peer->session.greeted && !list_empty(&queues_of(peer)->held) &&
            !peer->session.told_of_wait && now_ns > peer->session.held_since_ns + LONG_WAIT_NS) {
            peer->session.told_of_wait = true;
            log_write(ep->station.context->log, WEFT_LOG_NOTICE,
                      "operations have waited a minute for %s to make progress; they wait on, up "
                      "to peer.handshake_timeout",
                      peer->who.name);
        }
        if (!peer->session.greeted && !list_empty(&queues_of(peer)->held) &&
            now_ns > peer->session.held_since_ns &&
            now_ns - peer->session.held_since_ns >= timeout_ns) {
            weft_fail(WEFT_ERR_NO_HANDSHAKE, "none came within peer.handshake_timeout, %.3g s",
                      (double)timeout_ns / 1e9);
            peer_lose(peer, WEFT_ERR_NO_HANDSHAKE, 0);
        }
        if (peer->link && !port_can(link_port(peer->link), WEFT_HW_REPORTS_DEATH))
            probe_if_silent(peer, now_ns);
    }
}

void peers_prepare(struct peer *peer, bool is_new)
{
    if (is_new) {
        queues_init(peer);
        sender_init(peer);
    }
    queues_of(peer)->their_turn = 0;
    credit_start(peer);
    flow_start(peer);
}
