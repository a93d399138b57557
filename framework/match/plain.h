/* The first case of receiving: a receive of one piece that finds no message waiting, and a plain
 * message that finds such a receive. */
#ifndef FRAMEWORK_MATCH_PLAIN_H
#define FRAMEWORK_MATCH_PLAIN_H

#include "match.h"
#include "operation/plain.h"

/* Polls for which a message may stay with the hardware after another one has matched. */
#define PATIENCE 4

/* Beside WEFT_OK and WEFT_ERR_AGAIN: nothing has changed, and the general case applies. */
#define NOT_PLAIN 1

/* Posts the receive, unless it could complete or fail at once. */
FOR_EACH_FORM bool plain_post(struct matcher *matcher, weft_peer_t handle, void *buffer,
                              size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                              void *context)
{
    if (unlikely(matcher->messages || !matcher->operations.store.free ||
                 matcher->receives >= matcher->station.context->settings.max_receives ||
                 (flags & ~(WEFT_TAGGED | WEFT_USER_FLAGS)) || !buffer || length - 1 >= INT64_MAX))
        return false;

    struct peer *peer = peer_find(&matcher->station, handle);

    if (unlikely(peer ? peer->state != PEER_READY : handle != WEFT_ANY_PEER))
        return false;

    struct op *op = op_take(&matcher->operations, peer, WEFT_SEND, true, flags, context);

    op->marks |= OP_SIMPLE;
    op->iov_count = 1;
    op->inline_iov[0] = (struct iovec){buffer, length};
    op->public.capacity = length;
    set_pattern(op, flags, tag, ignore);
    matcher_add(matcher, op);
    return true;
}

/* An application that has been posting receives is likely to post the next one at once. Leaving the
 * message where it is saves copying it aside, and slows a sender that is running ahead. */
static inline bool puts_off(struct matcher *matcher)
{
    if (!matcher->patience || matcher->receives)
        return false;
    matcher->patience--;
    matcher->put_off = true;
    return true;
}

FOR_EACH_FORM int plain_deliver(uint32_t form, struct link *link, const uint8_t *bytes, size_t size)
{
    struct peer *peer = link->peer;
    struct matcher *matcher = matcher_of(peer);

    if (unlikely(size < plain_header_size(form)))
        return NOT_PLAIN;

    uint64_t tag = form & WEFT_TAGGED ? load64(bytes + PLAIN_HEADER_SIZE) : 0;
    size_t length = size - plain_header_size(form);
    struct op *op = matcher_next(matcher, peer, form, tag);

    if (unlikely(!op) && !(op = matcher_find(matcher, peer, form, tag)) && puts_off(matcher))
        return WEFT_ERR_AGAIN;
    if (unlikely(!op || !(op->marks & OP_SIMPLE) || length > op->public.capacity))
        return NOT_PLAIN;
    if (unlikely(matcher->station.trace))
        outbox_trace(peer, link_port(link), false, bytes, size, size);
    matcher_remove(matcher, op);

    struct weft_completion completion = {
        .kind = WEFT_RECV,
        .flags = op->public.flags | form,
        .context = op->context,
        .peer = peer->handle,
        .peer_context = peer->context,
        .tag = tag,
        .data = form & WEFT_DATA ? load64(bytes + plain_header_size(form) - 8) : 0,
        .length = length,
        .full_length = length,
        .buffer = op->inline_iov[0].iov_base,
    };

    op_release_plain(&matcher->operations, op);
    matcher->patience = PATIENCE;
    peer->heard = true;
    peer->session.expected_msg_id++;
    matcher->station.stats->messages_received++;
    matcher->station.stats->bytes_received += length;
    copy_bytes(completion.buffer, bytes + plain_header_size(form), length);
    operations_complete(&matcher->operations, &completion);
    return WEFT_OK;
}

FOR_EACH_FORM int plain_receive(struct link *link, const uint8_t *packet, size_t size)
{
    struct peer *peer = link->peer;

    if (unlikely(!peer->takes_plain || size < PLAIN_HEADER_SIZE))
        return NOT_PLAIN;

    uint64_t head = load64(packet);
    size_t plain_size = peer->station->plan->types[head & UINT8_MAX].plain_size;
    uint64_t harmless = UINT8_MAX | (uint64_t)(WIRE_MESSAGE | WIRE_TAGGED | WIRE_DATA) << 16;
    uint64_t in_order = (uint64_t)peer->session.expected_msg_id << 32 | WIRE_VERSION << 8;
    bool has_data = head >> 16 & WIRE_DATA;

    if (unlikely((head & ~harmless) != in_order))
        return NOT_PLAIN;
    if (plain_size == plain_header_size(WEFT_TAGGED))
        return has_data ? plain_deliver(FORM_FLAGS, link, packet, size)
                        : plain_deliver(WEFT_TAGGED, link, packet, size);
    return plain_size && !has_data ? plain_deliver(0, link, packet, size) : NOT_PLAIN;
}

#endif
