/* proto_lz4: compresses messages, for links that are slower than LZ4.
 *
 *     sender                     receiver
 *     OFFER, first block   -->   a receive matches
 *                          <--   READY
 *     BLOCK, BLOCK, ...    -->
 *     STRETCH              -->   only if a block did not shrink
 *     the stream service   <->
 *                          <--   READY, and so on
 *
 * Each packet holds one block that decodes by itself, so they may arrive in any order. The first
 * block is also the trial: if it does not shrink, the message goes to the route's fallback.
 * If a later one does not, the next stretch goes uncompressed through the stream service, whose
 * continuation brings both ends back here. */
#include <lz4.h>
#include <stdlib.h>
#include <weft/stream.h>

#define MAX_PLAIN (256 << 10) /* bytes in one block, before compression */
#define MAX_PACKED (32 << 10) /* and after */
#define STRETCH_SIZE (256 << 10)

enum {
    OFFER,
    OFFER_TAGGED,
    READY,
    BLOCK,
    STRETCH,
};

struct settings {
    uint64_t min_saving;
};

/* A compressed block, which is kept while there is no room to send it. */
struct block {
    int plain_length;
    int packed_length;
    char packed[MAX_PACKED];
};

static int smaller(uint64_t length, int limit)
{
    return length < (uint64_t)limit ? (int)length : limit;
}

/* Hands one stretch of the operation to the stream service, which then runs `step`. */
static int stream_stretch(struct weft_module *self, struct weft_op *op, weft_driver_fn *step)
{
    struct weft_module *provider;
    const struct weft_stream_then_service *stream =
        weft_op_service(op, WEFT_STREAM_THEN_SERVICE, WEFT_STREAM_THEN_VERSION, &provider);
    uint64_t end = op->done + smaller(op->length - op->done, STRETCH_SIZE);

    if (!stream)
        return WEFT_ERR_REJECTED;
    return (op->incoming ? stream->sink : stream->source)(provider, op, 0, end,
                                                          (struct weft_continuation){self, step});
}

/* ---- The sender ---- */

/* Compresses from op->done on, straight out of the application's buffer, until a packet is full. */
static int pack(struct weft_op *op, uint8_t type, struct block *block)
{
    const struct iovec *piece;
    uint64_t offset = op->done;
    int status = weft_op_pin(op, WEFT_REMOTE_READABLE, &piece);

    if (status < 0)
        return status;
    for (; offset >= piece->iov_len; piece++)
        offset -= piece->iov_len;
    block->plain_length = smaller(piece->iov_len - offset, MAX_PLAIN);
    block->packed_length =
        LZ4_compress_destSize((const char *)piece->iov_base + offset, block->packed,
                              &block->plain_length, smaller(weft_op_room(op, type), MAX_PACKED));
    weft_op_unpin(op);
    if (block->packed_length <= 0 || block->plain_length <= 0)
        return weft_fail(WEFT_ERR_UNSUPPORTED, "LZ4 could not compress a block");
    return WEFT_OK;
}

static int send_block(struct weft_op *op, uint8_t type, struct block *block)
{
    struct weft_outgoing packet = {
        .type = type,
        .offset = op->done,
        .extra = block->packed,
        .extra_length = block->packed_length,
    };
    int64_t sent = weft_op_send(op, &packet);

    if (sent < 0)
        return (int)sent;
    op->done += block->plain_length;
    block->plain_length = 0;
    return WEFT_OK;
}

static bool shrinks_enough(const struct settings *settings, const struct block *block)
{
    int64_t saved = block->plain_length - block->packed_length;

    return saved * 100 >= block->plain_length * (int64_t)settings->min_saving;
}

static int await_ready(struct weft_module *self, struct weft_op *op)
{
    return op->done == op->length ? WEFT_DONE : WEFT_POSTED;
}

static int send_stretch(struct weft_module *self, struct weft_op *op, struct block *block)
{
    struct weft_outgoing packet = {.type = weft_packet_number(self, STRETCH), .own = {op->done}};
    int64_t sent = weft_op_send(op, &packet);

    if (sent < 0)
        return (int)sent;
    block->plain_length = 0;
    return stream_stretch(self, op, await_ready);
}

static int send_rest(struct weft_module *self, struct weft_op *op)
{
    struct block *block = weft_op_scratch(op, sizeof(*block));
    uint8_t type = weft_packet_number(self, BLOCK);
    int status = WEFT_OK;

    while (status == WEFT_OK && op->done < op->length) {
        if (!block->plain_length)
            status = pack(op, type, block);
        if (status == WEFT_OK && !shrinks_enough(self->state, block))
            return send_stretch(self, op, block);
        if (status == WEFT_OK)
            status = send_block(op, type, block);
    }
    return status;
}

static int check_benefit(const struct settings *settings, const struct block *block)
{
    if (shrinks_enough(settings, block))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_NO_BENEFIT,
                     "the first %d bytes compress to %d, saving less than "
                     "proto_lz4.min_saving; disable the route if most data is like this",
                     block->plain_length, block->packed_length);
}

static int send_offer(struct weft_module *self, struct weft_op *op)
{
    struct block *block = weft_op_scratch(op, sizeof(*block));
    uint8_t type = weft_packet_number(self, op->flags & WEFT_TAGGED ? OFFER_TAGGED : OFFER);

    if (!block)
        return WEFT_ERR_NO_MEMORY;

    /* route_word says that an earlier call packed the block, and then found no room. */
    int status = op->route_word ? WEFT_OK : pack(op, type, block);

    op->route_word = true;
    if (status == WEFT_OK)
        status = check_benefit(self->state, block);
    if (status == WEFT_OK)
        status = send_block(op, type, block);
    if (status < 0 || op->done == op->length)
        return status;
    weft_op_drive(op, self, await_ready);
    return WEFT_POSTED;
}

static int receive_ready(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    if (!weft_op_state(op, await_ready))
        return WEFT_STRAY;
    weft_op_drive(op, self, send_rest);
    return send_rest(self, op);
}

/* ---- The receiver ---- */

/* The receiver's state, while blocks come. */
struct receiver {
    uint64_t stretch_at; /* 0: none is announced */
};

static int send_ready(struct weft_module *self, struct weft_op *op)
{
    if (op->done == op->length)
        return WEFT_DONE;

    struct weft_outgoing packet = {.type = weft_packet_number(self, READY)};
    int64_t sent = weft_op_send(op, &packet);

    return sent < 0 ? (int)sent : WEFT_POSTED;
}

/* By way of scratch memory, since the receive may be a vector, or too short. */
static int unpack(struct weft_op *op, const struct weft_packet *packet)
{
    int room = smaller(op->length, MAX_PLAIN);
    char *plain = weft_op_scratch(op, room);

    if (!plain)
        return WEFT_ERR_NO_MEMORY;

    int length = LZ4_decompress_safe((const char *)packet->payload, plain,
                                     (int)packet->payload_length, room);

    if (length <= 0)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer sent a block that is not LZ4");

    int status = weft_op_store(op, packet->offset, plain, length);

    return status < 0 || op->done == op->length ? status : WEFT_POSTED;
}

static int receive_offer(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    int status = unpack(op, packet);

    if (status != WEFT_POSTED)
        return status;
    weft_op_drive(op, self, send_ready);
    return send_ready(self, op);
}

/* A stretch may overtake blocks, and starts when they are all here. */
static int await_more(struct weft_module *self, struct weft_op *op, const struct receiver *receiver)
{
    return op->done == receiver->stretch_at ? stream_stretch(self, op, send_ready) : WEFT_POSTED;
}

static int receive_block(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    struct receiver *receiver = weft_op_state(op, send_ready);
    int status = receiver ? unpack(op, packet) : WEFT_STRAY;

    return status == WEFT_POSTED ? await_more(self, op, receiver) : status;
}

static int receive_stretch(struct weft_module *self, struct weft_op *op,
                           const struct weft_packet *packet)
{
    struct receiver *receiver = weft_op_state(op, send_ready);

    if (!receiver)
        return WEFT_STRAY;
    if (packet->own[0] < op->done || packet->own[0] >= op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer's stretch starts outside the message");
    receiver->stretch_at = packet->own[0];
    return await_more(self, op, receiver);
}

/* ---- What the module declares ---- */

static const struct weft_packet_type types[] = {
    [OFFER] = {.name = "LZ4_OFFER",
               .header_size = 20,
               .packet_class = WEFT_PACKET_MESSAGE,
               .flags = WEFT_PACKET_RECEIPT,
               .receive = receive_offer,
               .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID},
                          {"length", 8, 8, WEFT_FIELD_LENGTH},
                          {"send_id", 16, 4, WEFT_FIELD_SENDER_OP}}},
    [OFFER_TAGGED] = {.name = "LZ4_OFFER_TAGGED",
                      .header_size = 28,
                      .packet_class = WEFT_PACKET_MESSAGE,
                      .flags = WEFT_PACKET_RECEIPT,
                      .receive = receive_offer,
                      .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID},
                                 {"length", 8, 8, WEFT_FIELD_LENGTH},
                                 {"send_id", 16, 4, WEFT_FIELD_SENDER_OP},
                                 {"tag", 20, 8, WEFT_FIELD_TAG}}},
    [READY] = {.name = "LZ4_READY",
               .header_size = 12,
               .packet_class = WEFT_PACKET_REPLY,
               .receive = receive_ready,
               .fields = {{"send_id", 4, 4, WEFT_FIELD_RECEIVER_OP},
                          {"recv_id", 8, 4, WEFT_FIELD_SENDER_OP}}},
    [BLOCK] = {.name = "LZ4_BLOCK",
               .header_size = 16,
               .packet_class = WEFT_PACKET_REPLY,
               .receive = receive_block,
               .fields = {{"recv_id", 4, 4, WEFT_FIELD_RECEIVER_OP},
                          {"offset", 8, 8, WEFT_FIELD_OFFSET}}},
    [STRETCH] = {.name = "LZ4_STRETCH",
                 .header_size = 16,
                 .packet_class = WEFT_PACKET_REPLY,
                 .receive = receive_stretch,
                 .fields = {{"recv_id", 4, 4, WEFT_FIELD_RECEIVER_OP},
                            {"start", 8, 8, WEFT_FIELD_OWN}}},
    {0},
};

static const struct weft_route routes[] = {
    {
        .name = "lz4",
        .help = "A message compressed with LZ4, if it shrinks",
        .kind = WEFT_SEND,
        .flags = WEFT_ROUTE_INSISTS,
        .smallest = 1,
        .service = WEFT_STREAM_SERVICE,
        .priority = 100,
        .min_size = 16 << 10,
        .fallback = "eager, longread, longcts",
        .start = send_offer,
    },
    {0},
};

static const struct weft_option options[] = {
    {"min_saving", WEFT_OPTION_NUMBER, "10", "The percentage by which a block must shrink",
     .max = 99},
    {0},
};

static int start(struct weft_module *self)
{
    struct settings *settings = malloc(sizeof(*settings));

    if (!settings)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the settings");
    settings->min_saving = weft_option_number(self, "min_saving");
    self->state = settings;
    return WEFT_OK;
}

static void stop(struct weft_module *self)
{
    free(self->state);
}

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_lz4", .help = "Messages compressed with LZ4", .wire_version = 2,
            .options = options, .start = start, .stop = stop, .protocol = &protocol)
