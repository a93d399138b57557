/* What reads and writes by the hardware share with packets and tickets. */
#ifndef FRAMEWORK_TRANSFER_H
#define FRAMEWORK_TRANSFER_H

#include "op.h"
#include "peer/rails.h"

/* HINT_SPREAD, if the operation is long enough for rails. */
static inline uint32_t spread_hint(const struct op *op)
{
    const struct op *whole = op->marks & OP_PIECE ? op->parent : op;

    return whole->public.length >= op->owner->station.context->settings.stripe_min_size &&
                   peer_is_numbered(op->peer) && !(op->public.flags & WEFT_NOW)
               ? HINT_SPREAD
               : 0;
}

/* A read or a write can be made twice, so one that lost its link is made again on the next. */
static inline bool transfer_can_repeat(const struct op *op)
{
    return peer_is_numbered(op->peer) && !peer_is_lost(op->peer) && !(op->marks & OP_ORPHANED);
}

/* Hardware has given back a ticket of an operation that is OP_TRANSFERRING. */
void transfer_returned(struct op *op, int status);

#endif
