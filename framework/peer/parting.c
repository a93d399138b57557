/* Closing on purpose. A goodbye ends a session in which nothing is under way, and parking closes
 * only the link of a numbered one, which the next use opens again. */
#include "rails.h"

/* Removed peers that may keep their links while they have not answered. */
#define MAX_LEAVING 64
#define GRACE_NS (250 * MILLISECOND_NS)
/* How many links the search for an idle one passes by at most. */
#define SHED_SEARCH 256

/* The fields of a GOODBYE. */
enum {
    OWN_NEXT_MSG_ID,
    OWN_EXPECTED_MSG_ID
};

/* Closes the link of a numbered session until it is needed again. */
static void park(struct peer *peer)
{
    struct link *link = peer->link;

    link_trace(peer, NULL, TRACE_LINK_IDLE, NULL);
    epoch_sync(peer, SYNC_PARK);
    epoch_flush(peer);
    /* If it found no room, the peer takes the link for broken, and replaces it. */
    peer->numbering->owes_sync = false;
    peer->numbering->sync_flags = 0;
    peer->numbering->checked = false;
    peer->numbering->told_of_park = peer->numbering->next;
    peer->way.parked = true;
    link_retire(link);
    rails_halt(peer);
}

static void stop_waiting_for(struct peer *peer)
{
    peer->station->leaving_count -= !list_empty(&peer->leaving);
    list_remove(&peer->leaving);
}

/* Frees what a removed peer's links hold, though it has not answered. Returns whether it has. */
static bool let_go(struct peer *peer)
{
    stop_waiting_for(peer);
    if (peer->inserted || peer_is_lost(peer) ||
        peer->session.expected_msg_id != peer->expected_at_removal)
        return false;
    if (!peer->link ||
        (!peer_is_numbered(peer) && port_can(link_port(peer->link), WEFT_HW_RAW_ADDRESS)))
        return false;
    if (peer_is_numbered(peer))
        park(peer);
    else
        peer_lose(peer, weft_fail(WEFT_ERR_CANCELED, "it was removed, and did not answer"), 0);
    return true;
}

void parting_begin(struct peer *peer)
{
    struct station *station = peer->station;

    if (peer_is_lost(peer) || peer_is_self(peer))
        return;
    /* Nothing has passed between the two, so there is nothing to end. */
    if (!peer->session.sent_ever && !peer->session.heard_ever && peer->state != PEER_READY &&
        !(peer->links && peer->links->inbound)) {
        seek_stop(peer);
        return;
    }
    peer->removed_ns = peer_now_ns(peer) | 1;
    peer->expected_at_removal = peer->session.expected_msg_id;
    stop_waiting_for(peer);
    list_append(&station->leaving, &peer->leaving);
    if (++station->leaving_count > MAX_LEAVING)
        let_go(container_of(station->leaving.next, struct peer, leaving));
    /* Hardware lets go of the canceled operations' buffers when its link closes. */
    if (peer->ops && peer_is_numbered(peer)) {
        kept_let_go(peer);
        if (peer->link)
            link_retire(peer->link);
        rails_halt(peer);
    }
    peer_watch(peer);
    peer_schedule(peer);
}

static void say(struct peer *peer, uint16_t flags)
{
    const struct session *session = &peer->session;
    struct headers headers = {.packet = {.type = TYPE_GOODBYE,
                                         .flags = flags,
                                         .own = {session->next_msg_id, session->expected_msg_id}}};

    outbox_control(peer, &headers, NULL, 0);
}

/* Otherwise the next session's packets could be taken for this one's. */
static bool knows_of_closing(const struct peer *peer)
{
    return peer_is_numbered(peer) ||
           (peer->link && port_can(link_port(peer->link), WEFT_HW_REPORTS_DEATH) &&
            !port_can(link_port(peer->link), WEFT_HW_RAW_ADDRESS));
}

void parting_attend(struct peer *peer)
{
    struct session *session = &peer->session;

    if (!peer->removed_ns || peer->inserted || peer->ops || session->said_goodbye)
        return;
    if (peer_has(peer, EXTENSION_GOODBYE) && !session->holds && knows_of_closing(peer)) {
        session->said_goodbye = session->parting = session->holds = true;
        session->greeted = false;
        peer->plain_limit = 0;
        say(peer, 0);
    }
}

void parting_for_good(struct peer *peer)
{
    if (peer->link && peer_has(peer, EXTENSION_GOODBYE) &&
        port_can(link_port(peer->link), WEFT_HW_REPORTS_DEATH))
        say(peer, GOODBYE_CLOSING);
}

bool parting_receive(struct peer *peer, const struct decoded *goodbye)
{
    struct session *session = &peer->session;
    const struct weft_packet *packet = &goodbye->headers.packet;

    if (packet->flags & GOODBYE_CLOSING) {
        peer->way.closing = true;
        return false;
    }
    if (packet->flags & GOODBYE_DECLINED) {
        session->parting = session->holds = false;
        handshake_replan(peer);
        return false;
    }
    if (packet->flags & GOODBYE_ACCEPTED)
        return session->parting;

    bool accepts = !peer->ops && list_empty(&peer->backlog) &&
                   packet->own[OWN_NEXT_MSG_ID] == session->expected_msg_id &&
                   packet->own[OWN_EXPECTED_MSG_ID] == session->next_msg_id;

    say(peer, accepts ? GOODBYE_ACCEPTED : GOODBYE_DECLINED);
    return accepts;
}

bool parting_sweep(struct peer *peer, uint64_t now_ns)
{
    if (!peer->removed_ns || peer->inserted)
        return false;
    if (now_ns < peer->removed_ns + GRACE_NS)
        return true;
    if (peer_is_numbered(peer) && !list_empty(&peer->leaving))
        let_go(peer);
    /* Only closing the link makes hardware give up on a peer that is stuck. */
    if (peer->ops && !peer_is_numbered(peer) && peer->link && link_is_lossy(peer->link) &&
        peer->session.expected_msg_id == peer->expected_at_removal)
        peer_lose(peer, weft_fail(WEFT_ERR_CANCELED, "it was removed while it was stuck"), 0);
    if (peer->state != PEER_IDLE || !peer->session.parting)
        return false;
    if (now_ns - peer->removed_ns >= reconnect_timeout_ns(peer))
        peer_lose(peer, weft_fail(WEFT_ERR_CANCELED, "it was removed, and did not answer"), 0);
    return true;
}

static bool can_park(const struct peer *peer, const struct port *port)
{
    return peer->link && port_index(link_port(peer->link)) == port_index(port) &&
           peer_is_numbered(peer) && !peer->numbering->awaits_sync && !peer->owed &&
           list_empty(&peer->busy);
}

bool weft_port_shed(struct weft_port *public)
{
    struct station *station = ((struct port *)public)->station;
    struct peer *choice = NULL;

    while (!list_empty(&station->leaving)) {
        if (let_go(container_of(station->leaving.next, struct peer, leaving)))
            return true;
    }
    /* A link that has been used since the last search gets another chance. */
    for (unsigned i = 0; i < SHED_SEARCH && !list_empty(&station->active); i++) {
        struct peer *peer = container_of(station->active.next, struct peer, active);

        list_move(&station->active, &peer->active);
        if (!can_park(peer, (struct port *)public))
            continue;
        choice = !choice || !peer->numbering->in_use ? peer : choice;
        if (!peer->numbering->in_use)
            break;
        peer->numbering->in_use = false;
    }
    if (choice) {
        station->stats->evictions++;
        park(choice);
    }
    return choice;
}
