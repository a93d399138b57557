/* Tickets that hardware gives back, and packets that bounce. */
#include "transfer.h"

void weft_op_transmitted(struct weft_op *ticket, int status, int vendor_code)
{
    if (ticket_kind(ticket) == TICKET_KEPT) {
        kept_returned(ticket, status);
        return;
    }
    if (ticket_kind(ticket) == TICKET_SLICE) {
        slice_returned(ticket, status, vendor_code);
        return;
    }
    if (ticket_kind(ticket) == TICKET_PROBE) {
        probe_returned(ticket, status);
        return;
    }

    struct op *op = op_of(ticket);
    struct peer *peer = op->peer;

    op->tickets--;
    if (!status)
        peer->session.backoff_ns = 0;
    if (op->marks & OP_CONFIRMED)
        status = WEFT_OK;
    if (status == WEFT_ERR_PEER_LOST && (op->marks & OP_TRANSFERRING) && transfer_can_repeat(op))
        status = WEFT_ERR_LINK_DOWN;
    else if (status && !op->status)
        op->vendor_code = vendor_code;

    if (op->status || (!status && !(op->marks & OP_TRANSFERRING))) {
        op_settle(op);
    } else if (status == WEFT_ERR_PEER_LOST) {
        op->marks |= OP_STRANDED;
        peer_lose(peer, weft_fail(status, "its hardware gave a packet back"), vendor_code);
    } else if (op->marks & OP_TRANSFERRING) {
        transfer_returned(op, status);
    } else {
        op_fail(op, status == WEFT_ERR_AGAIN ? WEFT_ERR_HARDWARE : status);
    }
}

void weft_link_bounce(struct weft_link *link, const void *packet, size_t length,
                      struct weft_op *ticket)
{
    struct peer *peer = ((struct link *)link)->peer;
    /* A probe has its answer, and a failed operation should not wait for the copy to leave. */
    bool waits = ticket && ticket_kind(ticket) != TICKET_PROBE &&
                 (ticket_kind(ticket) == TICKET_KEPT || !op_of(ticket)->status);

    if ((outbox_bounce(peer, packet, length, waits ? ticket : NULL) && waits) || !ticket)
        return;

    uint64_t backoff_ns = peer->session.backoff_ns;

    weft_op_transmitted(ticket, peer_is_lost(peer) || waits ? WEFT_ERR_PEER_LOST : WEFT_OK, 0);
    peer->session.backoff_ns = backoff_ns; /* this ticket proves no delivery */
}
