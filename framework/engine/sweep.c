/* What peers need as time passes: time-outs, probes and acknowledgements. */
#include "base/bytes.h"
#include "ep.h"
#include "peer/rails.h"

#define LONG_WAIT_NS (60000 * MILLISECOND_NS)
#define FRESH_START_NS (30000 * MILLISECOND_NS)

/* Peers that nobody waits for are probed too, but slowly, so that their memory comes back. */
#define STRANGER_PROBE_FACTOR 10
/* A link that was closed to save descriptors has to be opened for a probe. */
#define PARKED_PROBE_FACTOR 60
#define LONGEST_ASK_FACTOR 8
#define LONGEST_RELINK_FACTOR 600

/* Each of these returns whether it has to look at the peer again. */

static bool watch_handshake(struct peer *peer, uint64_t now_ns, uint64_t absent_ns)
{
    struct session *session = &peer->session;
    uint64_t timeout_ns = peer->station->context->settings.handshake_timeout_ns;

    if (session->greeted || list_empty(&queues_of(peer)->held))
        return false;
    /* A handshake takes turns from this side too, so its own absence does not count. */
    session->held_since_ns = min_u64(session->held_since_ns + absent_ns, now_ns);

    uint64_t waited_ns = now_ns - session->held_since_ns;

    if (waited_ns >= timeout_ns) {
        weft_fail(WEFT_ERR_NO_HANDSHAKE, "none came within peer.handshake_timeout, %.3g s",
                  (double)timeout_ns / 1e9);
        peer_lose(peer, WEFT_ERR_NO_HANDSHAKE, 0);
    } else if (waited_ns >= FRESH_START_NS && peer->heard_before && !peer->has_sessions &&
               peer->way.connectionless) {
        weft_fail(WEFT_ERR_NO_HANDSHAKE,
                  "it has not started afresh with us, and is too old to be told to: insert it "
                  "again on both sides, or open a new endpoint");
        peer_lose(peer, WEFT_ERR_NO_HANDSHAKE, 0);
    } else if (waited_ns >= LONG_WAIT_NS && !session->told_of_wait) {
        session->told_of_wait = true;
        log_write(peer->station->context->log, WEFT_LOG_NOTICE,
                  "operations have waited a minute for %s to make progress; they wait on, up to "
                  "peer.handshake_timeout",
                  peer->who.name);
    }
    return true;
}

/* A call to a busy peer holds a descriptor until it is answered, so only one link at a time is
 * opened just to make sure of its last packets. */
static bool take_turn_to_check(struct peer *peer, uint64_t now_ns)
{
    struct station *station = peer->station;
    struct peer *last = peer_find(station, station->checked);

    if (last && (last->state == PEER_SEEKING || last->state == PEER_CONNECTING) &&
        last->numbering->checked && !last->ops && list_empty(&last->backlog) &&
        !owes_replay(last)) {
        if (now_ns - station->checked_ns < station->context->settings.probe_interval_ns)
            return false;
        seek_stop(last);
    }
    station->checked = peer->handle;
    station->checked_ns = now_ns;
    return peer->numbering->checked = true;
}

static bool watch_silence(struct peer *peer, uint64_t now_ns)
{
    struct session *session = &peer->session;
    bool parked = peer->state == PEER_IDLE && peer_is_numbered(peer) && !session->parting;
    bool in_doubt = parked && is_in_doubt(peer) && !peer->numbering->checked;
    /* Messages that came early wait for one that a dead peer will never send. */
    bool awaited = in_doubt || peer->ops || !list_empty(&sender_of(peer)->early);
    uint64_t factor = (uint64_t)(awaited ? 1 : STRANGER_PROBE_FACTOR) *
                      (parked && !in_doubt ? PARKED_PROBE_FACTOR : 1);

    if (!parked && (!peer->link || port_can(link_port(peer->link), WEFT_HW_REPORTS_DEATH)))
        return false;
    if (peer->heard || !session->quiet_since_ns || (peer->inserted && !awaited)) {
        peer->heard = false;
        session->quiet_since_ns = now_ns;
    }
    if ((now_ns - session->quiet_since_ns) / factor <
        peer->station->context->settings.probe_interval_ns)
        return true;
    if (in_doubt && !take_turn_to_check(peer, now_ns))
        return true;
    if (parked)
        peer_connect(peer);
    else if (list_empty(&peer->backlog) && list_empty(&peer->numbering->kept))
        outbox_probe(peer->link, NULL);
    session->quiet_since_ns = now_ns;
    return true;
}

/* Hardware may take our new connection for part of the old link, and answer into the old one. So a
 * new link that stays mute is closed, and the peer gets time to see that and to call. This proves
 * nothing against the peer, which may only be busy. */
static bool watch_mute_link(struct peer *peer, uint64_t now_ns)
{
    struct numbering *numbering = peer->numbering;
    uint64_t interval_ns = peer->station->context->settings.probe_interval_ns;

    if (!numbering->ask_at_ns)
        numbering->ask_at_ns = now_ns + interval_ns + numbering->ask_pause_ns;
    if (now_ns < numbering->ask_at_ns)
        return true;
    numbering->ask_at_ns = 0;
    numbering->ask_pause_ns =
        min_u64(2 * numbering->ask_pause_ns + interval_ns, LONGEST_RELINK_FACTOR * interval_ns);
    link_retire(peer->link);
    seek_start_clock(peer);
    peer->due_ns = now_ns + interval_ns;
    return true;
}

/* Without connections, nothing tells us that the peer has closed its link and dropped packets. */
static bool watch_acknowledgements(struct peer *peer, uint64_t now_ns)
{
    struct numbering *numbering = peer->numbering;
    uint64_t interval_ns = peer->station->context->settings.probe_interval_ns;
    bool waits = !numbering->on || numbering->awaits_sync || !list_empty(&numbering->kept);

    if (numbering->unacknowledged_cost && peer->link) {
        numbering->owes_ack = true;
        peer_schedule(peer);
    }
    if (!numbering->epoch)
        return false;
    if (numbering->awaits_sync && peer->link && link_is_lossy(peer->link) &&
        port_can(link_port(peer->link), WEFT_HW_REPORTS_DEATH))
        return watch_mute_link(peer, now_ns);
    if (!waits || !peer->link || port_can(link_port(peer->link), WEFT_HW_REPORTS_DEATH)) {
        numbering->ask_at_ns = 0;
        return is_in_doubt(peer);
    }
    if (!numbering->ask_at_ns) {
        numbering->ask_at_ns = now_ns + interval_ns;
    } else if (now_ns >= numbering->ask_at_ns) {
        numbering->ask_pause_ns =
            min_u64(2 * numbering->ask_pause_ns + interval_ns, LONGEST_ASK_FACTOR * interval_ns);
        numbering->ask_at_ns = now_ns + numbering->ask_pause_ns;
        epoch_sync(peer, SYNC_ASK);
    }
    return true;
}

void peers_sweep(struct weft_ep *ep, uint64_t now_ns, uint64_t absent_ns)
{
    struct list due;

    list_init(&due);
    list_splice(&due, &ep->station.watched);
    for (struct list *node; (node = list_pop(&due));) {
        struct peer *peer = container_of(node, struct peer, watched);

        if (peer_is_lost(peer))
            continue;

        bool again = watch_handshake(peer, now_ns, absent_ns);

        again |= watch_silence(peer, now_ns);
        again |= watch_acknowledgements(peer, now_ns);
        again |= seek_home(peer, now_ns);
        again |= rails_sweep(peer, now_ns);
        again |= parting_sweep(peer, now_ns);
        if (again)
            peer_watch(peer);
    }
}
