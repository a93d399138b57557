#include "plain.h"

int plain_keep(struct link *link, const uint8_t *bytes, size_t size, uint32_t form, uint64_t tag)
{
    struct peer *peer = link->peer;
    struct matcher *matcher = matcher_of(peer);
    size_t header_size = plain_header_size(form);
    struct envelope envelope = {.tag = tag,
                                .data = form & WEFT_DATA ? load64(bytes + header_size - 8) : 0,
                                .length = size - header_size,
                                .msg_id = peer->session.expected_msg_id,
                                .flags = form};

    if (unlikely(matcher->held_bytes > matcher->station.context->settings.max_unexpected))
        return NOT_PLAIN;

    struct weft_message *message = message_open_whole(peer, &envelope, bytes + header_size);

    if (unlikely(!message))
        return NOT_PLAIN;
    waiting_add(message);
    plain_accept(peer, link, bytes, size);
    return WEFT_OK;
}

bool plain_take(struct matcher *matcher, weft_peer_t handle, void *buffer, size_t length,
                uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    struct peer *peer = peer_find(&matcher->station, handle);
    bool tagged = flags & WEFT_TAGGED;

    if (unlikely(!is_plain_receive(matcher, buffer, length, flags) ||
                 (!peer && handle != WEFT_ANY_PEER)))
        return false;

    struct weft_message *message =
        waiting_find(matcher, peer, flags, tagged ? tag : 0, tagged ? ignore : 0);

    if (!message)
        return plain_add(matcher, handle, buffer, length, tag, ignore, flags, context);
    if (unlikely(!message->whole || message->size > length ||
                 !matcher->station.context->settings.plain))
        return false;

    struct weft_completion completion = {
        .kind = WEFT_RECV,
        .flags = flags | message->envelope.flags,
        .context = context,
        .peer = message->peer->handle,
        .peer_context = message->peer->context,
        .tag = message->envelope.tag,
        .data = message->envelope.data,
        .length = message->size,
        .full_length = message->size,
        .buffer = length ? buffer : NULL,
    };

    copy_bytes(buffer, message->bytes, message->size);
    message_close(message);
    plain_complete(matcher, &completion);
    return true;
}
