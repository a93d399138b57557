/* proto_blocks: many small blocks of a batch in one packet.
 *
 * A request lists its blocks, each as an offset into the remote range and a length. A write's bytes
 * follow the list, and a read's come back in the list's order. With no list, the request is an
 * ordinary write or read of all its ranges. */
#include <endian.h>
#include <string.h>
#include <weft/protocol.h>

/* Also the most that a peer's read can make this side set aside. */
#define MAX_BYTES (64U << 10)

enum {
    BLOCKS_RTW,
    BLOCKS_RTR,
    BLOCKS_DATA
};

struct entry {
    uint64_t offset;
    uint32_t length;
} __attribute__((packed));

_Static_assert(sizeof(struct entry) <= WEFT_BLOCK_OVERHEAD, "the core leaves room for the list");

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Copies between `bytes` and the pieces, from `offset` in them. Returns the end of the bytes. */
static uint8_t *copy(const struct iovec *piece, uint64_t offset, uint8_t *bytes, uint64_t length,
                     bool inward)
{
    for (; length; piece++) {
        uint64_t skipped = smaller(offset, piece->iov_len);
        uint64_t part = smaller(piece->iov_len - skipped, length);
        uint8_t *place = (uint8_t *)piece->iov_base + skipped;

        memcpy(inward ? place : bytes, inward ? bytes : place, part);
        offset -= skipped;
        bytes += part;
        length -= part;
    }
    return bytes;
}

/* ---- The initiator ---- */

static int request(struct weft_module *self, struct weft_op *op)
{
    const struct weft_block *blocks;
    const struct iovec *iov;
    size_t count = weft_op_blocks(op, &blocks);
    bool writes = op->kind == WEFT_WRITE;
    size_t size = count * sizeof(struct entry) + (writes ? op->length : 0);
    struct entry *list = weft_op_scratch(op, size);
    int status = list ? weft_op_pin(op, 0, &iov) : WEFT_ERR_NO_MEMORY;

    if (status < 0)
        return status;

    uint8_t *bytes = (uint8_t *)(list + count);

    for (size_t i = 0; i < count; i++) {
        list[i] = (struct entry){htole64(blocks[i].remote), htole32((uint32_t)blocks[i].length)};
        if (writes)
            bytes = copy(iov, blocks[i].local, bytes, blocks[i].length, false);
    }
    if (writes && !count)
        copy(iov, 0, bytes, op->length, false);
    weft_op_unpin(op);

    int64_t sent = weft_op_send(
        op,
        &(struct weft_outgoing){.type = weft_packet_number(self, writes ? BLOCKS_RTW : BLOCKS_RTR),
                                .own = {count},
                                .extra = list,
                                .extra_length = size});

    return sent < 0 ? (int)sent : WEFT_OK;
}

static int write_start(struct weft_module *self, struct weft_op *op)
{
    int status = request(self, op);

    if (status)
        return status;
    op->done = op->length;
    return WEFT_DONE;
}

static int await_data(struct weft_module *self, struct weft_op *op)
{
    return WEFT_POSTED;
}

static int read_start(struct weft_module *self, struct weft_op *op)
{
    int status = request(self, op);

    if (status)
        return status;
    weft_op_drive(op, self, await_data);
    return WEFT_POSTED;
}

static int data_receive(struct weft_module *self, struct weft_op *op,
                        const struct weft_packet *packet)
{
    const struct weft_block whole = {.length = op->length}, *block;
    size_t count = weft_op_blocks(op, &block);
    uint64_t offset = packet->own[0], left = packet->payload_length;
    uint8_t *bytes = (uint8_t *)packet->payload;
    const struct iovec *iov;

    if (!weft_op_state(op, await_data))
        return WEFT_STRAY;
    if (offset > op->length || left > op->length - offset || left > op->length - op->done)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer sent more than the blocks hold");

    int status = weft_op_pin(op, 0, &iov);

    if (status < 0)
        return status;
    if (!count) {
        block = &whole;
        count = 1;
    }
    op->done += left;
    for (; count; count--, block++) {
        uint64_t skipped = smaller(offset, block->length);
        uint64_t part = smaller(block->length - skipped, left);

        bytes = copy(iov, block->local + skipped, bytes, part, true);
        offset -= skipped;
        left -= part;
    }
    weft_op_unpin(op);
    return op->done == op->length ? WEFT_DONE : WEFT_POSTED;
}

/* ---- The target ---- */

/* Returns how many bytes the request moves, once all its blocks prove to lie in its ranges. */
static int64_t check_list(const struct weft_op *op, const struct weft_packet *packet)
{
    const struct entry *list = (const struct entry *)packet->payload;
    uint64_t count = packet->own[0], total = count ? 0 : op->length;

    if (count > packet->payload_length / sizeof(*list))
        return weft_fail(WEFT_ERR_PROTOCOL, "a list of blocks is longer than its packet");
    for (uint64_t i = 0; i < count; i++) {
        uint64_t offset = le64toh(list[i].offset), length = le32toh(list[i].length);

        if (offset > op->length || length > op->length - offset)
            return weft_fail(WEFT_ERR_PROTOCOL, "a block lies outside the request's range");
        total += length;
    }
    if (total > MAX_BYTES ||
        packet->payload_length - count * sizeof(*list) != (op->kind == WEFT_WRITE ? total : 0))
        return weft_fail(WEFT_ERR_PROTOCOL, "a request's blocks do not fit its packet");
    return (int64_t)total;
}

static int copy_listed(struct weft_op *op, const struct weft_packet *packet, uint8_t *bytes)
{
    const struct entry *list = (const struct entry *)packet->payload;
    bool inward = op->kind == WEFT_WRITE;
    const struct iovec *iov;
    int status = weft_op_pin(op, inward ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE, &iov);

    if (status < 0)
        return status;
    for (uint64_t i = 0; i < packet->own[0]; i++)
        bytes = copy(iov, le64toh(list[i].offset), bytes, le32toh(list[i].length), inward);
    if (!packet->own[0])
        copy(iov, 0, bytes, op->length, inward);
    weft_op_unpin(op);
    return WEFT_DONE;
}

static int write_receive(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    int64_t total = check_list(op, packet);

    return total < 0 ? (int)total
                     : copy_listed(op, packet,
                                   (uint8_t *)packet->payload + packet->payload_length - total);
}

/* One packet will do, unless the way back has a smaller MTU. */
static int respond(struct weft_module *self, struct weft_op *op)
{
    uint64_t total = *(uint64_t *)weft_op_state(op, respond);
    const uint8_t *bytes = weft_op_scratch(op, total);
    uint8_t type = weft_packet_number(self, BLOCKS_DATA);

    do {
        size_t length = smaller(total - op->done, weft_op_room(op, type));
        int64_t sent = weft_op_send(op, &(struct weft_outgoing){.type = type,
                                                                .own = {op->done},
                                                                .extra = bytes + op->done,
                                                                .extra_length = length});

        if (sent < 0)
            return (int)sent;
        op->done += length;
    } while (op->done < total);
    return WEFT_DONE;
}

static int read_receive(struct weft_module *self, struct weft_op *op,
                        const struct weft_packet *packet)
{
    int64_t total = check_list(op, packet);

    if (total < 0)
        return (int)total;

    uint8_t *bytes = weft_op_scratch(op, (size_t)total);
    int status = bytes ? copy_listed(op, packet, bytes) : WEFT_ERR_NO_MEMORY;

    if (status)
        return status;
    *(uint64_t *)weft_op_drive(op, self, respond) = (uint64_t)total;
    return respond(self, op);
}

/* clang-format off */
#define REQUEST {"rma_iov_count", 4, 4, WEFT_FIELD_REMOTE_COUNT}, \
                {"op_id", 8, 4, WEFT_FIELD_SENDER_OP}, {"block_count", 12, 4}

static const struct weft_packet_type types[] = {
    [BLOCKS_RTW] = {"BLOCKS_RTW", 0, 16, WEFT_PACKET_WRITE, WEFT_PACKET_RECEIPT, write_receive,
                    {REQUEST}},
    [BLOCKS_RTR] = {"BLOCKS_RTR", 0, 16, WEFT_PACKET_READ, 0, read_receive, {REQUEST}},
    [BLOCKS_DATA] = {"BLOCKS_DATA", 0, 16, WEFT_PACKET_REPLY, WEFT_PACKET_MAY_BE_LATE, data_receive,
                     {{"connid", 4, 4, WEFT_FIELD_CONNID}, {"op_id", 8, 4, WEFT_FIELD_RECEIVER_OP},
                      {"offset", 12, 4}}},
    {0},
};
/* clang-format on */

static const struct weft_route routes[] = {
    {
        .name = "write_blocks",
        .help = "Small blocks of a batch, written in one packet",
        .kind = WEFT_WRITE,
        .flags = WEFT_ROUTE_ONE_PACKET | WEFT_ROUTE_TAKES_BLOCKS,
        .largest = MAX_BYTES,
        .priority = 1,
        .start = write_start,
    },
    {
        .name = "read_blocks",
        .help = "Small blocks of a batch, read in one packet",
        .kind = WEFT_READ,
        .flags = WEFT_ROUTE_ONE_PACKET | WEFT_ROUTE_TAKES_BLOCKS,
        .largest = MAX_BYTES,
        .priority = 1,
        .start = read_start,
    },
    {0},
};

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_blocks", .help = "Many small blocks of a batch in one packet",
            .wire_version = 1, .protocol = &protocol)
