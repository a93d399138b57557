/* Giving an arrived packet to its operation, or opening the one that it asks for. */
#include "op.h"

void send_receipt(struct peer *peer, uint32_t remote_id, uint32_t msg_id)
{
    struct headers headers = {.packet.type = TYPE_RECEIPT};

    headers.field[WEFT_FIELD_RECEIVER_OP] = remote_id;
    headers.field[WEFT_FIELD_MSG_ID] = msg_id;
    outbox_control(peer, &headers, NULL, 0);
}

static int answer_announcement(struct op *op)
{
    struct headers headers = {.packet.type = TYPE_MATCHED};

    headers.field[WEFT_FIELD_RECEIVER_OP] = op->remote_id;
    if (!(op->marks & OP_ORPHANED))
        outbox_control(op->peer, &headers, NULL, 0);
    return WEFT_POSTED;
}

int op_store_whole(struct op *op, const void *bytes, size_t length)
{
    uint64_t stored_bytes = op->owner->stored_bytes;
    int status = weft_op_store(&op->public, 0, bytes, length);

    /* It is no sign of bulk traffic, whether or not it came as a plain message. */
    op->owner->stored_bytes = stored_bytes;
    return status;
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
    return op_store_whole(op, packet->payload, packet->payload_length);
}

static void note_sender(struct op *op, const struct decoded *decoded)
{
    if (type_has(decoded->type, WEFT_FIELD_SENDER_OP)) {
        op->remote_id = (uint32_t)decoded->headers.field[WEFT_FIELD_SENDER_OP];
        op->marks |= OP_HAS_REMOTE_ID;
    }
    if ((decoded->type->declared->flags & WEFT_PACKET_RECEIPT) && !wire_on_arrival(decoded))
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
    if (result == WEFT_DONE && (op->marks & OP_TRANSFERRING) && !op->public.incoming)
        op->marks = (op->marks | OP_CONFIRMED) & ~(uint32_t)OP_STRANDED;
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
    struct op *op = op_open(operations_of(peer), peer, kind, true, flags, NULL);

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

void receive_reply(struct peer *peer, const struct decoded *decoded)
{
    const uint64_t *field = decoded->headers.field;
    struct op *op = op_find(peer, (uint32_t)field[WEFT_FIELD_RECEIVER_OP]);
    uint8_t number = decoded->headers.packet.type;

    if (op && number == TYPE_RECEIPT && (op->marks & OP_AWAITS_RECEIPT)) {
        op->marks &= ~(uint32_t)(OP_AWAITS_RECEIPT | OP_STRANDED);
        op_settle(op);
    } else if (op && number == TYPE_RECEIPT && (op->marks & OP_ON_ARRIVAL) && op->awaited) {
        op->awaited--;
        op_settle(op);
    } else if (op && number == TYPE_MATCHED) {
        send_matched(op);
    } else if (op && decoded->type->module) {
        receive_deliver(op, decoded);
    } else if (!(decoded->type->declared->flags & WEFT_PACKET_MAY_BE_LATE)) {
        peer->station->stats->dropped_packets++;
        /* Its operation failed before the peer's had a name to be told by. */
        if (!op && type_has(decoded->type, WEFT_FIELD_SENDER_OP))
            reject_op(peer, (uint32_t)field[WEFT_FIELD_SENDER_OP],
                      weft_fail(WEFT_ERR_CANCELED, "the operation has ended there"));
    }
}
