/* The life of a link: connecting, noticing the peer's end, and closing. */
#include "shm.h"
#include <stdlib.h>

static struct key name_key(const uint8_t name[NAME_SIZE])
{
    struct key key;

    memcpy(&key, name, sizeof(key));
    return key;
}

struct peer *peer_named(const struct port *port, const uint8_t name[NAME_SIZE])
{
    struct keyed_node *node = keyed_first(&port->peers, name_key(name));

    return node ? container_of(node, struct peer, by_name) : NULL;
}

/* ---- Ending ---- */

static void stop_sending(struct peer *peer, enum peer_state state)
{
    peer->state = state;
    peer->room_end = peer->wanted = 0;
    peer->connecting = peer->owes_welcome = false;
}

bool peer_refuses(const struct peer *peer)
{
    return peer->inbox ? visit_flags(peer) & LANE_REFUSED : socket_is_hung_up(peer->out.socket.fd);
}

/* Our own ring first: see admit_later(). */
static void hang_up(struct peer *peer)
{
    bool told =
        peer->out.frames && peer->answered && (!peer->inbox || (visit_flags(peer) & LANE_ADMITTED));

    if (peer->inbox)
        visit_end(peer);
    ring_close_out(peer);
    watch_close(&peer->out.socket);
    if (peer->lane)
        lane_refuse(peer->port, peer->lane, !told && !peer->dead);
    watch_close(&peer->in.socket);
    liveness_forget(peer);
}

void peer_gone(struct peer *peer)
{
    if (peer->state != PEER_ALIVE)
        return;
    stop_sending(peer, PEER_GONE);
    timer_set(&peer->errand, 0);
}

void peer_dead(struct peer *peer)
{
    peer->dead = true;
    peer_gone(peer);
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

/* What the peer has left behind says whether it was reached, and whether it has gone for good. */
static void read_traces(struct peer *peer)
{
    uint32_t flags = (peer->inbox ? visit_flags(peer) : 0) |
                     (peer->lane ? lane_flags(peer->port, peer->lane) : 0);

    if (peer->awaits_welcome && peer->out.socket.fd >= 0)
        socket_read_welcome(peer);
    peer->answered |= (flags & LANE_ADMITTED) != 0;
    peer->dead = peer->dead || (flags & LANE_FOR_GOOD) || process_is_dead(peer->pid);
}

static void report_end(struct peer *peer)
{
    peer->state = PEER_FAILED;
    if (!peer->answered)
        weft_link_fail(peer->link, WEFT_ERR_UNREACHABLE, 0,
                       "it never answered on this host: it is elsewhere, has ended or refused");
    else if (peer->dead)
        weft_link_fail(peer->link, WEFT_ERR_PEER_DEAD, 0,
                       "its process ended, or it closed its endpoint");
    else
        weft_link_fail(peer->link, WEFT_ERR_PEER_LOST, 0,
                       "its process ended, or it closed its endpoint or this link");
}

static void say_goodbye(struct peer *peer)
{
    read_traces(peer);
    /* Its last words may be in a call that nobody has answered yet. */
    if (!peer->in.frames)
        inbox_answer(peer->port);
    if (!peer->in.frames)
        listener_drain(&peer->port->listener);
    hang_up(peer);
    if (!ring_drain(peer))
        timer_set_in(&peer->errand, RETRY_NS);
    else if (peer->state == PEER_GONE)
        report_end(peer);
}

void peer_close(struct weft_link *link)
{
    struct peer *peer = link->state;

    if (!peer)
        return;

    struct port *port = peer->port;

    stop_sending(peer, PEER_FAILED);
    transfers_abort(peer);
    hang_up(peer);
    poll_stop(peer);
    ring_unmap(&peer->in);
    if (peer->lane)
        lane_retire(port, peer->lane);
    mappings_drop(peer);
    table_detach(&peer->memory);
    timer_cancel(&peer->errand);
    list_remove(&peer->round);
    keyed_remove(&port->peers, &peer->by_name);
    free(peer);
    link->state = NULL;
}

/* ---- Connecting ---- */

/* Returns 0 or an errno. */
static int dial(struct peer *peer)
{
    struct socket_name name = socket_name(LISTENER_PREFIX, peer->link->identity->name);
    int fd = socket_open(SOCK_SEQPACKET), error;

    if (fd < 0)
        return errno;
    if (connect(fd, (struct sockaddr *)&name.address, name.length))
        error = errno;
    else
        error = same_user(fd) ? visit_begin(peer, socket_pid(fd)) : EACCES;
    if (error == ENOENT)
        return socket_say_hello(peer, fd);
    /* Only a hang-up is sure to be seen if another thread has forked meanwhile. */
    shutdown(fd, SHUT_RDWR);
    close(fd);
    return error;
}

/* As the hardware's connect(). */
static int try_to_connect(struct peer *peer)
{
    struct port *port = peer->port;
    char text[ERROR_TEXT_SIZE];
    int error = dial(peer);

    /* EAGAIN: its backlog is full, which is no fault of a peer that computes. */
    peer->connecting = error == EAGAIN || port_waits_out(port, error, &peer->short_since_ns);
    if (peer->connecting)
        timer_set_in(&peer->errand, RETRY_NS);
    if (!error || peer->connecting)
        return error ? WEFT_POSTED : WEFT_DONE;
    if (error == EACCES)
        return weft_fail(WEFT_ERR_UNREACHABLE, "shared memory admits only the same user");
    if (error != ECONNREFUSED)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot share a ring: %s", shortage_explain(error, text));
    /* It may have spoken before it ended, and that is delivered first. */
    if (peer->in.frames || inbox_has_calls(port) || sockets_have_callers(port)) {
        peer_dead(peer);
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

static void finish_connecting(struct peer *peer)
{
    int status = try_to_connect(peer);

    if (status == WEFT_DONE)
        weft_link_ready(peer->link);
    else if (status < 0)
        weft_link_fail(peer->link, status, 0, "%s", weft_last_error());
}

static void run_errand(struct timer *timer)
{
    struct peer *peer = container_of(timer, struct peer, errand);

    if (peer->owes_welcome)
        socket_welcome(peer);
    if (peer->connecting)
        finish_connecting(peer);
    if (peer->state == PEER_GONE)
        say_goodbye(peer);
}

struct peer *peer_of(struct weft_link *link)
{
    if (link->state)
        return link->state;

    struct port *port = link->port->state;
    struct peer *peer = calloc(1, sizeof(*peer));

    if (!peer)
        return NULL;
    peer->link = link;
    peer->port = port;
    peer->number = ++port->links_made;
    peer->in.socket.fd = peer->out.socket.fd = -1;
    list_init(&peer->polled);
    list_init(&peer->starved);
    list_init(&peer->grown);
    list_init(&peer->of_process);
    list_init(&peer->jobs);
    list_append(&port->round, &peer->round);
    timer_init(&peer->errand, &port->events, run_errand);
    keyed_append(&port->peers, &peer->by_name, name_key(link->identity->name));
    link->state = peer;
    return peer;
}
