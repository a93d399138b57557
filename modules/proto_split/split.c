/* proto_split: a long message moved by both sides at once. Where hardware copies with the CPU, a
 * plain read leaves the sender's core idle; here it writes the second half meanwhile.
 *
 *   sender                              receiver
 *   SPLIT_RTM (my buffer)         ->
 *                                 <-    SPLIT_ASK (my buffer, your part)
 *   writes its part                     reads the rest
 *   SPLIT_WRITTEN (result)        ->
 *                                 <-    SPLIT_END (result of both)
 *
 * Nothing is in flight after SPLIT_END, so on a failure the fallback starts from the first byte. */
#include <string.h>
#include <weft/protocol.h>

enum {
    SPLIT_RTM, /* the tagged form follows */
    SPLIT_ASK = 2,
    SPLIT_WRITTEN,
    SPLIT_END,
};

#define FEATURE_RDMA_READ 0
#define FEATURE_RDMA_WRITE 5

/* Parts meet on a page boundary of the message. */
#define PART_UNIT 4096

/* One side's share of the work. */
struct side {
    uint64_t from, to;
    int status;
    bool moved;
    bool asked;   /* SPLIT_ASK has been sent or received, or is not needed */
    bool written; /* the same for SPLIT_WRITTEN */
};

/* Registers the local buffer and sends it behind these headers. */
static int send_buffer(struct weft_op *op, struct weft_outgoing out, uint32_t access)
{
    struct weft_remote ranges[WEFT_MAX_REMOTE];
    int count = weft_op_register(op, access, ranges);

    if (count < 0)
        return count;
    out.extra = ranges;
    out.extra_length = (size_t)count * sizeof(*ranges);
    return (int)weft_op_send(op, &out);
}

static int take_buffer(struct weft_op *op, const struct weft_packet *packet)
{
    if (packet->payload_length % sizeof(*op->remote) || packet->payload_length > sizeof(op->remote))
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer's buffer is not a list of ranges");
    memcpy(op->remote, packet->payload, packet->payload_length);
    op->remote_count = (uint8_t)(packet->payload_length / sizeof(*op->remote));
    return WEFT_OK;
}

/* Returns WEFT_DONE once the part has moved, or cannot for a reason that a fallback may mend. */
static int move_part(struct weft_op *op, struct side *side, enum weft_transfer_verb verb)
{
    int result = side->moved || side->from == side->to
                     ? WEFT_DONE
                     : weft_op_transfer(op, verb, side->from, side->to);

    if (result == WEFT_ERR_NO_REGISTRATION || result == WEFT_ERR_READ_DENIED ||
        result == WEFT_ERR_WRITE_DENIED)
        side->status = result;
    else if (result != WEFT_DONE)
        return result;
    side->moved = true;
    return WEFT_DONE;
}

static int send_result(struct weft_module *self, struct weft_op *op, unsigned type, int status)
{
    struct weft_outgoing out = {.type = weft_packet_number(self, type), .own = {(uint64_t)-status}};

    return (int)weft_op_send(op, &out);
}

static int result_in(const struct weft_packet *packet)
{
    if (!packet->own[0])
        return WEFT_OK;
    if (packet->own[0] == (uint64_t)-WEFT_ERR_NO_REGISTRATION)
        return weft_fail(WEFT_ERR_NO_REGISTRATION,
                         "the peer cannot register its buffer: raise its "
                         "memory.max_registrations or locked-memory limit");
    return weft_fail(packet->own[0] == (uint64_t)-WEFT_ERR_READ_DENIED ? WEFT_ERR_READ_DENIED
                                                                       : WEFT_ERR_WRITE_DENIED,
                     "one side may not reach into the other's memory; `weft info` there says why");
}

/* ---- The sender ---- */

static int drive_sender(struct weft_module *self, struct weft_op *op)
{
    struct side *sender = weft_op_state(op, drive_sender);

    if (!sender->asked || sender->written)
        return WEFT_POSTED;

    int result = move_part(op, sender, WEFT_TRANSFER_WRITE);

    if (result != WEFT_DONE || (result = send_result(self, op, SPLIT_WRITTEN, sender->status)))
        return result;
    sender->written = true;
    return WEFT_POSTED;
}

static int send_request(struct weft_module *self, struct weft_op *op)
{
    struct weft_outgoing out = {
        .type = weft_packet_number(self, SPLIT_RTM + (op->flags & WEFT_TAGGED ? 1 : 0))};
    int status = send_buffer(op, out, WEFT_REMOTE_READABLE);

    if (status)
        return status;
    weft_op_drive(op, self, drive_sender);
    return WEFT_POSTED;
}

static int receive_ask(struct weft_module *self, struct weft_op *op,
                       const struct weft_packet *packet)
{
    struct side *sender = weft_op_state(op, drive_sender);

    if (!sender || sender->asked)
        return WEFT_STRAY;
    if (packet->own[0] > packet->own[1] || packet->own[1] > op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer asked for bytes outside the message");
    *sender = (struct side){.from = packet->own[0], .to = packet->own[1], .asked = true};

    int status = take_buffer(op, packet);

    return status ? status : drive_sender(self, op);
}

static int receive_end(struct weft_module *self, struct weft_op *op,
                       const struct weft_packet *packet)
{
    struct side *sender = weft_op_state(op, drive_sender);

    return sender && sender->asked == sender->written ? result_in(packet) : WEFT_STRAY;
}

/* ---- The receiver ---- */

/* A buffer that cannot be opened to the sender is read whole, if it can be read at all. */
static int ask_for_part(struct weft_module *self, struct weft_op *op, struct side *receiver)
{
    uint64_t middle = receiver->to / 2 / PART_UNIT * PART_UNIT;
    struct weft_outgoing out = {.type = weft_packet_number(self, SPLIT_ASK),
                                .own = {middle, receiver->to}};
    int status = send_buffer(op, out, WEFT_REMOTE_WRITABLE);

    if (status == WEFT_ERR_NO_REGISTRATION || status == WEFT_ERR_UNSUPPORTED)
        receiver->written = true;
    else if (status)
        return status;
    else
        receiver->to = middle;
    receiver->asked = true;
    return WEFT_OK;
}

static int drive_receiver(struct weft_module *self, struct weft_op *op)
{
    struct side *receiver = weft_op_state(op, drive_receiver);
    int result = receiver->asked ? WEFT_OK : ask_for_part(self, op, receiver);

    if (result || (result = move_part(op, receiver, WEFT_TRANSFER_READ)) != WEFT_DONE)
        return result;
    if (!receiver->written)
        return WEFT_POSTED;
    result = send_result(self, op, SPLIT_END, receiver->status);
    if (result)
        return result;
    return receiver->status ? WEFT_HANDED_BACK : WEFT_DONE;
}

static int receive_request(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    if (op->done || weft_op_state(op, drive_receiver))
        return WEFT_STRAY;

    struct side *receiver = weft_op_drive(op, self, drive_receiver);
    int status = take_buffer(op, packet);

    receiver->to = op->capacity < op->length ? op->capacity : op->length;
    return status ? status : drive_receiver(self, op);
}

static int receive_written(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    struct side *receiver = weft_op_state(op, drive_receiver);

    if (!receiver || !receiver->asked || receiver->written)
        return WEFT_STRAY;
    receiver->written = true;
    if (!receiver->status)
        receiver->status = result_in(packet);
    return drive_receiver(self, op);
}

// clang-format off
#define REPLY_FIELDS                                    \
        {"op_id",       4, 4, WEFT_FIELD_RECEIVER_OP}, \
        {"connid",      8, 4, WEFT_FIELD_CONNID}

static const struct weft_packet_type types[] = {
    WEFT_MESSAGE_TYPES("SPLIT_RTM", 0, 24, 0, receive_request,
        {"msg_id",      4, 4, WEFT_FIELD_MSG_ID},
        {"msg_length",  8, 8, WEFT_FIELD_LENGTH},
        {"send_id",    16, 4, WEFT_FIELD_SENDER_OP}),
    {"SPLIT_ASK", 0, 32, WEFT_PACKET_REPLY, 0, receive_ask, {REPLY_FIELDS,
        {"recv_id",    12, 4, WEFT_FIELD_SENDER_OP},
        {"from",       16, 8, WEFT_FIELD_OWN},
        {"to",         24, 8, WEFT_FIELD_OWN}}},
    {"SPLIT_WRITTEN", 0, 16, WEFT_PACKET_REPLY, 0, receive_written, {REPLY_FIELDS,
        {"error",      12, 4, WEFT_FIELD_OWN}}},
    {"SPLIT_END", 0, 16, WEFT_PACKET_REPLY, 0, receive_end, {REPLY_FIELDS,
        {"error",      12, 4, WEFT_FIELD_OWN}}},
    {0},
};
// clang-format on

static const struct weft_route routes[] = {
    {
        .name = "split",
        .help = "The receiver reads one half of the message while the sender writes the other.",
        .kind = WEFT_SEND,
        .smallest = 1,
        .refused_traits = WEFT_TRAIT_LONG_VECTOR,
        .capabilities = WEFT_HW_READ | WEFT_HW_WRITE,
        .features = 1 << FEATURE_RDMA_READ | 1 << FEATURE_RDMA_WRITE,
        .priority = 5,
        .min_size = 64 << 10,
        .fallback = "longcts",
        .start = send_request,
    },
    {0},
};

static const struct weft_feature features[] = {
    {"rdma_read", FEATURE_RDMA_READ, WEFT_HW_READ},
    {"rdma_write", FEATURE_RDMA_WRITE, WEFT_HW_WRITE},
    {0},
};

static const struct weft_protocol protocol =
    WEFT_PROTOCOL(.types = types, .routes = routes, .features = features);

WEFT_MODULE(.name = "proto_split",
            .help = "Long messages between Weft peers, copied by both cores at once.",
            .wire_version = 1, .protocol = &protocol)
