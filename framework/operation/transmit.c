/* Handing an operation's packets to the hardware. */
#include "base/bytes.h"
#include "base/sized.h"
#include "transfer.h"

/* A shorter payload steers its operation, and stays on the session's link. */
#define SMALLEST_SPREAD 512

/* Where v4 packets hold the whole of a message, each can be receipted as it arrives. */
static bool asks_on_arrival(const struct op *op, const struct packet_type *type)
{
    return (op->marks & (OP_ON_ARRIVAL | OP_ANNOUNCED)) == OP_ON_ARRIVAL && op->route &&
           op->route->baseline && !op->public.resumed &&
           (type->declared->flags & WEFT_PACKET_RECEIPT) &&
           (!type->declared->receive || type_has(type, WEFT_FIELD_OFFSET)) &&
           peer_has(op->peer, EXTENSION_ARRIVAL);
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
        peer_trace_packet(peer, NULL, true, to, wire_size(type, headers), length);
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
