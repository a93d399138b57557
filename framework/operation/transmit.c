/* Handing an operation's packets and transfers to the hardware, and getting its tickets back. */
#include "base/bytes.h"
#include "base/sized.h"
#include "memory/registry.h"
#include "op.h"
#include "peer/rails.h"

/* A shorter payload steers its operation, and stays on the session's link. */
#define SMALLEST_SPREAD 512
/* One turn of a transfer, which bounds how long progress takes and a region stays pinned. */
#define TRANSFER_BATCH (16U << 20)
#define BOUNCE_PAUSE_NS 100000

/* Where v4 packets hold the whole of a message, each can be receipted as it arrives. */
static bool asks_on_arrival(const struct op *op, const struct packet_type *type)
{
    return (op->marks & (OP_ON_ARRIVAL | OP_ANNOUNCED)) == OP_ON_ARRIVAL && op->route &&
           op->route->baseline && !op->public.resumed &&
           (type->declared->flags & WEFT_PACKET_RECEIPT) &&
           (!type->declared->receive || type_has(type, WEFT_FIELD_OFFSET)) &&
           peer_has(op->peer, EXTENSION_ARRIVAL);
}

static uint32_t spread_hint(const struct op *op)
{
    const struct op *whole = op->marks & OP_PIECE ? op->parent : op;

    return whole->public.length >= op->owner->station.context->settings.stripe_min_size &&
                   peer_is_numbered(op->peer) && !(op->public.flags & WEFT_NOW)
               ? HINT_SPREAD
               : 0;
}

static void fill_headers(const struct op *op, const struct packet_type *type,
                         struct headers *headers)
{
    const struct weft_op *public = &op->public;
    uint8_t packet_class = type->declared->packet_class;
    uint16_t flags = outbox_identify(op->peer, type, headers);

    headers->field[WEFT_FIELD_MSG_ID] = op->msg_id;
    headers->field[WEFT_FIELD_LENGTH] = public->length;
    headers->field[WEFT_FIELD_TAG] = op->tag;
    headers->field[WEFT_FIELD_SENDER_OP] = op->id;
    headers->field[WEFT_FIELD_RECEIVER_OP] = op->remote_id;
    headers->field[WEFT_FIELD_REMOTE_COUNT] =
        type_has(type, WEFT_FIELD_REMOTE_COUNT) ? public->remote_count : 0;
    headers->remote = public->remote;
    headers->data = op->data;
    if (packet_class == WEFT_PACKET_MESSAGE)
        flags |= WIRE_MESSAGE | (type_has(type, WEFT_FIELD_TAG) ? WIRE_TAGGED : 0) |
                 (public->resumed ? WIRE_CONTINUED : 0) |
                 (asks_on_arrival(op, type) ? WIRE_ON_ARRIVAL : 0);
    if (packet_class == WEFT_PACKET_ATOMIC)
        flags |= WIRE_ATOMIC;
    if (packet_class != WEFT_PACKET_REPLY && (public->flags & WEFT_DATA))
        flags |= WIRE_DATA;
    headers->packet.flags = flags;
}

size_t weft_op_room(const struct weft_op *public, uint8_t number)
{
    const struct op *op = (const struct op *)public;
    const struct packet_type *type = &op->owner->station.plan->types[number];
    struct headers headers;

    if (!type->declared)
        return 0;
    fill_headers(op, type, &headers);
    return link_mtu(op->peer) - wire_size(type, &headers);
}

/* Writes the headers, with the number that the peer has for the type. */
static void encode(struct op *op, const struct packet_type *type, const struct headers *headers,
                   uint8_t *to, size_t length)
{
    struct peer *peer = op->peer;

    wire_encode(type, headers, to);
    if (unlikely(op->owner->station.trace))
        outbox_trace(peer, NULL, true, to, wire_size(type, headers), length);
    to[0] = peer->session.table->numbers[headers->packet.type];
}

static int send_in_place(struct op *op, const struct packet_type *type,
                         const struct headers *headers, const struct weft_outgoing *out,
                         size_t header_size, size_t length)
{
    struct peer *peer = op->peer;
    struct weft_link *link = &peer->link->public;
    size_t total = header_size + out->extra_length + length;
    uint8_t *room = peer->hardware->reserve(link, total);

    if (!room)
        return WEFT_ERR_AGAIN;
    if (length) {
        int status = weft_op_load(&op->public, out->offset, room + total - length, length);

        if (status)
            return status;
    }
    copy_bytes(room + header_size, out->extra, out->extra_length);
    encode(op, type, headers, room, total);

    /* Only the initiator's completion waits for the transmission. */
    bool ticketed = !op->public.incoming && !(op->public.flags & WEFT_INJECT);
    int result = peer->hardware->commit(link, total, ticketed ? &op->public : NULL);

    return ticketed || result < 0 ? result : WEFT_DONE;
}

static int send_packet(struct op *op, const struct packet_type *type, const struct headers *headers,
                       const struct weft_outgoing *out, size_t header_size, size_t length)
{
    const struct weft_hardware *hardware = op->peer->hardware;
    uint8_t header[WIRE_MAX_HEADERS];
    unsigned index;

    if (length < SMALLEST_GATHER || !hardware->send_gather || out->extra_length ||
        op->public.incoming)
        return send_in_place(op, type, headers, out, header_size, length);

    struct iovec piece = op_piece(op, out->offset, &index);

    if (piece.iov_len < length ||
        (port_can(link_port(op->peer->link), WEFT_HW_GATHERS_REGISTERED) &&
         !(op->peer->link->public.registration = op_registration(op, index))))
        return send_in_place(op, type, headers, out, header_size, length);
    encode(op, type, headers, header, header_size + length);
    return hardware->send_gather(&op->peer->link->public, header, header_size, piece.iov_base,
                                 length, &op->public);
}

static int64_t op_send(struct op *op, const struct weft_outgoing *out)
{
    const struct weft_op *public = &op->public;
    struct peer *peer = op->peer;
    const struct packet_type *type = &op->owner->station.plan->types[out->type];
    struct headers headers;
    int result = op_link_status(op);

    if (result)
        return result;
    if (unlikely(awaits_epoch(peer)))
        return WEFT_ERR_AGAIN;
    /* A peer's request may overtake the roster that says how to answer it. */
    if (type->declared && !peer->session.table->numbers[out->type] && op->public.incoming)
        return WEFT_ERR_AGAIN;
    if (!type->declared || type->orphan || !peer->session.table->numbers[out->type])
        return weft_fail(WEFT_ERR_PEER_LACKS, "the two sides do not share packet type %u",
                         out->type);
    fill_headers(op, type, &headers);

    size_t header_size = wire_size(type, &headers);
    size_t room = link_mtu(peer) - header_size;

    if (out->extra_length > room || (out->length && (out->offset > public->capacity ||
                                                     out->length > public->capacity - out->offset)))
        return weft_fail(WEFT_ERR_INVALID, "a module's %s does not fit the packet or the buffer",
                         type->declared->name);

    size_t length = min_u64(out->length, room - out->extra_length);

    headers.packet.type = out->type;
    headers.packet.flags |= out->flags;
    headers.field[WEFT_FIELD_OFFSET] = out->offset;
    headers.field[WEFT_FIELD_PAYLOAD_LENGTH] = out->extra_length + length;
    memcpy(headers.packet.own, out->own, sizeof(out->own));
    peer->link->public.hints =
        hints_of(public->flags | (out->offset + length < out->burst_end ? WEFT_MORE : 0)) |
        (length >= SMALLEST_SPREAD ? spread_hint(op) : 0);

    bool bare = sends_bare(peer);

    result = send_packet(op, type, &headers, out, header_size, length);
    if (result < 0)
        return result;
    op->tickets += result == WEFT_POSTED;
    if (type_is_numbered(type))
        credit_spend(peer, header_size + out->extra_length + length);
    if (op->route)
        op->marks |= OP_ROUTE_SENT;
    if (asks_on_arrival(op, type))
        op->awaited++;
    else if (type->declared->flags & WEFT_PACKET_RECEIPT)
        op->marks |= OP_AWAITS_RECEIPT;
    peer->session.bare_sent += bare;
    peer->session.sent_ever = true;
    op->owner->packets_sent++;
    return (int64_t)length;
}

int64_t weft_op_send_sized(struct weft_op *op, size_t size, const struct weft_outgoing *out)
{
    struct weft_outgoing upgraded;

    if (likely(size == sizeof(*out)))
        return op_send(op_of(op), out);
    if (!copy_sized(&upgraded, sizeof(upgraded), out, size))
        return weft_fail(WEFT_ERR_UNSUPPORTED, "a module's packet needs a newer Weft");
    return op_send(op_of(op), &upgraded);
}

/* What modules built for 0.1 call. */
int64_t(weft_op_send)(struct weft_op *op, const struct weft_outgoing *out)
{
    return weft_op_send_sized(op, SIZE_THROUGH(struct weft_outgoing, extra_length), out);
}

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
    transfer->registration =
        region_registration(op->borrowed[index], link_port(op->peer->link)->device->index);
    transfer->remote = (struct weft_remote){
        range->address + offset, min_u64(min_u64(piece.iov_len, range->length - offset), longest),
        range->key};
    return true;
}

/* Returns WEFT_OK if it posted all that one turn takes, else what stopped it. */
static int post_batch(struct op *op, enum weft_transfer_verb verb, uint64_t to)
{
    struct peer *peer = op->peer;
    uint64_t limit = link_port(peer->link)->device->public.max_transfer;
    uint64_t batch_end =
        verb == WEFT_TRANSFER_WRITE_DATA ? to : min_u64(to, op->cursor + TRANSFER_BATCH);

    do {
        struct weft_transfer transfer = {.write = verb != WEFT_TRANSFER_READ,
                                         .has_data = verb == WEFT_TRANSFER_WRITE_DATA,
                                         .data = (uint32_t)op->data};

        if (!next_piece(op, op->cursor, min_u64(batch_end - op->cursor, limit ? limit : to),
                        &transfer))
            return weft_fail(WEFT_ERR_PROTOCOL, "the remote ranges are shorter than the operation");
        /* The peer is told the length of one write, so that must be all of it. */
        if (transfer.has_data && transfer.remote.length != to - op->cursor)
            return weft_fail(WEFT_ERR_UNSUPPORTED,
                             "the hardware cannot write this with data in one piece");
        peer->link->public.hints =
            hints_of(op->public.flags |
                     (op->cursor + transfer.remote.length < batch_end ? WEFT_MORE : 0)) |
            spread_hint(op);

        int result = peer->hardware->transfer(&peer->link->public, &transfer, &op->public);

        if (result < 0)
            return result;
        op->tickets += result == WEFT_POSTED;
        op->cursor += transfer.remote.length;
        op->marks |= OP_TRANSFER_BEGUN;
        op->owner->packets_sent++;
    } while (op->cursor < batch_end && peer->link);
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
    if (!status && op->borrowed && op->borrowed_device != link_port(op->peer->link)->device->index)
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
    status = post_batch(op, verb, to);
    if (!op->tickets)
        unpin(op);
    return status;
}

/* A read or a write can be made twice, so one that lost its link is made again on the next. */
static bool can_repeat(const struct op *op)
{
    return peer_is_numbered(op->peer) && !peer_is_lost(op->peer) && !(op->marks & OP_ORPHANED);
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

    if (status == WEFT_ERR_PEER_LOST && can_repeat(op))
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

void weft_op_transmitted(struct weft_op *ticket, int status, int vendor_code)
{
    if (ticket_kind(ticket) == TICKET_KEPT) {
        kept_returned(ticket, status);
        return;
    }
    if (ticket_kind(ticket) == TICKET_SLICE) {
        slice_returned(ticket, status, vendor_code);
        return;
    }
    if (ticket_kind(ticket) == TICKET_PROBE) {
        probe_returned(ticket, status);
        return;
    }

    struct op *op = op_of(ticket);
    struct peer *peer = op->peer;

    op->tickets--;
    if (!status)
        peer->session.backoff_ns = 0;
    if (op->marks & OP_CONFIRMED)
        status = WEFT_OK;
    if (status == WEFT_ERR_PEER_LOST && (op->marks & OP_TRANSFERRING) && can_repeat(op))
        status = WEFT_ERR_LINK_DOWN;
    else if (status && !op->status)
        op->vendor_code = vendor_code;

    if (op->status || (!status && !(op->marks & OP_TRANSFERRING))) {
        op_settle(op);
    } else if (status == WEFT_ERR_PEER_LOST) {
        op->marks |= OP_STRANDED;
        weft_fail(status, "its hardware gave a packet back");
        peer_lose(peer, status, vendor_code);
    } else if (op->marks & OP_TRANSFERRING) {
        if (status)
            note_transfer_status(op, status);
        if (!op->tickets) {
            unpin(op);
            op_enqueue(op);
        }
    } else {
        op_fail(op, status == WEFT_ERR_AGAIN ? WEFT_ERR_HARDWARE : status);
    }
}

void weft_link_bounce(struct weft_link *link, const void *packet, size_t length,
                      struct weft_op *ticket)
{
    struct peer *peer = ((struct link *)link)->peer;
    /* A probe has its answer, and a failed operation should not wait for the copy to leave. */
    bool waits = ticket && ticket_kind(ticket) != TICKET_PROBE &&
                 (ticket_kind(ticket) == TICKET_KEPT || !op_of(ticket)->status);

    if ((outbox_bounce(peer, packet, length, waits ? ticket : NULL) && waits) || !ticket)
        return;

    uint64_t backoff_ns = peer->session.backoff_ns;

    weft_op_transmitted(ticket, peer_is_lost(peer) || waits ? WEFT_ERR_PEER_LOST : WEFT_OK, 0);
    peer->session.backoff_ns = backoff_ns; /* this ticket proves no delivery */
}
