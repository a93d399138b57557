/* Rings that are files of their own, passed over a connection that then stays beside them, to wake
 * a sleeper and to show the end. They serve peers that cannot use an inbox. A peer that can also
 * connects, to learn which process listens, but hangs up without a word. */
#include "shm.h"

#define HELLO_TIMEOUT_NS (5000 * MILLISECOND_NS)

struct socket_caller {
    struct caller base;
    uint64_t short_since_ns;
    struct list node;
    bool listed, named;
    uint8_t who[WEFT_SECRET_SIZE]; /* the start of its address */
};

static void read_wake_up(struct peer *peer, int socket)
{
    char byte;
    ssize_t length = recv(socket, &byte, 1, MSG_DONTWAIT);

    if (length == 0 || (length < 0 && errno != EAGAIN))
        peer_gone(peer);
}

/* ---- Calling ---- */

void socket_read_welcome(struct peer *peer)
{
    struct greeting welcome;
    int socket = peer->out.socket.fd, table_file;
    int error = greeting_peek(socket, &welcome, &table_file, WELCOME_FILES);

    if (error == EPIPE)
        peer_gone(peer);
    if (error == EAGAIN || error == EPIPE)
        return;
    if (!error) {
        error = greeting_learn(peer, &welcome, table_file);
        close(table_file);
    }
    if (is_shortage(error)) {
        /* Waiting would hold up the wake-ups behind it. Rings work without the table. */
        peer->memory.known = true;
        error = 0;
    }
    greeting_consume(socket);
    peer->awaits_welcome = error != 0;
    peer->answered |= !error;
    if (error && error != ENOMSG)
        peer_corrupt(peer, "its answer to the connection is malformed");
}

static void out_socket_ready(struct watch *watch, uint32_t happened)
{
    struct peer *peer = container_of(watch, struct peer, out.socket);

    if (peer->awaits_welcome)
        socket_read_welcome(peer);
    else
        read_wake_up(peer, watch->fd);
}

static int pass_ring(struct peer *peer, int socket)
{
    uint32_t capacity = peer->port->shm->ring_capacity;
    int file = sealed_file_create("weft-ring", RING_HEADER_SIZE + capacity);

    if (file < 0)
        return errno;
    int error = ring_open_out(peer, file, 0, capacity);
    if (!error)
        error = greeting_send(peer, socket, file);
    close(file);
    /* It gave up on a hello that was slow in coming. If it has ended, the next try says so. */
    return error == EPIPE || error == ECONNRESET ? EAGAIN : error;
}

int socket_say_hello(struct peer *peer, int socket)
{
    watch_init(&peer->out.socket, &peer->port->events, socket, out_socket_ready);

    int error = watch_want(&peer->out.socket, EPOLLIN) ? pass_ring(peer, socket) : errno;

    if (error) {
        ring_close_out(peer);
        watch_close(&peer->out.socket);
        return error;
    }
    peer->awaits_welcome = true;
    liveness_watch(peer, socket_pid(socket), socket);
    return 0;
}

/* ---- Being called ---- */

void socket_welcome(struct peer *peer)
{
    int error = greeting_send(peer, peer->in.socket.fd, -1);

    peer->owes_welcome = port_waits_out(peer->port, error, &peer->short_since_ns);
    if (peer->owes_welcome)
        timer_set_in(&peer->errand, RETRY_NS);
    /* Without the welcome, only an answer by socket tells the peer about this side's memory. */
    else if (error && error != EPIPE && error != ECONNRESET && peer->out.socket.fd < 0)
        peer_gone(peer);
}

static void in_socket_ready(struct watch *watch, uint32_t happened)
{
    read_wake_up(container_of(watch, struct peer, in.socket), watch->fd);
}

static bool call_is_over(const struct peer *peer, int socket)
{
    return peer->dead || socket_is_hung_up(socket);
}

static void take_over(struct peer *peer, struct caller *caller, const struct ring *ring)
{
    int socket = watch_release(&caller->watch);

    greeting_consume(socket);
    peer->in = *ring;
    peer->answered = true;
    watch_init(&peer->in.socket, &peer->port->events, socket, in_socket_ready);
    poll_start(peer);
    /* To answer a call that is over would start a link that the caller knows nothing of. */
    if (!watch_want(&peer->in.socket, EPOLLIN) || call_is_over(peer, socket))
        peer_gone(peer);
    liveness_watch(peer, socket_pid(socket), socket);
    if (peer->state == PEER_ALIVE)
        socket_welcome(peer);
    /* Answering now, before the next caller, gets the descriptors that the answer needs. */
    ring_drain(peer);
}

/* Returns 0 with the peer and its ring, or an errno. EBUSY: its last link has yet to close. */
static int open_hello(struct port *port, int socket, const struct greeting *hello, const int *files,
                      struct peer **peer, struct ring *ring)
{
    int error = ring_open_in(ring, port->shm, files[RING_FILE], 0, hello->ring_capacity);

    if (!error)
        error = admit_find(port, hello->address, hello->address_length, peer);
    if (error)
        return error;

    bool refuses = peer_refuses(*peer);

    if (admit_later(*peer, refuses, call_is_over(*peer, socket)))
        return EBUSY;
    return greeting_learn(*peer, hello, files[TABLE_FILE]);
}

/* A peer that keeps starting afresh leaves several calls, whose messages must keep their order. */
static bool is_behind(const struct port *port, const struct socket_caller *caller)
{
    weft_list_each (node, &port->callers) {
        const struct socket_caller *earlier = container_of(node, struct socket_caller, node);

        if (earlier->named ? memcmp(earlier->who, caller->who, sizeof(caller->who)) == 0
                           : is_readable(earlier->base.watch.fd))
            return earlier != caller;
    }
    return false;
}

static int admit(struct port *port, struct socket_caller *waiting, struct greeting *hello)
{
    struct caller *caller = &waiting->base;
    struct ring ring = {0};
    struct peer *peer = NULL;
    int files[HELLO_FILES];
    int peeked = greeting_peek(caller->watch.fd, hello, files, HELLO_FILES), error = peeked;

    if (error && error != EMFILE)
        return is_shortage(error) ? EAGAIN : error;
    if (!knows_secret(port, hello->your_secret) || hello->address_length > WEFT_MAX_ADDRESS)
        error = EPROTO;
    memcpy(waiting->who, hello->address, sizeof(waiting->who));
    waiting->named = true;
    if (!error && is_behind(port, waiting))
        error = EBUSY;
    if (!error)
        error = open_hello(port, caller->watch.fd, hello, files, &peer, &ring);
    for (int i = 0; !peeked && i < HELLO_FILES; i++)
        close(files[i]);
    if (error)
        ring_unmap(&ring);
    else
        take_over(peer, caller, &ring);
    return error;
}

static bool hear(struct caller *caller)
{
    struct port *port = container_of(caller->listener, struct port, listener);
    struct socket_caller *waiting = container_of(caller, struct socket_caller, base);
    struct greeting hello;

    if (!waiting->listed)
        list_append(&port->callers, &waiting->node);
    waiting->listed = true;

    int error = same_user(caller->watch.fd) ? admit(port, waiting, &hello) : EACCES;

    if (error == EAGAIN)
        return true;
    if (error == EBUSY || port_waits_out(port, error, &waiting->short_since_ns)) {
        caller_pause(caller, RETRY_NS);
        return true;
    }
    if (is_shortage(error))
        admit_fail(port, hello.address, hello.address_length, error);
    else if (error && error != EPIPE)
        weft_port_drop(port->public);
    return false;
}

static void leave(struct caller *caller, bool overdue)
{
    struct socket_caller *waiting = container_of(caller, struct socket_caller, base);

    if (waiting->listed)
        list_remove(&waiting->node);
    if (overdue)
        weft_port_drop(caller->listener->events->port);
}

bool sockets_have_callers(const struct port *port)
{
    return listener_callers(&port->listener) || is_readable(port->listener_fd);
}

int sockets_listen(struct port *port)
{
    static const struct listener_rules rules = {sizeof(struct socket_caller), hear, leave};
    struct socket_name name = socket_name(LISTENER_PREFIX, port->public->identity->name);

    list_init(&port->callers);
    listener_init(&port->listener, &port->events, &rules, HELLO_TIMEOUT_NS);

    int fd = port->listener_fd = socket_open(SOCK_SEQPACKET);

    if (fd < 0)
        return errno;
    if (bind(fd, (struct sockaddr *)&name.address, name.length) == 0)
        return listener_add(&port->listener, fd);

    int error = errno;

    close(fd);
    return error;
}
