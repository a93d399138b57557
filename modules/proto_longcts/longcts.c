/* proto_longcts: long messages as a stream that the receiver paces. */
#include "stream.h"

/* Each type is followed by its tagged form. */
enum {
    LONGCTS_RTM = 68,
    DC_LONGCTS_RTM = 137,
};

/* No receiver reads it, but libfabric sends this value. */
#define CREDIT_REQUEST 32

static int send_request(struct weft_module *self, struct weft_op *op)
{
    struct weft_outgoing out = {
        .type = (op->flags & WEFT_DELIVERY ? DC_LONGCTS_RTM : LONGCTS_RTM) +
                (op->flags & WEFT_TAGGED ? 1 : 0),
        /* At least one byte is left for the stream, so that a grant always comes. */
        .length = op->resumed ? 0 : op->length - 1,
        .own = {CREDIT_REQUEST},
    };
    int64_t sent = weft_op_send(op, &out);

    if (sent < 0)
        return (int)sent;
    op->done += (uint64_t)sent;
    return stream_source(self, op, 0);
}

static int receive_request(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    if (stream_is_sink(op))
        return WEFT_STRAY;

    int status = weft_op_store(op, 0, packet->payload, packet->payload_length);

    return status ? status : stream_sink(self, op, 0);
}

// clang-format off
#define REQUEST_FIELDS                                  \
        {"msg_id",          4, 4, WEFT_FIELD_MSG_ID},    \
        {"msg_length",      8, 8, WEFT_FIELD_LENGTH},    \
        {"send_id",        16, 4, WEFT_FIELD_SENDER_OP}, \
        {"credit_request", 20, 4, WEFT_FIELD_OWN}

static const struct weft_packet_type types[] = {
    WEFT_MESSAGE_TYPES("LONGCTS_RTM", LONGCTS_RTM, 24, 0, receive_request, REQUEST_FIELDS),
    WEFT_MESSAGE_TYPES("DC_LONGCTS_RTM", DC_LONGCTS_RTM, 24, WEFT_PACKET_RECEIPT, receive_request,
        REQUEST_FIELDS),
    {"CTS", CTS, 24, WEFT_PACKET_REPLY, 0, stream_receive_grant, {
        {"connid",          4, 4, WEFT_FIELD_CONNID},
        {"send_id",         8, 4, WEFT_FIELD_RECEIVER_OP},
        {"recv_id",        12, 4, WEFT_FIELD_SENDER_OP},
        {"recv_length",    16, 8, WEFT_FIELD_OWN}}},
    {"CTSDATA", CTSDATA, 24, WEFT_PACKET_REPLY, WEFT_PACKET_CONNID_TAIL, stream_deliver, {
        {"recv_id",         4, 4, WEFT_FIELD_RECEIVER_OP},
        {"seg_length",      8, 8, WEFT_FIELD_PAYLOAD_LENGTH},
        {"seg_offset",     16, 8, WEFT_FIELD_OFFSET}}},
    {0},
};
// clang-format on

static const struct weft_route routes[] = {
    {
        .name = "longcts",
        .help = "The message as a stream of packets, as the receiver grants room. Works anywhere.",
        .kind = WEFT_SEND,
        .flags = WEFT_ROUTE_RESUMES,
        .smallest = 1,
        .priority = 10,
        .start = send_request,
    },
    {0},
};

static const struct weft_option options[] = {
    {"window", WEFT_OPTION_NUMBER, "32", "Packets that a receiver grants at a time.", .min = 2,
     .max = 65536},
    {0},
};

static const struct weft_stream_service stream = {stream_source, stream_sink, stream_deliver,
                                                  stream_window};
static const struct weft_stream_then_service stream_then = {stream_source_then, stream_sink_then};

static const struct weft_service services[] = {
    {WEFT_STREAM_SERVICE, WEFT_STREAM_VERSION, &stream},
    {WEFT_STREAM_THEN_SERVICE, WEFT_STREAM_THEN_VERSION, &stream_then},
    {0},
};

static int start(struct weft_module *self)
{
    self->state = (void *)(uintptr_t)weft_option_number(self, "window");
    return WEFT_OK;
}

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_longcts",
            .help = "Long messages, paced by the receiver; offers the stream to other modules.",
            .wire_version = 1, .options = options, .services = services, .start = start,
            .protocol = &protocol)
