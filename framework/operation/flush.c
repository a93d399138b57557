/* Flushes. Each waits for the writes, reads and atomics of its scope that were posted before it. */
#include "op.h"

enum reach {
    OF_PEER,
    OF_ENDPOINT,
};

static struct scope *scope_of(const struct op *op, enum reach reach)
{
    return reach == OF_PEER ? &queues_of(op->peer)->scope : &op->owner->scope;
}

static enum reach reach_of(const struct op *flush)
{
    return flush->peer ? OF_PEER : OF_ENDPOINT;
}

void scope_init(struct scope *scope)
{
    list_init(&scope->order);
    list_init(&scope->sound);
}

void scopes_enter(struct op *op)
{
    list_append(&scope_of(op, OF_PEER)->order, &op->place[OF_PEER]);
    list_append(&scope_of(op, OF_ENDPOINT)->order, &op->place[OF_ENDPOINT]);
}

static void spoil_later_flushes(struct scope *scope, const struct op *failed)
{
    while (!list_empty(&scope->sound)) {
        struct op *flush = container_of(scope->sound.prev, struct op, queue);

        if (flush->sequence < failed->sequence)
            return;
        list_remove(&flush->queue);
        flush->status = failed->status;
        flush->vendor_code = failed->vendor_code;
        flush->cause = op_copy_text(flush, failed->cause);
    }
}

static void leave_scope(struct op *op, enum reach reach)
{
    struct scope *scope = scope_of(op, reach);

    list_remove(&op->place[reach]);
    if (unlikely(op->status))
        spoil_later_flushes(scope, op);
    while (!list_empty(&scope->order)) {
        struct op *first = container_of(scope->order.next - reach, struct op, place);

        if (first->public.kind != WEFT_FLUSH)
            return;
        op_advance(first, WEFT_DONE);
    }
}

void scopes_leave(struct op *op)
{
    if (op->public.kind == WEFT_FLUSH) {
        list_remove(&op->place[reach_of(op)]);
    } else {
        leave_scope(op, OF_PEER);
        leave_scope(op, OF_ENDPOINT);
    }
}

int start_flush(struct operations *operations, struct peer *peer,
                const struct weft_request *request)
{
    struct op *op = op_open(operations, peer, WEFT_FLUSH, false, request->flags, request->context);

    if (!op)
        return WEFT_ERR_NO_MEMORY;

    struct scope *scope = scope_of(op, reach_of(op));
    bool waits = !list_empty(&scope->order);

    operations->room--;
    op_activate(op);
    list_append(&scope->order, &op->place[reach_of(op)]);
    list_append(&scope->sound, &op->queue);
    if (!waits)
        op_advance(op, WEFT_DONE);
    return WEFT_OK;
}
