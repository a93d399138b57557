/* The outgoing stream. Small things are built in the outbox, large payloads stay where they are,
 * and one system call takes as much of both as is queued. */
#include "tcp.h"

#define MAX_IOV 64
#define RETRY_NS 50000 /* for so long, a socket that was full is taken to be full */
#define GAP_BYTES 128
#define SMALLEST_AFTER_GAP 4096
#define ANSWER_BYTES (2 * sizeof(struct frame))

static struct connection *connection_of(const struct weft_link *link)
{
    return ((const struct peer *)link->state)->connection;
}

static uint32_t ring_count(const struct ring *ring)
{
    return ring->next - ring->first;
}

/* ---- Queueing ---- */

static struct outbox *outbox_of(struct connection *connection)
{
    return connection->outbox ? connection->outbox : outbox_borrow(connection);
}

static bool fits(struct connection *connection, size_t bytes)
{
    const struct outbox *outbox = connection->outbox;

    return (outbox->queued_pieces < outbox->piece_capacity &&
            outbox->queued_bytes + bytes <= outbox->byte_capacity) ||
           outbox_grow(connection, bytes);
}

static void queue_in_place(struct outbox *outbox, size_t length)
{
    outbox->queued_bytes += (uint32_t)length;
    outbox->backlog += length;
}

static void queue_bytes(struct outbox *outbox, const void *bytes, size_t length)
{
    memcpy(outbox->bytes + outbox->queued_bytes, bytes, length);
    queue_in_place(outbox, length);
}

static void queue_frame(struct outbox *outbox, struct frame frame)
{
    queue_bytes(outbox, &frame, sizeof(frame));
}

static void queue_piece(struct outbox *outbox, struct piece piece)
{
    piece.end = outbox->queued_bytes;
    outbox->pieces[outbox->queued_pieces++] = piece;
    outbox->backlog += piece.length;
}

/* An idle socket copies to the start of a page, and a large buffer mostly starts at or just after
 * one too. AMD's Zen 3 copies at under a third of its speed to a place 1 to 31 bytes further into
 * a page than the source, which is where a short frame alone would put the payload. */
static void queue_gap(struct connection *connection, uint64_t payload_length)
{
    struct outbox *outbox = connection->outbox;

    if (!connection->takes_gaps || payload_length < SMALLEST_AFTER_GAP ||
        outbox->backlog >= GAP_BYTES ||
        !fits(connection, sizeof(struct frame) + GAP_BYTES + sizeof(struct request_frame)))
        return;
    queue_frame(outbox, (struct frame){FRAME_GAP, .value = GAP_BYTES});
    queue_bytes(outbox, (const uint8_t[GAP_BYTES]){0}, GAP_BYTES);
}

static void queue_answers(struct connection *connection)
{
    struct outbox *outbox = connection->outbox;

    while (ring_count(&outbox->owed) && fits(connection, ANSWER_BYTES)) {
        const struct answer *answer = &outbox->answers[outbox->owed.first++ % TRANSFER_WINDOW];
        if (answer->source.length) {
            queue_gap(connection, answer->source.length);
            queue_frame(outbox, (struct frame){.type = FRAME_BYTES});
            queue_piece(outbox, (struct piece){.served = true,
                                               .payload = (void *)(uintptr_t)answer->source.address,
                                               .length = answer->source.length,
                                               .key = answer->source.key});
        }
        queue_frame(outbox, (struct frame){FRAME_DONE, answer->refused, .value = TAKES_GAPS});
    }
}

static bool still_blocked(const struct connection *connection)
{
    return connection->blocked &&
           events_now_ns(&connection->port->events) - connection->blocked_ns < RETRY_NS;
}

/* The outbox, if it can take that many bytes and a piece. What the peer is owed goes first. */
static struct outbox *room_for(struct connection *connection, size_t bytes)
{
    if (connection->failed || connection->send_error)
        return NULL;
    struct outbox *outbox = outbox_of(connection);
    if (!outbox)
        return NULL;
    if (unlikely(connection->blocked) && !still_blocked(connection)) {
        outbox_send(connection);
        outbox_mark_busy(connection);
    }
    queue_answers(connection);
    return !ring_count(&outbox->owed) && fits(connection, bytes) ? outbox : NULL;
}

/* For WEFT_HINT_NOW: whether the kernel will take all that is queued, and that much more. */
static bool leaves_at_once(struct connection *connection, size_t length)
{
    length += connection->outbox->backlog;
    if (!connection->blocked &&
        socket_has_room(connection, connection->tls ? tls_sealed_size(length) : length))
        return true;
    if (!connection->blocked)
        outbox_send(connection);
    outbox_mark_busy(connection);
    connection->wants_room = true;
    connection_watch(connection);
    return false;
}

static struct outbox *room_for_packet(struct weft_link *link, size_t copied, size_t in_place)
{
    struct connection *connection = connection_of(link);
    struct outbox *outbox = room_for(connection, sizeof(struct frame) + copied);

    if (outbox && link->hints & WEFT_HINT_NOW &&
        !leaves_at_once(connection, sizeof(struct frame) + copied + in_place))
        return NULL;
    return outbox;
}

void outbox_answer(struct connection *connection, const struct answer *answer)
{
    struct outbox *outbox = outbox_of(connection);

    if (!outbox) {
        connection_fail(connection, WEFT_ERR_NO_MEMORY, ENOMEM, "out of memory");
    } else if (ring_count(&outbox->owed) == TRANSFER_WINDOW) {
        connection_fail(connection, WEFT_ERR_PROTOCOL, 0, "it asked for too many transfers");
    } else {
        outbox->answers[outbox->owed.next++ % TRANSFER_WINDOW] = *answer;
        outbox_mark_busy(connection);
    }
}

/* ---- Sending ---- */

/* The arguments of one system call, and the regions that it holds open. */
struct batch {
    struct iovec iov[MAX_IOV];
    struct weft_region *pins[MAX_IOV];
    unsigned iov_count;
    unsigned pin_count;
    size_t length;
};

static void add(struct batch *batch, const void *bytes, size_t length)
{
    if (length == 0)
        return;
    batch->iov[batch->iov_count++] = (struct iovec){(void *)(uintptr_t)bytes, length};
    batch->length += length;
}

/* The frame has promised the bytes of a region that has since closed. Zeros keep the stream in
 * step, and the FRAME_DONE after them, which is still in the outbox, tells the truth. */
static void pin_or_revoke(struct connection *connection, struct batch *batch, struct piece *piece)
{
    struct weft_remote rest = {(uintptr_t)piece->payload, piece->length, piece->key};

    if (weft_region_pin(connection->link->port->device, &rest, WEFT_REMOTE_READABLE,
                        &batch->pins[batch->pin_count]) == WEFT_OK) {
        batch->pin_count++;
    } else {
        piece->revoked = true;
        connection->outbox->bytes[piece->end + offsetof(struct frame, refused)] = true;
    }
}

static void gather(struct connection *connection, struct batch *batch)
{
    static uint8_t zeros[64 * 1024]; /* never written; not const, so it takes no room on disk */
    struct outbox *outbox = connection->outbox;
    uint32_t from = outbox->sent_bytes;

    batch->iov_count = batch->pin_count = 0;
    batch->length = 0;
    for (uint32_t i = outbox->sent_pieces; i < outbox->queued_pieces; i++) {
        struct piece *piece = &outbox->pieces[i];
        if (piece->length == 0)
            continue;
        add(batch, outbox->bytes + from, piece->end - from);
        from = piece->end;
        if (piece->served && !piece->revoked)
            pin_or_revoke(connection, batch, piece);
        if (piece->revoked) {
            add(batch, zeros, piece->length < sizeof(zeros) ? piece->length : sizeof(zeros));
            return;
        }
        add(batch, piece->payload, piece->length);
        if (batch->iov_count + 2 > MAX_IOV)
            return;
    }
    add(batch, outbox->bytes + from, outbox->queued_bytes - from);
}

static uint64_t take_up_to(uint64_t *budget, uint64_t wanted)
{
    uint64_t taken = wanted < *budget ? wanted : *budget;
    *budget -= taken;
    return taken;
}

static void mark_sent(struct outbox *outbox, uint64_t sent)
{
    outbox->backlog -= sent;
    outbox->sent_total += sent;
    for (; outbox->sent_pieces < outbox->queued_pieces; outbox->sent_pieces++) {
        struct piece *piece = &outbox->pieces[outbox->sent_pieces];
        outbox->sent_bytes += (uint32_t)take_up_to(&sent, piece->end - outbox->sent_bytes);
        if (piece->length) {
            uint64_t part = take_up_to(&sent, piece->length);
            piece->payload += part;
            piece->length -= part;
        }
        if (outbox->sent_bytes < piece->end || piece->length)
            return;
    }
    outbox->sent_bytes += (uint32_t)sent;
}

/* The reader reports the failure, once it has delivered what the peer sent before. */
static void break_off(struct connection *connection, int error)
{
    connection->send_error = error;
    shutdown(connection->socket.fd, SHUT_RDWR);
}

static ssize_t write_batch(struct connection *connection, struct batch *batch)
{
    int fd = connection->socket.fd;

    if (connection->tls)
        return tls_send(connection->tls, batch->iov, batch->iov_count);
    if (batch->iov_count == 1)
        return send(fd, batch->iov[0].iov_base, batch->length, MSG_NOSIGNAL);
    return sendmsg(fd, &(struct msghdr){.msg_iov = batch->iov, .msg_iovlen = batch->iov_count},
                   MSG_NOSIGNAL);
}

/* Returns whether the socket took the whole batch. */
static bool send_batch(struct connection *connection)
{
    struct batch batch;

    gather(connection, &batch);
    ssize_t sent = write_batch(connection, &batch);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        break_off(connection, errno);
    while (batch.pin_count)
        weft_region_unpin(batch.pins[--batch.pin_count]);
    if (unlikely(list_empty(&connection->unconfirmed_node)))
        delivery_follow(connection);
    if (sent <= 0)
        return false;
    mark_sent(connection->outbox, (uint64_t)sent);
    connection->credit -=
        socket_charge(connection, connection->tls ? tls_sealed_size((size_t)sent) : (size_t)sent);
    connection->port->stirred = true;
    return (size_t)sent >= batch.length;
}

/* Starts the array over, once no piece has bytes to send or a ticket to return. */
static void recycle_pieces(struct outbox *outbox)
{
    while (outbox->returned_pieces < outbox->sent_pieces &&
           !outbox->pieces[outbox->returned_pieces].ticket)
        outbox->returned_pieces++;
    if (outbox->returned_pieces == outbox->queued_pieces)
        outbox->returned_pieces = outbox->sent_pieces = outbox->queued_pieces = 0;
}

void outbox_send(struct connection *connection)
{
    struct outbox *outbox = connection->outbox;
    bool flowing = !connection->send_error;

    if (connection->lazy.held)
        lazy_release(connection);
    queue_answers(connection);
    while (flowing && outbox->backlog)
        flowing = send_batch(connection);
    connection->blocked = !flowing;
    if (flowing) {
        outbox->sent_bytes = outbox->queued_bytes = 0;
        recycle_pieces(outbox);
    } else {
        connection->credit = 0;
        connection->blocked_ns = events_now_ns(&connection->port->events);
    }
    if (!connection->hot)
        connection_watch(connection);
}

/* With hw_tcp.hold_bursts, the first thing since the last poll leaves at once, and the rest waits
 * as if the caller had promised more. Replies to what one read of the socket gave leave together.
 */
static bool may_hold(const struct connection *connection, bool has_ticket)
{
    const struct tcp_port *port = connection->port;
    uint32_t hints = connection->link->hints;
    bool in_burst = port->host->hold_bursts && has_ticket && connection->sent_round == port->round;
    bool is_reply = connection->delivering && !has_ticket;

    return (hints & WEFT_HINT_MORE || in_burst || is_reply) && !(hints & WEFT_HINT_NOW) &&
           connection->outbox->backlog < port->host->batch_size &&
           connection->outbox->queued_pieces < MAX_PIECES;
}

static void send_or_hold(struct connection *connection, bool has_ticket)
{
    outbox_mark_busy(connection);
    if (connection->lazy.unanswered && !connection->delivering)
        lazy_answer(connection);
    if (connection->blocked || may_hold(connection, has_ticket))
        return;
    connection->sent_round = connection->port->round;
    outbox_send(connection);
}

static int send_packet(struct connection *connection, const void *payload, size_t length,
                       struct weft_op *ticket)
{
    struct outbox *outbox = connection->outbox;

    if (ticket || length)
        queue_piece(outbox, (struct piece){.payload = payload, .length = length});
    uint32_t index = outbox->queued_pieces - 1;
    send_or_hold(connection, ticket);
    if (outbox->backlog == 0)
        return WEFT_DONE;
    if (ticket)
        outbox->pieces[index].ticket = ticket;
    return WEFT_POSTED;
}

void *link_reserve(struct weft_link *link, size_t length)
{
    struct outbox *outbox = room_for_packet(link, length, 0);
    return outbox ? outbox->bytes + outbox->queued_bytes + sizeof(struct frame) : NULL;
}

int link_commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct connection *connection = connection_of(link);

    queue_frame(connection->outbox, (struct frame){FRAME_PACKET, .value = (uint32_t)length});
    queue_in_place(connection->outbox, length);
    if (link->hints & WEFT_HINT_LAZY && connection->delivering)
        lazy_offer(connection, sizeof(struct frame) + length);
    return send_packet(connection, NULL, 0, ticket);
}

int link_send_gather(struct weft_link *link, const void *header, size_t header_length,
                     const void *payload, size_t payload_length, struct weft_op *ticket)
{
    struct connection *connection = connection_of(link);
    struct outbox *outbox = room_for_packet(link, header_length, payload_length);
    uint32_t length = (uint32_t)(header_length + payload_length);

    if (!outbox)
        return WEFT_ERR_AGAIN;
    queue_frame(outbox, (struct frame){FRAME_PACKET, .value = length});
    queue_bytes(outbox, header, header_length);
    return send_packet(connection, payload, payload_length, ticket);
}

int link_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                  struct weft_op *ticket)
{
    struct connection *connection = connection_of(link);
    struct outbox *outbox = room_for(connection, sizeof(struct request_frame));
    struct request_frame frame = {{FRAME_READ, .value = TAKES_GAPS}, transfer->remote};
    struct request request = {.ticket = ticket};

    if (!outbox || ring_count(&outbox->asked) == TRANSFER_WINDOW)
        return WEFT_ERR_AGAIN;
    if (transfer->write) {
        frame.frame.type = transfer->has_data ? FRAME_WRITE_DATA : FRAME_WRITE;
        frame.frame.value = transfer->has_data ? transfer->data : TAKES_GAPS;
        queue_gap(connection, frame.remote.length);
        queue_bytes(outbox, &frame, sizeof(frame));
        queue_piece(outbox,
                    (struct piece){.payload = transfer->local, .length = frame.remote.length});
    } else {
        request.destination = transfer->local;
        request.expected = frame.remote.length;
        connection->reads_pending += request.expected > 0;
        queue_bytes(outbox, &frame, sizeof(frame));
    }
    request.sent_at = outbox->sent_total + outbox->backlog;
    outbox->requests[outbox->asked.next++ % TRANSFER_WINDOW] = request;
    send_or_hold(connection, true);
    return WEFT_POSTED;
}

/* ---- Returning tickets ---- */

/* The core may send from inside the call, so every step reads the outbox afresh. */
static int return_sent_tickets(struct outbox *outbox)
{
    int count = 0;

    while (outbox->returned_pieces < outbox->sent_pieces) {
        struct weft_op *ticket = outbox->pieces[outbox->returned_pieces++].ticket;
        if (ticket) {
            weft_op_transmitted(ticket, WEFT_OK, 0);
            count++;
        }
    }
    recycle_pieces(outbox);
    return count;
}

static bool awaits_answer(const struct connection *connection)
{
    return connection->lazy.held && connection->lazy.held == connection->outbox->backlog &&
           !ring_count(&connection->outbox->owed) && lazy_is_fresh(connection);
}

int outbox_advance(struct connection *connection)
{
    struct outbox *outbox = connection->outbox;

    if (!outbox) {
        connection_watch(connection);
        return 0;
    }
    /* Epoll says when a blocked socket has room, unless it is hot. */
    if ((!connection->blocked || connection->hot) && !awaits_answer(connection))
        outbox_send(connection);
    int count = return_sent_tickets(outbox);
    if (outbox->backlog || ring_count(&outbox->owed)) {
        if (!connection->blocked || connection->hot)
            outbox_mark_busy(connection);
    } else if (!ring_count(&outbox->asked)) {
        outbox_give_back(connection);
    } else if (!outbox->queued_pieces) {
        outbox_shrink(connection);
    }
    return count;
}

static void return_lost(struct weft_op *ticket)
{
    if (ticket)
        weft_op_transmitted(ticket, weft_fail(WEFT_ERR_PEER_LOST, "its connection is closed"), 0);
}

void outbox_abandon(struct connection *connection)
{
    struct outbox *outbox = connection->outbox;

    if (!outbox)
        return;
    return_sent_tickets(outbox);
    for (uint32_t i = outbox->sent_pieces; i < outbox->queued_pieces; i++)
        return_lost(outbox->pieces[i].ticket);
    while (ring_count(&outbox->asked))
        return_lost(outbox->requests[outbox->asked.first++ % TRANSFER_WINDOW].ticket);
    outbox_give_back(connection);
}
