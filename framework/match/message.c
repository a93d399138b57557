/* Keeping the packets of messages that cannot be delivered yet. */
#include "base/bytes.h"
#include "match.h"

struct envelope envelope_of(const struct decoded *decoded)
{
    const struct headers *headers = &decoded->headers;

    return (struct envelope){
        .tag = headers->field[WEFT_FIELD_TAG],
        .data = headers->data,
        .length = headers->field[WEFT_FIELD_LENGTH],
        .msg_id = (uint32_t)headers->field[WEFT_FIELD_MSG_ID],
        .flags = (type_has(decoded->type, WEFT_FIELD_TAG) ? WEFT_TAGGED : 0) |
                 (headers->packet.flags & WIRE_DATA ? WEFT_DATA : 0),
    };
}

static void *hold(struct peer *peer, size_t size)
{
    struct matcher *matcher = matcher_of(peer);
    void *memory = pool_get(&matcher->station.pool, size);

    if (unlikely(!memory))
        return NULL;
    matcher->held_bytes += pool_footprint(memory);
    sender_of(peer)->stored += pool_footprint(memory);
    if (unlikely(matcher->held_bytes > matcher->station.context->settings.max_unexpected))
        flow_consider(peer, size);
    return memory;
}

static void let_go(struct peer *peer, void *memory)
{
    matcher_of(peer)->held_bytes -= pool_footprint(memory);
    sender_of(peer)->stored -= pool_footprint(memory);
    pool_put(&peer->station->pool, memory);
}

static inline struct weft_message *open_with(struct peer *peer, const struct envelope *envelope,
                                             const void *bytes, size_t size, bool whole)
{
    struct weft_message *message = hold(peer, offsetof(struct weft_message, bytes) + size);

    if (unlikely(!message))
        return NULL;
    list_init(&message->arrival);
    list_init(&message->sibling);
    message->peer = peer;
    message->envelope = *envelope;
    message->entries = NULL;
    message->later = NULL;
    message->last = &message->later;
    message->status = WEFT_OK;
    message->size = (uint32_t)size;
    message->views = 0;
    message->whole = whole;
    copy_bytes(message->bytes, bytes, size);
    peer->messages++;
    return message;
}

struct weft_message *message_open_whole(struct peer *peer, const struct envelope *envelope,
                                        const void *payload)
{
    return open_with(peer, envelope, payload, envelope->length, true);
}

struct weft_message *message_open(struct peer *peer, const struct decoded *decoded,
                                  enum entry_kind kind)
{
    struct envelope envelope = envelope_of(decoded);
    struct weft_message *message = open_with(peer, &envelope, decoded->bytes, decoded->size, false);

    if (!message || message_file(message, kind))
        return message;
    message_close(message);
    return NULL;
}

bool message_append(struct weft_message *message, const struct decoded *decoded)
{
    struct stored_packet *packet = hold(message->peer, sizeof(*packet) + decoded->size);

    if (!packet)
        return false;
    packet->next = NULL;
    packet->size = decoded->size;
    copy_bytes(packet->bytes, decoded->bytes, decoded->size);
    *message->last = packet;
    message->last = &packet->next;
    return true;
}

int message_read(struct reader *reader, struct decoded *decoded)
{
    const struct weft_message *message = reader->message;
    const struct stored_packet *packet = reader->next;

    if (reader->begun && !packet)
        return WEFT_ERR_NOT_FOUND;

    size_t size = packet ? packet->size : message->size;

    reader->begun = true;
    reader->next = packet ? packet->next : message->later;
    /* It was sound when it came, but a peer that shares memory may have changed it since. */
    if (wire_decode(message->peer->station->plan->types, packet ? packet->bytes : message->bytes,
                    size, size, decoded))
        return weft_fail(WEFT_ERR_PROTOCOL, "a packet changed as it was read");
    return WEFT_OK;
}

void message_close(struct weft_message *message)
{
    struct peer *peer = message->peer;

    waiting_remove(message);
    if (message->entries)
        message_unfile(message, UINT32_MAX);
    for (struct stored_packet *packet = message->later, *next; packet; packet = next) {
        next = packet->next;
        let_go(peer, packet);
    }
    let_go(peer, message);
    if (--peer->messages == 0 && peer->state == PEER_FAILED)
        peer_schedule(peer); /* to be reaped */
    if (unlikely(!list_empty(&matcher_of(peer)->restrained)))
        flow_relieve(peer);
}
