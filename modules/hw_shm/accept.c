/* The listener, and the callers that have connected to it but are not peers yet. */
#include "shm.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_CALLERS 64
#define HELLO_TIMEOUT_NS (5000 * MILLISECOND_NS)
#define SPARE_DESCRIPTORS 8 /* to admit a caller and to answer it */

struct caller {
    struct watch socket;
    uint64_t deadline_ns;
    bool waiting; /* its hello is here, but cannot be acted on yet */
    TAILQ_ENTRY(caller) entry;
};

/* Pausing a descriptor that stays readable is what keeps a shortage from becoming a spin. */
static void set_paused(struct port *port, struct watch *watch, bool paused)
{
    struct epoll_event event = {.events = paused ? EPOLLONESHOT : EPOLLIN, .data.ptr = watch};

    epoll_ctl(port->public->fd, EPOLL_CTL_MOD, watch->fd, &event);
}

static void caller_close(struct port *port, struct caller *caller)
{
    port_unwatch(port, &caller->socket);
    TAILQ_REMOVE(&port->callers, caller, entry);
    port->caller_count--;
    free(caller);
}

static bool knows_secret(const struct port *port, const struct greeting *hello)
{
    uint8_t difference = 0;

    for (int i = 0; i < WEFT_SECRET_SIZE; i++)
        difference |= hello->your_secret[i] ^ port->public->identity->secret[i];
    return difference == 0;
}

static bool make_room_for_sender(struct port *port)
{
    if (port->sender_count < port->sender_capacity)
        return true;
    unsigned capacity = 2 * port->sender_capacity + 8;
    struct peer **senders = realloc(port->senders, capacity * sizeof(*senders));
    if (!senders)
        return false;
    port->senders = senders;
    port->sender_capacity = capacity;
    return true;
}

/* The peer that the hello comes from, ready for a ring. EBUSY: its last link has yet to close. */
static int find_peer(struct port *port, const struct greeting *hello, int table_file,
                     struct peer **found)
{
    struct weft_link *link = weft_port_link(port->public, hello->address, hello->address_length);

    if (!link)
        return EPROTO;
    *found = peer_of(link);
    if (!*found || !make_room_for_sender(port))
        return ENOMEM;
    if ((*found)->in.frames || (*found)->state == PEER_FAILED) {
        peer_gone(*found);
        return EBUSY;
    }
    return greeting_learn(*found, hello, table_file);
}

static void hand_over(struct port *port, struct caller *caller, struct peer *peer,
                      const struct ring *ring)
{
    int socket = caller->socket.fd;

    greeting_consume(socket);
    peer->in = *ring;
    peer->in.socket = (struct watch){socket, WATCH_SOCKET, peer};
    set_paused(port, &peer->in.socket, false);
    caller->socket.fd = -1;
    port->senders[port->sender_count++] = peer;
    peer->owes_welcome = true;
}

/* Returns 0 with the new peer, or an errno. */
static int admit(struct port *port, struct caller *caller, struct peer **peer)
{
    struct greeting hello;
    struct ring ring = {0};
    int files[HELLO_FILES];
    int error = greeting_peek(caller->socket.fd, &hello, files, HELLO_FILES);

    if (error)
        return error;
    if (!knows_secret(port, &hello) || hello.address_length > WEFT_MAX_ADDRESS)
        error = EPROTO;
    if (!error)
        error = ring_attach(&ring, port->shm, files[RING_FILE], hello.ring_capacity);
    if (!error)
        error = find_peer(port, &hello, files[TABLE_FILE], peer);
    close(files[TABLE_FILE]);
    close(files[RING_FILE]);
    if (error)
        ring_unmap(&ring);
    else
        hand_over(port, caller, *peer, &ring);
    return error;
}

static void caller_serve(struct port *port, struct caller *caller, uint64_t now_ns)
{
    struct peer *peer = NULL;
    int error = admit(port, caller, &peer);

    if (error == EAGAIN && now_ns < caller->deadline_ns) {
        port_service_in(port, caller->deadline_ns - now_ns);
        return;
    }
    if (error == EBUSY || (error != EAGAIN && port_retries(port, error))) {
        if (!caller->waiting)
            set_paused(port, &caller->socket, true);
        caller->waiting = true;
        port_service_in(port, RETRY_NS);
        return;
    }
    caller_close(port, caller);
    if (!error) {
        peer_identify(peer, peer->in.socket.fd);
        /* Answering now, before the next caller, gets the descriptors that the answer needs. */
        ring_drain(peer);
    } else if (error != EPIPE) {
        weft_port_drop(port->public);
    }
}

static struct caller *oldest_silent_caller(struct port *port)
{
    struct caller *caller = TAILQ_FIRST(&port->callers);

    while (caller && caller->waiting)
        caller = TAILQ_NEXT(caller, entry);
    return caller;
}

/* Descriptors are handed out lowest first, so the next one's number shows how many are left. */
static bool has_spare_descriptors(const struct port *port)
{
    struct rlimit limit;
    int next = fcntl(port->listener.fd, F_DUPFD_CLOEXEC, 0);

    if (next < 0)
        return false;
    close(next);
    return getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)next + SPARE_DESCRIPTORS <= limit.rlim_cur;
}

/* Returns 0 or an errno. */
static int accept_one(struct port *port, uint64_t now_ns)
{
    if (!has_spare_descriptors(port))
        return EMFILE;
    struct caller *caller = calloc(1, sizeof(*caller));
    if (!caller)
        return ENOMEM;
    int socket = accept4(port->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 || !port_watch(port, &caller->socket, socket, WATCH_CALLER, caller)) {
        int error = errno;
        free(caller);
        return error;
    }
    caller->deadline_ns = now_ns + HELLO_TIMEOUT_NS;
    TAILQ_INSERT_TAIL(&port->callers, caller, entry);
    port->caller_count++;
    if (same_user(socket)) {
        caller_serve(port, caller, now_ns);
    } else {
        caller_close(port, caller);
        weft_port_drop(port->public);
    }
    if (port->caller_count > MAX_CALLERS && (caller = oldest_silent_caller(port)))
        caller_serve(port, caller, UINT64_MAX);
    return 0;
}

void listener_serve(struct port *port)
{
    uint64_t now_ns = weft_now_ns(port_module(port));
    int error = 0;

    for (struct caller *caller = TAILQ_FIRST(&port->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, entry);
        caller_serve(port, caller, now_ns);
    }
    /* A whole backlog, since a dead peer's last words may be anywhere in it. */
    for (int i = 0; i <= SOMAXCONN && !error && is_readable(port->listener.fd); i++)
        error = accept_one(port, now_ns);

    bool paused = port_retries(port, error);
    if (paused != port->listener_paused)
        set_paused(port, &port->listener, paused);
    port->listener_paused = paused;
}

bool listener_has_callers(const struct port *port)
{
    return port->caller_count || is_readable(port->listener.fd);
}

int listener_open(struct port *port)
{
    struct sockaddr_un address;
    socklen_t length = listener_address(port->public->identity->name, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    TAILQ_INIT(&port->callers);
    if (fd < 0 || !port_watch(port, &port->listener, fd, WATCH_LISTENER, port))
        return errno;
    if (bind(fd, (struct sockaddr *)&address, length) || listen(fd, SOMAXCONN)) {
        int error = errno;
        port_unwatch(port, &port->listener);
        return error;
    }
    return 0;
}

void listener_close(struct port *port)
{
    for (struct caller *caller = TAILQ_FIRST(&port->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, entry);
        caller_close(port, caller);
    }
    /* A forked child may keep the listener open, and with it the backlog. */
    shutdown(port->listener.fd, SHUT_RDWR);
    for (int fd; (fd = accept4(port->listener.fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(fd);
    port_unwatch(port, &port->listener);
}
