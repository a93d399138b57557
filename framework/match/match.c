/* Matching messages with receives. */
#include "match.h"
#include "base/bytes.h"

static void index_receive(struct matcher *matcher, struct op *op)
{
    list_remove(&op->queue);
    op->marks |= OP_INDEXED;
    matcher->indexed++;
    if (op->ignore)
        list_append(&matcher->masked, &op->queue);
    else
        keyed_append(
            &matcher->exact, &op->key,
            match_key(op->peer ? op->peer->sender_key : ANY_SENDER, op->public.flags, op->tag));
}

void matcher_unindex(struct matcher *matcher, struct op *op)
{
    op->marks &= ~(uint32_t)OP_INDEXED;
    matcher->indexed--;
    if (!op->ignore)
        keyed_remove(&matcher->exact, &op->key);
}

static void leave(struct op *op)
{
    if (op->marks & OP_POSTED)
        matcher_remove(matcher_over(op), op);
    else
        keyed_remove(&matcher_over(op)->open, &op->key);
    op->marks &= ~(uint32_t)OP_OPEN;
}

static struct op *older_exact(const struct matcher *matcher, struct key key, struct op *best)
{
    struct keyed_node *node = keyed_first(&matcher->exact, key);
    struct op *op = node ? container_of(node, struct op, key) : NULL;

    return !best || (op && op->sequence < best->sequence) ? op : best;
}

struct op *matcher_find(struct matcher *matcher, const struct peer *peer, uint32_t flags,
                        uint64_t tag)
{
    struct op *best = older_exact(matcher, match_key(peer->sender_key, flags, tag), NULL);

    best = older_exact(matcher, match_key(ANY_SENDER, flags, tag), best);
    weft_list_each (node, &matcher->masked) {
        struct op *op = container_of(node, struct op, queue);

        if (best && best->sequence < op->sequence)
            break;
        if (receive_takes(op, peer, flags, tag))
            return op;
    }
    while (!best && !list_empty(&matcher->fresh)) {
        struct op *op = container_of(matcher->fresh.next, struct op, queue);

        if (receive_takes(op, peer, flags, tag))
            return op;
        index_receive(matcher, op);
    }
    return best;
}

static void add_waiting(struct weft_message *message)
{
    struct matcher *matcher = matcher_of(message->peer);
    const struct envelope *envelope = &message->envelope;

    matcher->messages++;
    list_append(&matcher->arrivals, &message->queue);
    keyed_append(&matcher->by_tag, &message->by_sender,
                 match_key(message->peer->sender_key, envelope->flags, envelope->tag));
    keyed_append(&matcher->by_tag, &message->by_any,
                 match_key(ANY_SENDER, envelope->flags, envelope->tag));
}

static void remove_waiting(struct weft_message *message)
{
    struct matcher *matcher = matcher_of(message->peer);

    matcher->messages--;
    list_remove(&message->queue);
    keyed_remove(&matcher->by_tag, &message->by_sender);
    keyed_remove(&matcher->by_tag, &message->by_any);
}

/* The oldest waiting message that such a receive takes, or NULL. */
static struct weft_message *find_waiting(const struct matcher *matcher, const struct peer *peer,
                                         uint32_t flags, uint64_t tag, uint64_t ignore)
{
    if (!ignore) {
        struct keyed_node *node = keyed_first(
            &matcher->by_tag, match_key(peer ? peer->sender_key : ANY_SENDER, flags, tag));

        if (!node)
            return NULL;
        return peer ? container_of(node, struct weft_message, by_sender)
                    : container_of(node, struct weft_message, by_any);
    }
    weft_list_each (node, &matcher->arrivals) {
        struct weft_message *message = container_of(node, struct weft_message, queue);

        if (!((message->envelope.tag ^ tag) & ~ignore) && (message->envelope.flags & WEFT_TAGGED) &&
            (!peer || message->peer == peer))
            return message;
    }
    return NULL;
}

/* Makes a receive the operation of this message. */
static void open_message(struct op *op, struct peer *peer, const struct envelope *envelope)
{
    if (!op->peer)
        peer->ops++;
    op->peer = peer;
    op->public.length = envelope->length;
    op->public.flags |= envelope->flags;
    op->tag = envelope->tag;
    op->data = envelope->data;
    op->msg_id = envelope->msg_id;
    op->marks |= OP_OPEN | OP_HAS_MSG_ID;
    keyed_append(&matcher_over(op)->open, &op->key, id_key(peer, op->msg_id, false));
    op_activate(op);
}

/* A WEFT_MULTI buffer counts what is used in `done`. */
static uint64_t room_left(const struct op *buffer)
{
    return buffer->public.capacity - buffer->public.done;
}

/* A buffer that is still empty takes any message, and truncates it if it must. */
static bool has_room(const struct op *op, uint64_t length)
{
    return !(op->public.flags & WEFT_MULTI) || !op->public.done || length <= room_left(op);
}

static void retire(struct op *buffer)
{
    if (buffer->marks & OP_POSTED)
        matcher_remove(matcher_over(buffer), buffer);
    buffer->marks |= OP_RETIRED | OP_FINISHED;
    op_settle(buffer);
}

/* The receive for the next message of a WEFT_MULTI buffer. *full says that it is the last. */
static struct op *carve(struct op *buffer, uint64_t length, bool *full)
{
    uint32_t flags = (buffer->public.flags & ~(uint32_t)WEFT_MULTI) | WEFT_PART;
    struct op *part = op_open(buffer->owner, NULL, WEFT_SEND, true, flags, buffer->context);

    if (!part)
        return NULL;
    part->parent = buffer;
    part->iov_count = 1;
    part->public.capacity = min_u64(length, room_left(buffer));
    part->iov[0] = (struct iovec){(char *)buffer->iov[0].iov_base + buffer->public.done,
                                  part->public.capacity};
    buffer->awaited++;
    buffer->public.done += part->public.capacity;
    *full = room_left(buffer) < buffer->min_free || !room_left(buffer);
    return part;
}

static int keep_unexpected(struct peer *peer, const struct decoded *decoded, bool kept)
{
    struct weft_message *message =
        !kept && flow_refuses(peer, decoded) ? NULL : message_open(peer, decoded);

    if (!message)
        return WEFT_ERR_AGAIN;
    if (!decoded->type->plain_size) {
        message->has_id = true;
        keyed_append(&matcher_of(peer)->held, &message->by_id,
                     id_key(peer, message->envelope.msg_id, false));
    }
    add_waiting(message);
    peer->station->stats->unexpected_messages++;
    return WEFT_OK;
}

int match_arrival(struct peer *peer, const struct decoded *decoded, bool kept)
{
    struct matcher *matcher = matcher_of(peer);
    struct envelope envelope = envelope_of(decoded);
    struct op *op;

    while ((op = matcher_find(matcher, peer, envelope.flags, envelope.tag)) &&
           !has_room(op, envelope.length))
        retire(op);
    if (!op)
        return keep_unexpected(peer, decoded, kept);

    if (op->public.flags & WEFT_MULTI) {
        struct op *buffer = op;
        bool full = false;

        op = carve(buffer, envelope.length, &full);
        if (!op)
            return WEFT_ERR_AGAIN;
        if (full)
            retire(buffer);
    } else {
        matcher_remove(matcher, op);
    }
    open_message(op, peer, &envelope);
    receive_deliver(op, decoded);
    return WEFT_OK;
}

/* Replays a message's packets into a receive, and closes the message. */
static void consume(struct op *op, struct weft_message *message)
{
    struct peer *peer = message->peer;
    uint32_t id = op->id;
    struct decoded decoded;

    message_forget_id(message);
    open_message(op, peer, &message->envelope);
    if (message->status)
        op->marks |= OP_ORPHANED | OP_PEER_KNOWS;
    for (struct stored_packet *packet = message->packets; packet && op; packet = packet->next) {
        /* It was sound when it came, but a peer that shares memory may have changed it since. */
        if (wire_decode(peer->station->plan->types, packet->bytes, packet->size, packet->size,
                        &decoded))
            op_fail(op, weft_fail(WEFT_ERR_PROTOCOL, "a packet changed as it was read"));
        else
            receive_deliver(op, &decoded);
        op = op_find(peer, id);
    }
    if (op && message->status)
        op_fail(op, weft_fail(message->status,
                              "only part of it came before its sender gave it up or was lost"));
    message_close(message);
}

/* Fills a new WEFT_MULTI buffer with waiting messages. Returns whether it can take more. */
static bool fill(struct op *buffer, struct weft_message *message)
{
    struct matcher *matcher = matcher_over(buffer);
    bool full = false;

    while (message && !full && has_room(buffer, message->envelope.length)) {
        struct op *part = carve(buffer, message->envelope.length, &full);

        if (!part)
            break;
        remove_waiting(message);
        consume(part, message);
        message =
            find_waiting(matcher, buffer->peer, buffer->public.flags, buffer->tag, buffer->ignore);
    }
    return !message && !full;
}

int match_receive(struct op *op)
{
    struct peer *peer = op->peer;
    struct weft_message *message =
        find_waiting(matcher_over(op), peer, op->public.flags, op->tag, op->ignore);

    if (message && !(op->public.flags & WEFT_MULTI)) {
        remove_waiting(message);
        consume(op, message);
        return WEFT_OK;
    }
    if (peer && peer->state == PEER_FAILED && !message) {
        op_release(op);
        return peer_error(peer);
    }
    if (message && (!fill(op, message) || (peer && peer->state == PEER_FAILED))) {
        retire(op);
        return WEFT_OK;
    }
    matcher_add(matcher_over(op), op);
    /* Only a link can tell that the peer has gone. */
    if (peer && peer->state == PEER_IDLE)
        peer_connect(peer);
    return WEFT_OK;
}

static bool is_claimed(const struct matcher *matcher, const struct weft_message *message)
{
    weft_list_each (node, &matcher->claimed) {
        if (node == &message->queue)
            return true;
    }
    return false;
}

int match_claimed(struct op *op, struct weft_message *message)
{
    if (!is_claimed(matcher_over(op), message)) {
        op_release(op);
        return weft_fail(WEFT_ERR_INVALID, "the message is not one that this endpoint has claimed");
    }
    consume(op, message);
    return WEFT_OK;
}

void match_withdraw(struct weft_message *message)
{
    if (is_claimed(matcher_of(message->peer), message))
        return;
    remove_waiting(message);
    message_close(message);
}

static void orphan_in(struct list *list, const struct peer *peer, int status)
{
    weft_list_each (node, list) {
        struct weft_message *message = container_of(node, struct weft_message, queue);

        if (message->peer == peer && !message->status) {
            message->status = status;
            message_forget_id(message);
        }
    }
}

static void close_all(struct list *list)
{
    while (!list_empty(list))
        message_close(container_of(list->next, struct weft_message, queue));
}

void messages_orphan(struct peer *peer, int status)
{
    close_all(&sender_of(peer)->early);
    if (peer->messages) {
        orphan_in(&matcher_of(peer)->arrivals, peer, status);
        orphan_in(&matcher_of(peer)->claimed, peer, status);
    }
}

void messages_drop_all(struct matcher *matcher)
{
    close_all(&matcher->arrivals);
    close_all(&matcher->claimed);
    for (uint32_t slot = 0; slot < matcher->station.peers.used; slot++) {
        if (matcher->station.peers.slots[slot])
            close_all(&sender_of(matcher->station.peers.slots[slot])->early);
    }
}

int match_peek(struct matcher *matcher, weft_peer_t handle, uint64_t tag, uint64_t ignore,
               uint32_t flags, struct weft_completion *found, struct weft_message **claimed)
{
    struct peer *peer = peer_find(&matcher->station, handle);
    bool tagged = flags & WEFT_TAGGED;

    if (!peer && handle != WEFT_ANY_PEER)
        return peer_unknown(handle);
    if (flags & ~(WEFT_TAGGED | WEFT_USER_FLAGS))
        return weft_fail(WEFT_ERR_INVALID, "weft_peek() takes no flag but WEFT_TAGGED");

    struct weft_message *message =
        find_waiting(matcher, peer, flags, tagged ? tag : 0, tagged ? ignore : 0);

    /* Callers poll with this, so a miss formats no text. */
    if (!message)
        return WEFT_ERR_NOT_FOUND;
    *found = (struct weft_completion){.kind = WEFT_RECV,
                                      .flags = flags | message->envelope.flags,
                                      .peer = message->peer->handle,
                                      .peer_context = message->peer->context,
                                      .tag = message->envelope.tag,
                                      .data = message->envelope.data,
                                      .length = message->envelope.length,
                                      .full_length = message->envelope.length};
    if (claimed) {
        remove_waiting(message);
        list_append(&matcher->claimed, &message->queue);
        *claimed = message;
    }
    return WEFT_OK;
}

/* The search goes on from the last hit, so cancelling many in a row stays cheap. */
struct op *matcher_find_context(struct matcher *matcher, const void *context)
{

    for (uint32_t i = 0; i < matcher->operations.store.count && matcher->receives; i++) {
        uint32_t distance = i % 2 ? matcher->operations.store.count - (i + 1) / 2 : i / 2;
        uint32_t index = (matcher->cancel_cursor + distance) % matcher->operations.store.count;
        struct op *op = op_at(&matcher->operations, index);

        if ((op->marks & OP_POSTED) && op->context == context) {
            matcher->cancel_cursor = index;
            return op;
        }
    }
    return NULL;
}

bool matcher_init(struct matcher *matcher)
{
    list_init(&matcher->fresh);
    list_init(&matcher->masked);
    list_init(&matcher->arrivals);
    list_init(&matcher->claimed);
    matcher->operations.leave_matcher = leave;
    return keyed_init(&matcher->open) && keyed_init(&matcher->held) &&
           keyed_init(&matcher->exact) && keyed_init(&matcher->by_tag);
}

void matcher_fini(struct matcher *matcher)
{
    keyed_fini(&matcher->open);
    keyed_fini(&matcher->held);
    keyed_fini(&matcher->exact);
    keyed_fini(&matcher->by_tag);
}
