/* Reads and writes by the hardware, a turn at a time. */
#include "transfer.h"
#include "base/bytes.h"
#include "memory/registry.h"

/* One turn, which bounds how long progress takes and a region stays pinned. */
#define TURN_BYTES (16U << 20)
#define BOUNCE_PAUSE_NS 100000

/* The longest run at `offset` that is contiguous on both sides. */
static bool next_piece(const struct op *op, uint64_t offset, uint64_t longest,
                       struct weft_transfer *transfer)
{
    const struct weft_remote *range = op->public.remote;
    const struct weft_remote *end = range + op->public.remote_count;
    unsigned index;

    if (!longest) {
        transfer->remote = (struct weft_remote){range->address, 0, range->key};
        return true;
    }

    struct iovec piece = op_piece(op, offset, &index);

    for (; range < end && offset >= range->length; range++)
        offset -= range->length;
    if (range == end)
        return false;
    transfer->local = piece.iov_base;
    transfer->registration = region_registration(op->borrowed[index], peer_device(op->peer)->index);
    transfer->remote = (struct weft_remote){
        range->address + offset, min_u64(min_u64(piece.iov_len, range->length - offset), longest),
        range->key};
    return true;
}

/* Returns WEFT_OK if it posted all that one turn takes, else what stopped it. */
static int post_turn(struct op *op, enum weft_transfer_verb verb, uint64_t to)
{
    struct peer *peer = op->peer;
    uint64_t limit = peer_device(peer)->public.max_transfer;
    uint64_t turn_end =
        verb == WEFT_TRANSFER_WRITE_DATA ? to : min_u64(to, op->cursor + TURN_BYTES);

    do {
        struct weft_transfer transfer = {.write = verb != WEFT_TRANSFER_READ,
                                         .has_data = verb == WEFT_TRANSFER_WRITE_DATA,
                                         .data = (uint32_t)op->data};

        if (!next_piece(op, op->cursor, min_u64(turn_end - op->cursor, limit ? limit : to),
                        &transfer))
            return weft_fail(WEFT_ERR_PROTOCOL, "the remote ranges are shorter than the operation");
        /* The peer is told the length of one write, so that must be all of it. */
        if (transfer.has_data && transfer.remote.length != to - op->cursor)
            return weft_fail(WEFT_ERR_UNSUPPORTED,
                             "the hardware cannot write this with data in one piece");
        peer->link->public.hints =
            hints_of(op->public.flags |
                     (op->cursor + transfer.remote.length < turn_end ? WEFT_MORE : 0)) |
            spread_hint(op);

        int result = peer->hardware->transfer(&peer->link->public, &transfer, &op->public);

        if (result < 0)
            return result;
        op->tickets += result == WEFT_POSTED;
        op->cursor += transfer.remote.length;
        op->marks |= OP_TRANSFER_BEGUN;
        op->owner->packets_sent++;
    } while (op->cursor < turn_end && peer->link);
    return WEFT_OK;
}

static void unpin(struct op *op)
{
    if (op->marks & OP_PINNED)
        weft_op_unpin(&op->public);
    op->marks &= ~(uint32_t)OP_PINNED;
}

static int end_transfer(struct op *op, int status)
{
    op->marks &= ~(uint32_t)(OP_TRANSFERRING | OP_TRANSFER_BEGUN);
    if (op->cause) {
        weft_fail(status, "%s", op->cause);
        pool_put(&op->owner->station.pool, op->cause);
        op->cause = NULL;
    }
    return status;
}

/* An error waits, with its text, until the hardware has let go of the rest. */
static void note_transfer_status(struct op *op, int status)
{
    if (op->transfer_status || op->status)
        return;
    op->transfer_status = status;
    if (status != WEFT_ERR_AGAIN && status != WEFT_ERR_LINK_DOWN)
        op->cause = op_copy_text(op, weft_last_error());
}

static int take_turn(struct op *op, enum weft_transfer_verb verb, uint64_t to)
{
    bool reads = verb == WEFT_TRANSFER_READ;
    int status = op_link_status(op);

    /* Only a faulty peer asks for what the handshake did not offer. */
    if (!status && !port_can(link_port(op->peer->link), reads ? WEFT_HW_READ : WEFT_HW_WRITE))
        return weft_fail(reads ? WEFT_ERR_READ_DENIED : WEFT_ERR_WRITE_DENIED,
                         "the hardware cannot %s", reads ? "read" : "write");
    if (!status && op->borrowed && op->borrowed_device != peer_device(op->peer)->index)
        return weft_fail(reads ? WEFT_ERR_READ_DENIED : WEFT_ERR_WRITE_DENIED,
                         "the peer's traffic has moved to other hardware");
    op->turn_start = op->cursor;
    if (!status)
        status = op_borrow(op, reads ? WEFT_LOCAL_WRITABLE : 0);
    if (!status)
        status =
            weft_op_pin(&op->public, reads ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE, NULL);
    if (status < 0)
        return status;
    op->marks |= OP_PINNED;
    status = post_turn(op, verb, to);
    if (!op->tickets)
        unpin(op);
    return status;
}

static int transfer(struct op *op, enum weft_transfer_verb verb, uint64_t from, uint64_t to)
{
    struct weft_op *public = &op->public;

    if (from > to || to > min_u64(public->length, public->capacity) ||
        public->remote_count > WEFT_MAX_REMOTE)
        return weft_fail(WEFT_ERR_INVALID,
                         "a module transfers past the end of the operation's buffer");
    if (!(op->marks & OP_TRANSFERRING)) {
        op->marks = (op->marks | OP_TRANSFERRING) & ~(uint32_t)OP_TRANSFER_BEGUN;
        op->cursor = from;
        op->transfer_status = WEFT_OK;
    }
    if (op->tickets || (op->marks & OP_STRANDED))
        return WEFT_POSTED;
    if (op->transfer_status == WEFT_ERR_LINK_DOWN) {
        op->transfer_status = WEFT_OK;
        op->cursor = op->turn_start;
        op->marks &= ~(uint32_t)OP_TRANSFER_BEGUN;
    }
    if (op->transfer_status == WEFT_ERR_AGAIN) {
        op->owner->station.stats->retries++;
        end_transfer(op, WEFT_OK);
        return weft_op_pause(public, BOUNCE_PAUSE_NS);
    }
    if (op->transfer_status || ((op->marks & OP_TRANSFER_BEGUN) && op->cursor == to))
        return end_transfer(op, op->transfer_status);

    int status = take_turn(op, verb, to);

    if (status == WEFT_ERR_PEER_LOST && transfer_can_repeat(op))
        status = WEFT_ERR_AGAIN;
    if (status == WEFT_ERR_PEER_LOST && !(op->marks & OP_ORPHANED)) {
        op->marks |= OP_STRANDED;
        return WEFT_POSTED;
    }
    if (status && status != WEFT_ERR_AGAIN && op->tickets)
        note_transfer_status(op, status);
    if (op->tickets)
        return WEFT_POSTED;
    if (status != WEFT_ERR_AGAIN && (status || op->cursor == to))
        return end_transfer(op, status);
    /* The turn is over, but nothing is in the way: no hardware event will come. */
    if (!status)
        peer_schedule(op->peer);
    return WEFT_ERR_AGAIN;
}

/* Completion data must take effect once, so it follows the write as a numbered packet. */
static int write_then_tell(struct op *op, uint64_t from, uint64_t to)
{
    struct peer *peer = op->peer;
    struct headers headers = {
        .packet = {.type = TYPE_WRITTEN, .own = {(uint32_t)op->data, 0, to - from}}};

    if (!(op->marks & OP_OWES_DATA)) {
        int result = transfer(op, WEFT_TRANSFER_WRITE, from, to);

        if (result == WEFT_ERR_ACCESS) {
            headers.packet.own[1] = -WEFT_ERR_ACCESS;
            outbox_control(peer, &headers, NULL, 0);
        }
        if (result != WEFT_DONE)
            return result;
        op->marks |= OP_OWES_DATA;
    }
    if (op_link_status(op))
        return WEFT_ERR_AGAIN;
    peer->link->public.hints = WEFT_HINT_NOW;
    if (!peer->hardware->reserve(&peer->link->public, MAX_PACKET_HEADERS))
        return WEFT_ERR_AGAIN;
    op->marks &= ~(uint32_t)OP_OWES_DATA;
    outbox_control(peer, &headers, NULL, 0);
    return WEFT_DONE;
}

int weft_op_transfer(struct weft_op *public, enum weft_transfer_verb verb, uint64_t from,
                     uint64_t to)
{
    struct op *op = op_of(public);

    if (verb == WEFT_TRANSFER_WRITE_DATA && peer_is_numbered(op->peer))
        return write_then_tell(op, from, to);

    int result = transfer(op, verb, from, to);

    /* The peer made the key for the hardware that its traffic has since left. */
    if (result == WEFT_ERR_ACCESS && op->peer->numbering->moved &&
        (public->incoming || public->kind == WEFT_SEND))
        return verb == WEFT_TRANSFER_READ ? WEFT_ERR_READ_DENIED : WEFT_ERR_WRITE_DENIED;
    return result;
}

void transfer_returned(struct op *op, int status)
{
    if (status)
        note_transfer_status(op, status);
    if (!op->tickets) {
        unpin(op);
        op_enqueue(op);
    }
}
