/* Matching messages with receives. */
#include "match.h"
#include "base/bytes.h"

static void leave(struct op *op)
{
    if (op->marks & OP_POSTED)
        matcher_remove(matcher_over(op), op);
    else
        keyed_remove(&matcher_over(op)->open, &op->key);
    op->marks &= ~(uint32_t)OP_OPEN;
}

static void tie_receives(struct operations *operations)
{
    matcher_index_all((struct matcher *)operations);
}

/* Makes a receive the operation of this message. */
static void open_message(struct op *op, struct peer *peer, const struct envelope *envelope)
{
    if (!op->peer)
        peer->ops++;
    op->peer = peer;
    op_tie(op);
    op->public.length = envelope->length;
    op->public.flags |= envelope->flags;
    op->tag = envelope->tag;
    op->data = envelope->data;
    op->msg_id = envelope->msg_id;
    op->marks |= OP_OPEN | OP_HAS_MSG_ID;
    keyed_append(&matcher_over(op)->open, &op->key, id_key(peer, op->msg_id, BY_MSG_ID));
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

static int keep_unexpected(struct peer *peer, const struct envelope *envelope,
                           const struct decoded *decoded, bool kept)
{
    if (!kept && flow_refuses(peer, decoded))
        return WEFT_ERR_AGAIN;

    struct weft_message *message =
        decoded->type->plain_size
            ? message_open_whole(peer, envelope, decoded->headers.packet.payload)
            : message_open(peer, decoded, BY_MSG_ID);

    if (!message)
        return WEFT_ERR_AGAIN;
    waiting_add(message);
    if (!decoded->type->module)
        flow_note_announcement(peer, envelope->length);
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
        return keep_unexpected(peer, &envelope, decoded, kept);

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

static void replay(struct op *op, const struct weft_message *message)
{
    struct reader reader = {message};
    uint32_t id = op->id;
    struct decoded decoded;
    int status;

    for (; op && (status = message_read(&reader, &decoded)) != WEFT_ERR_NOT_FOUND;
         op = op_find(message->peer, id)) {
        if (status)
            op_fail(op, status);
        else
            receive_deliver(op, &decoded);
    }
    if (op && message->status)
        op_fail(op, weft_fail(message->status,
                              "only part of it came before its sender gave it up or was lost"));
}

/* Gives a message to a receive, and closes the message. */
static void consume(struct op *op, struct weft_message *message)
{
    waiting_remove(message);
    message_forget_id(message);
    open_message(op, message->peer, &message->envelope);
    if (message->status)
        op->marks |= OP_ORPHANED | OP_PEER_KNOWS;
    if (message->whole)
        op_advance(op, op_store_whole(op, message->bytes, message->size));
    else
        replay(op, message);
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
        consume(part, message);
        message =
            waiting_find(matcher, buffer->peer, buffer->public.flags, buffer->tag, buffer->ignore);
    }
    return !message && !full;
}

int match_receive(struct op *op)
{
    struct peer *peer = op->peer;
    struct weft_message *message =
        waiting_find(matcher_over(op), peer, op->public.flags, op->tag, op->ignore);

    if (message && !(op->public.flags & WEFT_MULTI)) {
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

int match_claimed(struct op *op, struct weft_message *message)
{
    if (!message_is_claimed(matcher_over(op), message)) {
        op_release(op);
        return weft_fail(WEFT_ERR_INVALID, "the message is not one that this endpoint has claimed");
    }
    consume(op, message);
    return WEFT_OK;
}

void match_withdraw(struct weft_message *message)
{
    if (!message_is_claimed(matcher_of(message->peer), message))
        message_close(message);
}

static void orphan_all(struct list *list, int status)
{
    weft_list_each (node, list) {
        struct weft_message *message = container_of(node, struct weft_message, sibling);

        if (!message->status) {
            message->status = status;
            message_forget_id(message);
        }
    }
}

static void close_all(struct list *list)
{
    while (!list_empty(list))
        message_close(container_of(list->next, struct weft_message, sibling));
}

void messages_orphan(struct peer *peer, int status)
{
    close_all(&sender_of(peer)->early);
    orphan_all(&sender_of(peer)->waiting, status);
    orphan_all(&sender_of(peer)->claimed, status);
}

void messages_drop_all(struct matcher *matcher)
{
    for (uint32_t slot = 0; slot < matcher->station.peers.used; slot++) {
        struct sender *sender = sender_of(matcher->station.peers.slots[slot]);

        if (sender) {
            close_all(&sender->early);
            close_all(&sender->waiting);
            close_all(&sender->claimed);
        }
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
        waiting_find(matcher, peer, flags, tagged ? tag : 0, tagged ? ignore : 0);

    /* Callers poll with this, so a miss formats no text. */
    if (!message) {
        flow_note_miss(matcher, peer);
        return WEFT_ERR_NOT_FOUND;
    }
    *found = (struct weft_completion){.kind = WEFT_RECV,
                                      .flags = flags | message->envelope.flags,
                                      .peer = message->peer->handle,
                                      .peer_context = message->peer->context,
                                      .tag = message->envelope.tag,
                                      .data = message->envelope.data,
                                      .length = message->envelope.length,
                                      .full_length = message->envelope.length};
    if (claimed) {
        if (!message_file(message, AS_CLAIMED))
            return WEFT_ERR_NO_MEMORY;
        waiting_remove(message);
        list_append(&sender_of(message->peer)->claimed, &message->sibling);
        *claimed = message;
    }
    return WEFT_OK;
}

bool matcher_init(struct matcher *matcher)
{
    list_init(&matcher->fresh);
    list_init(&matcher->viewless);
    list_init(&matcher->unlisted);
    list_init(&matcher->arrivals);
    list_init(&matcher->restrained);
    matcher->review_ns = WEFT_UNLIMITED;
    matcher->operations.leave_matcher = leave;
    matcher->operations.tie_receives = tie_receives;
    return keyed_init(&matcher->posted) && keyed_init(&matcher->by_context) &&
           keyed_init(&matcher->open) && keyed_init(&matcher->index);
}

void matcher_fini(struct matcher *matcher)
{
    keyed_fini(&matcher->posted);
    keyed_fini(&matcher->by_context);
    keyed_fini(&matcher->open);
    keyed_fini(&matcher->index);
}
