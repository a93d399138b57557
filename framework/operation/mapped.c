/* One-sided operations that the initiator's processor does in the peer's memory, with no packet. */
#include "memory/registry.h"
#include "op.h"

void *weft_op_enter(struct weft_op *public, uint32_t access)
{
    struct op *op = op_of(public);
    struct peer *peer = op->peer;
    bool ordered = op->marks & OP_HAS_MSG_ID;

    /* Where a plain message could leave, nothing that was posted earlier still waits here. */
    if (!peer->plain_limit || !peer->hardware->enter || public->incoming ||
        public->remote_count != 1 || !public->length || key_is_named(public->remote->key) ||
        (ordered && op->msg_id + 1 != peer->session.next_msg_id))
        return NULL;

    void *bytes = peer->hardware->enter(&peer->link->public, public->remote, access);

    /* The peer will never hear of the operation, so it must not wait for its number. */
    if (bytes && ordered) {
        op->marks &= ~(uint32_t)OP_HAS_MSG_ID;
        peer->session.next_msg_id--;
    }
    return bytes;
}

void weft_op_leave(struct weft_op *public)
{
    struct peer *peer = op_of(public)->peer;

    peer->hardware->leave(&peer->link->public);
}
