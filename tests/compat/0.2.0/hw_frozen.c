/* hw_frozen: packets, reads and writes between processes on one host, over Unix sockets.
 *
 * The kit's switchboard makes the connections, and admits only callers that hold the endpoint's
 * address. Frames follow, one in each datagram. When a link breaks, the module only says so: Weft
 * connects again and repeats what was lost. See weft-module(7). */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/random.h>
#include <sys/un.h>
#include <weft/kit/switchboard.h>

#define MTU 16384
#define LOCATOR_SIZE 8
#define BATCH 32 /* frames from one line in one poll */

enum frame_kind {
    PACKET,
    READ,
    WRITE,
    WRITE_WITH_DATA,
    ANSWER,
};

struct frame {
    uint16_t kind;
    int16_t status;
    uint32_t data;
    struct weft_remote remote;
    uint8_t bytes[MTU];
};

#define HEADER_SIZE offsetof(struct frame, bytes)

/* A port's own state. */
struct station {
    struct switchboard switchboard;
    struct frame in, out, reserved;
};

/* One connection, with the one read or write that may await its answer. */
struct channel {
    struct line line;
    struct weft_op *ticket;
    void *destination; /* of a read */
    size_t expected;
};

/* ---- Sending ---- */

/* A socket that counts as writable is at most a quarter full, so it takes a frame and an answer. */
static bool has_room(struct line *line)
{
    if (poll(&(struct pollfd){.fd = line->watch.fd, .events = POLLOUT}, 1, 0) == 1)
        return true;
    watch_want(&line->watch, EPOLLIN | EPOLLOUT); /* wakes an endpoint that sleeps meanwhile */
    return false;
}

/* Trouble ends the connection, which shows once what the peer had sent has been read. */
static void send_frame(struct line *line, const struct frame *frame, size_t length)
{
    if (send(line->watch.fd, frame, HEADER_SIZE + length, MSG_NOSIGNAL) < 0)
        shutdown(line->watch.fd, SHUT_RDWR);
}

static void *reserve(struct weft_link *link, size_t length)
{
    struct station *station = link->port->state;

    return has_room(link->state) ? station->reserved.bytes : NULL;
}

static int commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct station *station = link->port->state;

    send_frame(link->state, &station->reserved, length);
    return WEFT_DONE;
}

/* ---- Reads and writes ---- */

/* An adapter would pin the pages here, and choose its half of the key. */
static int register_memory(struct weft_device *device, struct weft_registration *registration)
{
    uint32_t key;

    if (getrandom(&key, sizeof(key), 0) != sizeof(key))
        return weft_fail(WEFT_ERR_NO_REGISTRATION, "no random key: %s", strerror(errno));
    registration->key = (registration->key & ~(uint64_t)UINT32_MAX) | key;
    return WEFT_OK;
}

static int deregister_memory(struct weft_device *device, struct weft_registration *registration)
{
    return WEFT_OK; /* weft_region_pin() refuses the key from here on */
}

static int transfer(struct weft_link *link, const struct weft_transfer *request,
                    struct weft_op *ticket)
{
    struct channel *channel = link->state;
    struct frame *frame = &((struct station *)link->port->state)->out;
    const size_t carried = request->write ? request->remote.length : 0;

    if (channel->ticket || !has_room(&channel->line))
        return WEFT_ERR_AGAIN;
    channel->ticket = ticket;
    channel->destination = request->local;
    channel->expected = request->remote.length - carried;
    frame->kind = request->has_data ? WRITE_WITH_DATA : request->write ? WRITE : READ;
    frame->data = request->data;
    frame->remote = request->remote;
    if (carried)
        memcpy(frame->bytes, request->local, carried);
    send_frame(&channel->line, frame, carried);
    return WEFT_POSTED;
}

/* Does in software what the peer's adapter would do. Returns false if the frame is malformed. */
static bool serve(struct line *line, const struct frame *request, size_t length)
{
    const bool reading = request->kind == READ;
    struct frame *answer = &((struct station *)line->link->port->state)->out;
    void *memory = (void *)(uintptr_t)request->remote.address;
    struct weft_region *region;

    if (reading ? request->remote.length > MTU : request->remote.length != length)
        return false;

    int status = weft_region_pin(line->link->port->device, &request->remote,
                                 reading ? WEFT_REMOTE_READABLE : WEFT_REMOTE_WRITABLE, &region);

    if (status == WEFT_OK) {
        memcpy(reading ? answer->bytes : memory, reading ? memory : request->bytes,
               request->remote.length);
        weft_region_unpin(region);
    }
    answer->kind = ANSWER;
    answer->status = (int16_t)status;
    send_frame(line, answer, reading && status == WEFT_OK ? request->remote.length : 0);
    if (request->kind == WRITE_WITH_DATA && status == WEFT_OK)
        weft_link_written(line->link, request->data, length, WEFT_OK);
    return true;
}

static void return_ticket(struct channel *channel, int status)
{
    struct weft_op *ticket = channel->ticket;

    channel->ticket = NULL;
    if (ticket)
        weft_op_transmitted(ticket, status, 0);
}

static bool take_answer(struct channel *channel, const struct frame *answer, size_t length)
{
    if (!channel->ticket || length != (answer->status ? 0 : channel->expected))
        return false;
    if (length)
        memcpy(channel->destination, answer->bytes, length);
    return_ticket(channel,
                  answer->status ? weft_fail(WEFT_ERR_ACCESS, "the peer refused it") : WEFT_OK);
    return true;
}

/* ---- Receiving ---- */

/* Returns whether there may be more. A frame stays in the socket until Weft has taken it. */
static bool receive_one(struct line *line)
{
    struct frame *frame = &((struct station *)line->link->port->state)->in;
    ssize_t length = recv(line->watch.fd, frame, sizeof(*frame), MSG_PEEK);
    bool good = length >= (ssize_t)HEADER_SIZE;

    if (length < 0) /* ECONNRESET comes once, ahead of what the peer had sent */
        return errno == ECONNRESET;
    length -= HEADER_SIZE;
    if (good && frame->kind == ANSWER)
        good = take_answer((struct channel *)line, frame, length);
    else if (good && frame->kind != PACKET)
        good = serve(line, frame, length);
    else if (good && weft_link_receive(line->link, frame->bytes, length) == WEFT_ERR_AGAIN)
        return false;
    if (good)
        recv(line->watch.fd, NULL, 0, 0);
    else
        watch_close(&line->watch);
    return good;
}

/* Whether the peer is dead shows when Weft connects again. */
static void break_link(struct weft_link *link)
{
    for (struct line *line = link->state; line; line = line->next)
        while (line->greeted && receive_one(line))
            continue;
    weft_link_fail(link, WEFT_ERR_LINK_DOWN, 0, "the peer hung up");
}

static void line_ready(struct line *line, uint32_t happened)
{
    if (happened & EPOLLOUT)
        watch_want(&line->watch, EPOLLIN);
    for (int i = 0; i < BATCH && receive_one(line); i++)
        continue;
    if (line->watch.fd < 0)
        break_link(line->link);
}

static void line_leaves(struct line *line)
{
    return_ticket((struct channel *)line, WEFT_ERR_PEER_LOST);
}

/* ---- Ports and links ---- */

/* An abstract name, which leaves no file behind. */
static struct sockaddr_un socket_name(const uint8_t *locator)
{
    static const char prefix[] = "\0weft/hw_frozen/";
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    memcpy(name.sun_path, prefix, sizeof(prefix) - 1);
    memcpy(name.sun_path + sizeof(prefix) - 1, locator, LOCATOR_SIZE);
    return name;
}

static int open_port(struct weft_port *port)
{
    static const struct switchboard_rules rules = {sizeof(struct station), sizeof(struct channel),
                                                   SOCK_SEQPACKET, line_ready, line_leaves};
    struct sockaddr_un name = socket_name(port->identity->name);

    /* The locator goes into the endpoint's address, and is all a peer needs to find us. */
    memcpy(port->locator, port->identity->name, LOCATOR_SIZE);
    port->locator_length = LOCATOR_SIZE;
    return switchboard_open(port, &rules, (struct sockaddr *)&name, sizeof(name));
}

static int connect_link(struct weft_link *link)
{
    if (link->locator_length != LOCATOR_SIZE)
        return weft_fail(WEFT_ERR_INVALID, "its locator has %u bytes", link->locator_length);

    struct sockaddr_un name = socket_name(link->locator);

    return switchboard_call(link, (struct sockaddr *)&name, sizeof(name));
}

static int open_device(struct weft_device *device)
{
    device->max_transfer = MTU;
    return WEFT_OK;
}

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities = WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_INSTANT | WEFT_HW_DEVICE_KEYS |
                    WEFT_HW_REPORTS_DEATH,
    .mtu = MTU,
    .open_device = open_device,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .open_port = open_port,
    .close_port = switchboard_close,
    .poll = switchboard_poll,
    .service = switchboard_service,
    .connect = connect_link,
    .close_link = switchboard_hang_up,
    .reserve = reserve,
    .commit = commit,
    .transfer = transfer,
};

WEFT_MODULE(.name = "hw_frozen", .help = "Processes on one host, over Unix sockets",
            .wire_version = 1, .hardware = &hardware)
