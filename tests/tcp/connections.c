/* Connections between true peers: how they start, hold up and end. */
#include "raw.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

SUITE(connections);

static void pump_for(uint64_t milliseconds, struct node *sleeper)
{
    for (uint64_t end = now_ms() + milliseconds; now_ms() < end;)
        weft_ep_wait(sleeper->ep, 20);
}

TEST(connections, the_reply_takes_the_same_connection)
{
    struct pair pair = pair_open(NULL, NULL);
    size_t before = descriptor_count();

    pair_greet(&pair);
    pump_until(descriptor_count() == before + 2);
}

/* The digits of `schedule` say who makes progress when, so the two greetings cross at each step. */
TEST(connections, two_that_call_at_once_settle_on_one)
{
    struct node *owner = node_open(NULL);

    for (unsigned schedule = 0; schedule < 64; schedule++) {
        test_case("schedule %u", schedule);
        struct node *a = node_open_beside(owner), *b = node_open_beside(owner);
        struct pair pair = {a, b, node_connect(a, b), node_connect(b, a)};
        size_t before = descriptor_count();
        op_t from_a = start_send(a, pair.to_b, "a", 1, 1, WEFT_TAGGED);
        op_t from_b = start_send(b, pair.to_a, "b", 1, 2, WEFT_TAGGED);

        for (unsigned step = 0; step < 6; step++)
            weft_ep_progress((schedule >> step & 1 ? a : b)->ep);
        await_ok(a, from_a);
        await_ok(b, from_b);
        await_arrival(b, 1);
        await_arrival(a, 2);
        pump_until(descriptor_count() == before + 2);
        require_eq(untaken(a) + untaken(b), 0);
        pair_close(&pair);
    }
}

TEST(connections, ipv6_carries_them_too)
{
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 = bind(fd, (struct sockaddr *)&loopback, sizeof(loopback)) == 0;
    close(fd);
    if (!has_ipv6)
        cr_skip_test("this host has no IPv6 loopback");

    struct pair pair = pair_open(SETTINGS("hw_tcp.interface=::1"),
                                 SETTINGS("hw_tcp.interface=::1", "log.level=debug"));
    exchange(&pair, MIB);
    require_text(pair.b->log, "[::1]:");
}

TEST(connections, peers_may_differ_in_every_size)
{
    struct pair pair =
        pair_open(SETTINGS("hw_tcp.mtu=1M", "hw_tcp.send_buffer=8K",
                           "weft.protocols=proto_eager,proto_longcts"),
                  SETTINGS("hw_tcp.mtu=1K", "hw_tcp.batch_size=0", "hw_tcp.receive_buffer=128K"));
    struct pair reversed = {pair.b, pair.a, pair.to_a, pair.to_b};

    for (size_t length = 1; length < 2 * MIB; length = 3 * length + 1) {
        test_case("%zu bytes", length);
        exchange(&pair, length);
        exchange(&reversed, length);
    }
}

/* Each side has more to ask than the window allows, and more to answer than its socket takes. */
TEST(connections, transfers_both_ways_never_wait_for_each_other)
{
    enum {
        TRANSFERS = 400,
        LENGTH = 100003
    };
    const char *const *small = SETTINGS("hw_tcp.send_buffer=128K", "route.read_direct.min_size=0",
                                        "route.read_direct.priority=1000");
    struct pair pair = pair_on(route_named("write_direct"), small, small);
    const struct pair sides[] = {pair, {pair.b, pair.a, pair.to_a, pair.to_b}};
    struct window windows[2];
    uint8_t *copies = test_alloc((size_t)TRANSFERS * LENGTH), *source = pattern_alloc(LENGTH, 5);
    op_t ops[TRANSFERS];

    for (size_t i = 0; i < 2; i++) {
        windows[i] = window_open(sides[i].b, 2 * LENGTH, READ_WRITE);
        pattern_fill(windows[i].bytes, LENGTH, 6);
    }
    for (size_t i = 0; i < TRANSFERS; i++) {
        bool write = i % 4 >= 2;
        ops[i] = start_access(&sides[i % 2], write ? WEFT_WRITE : WEFT_READ,
                              write ? source : copies + i * LENGTH,
                              window_part(&windows[i % 2], write ? LENGTH : 0, LENGTH), 0);
    }
    for (size_t i = 0; i < TRANSFERS; i++) {
        await_ok(sides[i % 2].a, ops[i]);
        require_pattern(i % 4 >= 2 ? windows[i % 2].bytes + LENGTH : copies + i * LENGTH, LENGTH,
                        i % 4 >= 2 ? 5 : 6);
    }
    require_eq(route_count(pair.a, "read_direct"), TRANSFERS / 4);
    require_eq(route_count(pair.b, "write_direct"), TRANSFERS / 4);
}

TEST(connections, a_peer_that_makes_no_progress_outlasts_every_time_limit)
{
    const char *const *hasty = SETTINGS("hw_tcp.timeout=1s", "hw_tcp.connect_timeout=100ms",
                                        "hw_tcp.greeting_timeout=100ms");
    struct pair pair = pair_on(route_named("write_direct"), hasty, hasty);
    struct node *newborn = node_open(hasty);
    struct window window = window_open(pair.b, 64 * MIB, READ_WRITE);

    op_t write = start_access(&pair, WEFT_WRITE, pattern_alloc(64 * MIB, 1), window.whole, 0);
    op_t first = start_send(pair.a, node_connect(pair.a, newborn), "x", 1, 0, WEFT_DELIVERY);
    pump_for(4000, pair.a);
    require_eq(untaken(pair.a), 0);

    await_ok(newborn, start_recv(newborn, WEFT_ANY_PEER, test_alloc(1), 1, 0, 0));
    await_ok(pair.a, first);
    await_ok(pair.a, write);
    require_pattern(window.bytes, 64 * MIB, 1);
}

/* ---- Closing ---- */

enum {
    PARTING_MESSAGES = 200,
    PARTING_LENGTH = 4000
};

static void send_and_close(struct child *parent, void *unused)
{
    struct node *node = node_open(SETTINGS("hw_tcp.send_buffer=4M"));
    weft_peer_t peer = child_connect(parent, node);
    void *bytes = pattern_alloc(PARTING_LENGTH, 3);

    await_ok(node, start_send(node, peer, NULL, 0, 1, WEFT_TAGGED | WEFT_DELIVERY));
    child_barrier(parent);
    for (int i = 0; i < PARTING_MESSAGES; i++)
        await_ok(node, start_send(node, peer, bytes, PARTING_LENGTH, 0, 0));
    child_tell(parent, "", 1);
}

/* The reader talks on while the sender closes, which would make the sender's kernel reset. */
TEST(connections, closing_loses_nothing_that_the_kernel_took)
{
    struct child child = child_start(send_and_close, NULL);
    struct node *node = node_open(SETTINGS("hw_tcp.receive_buffer=64K"));
    weft_peer_t peer = child_connect(&child, node);
    char token;

    await_ok(node, start_recv(node, peer, NULL, 0, 1, WEFT_TAGGED));
    child_barrier(&child);
    node->paused = true;
    /* A kernel that grants less send buffer needs the reader before the sender can finish. */
    for (int i = 0; i < 300 && recv(child.fd, &token, 1, MSG_DONTWAIT) != 1; i++)
        usleep(10000);
    usleep(50000);
    require_ok(weft_send(node->ep, peer, "x", 1, 0, 0, WEFT_INJECT, NULL));
    node->paused = false;

    void *bytes = test_alloc(PARTING_LENGTH);
    for (int i = 0; i < PARTING_MESSAGES; i++) {
        await_ok(node, start_recv(node, WEFT_ANY_PEER, bytes, PARTING_LENGTH, 0, 0));
        require_pattern(bytes, PARTING_LENGTH, 3);
    }
    child_join(&child);
}

/* ---- Ports ---- */

static void ignore(void *arg, const struct weft_completion *completion)
{
}

static int try_endpoint(struct node *owner)
{
    struct weft_ep *ep;
    return weft_ep_open(owner->context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), ignore},
                        &ep);
}

TEST(connections, a_restart_on_the_same_port_is_a_new_peer)
{
    struct pair pair = pair_open(NULL, NULL);
    struct node *latecomer = node_open(NULL);
    weft_peer_t stale = node_connect(latecomer, pair.b);
    char ports[32];

    pair_greet(&pair);
    snprintf(ports, sizeof(ports), "hw_tcp.ports=%u", port_of(&pair.b->address));
    op_t orphan = start_recv(pair.a, pair.to_b, NULL, 0, 0, 0);
    node_close_ep(pair.b);
    struct node *reborn = node_open(SETTINGS(ports, "weft.protocols=proto_eager,proto_longcts"));
    require_eq(port_of(&reborn->address), port_of(&pair.b->address));
    await_status(pair.a, orphan, WEFT_ERR_PEER_LOST);

    op_t late = start_send(latecomer, stale, "old", 3, 0, 0);
    require_text(await_status(latecomer, late, WEFT_ERR_UNREACHABLE).error, "another endpoint");
    require_eq(weft_ep_stats(reborn->ep)->messages_received, 0);
    exchange(
        &(struct pair){pair.a, reborn, node_connect(pair.a, reborn), node_connect(reborn, pair.a)},
        4 * MIB);
    require_eq(route_count(pair.a, "longcts"), 1);

    require_status(try_endpoint(reborn), WEFT_ERR_LIMIT);
    require_text(weft_last_error(), "hw_tcp.ports");
}

TEST(connections, bad_options_are_explained)
{
    static const char *const cases[][2] = {
        {"hw_tcp.ports=0", "a range"},
        {"hw_tcp.ports=9-3", "a range"},
        {"hw_tcp.ports=7000-70000", "a range"},
        {"hw_tcp.ports=7000-", "a range"},
        {"hw_tcp.interface=10.0.0.0/33", "subnets"},
        {"hw_tcp.interface=10.0.0/8", "subnets"},
        {"hw_tcp.interface=nosuch0", "nosuch0 matches no interface"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        test_case("%s", cases[i][0]);
        struct weft_context *context;
        struct weft_context_attr attr = {.size = sizeof(attr),
                                         .settings = SETTINGS("weft.hardware=hw_tcp", cases[i][0])};
        require(weft_context_open(&attr, &context) < 0);
        require_text(weft_last_error(), cases[i][1]);
    }
}

/* ---- The descriptor limit ---- */

enum {
    CLIENTS = 100
};

static uint64_t processor_ms(void)
{
    return (uint64_t)clock() * 1000 / CLOCKS_PER_SEC;
}

static void limited_server(struct child *parent, void *unused)
{
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    struct node *node =
        node_open(SETTINGS("peer.reconnect_timeout=0")); /* so no link can be shed */

    for (int i = 0; i < CLIENTS; i++)
        start_recv(node, WEFT_ANY_PEER, NULL, 0, 0, 0);
    child_tell(parent, &node->address, sizeof(node->address));
    while (log_count(node, "limit of 64") == 0)
        weft_ep_wait(node->ep, 20);
    uint64_t before = processor_ms();
    pump_for(600, node);
    require(processor_ms() - before < 200, "it spins at the limit");
    require(weft_ep_stats(node->ep)->messages_received < 64);

    child_tell(parent, "", 1);
    pump_until(weft_ep_stats(node->ep)->messages_received == CLIENTS);
    require_eq(log_count(node, "RLIMIT_NOFILE"), 1);
    child_barrier(parent);
}

TEST(connections, at_the_descriptor_limit_clients_wait_their_turn)
{
    struct child server = child_start(limited_server, NULL);
    struct node *owner = node_open(NULL), *clients[CLIENTS];
    struct weft_address address;
    char token;

    child_hear(&server, &address, sizeof(address));
    for (int i = 0; i < CLIENTS; i++) {
        weft_peer_t peer;
        clients[i] = node_open_beside(owner);
        require_ok(weft_peer_insert(clients[i]->ep, &address, NULL, &peer));
        start_send(clients[i], peer, NULL, 0, 0, WEFT_DELIVERY);
    }
    child_hear(&server, &token, 1);
    for (int served = 0; served < CLIENTS; pump()) {
        for (int i = 0; i < CLIENTS; i++) {
            if (!clients[i]->ep || !untaken(clients[i]))
                continue;
            require_ok(await_next(clients[i]).status);
            node_close_ep(clients[i]);
            served++;
        }
    }
    child_barrier(&server);
    child_join(&server);
}

TEST(connections, a_client_at_the_descriptor_limit_is_told_so_and_not_sent_to_its_firewall)
{
    struct pair pair = pair_open(NULL, NULL);
    struct rlimit usual;

    require(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max}) == 0);
    op_t send = start_send(pair.a, pair.to_b, NULL, 0, 0, 0);
    const char *error = await_status(pair.a, send, WEFT_ERR_UNREACHABLE).error;
    require(setrlimit(RLIMIT_NOFILE, &usual) == 0);

    require_text(error, "ulimit -n");
    require_text(error, "This process lacked");
    require(!strstr(error, "firewall"), "%s", error);
}
