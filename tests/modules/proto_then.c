/* A message that is pulled, and that both sides go on with afterwards: the sender sends one more
 * packet, and the receiver completes only when it has that. */
#include <weft/pull.h>

enum {
    OFFER,
    OFFER_TAGGED,
    READ,
    FAREWELL,
};

static int say(struct weft_module *self, struct weft_op *op, unsigned type)
{
    return (int)weft_op_send(op, &(struct weft_outgoing){.type = weft_packet_number(self, type)});
}

/* route_word has a bit for each of two things, which may come in either order. */
static int say_farewell_if_second(struct weft_module *self, struct weft_op *op)
{
    if (op->route_word != 3)
        return WEFT_POSTED;
    weft_log(self, WEFT_LOG_ERROR, "the sender goes on");
    return say(self, op, FAREWELL);
}

static int after_offer(struct weft_module *self, struct weft_op *op)
{
    op->route_word |= 1;
    return say_farewell_if_second(self, op);
}

static int receive_read(struct weft_module *self, struct weft_op *op,
                        const struct weft_packet *packet)
{
    op->route_word |= 2;
    return say_farewell_if_second(self, op);
}

static int after_fetch(struct weft_module *self, struct weft_op *op)
{
    int status = say(self, op, READ);

    return status ? status : WEFT_POSTED;
}

static int receive_farewell(struct weft_module *self, struct weft_op *op,
                            const struct weft_packet *packet)
{
    return weft_op_state(op, after_fetch) ? WEFT_DONE : WEFT_STRAY;
}

static int send_offer(struct weft_module *self, struct weft_op *op)
{
    struct weft_module *provider;
    struct weft_remote ranges[WEFT_MAX_REMOTE];
    const struct weft_pull_then_service *pull =
        weft_op_service(op, WEFT_PULL_THEN_SERVICE, WEFT_PULL_THEN_VERSION, &provider);
    int count = pull->offer(provider, op, ranges, (struct weft_continuation){self, after_offer});

    if (count < 0)
        return count;

    struct weft_outgoing out = {
        .type = weft_packet_number(self, op->flags & WEFT_TAGGED ? OFFER_TAGGED : OFFER),
        .own = {(uint64_t)count},
        .extra = ranges,
        .extra_length = (size_t)count * sizeof(*ranges)};
    int64_t sent = weft_op_send(op, &out);

    return sent < 0 ? (int)sent : WEFT_POSTED;
}

static int receive_offer(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    struct weft_module *provider;
    const struct weft_pull_then_service *pull =
        weft_op_service(op, WEFT_PULL_THEN_SERVICE, WEFT_PULL_THEN_VERSION, &provider);

    return pull->fetch(provider, op, packet, packet->own[0], 0,
                       (struct weft_continuation){self, after_fetch});
}

// clang-format off
static const struct weft_packet_type types[] = {
    WEFT_MESSAGE_TYPES("THEN_OFFER", 0, 24, 0, receive_offer,
        {"msg_id",   4, 4, WEFT_FIELD_MSG_ID},
        {"length",   8, 8, WEFT_FIELD_LENGTH},
        {"send_id", 16, 4, WEFT_FIELD_SENDER_OP},
        {"ranges",  20, 4, WEFT_FIELD_OWN}),
    {"THEN_READ", 0, 12, WEFT_PACKET_REPLY, 0, receive_read, {
        {"send_id",  4, 4, WEFT_FIELD_RECEIVER_OP},
        {"recv_id",  8, 4, WEFT_FIELD_SENDER_OP}}},
    {"THEN_FAREWELL", 0, 8, WEFT_PACKET_REPLY, 0, receive_farewell, {
        {"recv_id",  4, 4, WEFT_FIELD_RECEIVER_OP}}},
    {0},
};
// clang-format on

static const struct weft_route routes[] = {
    {
        .name = "then",
        .help = "A pull, and then one packet each way",
        .kind = WEFT_SEND,
        .smallest = 1,
        .refused_traits = WEFT_TRAIT_LONG_VECTOR,
        .capabilities = WEFT_HW_READ,
        .service = WEFT_PULL_SERVICE,
        .priority = 100,
        .min_size = 64 << 10,
        .fallback = "longcts",
        .start = send_offer,
    },
    {0},
};

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_then", .help = "Goes on after a pull", .wire_version = 1,
            .protocol = &protocol)
