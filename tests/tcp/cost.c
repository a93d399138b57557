/* What hw_tcp costs, in system calls. This program's own definitions of them do the counting. */
#include "../suite/suite.h"

#include <sys/epoll.h>
#include <sys/socket.h>

SUITE(cost);

static _Thread_local size_t looks, sends;

int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    looks++;
    return epoll_pwait(fd, events, count, timeout, NULL);
}

ssize_t recv(int fd, void *bytes, size_t length, int flags)
{
    looks++;
    return recvfrom(fd, bytes, length, flags, NULL, NULL);
}

ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    sends++;
    return sendto(fd, bytes, length, flags, NULL, 0);
}

TEST(cost, an_idle_connection_is_rarely_looked_at_yet_heard)
{
    enum {
        POLLS = 500000
    };
    struct pair pair = pair_open(NULL, SETTINGS("wait.mode=spin"));

    for (int i = 0; i < 10; i++)
        exchange(&pair, 8);
    looks = 0;
    for (int i = 0; i < POLLS; i++)
        weft_ep_progress(pair.b->ep);
    require(looks > 0 && looks < POLLS / 5, "%zu system calls", looks);
    exchange(&pair, 8);
}

TEST(cost, a_burst_arrives_while_its_sender_computes)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    for (uint64_t tag = 0; tag < 100; tag++)
        start_send(pair.a, pair.to_b, "8 bytes", 8, tag, WEFT_TAGGED);
    pair.a->paused = true;
    await_arrival(pair.b, 99);
}

TEST(cost, when_configured_the_first_packet_leaves_at_once_and_the_rest_together)
{
    struct pair pair = pair_open(SETTINGS("hw_tcp.hold_bursts=yes"), NULL);

    pair_greet(&pair);
    sends = 0;
    for (uint64_t tag = 0; tag < 100; tag++) {
        start_send(pair.a, pair.to_b, "8 bytes", 8, tag, WEFT_TAGGED);
        require_eq(sends, 1);
    }
    weft_ep_progress(pair.a->ep);
    require_eq(sends, 2);
    require_eq(untaken(pair.a), 100);

    for (size_t injects = 1; injects <= 3; injects++) {
        require_ok(weft_send(pair.a->ep, pair.to_b, "x", 1, 0, 0, WEFT_INJECT, NULL));
        require_eq(sends, 2 + injects);
    }
    await_arrival(pair.b, 99);
}
