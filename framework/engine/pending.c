#include "pending.h"
#include <string.h>

#define SLOTS_PER_REFRESH 256

static enum weft_obstacle obstacle_of(const struct op *op)
{
    const struct peer *peer = op->peer;
    bool ours = !op->public.incoming, begun = op->marks & (OP_ROUTE_SENT | OP_ANNOUNCED);

    if (op->marks & OP_POSTED)
        return WEFT_AWAITS_MESSAGE;
    if (!peer || op->public.kind == WEFT_FLUSH)
        return WEFT_AWAITS_OTHERS;
    if (ours && !peer->link)
        return WEFT_AWAITS_LINK;
    if (ours && !begun && !peer->session.greeted)
        return WEFT_AWAITS_HANDSHAKE;
    if (op->tickets)
        return WEFT_AWAITS_HARDWARE;
    if (op->marks & OP_STARTING)
        return queues_of(peer)->credit.left <= 0 ? WEFT_AWAITS_CREDIT : WEFT_AWAITS_ROOM;
    if (ours && !begun && !op->route)
        return WEFT_AWAITS_OTHERS;
    return op->driver && !list_empty(&queues_of(peer)->runnable) ? WEFT_AWAITS_ROOM
                                                                 : WEFT_AWAITS_PEER;
}

static void add(struct weft_stats *stats, uint32_t index, const struct peer *peer,
                struct weft_pending_stats entry)
{
    if (peer)
        memcpy(entry.peer, peer->who.name, strnlen(peer->who.name, sizeof(entry.peer) - 1));
    stats->pending[index] = entry;
}

static void add_op(struct weft_stats *stats, uint32_t index, const struct op *op)
{
    bool receives = op->public.incoming && op->public.kind == WEFT_SEND;
    struct weft_pending_stats entry = {
        .length = op->marks & OP_POSTED ? op->public.capacity : op->public.length,
        .tag = op->tag,
        .ignore = op->marks & OP_POSTED ? op->ignore : 0,
        .kind = receives ? WEFT_RECV : op->public.kind,
        .obstacle = (uint16_t)obstacle_of(op),
        .incoming = op->public.incoming && !receives,
    };

    if (op->route)
        memcpy(entry.route, stats->routes[op->route->counter].name, sizeof(entry.route));
    add(stats, index, op->peer, entry);
}

/* Keeps the slot if its operation is pending, is new to the list, and has room there. */
static void consider(struct pending *pending, uint32_t slot, const struct op *op, unsigned room[2])
{
    unsigned *left = &room[!!(op->marks & OP_POSTED)];

    if (!(op->marks & OP_LIVE) || !*left)
        return;
    for (uint32_t i = 0; i < pending->count; i++)
        if (pending->slots[i] == slot)
            return;
    pending->slots[pending->count++] = slot;
    --*left;
}

static void find_operations(struct pending *pending, const struct operations *operations)
{
    unsigned room[2] = {LISTED_OPERATIONS, LISTED_RECEIVES};
    uint32_t known = pending->count, slots = operations->store.count;

    pending->count = 0;
    for (uint32_t i = 0; i < known; i++)
        consider(pending, pending->slots[i], op_at(operations, pending->slots[i]), room);
    for (uint32_t i = 0; i < slots && i < SLOTS_PER_REFRESH; i++) {
        consider(pending, pending->next_slot, op_at(operations, pending->next_slot), room);
        pending->next_slot = pending->next_slot + 1 < slots ? pending->next_slot + 1 : 0;
    }
}

void pending_refresh(struct pending *pending, struct matcher *matcher)
{
    struct weft_stats *stats = matcher->station.stats;
    uint32_t count = 0;

    find_operations(pending, &matcher->operations);
    for (; count < pending->count; count++)
        add_op(stats, count, op_at(&matcher->operations, pending->slots[count]));
    weft_list_each (node, &matcher->arrivals) {
        const struct weft_message *message = container_of(node, struct weft_message, arrival);

        if (count == pending->count + LISTED_MESSAGES)
            break;
        add(stats, count++, message->peer,
            (struct weft_pending_stats){.length = message->envelope.length,
                                        .tag = message->envelope.tag,
                                        .kind = WEFT_SEND,
                                        .obstacle = WEFT_AWAITS_RECEIVE,
                                        .incoming = true});
    }
    stats->pending_count = count;
}
