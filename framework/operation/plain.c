/* The short way for plain messages: those that fit one packet of a route's plain types, with
 * nothing in their way. They need no operation to send and no step to deliver. Whatever is not so
 * simple is left to the general way, which gives the same result.
 *
 * `form` is WEFT_TAGGED and WEFT_DATA. It is a constant, so each form gets its own straight code.
 */
#include "base/bytes.h"
#include "post.h"

#define TRIES_FOR_ROOM 2048
/* Polls for which a message may stay with the hardware after another one has matched. */
#define PATIENCE 4

#define FORM_FLAGS (WEFT_TAGGED | WEFT_DATA)
#define FOR_EACH_FORM static inline __attribute__((always_inline))

static inline size_t header_size(uint32_t form)
{
    return PLAIN_HEADER_SIZE + (form & WEFT_TAGGED ? 8 : 0) + (form & WEFT_DATA ? 8 : 0);
}

/* A receiver that is at work makes room sooner than an operation could be queued and run. Once one
 * is queued, later messages are not plain, so a receiver that is away costs this only once. */
static __attribute__((noinline)) uint8_t *await_room(struct peer *peer, size_t size)
{
    uint8_t *room = NULL;

    for (unsigned i = 0; i < TRIES_FOR_ROOM && !room && peer->link && !peer->plain_flags; i++)
        room = peer->hardware->reserve(&peer->link->public, size);
    return room;
}

/* Builds the packet in the hardware's memory. Returns false if there is no room. */
FOR_EACH_FORM bool send_as(uint32_t form, struct peer *peer, const void *buffer, size_t length,
                           uint64_t tag, uint64_t data)
{
    struct weft_link *link = &peer->link->public;
    size_t size = header_size(form) + length;
    uint64_t wire_flags =
        WIRE_MESSAGE | (form & WEFT_TAGGED ? WIRE_TAGGED : 0) | (form & WEFT_DATA ? WIRE_DATA : 0);
    uint8_t *room = peer->hardware->reserve(link, size);

    if (unlikely(!room) && !(room = await_room(peer, size)))
        return false;
    /* The receiver polls the first cache line, so that is written last and in one go. */
    copy_bytes(room + header_size(form), buffer, length);
    store64(room, peer->plain_types[form & WEFT_TAGGED] | WIRE_VERSION << 8 | wire_flags << 16 |
                      (uint64_t)peer->session.next_msg_id++ << 32);
    if (form & WEFT_TAGGED)
        store64(room + PLAIN_HEADER_SIZE, tag);
    if (form & WEFT_DATA)
        store64(room + header_size(form) - 8, data);
    peer->hardware->commit(link, size, NULL);
    return true;
}

static inline bool is_plain(const struct peer *peer, const void *buffer, size_t length,
                            uint32_t flags)
{
    return peer && length < peer->plain_limit && (flags & peer->plain_mask) == peer->plain_flags &&
           (buffer || !length) &&
           (length <= WEFT_MAX_INJECT || !(flags & (WEFT_COPY | WEFT_INJECT)));
}

FOR_EACH_FORM int send_in_form(uint32_t form, struct weft_ep *ep, weft_peer_t handle,
                               const void *buffer, size_t length, uint64_t tag, uint64_t data,
                               uint32_t flags, void *context)
{
    struct peer *peer = peer_find(ep, handle);

    if (unlikely(!is_plain(peer, buffer, length, flags) ||
                 !send_as(form, peer, buffer, length, tag, data)))
        return post_message(ep, WEFT_SEND, handle, buffer, length, tag, data, flags, context);
    peer->plain_stats->operations++;
    peer->plain_stats->bytes += length;
    ep->unpolled_cost += MESSAGE_COST + length;
    if (flags & WEFT_INJECT)
        return WEFT_OK;

    /* Field by field, since gcc would start an initializer with a slow string instruction. */
    struct weft_completion completion;

    completion.kind = WEFT_SEND;
    completion.flags = flags;
    completion.status = completion.vendor_code = 0;
    completion.context = context;
    completion.peer = handle;
    completion.peer_context = peer->context;
    completion.tag = tag;
    completion.data = data;
    completion.length = completion.full_length = length;
    completion.buffer = NULL;
    completion.error = NULL;
    ep_complete(ep, &completion);
    return WEFT_OK;
}

int weft_send(struct weft_ep *ep, weft_peer_t peer, const void *buffer, size_t length, uint64_t tag,
              uint64_t data, uint32_t flags, void *context)
{
    int status = ep_enter(ep);

    if (unlikely(status))
        return status;
    if ((flags & FORM_FLAGS) == WEFT_TAGGED)
        status = send_in_form(WEFT_TAGGED, ep, peer, buffer, length, tag, 0, flags, context);
    else if (flags & WEFT_TAGGED)
        status = send_in_form(FORM_FLAGS, ep, peer, buffer, length, tag, data, flags, context);
    else if (flags & WEFT_DATA)
        status = send_in_form(WEFT_DATA, ep, peer, buffer, length, 0, data, flags, context);
    else
        status = send_in_form(0, ep, peer, buffer, length, 0, 0, flags, context);
    return leave_after_post(ep, status);
}

static __attribute__((noinline)) int post_receive(struct weft_ep *ep, weft_peer_t peer,
                                                  void *buffer, size_t length, uint64_t tag,
                                                  uint64_t ignore, uint32_t flags, void *context)
{
    int status = ep_enter(ep);

    if (status)
        return status;
    status = post_message(ep, WEFT_RECV, peer, buffer, length, tag, ignore, flags, context);
    ep_leave(ep);
    return status;
}

int weft_recv(struct weft_ep *ep, weft_peer_t handle, void *buffer, size_t length, uint64_t tag,
              uint64_t ignore, uint32_t flags, void *context)
{
    /* With no message waiting nothing can complete, so the endpoint need not even be entered. */
    if (unlikely(!ep || ep->shared || ep->entered || ep->matcher.messages || !ep->ops.free ||
                 ep->matcher.receives >= ep->context->settings.max_receives ||
                 (flags & ~(WEFT_TAGGED | WEFT_USER_FLAGS)) || !buffer || length - 1 >= INT64_MAX))
        return post_receive(ep, handle, buffer, length, tag, ignore, flags, context);

    struct peer *peer = peer_find(ep, handle);

    if (unlikely(peer ? peer->state != PEER_READY : handle != WEFT_ANY_PEER))
        return post_receive(ep, handle, buffer, length, tag, ignore, flags, context);

    struct op *op = op_take(ep, peer, WEFT_SEND, true, flags, context);

    op->marks |= OP_SIMPLE;
    op->iov_count = 1;
    op->inline_iov[0] = (struct iovec){buffer, length};
    op->public.capacity = length;
    set_pattern(op, flags, tag, ignore);
    matcher_add(&ep->matcher, op);
    return WEFT_OK;
}

/* An application that has been posting receives is likely to post the next one at once. Leaving the
 * message where it is saves copying it aside, and slows a sender that is running ahead. */
static bool puts_off(struct weft_ep *ep)
{
    if (!ep->patience || ep->matcher.receives)
        return false;
    ep->patience--;
    ep->put_off = true;
    return true;
}

FOR_EACH_FORM int receive_in_form(uint32_t form, struct link *link, const uint8_t *bytes,
                                  size_t size)
{
    struct peer *peer = link->peer;
    struct weft_ep *ep = peer->ep;

    if (unlikely(size < header_size(form)))
        return receive_packet(link, bytes, size);

    uint64_t tag = form & WEFT_TAGGED ? load64(bytes + PLAIN_HEADER_SIZE) : 0;
    size_t length = size - header_size(form);
    struct op *op = matcher_next(&ep->matcher, peer, form, tag);

    if (unlikely(!op) && !(op = matcher_find(&ep->matcher, peer, form, tag)) && puts_off(ep))
        return WEFT_ERR_AGAIN;
    if (unlikely(!op || !(op->marks & OP_SIMPLE) || length > op->public.capacity))
        return receive_packet(link, bytes, size);
    matcher_remove(&ep->matcher, op);

    struct weft_completion completion = {
        .kind = WEFT_RECV,
        .flags = op->public.flags | form,
        .context = op->context,
        .peer = peer->handle,
        .peer_context = peer->context,
        .tag = tag,
        .data = form & WEFT_DATA ? load64(bytes + header_size(form) - 8) : 0,
        .length = length,
        .full_length = length,
        .buffer = op->inline_iov[0].iov_base,
    };

    op_release_plain(ep, op);
    ep->patience = PATIENCE;
    peer->heard = true;
    peer->session.expected_msg_id++;
    ep->stats->messages_received++;
    ep->stats->bytes_received += length;
    copy_bytes(completion.buffer, bytes + header_size(form), length);
    ep_complete(ep, &completion);
    return WEFT_OK;
}

int weft_link_receive(struct weft_link *public, const void *packet, size_t length)
{
    struct link *link = (struct link *)public;
    struct peer *peer = link->peer;

    if (unlikely(!peer->takes_plain || length < PLAIN_HEADER_SIZE))
        return receive_packet(link, packet, length);

    uint64_t head = load64(packet);
    size_t plain_size = peer->ep->plan->types[head & UINT8_MAX].plain_size;
    uint64_t harmless = UINT8_MAX | (uint64_t)(WIRE_MESSAGE | WIRE_TAGGED | WIRE_DATA) << 16;
    uint64_t in_order = (uint64_t)peer->session.expected_msg_id << 32 | WIRE_VERSION << 8;
    bool has_data = head >> 16 & WIRE_DATA;

    if (unlikely((head & ~harmless) != in_order))
        return receive_packet(link, packet, length);
    if (plain_size == header_size(WEFT_TAGGED))
        return has_data ? receive_in_form(FORM_FLAGS, link, packet, length)
                        : receive_in_form(WEFT_TAGGED, link, packet, length);
    return plain_size && !has_data ? receive_in_form(0, link, packet, length)
                                   : receive_packet(link, packet, length);
}
