/* Attending to peers as time passes, and ending everything that is tied to a lost one. */
#include "base/bytes.h"
#include "operation/match.h"
#include <inttypes.h>
#include <stdlib.h>

/* A lost peer's last packets may be on other hardware, or on a connection not yet accepted. It
 * fails once it has been silent for this long, and for two looks at the descriptors. */
#define LAST_WORDS_NS (5 * MILLISECOND_NS)
#define LAST_WORDS_TICKS 2
/* One that was given up while it is still talking cannot keep its operations waiting for ever. */
#define MAX_LAST_WORDS 200

/* Above what a peer with the highest limits.operations can have asked for. */
#define MAX_OWED (3U << 17)

/* Peers that nobody inserted are probed too, but slowly, so that their memory comes back. */
#define STRANGER_PROBE_FACTOR 10

static void await_last_words(struct peer *peer)
{
    peer->heard = false;
    peer->due_ns = context_now_ns(peer->ep->context) + LAST_WORDS_NS;
    peer->due_tick = peer->ep->ticks + LAST_WORDS_TICKS;
}

static void drop_link(struct peer *peer)
{
    if (peer->link)
        peer->ep->stats->hardware[link_port(peer->link) - peer->ep->ports].peers--;
    peer->link = peer->trial = NULL;
    peer->plain_limit = 0;
}

void peer_lose(struct peer *peer, int status, int vendor_code)
{
    struct session *session = &peer->session;

    if (peer_is_lost(peer))
        return;
    /* One that we only failed to connect back to may turn out to have been there. */
    session->maybe_reached = status == WEFT_ERR_UNREACHABLE && !peer->link;
    session->status = status;
    session->vendor_code = vendor_code;
    free(session->cause);
    session->cause = strdup(weft_last_error());
    peer->state = PEER_DYING;
    drop_link(peer);
    await_last_words(peer);
    peer_schedule(peer);
}

void peer_owe(struct peer *peer)
{
    if (++peer->owed > MAX_OWED)
        peer_lose(peer, weft_fail(WEFT_ERR_LIMIT, "it has left %u answers unread", MAX_OWED), 0);
}

/* Which of the three it is depends on all that the peer sent, so it is settled last. */
static int classify(const struct session *session)
{
    if (session->status == WEFT_ERR_PEER_LOST || (session->maybe_reached && session->heard_ever))
        return session->handshake_received ? WEFT_ERR_PEER_LOST : WEFT_ERR_NO_HANDSHAKE;
    return session->status;
}

int peer_error(const struct peer *peer)
{
    const struct session *session = &peer->session;
    int status = classify(session);
    const char *what = "failed";
    const char *advice = "";
    char host[48] = "";

    if (status == WEFT_ERR_UNREACHABLE) {
        what = "was never reachable";
        advice =
            session->ran_short
                ? " This process lacked what it needed to connect: `weft info` shows its limits."
                : " Check that its process is running, that its address is current, and that no "
                  "firewall or security group lies between.";
    } else if (status == WEFT_ERR_NO_HANDSHAKE) {
        what = "stopped answering before the handshake";
        advice = " Its process has probably ended, or makes no progress: look at its output.";
    } else if (status == WEFT_ERR_PEER_LOST) {
        what = "stopped answering after the handshake";
        advice = " Its process has probably ended, or its host or network has failed.";
    }
    if (session->handshake.host_id)
        snprintf(host, sizeof(host), " on host i-%017" PRIx64, session->handshake.host_id);
    return weft_fail(status, "peer %s%s of endpoint %s %s (%s).%s", peer->who.name, host,
                     peer->ep->who.name, what, session->cause ? session->cause : "no memory",
                     advice);
}

static void disconnect(struct peer *peer)
{
    peer->state = PEER_FAILED;
    peer->takes_plain = false;
    drop_link(peer);
    links_close(peer, false);
    outbox_clear(peer);
    list_remove(&peer->active);
    if (peer->session.our_turn % 2)
        peer->ep->throttled_peers--;
    peer->session.our_turn = 0;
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
    struct weft_ep *ep = peer->ep;
    bool was_needed = peer->ops;
    char text[ERROR_SIZE];

    disconnect(peer);

    int status = peer_error(peer);

    snprintf(text, sizeof(text), "%s", weft_last_error());
    log_write(ep->context->log, was_needed ? WEFT_LOG_NOTICE : WEFT_LOG_INFO, "%s", text);
    ep->stats->failed_peers++;
    messages_orphan(peer, status);
    ops_fail_all(ep, peer, status, peer->session.vendor_code, text, OP_PEER_KNOWS);
    if (was_needed || (peer->inserted && !only_missed_handshake(peer)))
        ep_complete(ep, &(struct weft_completion){.kind = WEFT_EVENT,
                                                  .status = status,
                                                  .vendor_code = peer->session.vendor_code,
                                                  .peer = peer->handle,
                                                  .peer_context = peer->context,
                                                  .error = text});
}

void peers_disconnect(struct weft_ep *ep)
{
    for (uint32_t slot = 0; slot < ep->peers.used; slot++) {
        if (ep->peers.slots[slot])
            disconnect(ep->peers.slots[slot]);
    }
}

/* Keeps the peer busy without keeping the endpoint awake. */
static void look_again(struct peer *peer, uint64_t by_ns)
{
    struct weft_ep *ep = peer->ep;

    ep->peers_due_ns = min_u64(ep->peers_due_ns, by_ns);
    if (list_empty(&peer->busy))
        list_append(&ep->busy, &peer->busy);
}

static bool is_due(struct peer *peer)
{
    if (peer->due_ns && context_now_ns(peer->ep->context) < peer->due_ns) {
        look_again(peer, peer->due_ns);
        return false;
    }
    peer->due_ns = 0;
    return true;
}

static void attend_dying(struct peer *peer)
{
    if (peer->heard && peer->session.last_words++ < MAX_LAST_WORDS)
        await_last_words(peer);
    if (!is_due(peer))
        return;
    if (peer->ep->ticks < peer->due_tick) {
        ep_tick_soon(peer->ep);
        peer_schedule(peer);
        return;
    }
    fail(peer);
    peer_reap(peer);
}

static bool attend(struct peer *peer)
{
    uint64_t before = peer->ep->packets_sent;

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
    peer_refresh(peer);
    return peer->ep->packets_sent != before;
}

bool peers_attend(struct weft_ep *ep)
{
    struct list busy;
    bool moved = false;

    ep->peers_due_ns = ops_wake_paused(ep);
    ep->restless = false;
    list_init(&busy);
    list_splice(&busy, &ep->busy);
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
    uint64_t interval_ns = peer->ep->context->settings.probe_interval_ns;
    /* Messages that came early wait for one that a dead peer will never send. */
    bool awaited = peer->ops || !list_empty(&peer->early);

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
    uint64_t timeout_ns = ep->context->settings.handshake_timeout_ns;

    weft_list_each (node, &ep->active) {
        struct peer *peer = container_of(node, struct peer, active);

        /* A handshake takes turns from this side too, so its own absence does not count. */
        if (peer->session.held_since_ns)
            peer->session.held_since_ns = min_u64(peer->session.held_since_ns + absent_ns, now_ns);
        if (!peer->session.greeted && !list_empty(&peer->held) &&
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
