/* Sockets: their options, their place in the epoll set, and their end. */
#include "tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* since Linux 6.15 */
#endif

void socket_init(struct socket *socket, struct tcp_port *port, int fd,
                 void (*ready)(struct socket *socket, uint32_t events))
{
    *socket = (struct socket){.fd = fd, .ready = ready, .port = port};
    list_init(&socket->node);
}

bool socket_watch(struct socket *socket, uint32_t events)
{
    if (events == socket->watched)
        return true;
    struct epoll_event event = {.events = events, .data.ptr = socket};
    int change = !events ? EPOLL_CTL_DEL : socket->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(socket->port->epoll_fd, change, socket->fd, &event) != 0)
        return false;
    socket->watched = events;
    return true;
}

int socket_release(struct socket *socket)
{
    int fd = socket->fd;

    socket_watch(socket, 0);
    socket->fd = -1;
    list_append(&socket->port->closed, &socket->node);
    port_wake_at(socket->port, 0);
    return fd;
}

/* Closing alone tells the peer nothing while a forked child has a copy of the descriptor. */
void hang_up(int fd)
{
    if (fd < 0)
        return;
    shutdown(fd, SHUT_RDWR);
    close(fd);
}

void socket_close(struct socket *socket)
{
    hang_up(socket_release(socket));
}

/* Options only tune: a kernel that lacks one still carries the traffic. */
static void tune(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof(value));
}

static int seconds_within(uint64_t time_ns, uint64_t most)
{
    uint64_t seconds = time_ns / SECOND;
    return (int)(seconds < 1 ? 1 : seconds > most ? most : seconds);
}

/* The peer's kernel answers keepalives and window probes even while its process is paused.
 * TCP_USER_TIMEOUT would not do: it also ends a connection whose window merely stays shut. */
static void keep_alive(int fd, uint64_t timeout_ns)
{
    int timeout = seconds_within(timeout_ns, 32767);
    int idle = seconds_within(timeout_ns / 3, 10000);
    int interval = seconds_within(timeout_ns / 10, 3000);
    int probes = (timeout - idle + interval - 1) / interval;

    tune(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    tune(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle);
    tune(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    tune(fd, IPPROTO_TCP, TCP_KEEPCNT, probes < 2 ? 2 : probes);
    /* Window probes otherwise slow down to one in two minutes. */
    tune(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, 1000 * seconds_within(timeout_ns / 4, 120));
}

/* Accepted sockets inherit all of this from their listener. */
int socket_open(const struct host *host, int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP);
    if (fd < 0)
        return -1;
    tune(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    tune(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (family == AF_INET6)
        tune(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (host->send_buffer)
        tune(fd, SOL_SOCKET, SO_SNDBUF, host->send_buffer);
    if (host->receive_buffer)
        tune(fd, SOL_SOCKET, SO_RCVBUF, host->receive_buffer);
    if (host->timeout_ns != WEFT_UNLIMITED)
        keep_alive(fd, host->timeout_ns);
    return fd;
}

/* Within a host there is no congestion to control, and an algorithm that paces only adds timers. */
void socket_favour_local(int fd)
{
    (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
}

/* The kernel drops a closed socket's bytes once its window probes have slowed to the limit. */
void socket_prolong(int fd)
{
    tune(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, 120 * 1000);
}

bool socket_collect(int fd, void *message, size_t size, size_t *received)
{
    ssize_t got = recv(fd, (uint8_t *)message + *received, size - *received, 0);
    if (got > 0)
        *received += (size_t)got;
    else if (got == 0)
        errno = 0;
    return got > 0 || errno == EAGAIN || errno == EINTR;
}

bool socket_say(int fd, const void *message, size_t size)
{
    return send(fd, message, size, MSG_NOSIGNAL) == (ssize_t)size;
}

const char *socket_error(int error, char *text, size_t size)
{
    struct rlimit limit;

    if (error == ENFILE)
        return "the system's limit of open files is reached; raise fs.file-max";
    if (error != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return strerror(error);
    snprintf(text, size,
             "the limit of %llu open descriptors (RLIMIT_NOFILE) is reached; raise `ulimit -n`",
             (unsigned long long)limit.rlim_cur);
    return text;
}
