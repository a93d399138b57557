/* hw_frozen: packets between one user's processes on one host, over Unix sockets.
 *
 * Each port listens on an abstract name, which leaves no file behind. Whoever connects sends its
 * address first, and packets after that. Weft's protocols do the rest. See weft-module(7). */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <weft/hardware.h>

#define MTU 16384
#define LOCATOR_SIZE 8
#define BATCH 32 /* packets from one channel in one poll */
#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

/* One connection. A link has two if both sides connect at once, and sends on link->state. */
struct channel {
    struct channel *next;
    struct weft_link *link; /* NULL until the peer has said who it is */
    int fd;                 /* -1 once the peer has hung up */
    bool lacked_room;
    size_t held; /* the length of a packet that Weft has not taken yet */
    uint8_t packet[MTU];
};

/* A port's own state. Its `fd` is an epoll set of these sockets, for Weft to sleep on. */
struct sockets {
    int listener;
    struct channel *channels; /* newest first */
    uint8_t outgoing[MTU];
};

static struct sockaddr_un socket_name(const uint8_t *locator)
{
    static const char prefix[] = "\0weft/hw_frozen/";
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    memcpy(name.sun_path, prefix, sizeof(prefix) - 1);
    memcpy(name.sun_path + sizeof(prefix) - 1, locator, LOCATOR_SIZE);
    return name;
}

static int watch(struct weft_port *port, int operation, int fd, uint32_t events)
{
    return epoll_ctl(port->fd, operation, fd, &(struct epoll_event){.events = events});
}

/* ---- Channels ---- */

static bool is_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* Takes over fd, and closes it on failure. */
static struct channel *add_channel(struct weft_port *port, int fd)
{
    struct sockets *sockets = port->state;
    struct channel *channel = is_same_user(fd) ? calloc(1, sizeof(*channel)) : NULL;

    if (!channel || watch(port, EPOLL_CTL_ADD, fd, EPOLLIN) != 0) {
        free(channel);
        close(fd);
        return NULL;
    }
    channel->fd = fd;
    channel->next = sockets->channels;
    return sockets->channels = channel;
}

static void hang_up(struct weft_port *port, struct channel *channel)
{
    if (channel->fd >= 0) {
        watch(port, EPOLL_CTL_DEL, channel->fd, 0);
        close(channel->fd);
    }
    channel->fd = -1;
}

static void remove_channel(struct weft_port *port, struct channel **place)
{
    struct channel *channel = *place;

    *place = channel->next;
    hang_up(port, channel);
    free(channel);
}

/* ---- Ports ---- */

static void close_port(struct weft_port *port)
{
    struct sockets *sockets = port->state;

    while (sockets->channels)
        remove_channel(port, &sockets->channels);
    if (sockets->listener >= 0)
        close(sockets->listener);
    if (port->fd >= 0)
        close(port->fd);
    free(sockets);
}

static int open_port(struct weft_port *port)
{
    struct sockets *sockets = port->state = calloc(1, sizeof(*sockets));

    if (!sockets)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a port");

    /* The locator goes into the endpoint's address, and is all a peer needs to find us. */
    memcpy(port->locator, port->identity->name, LOCATOR_SIZE);
    port->locator_length = LOCATOR_SIZE;

    struct sockaddr_un name = socket_name(port->locator);

    port->fd = epoll_create1(EPOLL_CLOEXEC);
    sockets->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
    if (port->fd >= 0 && sockets->listener >= 0 &&
        bind(sockets->listener, (struct sockaddr *)&name, sizeof(name)) == 0 &&
        listen(sockets->listener, SOMAXCONN) == 0 &&
        watch(port, EPOLL_CTL_ADD, sockets->listener, EPOLLIN) == 0)
        return WEFT_OK;

    int status = weft_fail(WEFT_ERR_SYSTEM, "cannot listen on a socket: %s", strerror(errno));

    close_port(port);
    return status;
}

/* ---- Links ---- */

static int connect_link(struct weft_link *link)
{
    const struct weft_address *own = link->port->address;

    if (link->state)
        return WEFT_DONE; /* the peer connected first */
    if (link->locator_length != LOCATOR_SIZE)
        return weft_fail(WEFT_ERR_INVALID, "its locator has %u bytes", link->locator_length);

    struct sockaddr_un name = socket_name(link->locator);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&name, sizeof(name)) != 0) {
        int status = weft_fail(WEFT_ERR_UNREACHABLE, "cannot connect: %s", strerror(errno));

        if (fd >= 0)
            close(fd);
        return status;
    }

    struct channel *channel = link->state = add_channel(link->port, fd);

    if (!channel)
        return weft_fail(WEFT_ERR_UNREACHABLE, "it is another user's, or memory ran out");
    channel->link = link;
    if (send(fd, own->bytes, own->length, MSG_NOSIGNAL) < 0)
        return weft_fail(WEFT_ERR_UNREACHABLE, "it hung up: %s", strerror(errno));
    return WEFT_DONE;
}

static void close_link(struct weft_link *link)
{
    struct sockets *sockets = link->port->state;

    for (struct channel **place = &sockets->channels; *place;)
        if ((*place)->link == link)
            remove_channel(link->port, place);
        else
            place = &(*place)->next;
}

/* ---- Sending ---- */

static bool has_room(const struct channel *channel)
{
    return poll(&(struct pollfd){.fd = channel->fd, .events = POLLOUT}, 1, 0) == 1;
}

/* Asking for room here means that commit() never has to wait: hence WEFT_HW_INSTANT. */
static void *reserve(struct weft_link *link, size_t length)
{
    struct sockets *sockets = link->port->state;
    struct channel *channel = link->state;

    if (has_room(channel))
        return sockets->outgoing;
    channel->lacked_room = true;
    return NULL;
}

static int commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    const struct sockets *sockets = link->port->state;
    const struct channel *channel = link->state;

    /* A hang-up is left to poll_port(), which first delivers what the peer had sent. */
    if (send(channel->fd, sockets->outgoing, length, MSG_NOSIGNAL) < 0 && errno != EPIPE &&
        errno != ECONNRESET)
        weft_link_fail(link, WEFT_ERR_HARDWARE, errno, "cannot send: %s", strerror(errno));
    return WEFT_DONE;
}

/* Arrivals wake the epoll set anyway. Room does so only where it was lacking. */
static int arm(struct weft_port *port)
{
    struct sockets *sockets = port->state;
    int status = WEFT_OK;

    for (struct channel *channel = sockets->channels; channel; channel = channel->next) {
        if (channel->lacked_room && has_room(channel)) {
            channel->lacked_room = false;
            status = WEFT_ERR_AGAIN;
        }
        watch(port, EPOLL_CTL_MOD, channel->fd, EPOLLIN | (channel->lacked_room ? EPOLLOUT : 0));
    }
    return status;
}

/* ---- Receiving ---- */

/* The peer is lost once its last channel has been read to the end. */
static void end_channel(struct weft_port *port, struct channel *ended)
{
    const struct sockets *sockets = port->state;

    hang_up(port, ended);
    for (const struct channel *other = sockets->channels; other; other = other->next)
        if (other->link == ended->link && other->fd >= 0)
            return;
    if (ended->link)
        weft_link_fail(ended->link, WEFT_ERR_PEER_LOST, 0, "it closed its endpoint or exited");
}

static void identify(struct weft_port *port, struct channel *channel)
{
    channel->link = weft_port_link(port, channel->packet, channel->held);
    if (!channel->link)
        hang_up(port, channel);
    else if (!channel->link->state)
        channel->link->state = channel;
}

/* Returns whether it passed a packet on. */
static bool receive_one(struct weft_port *port, struct channel *channel)
{
    if (!channel->held) {
        ssize_t length = recv(channel->fd, channel->packet, MTU, 0);

        if (length == 0)
            end_channel(port, channel);
        if (length <= 0)
            return false;
        channel->held = length;
    }
    if (!channel->link)
        identify(port, channel);
    else if (weft_link_receive(channel->link, channel->packet, channel->held) == WEFT_ERR_AGAIN)
        return false;
    channel->held = 0;
    return true;
}

static int poll_port(struct weft_port *port)
{
    struct sockets *sockets = port->state;
    int count = 0;

    for (int fd; (fd = accept4(sockets->listener, NULL, NULL, SOCKET_FLAGS)) >= 0;)
        add_channel(port, fd);
    for (struct channel *channel = sockets->channels; channel; channel = channel->next)
        for (int i = 0; i < BATCH && channel->fd >= 0 && receive_one(port, channel); i++)
            count++;

    /* No close_link() will come for a stranger that left. */
    for (struct channel **place = &sockets->channels; *place;)
        if (!(*place)->link && (*place)->fd < 0)
            remove_channel(port, place);
        else
            place = &(*place)->next;
    return count;
}

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities = WEFT_HW_INSTANT | WEFT_HW_REPORTS_DEATH,
    .mtu = MTU,
    .open_port = open_port,
    .close_port = close_port,
    .poll = poll_port,
    .arm = arm,
    .connect = connect_link,
    .close_link = close_link,
    .reserve = reserve,
    .commit = commit,
};

WEFT_MODULE(.name = "hw_frozen", .help = "Processes on one host, over Unix sockets",
            .wire_version = 1, .hardware = &hardware)
