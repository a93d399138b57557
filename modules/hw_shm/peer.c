/* The life of a link: connecting, noticing the peer's end, and closing. */
#include "shm.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct peer *peer_of(struct weft_link *link)
{
    if (link->state)
        return link->state;
    struct peer *peer = calloc(1, sizeof(*peer));
    if (!peer)
        return NULL;
    peer->link = link;
    peer->port = link->port->state;
    peer->in.socket.fd = peer->out.socket.fd = peer->process.fd = -1;
    LIST_INSERT_HEAD(&peer->port->peers, peer, entry);
    link->state = peer;
    return peer;
}

/* ---- Ending ---- */

static void stop_sending(struct peer *peer, enum peer_state state)
{
    peer->state = state;
    peer->room_end = peer->wanted = 0;
    peer->connecting = peer->owes_welcome = false;
}

static void hang_up(struct peer *peer)
{
    port_unwatch(peer->port, &peer->out.socket);
    port_unwatch(peer->port, &peer->in.socket);
    port_unwatch(peer->port, &peer->process);
}

void peer_gone(struct peer *peer)
{
    if (peer->state != PEER_ALIVE)
        return;
    stop_sending(peer, PEER_GONE);
    port_service_in(peer->port, 0);
}

void peer_corrupt(struct peer *peer, const char *what)
{
    if (peer->state == PEER_FAILED)
        return;
    stop_sending(peer, PEER_FAILED);
    hang_up(peer);
    weft_link_fail(peer->link, WEFT_ERR_PROTOCOL, 0,
                   "%s; look for a stray write to shared memory in either process", what);
}

static void report_end(struct peer *peer)
{
    peer->state = PEER_FAILED;
    if (peer->memory.known && peer->pid > 0 && process_is_dead(peer->pid))
        weft_link_fail(peer->link, WEFT_ERR_PEER_DEAD, 0, "its process ended");
    else if (peer->memory.known)
        weft_link_fail(peer->link, WEFT_ERR_PEER_LOST, 0,
                       "its process ended, or it closed its endpoint or this link");
    else
        weft_link_fail(peer->link, WEFT_ERR_UNREACHABLE, 0,
                       "it never answered on this host: it is elsewhere, has ended or refused");
}

static void remove_sender(struct port *port, const struct peer *peer)
{
    for (unsigned i = 0; i < port->sender_count; i++)
        if (port->senders[i] == peer)
            port->senders[i] = port->senders[--port->sender_count];
}

void peer_close(struct weft_link *link)
{
    struct peer *peer = link->state;

    if (!peer)
        return;
    stop_sending(peer, PEER_FAILED);
    transfers_abort(peer);
    hang_up(peer);
    mappings_drop(peer);
    remove_sender(peer->port, peer);
    ring_shrink(peer);
    ring_unmap(&peer->out);
    ring_unmap(&peer->in);
    if (peer->memory.table)
        munmap(peer->memory.table, TABLE_SIZE);
    /* The same peer may be waiting to come back. */
    if (peer->port->caller_count)
        port_service_in(peer->port, 0);
    LIST_REMOVE(peer, entry);
    free(peer);
    link->state = NULL;
}

/* ---- Connecting ---- */

/* A hang-up is not enough to go by: a forked child may keep the sockets open. */
void peer_identify(struct peer *peer, int socket)
{
    peer->pid = socket_pid(socket);
    if (peer->process.fd >= 0 || peer->state != PEER_ALIVE)
        return;
    int fd = socket_process(socket, peer->pid);
    if (fd >= 0)
        port_watch(peer->port, &peer->process, fd, WATCH_PROCESS, peer);
    else if (errno == ESRCH)
        peer_gone(peer);
}

static int say_hello(struct peer *peer, int socket)
{
    struct sockaddr_un address;
    socklen_t length = listener_address(peer->link->identity->name, &address);
    int ring_fd;

    if (connect(socket, (struct sockaddr *)&address, length))
        return errno;
    if (!same_user(socket))
        return EACCES;
    int error = ring_create(peer, &ring_fd);
    if (error)
        return error;
    error = greeting_send(peer, socket, ring_fd);
    close(ring_fd);
    if (error)
        ring_unmap(&peer->out);
    /* It gave up on a hello that was slow in coming. If it has ended, the next try says so. */
    return error == EPIPE || error == ECONNRESET ? EAGAIN : error;
}

static int dial(struct peer *peer)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || !port_watch(peer->port, &peer->out.socket, fd, WATCH_SOCKET, peer))
        return errno;
    int error = say_hello(peer, fd);
    if (error) {
        port_unwatch(peer->port, &peer->out.socket);
        return error;
    }
    peer->awaits_welcome = true;
    peer_identify(peer, fd);
    return 0;
}

/* As the hardware's connect(). */
static int try_to_connect(struct peer *peer)
{
    int error = dial(peer);

    peer->connecting = port_retries(peer->port, error);
    if (!error)
        return WEFT_DONE;
    if (peer->connecting)
        return WEFT_POSTED;
    if (error == EACCES)
        return weft_fail(WEFT_ERR_UNREACHABLE, "shared memory admits only the same user");
    if (error != ECONNREFUSED)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot share a ring: %s", strerror(error));
    /* It may have spoken before it ended, and that is delivered first. */
    if (peer->in.frames || listener_has_callers(peer->port)) {
        peer_gone(peer);
        return WEFT_POSTED;
    }
    return weft_fail(WEFT_ERR_UNREACHABLE,
                     "no such endpoint is open on this host, in this network namespace");
}

int peer_connect(struct weft_link *link)
{
    struct peer *peer = peer_of(link);

    if (!peer)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a shared-memory link");
    if (peer->state != PEER_ALIVE)
        return WEFT_POSTED;
    return peer->out.frames ? WEFT_DONE : try_to_connect(peer);
}

/* ---- Serving ---- */

static int read_welcome(struct peer *peer)
{
    struct greeting welcome;
    int socket = peer->out.socket.fd, table_file;
    int error = greeting_peek(socket, &welcome, &table_file, WELCOME_FILES);

    if (error == EAGAIN || error == EPIPE)
        return error;
    if (!error) {
        error = greeting_learn(peer, &welcome, table_file);
        close(table_file);
    }
    if (error == EMFILE || error == ENOMEM) {
        /* Waiting would hold up the wake-ups behind it. Rings work without the table. */
        port_retries(peer->port, error);
        peer->memory.known = true;
        error = 0;
    }
    greeting_consume(socket);
    peer->awaits_welcome = error != 0;
    return error == ENOMSG ? 0 : error;
}

static int read_wake_up(int socket)
{
    char byte;
    ssize_t length = recv(socket, &byte, 1, MSG_DONTWAIT);

    return length > 0 ? 0 : length < 0 && errno == EAGAIN ? EAGAIN : EPIPE;
}

void peer_read_socket(struct peer *peer, struct watch *socket)
{
    bool welcome = socket == &peer->out.socket && peer->awaits_welcome;
    int error = welcome ? read_welcome(peer) : read_wake_up(socket->fd);

    if (error == EPIPE)
        peer_gone(peer);
    else if (error && error != EAGAIN)
        peer_corrupt(peer, "its answer to the connection is malformed");
}

static void finish_connecting(struct peer *peer)
{
    int status = try_to_connect(peer);

    if (status == WEFT_DONE)
        weft_link_ready(peer->link);
    else if (status < 0)
        weft_link_fail(peer->link, status, 0, "%s", weft_last_error());
}

/* Whether the peer was reached is told by its welcome, which may still be unread. */
static void say_goodbye(struct peer *peer)
{
    if (peer->awaits_welcome && peer->out.socket.fd >= 0)
        read_welcome(peer);
    hang_up(peer);
    if (!peer->in.frames)
        listener_serve(peer->port);
    if (!ring_drain(peer))
        port_service_in(peer->port, RETRY_NS);
    else if (peer->state == PEER_GONE)
        report_end(peer);
}

void peer_serve(struct peer *peer)
{
    if (peer->owes_welcome)
        peer->owes_welcome = port_retries(peer->port, greeting_send(peer, peer->in.socket.fd, -1));
    if (peer->connecting)
        finish_connecting(peer);
    if (peer->state == PEER_GONE)
        say_goodbye(peer);
}
