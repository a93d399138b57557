/* proto_longread: long messages that the receiver's hardware reads out of the sender's buffer. */
#include "pull.h"

/* The tagged form follows. Delivery complete needs no type: the EOR says as much. */
#define LONGREAD_RTM 128

static int send_request(struct weft_module *self, struct weft_op *op)
{
    struct weft_remote ranges[WEFT_MAX_REMOTE];
    int count = pull_offer(self, op, ranges);

    if (count < 0)
        return count;

    struct weft_outgoing out = {.type = LONGREAD_RTM + (op->flags & WEFT_TAGGED ? 1 : 0),
                                .own = {(uint64_t)count},
                                .extra = ranges,
                                .extra_length = (size_t)count * sizeof(*ranges)};
    int64_t sent = weft_op_send(op, &out);

    return sent < 0 ? (int)sent : WEFT_POSTED;
}

static int receive_request(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    return pull_fetch(self, op, packet, packet->own[0], 0);
}

// clang-format off
static const struct weft_packet_type types[] = {
    WEFT_MESSAGE_TYPES("LONGREAD_RTM", LONGREAD_RTM, 24, 0, receive_request,
        {"msg_id",          4, 4, WEFT_FIELD_MSG_ID},
        {"msg_length",      8, 8, WEFT_FIELD_LENGTH},
        {"send_id",        16, 4, WEFT_FIELD_SENDER_OP},
        {"read_iov_count", 20, 4, WEFT_FIELD_OWN}),
    {"EOR", EOR, 16, WEFT_PACKET_REPLY, 0, pull_receive_end, {
        {"send_id",         4, 4, WEFT_FIELD_RECEIVER_OP},
        {"recv_id",         8, 4, WEFT_FIELD_SENDER_OP},
        {"connid",         12, 4, WEFT_FIELD_CONNID}}},
    {"READ_NACK", READ_NACK, 16, WEFT_PACKET_REPLY, 0, pull_receive_nack, {
        {"send_id",         4, 4, WEFT_FIELD_RECEIVER_OP},
        {"recv_id",         8, 4, WEFT_FIELD_OWN},
        {"connid",         12, 4, WEFT_FIELD_CONNID}}},
    {0},
};
// clang-format on

static const struct weft_route routes[] = {
    {
        .name = "longread",
        .help = "The receiver's hardware reads the message out of the sender's buffer.",
        .kind = WEFT_SEND,
        .smallest = 1,
        .refused_traits = WEFT_TRAIT_LONG_VECTOR,
        .capabilities = WEFT_HW_READ,
        .features = 1 << WEFT_FEATURE_RDMA_READ,
        .priority = 50,
        .min_size = 1 << 20,
        .fallback = "longcts",
        .start = send_request,
    },
    {0},
};

static const struct weft_feature features[] = {
    {"rdma_read", WEFT_FEATURE_RDMA_READ, WEFT_HW_READ},
    {"read_nack", FEATURE_READ_NACK},
    {0},
};

static const struct weft_pull_service pull = {pull_offer, pull_fetch};
static const struct weft_pull_then_service pull_then = {pull_offer_then, pull_fetch_then};

static const struct weft_service services[] = {
    {WEFT_PULL_SERVICE, WEFT_PULL_VERSION, &pull},
    {WEFT_PULL_THEN_SERVICE, WEFT_PULL_THEN_VERSION, &pull_then},
    {0},
};

static const struct weft_protocol protocol =
    WEFT_PROTOCOL(.types = types, .routes = routes, .features = features);

WEFT_MODULE(.name = "proto_longread",
            .help = "Long messages, read by the receiver; offers the pull to other modules.",
            .wire_version = 1, .services = services, .protocol = &protocol)
