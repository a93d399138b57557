/* An operation's steps, and the one way in which it ends. */
#include "op.h"
#include "base/bytes.h"
#include "batch.h"
#include "memory/registry.h"

void op_activate(struct op *op)
{
    op->marks |= OP_UNFINISHED;
    op->owner->unfinished++;
}

void op_enqueue(struct op *op)
{
    struct peer *peer = op->peer;

    if (!list_empty(&op->queue))
        return;
    list_append(&queues_of(peer)->runnable, &op->queue);
    peer->plain_limit = 0;
    peer_schedule(peer);
}

void *weft_op_drive(struct weft_op *public, struct weft_module *self, weft_driver_fn *driver)
{
    struct op *op = op_of(public);

    op->driver = driver;
    op->driver_module = self;
    return memset(op->state, 0, sizeof(op->state));
}

void *weft_op_state(struct weft_op *public, weft_driver_fn *driver)
{
    return op_of(public)->driver == driver ? op_of(public)->state : NULL;
}

int weft_op_pause(struct weft_op *public, uint64_t delay_ns)
{
    struct op *op = op_of(public);

    op->wake_ns = context_now_ns(op->owner->station.context) + delay_ns;
    op->owner->station.peers_due_ns = min_u64(op->owner->station.peers_due_ns, op->wake_ns);
    list_remove(&op->queue);

    /* Most pauses are equally long, so the place is at the end. */
    struct list *after = op->owner->paused.prev;

    while (after != &op->owner->paused &&
           container_of(after, struct op, queue)->wake_ns > op->wake_ns)
        after = after->prev;
    list_append(after->next, &op->queue);
    return WEFT_POSTED;
}

uint64_t ops_wake_paused(struct operations *operations)
{
    uint64_t now_ns =
        list_empty(&operations->paused) ? 0 : context_now_ns(operations->station.context);

    for (struct op *op; (op = list_first(&operations->paused, struct op, queue));) {
        if (op->wake_ns > now_ns)
            return op->wake_ns;
        list_remove(&op->queue);
        op_enqueue(op);
    }
    return WEFT_UNLIMITED;
}

void op_forget_route(struct op *op)
{
    if (op->route && op->route->declared->end)
        op->route->declared->end(op->route->module, &op->public);
    op_return_borrowed(op);
    if (op->gathered)
        region_return(op->gathered);
    op->gathered = NULL;
    pool_put(&op->owner->station.pool, op->scratch);
    op->scratch = NULL;
    op->driver = NULL;
    op->public.route_word = 0;
}

void op_leave_route(struct op *op)
{
    op_forget_route(op);
    list_remove(&op->queue);
}

/* Lets the flushes and the fence that wait for this operation go on. */
static void end_one_sided(struct op *op)
{
    struct peer *peer = op->peer;
    struct queues *queues = queues_of(peer);

    if ((op->marks & OP_HAS_MSG_ID) && !op->status)
        queues->settled_msg_id = op->msg_id + 1;
    if ((op->marks & OP_RUNNING) && --queues->one_sided_running == 0 &&
        (queues->fence_stands || !list_empty(&queues->fenced))) {
        queues->fence_stands = false;
        peer->may_release = true;
        peer_schedule(peer);
    }
    scopes_leave(op);
}

static void end(struct op *op)
{
    struct operations *operations = op->owner;
    struct op *parent = op->parent;

    if (unlikely(op->marks & (OP_BATCH | OP_PIECE)))
        batch_note_end(op);
    op_leave_route(op);
    if (op->marks & OP_OPEN)
        operations->leave_matcher(op);
    if ((op->marks & (OP_SENDS_RECEIPT | OP_ORPHANED)) == OP_SENDS_RECEIPT && !op->status)
        send_receipt(op->peer, op->remote_id, op->msg_id);
    if (unlikely(operations->station.trace) && op->route) {
        struct trace_point at = peer_trace_point(op->peer, NULL);

        trace_end(operations->station.trace, &at, op->id, op->status);
    }
    op_report(op);
    if (op_is_one_sided(op))
        end_one_sided(op);
    else if (op->public.kind == WEFT_FLUSH)
        scopes_leave(op);
    operations->room += !op->public.incoming;
    operations->copied_bytes -= op_copied_bytes(op);
    if (op->public.incoming && op->public.kind != WEFT_SEND)
        op->peer->owed--;
    op_release(op);
    if (parent && --parent->awaited == 0)
        op_settle(parent);
}

void op_settle(struct op *op)
{
    if ((op->marks & (OP_FINISHED | OP_STARTING | OP_STRANDED)) != OP_FINISHED || op->tickets ||
        op->awaited)
        return;
    if (!(op->marks & OP_AWAITS_RECEIPT))
        end(op);
    else if (!(op->public.flags & WEFT_DELIVERY))
        op_report(op); /* it lingers, for flushes to wait on and for a rejection to find */
}

char *op_copy_text(struct op *op, const char *text)
{
    char *copy = text ? pool_get(&op->owner->station.pool, strlen(text) + 1) : NULL;

    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

void op_fail(struct op *op, int status)
{
    if (op->status && (op->marks & OP_FINISHED))
        return;
    if (!op->status) {
        op->status = status;
        pool_put(&op->owner->station.pool, op->cause);
        op->cause = op_copy_text(op, weft_last_error());
    }
    if (op->peer && !(op->marks & (OP_POSTED | OP_PEER_KNOWS | OP_RETIRED | OP_REPORTED)))
        op_tell_peer(op);
    if (op->marks & (OP_POSTED | OP_OPEN))
        op->owner->leave_matcher(op);
    if (op->tickets)
        op->tickets -= outbox_forget_ticket(op->peer, &op->public);
    if (!op->public.incoming && !(op->marks & OP_BATCH))
        op->awaited = 0;
    list_remove(&op->queue);
    op->driver = NULL;
    op->marks &= ~(uint32_t)(OP_STARTING | OP_AWAITS_RECEIPT | OP_STRANDED);
    op->marks |= OP_FINISHED;
    op_settle(op);
}

static void finish(struct op *op)
{
    op->marks = (op->marks | OP_FINISHED) & ~(uint32_t)OP_TRANSFERRING;
    op->driver = NULL;
    if (!(op->marks & OP_STARTING))
        list_remove(&op->queue);
    op_settle(op);
}

/* A message stays open for the fallback to carry on. A write starts anew, as another operation. */
static void hand_back(struct op *op)
{
    if (op->public.kind == WEFT_SEND) {
        op_leave_route(op);
        return;
    }
    op->public.flags &= ~(uint32_t)WEFT_DATA;
    op->marks &= ~(uint32_t)OP_SENDS_RECEIPT;
    finish(op);
}

void op_advance(struct op *op, int result)
{
    if (result == WEFT_DONE) {
        finish(op);
    } else if (result == WEFT_POSTED) {
        op_settle(op);
    } else if (result == WEFT_ERR_AGAIN && (op->driver || (op->marks & OP_STARTING))) {
        op_enqueue(op);
    } else if (result == WEFT_STRAY) {
        op->owner->station.stats->dropped_packets++;
    } else if (result == WEFT_HANDED_BACK && op->public.incoming) {
        hand_back(op);
    } else if (is_fallback_reason(result) && op->route) {
        send_fall_back(op, result);
    } else if (result == WEFT_ERR_ACCESS && op->public.kind == WEFT_SEND) {
        /* The key was Weft's own, and the notice of its withdrawal may be behind this. */
        op_fail(op, weft_fail(WEFT_ERR_CANCELED, "the peer has withdrawn its buffer (%s)",
                              weft_last_error()));
    } else if (result < WEFT_ERR_AGAIN) {
        op->owner->station.stats->dropped_packets += result == WEFT_ERR_PROTOCOL;
        op_fail(op, result);
    } else {
        op_fail(op, weft_fail(WEFT_ERR_INVALID, "a module's step returned %d out of turn", result));
    }
}

static void give_up(struct op *op, int status, int vendor_code, const char *cause, uint32_t marks)
{
    /* A WEFT_MULTI buffer that is used up only waits for its last messages. */
    if ((op->marks & (OP_LIVE | OP_RETIRED)) != OP_LIVE)
        return;
    op->marks |= marks;
    if (!op->status)
        op->vendor_code = vendor_code;
    op_fail(op, weft_fail(status, "%s", cause));
}

void ops_fail_all(struct operations *operations, struct peer *peer, int status, int vendor_code,
                  const char *cause, uint32_t marks)
{
    struct list left;

    for (uint32_t i = 0; !peer && i < operations->store.count; i++)
        give_up(op_at(operations, i), status, vendor_code, cause, marks);
    if (!peer || !peer->ops)
        return;
    operations->tie_receives(operations);
    /* One that fails may end others, or stay until the hardware lets go of it. */
    list_init(&left);
    list_splice(&left, &queues_of(peer)->tied);
    for (struct op *op; (op = list_first(&left, struct op, sibling));) {
        list_move(&queues_of(peer)->tied, &op->sibling);
        give_up(op, status, vendor_code, cause, marks);
    }
}

void ops_forget_tickets(struct operations *operations)
{
    for (uint32_t i = 0; i < operations->store.count; i++) {
        struct op *op = op_at(operations, i);

        if ((op->marks & OP_LIVE) && op->tickets) {
            op->tickets = 1;
            weft_op_transmitted(&op->public, WEFT_ERR_PEER_LOST, 0);
        }
    }
}
