/* Keeping the packets of messages that cannot be delivered yet, within memory.max_unexpected. */
#include "base/bytes.h"
#include "match.h"

/* Room past the limit for what Weft senders had on the way when they were told to stop. */
#define HEADROOM (96U << 20)
/* The same for announcements, of which each sender may make limits.operations. */
#define ANNOUNCEMENT_HEADROOM (176U << 20)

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

/* Turns are numbered, since two THROTTLE packets may overtake each other. */
static void take_turn(struct peer *peer)
{
    struct headers headers = {
        .packet = {.type = TYPE_THROTTLE, .own = {++sender_of(peer)->our_turn}}};

    matcher_of(peer)->throttled_peers += sender_of(peer)->our_turn % 2 ? 1 : SIZE_MAX;
    outbox_control(peer, &headers, NULL, 0);
}

void flow_consider(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);

    if (matcher->held_bytes <= matcher->station.context->settings.max_unexpected ||
        sender_of(peer)->our_turn % 2 || !peer_is_weft(peer) || !peer->messages)
        return;
    log_write(matcher->station.context->log, WEFT_LOG_INFO,
              "unexpected messages have passed memory.max_unexpected; %s will hold its own back",
              peer->who.name);
    take_turn(peer);
}

static void relent(struct matcher *matcher)
{
    weft_list_each (node, &matcher->station.active) {
        struct peer *peer = container_of(node, struct peer, active);

        if (sender_of(peer)->our_turn % 2)
            take_turn(peer);
    }
}

bool flow_refuses(const struct peer *peer, const struct decoded *decoded)
{
    const struct matcher *matcher = matcher_of(peer);
    uint64_t limit = matcher->station.context->settings.max_unexpected;

    if (matcher->held_bytes <= limit)
        return false;
    /* Until its handshake has come, which this packet may be in the way of, it may be Weft. */
    if (peer->session.handshake_received && !peer_is_weft(peer))
        return true;
    return matcher->held_bytes - limit >
           (decoded->headers.packet.type >= FIRST_PRIVATE_TYPE ? ANNOUNCEMENT_HEADROOM : HEADROOM);
}

bool message_append(struct weft_message *message, const struct decoded *decoded)
{
    struct matcher *matcher = matcher_of(message->peer);
    struct stored_packet *packet =
        pool_get(&matcher->station.pool, sizeof(*packet) + decoded->size);

    if (!packet)
        return false;
    packet->next = NULL;
    packet->size = decoded->size;
    copy_bytes(packet->bytes, decoded->bytes, decoded->size);
    *message->last = packet;
    message->last = &packet->next;
    matcher->held_bytes += pool_footprint(packet);
    flow_consider(message->peer);
    return true;
}

struct weft_message *message_open(struct peer *peer, const struct decoded *decoded)
{
    struct weft_message *message = pool_get(&peer->station->pool, sizeof(*message));

    if (!message)
        return NULL;
    list_init(&message->queue);
    message->peer = peer;
    message->envelope = envelope_of(decoded);
    message->packets = NULL;
    message->last = &message->packets;
    message->status = WEFT_OK;
    message->has_id = false;
    peer->messages++;
    matcher_of(peer)->held_bytes += pool_footprint(message);
    if (message_append(message, decoded))
        return message;
    message_close(message);
    return NULL;
}

void message_forget_id(struct weft_message *message)
{
    if (message->has_id)
        keyed_remove(&matcher_of(message->peer)->held, &message->by_id);
    message->has_id = false;
}

void message_close(struct weft_message *message)
{
    struct peer *peer = message->peer;
    struct matcher *matcher = matcher_of(peer);

    message_forget_id(message);
    list_remove(&message->queue);
    for (struct stored_packet *packet = message->packets, *next; packet; packet = next) {
        next = packet->next;
        matcher->held_bytes -= pool_footprint(packet);
        pool_put(&matcher->station.pool, packet);
    }
    matcher->held_bytes -= pool_footprint(message);
    pool_put(&matcher->station.pool, message);
    if (--peer->messages == 0 && peer->state == PEER_FAILED)
        peer_schedule(peer); /* to be reaped */
    if (matcher->throttled_peers &&
        matcher->held_bytes <= matcher->station.context->settings.max_unexpected / 2)
        relent(matcher);
}

void sender_disconnect(struct peer *peer)
{
    peer->takes_plain = false;
    if (sender_of(peer)->our_turn % 2)
        matcher_of(peer)->throttled_peers--;
    sender_of(peer)->our_turn = 0;
}
