/* Finding a posted receive: for a message, or by its context. */
#include "match.h"

/* What an indexed receive keeps where a driver will keep its state. */
struct filing {
    struct keyed_node by_context;
    uint8_t view;
    bool listed; /* in matcher.by_context */
};

_Static_assert(sizeof(struct filing) <= WEFT_OP_STATE_SIZE, "it must fit op.state");

static struct filing *filing_of(struct op *op)
{
    return (struct filing *)op->state;
}

static struct key context_key(const void *context)
{
    return (struct key){(uintptr_t)context, 0};
}

static void list_by_context(struct matcher *matcher, struct op *op)
{
    filing_of(op)->listed = true;
    keyed_append(&matcher->by_context, &filing_of(op)->by_context, context_key(op->context));
}

static uint32_t *count_of_alike(struct matcher *matcher, const struct op *op)
{
    return op->peer ? &sender_of(op->peer)->flow.awaited : &matcher->for_anyone;
}

static void index_receive(struct matcher *matcher, struct op *op)
{
    struct views *views = &matcher->receive_views;
    unsigned view = view_for(views, op->peer, op->ignore);

    op->marks |= OP_INDEXED;
    matcher->indexed++;
    ++*count_of_alike(matcher, op);
    if (op->peer)
        op_tie(op);
    filing_of(op)->view = (uint8_t)view;
    filing_of(op)->listed = false;
    if (view == NO_VIEW) {
        list_move(&matcher->viewless, &op->queue);
        list_by_context(matcher, op);
        return;
    }
    list_move(&matcher->unlisted, &op->queue);
    view_hold(views, view);
    keyed_append(&matcher->posted, &op->key,
                 view_key(views, view, op->peer, op->public.flags, op->tag));
}

void matcher_index_all(struct matcher *matcher)
{
    for (struct op *op; (op = list_first(&matcher->fresh, struct op, queue));)
        index_receive(matcher, op);
}

void matcher_unindex(struct matcher *matcher, struct op *op)
{
    struct filing *filing = filing_of(op);

    op->marks &= ~(uint32_t)OP_INDEXED;
    matcher->indexed--;
    --*count_of_alike(matcher, op);
    list_remove(&op->sibling);
    if (filing->listed)
        keyed_remove(&matcher->by_context, &filing->by_context);
    if (filing->view != NO_VIEW) {
        keyed_remove(&matcher->posted, &op->key);
        view_release(&matcher->receive_views, filing->view);
    }
}

static struct op *find_indexed(const struct matcher *matcher, const struct peer *peer,
                               uint32_t flags, uint64_t tag)
{
    const struct views *views = &matcher->receive_views;
    struct op *best = NULL;

    for (uint32_t left = views->used; left; left &= left - 1) {
        struct keyed_node *node = keyed_first(
            &matcher->posted, view_key(views, (unsigned)__builtin_ctz(left), peer, flags, tag));

        if (node && (!best || container_of(node, struct op, key)->sequence < best->sequence))
            best = container_of(node, struct op, key);
    }
    weft_list_each (node, &matcher->viewless) {
        struct op *op = container_of(node, struct op, queue);

        if (best && best->sequence < op->sequence)
            break;
        if (receive_takes(op, peer, flags, tag))
            return op;
    }
    return best;
}

struct op *matcher_find(struct matcher *matcher, const struct peer *peer, uint32_t flags,
                        uint64_t tag)
{
    struct op *op = matcher->indexed ? find_indexed(matcher, peer, flags, tag) : NULL;
    unsigned passed = 0;

    if (op)
        return op;
    weft_list_each (node, &matcher->fresh) {
        op = container_of(node, struct op, queue);
        if (receive_takes(op, peer, flags, tag))
            return op;
        if (++passed > SHORT_SEARCH)
            index_receive(matcher, container_of(matcher->fresh.next, struct op, queue));
    }
    return NULL;
}

bool matcher_awaits(struct matcher *matcher, const struct peer *peer)
{
    matcher_index_all(matcher);
    return matcher->for_anyone || sender_of(peer)->flow.awaited;
}

struct op *matcher_find_context(struct matcher *matcher, const void *context)
{
    matcher_index_all(matcher);
    for (struct list *node; (node = list_pop(&matcher->unlisted));)
        list_by_context(matcher, container_of(node, struct op, queue));

    struct keyed_node *node = keyed_first(&matcher->by_context, context_key(context));

    return node ? container_of(node, struct op, state) : NULL;
}
