/* A port: opening and closing it, waking it, and what it does in a shortage. */
#include "shm.h"
#include <stdlib.h>

#define SHORTAGE_NS (2000 * MILLISECOND_NS)
#define WAKE_BATCH 16

/* ---- Waking ---- */

static bool send_datagram(int socket, const struct socket_name *to, const void *bytes,
                          size_t length)
{
    return sendto(socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL,
                  (const struct sockaddr *)&to->address, to->length) >= 0 ||
           errno != EAGAIN;
}

void port_wake(struct port *port, const uint8_t name[NAME_SIZE], bool about_link)
{
    struct socket_name to = socket_name(WAKE_PREFIX, name);
    const uint8_t *own_name = port->public->identity->name;
    size_t length = about_link ? NAME_SIZE : 1;

    if (send_datagram(port->wake.fd, &to, own_name, length))
        return;
    /* Either its queue is full, and it is awake, or what other peers have yet to read has used up
     * this socket's allowance. */
    int fresh = socket_open(SOCK_DGRAM);

    if (fresh >= 0) {
        send_datagram(fresh, &to, own_name, length);
        close(fresh);
    }
}

/* Anyone can send these, so they only say where to look. */
static void read_wake_ups(struct watch *watch, uint32_t happened)
{
    struct port *port = container_of(watch, struct port, wake);
    uint8_t names[WAKE_BATCH][NAME_SIZE];
    struct iovec bodies[WAKE_BATCH];
    struct mmsghdr messages[WAKE_BATCH];

    for (int i = 0; i < WAKE_BATCH; i++) {
        bodies[i] = (struct iovec){names[i], NAME_SIZE};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &bodies[i], .msg_iovlen = 1}};
    }

    int count = recvmmsg(watch->fd, messages, WAKE_BATCH, MSG_DONTWAIT, NULL);

    for (int i = 0; i < count; i++) {
        struct peer *peer = messages[i].msg_len == NAME_SIZE ? peer_named(port, names[i]) : NULL;

        if (peer)
            liveness_check(peer);
    }
}

/* Returns 0 or an errno. */
static int open_wake_socket(struct port *port)
{
    struct socket_name name = socket_name(WAKE_PREFIX, port->public->identity->name);

    watch_init(&port->wake, &port->events, socket_open(SOCK_DGRAM), read_wake_ups);
    if (port->wake.fd < 0 || bind(port->wake.fd, (struct sockaddr *)&name.address, name.length) ||
        !watch_want(&port->wake, EPOLLIN))
        return errno;
    return 0;
}

/* ---- Shortages ---- */

const char *shortage_explain(int error, char text[ERROR_TEXT_SIZE])
{
    if (error == ENOMEM)
        return "memory or address space has run out; check `ulimit -v` and vm.max_map_count";
    if (error == ETOOMANYREFS)
        return "this user has more descriptors on their way through sockets than `ulimit -n` "
               "allows";
    if (error == EFBIG)
        return "a file in memory would pass `ulimit -f`";
    return error_explain(error, text);
}

bool port_waits_out(struct port *port, int error, uint64_t *since_ns)
{
    char text[ERROR_TEXT_SIZE];

    if (!is_shortage(error) && error != ETOOMANYREFS)
        return false;

    uint64_t now_ns = events_now_ns(&port->events);

    if (!*since_ns)
        *since_ns = now_ns;
    /* Descriptors in flight are in calls that busy peers have yet to answer, not in idle links. */
    if ((error == ETOOMANYREFS || !weft_port_shed(port->public)) && !port->told_of_shortage) {
        port->told_of_shortage = true;
        weft_log(port_module(port), WEFT_LOG_NOTICE, "new peers must wait, and may fail: %s",
                 shortage_explain(error, text));
    }
    if (now_ns - *since_ns < SHORTAGE_NS)
        return true;
    *since_ns = 0;
    return false;
}

/* ---- The port ---- */

void port_service(struct weft_port *public)
{
    struct port *port = public->state;

    events_service(&port->events);
}

/* Returns 0 or an errno. */
static int open_parts(struct port *port)
{
    int error = sockets_listen(port);

    if (!error)
        error = open_wake_socket(port);
    if (error)
        return error;
    if (!keyed_init(&port->peers) || !keyed_init(&port->processes) || !keyed_init(&port->lanes))
        return ENOMEM;
    return inbox_open(port);
}

int port_open(struct weft_port *public)
{
    struct port *port = calloc(1, sizeof(*port));
    char text[ERROR_TEXT_SIZE];

    if (!port)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a shared-memory port");

    int status = events_init(&port->events, public);

    if (status) {
        free(port);
        return status;
    }
    public->state = port;
    port->public = public;
    port->shm = public->device->module->state;
    port->uses_barriers = port->shm->takes_barriers;
    port->wake.fd = port->inbox_fd = -1;
    list_init(&port->polled);
    list_init(&port->starved);
    list_init(&port->calls);
    list_init(&port->retired);
    list_init(&port->grown_rings);
    list_init(&port->jobs);
    liveness_init(port);

    int error = open_parts(port);

    if (!error)
        return WEFT_OK;
    port_close(public);
    return weft_fail(WEFT_ERR_SYSTEM, "cannot open the sockets and the inbox: %s",
                     shortage_explain(error, text));
}

void port_close(struct weft_port *public)
{
    struct port *port = public->state;

    listener_clear(&port->listener);
    inbox_close(port);
    watch_close(&port->wake);
    events_fini(&port->events);
    keyed_fini(&port->lanes);
    keyed_fini(&port->processes);
    keyed_fini(&port->peers);
    pool_fini(&port->pool);
    free(port);
    public->state = NULL;
}
