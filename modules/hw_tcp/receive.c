/* The incoming stream. Packets are delivered from the inbox. The payload of a read or write goes
 * from the socket straight to its place, but for the part that came along with an earlier frame. */
#include "tcp.h"

/* How far to read past what is known to be needed, when a large payload may come next. */
#define LOOKAHEAD 2048
/* Copying so much out of the inbox costs less than a system call of its own. */
#define SMALL_PAYLOAD (32 * 1024)
#define MAX_READS 16     /* in one go, so that other peers get their turn */
#define STREAK_TO_HEAT 4 /* arrivals with no sleep between them */

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void reject(struct connection *connection, const char *fault)
{
    weft_port_drop(connection->link->port);
    connection_fail(connection, WEFT_ERR_PROTOCOL, 0, fault);
}

static struct request *oldest_request(const struct connection *connection)
{
    struct outbox *outbox = connection->outbox;
    if (!outbox || outbox->asked.first == outbox->asked.next)
        return NULL;
    return &outbox->requests[outbox->asked.first % TRANSFER_WINDOW];
}

/* ---- Payloads ---- */

/* Returns where the next bytes go, or NULL to drop them. *region is then pinned, or NULL. */
static uint8_t *pin_landing(struct connection *connection, struct weft_region **region)
{
    struct landing *landing = &connection->landing;
    struct weft_remote rest = {(uintptr_t)landing->place, landing->left, landing->write.remote.key};

    *region = NULL;
    if (landing->write.frame.type && !landing->refused &&
        weft_region_pin(connection->link->port->device, &rest, WEFT_REMOTE_WRITABLE, region) < 0) {
        landing->refused = true;
        *region = NULL;
    }
    return landing->refused ? NULL : landing->place;
}

static void finish_write(struct connection *connection)
{
    const struct landing *landing = &connection->landing;
    const struct request_frame *write = &landing->write;

    outbox_answer(connection, &(struct answer){.refused = landing->refused});
    if (write->frame.type == FRAME_WRITE_DATA && !connection->failed)
        weft_link_written(connection->link, write->frame.value, write->remote.length,
                          landing->refused ? weft_fail(WEFT_ERR_ACCESS,
                                                       "its key, range or access right was refused")
                                           : WEFT_OK);
}

static void landed(struct connection *connection, size_t length)
{
    struct landing *landing = &connection->landing;

    if (!landing->refused)
        landing->place += length;
    landing->left -= length;
    if (landing->left == 0 && landing->write.frame.type)
        finish_write(connection);
}

static size_t land_from_inbox(struct connection *connection, const uint8_t *bytes, size_t available)
{
    size_t length = smaller(available, connection->landing.left);
    struct weft_region *region;
    uint8_t *place = pin_landing(connection, &region);

    if (place)
        memcpy(place, bytes, length);
    if (region)
        weft_region_unpin(region);
    landed(connection, length);
    return length;
}

/* ---- Frames ---- */

static void serve_read(struct connection *connection, const struct weft_remote *source)
{
    struct answer answer = {*source};
    struct weft_region *region;

    if (source->length) {
        if (weft_region_pin(connection->link->port->device, source, WEFT_REMOTE_READABLE, &region))
            answer = (struct answer){.refused = true};
        else
            weft_region_unpin(region);
    }
    outbox_answer(connection, &answer);
}

static void serve(struct connection *connection, const uint8_t *bytes)
{
    struct request_frame request;

    memcpy(&request, bytes, sizeof(request));
    if (request.frame.type == FRAME_READ) {
        serve_read(connection, &request.remote);
        return;
    }
    connection->landing = (struct landing){.left = request.remote.length,
                                           .place = (uint8_t *)(uintptr_t)request.remote.address,
                                           .write = request,
                                           .small = request.remote.length <= SMALL_PAYLOAD};
    if (request.remote.length == 0)
        finish_write(connection);
}

static void expect_bytes(struct connection *connection)
{
    struct request *read = oldest_request(connection);

    if (!read || !read->expected) {
        reject(connection, "it sent bytes that nobody had asked for");
        return;
    }
    connection->landing = (struct landing){.left = read->expected,
                                           .place = read->destination,
                                           .small = read->expected <= SMALL_PAYLOAD};
    connection->reads_pending--;
    read->expected = 0;
}

static void finish_request(struct connection *connection, bool refused)
{
    const struct request *request = oldest_request(connection);
    size_t encrypted = connection->tls ? tls_unreported(connection->tls) : 0;
    int status = WEFT_OK;

    /* Ending a write early would free a buffer that is still queued. */
    if (!request || (request->expected && !refused) ||
        request->sent_at > connection->outbox->sent_total + encrypted) {
        reject(connection, "it answered a transfer out of turn");
        return;
    }
    connection->reads_pending -= request->expected > 0;
    connection->outbox->asked.first++;
    outbox_mark_busy(connection);
    if (refused)
        status = weft_fail(WEFT_ERR_ACCESS, "the peer refused the access; check the key, the "
                                            "range, the region's rights, and that it is open");
    weft_op_transmitted(request->ticket, status, 0);
}

static bool deliver(struct connection *connection, const uint8_t *packet, size_t length)
{
    if (weft_link_receive(connection->link, packet, length) != WEFT_ERR_AGAIN)
        return true;
    if (!connection->failed)
        list_move(&connection->port->stalled, &connection->stalled_node);
    return false;
}

/* The size of the frame that starts with these bytes, as far as they tell. */
static size_t frame_size(const uint8_t *bytes, size_t available, struct frame *frame)
{
    *frame = (struct frame){0};
    if (available < sizeof(*frame))
        return sizeof(*frame);
    memcpy(frame, bytes, sizeof(*frame));
    if (frame->type == FRAME_PACKET || frame->type == FRAME_GAP)
        return sizeof(*frame) + frame->value;
    if (frame->type >= FRAME_READ && frame->type <= FRAME_WRITE_DATA)
        return sizeof(struct request_frame);
    return sizeof(*frame);
}

/* The peer's MTU is its own choice, so a packet may be larger than a usual inbox. */
static void make_room(struct connection *connection, size_t frame_length)
{
    if (frame_length > sizeof(struct frame) + MAX_MTU) {
        reject(connection, "it announced an oversized packet");
    } else if (frame_length + LOOKAHEAD > connection->inbox->capacity) {
        size_t capacity = frame_length + LOOKAHEAD;
        struct inbox *larger = pool_get(&connection->port->pool, sizeof(*larger) + capacity);
        if (!larger) {
            connection_fail(connection, WEFT_ERR_NO_MEMORY, ENOMEM, "out of memory");
            return;
        }
        memcpy(larger, connection->inbox, sizeof(*larger) + connection->inbox->end);
        pool_put(&connection->port->pool, connection->inbox);
        larger->capacity = (uint32_t)capacity;
        connection->inbox = larger;
    }
}

/* Returns how many bytes it used: 0 if the frame is incomplete or put off. */
static size_t take_frame(struct connection *connection, const uint8_t *bytes, size_t available)
{
    struct frame frame;
    size_t size = frame_size(bytes, available, &frame);

    if (size > available) {
        make_room(connection, size);
        return 0;
    }
    if (frame.type == FRAME_READ || frame.type == FRAME_WRITE || frame.type == FRAME_DONE)
        connection->takes_gaps = frame.value & TAKES_GAPS;
    switch (frame.zero ? 0 : frame.type) {
    case FRAME_PACKET:
        return deliver(connection, bytes + sizeof(frame), frame.value) ? size : 0;
    case FRAME_READ:
    case FRAME_WRITE:
    case FRAME_WRITE_DATA:
        serve(connection, bytes);
        break;
    case FRAME_BYTES:
        expect_bytes(connection);
        break;
    case FRAME_DONE:
        finish_request(connection, frame.refused);
        break;
    case FRAME_GAP:
        break;
    default:
        reject(connection, "it sent something that is not a frame");
    }
    return size;
}

static void take_frames(struct connection *connection)
{
    while (connection->inbox->start < connection->inbox->end && !connection->failed) {
        const struct inbox *inbox = connection->inbox;
        const uint8_t *bytes = inbox->bytes + inbox->start;
        size_t available = inbox->end - inbox->start;
        size_t used = connection->landing.left ? land_from_inbox(connection, bytes, available)
                                               : take_frame(connection, bytes, available);
        if (used == 0)
            return;
        connection->inbox->start += (uint32_t)used;
        connection->port->delivered++;
    }
}

/* ---- The socket ---- */

static void report_end(struct connection *connection, int error)
{
    bool midway = connection->landing.left || connection->inbox->end;

    if (connection->send_error && connection->send_error != EPIPE)
        error = connection->send_error;
    const char *cause = strerror(error);
    int status = WEFT_ERR_LINK_DOWN;

    if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH) {
        cause = "its host fell silent (see hw_tcp.timeout); it is down, or the network is cut";
    } else if (error == EFAULT) {
        cause = "a buffer of this process was not mapped while it was in use";
        status = WEFT_ERR_HARDWARE; /* a new connection would fare no better */
    } else if (error == EBADMSG) {
        cause = "TLS found that its bytes were altered on the way";
        weft_port_drop(connection->link->port);
    } else if (error == 0 || error == ECONNRESET) {
        cause = midway ? "the peer exited or closed it, in the middle of a frame"
                       : "the peer exited or closed its endpoint";
    }
    connection_fail(connection, status, error, cause);
}

/* Moves what is left of a frame to the front, and returns how many bytes to ask for after it. */
static size_t prepare_inbox(struct connection *connection)
{
    struct inbox *inbox = connection->inbox;
    const struct landing *landing = &connection->landing;
    struct frame frame;

    inbox->end -= inbox->start;
    if (inbox->end && inbox->start)
        memmove(inbox->bytes, inbox->bytes + inbox->start, inbox->end);
    inbox->start = 0;
    size_t room = inbox->capacity - inbox->end;
    size_t size = frame_size(inbox->bytes, inbox->end, &frame);
    /* The last payload is the best guess at the next. */
    bool large_is_near =
        !landing->small && (connection->reads_pending || (landing->left && !landing->refused));
    if (large_is_near || size > 4 * LOOKAHEAD)
        return smaller(room, size - inbox->end + LOOKAHEAD);
    return room;
}

static ssize_t read_stream(struct connection *connection, struct iovec *iov, unsigned count)
{
    if (connection->tls)
        return tls_receive(connection->tls, iov, count);
    if (count == 1)
        return recv(connection->socket.fd, iov->iov_base, iov->iov_len, 0);
    return recvmsg(connection->socket.fd, &(struct msghdr){.msg_iov = iov, .msg_iovlen = count}, 0);
}

/* One system call. Returns whether it got all that it asked for, so that there may be more. */
static bool read_socket(struct connection *connection)
{
    struct inbox *inbox = connection->inbox;
    size_t wanted = prepare_inbox(connection);
    struct weft_region *region = NULL;
    uint8_t *place = connection->landing.left ? pin_landing(connection, &region) : NULL;
    size_t direct = place ? connection->landing.left : 0;

    struct iovec iov[] = {{place, direct}, {inbox->bytes + inbox->end, wanted}};
    ssize_t got = direct ? read_stream(connection, iov, 2) : read_stream(connection, iov + 1, 1);
    int error = got < 0 ? errno : 0;
    if (region)
        weft_region_unpin(region);
    if (got <= 0) {
        if (error != EAGAIN && error != EINTR)
            report_end(connection, error);
        return false;
    }
    size_t placed = smaller(direct, (size_t)got);
    inbox->end += (uint32_t)((size_t)got - placed);
    connection->port->stirred = true;
    connection->empty_polls = 0;
    connection->streak++;
    if (placed)
        landed(connection, placed);
    take_frames(connection);
    return (size_t)got == direct + wanted;
}

static bool borrow_inbox(struct connection *connection)
{
    size_t capacity = sizeof(struct frame) + connection->port->host->mtu + LOOKAHEAD;

    connection->inbox = pool_get(&connection->port->pool, sizeof(struct inbox) + capacity);
    if (connection->inbox)
        *connection->inbox = (struct inbox){.capacity = (uint32_t)capacity};
    else
        connection_fail(connection, WEFT_ERR_NO_MEMORY, ENOMEM, "out of memory");
    return connection->inbox;
}

static bool flowing(const struct connection *connection)
{
    return !connection->failed && list_empty(&connection->stalled_node);
}

static void read_batch(struct connection *connection)
{
    for (unsigned i = 0; i < MAX_READS; i++) {
        if (!flowing(connection) || !read_socket(connection))
            return;
        /* The peer may be waiting for a reply, which should not wait for the rest of the batch. */
        if (connection->outbox && connection->outbox->backlog && !connection->blocked &&
            !connection->failed)
            outbox_send(connection);
    }
    if (!connection->tls)
        return;
    /* Epoll knows nothing of what TLS has read ahead. */
    tls_read_ahead(connection->tls, true);
    while (flowing(connection) && read_socket(connection))
        continue;
    tls_read_ahead(connection->tls, false);
}

static void adjust_heat(struct connection *connection)
{
    if (connection->seen_sleeps != connection->port->sleeps) {
        connection->seen_sleeps = connection->port->sleeps;
        connection->streak = 0;
    }
    if (connection->streak >= STREAK_TO_HEAT)
        connection_heat(connection);
    connection_watch(connection);
}

bool inbox_advance(struct connection *connection)
{
    unsigned streak = connection->streak;

    if (!flowing(connection) || (!connection->inbox && !borrow_inbox(connection)))
        return false;
    connection->delivering = true;
    take_frames(connection);
    read_batch(connection);
    connection->delivering = false;
    if (connection->inbox->start == connection->inbox->end) {
        pool_put(&connection->port->pool, connection->inbox);
        connection->inbox = NULL;
    }
    bool heard = connection->streak != streak;

    if (!connection->hot)
        adjust_heat(connection);
    return heard;
}
