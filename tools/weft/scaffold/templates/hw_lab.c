/* hw_lab: packets, reads and writes between processes on one host, over Unix sockets.
 *
 * Each port listens on an abstract name, which leaves no file behind. The kit's greeting admits
 * only callers that hold the endpoint's address. Frames follow, one in each datagram. When a link
 * breaks, the module only says so: Weft connects again and repeats what was lost.
 * See weft-module(7). */
#include <poll.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/greeter.h>
#include <weft/kit/listener.h>

#define MTU 16384
#define LOCATOR_SIZE 8
#define BATCH 32 /* frames from one channel in one poll */
#define MAX_TRANSFERS 16
#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)

enum frame_kind {
    PACKET,
    READ,
    WRITE,
    WRITE_WITH_DATA,
    ANSWER, /* to the oldest read or write */
};

struct frame {
    uint16_t kind;
    int16_t status;
    uint32_t data;
    struct weft_remote remote;
    uint8_t bytes[];
};

/* A frame that waits for room in the socket, or a transfer that waits for its answer. */
struct pending {
    struct list node;
    struct weft_op *ticket;
    void *destination; /* of a read */
    size_t length;
    uint8_t copy[];
};

/* One connection. A link has two if both sides call at once, and sends on link->state. */
struct channel {
    struct watch watch;
    struct list node;
    struct weft_link *link;
    struct greeter greeter;
    bool greeted;
    struct list unsent, unanswered;
    unsigned transfers;
};

struct guest {
    struct caller caller;
    struct greeter greeter;
};

/* A port's own state. */
struct station {
    struct events events;
    struct listener listener;
    struct list channels;
    struct frame *in, *out, *reserved;
};

static struct station *station_of(const struct channel *channel)
{
    return channel->link->port->state;
}

static struct sockaddr_un socket_name(const uint8_t *locator)
{
    static const char prefix[] = "\0weft/hw_lab/";
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    memcpy(name.sun_path, prefix, sizeof(prefix) - 1);
    memcpy(name.sun_path + sizeof(prefix) - 1, locator, LOCATOR_SIZE);
    return name;
}

/* ---- Sending ---- */

static struct pending *add_pending(struct list *list, struct weft_op *ticket, size_t copy_length)
{
    struct pending *pending = malloc(sizeof(*pending) + copy_length);

    if (pending) {
        *pending = (struct pending){.ticket = ticket, .length = copy_length};
        list_append(list, &pending->node);
    }
    return pending;
}

static void end_oldest(struct list *list, int status)
{
    struct pending *pending = container_of(list_pop(list), struct pending, node);

    if (pending->ticket)
        weft_op_transmitted(pending->ticket, status, 0);
    free(pending);
}

/* False if the socket is full. A hang-up is noticed when what the peer had sent has been read. */
static bool try_send(struct channel *channel, const void *frame, size_t length)
{
    return send(channel->watch.fd, frame, length, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

/* WEFT_DONE if the frame has left. WEFT_POSTED if a copy waits, and keeps the ticket till then. */
static int send_frame(struct channel *channel, const struct frame *frame, size_t length,
                      struct weft_op *ticket)
{
    length += sizeof(*frame);
    if (list_empty(&channel->unsent) && try_send(channel, frame, length))
        return WEFT_DONE;

    struct pending *pending = add_pending(&channel->unsent, ticket, length);

    if (!pending) {
        weft_link_fail(channel->link, WEFT_ERR_NO_MEMORY, 0, "no memory for a frame");
        return WEFT_DONE;
    }
    memcpy(pending->copy, frame, length);
    watch_want(&channel->watch, EPOLLIN | EPOLLOUT);
    return WEFT_POSTED;
}

static void send_unsent(struct channel *channel)
{
    for (struct pending *next; (next = list_first(&channel->unsent, struct pending, node));) {
        if (!try_send(channel, next->copy, next->length))
            return;
        end_oldest(&channel->unsent, WEFT_OK);
    }
    watch_want(&channel->watch, EPOLLIN);
}

static void *reserve(struct weft_link *link, size_t length)
{
    struct channel *channel = link->state;
    struct pollfd socket = {.fd = channel->watch.fd, .events = POLLOUT};

    if (!list_empty(&channel->unsent))
        return NULL;
    /* A copy would leave only on a later call, which the application may not make. */
    if (link->hints & WEFT_HINT_NOW && poll(&socket, 1, 0) != 1) {
        watch_want(&channel->watch, EPOLLIN | EPOLLOUT);
        return NULL;
    }
    return station_of(channel)->reserved->bytes;
}

static int commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct channel *channel = link->state;

    return send_frame(channel, station_of(channel)->reserved, length, ticket);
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
    struct frame *frame = station_of(channel)->out;
    const size_t carried = request->write ? request->remote.length : 0;

    if (!list_empty(&channel->unsent) || channel->transfers == MAX_TRANSFERS)
        return WEFT_ERR_AGAIN;

    struct pending *pending = add_pending(&channel->unanswered, ticket, 0);

    if (!pending)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a transfer");
    pending->destination = request->local;
    pending->length = request->remote.length - carried;
    channel->transfers++;
    *frame = (struct frame){.kind = request->has_data ? WRITE_WITH_DATA
                                    : request->write  ? WRITE
                                                      : READ,
                            .data = request->data,
                            .remote = request->remote};
    if (carried)
        memcpy(frame->bytes, request->local, carried);
    send_frame(channel, frame, carried, NULL);
    return WEFT_POSTED;
}

/* Does in software what the peer's adapter would do. Returns false if the frame is malformed. */
static bool serve(struct channel *channel, const struct frame *request, size_t length)
{
    const bool reading = request->kind == READ;
    struct frame *answer = station_of(channel)->out;
    void *memory = (void *)(uintptr_t)request->remote.address;
    struct weft_region *region;

    if (reading ? request->remote.length > MTU : request->remote.length != length)
        return false;

    int status = weft_region_pin(channel->link->port->device, &request->remote,
                                 reading ? WEFT_REMOTE_READABLE : WEFT_REMOTE_WRITABLE, &region);

    *answer = (struct frame){.kind = ANSWER, .status = status};
    if (status == WEFT_OK) {
        memcpy(reading ? answer->bytes : memory, reading ? memory : request->bytes,
               request->remote.length);
        weft_region_unpin(region);
    }
    send_frame(channel, answer, reading && status == WEFT_OK ? request->remote.length : 0, NULL);
    if (request->kind == WRITE_WITH_DATA && status == WEFT_OK)
        weft_link_written(channel->link, request->data, length, WEFT_OK);
    return true;
}

static bool take_answer(struct channel *channel, const struct frame *answer, size_t length)
{
    struct pending *oldest = list_first(&channel->unanswered, struct pending, node);

    if (!oldest || length != (answer->status ? 0 : oldest->length))
        return false;
    if (length)
        memcpy(oldest->destination, answer->bytes, length);
    channel->transfers--;
    end_oldest(&channel->unanswered,
               answer->status ? weft_fail(WEFT_ERR_ACCESS, "the peer refused it") : WEFT_OK);
    return true;
}

/* ---- Receiving ---- */

/* Returns whether there may be more. A frame stays in the socket until Weft has taken it. */
static bool receive_one(struct channel *channel)
{
    struct frame *frame = station_of(channel)->in;
    ssize_t length = recv(channel->watch.fd, frame, sizeof(*frame) + MTU, MSG_PEEK);
    bool good = length >= (ssize_t)sizeof(*frame);

    if (length < 0) /* ECONNRESET comes once, ahead of what the peer had sent */
        return errno == ECONNRESET;
    length -= sizeof(*frame);
    if (good && frame->kind == ANSWER)
        good = take_answer(channel, frame, length);
    else if (good && frame->kind != PACKET)
        good = serve(channel, frame, length);
    else if (good && weft_link_receive(channel->link, frame->bytes, length) == WEFT_ERR_AGAIN)
        return false;
    if (good)
        recv(channel->watch.fd, NULL, 0, 0);
    else
        watch_close(&channel->watch);
    return good;
}

/* Whether the peer is dead shows when Weft connects again. */
static void break_link(struct weft_link *link)
{
    struct station *station = link->port->state;

    weft_list_each (node, &station->channels) {
        struct channel *channel = container_of(node, struct channel, node);

        while (channel->link == link && channel->greeted && receive_one(channel))
            continue;
    }
    weft_link_fail(link, WEFT_ERR_LINK_DOWN, 0, "the peer hung up");
}

static void greet(struct channel *channel)
{
    enum greeter_result result = greeter_call(&channel->greeter, channel->link);

    if (result == GREETER_PROVEN) {
        channel->greeted = true;
        weft_link_ready(channel->link);
    } else if (result != GREETER_PENDING) {
        watch_close(&channel->watch);
        weft_link_fail(channel->link,
                       result == GREETER_ENDED ? WEFT_ERR_LINK_DOWN : WEFT_ERR_UNREACHABLE, 0, "%s",
                       channel->greeter.finding);
    }
}

static void channel_ready(struct watch *watch, uint32_t happened)
{
    struct channel *channel = container_of(watch, struct channel, watch);

    if (!channel->greeted) {
        greet(channel);
        return;
    }
    if (happened & EPOLLOUT)
        send_unsent(channel);
    for (int i = 0; i < BATCH && receive_one(channel); i++)
        continue;
    if (watch->fd < 0)
        break_link(channel->link);
}

/* ---- Links ---- */

/* Takes over fd. NULL if memory ran out. */
static struct channel *add_channel(struct weft_link *link, int fd, bool greeted)
{
    struct station *station = link->port->state;
    struct channel *channel = malloc(sizeof(*channel));

    if (channel) {
        *channel = (struct channel){.link = link, .greeter.fd = fd, .greeted = greeted};
        watch_init(&channel->watch, &station->events, fd, channel_ready);
    }
    if (!channel || !watch_want(&channel->watch, EPOLLIN)) {
        free(channel);
        close(fd);
        return NULL;
    }
    list_init(&channel->unsent);
    list_init(&channel->unanswered);
    list_append(&station->channels, &channel->node);
    if (!link->state)
        link->state = channel;
    return channel;
}

/* It waits for the peer's greeting without a time-out: a busy peer is not a dead one. */
static int connect_link(struct weft_link *link)
{
    if (link->state)
        return WEFT_DONE; /* the peer called first */
    if (link->locator_length != LOCATOR_SIZE)
        return weft_fail(WEFT_ERR_INVALID, "its locator has %u bytes", link->locator_length);

    struct sockaddr_un name = socket_name(link->locator);
    int fd = descriptor_lift(socket(AF_UNIX, SOCKET_TYPE, 0));

    if (fd < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a socket: %s", strerror(errno));
    if (connect(fd, (struct sockaddr *)&name, sizeof(name)) != 0) {
        int status = weft_fail(errno == ECONNREFUSED ? WEFT_ERR_UNREACHABLE : WEFT_ERR_LINK_DOWN,
                               "cannot connect: %s", strerror(errno));

        close(fd);
        return status;
    }
    if (!add_channel(link, fd, false))
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a channel");
    return WEFT_POSTED;
}

/* Returns whether the caller has more to say. */
static bool hear_caller(struct caller *caller)
{
    struct greeter *greeter = &container_of(caller, struct guest, caller)->greeter;
    struct weft_port *port = caller->listener->events->port;
    struct weft_address address;

    greeter->fd = caller->watch.fd;

    enum greeter_result result = greeter_answer(greeter, port, &address);

    if (result != GREETER_PROVEN)
        return result == GREETER_PENDING;

    struct weft_link *link = weft_port_link(port, address.bytes, address.length);

    greeter_decide(greeter, port, link);
    if (link)
        add_channel(link, watch_release(&caller->watch), true);
    return false;
}

static void return_tickets(struct list *list)
{
    while (!list_empty(list))
        end_oldest(list, WEFT_ERR_PEER_LOST);
}

static void close_link(struct weft_link *link)
{
    struct station *station = link->port->state;

    weft_list_each_safe (node, &station->channels) {
        struct channel *channel = container_of(node, struct channel, node);

        if (channel->link != link)
            continue;
        watch_close(&channel->watch);
        return_tickets(&channel->unsent);
        return_tickets(&channel->unanswered);
        list_remove(node);
        free(channel);
    }
}

/* ---- Ports ---- */

static void close_port(struct weft_port *port)
{
    struct station *station = port->state;

    listener_clear(&station->listener);
    events_fini(&station->events);
    free(station->in);
    free(station->out);
    free(station->reserved);
    free(station);
}

static int start_listening(struct station *station, const uint8_t *locator)
{
    struct sockaddr_un name = socket_name(locator);
    int fd = descriptor_lift(socket(AF_UNIX, SOCKET_TYPE, 0));
    int error = fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name)) != 0 ? errno : 0;

    if (!error)
        error = listener_add(&station->listener, fd);
    else if (fd >= 0)
        close(fd);
    return error ? weft_fail(WEFT_ERR_SYSTEM, "cannot listen: %s", strerror(error)) : WEFT_OK;
}

static int open_port(struct weft_port *port)
{
    static const struct listener_rules rules = {sizeof(struct guest), hear_caller};
    struct station *station = port->state = calloc(1, sizeof(*station));

    if (!station)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a port");

    /* The locator goes into the endpoint's address, and is all a peer needs to find us. */
    memcpy(port->locator, port->identity->name, LOCATOR_SIZE);
    port->locator_length = LOCATOR_SIZE;

    int status = events_init(&station->events, port);

    listener_init(&station->listener, &station->events, &rules, WEFT_UNLIMITED);
    list_init(&station->channels);
    station->in = calloc(1, sizeof(struct frame) + MTU);
    station->out = calloc(1, sizeof(struct frame) + MTU);
    station->reserved = calloc(1, sizeof(struct frame) + MTU);
    if (!station->in || !station->out || !station->reserved)
        status = weft_fail(WEFT_ERR_NO_MEMORY, "no memory for frames");
    if (status == WEFT_OK)
        status = start_listening(station, port->locator);
    if (status != WEFT_OK)
        close_port(port);
    return status;
}

/* Every event makes the port's descriptor readable, so sleeping needs no arm(). */
static int poll_port(struct weft_port *port)
{
    return events_dispatch(&((struct station *)port->state)->events);
}

static void service(struct weft_port *port)
{
    events_service(&((struct station *)port->state)->events);
}

static int flush(struct weft_port *port)
{
    struct station *station = port->state;

    weft_list_each (node, &station->channels)
        if (port->closing && !list_empty(&container_of(node, struct channel, node)->unsent))
            return WEFT_POSTED;
    return WEFT_DONE;
}

static int open_device(struct weft_device *device)
{
    device->max_transfer = MTU;
    return WEFT_OK;
}

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities = WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_DEVICE_KEYS | WEFT_HW_REPORTS_DEATH,
    .mtu = MTU,
    .open_device = open_device,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .open_port = open_port,
    .close_port = close_port,
    .poll = poll_port,
    .service = service,
    .flush = flush,
    .connect = connect_link,
    .close_link = close_link,
    .reserve = reserve,
    .commit = commit,
    .transfer = transfer,
};

WEFT_MODULE(.name = "hw_lab", .help = "Processes on one host, over Unix sockets", .wire_version = 1,
            .hardware = &hardware)
