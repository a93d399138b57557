/* The first case of receiving: a plain message and a receive of one piece, in either order. */
#ifndef FRAMEWORK_MATCH_PLAIN_H
#define FRAMEWORK_MATCH_PLAIN_H

#include "match.h"
#include "operation/plain.h"

/* Beside WEFT_OK: nothing has changed, and the general case applies. */
#define NOT_PLAIN 1

/* Keeps a plain message that no receive takes. */
int plain_keep(struct link *link, const uint8_t *bytes, size_t size, uint32_t form, uint64_t tag);

/* As plain_post() while messages wait, so it may complete the receive. */
bool plain_take(struct matcher *matcher, weft_peer_t handle, void *buffer, size_t length,
                uint64_t tag, uint64_t ignore, uint32_t flags, void *context);

static inline bool is_plain_receive(const struct matcher *matcher, const void *buffer,
                                    size_t length, uint32_t flags)
{
    return matcher->receives < matcher->station.context->settings.max_receives &&
           !(flags & ~(WEFT_TAGGED | WEFT_USER_FLAGS)) && (buffer ? length <= INT64_MAX : !length);
}

/* Posts a receive that no waiting message matches, unless it could fail. */
FOR_EACH_FORM bool plain_add(struct matcher *matcher, weft_peer_t handle, void *buffer,
                             size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                             void *context)
{
    struct peer *peer = peer_find(&matcher->station, handle);

    if (unlikely(!matcher->operations.store.free ||
                 (peer ? peer->state != PEER_READY : handle != WEFT_ANY_PEER)))
        return false;

    struct op *op = op_take(&matcher->operations, peer, WEFT_SEND, true, flags, context);

    op->marks |= OP_SIMPLE;
    op->iov_count = length != 0;
    op->inline_iov[0] = (struct iovec){length ? buffer : NULL, length};
    op->public.capacity = length;
    set_pattern(op, flags, tag, ignore);
    matcher_add(matcher, op);
    return true;
}

/* Posts the receive, unless it could complete or fail at once. */
FOR_EACH_FORM bool plain_post(struct matcher *matcher, weft_peer_t handle, void *buffer,
                              size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                              void *context)
{
    return likely(!matcher->messages && is_plain_receive(matcher, buffer, length, flags)) &&
           plain_add(matcher, handle, buffer, length, tag, ignore, flags, context);
}

static inline void plain_accept(struct peer *peer, struct link *link, const uint8_t *bytes,
                                size_t size)
{
    peer->heard = true;
    peer->session.expected_msg_id++;
    if (unlikely(peer->station->trace))
        peer_trace_packet(peer, link_port(link), false, bytes, size, size);
    flow_count(peer, size);
}

static inline void plain_complete(struct matcher *matcher, const struct weft_completion *completion)
{
    matcher->station.stats->messages_received++;
    matcher->station.stats->bytes_received += completion->length;
    operations_complete(&matcher->operations, completion);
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

    if (unlikely(!op) && !(op = matcher_find(matcher, peer, form, tag)))
        return plain_keep(link, bytes, size, form, tag);
    if (unlikely(!(op->marks & OP_SIMPLE) || length > op->public.capacity))
        return NOT_PLAIN;
    plain_accept(peer, link, bytes, size);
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
    copy_bytes(completion.buffer, bytes + plain_header_size(form), length);
    plain_complete(matcher, &completion);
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
