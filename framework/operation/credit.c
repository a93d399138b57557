/* The sender's half of flow control: a message or an atomic starts only while there is credit.
 * docs/flow-control.md has the whole. */
#include "op.h"

/* For a peer that counts none. */
#define ENDLESS_CREDIT (INT64_MAX / 2)

static struct op *op_in(const struct list *node)
{
    return container_of(node, struct op, queue);
}

void credit_start(struct peer *peer)
{
    queues_of(peer)->credit = (struct credit){.left = FIRST_CREDIT, .granted = FIRST_CREDIT};
    queues_of(peer)->pleaded = false;
}

void credit_settle(struct peer *peer)
{
    if (peer->session.handshake_received && !peer_has(peer, EXTENSION_CREDITS))
        queues_of(peer)->credit.left = ENDLESS_CREDIT;
}

void credit_receive(struct peer *peer, uint64_t total)
{
    struct credit *credit = &queues_of(peer)->credit;

    /* Totals make grants safe to overtake each other. */
    if (total <= credit->granted || total > ENDLESS_CREDIT)
        return;
    credit->left += (int64_t)(total - credit->granted);
    credit->granted = total;
    queues_of(peer)->pleaded = false;
    if (!list_empty(&queues_of(peer)->starved))
        peer_schedule(peer);
    queues_refresh(peer);
}

void credit_plead(struct peer *peer)
{
    struct credit *credit = &queues_of(peer)->credit;
    struct headers headers = {
        .packet = {.type = TYPE_CREDIT, .flags = CREDIT_PLEA, .own = {credit->granted}}};

    if (credit->left > 0 || queues_of(peer)->pleaded || !peer_has(peer, EXTENSION_CREDITS))
        return;
    queues_of(peer)->pleaded = true;
    outbox_control(peer, &headers, NULL, 0);
}

/* No receive will ever show the peer that an atomic is waited for. */
static void plead_for_atomics(struct peer *peer)
{
    const struct queues *queues = queues_of(peer);

    if (!list_empty(&queues->starved) &&
        op_in(queues->starved.next)->sequence < queues->credit.after_atomics)
        credit_plead(peer);
}

static void starve(struct op *op)
{
    struct queues *queues = queues_of(op->peer);
    struct list *before = &queues->starved;

    /* One that waited for the handshake or for room may be older than the rest. */
    if (!list_empty(before) && op_in(before->prev)->sequence > op->sequence) {
        do
            before = before->next;
        while (op_in(before)->sequence < op->sequence);
    }
    list_move(before, &op->queue);
    if (op->public.kind == WEFT_ATOMIC && op->sequence >= queues->credit.after_atomics)
        queues->credit.after_atomics = op->sequence + 1;
    op->peer->plain_limit = 0;
    /* A caller that only posts would never hear of more credit. */
    op->owner->unpolled_cost += UNPOLLED_LIMIT;
    plead_for_atomics(op->peer);
}

bool credit_admits(struct op *op)
{
    const struct queues *queues = queues_of(op->peer);

    if (queues->credit.left > 0 &&
        (list_empty(&queues->starved) || op_in(queues->starved.next)->sequence > op->sequence))
        return true;
    starve(op);
    return false;
}

bool credit_release_one(struct peer *peer)
{
    struct queues *queues = queues_of(peer);

    if (queues->credit.left <= 0 || list_empty(&queues->starved)) {
        plead_for_atomics(peer);
        return false;
    }
    list_append(&queues->runnable, list_pop(&queues->starved));
    return true;
}
