/* Where every packet comes in: it is checked, and given to its operation or to the core. */
#include "base/bytes.h"
#include "match.h"

static int answer_announcement(struct op *op)
{
    struct headers headers = {.packet.type = TYPE_MATCHED};

    headers.field[WEFT_FIELD_RECEIVER_OP] = op->remote_id;
    if (!(op->marks & OP_ORPHANED))
        outbox_control(op->peer, &headers, NULL, 0);
    return WEFT_POSTED;
}

static int run_step(struct op *op, const struct decoded *decoded)
{
    const struct packet_type *type = decoded->type;
    const struct weft_packet *packet = &decoded->headers.packet;

    if (type->declared->packet_class == WEFT_PACKET_MESSAGE &&
        decoded->headers.field[WEFT_FIELD_LENGTH] != op->public.length)
        return weft_fail(WEFT_ERR_PROTOCOL, "its packets disagree about its length");
    if (type->orphan)
        return weft_fail(WEFT_ERR_REJECTED,
                         "no module in the target's weft.protocols takes writes");
    if (!type->module)
        return answer_announcement(op);
    if (type->declared->receive)
        return type->declared->receive(type->module, &op->public, packet);
    return weft_op_store(&op->public, 0, packet->payload, packet->payload_length);
}

static void note_sender(struct op *op, const struct decoded *decoded)
{
    if (type_has(decoded->type, WEFT_FIELD_SENDER_OP)) {
        op->remote_id = (uint32_t)decoded->headers.field[WEFT_FIELD_SENDER_OP];
        op->marks |= OP_HAS_REMOTE_ID;
    }
    if (decoded->type->declared->flags & WEFT_PACKET_RECEIPT)
        op->marks |= OP_SENDS_RECEIPT;
}

void receive_deliver(struct op *op, const struct decoded *decoded)
{
    uint32_t remote_id = op->remote_id;
    uint32_t marks = op->marks;
    int result = WEFT_STRAY;

    if (!(op->marks & OP_FINISHED)) {
        note_sender(op, decoded);
        result = run_step(op, decoded);
    }
    if (result == WEFT_STRAY) {
        op->remote_id = remote_id;
        op->marks = marks;
        /* No other packet will come for a request that its own first packet did not fit. */
        if (decoded->type->declared->packet_class >= WEFT_PACKET_WRITE)
            result = weft_fail(WEFT_ERR_PROTOCOL, "the request is malformed");
    }
    op_advance(op, result);
}

int receive_request(struct peer *peer, const struct decoded *decoded)
{
    static const uint32_t kinds[] = {[WEFT_PACKET_WRITE] = WEFT_WRITE,
                                     [WEFT_PACKET_READ] = WEFT_READ,
                                     [WEFT_PACKET_ATOMIC] = WEFT_ATOMIC};
    static const uint32_t rights[] = {
        [WEFT_WRITE] = WEFT_REMOTE_WRITABLE, [WEFT_READ] = WEFT_REMOTE_READABLE, [WEFT_ATOMIC] = 0};
    const struct headers *headers = &decoded->headers;
    uint32_t kind = kinds[decoded->type->declared->packet_class];
    size_t count = headers->field[WEFT_FIELD_REMOTE_COUNT];

    if (headers->packet.type == TYPE_EMPTY_WRITE && !count)
        return WEFT_OK;

    uint32_t flags = kind == WEFT_WRITE && (headers->packet.flags & WIRE_DATA) ? WEFT_DATA : 0;
    struct op *op = op_open(peer->ep, peer, kind, true, flags, NULL);

    if (!op)
        return WEFT_ERR_AGAIN;
    op_activate(op);
    peer_owe(peer);
    op->data = headers->data;
    op->msg_id = (uint32_t)headers->field[WEFT_FIELD_MSG_ID];
    note_sender(op, decoded);

    int status = op_expose(op, headers->remote, count, rights[kind]);

    if (status)
        op_fail(op, status);
    else
        receive_deliver(op, decoded);
    return WEFT_OK;
}

static void receive_reply(struct peer *peer, const struct decoded *decoded)
{
    const uint64_t *field = decoded->headers.field;
    struct op *op = op_find(peer, (uint32_t)field[WEFT_FIELD_RECEIVER_OP]);
    uint8_t number = decoded->headers.packet.type;

    if (op && number == TYPE_RECEIPT && (op->marks & OP_AWAITS_RECEIPT)) {
        op->marks &= ~(uint32_t)(OP_AWAITS_RECEIPT | OP_STRANDED);
        op_settle(op);
    } else if (op && number == TYPE_MATCHED) {
        send_matched(op);
    } else if (op && decoded->type->module) {
        receive_deliver(op, decoded);
    } else {
        peer->ep->stats->dropped_packets++;
        /* Its operation failed before the peer's had a name to be told by. */
        if (!op && type_has(decoded->type, WEFT_FIELD_SENDER_OP))
            reject_op(peer, (uint32_t)field[WEFT_FIELD_SENDER_OP],
                      weft_fail(WEFT_ERR_CANCELED, "the operation has ended there"));
    }
}

static void receive_throttle(struct peer *peer, uint32_t turn)
{
    if ((int32_t)(turn - peer->session.their_turn) > 0)
        peer->session.their_turn = turn;
    peer_refresh(peer);
}

static int dispatch(struct link *link, const struct decoded *decoded)
{
    struct peer *peer = link->peer;
    uint8_t packet_class = decoded->type->declared->packet_class;
    uint8_t number = decoded->headers.packet.type;

    if (packet_class == WEFT_PACKET_MESSAGE || packet_class == WEFT_PACKET_ATOMIC ||
        number == TYPE_ABANDON)
        return order_receive(peer, decoded);
    if (packet_class != WEFT_PACKET_REPLY)
        return receive_request(peer, decoded);

    if (number == TYPE_HANDSHAKE)
        handshake_receive(peer, link_port(link), decoded);
    else if (number == TYPE_ROSTER)
        roster_receive(peer, decoded);
    else if (number == TYPE_REJECT)
        reject_receive(peer, decoded);
    else if (number == TYPE_THROTTLE)
        receive_throttle(peer, (uint32_t)decoded->headers.packet.own[0]);
    else
        receive_reply(peer, decoded);
    return WEFT_OK;
}

int receive_packet(struct link *link, const uint8_t *bytes, size_t size)
{
    struct peer *peer = link->peer;
    struct weft_ep *ep = peer->ep;
    struct decoded decoded;
    const char *fault = wire_decode(ep->plan->types, bytes, size, size, &decoded);

    if (peer->state == PEER_FAILED)
        return WEFT_OK;
    if (unlikely(ep->trace))
        outbox_trace(peer, link_port(link), false, bytes, size, size);
    if (fault) {
        ep->stats->dropped_packets++;
        log_write(ep->context->log, WEFT_LOG_NOTICE,
                  "dropped a packet from %s: type %u, %zu bytes, %s", peer->who.name,
                  size ? bytes[0] : 0, size, fault);
        return WEFT_OK;
    }
    if (!peer->session.heard_ever)
        handshake_on_first_packet(peer);

    int status = dispatch(link, &decoded);

    /* A refused packet is offered again and again, which says nothing about its sender. */
    peer->heard |= status == WEFT_OK;
    return status;
}
