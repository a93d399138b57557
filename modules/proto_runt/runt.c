/* proto_runt: a long read whose first bytes, the runt, travel in packets while the receiver's read
 * is still on its way. A peer's word counts its runt bytes in flight; route_word holds the
 * operation's own share, plus one. */
#include <weft/pull.h>

/* The tagged form follows. */
#define RUNTREAD_RTM 145
#define FEATURE_RUNT 4

static int choose_runt(struct weft_module *self, struct weft_op *op)
{
    uint64_t *in_flight = weft_op_peer_word(op, self);

    if (!in_flight)
        return WEFT_ERR_NO_MEMORY;

    /* With the budget used up the runt is empty: waiting for it could hold up a later tag. */
    uint64_t left = (uintptr_t)self->state - *in_flight;
    uint64_t runt = op->length < left ? op->length : left;

    *in_flight += runt;
    op->route_word = runt + 1;
    return WEFT_OK;
}

static void return_budget(struct weft_module *self, struct weft_op *op)
{
    if (op->route_word)
        *weft_op_peer_word(op, self) -= op->route_word - 1;
}

static int send_runt(struct weft_module *self, struct weft_op *op)
{
    struct weft_module *provider;
    const struct weft_pull_service *pull =
        weft_op_service(op, WEFT_PULL_SERVICE, WEFT_PULL_VERSION, &provider);
    struct weft_remote ranges[WEFT_MAX_REMOTE];
    int count = pull ? pull->offer(provider, op, ranges) : WEFT_ERR_UNSUPPORTED;
    int status = count < 0 || op->route_word ? WEFT_OK : choose_runt(self, op);

    if (count < 0 || status)
        return status ? status : count;

    uint64_t runt = op->route_word - 1;
    struct weft_outgoing out = {.type = RUNTREAD_RTM + (op->flags & WEFT_TAGGED ? 1 : 0),
                                .own = {(uint64_t)count, runt},
                                .extra = ranges,
                                .extra_length = (size_t)count * sizeof(*ranges),
                                .burst_end = runt};

    do {
        out.offset = op->done;
        out.length = runt - op->done;

        int64_t sent = weft_op_send(op, &out);

        if (sent < 0)
            return (int)sent;
        op->done += (uint64_t)sent;
    } while (op->done < runt);
    /* With nothing left to read, no answer comes. */
    return runt == op->length ? WEFT_DONE : WEFT_POSTED;
}

static int receive_runt(struct weft_module *self, struct weft_op *op,
                        const struct weft_packet *packet)
{
    struct weft_module *provider;
    const struct weft_pull_service *pull =
        weft_op_service(op, WEFT_PULL_SERVICE, WEFT_PULL_VERSION, &provider);

    return pull ? pull->fetch(provider, op, packet, packet->own[0], packet->own[1])
                : WEFT_ERR_REJECTED;
}

// clang-format off
static const struct weft_packet_type types[] = {
    WEFT_MESSAGE_TYPES("RUNTREAD_RTM", RUNTREAD_RTM, 40, 0, receive_runt,
        {"msg_id",          4, 4, WEFT_FIELD_MSG_ID},
        {"msg_length",      8, 8, WEFT_FIELD_LENGTH},
        {"send_id",        16, 4, WEFT_FIELD_SENDER_OP},
        {"read_iov_count", 20, 4, WEFT_FIELD_OWN},
        {"seg_offset",     24, 8, WEFT_FIELD_OFFSET},
        {"runt_length",    32, 8, WEFT_FIELD_OWN}),
    {0},
};
// clang-format on

static const struct weft_route routes[] = {
    {
        .name = "runt",
        .help = "The first bytes in packets, the rest read by the receiver: hides a round trip.",
        .kind = WEFT_SEND,
        .smallest = 1,
        /* The receiver may answer before the last packet has come. */
        .refused_traits = WEFT_TRAIT_DELIVERY | WEFT_TRAIT_LONG_VECTOR,
        .capabilities = WEFT_HW_READ,
        .features = 1 << WEFT_FEATURE_RDMA_READ | 1 << FEATURE_RUNT,
        .service = WEFT_PULL_SERVICE,
        .priority = 45,
        .min_size = 1 << 20,
        .fallback = "longcts",
        .start = send_runt,
        .end = return_budget,
    },
    {0},
};

static const struct weft_feature features[] = {
    {"runt", FEATURE_RUNT},
    {0},
};

static const struct weft_option options[] = {
    {"budget", WEFT_OPTION_SIZE, "256K", "Runt bytes in flight to one peer.", .max = 1 << 30},
    {0},
};

static int start(struct weft_module *self)
{
    self->state = (void *)(uintptr_t)weft_option_number(self, "budget");
    return WEFT_OK;
}

static const struct weft_protocol protocol =
    WEFT_PROTOCOL(.types = types, .routes = routes, .features = features);

WEFT_MODULE(.name = "proto_runt",
            .help = "Long messages whose first bytes do not wait for the read.", .wire_version = 1,
            .options = options, .start = start, .protocol = &protocol)
