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
 * Nothing is in flight after SPLIT_END, so on a failure the fallback starts from the first byte.
 *
 * A sender that is computing does not write, so where both sides can, its help is OPTIONAL. It then
 * writes a piece at a time from the end of the message, and reports before and after each. A
 * receiver that has read its own part and knows of no piece under way withdraws its buffer from
 * the sender, and reads what is left. */
#include <string.h>
#include <weft/protocol.h>

enum {
    SPLIT_RTM, /* the tagged form follows */
    SPLIT_ASK = 2,
    SPLIT_WRITTEN,
    SPLIT_END,
};

/* Packet flags. */
enum {
    OPTIONAL = 0x80, /* an RTM offers it, an ASK accepts it, and each WRITTEN then repeats it */
    REPORT = 0x100,  /* a WRITTEN that holds a step instead of a result */
};

#define FEATURE_RDMA_READ 0
#define FEATURE_RDMA_WRITE 5

#define PART_UNIT 4096        /* parts meet on a page boundary of the message */
#define PIECE_SIZE (2u << 20) /* what shared memory writes within one call */
#define PIECE_PATIENCE_NS 5000000
#define WITHDRAW_RETRY_NS 100000

/* The word for a peer. */
#define OPEN_BYTES ((UINT64_C(1) << 48) - 1) /* of the messages to it */
#define TOLD_OF_DENIAL (UINT64_C(1) << 48)
#define HEARD_SHIFT 56 /* the top counts the packets from its senders */

/* The bytes that the sender is asked to write. */
struct part {
    uint64_t from, to;
    uint32_t step; /* two for each piece that is written, and one for a piece under way */
    bool optional;
};

static uint64_t unwritten_end(const struct part *part, uint32_t pieces)
{
    uint64_t written = (uint64_t)pieces * PIECE_SIZE;

    return written < part->to - part->from ? part->to - written : part->from;
}

/* Whether a write that comes after weft_op_withdraw() just fails, and harms no link. */
static bool can_be_refused(const struct weft_op *op)
{
    return (weft_op_capabilities(op) & (WEFT_HW_HANDS_OVER | WEFT_HW_PINS_MEMORY)) ==
           WEFT_HW_HANDS_OVER;
}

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

static int move(struct weft_op *op, enum weft_transfer_verb verb, uint64_t from, uint64_t to)
{
    return from == to ? WEFT_DONE : weft_op_transfer(op, verb, from, to);
}

static bool fallback_may_mend(int result)
{
    return result == WEFT_ERR_NO_REGISTRATION || result == WEFT_ERR_READ_DENIED ||
           result == WEFT_ERR_WRITE_DENIED;
}

static int send_number(struct weft_module *self, struct weft_op *op, unsigned type, uint16_t flags,
                       uint32_t number)
{
    struct weft_outgoing out = {
        .type = weft_packet_number(self, type), .flags = flags, .own = {number}};

    return (int)weft_op_send(op, &out);
}

static int result_of(uint64_t error)
{
    if (!error)
        return WEFT_OK;
    if (error == (uint64_t)-WEFT_ERR_NO_REGISTRATION)
        return weft_fail(WEFT_ERR_NO_REGISTRATION,
                         "the peer cannot register its buffer: raise its "
                         "memory.max_registrations or locked-memory limit");
    return weft_fail(error == (uint64_t)-WEFT_ERR_READ_DENIED ? WEFT_ERR_READ_DENIED
                                                              : WEFT_ERR_WRITE_DENIED,
                     "one side may not reach into the other's memory; `weft info` there says why");
}

/* ---- The sender ---- */

struct sender {
    struct part part;
    uint32_t reported; /* the last step that the receiver has been told */
    int status;
    uint32_t end_error;
    enum {
        AWAITS_ASK,
        WRITES,
        OWES_RESULT,
        AWAITS_END
    } phase;
    bool transferring;
    bool ended; /* SPLIT_END has come */
};

static void tell_of_denial_once(struct weft_module *self, struct weft_op *op)
{
    uint64_t *word = weft_op_peer_word(op, self);

    if (!word || (*word & TOLD_OF_DENIAL))
        return;
    *word |= TOLD_OF_DENIAL;
    weft_log(self, WEFT_LOG_NOTICE, "a receiver has to read all of a long message by itself: %s",
             weft_last_error());
}

/* Returns WEFT_DONE once the bytes are written, or sender->status says why they are not. */
static int write_bytes(struct weft_module *self, struct weft_op *op, struct sender *sender,
                       uint64_t from, uint64_t to)
{
    int result = move(op, WEFT_TRANSFER_WRITE, from, to);
    bool optional = sender->part.optional;

    sender->transferring = result == WEFT_POSTED;
    if (!fallback_may_mend(result) && !(optional && result == WEFT_ERR_ACCESS))
        return result;
    if (optional && result != WEFT_ERR_ACCESS)
        tell_of_denial_once(self, op);
    sender->status = result;
    return WEFT_DONE;
}

static int report_step(struct weft_module *self, struct weft_op *op, struct sender *sender)
{
    int result = sender->reported == sender->part.step
                     ? WEFT_OK
                     : send_number(self, op, SPLIT_WRITTEN, OPTIONAL | REPORT, sender->part.step);

    if (!result)
        sender->reported = sender->part.step;
    return result;
}

/* Returns WEFT_DONE after the last piece. The application may stay away after any other. */
static int write_piece(struct weft_module *self, struct weft_op *op, struct sender *sender)
{
    struct part *part = &sender->part;
    uint64_t from = unwritten_end(part, part->step / 2 + 1);

    part->step |= 1;

    int result = report_step(self, op, sender);

    if (!result)
        result = write_bytes(self, op, sender, from, unwritten_end(part, part->step / 2));
    if (result || sender->status || from == part->from || sender->ended)
        return result;
    part->step++;
    result = report_step(self, op, sender);
    return result ? result : weft_op_pause(op, 0);
}

static int drive_sender(struct weft_module *self, struct weft_op *op)
{
    struct sender *sender = weft_op_state(op, drive_sender);
    const struct part *part = &sender->part;
    int result;

    if (sender->phase == WRITES) {
        result = part->optional ? write_piece(self, op, sender)
                                : write_bytes(self, op, sender, part->from, part->to);
        if (result)
            return result;
        sender->phase = OWES_RESULT;
    }
    if (sender->ended)
        return result_of(sender->end_error);
    if (sender->phase == OWES_RESULT) {
        result =
            send_number(self, op, SPLIT_WRITTEN, part->optional ? OPTIONAL : 0, -sender->status);
        if (result)
            return result;
        sender->phase = AWAITS_END;
    }
    return WEFT_POSTED;
}

static int send_request(struct weft_module *self, struct weft_op *op)
{
    struct weft_outgoing out = {
        .type = weft_packet_number(self, SPLIT_RTM + (op->flags & WEFT_TAGGED ? 1 : 0)),
        .flags = can_be_refused(op) ? OPTIONAL : 0};
    int status = send_buffer(op, out, WEFT_REMOTE_READABLE);

    if (status)
        return status;

    uint64_t *word = weft_op_peer_word(op, self);

    op->route_word = word && op->length <= OPEN_BYTES - (*word & OPEN_BYTES) ? op->length : 0;
    if (word)
        *word += op->route_word;
    weft_op_drive(op, self, drive_sender);
    return WEFT_POSTED;
}

static void end_request(struct weft_module *self, struct weft_op *op)
{
    uint64_t *word = op->route_word ? weft_op_peer_word(op, self) : NULL;

    if (word && (*word & OPEN_BYTES) >= op->route_word)
        *word -= op->route_word;
}

static int receive_ask(struct weft_module *self, struct weft_op *op,
                       const struct weft_packet *packet)
{
    struct sender *sender = weft_op_state(op, drive_sender);

    if (!sender || sender->phase != AWAITS_ASK)
        return WEFT_STRAY;
    if (packet->own[0] > packet->own[1] || packet->own[1] > op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer asked for bytes outside the message");
    sender->part = (struct part){packet->own[0], packet->own[1], 0, packet->flags & OPTIONAL};
    sender->phase = WRITES;

    int status = take_buffer(op, packet);

    return status ? status : drive_sender(self, op);
}

static int receive_end(struct weft_module *self, struct weft_op *op,
                       const struct weft_packet *packet)
{
    struct sender *sender = weft_op_state(op, drive_sender);

    if (!sender || sender->ended)
        return WEFT_STRAY;
    if (!sender->part.optional && sender->phase != AWAITS_ASK && sender->phase != AWAITS_END)
        return WEFT_STRAY;
    /* After a success the receiver may be gone, and a write to it would never end well. */
    if (!sender->transferring || !packet->own[0])
        return result_of(packet->own[0]);
    sender->ended = true;
    sender->end_error = (uint32_t)packet->own[0];
    return WEFT_POSTED;
}

/* ---- The receiver ---- */

struct receiver {
    struct part part; /* the sender's; what lies before it is the receiver's own */
    int status;
    enum {
        OWES_ASK,
        READS_OWN,
        AWAITS_SENDER,
        READS_REST,
        WITHDRAWS,
        OWES_END
    } phase;
    bool written;  /* the sender has finished, or has given up */
    bool waited;   /* for news from the sender, and none has come since */
    uint8_t heard; /* the peer's count when that wait began */
};

static uint8_t count_heard(struct weft_module *self, struct weft_op *op, uint64_t more)
{
    uint64_t *word = weft_op_peer_word(op, self);

    return word ? (*word += more << HEARD_SHIFT) >> HEARD_SHIFT : 0;
}

/* In an exchange the sender has as much to read as it could write, and bytes that are read end up
 * in the cache of the side that uses them. */
static bool sender_has_own_reading(struct weft_module *self, struct weft_op *op,
                                   const struct part *part)
{
    const uint64_t *word = weft_op_peer_word(op, self);

    return word && (*word & OPEN_BYTES) >= part->to - part->from;
}

/* A buffer that cannot be opened to the sender is read whole too, if it can be read at all. */
static int ask_for_part(struct weft_module *self, struct weft_op *op, struct receiver *receiver)
{
    struct part *part = &receiver->part;
    struct weft_outgoing out = {.type = weft_packet_number(self, SPLIT_ASK),
                                .flags = part->optional ? OPTIONAL : 0,
                                .own = {part->from, part->to}};
    int status = part->optional && sender_has_own_reading(self, op, part)
                     ? WEFT_ERR_UNSUPPORTED
                     : send_buffer(op, out, WEFT_REMOTE_WRITABLE);

    if (status != WEFT_ERR_NO_REGISTRATION && status != WEFT_ERR_UNSUPPORTED)
        return status;
    *part = (struct part){part->to, part->to};
    receiver->written = true;
    return WEFT_OK;
}

/* Returns WEFT_DONE once the bytes are read, or receiver->status says why they are not. */
static int read_bytes(struct weft_op *op, struct receiver *receiver, uint64_t from, uint64_t to)
{
    int result = move(op, WEFT_TRANSFER_READ, from, to);

    if (!fallback_may_mend(result))
        return result;
    receiver->status = result;
    return WEFT_DONE;
}

/* Returns WEFT_DONE once there is no more to expect of the sender. The pause lets in a report that
 * is on its way, which may be behind the packets of other messages. A piece under way is given
 * longer, since it ends within the sender's call. */
static int await_sender(struct weft_module *self, struct weft_op *op, struct receiver *receiver)
{
    struct part *part = &receiver->part;
    uint8_t heard = count_heard(self, op, 0);

    if (!part->optional && !receiver->written)
        return WEFT_POSTED;
    if (!receiver->written && (!receiver->waited || receiver->heard != heard)) {
        receiver->waited = true;
        receiver->heard = heard;
        return weft_op_pause(op, part->step % 2 ? PIECE_PATIENCE_NS : 0);
    }
    part->to =
        part->optional && !receiver->status ? unwritten_end(part, part->step / 2) : part->from;
    if (!receiver->written)
        weft_op_withdraw(op);
    return WEFT_DONE;
}

static int take_step(struct weft_module *self, struct weft_op *op, struct receiver *receiver)
{
    switch (receiver->phase) {
    case OWES_ASK:
        return ask_for_part(self, op, receiver);
    case READS_OWN:
        return read_bytes(op, receiver, 0, receiver->part.from);
    case AWAITS_SENDER:
        return await_sender(self, op, receiver);
    case READS_REST:
        return read_bytes(op, receiver, receiver->part.from, receiver->part.to);
    case WITHDRAWS:
        /* A write that had begun copies the same bytes, but must not outlast the receive. */
        return receiver->written || weft_op_withdraw(op) == WEFT_OK
                   ? WEFT_DONE
                   : weft_op_pause(op, WITHDRAW_RETRY_NS);
    default:
        return send_number(self, op, SPLIT_END, 0, -receiver->status);
    }
}

static int drive_receiver(struct weft_module *self, struct weft_op *op)
{
    struct receiver *receiver = weft_op_state(op, drive_receiver);

    for (; receiver->phase <= OWES_END; receiver->phase++) {
        int result = take_step(self, op, receiver);

        if (result != WEFT_DONE)
            return result;
    }
    return receiver->status ? WEFT_HANDED_BACK : WEFT_DONE;
}

static int receive_request(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    if (op->done || weft_op_state(op, drive_receiver))
        return WEFT_STRAY;

    struct receiver *receiver = weft_op_drive(op, self, drive_receiver);
    uint64_t length = op->capacity < op->length ? op->capacity : op->length;
    int status = take_buffer(op, packet);

    count_heard(self, op, 1);
    receiver->part = (struct part){length / 2 / PART_UNIT * PART_UNIT, length, 0,
                                   (packet->flags & OPTIONAL) && can_be_refused(op)};
    return status ? status : drive_receiver(self, op);
}

static int receive_written(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    struct receiver *receiver = weft_op_state(op, drive_receiver);

    count_heard(self, op, 1);
    if (!receiver || receiver->phase == OWES_ASK || receiver->written)
        return packet->flags & OPTIONAL ? WEFT_POSTED : WEFT_STRAY;
    if (receiver->phase > AWAITS_SENDER)
        return WEFT_POSTED;

    struct part *part = &receiver->part;
    /* After a failure, the last step still says what has been written. */
    uint32_t step = packet->flags & REPORT ? (uint32_t)packet->own[0]
                    : packet->own[0]       ? 0
                                           : UINT32_MAX;

    part->step = step > part->step ? step : part->step;
    receiver->written = !(packet->flags & REPORT);
    receiver->waited = false;
    if (receiver->written && !part->optional && !receiver->status)
        receiver->status = result_of(packet->own[0]);
    return drive_receiver(self, op);
}

_Static_assert(sizeof(struct sender) <= WEFT_OP_STATE_SIZE, "it fits an operation");
_Static_assert(sizeof(struct receiver) <= WEFT_OP_STATE_SIZE, "it fits an operation");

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
    {"SPLIT_WRITTEN", 0, 16, WEFT_PACKET_REPLY, WEFT_PACKET_MAY_BE_LATE, receive_written, {
        REPLY_FIELDS,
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
        .end = end_request,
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
