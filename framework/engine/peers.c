/* Attending to the peers that have asked for it. */
#include "base/bytes.h"
#include "cycles.h"
#include "ep.h"
#include "peer/rails.h"

/* One that was given up while it is still talking cannot keep its operations waiting for ever. */
#define MAX_LAST_WORDS 200
#define STALLED_PER_TURN 4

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
    if (peer->due_ns && peer_now_ns(peer) < peer->due_ns) {
        look_again(peer, peer->due_ns);
        return false;
    }
    peer->due_ns = 0;
    return true;
}

static void attend_dying(struct peer *peer)
{
    if (peer->heard && peer->way.last_words < MAX_LAST_WORDS) {
        peer->way.last_words++;
        peer_await_last_words(peer);
    }
    if (!is_due(peer))
        return;
    if ((uint16_t)(peer->due_tick - peer->station->ticks - 1) < LAST_WORDS_TICKS) {
        station_tick_soon(peer->station);
        peer_schedule(peer);
        return;
    }
    session_fail(peer);
    peer_reap(peer);
}

static bool needs_link(const struct peer *peer)
{
    return !list_empty(&peer->backlog) || !list_empty(&queues_of(peer)->runnable) ||
           !list_empty(&queues_of(peer)->held) || peer->numbering->owes_sync || owes_replay(peer);
}

static bool attend(struct peer *peer, struct list *stalled)
{
    uint64_t before = operations_of(peer)->packets_sent;

    links_close(peer, true);
    if (peer->state == PEER_DYING) {
        attend_dying(peer);
        return false;
    }
    if (unlikely(rails_of(peer)) && !rails_attend(peer))
        look_again(peer, WEFT_UNLIMITED);
    if (!peer->link)
        kept_flush(peer);
    if (peer->state != PEER_FAILED)
        parting_attend(peer);
    if (peer->state == PEER_FAILED || (peer->state == PEER_IDLE && !needs_link(peer))) {
        peer_reap(peer);
        return false;
    }
    if (!is_due(peer))
        return false;
    peer_connect(peer);
    if (peer->state != PEER_READY)
        return false;

    /* None of the three may wait for another: each can be what makes room. */
    bool sent = epoch_flush(peer);

    sent &= kept_flush(peer);
    sent &= outbox_flush(peer) && send_resume(peer);

    bool moved = operations_of(peer)->packets_sent != before;

    if (!sent && list_empty(&peer->busy))
        list_append(moved ? &peer->station->busy : stalled, &peer->busy);
    queues_refresh(peer);
    return moved;
}

/* Hardware does not say which link has room again. So that peers with none do not slow the others
 * down, they take turns, a few on each progress. All have one at each tick. */
bool peers_attend(struct weft_ep *ep)
{
    struct station *station = &ep->station;
    struct list busy, stalled;
    bool moved = false;
    bool takes_all = station->stalled_tick != station->ticks && !list_empty(&station->stalled);

    station->peers_due_ns = ops_wake_paused(&ep->operations);
    station->restless = false;
    station->stalled_tick = station->ticks;
    list_init(&busy);
    list_init(&stalled);
    list_splice(&busy, &station->busy);
    if (takes_all)
        list_splice(&busy, &station->stalled);
    for (struct list *node; (node = list_pop(&busy));)
        moved |= attend(container_of(node, struct peer, busy), &stalled);
    list_splice(&station->stalled, &stalled);
    for (unsigned i = 0; i < STALLED_PER_TURN && !list_empty(&station->stalled); i++)
        list_move(&station->busy, station->stalled.next);
    if (takes_all)
        ep->called_at = cycles_now(); /* or the next call would look rare, and bring a tick */
    return moved;
}
