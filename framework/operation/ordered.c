/* What ordered hardware saves: the wait of a write at a fence, and the packets of an atomic. */
#include "memory/registry.h"
#include "op.h"

#define FOR_WRITES (WEFT_HW_ORDERED | WEFT_HW_WRITE)
#define FOR_ATOMICS (FOR_WRITES | WEFT_HW_READ | WEFT_HW_ATOMIC)

/* A session that outlives its link repeats what may have taken effect, and a filter reorders. */
static bool can_rely_on(const struct peer *peer, uint32_t capabilities)
{
    return peer->link && peer->session.greeted &&
           (peer->session.table->terms.capabilities & capabilities) == capabilities &&
           !peer_is_numbered(peer) && !(peer->has_sessions && epoch_is_wanted(peer->link)) &&
           !link_port(peer->link)->filtering;
}

/* Anything but a write by the hardware could complete before those ahead of it. */
bool ordered_may_follow(struct op *op)
{
    if (!queues_of(op->peer)->in_line || op->public.kind != WEFT_WRITE || (op->marks & OP_BATCH) ||
        !can_rely_on(op->peer, FOR_WRITES))
        return false;

    const struct table *table = op->peer->session.table;
    const struct route *route = table_lookup(table, WEFT_WRITE, op->public.length, op->traits);

    return route && (route->declared->capabilities & WEFT_HW_WRITE) &&
           !(op->public.flags & WEFT_NOW) &&
           !select_objection(table->plan->config, &table->terms, route->index, op->traits) &&
           op_borrow(op, 0) == WEFT_OK;
}

bool ordered_is_in_line(const struct op *op)
{
    return op->public.kind == WEFT_WRITE && (op->marks & OP_TRANSFER_BEGUN) && !op->turn_start &&
           op->cursor == op->public.length && !op->transfer_status &&
           can_rely_on(op->peer, FOR_WRITES);
}

/* Hardware asks for both rights, and an atomic that only reads or only writes may have just one. */
static bool suits_hardware(const struct weft_op *op)
{
    return op->kind == WEFT_ATOMIC && !op->incoming && op->fetching &&
           op->atomic_op != WEFT_ATOMIC_READ && op->remote_count == 1 &&
           op->length == weft_atomic_size(op->datatype, op->atomic_op) &&
           op->length <= sizeof(uint64_t) && !(op->remote->address & (op->length - 1)) &&
           !key_is_named(op->remote->key);
}

bool weft_op_atomic(struct weft_op *public)
{
    struct op *op = op_of(public);
    struct peer *peer = op->peer;

    /* It would overtake any message or atomic that the peer's endpoint has yet to take. */
    if (!can_rely_on(peer, FOR_ATOMICS) || !peer->hardware->atomic || !suits_hardware(public) ||
        peer_has(peer, EXTENSION_OTHER_KEYS) || op->msg_id != queues_of(peer)->settled_msg_id ||
        op->msg_id + 1 != peer->session.next_msg_id)
        return false;

    struct weft_atomic atomic = {*public->remote, public->datatype, public->atomic_op,
                                 .previous = op->iov->iov_base};

    memcpy(&atomic.operand, public->operands, public->length);
    memcpy(&atomic.compare, (const uint8_t *)public->operands + public->length, public->length);
    peer->link->public.hints = hints_of(public->flags);
    if (!peer->hardware->atomic(&peer->link->public, &atomic, public))
        return false;
    /* The peer will never hear of the operation, so it must not wait for its number. */
    op->marks &= ~(uint32_t)OP_HAS_MSG_ID;
    peer->session.next_msg_id--;
    op->tickets++;
    op->owner->packets_sent++;
    public->done = public->length;
    return true;
}
