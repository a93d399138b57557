/* A port, and the slow work that its descriptors and its timer announce. */
#include "shm.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_EVENTS 64

bool port_watch(struct port *port, struct watch *watch, int fd, int kind, void *owner)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

    if (epoll_ctl(port->public->fd, EPOLL_CTL_ADD, fd, &event)) {
        close(fd);
        return false;
    }
    *watch = (struct watch){fd, kind, owner};
    return true;
}

/* Closing alone would do neither of these while a forked child has the descriptor too. */
void port_unwatch(struct port *port, struct watch *watch)
{
    if (watch->fd < 0)
        return;
    epoll_ctl(port->public->fd, EPOLL_CTL_DEL, watch->fd, NULL);
    if (watch->kind != WATCH_PROCESS)
        shutdown(watch->fd, SHUT_RDWR);
    close(watch->fd);
    watch->fd = -1;
}

void port_service_in(struct port *port, uint64_t delay_ns)
{
    uint64_t at_ns = weft_now_ns(port_module(port)) + delay_ns;

    if (at_ns < port->public->service_at_ns)
        port->public->service_at_ns = at_ns;
}

static void report_descriptor_limit(struct port *port)
{
    struct rlimit limit = {0};

    if (port->short_of_descriptors)
        return;
    port->short_of_descriptors = true;
    getrlimit(RLIMIT_NOFILE, &limit);
    weft_log(port_module(port), WEFT_LOG_NOTICE,
             "new peers must wait: the limit of %llu open descriptors is reached, and each peer "
             "takes 3; raise it with `ulimit -n`",
             (unsigned long long)limit.rlim_cur);
}

bool port_retries(struct port *port, int error)
{
    switch (error) {
    case EMFILE:
    case ENFILE:
        report_descriptor_limit(port);
        break;
    case ENOMEM:
    case ENOBUFS:
        weft_log(port_module(port), WEFT_LOG_NOTICE,
                 "new peers must wait: memory or address space has run out");
        break;
    case EAGAIN:       /* the peer's backlog is full */
    case ETOOMANYREFS: /* this user has too many descriptors on their way through sockets */
        break;
    default:
        return false;
    }
    port_service_in(port, RETRY_NS);
    return true;
}

void port_service(struct weft_port *public)
{
    struct port *port = public->state;
    struct epoll_event events[MAX_EVENTS];
    bool called = port->listener_paused || port->caller_count;

    public->service_at_ns = WEFT_UNLIMITED;
    int count = epoll_wait(public->fd, events, MAX_EVENTS, 0);
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;

        if (watch->kind == WATCH_SOCKET && watch->fd >= 0)
            peer_read_socket(watch->owner, watch);
        else if (watch->kind == WATCH_PROCESS)
            peer_gone(watch->owner);
        else
            called = true;
    }
    if (called)
        listener_serve(port);
    for (struct peer *peer = LIST_FIRST(&port->peers); peer; peer = LIST_NEXT(peer, entry))
        peer_serve(peer);
}

int port_open(struct weft_port *public)
{
    const struct shm *shm = public->device->module->state;
    struct port *port = calloc(1, sizeof(*port));

    if (!port)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a shared-memory port");
    port->public = public;
    port->shm = shm;
    port->uses_barriers = shm->takes_barriers;
    TAILQ_INIT(&port->jobs);
    TAILQ_INIT(&port->spare_jobs);

    public->fd = epoll_create1(EPOLL_CLOEXEC);
    int error = public->fd < 0 ? errno : listener_open(port);
    if (error) {
        if (public->fd >= 0)
            close(public->fd);
        public->fd = -1;
        free(port);
        return weft_fail(WEFT_ERR_SYSTEM, "cannot listen on a Unix socket: %s", strerror(error));
    }
    public->state = port;
    return WEFT_OK;
}

void port_close(struct weft_port *public)
{
    struct port *port = public->state;

    listener_close(port);
    transfers_free(port);
    close(public->fd);
    free(port->senders);
    free(port);
}
