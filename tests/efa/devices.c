/* hw_efa on every shape of device, and at every limit of one. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/config.h>

#include "host.h"

#define LONG (2 * MIB + 1)

SUITE(devices);

static int try_context(const char *setting, struct weft_context **context)
{
    struct weft_context_attr attr = {sizeof(attr),
                                     .settings = SETTINGS("weft.hardware=hw_efa", setting)};

    return weft_context_open(&attr, context);
}

TEST(devices, a_wrong_name_is_an_error_that_lists_the_devices)
{
    struct weft_context *context;
    const char *present = plug("");

    require_status(try_context("hw_efa.device=rdmap0s6", &context), WEFT_ERR_NO_DEVICE);
    require_text(weft_last_error(), "rdmap0s6");
    require_text(weft_last_error(), present);
}

TEST(devices, an_optional_device_that_is_there_but_will_not_do_is_named_in_the_log)
{
    struct node *node = node_on(plug("mtu=512"), SETTINGS("weft.hardware=hw_efa?, hw_tcp"));

    require_text(node->log, "has too small a packet size");
}

TEST(devices, capabilities_and_limits_are_the_devices_own)
{
    const uint32_t optional = WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_UNSOLICITED_WRITE;
    const struct {
        const char *keys;
        uint32_t capabilities, mtu, version;
    } cases[] = {
        {"part=0xefa3", optional, 8928, 0xefa3},
        {"unsolicited_write_recv=no,mtu=4096", WEFT_HW_READ | WEFT_HW_WRITE, 4096, 0xefa2},
        {"rdma_write=no", WEFT_HW_READ, 8928, 0xefa2},
        {"rdma_write=no,rdma_read=no", 0, 8928, 0xefa0},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct node *node = node_on(plug(cases[i].keys), SETTINGS(UNSOLICITED));
        struct weft_device found;

        test_case("%s", cases[i].keys);
        require_ok(
            weft_config_probe(weft_context_config(node->context), "hw_efa", &found, NULL, NULL));
        require_eq(found.capabilities & optional, cases[i].capabilities);
        require_eq(found.mtu, cases[i].mtu);
        require_eq(found.version, cases[i].version);
    }
}

TEST(devices, everything_arrives_on_the_least_of_devices)
{
    static const char *const shapes[] = {
        "sgid=no",
        "sgid=no,unsolicited_write_recv=no",
        "rnr_retry=no,rnr_percent=30",
        "inline_size=0",
        "inline_size=80",
        "mtu=1024,max_sq_wr=16,max_rq_wr=16,reorder=yes",
        "max_rdma_size=65536,reorder=yes",
        "rdma_read=no",
        "unsolicited_write_recv=no,rnr_percent=60",
    };

    for (size_t i = 0; i < COUNT(shapes); i++) {
        struct pair pair =
            hosts_open(shapes[i], shapes[i], SETTINGS(UNSOLICITED, BOUNCING), SETTINGS(UNSOLICITED))
                .pair;

        test_case("%s", shapes[i]);
        for (size_t length = 1; length <= LONG; length = 5 * length + 1) {
            exchange(&pair, length);
            require_ok(write_across(&pair, length, length <= 65536 ? WEFT_DATA : 0).status);
        }
        exchange(&pair, LONG);
        require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
        require_eq(weft_ep_stats(pair.b->ep)->dropped_packets, 0);
        pair_close(&pair);
    }
}

TEST(devices, the_first_generation_reads_only_from_its_own_kind)
{
    const struct {
        const char *a, *b, *route;
    } cases[] = {
        {"part=0xefa0", "part=0xefa0", "longread"},
        {"part=0xefa0", "part=0xefa1", "longcts"},
        {"part=0xefa2", "part=0xefa0", "longcts"},
        {"part=0xefa1", "part=0xefa3", "longread"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct pair pair = hosts_open(cases[i].a, cases[i].b, SETTINGS(BY_READ), NULL).pair;

        test_case("%s to %s", cases[i].a, cases[i].b);
        exchange(&pair, LONG);
        require_eq(route_count(pair.a, cases[i].route), 1);
        require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
        pair_close(&pair);
    }
}

TEST(devices, a_sender_that_was_never_inserted_is_heard_and_answered)
{
    static const char *const shapes[] = {"", "sgid=no"};

    for (size_t i = 0; i < COUNT(shapes); i++) {
        struct pair pair = {node_on(plug(""), NULL), node_on(plug(shapes[i]), NULL)};

        pair.to_b = node_connect(pair.a, pair.b);
        pair.to_a = WEFT_ANY_PEER;
        exchange(&pair, 10);
        exchange(&pair, LONG);
    }
}

TEST(devices, peers_on_one_host_share_an_address_handle_and_another_host_gets_the_limit)
{
    struct node *node = node_on(plug("max_ah=1"), SETTINGS("hw_efa.receive_depth=16"));
    struct node *first =
        node_on(plug(""), SETTINGS("hw_efa.receive_depth=16", "hw_efa.send_depth=16"));
    struct pair pairs[40];
    char context;

    for (size_t i = 0; i < COUNT(pairs); i++) {
        struct node *sender = node_open_beside(first);

        pairs[i] =
            (struct pair){sender, node, node_connect(sender, node), node_connect(node, sender)};
        exchange(&pairs[i], 10);
    }
    for (size_t i = 0; i < COUNT(pairs); i++)
        exchange(&pairs[i], 20 + i);

    weft_peer_t elsewhere = node_connect(node, node_on(plug(""), NULL));
    int status = weft_send(node->ep, elsewhere, "", 1, 0, 0, 0, &context);
    require_text(status ? weft_last_error() : await(node, &context).error,
                 "no address handle left");
}

TEST(devices, contexts_spread_over_equal_devices)
{
    const char *plugged[] = {plug("max_qp=2"), plug("max_qp=2"), plug("max_qp=2")};

    /* The host's own device is the fourth, and takes what the others have no queue pair for. */
    for (int i = 1; i <= 10; i++) {
        node_on("auto", SETTINGS("hw_efa.send_depth=16", "hw_efa.receive_depth=16"));
        for (size_t device = 0; i % 4 == 0 && device < COUNT(plugged); device++)
            require_eq(device_registrations(plugged[device]), i / 4);
    }
}

TEST(devices, a_kernel_that_is_unsafe_to_fork_on_is_named_once_in_the_log)
{
    require_eq(log_count(node_on(plug(""), NULL), "fork"), 0);

    struct node *node = node_on(plug("fork_safe=no"), NULL);

    node_open_beside(node);
    require_eq(log_count(node, "RDMAV_FORK_SAFE"), 1);
}

static void exchange_with_no_standard_streams(struct child *parent, void *unused)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);

    struct pair pair = {node_on(plug(""), SETTINGS(BY_READ)), node_on("auto", NULL)};
    void *buffer;

    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    exchange(&pair, LONG);
    require_ok(weft_buffer_alloc(pair.a->context, 1, &buffer));
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        require(fcntl(fd, F_GETFD) < 0);
}

TEST(devices, no_descriptor_takes_the_place_of_a_closed_standard_stream)
{
    struct child child = child_start(exchange_with_no_standard_streams, NULL);

    child_join(&child);
}

static void ignore_completion(void *arg, const struct weft_completion *completion)
{
}

TEST(devices, a_device_with_no_queue_pair_left_says_so)
{
    struct node *node = node_on(plug("max_qp=1"), NULL);
    struct weft_ep_attr attr = {sizeof(attr), ignore_completion};
    struct weft_ep *ep;

    require_status(weft_ep_open(node->context, &attr, &ep), WEFT_ERR_LIMIT);
    require_text(weft_last_error(), "no room for a queue pair");
}

TEST(devices, a_new_endpoint_on_a_used_queue_pair_number_is_a_new_peer)
{
    struct hosts hosts = hosts_open("", "", NULL, NULL);
    struct pair pair = hosts.pair;
    const struct weft_address old = pair.a->address;

    exchange(&pair, 10);
    node_close(pair.a);
    pair.a = node_on(hosts.a, NULL);
    require_eq(memcmp(old.bytes, pair.a->address.bytes, 18), 0);
    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    exchange(&pair, 10);
    exchange(&pair, 100000);
}

TEST(devices, packets_that_find_no_buffer_bounce_and_arrive_in_order)
{
    struct pair pair =
        hosts_open("", "", SETTINGS(BOUNCING), SETTINGS("hw_efa.receive_depth=16")).pair;
    uint32_t sent[300], got;

    pair_greet(&pair);
    pair.b->paused = true;
    for (uint32_t i = 0; i < COUNT(sent); i++) {
        sent[i] = i;
        require_ok(weft_send(pair.a->ep, pair.to_b, &sent[i], sizeof(got), 0, 0,
                             i % 2 ? WEFT_INJECT : 0, NULL));
    }
    pump_until(weft_ep_stats(pair.a->ep)->retries > 0);

    pair.b->paused = false;
    for (uint32_t i = 0; i < COUNT(sent); i++) {
        require_ok(weft_recv(pair.b->ep, pair.to_a, &got, sizeof(got), 0, 0, 0, &got));
        await_ok(pair.b, &got);
        require_eq(got, i);
    }
}

/* If each bounce doubled the pause, up to 100 ms, these would take some minutes. */
TEST(devices, occasional_bounces_of_injects_do_not_add_up_to_a_long_back_off)
{
    struct pair pair = hosts_open("", "rnr_percent=30", SETTINGS(BOUNCING), NULL).pair;
    uint32_t got;

    for (uint32_t i = 0; i < 8000; i++) {
        require_ok(weft_recv(pair.b->ep, pair.to_a, &got, sizeof(got), 0, 0, 0, &got));
        require_ok(weft_send(pair.a->ep, pair.to_b, &i, sizeof(i), 0, 0, WEFT_INJECT, NULL));
        await_ok(pair.b, &got);
        require_eq(got, i);
    }
    require(weft_ep_stats(pair.a->ep)->retries > 2000);
}

/* The device refuses a key whose pages have gone, so a stale cache entry would fail this. */
TEST(devices, memory_mapped_again_at_the_same_address_is_registered_again)
{
    struct pair pair = hosts_open("", "", SETTINGS(BY_READ), NULL).pair;
    void *sent = NULL, *got = test_alloc(LONG);

    for (uint64_t round = 0; round < 3; round++) {
        sent = mmap(sent, LONG, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (sent ? MAP_FIXED : 0), -1, 0);
        pattern_fill(sent, LONG, round);
        require_ok(weft_recv(pair.b->ep, pair.to_a, got, LONG, 0, 0, 0, got));
        require_ok(weft_send(pair.a->ep, pair.to_b, sent, LONG, 0, 0, 0, sent));
        await_ok(pair.a, sent);
        await_ok(pair.b, got);
        require_pattern(got, LONG, round);
    }
    require_eq(route_count(pair.a, "longread"), 3);
}

TEST(devices, a_sleeping_endpoint_wakes_with_or_without_interrupts)
{
    static const char *const shapes[] = {"", "cq_events=no"};

    for (size_t i = 0; i < COUNT(shapes); i++) {
        struct pair pair = hosts_open("", shapes[i], NULL, NULL).pair;
        struct pollfd sleeper = {weft_ep_fd(pair.b->ep), POLLIN};
        char got;

        pair_greet(&pair);
        require_ok(weft_recv(pair.b->ep, WEFT_ANY_PEER, &got, 1, 0, 0, 0, &got));
        pump_until(weft_ep_arm(pair.b->ep) == WEFT_OK);
        require_ok(weft_send(pair.a->ep, pair.to_b, "", 1, 0, 0, WEFT_INJECT, NULL));
        /* An interrupt has been raised by the time the software device returns. */
        require_eq(poll(&sleeper, 1, i == 0 ? 0 : PATIENCE_MS), 1);
        await_ok(pair.b, &got);
    }
}

TEST(devices, a_peer_that_efa_does_not_reach_is_reached_by_the_next_hardware)
{
    const char *const *both = SETTINGS("weft.hardware=hw_efa, hw_tcp");
    struct pair near = hosts_open("", "", both, both).pair;
    struct pair far = hosts_open("", "unreachable=yes", both, both).pair;

    exchange(&near, LONG);
    require_text(weft_peer_hardware(near.a->ep, near.to_b), "hw_efa");
    exchange(&far, LONG);
    require_text(weft_peer_hardware(far.a->ep, far.to_b), "hw_tcp");
}

TEST(devices, a_packet_that_fails_on_arrival_is_counted_and_fails_at_its_sender)
{
    struct hosts hosts = hosts_open("", "", SETTINGS(NO_SESSIONS), NULL);
    struct pair pair = hosts.pair;

    pair_greet(&pair);
    change(hosts.b, "fail_arrival=5");
    require_ok(weft_send(pair.a->ep, pair.to_b, "", 1, 0, 0, 0, &pair));
    require_eq(await_status(pair.a, &pair, WEFT_ERR_PEER_LOST).vendor_code, 8);
    require_eq(weft_ep_stats(pair.b->ep)->dropped_packets, 1);
    require_text(pair.b->log, "EFA status 5");
}

/* ---- Every status of the device ---- */

static const struct {
    int vendor_code;
    int for_packet, for_write; /* a write with WEFT_OK falls back */
    const char *advice;
} statuses[] = {
    {1, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "kernel's log"},
    {2, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "open a new endpoint"},
    {3, WEFT_ERR_HARDWARE, WEFT_OK, "one instance type"},
    {4, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "Insert the peer again"},
    {5, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "Keep it mapped"},
    {6, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "same packet size"},
    {7, WEFT_ERR_HARDWARE, WEFT_ERR_ACCESS, "the region is open"},
    {8, WEFT_ERR_PEER_LOST, WEFT_ERR_PEER_LOST, "reset the connection"},
    {9, WEFT_ERR_PEER_LOST, WEFT_ERR_PEER_LOST, "no such endpoint"},
    {11, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "zero-copy receive"},
    {12, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "current EFA driver"},
    {13, WEFT_ERR_PEER_LOST, WEFT_ERR_PEER_LOST, "stopped answering"},
    {14, WEFT_ERR_HARDWARE, WEFT_OK, "no address handle"},
    {15, WEFT_ERR_PEER_LOST, WEFT_ERR_PEER_LOST, "security group"},
    {16, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "does not know"},
    {18, WEFT_ERR_HARDWARE, WEFT_OK, "unsolicited_write_recv"},
    {200, WEFT_ERR_HARDWARE, WEFT_ERR_HARDWARE, "does not know"},
};

static struct pair open_pair_about_to_fail(int vendor_code)
{
    const char *const *small =
        SETTINGS(NO_SESSIONS, "hw_efa.send_depth=16", "hw_efa.receive_depth=16");
    struct hosts hosts = hosts_open("timeout_ms=0", "", small, small);
    char key[32];

    test_case("status %d", vendor_code);
    pair_greet(&hosts.pair);
    snprintf(key, sizeof(key), "fail_next=%d", vendor_code);
    change(hosts.a, key);
    return hosts.pair;
}

TEST(devices, every_status_of_a_packet_is_an_error_with_advice)
{
    for (size_t i = 0; i < COUNT(statuses); i++) {
        struct pair pair = open_pair_about_to_fail(statuses[i].vendor_code);

        require_ok(weft_send(pair.a->ep, pair.to_b, "", 1, 0, 0, 0, &pair));
        struct weft_completion done = await_status(pair.a, &pair, statuses[i].for_packet);
        require_eq(done.vendor_code, statuses[i].vendor_code);
        require_text(done.error, statuses[i].advice);
        pair_close(&pair);
    }
}

TEST(devices, a_session_outlives_every_status_of_a_packet_but_that_of_a_dead_peer)
{
    struct hosts hosts = hosts_open("timeout_ms=0", "", NULL, NULL);
    char key[32];

    pair_greet(&hosts.pair);
    for (size_t i = 0; i < COUNT(statuses); i++) {
        if (statuses[i].vendor_code == 9)
            continue;
        test_case("status %d", statuses[i].vendor_code);
        settle();
        snprintf(key, sizeof(key), "fail_next=%d", statuses[i].vendor_code);
        change(hosts.a, key);
        exchange(&hosts.pair, 10 + i);
    }
    settle();
    change(hosts.a, "fail_next=9");
    require_ok(weft_send(hosts.pair.a->ep, hosts.pair.to_b, "", 1, 0, 0, WEFT_DELIVERY, key));
    require_eq(await_status(hosts.pair.a, key, WEFT_ERR_PEER_LOST).vendor_code, 9);
}

TEST(devices, every_status_of_a_write_is_an_error_or_a_fallback_with_advice)
{
    for (size_t i = 0; i < COUNT(statuses); i++) {
        struct pair pair = open_pair_about_to_fail(statuses[i].vendor_code);
        struct weft_completion done = write_across(&pair, 100, 0);

        require_status(done.status, statuses[i].for_write);
        require_eq(done.vendor_code, done.status ? statuses[i].vendor_code : 0);
        require_text(done.status ? done.error : pair.a->log, statuses[i].advice);
        pair_close(&pair);
    }
}
