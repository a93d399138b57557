/* Ending a session, with all that is tied to it. */
#include "ep.h"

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

/* Ends what the session holds with the error in the error text. */
static void report_loss(struct peer *peer, int status, bool tells)
{
    struct operations *operations = operations_of(peer);
    bool was_needed = peer->ops;
    char text[ERROR_SIZE];

    snprintf(text, sizeof(text), "%s", weft_last_error());
    log_write(peer->station->context->log, was_needed ? WEFT_LOG_NOTICE : WEFT_LOG_INFO, "%s",
              text);
    if (was_needed || !peer->way.closing)
        peer->station->stats->failed_peers += peer->inserted || status != WEFT_ERR_CANCELED;
    messages_orphan(peer, status);
    ops_fail_all(operations, peer, status, peer->way.vendor_code, text, OP_PEER_KNOWS);
    if (was_needed || tells)
        operations_complete(operations,
                            &(struct weft_completion){.kind = WEFT_EVENT,
                                                      .status = status,
                                                      .vendor_code = peer->way.vendor_code,
                                                      .peer = peer->handle,
                                                      .peer_context = peer->context,
                                                      .error = text});
}

void session_fail(struct peer *peer)
{
    struct session *session = &peer->session;
    bool is_removed = peer->way.status == WEFT_ERR_CANCELED && peer->removed_ns;

    session->intact = !peer->ops && !session->addressed && list_empty(&sender_of(peer)->early);
    disconnect(peer);
    report_loss(peer, peer_error(peer),
                peer->inserted && !is_removed && !only_missed_handshake(peer));
}

static void renumber(struct peer *peer, struct list *queue)
{
    weft_list_each (node, queue) {
        struct op *op = container_of(node, struct op, queue);

        peer->session.addressed = true;
        if (op->marks & OP_HAS_MSG_ID)
            op->msg_id = peer->session.next_msg_id++;
    }
}

/* What was posted after a goodbye has not left, so it goes in the next session. */
static void start_next(struct peer *peer)
{
    messages_orphan(peer, WEFT_ERR_CANCELED);
    outbox_clear(peer);
    sender_disconnect(peer);
    peer_restart(peer);
    renumber(peer, &queues_of(peer)->held);
    renumber(peer, &queues_of(peer)->fenced);
    peer_schedule(peer);
}

static bool has_begun(const struct op *op)
{
    return !(op->marks & OP_POSTED) && (op->public.incoming || op->route || op->status);
}

/* Whether the session's end costs nothing: it was meant to end, or was never used. */
static bool ends_quietly(const struct peer *peer)
{
    const struct session *session = &peer->session;
    uint64_t first = peer->station->context->settings.first_msg_id;

    if (!session->parting && (session->addressed || session->next_msg_id != first ||
                              session->expected_msg_id != first || peer->messages))
        return false;
    weft_list_each (node, &queues_of(peer)->tied) {
        if (has_begun(container_of(node, struct op, sibling)))
            return false;
    }
    return true;
}

void session_follow(struct peer *peer)
{
    if (!ends_quietly(peer))
        report_loss(peer,
                    weft_fail(WEFT_ERR_PEER_LOST,
                              "peer %s of endpoint %s has started afresh, after it lost or removed "
                              "this endpoint. What was under way has failed; new operations work.",
                              peer->who.name, peer->station->who.name),
                    peer->inserted);
    start_next(peer);
}

void session_part(struct peer *peer)
{
    peer->way.parked = true;
    for (struct link *link = peer->links; link; link = link->next) {
        link_retire(link);
        link->ended = true;
    }
    peer_make_idle(peer);
    start_next(peer);
    /* Only a link can tell a posted receive that the peer has gone. */
    if (peer->ops)
        peer_connect(peer);
}

void peers_disconnect(struct weft_ep *ep)
{
    for (uint32_t slot = 0; slot < ep->station.peers.used; slot++) {
        struct peer *peer = ep->station.peers.slots[slot];

        if (peer) {
            parting_for_good(peer);
            disconnect(peer);
        }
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
    queues_of(peer)->settled_msg_id = peer->session.next_msg_id;
    flow_start(peer);
}
