/* proto_eager: messages that leave without asking, in one packet or in several. */
#include <weft/protocol.h>

/* Each type is followed by its tagged form. */
enum {
    EAGER_RTM = 64,
    MEDIUM_RTM = 66,
    DC_EAGER_RTM = 133,
    DC_MEDIUM_RTM = 135,
};

static uint8_t type_for(const struct weft_op *op, uint8_t plain, uint8_t with_receipt)
{
    return (op->flags & WEFT_DELIVERY ? with_receipt : plain) + (op->flags & WEFT_TAGGED ? 1 : 0);
}

static int send_whole(struct weft_module *self, struct weft_op *op)
{
    struct weft_outgoing out = {.type = type_for(op, EAGER_RTM, DC_EAGER_RTM),
                                .length = op->length};
    int64_t sent = weft_op_send(op, &out);

    return sent < 0 ? (int)sent : WEFT_DONE;
}

static int send_segments(struct weft_module *self, struct weft_op *op)
{
    struct weft_outgoing out = {.type = type_for(op, MEDIUM_RTM, DC_MEDIUM_RTM),
                                .burst_end = op->length};
    uint64_t room = weft_op_room(op, out.type);
    uint64_t count = (op->length + room - 1) / room;
    /* Equal segments keep both sides' copies in step; whole cache lines keep them fast. */
    uint64_t segment = ((op->length + count - 1) / count + 63) / 64 * 64;

    while (op->done < op->length) {
        out.offset = op->done;
        out.length = op->length - op->done < segment ? op->length - op->done : segment;

        int64_t sent = weft_op_send(op, &out);

        if (sent < 0)
            return (int)sent;
        op->done += (uint64_t)sent;
    }
    return WEFT_DONE;
}

static int receive_segment(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    int status = weft_op_store(op, packet->offset, packet->payload, packet->payload_length);

    if (status)
        return status;
    return op->done == op->length ? WEFT_DONE : WEFT_POSTED;
}

// clang-format off
static const struct weft_packet_type types[] = {
    WEFT_MESSAGE_TYPES("EAGER_RTM", EAGER_RTM, 8, 0, NULL,
        {"msg_id",      4, 4, WEFT_FIELD_MSG_ID}),
    WEFT_MESSAGE_TYPES("DC_EAGER_RTM", DC_EAGER_RTM, 16, WEFT_PACKET_RECEIPT, NULL,
        {"msg_id",      4, 4, WEFT_FIELD_MSG_ID},
        {"send_id",     8, 4, WEFT_FIELD_SENDER_OP}),
    WEFT_MESSAGE_TYPES("MEDIUM_RTM", MEDIUM_RTM, 24, 0, receive_segment,
        {"msg_id",      4, 4, WEFT_FIELD_MSG_ID},
        {"msg_length",  8, 8, WEFT_FIELD_LENGTH},
        {"seg_offset", 16, 8, WEFT_FIELD_OFFSET}),
    WEFT_MESSAGE_TYPES("DC_MEDIUM_RTM", DC_MEDIUM_RTM, 32, WEFT_PACKET_RECEIPT, receive_segment,
        {"msg_id",      4, 4, WEFT_FIELD_MSG_ID},
        {"send_id",     8, 4, WEFT_FIELD_SENDER_OP},
        {"msg_length", 16, 8, WEFT_FIELD_LENGTH},
        {"seg_offset", 24, 8, WEFT_FIELD_OFFSET}),
    {0},
};
// clang-format on

static const struct weft_route routes[] = {
    {
        .name = "eager",
        .help = "The whole message in one packet.",
        .kind = WEFT_SEND,
        .flags = WEFT_ROUTE_ONE_PACKET,
        .priority = 70,
        .start = send_whole,
        .plain_types = {EAGER_RTM, EAGER_RTM + 1},
    },
    {
        .name = "medium",
        .help = "The message in several packets, without waiting for the receiver.",
        .kind = WEFT_SEND,
        .flags = WEFT_ROUTE_RESUMES_WITH_WEFT,
        .smallest = 1,
        .priority = 40,
        .max_size = 64 << 10,
        .start = send_segments,
    },
    {0},
};

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_eager", .help = "Short and medium messages, sent at once.",
            .wire_version = 1, .protocol = &protocol)
