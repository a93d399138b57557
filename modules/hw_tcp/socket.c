/* Sockets: their options, and the room in them. */
#include "tcp.h"

#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72 /* since Linux 5.14 */
#endif
#define RECEIVE_BUFFER_LOCK 2
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* since Linux 6.15 */
#endif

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
    int fd = descriptor_lift(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return -1;
    if (!rail_confine(host, fd)) {
        int error = errno;
        close(fd);
        errno = error;
        return -1;
    }
    tune(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    tune(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX); /* only the buffer limits a send */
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

void socket_abort(int fd)
{
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                     sizeof(struct linger));
}

bool socket_is_connected(int fd)
{
    union socket_address address;
    socklen_t length = sizeof(address);
    return getpeername(fd, &address.any, &length) == 0;
}

bool socket_has_backlog(uint16_t port_number)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req body;
    } question = {{sizeof(question), TCPDIAG_GETSOCK, NLM_F_REQUEST | NLM_F_DUMP},
                  {.id.idiag_sport = htons(port_number), .idiag_states = 1 << TCP_LISTEN}};
    struct nlmsghdr answers[256];
    int fd = descriptor_lift(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    bool waiting = false;

    if (fd < 0)
        return false;
    send(fd, &question, sizeof(question), 0);
    ssize_t left = recv(fd, answers, sizeof(answers), MSG_DONTWAIT);
    for (struct nlmsghdr *at = answers; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left))
        if (at->nlmsg_type == TCPDIAG_GETSOCK)
            waiting |= ((struct inet_diag_msg *)NLMSG_DATA(at))->idiag_rqueue > 0;
    close(fd);
    return waiting;
}

/* ---- Room ----
 *
 * The kernel takes bytes for as long as what it has queued, overhead included, is less than the
 * send buffer. We ask how much is free, and charge each send the most that it can cost, so we need
 * only ask again when that credit is spent. */

/* Where the system does not say what the queue costs, as under an emulator, any counts as full. */
static void guess_memory(int fd, uint32_t memory[SK_MEMINFO_VARS])
{
    int queued = 0;

    getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &memory[SK_MEMINFO_SNDBUF], &(socklen_t){sizeof(int)});
    ioctl(fd, SIOCOUTQ, &queued);
    memory[SK_MEMINFO_WMEM_QUEUED] = queued ? memory[SK_MEMINFO_SNDBUF] : 0;
}

/* Returns whether nothing is queued. */
static bool renew_credit(struct connection *connection)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    int segment_size = 0;

    getsockopt(connection->socket.fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)});
    if (!memory[SK_MEMINFO_SNDBUF])
        guess_memory(connection->socket.fd, memory);
    getsockopt(connection->socket.fd, IPPROTO_TCP, TCP_MAXSEG, &segment_size,
               &(socklen_t){sizeof(segment_size)});
    if (segment_size > 0)
        connection->segment_size = (uint32_t)segment_size;
    connection->credit = (int64_t)memory[SK_MEMINFO_SNDBUF] - memory[SK_MEMINFO_WMEM_QUEUED];
    return memory[SK_MEMINFO_WMEM_QUEUED] == 0;
}

bool socket_has_room(struct connection *connection, size_t length)
{
    if (connection->credit >= socket_charge(connection, length))
        return true;
    bool empty = renew_credit(connection);
    int64_t charge = socket_charge(connection, length);

    if (connection->credit >= charge || !empty)
        return connection->credit >= charge;
    /* Waiting cannot help a packet that is larger than the whole buffer. */
    tune(connection->socket.fd, SOL_SOCKET, SO_SNDBUF, (int)charge);
    if (!connection->port->host->send_buffer)
        tune(connection->socket.fd, SOL_SOCKET, SO_BUF_LOCK,
             connection->port->host->receive_buffer ? RECEIVE_BUFFER_LOCK : 0);
    return true;
}
