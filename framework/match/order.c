/* Taking each peer's messages and atomics in msg_id order, whatever order their packets come in. */
#include "match.h"

static uint32_t msg_id_of(const struct decoded *decoded)
{
    return (uint32_t)decoded->headers.field[WEFT_FIELD_MSG_ID];
}

static int append(struct weft_message *message, const struct decoded *decoded, bool kept)
{
    if (!kept && flow_refuses(message->peer, decoded))
        return WEFT_ERR_AGAIN;
    return message_append(message, decoded) ? WEFT_OK : WEFT_ERR_AGAIN;
}

static void abandon(struct op *op, struct weft_message *message, const struct decoded *decoded)
{
    int status = peer_complaint(decoded);

    if (op) {
        op->marks |= OP_PEER_KNOWS;
        op_fail(op, status);
    } else if (message) {
        message->status = status;
        message_forget_id(message);
        if (status == WEFT_ERR_CANCELED)
            match_withdraw(message);
    }
}

/* A packet whose msg_id has had its turn: a later segment, a fallback, or a leftover. */
static int carry_on(struct peer *peer, const struct decoded *decoded, bool kept)
{
    struct keyed_node *node =
        keyed_first(&matcher_of(peer)->open, id_key(peer, msg_id_of(decoded), BY_MSG_ID));
    struct op *op = node ? container_of(node, struct op, key) : NULL;
    struct weft_message *message = op ? NULL : message_by_id(peer, msg_id_of(decoded), BY_MSG_ID);
    bool is_segment =
        decoded->type->module && decoded->type->declared->packet_class == WEFT_PACKET_MESSAGE;

    if (decoded->headers.packet.type == TYPE_ABANDON)
        abandon(op, message, decoded);
    else if (is_segment && op)
        receive_deliver(op, decoded);
    else if (is_segment && message)
        return append(message, decoded, kept);
    else
        peer->station->stats->dropped_packets++;
    return WEFT_OK;
}

static int keep_early(struct peer *peer, const struct decoded *decoded)
{
    struct weft_message *message = message_by_id(peer, msg_id_of(decoded), AS_EARLY);

    if (message)
        return append(message, decoded, false);
    message = flow_refuses(peer, decoded) ? NULL : message_open(peer, decoded, AS_EARLY);
    if (!message)
        return WEFT_ERR_AGAIN;
    list_append(&sender_of(peer)->early, &message->sibling);
    peer->takes_plain = false;
    return WEFT_OK;
}

static void refuse_orphan(struct peer *peer, const struct decoded *decoded)
{
    weft_fail(WEFT_ERR_REJECTED,
              "no module in the receiver's weft.protocols takes packets of type %u",
              decoded->headers.packet.type);
    log_write(peer->station->context->log, WEFT_LOG_NOTICE, "rejected a request from %s: %s",
              peer->who.name, weft_last_error());
    reject_message(peer, msg_id_of(decoded));
}

/* Whatever becomes of the request, its msg_id is used up, so that later ones go on. */
static int take_turn(struct peer *peer, const struct decoded *decoded, bool kept)
{
    int status = WEFT_OK;

    if (decoded->type->orphan)
        refuse_orphan(peer, decoded);
    else if (decoded->type->declared->packet_class == WEFT_PACKET_ATOMIC)
        status = receive_request(peer, decoded);
    else if (decoded->headers.packet.type != TYPE_ABANDON)
        status = match_arrival(peer, decoded, kept);
    if (status == WEFT_OK)
        peer->session.expected_msg_id++;
    return status;
}

static void replay(struct peer *peer, struct weft_message *message)
{
    struct reader reader = {message};
    struct decoded decoded;
    int status;

    message_forget_id(message);
    status = message_read(&reader, &decoded);
    if (!status)
        status = take_turn(peer, &decoded, true);
    while (!status && !(status = message_read(&reader, &decoded)))
        status = carry_on(peer, &decoded, true);
    if (status != WEFT_ERR_NOT_FOUND) {
        status = status == WEFT_ERR_AGAIN ? WEFT_ERR_NO_MEMORY : status;
        peer_lose(peer, weft_fail(status, "one of its messages could not be kept"), 0);
    }
    message_close(message);
}

static int take_packet(struct peer *peer, const struct decoded *decoded)
{
    int32_t ahead = (int32_t)(msg_id_of(decoded) - peer->session.expected_msg_id);
    struct weft_message *message;

    /* A fallback carries on an open message, and never opens one. */
    if (ahead < 0 || (decoded->headers.packet.flags & WIRE_CONTINUED))
        return carry_on(peer, decoded, false);
    if (ahead > 0)
        return keep_early(peer, decoded);

    int status = take_turn(peer, decoded, false);

    if (status || list_empty(&sender_of(peer)->early))
        return status;
    while ((message = message_by_id(peer, peer->session.expected_msg_id, AS_EARLY)))
        replay(peer, message);
    sender_refresh(peer);
    return WEFT_OK;
}

/* A sender gives its address only until it has our handshake, and no packet comes twice. Only the
 * segments of a message that has failed here can look the same. */
bool order_starts_over(struct peer *peer, const struct decoded *decoded)
{
    const struct packet_type *type = decoded->type;
    uint8_t packet_class = type->declared->packet_class;
    uint32_t msg_id = msg_id_of(decoded);

    if (!decoded->headers.raw_address || (decoded->headers.packet.flags & WIRE_CONTINUED) ||
        (packet_class != WEFT_PACKET_MESSAGE && packet_class != WEFT_PACKET_ATOMIC) ||
        (int32_t)(msg_id - peer->session.expected_msg_id) >= 0)
        return false;
    return !type_has(type, WEFT_FIELD_OFFSET) ||
           (!msg_id && !decoded->headers.field[WEFT_FIELD_OFFSET] &&
            !keyed_first(&matcher_of(peer)->open, id_key(peer, msg_id, BY_MSG_ID)) &&
            !message_by_id(peer, msg_id, BY_MSG_ID));
}

int order_receive(struct peer *peer, const struct decoded *decoded)
{
    int status = take_packet(peer, decoded);

    if (status == WEFT_OK && type_is_numbered(decoded->type))
        flow_count(peer, decoded->size);
    return status;
}

void sender_init(struct peer *peer)
{
    list_init(&sender_of(peer)->restrained);
    list_init(&sender_of(peer)->waiting);
    list_init(&sender_of(peer)->early);
    list_init(&sender_of(peer)->claimed);
}

void sender_refresh(struct peer *peer)
{
    peer->takes_plain = peer->session.heard_ever && list_empty(&sender_of(peer)->early) &&
                        peer->station->context->settings.plain;
}
