/* Endpoints on different hosts, which are network namespaces. hosts.sh isolates them. */
#include "../suite/suite.h"
#include "netns.h"

#include <unistd.h>
#include <weft/config.h>

SUITE(hosts);

#define ONE_TRY "peer.reconnect_timeout=0"

static struct pair pair_across(const char *const *settings)
{
    struct node *b = node_at('b', settings), *a = node_at('a', settings);
    return (struct pair){a, b, node_connect(a, b), node_connect(b, a)};
}

/* A directed receive may call the sender, which b cannot do from the wrong host. */
static void introduce(const struct pair *pair)
{
    op_t recv = start_recv(pair->b, WEFT_ANY_PEER, NULL, 0, 0, 0);
    await_ok(pair->a, start_send(pair->a, pair->to_b, NULL, 0, 0, WEFT_DELIVERY));
    await_ok(pair->b, recv);
}

static const char *failure_to_reach(const struct pair *pair)
{
    op_t send = start_send(pair->a, pair->to_b, "x", 1, 0, 0);
    return await_status(pair->a, send, WEFT_ERR_UNREACHABLE).error;
}

TEST(hosts, tcp_takes_over_where_shared_memory_does_not_reach)
{
    shell("netns_pair $a $b");
    struct pair pair = pair_across(SETTINGS("weft.hardware=hw_shm,hw_tcp", "log.level=info"));
    uint64_t sent[50], got;

    for (uint64_t i = 0; i < COUNT(sent); i++) {
        sent[i] = i;
        start_send(pair.a, pair.to_b, &sent[i], sizeof(got), 0, 0);
    }
    for (uint64_t i = 0; i < COUNT(sent); i++) {
        await_ok(pair.b, start_recv(pair.b, WEFT_ANY_PEER, &got, sizeof(got), 0, 0));
        require_eq(got, i);
    }
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), "hw_tcp");
    require_eq(weft_ep_stats(pair.a->ep)->hardware[0].passed_over, 1);
    require_text(pair.a->log, "hw_shm");
}

TEST(hosts, within_one_host_auto_stays_on_loopback)
{
    shell("netns_pair $a $b");
    struct node *a = node_at('a', SETTINGS("log.level=debug")), *b = node_at('a', NULL);

    exchange(&(struct pair){a, b, node_connect(a, b), node_connect(b, a)}, MIB);
    require_text(a->log, "at 127.0.0.1:");
}

TEST(hosts, loopback_does_when_there_is_nothing_else)
{
    shell("netns_host $a");
    struct node *a = node_at('a', NULL), *b = node_at('a', NULL);

    exchange(&(struct pair){a, b, node_connect(a, b), node_connect(b, a)}, MIB);
}

TEST(hosts, ipv6_alone_is_enough)
{
    if (access("/proc/net/if_inet6", F_OK) != 0)
        cr_skip_test("this kernel has no IPv6");
    shell("netns_host $a; netns_host $b; netns_wire $a fd77::1/64 $b fd77::2/64");
    struct pair pair = pair_across(NULL);

    introduce(&pair);
    exchange(&pair, 4 * MIB);
}

/* Both hosts have a bridge with one address, and an endpoint behind it on one port. Of the two
 * cables, the first swallows everything. */
#define TANGLED_HOSTS                                                                              \
    "netns_host $a; netns_host $b; for host in $a $b; do "                                         \
    "  netns_run $host ip link add br0 type veth peer name port0; "                                \
    "  netns_run $host ip link set port0 up; netns_address $host br0 172.17.0.1/16; done; "        \
    "netns_wire $a 10.66.0.1/24 $b 10.66.0.2/24 eth0; "                                            \
    "netns_wire $a 10.77.0.1/24 $b 10.77.0.2/24 eth1; netns_drop $b 'iifname eth0'"

TEST(hosts, the_path_that_works_is_used)
{
    shell(TANGLED_HOSTS);
    struct pair pair = pair_across(
        SETTINGS("hw_tcp.ports=7000", "hw_tcp.connect_timeout=10min", "log.level=debug"));

    introduce(&pair);
    exchange(&pair, MIB);
    require_text(pair.a->log, "at 10.77.0.2:7000");
}

TEST(hosts, a_failure_lists_what_was_tried)
{
    shell(TANGLED_HOSTS "; netns_run $a ip route add prohibit 10.77.0.2");
    struct pair pair =
        pair_across(SETTINGS("hw_tcp.ports=7000", "hw_tcp.connect_timeout=300ms", ONE_TRY));
    const char *error = failure_to_reach(&pair);

    require_text(error, "10.66.0.2:7000 (no answer");
    require_text(error, "10.77.0.2:7000 (Permission denied)");
    require_text(error, "172.17.0.1:7000 (another endpoint");
}

TEST(hosts, a_named_interface_is_the_only_way_in)
{
    shell(TANGLED_HOSTS);
    struct pair pair = pair_across(
        SETTINGS("hw_tcp.interface=10.66.0.0/16", "hw_tcp.connect_timeout=200ms", ONE_TRY));

    require(!strstr(failure_to_reach(&pair), "10.77.0.2"));
    shell("netns_run $b ss -Htln | grep -q ' 10.66.0.2:'; "
          "[ $(netns_run $b ss -Htln | wc -l) = 1 ]");
}

TEST(hosts, the_working_address_is_found_behind_six_that_lead_nowhere)
{
    shell("netns_host $a; netns_host $b; for n in 1 2 3 4 5 6; do "
          "  netns_run $b ip link add nic$n type veth peer name end$n; "
          "  netns_run $b ip link set end$n up; netns_address $b nic$n 10.$n.0.1/24; done; "
          "netns_wire $a 10.77.0.1/24 $b 10.77.0.2/24");
    struct pair pair = pair_across(SETTINGS("weft.hardware=hw_shm,hw_tcp"));

    introduce(&pair);
}

static void print_finding(void *out, const char *subject, const char *finding, const char *remedy)
{
    fprintf(out, "%s: %s; %s\n", subject, finding, remedy ? remedy : "fine");
}

TEST(hosts, inspection_shows_what_is_offered_and_what_is_wrong)
{
    char text[4096] = "";
    struct weft_device device;

    shell("netns_pair $a $b; netns_run $a ip link add docker0 type veth; "
          "netns_address $a docker0 172.17.0.1/16; "
          "for n in 1 2 3 4 5 6 7 8 9; do netns_address $a eth0 10.$n.0.1/24; done");
    struct node *node = node_at('a', SETTINGS("log.level=info"));
    FILE *out = fmemopen(text, sizeof(text), "w");
    require_ok(weft_config_probe(weft_context_config(node->context), "hw_tcp", &device,
                                 print_finding, out));
    fclose(out);
    require_text(text, "eth0: 10.77.0.1/24, offered to peers");
    require_text(text, "docker0: 172.17.0.1/16, left out");
    require_text(node->log, "no room for 172.17.0.1 (docker0)");
    require_text(text, "name it first in hw_tcp.interface");
    require_text(text, "lo: 127.0.0.1/8, for peers on this host; fine");
}

TEST(hosts, a_black_hole_is_unreachable)
{
    shell("netns_pair $a $b; netns_drop $b");
    struct pair pair = pair_across(SETTINGS("hw_tcp.connect_timeout=200ms", ONE_TRY));

    require_text(failure_to_reach(&pair), "hw_tcp.connect_timeout");
}

/* The kernel drops calls in the same way for a firewall and for a full backlog. */
TEST(hosts, within_a_host_a_full_backlog_is_borne_and_a_firewall_is_not)
{
    const char *const *hasty = SETTINGS("hw_tcp.connect_timeout=100ms", ONE_TRY);
    struct node *callers[5];
    op_t sends[COUNT(callers)];

    shell("netns_host $a; netns_run $a sh -c 'echo 1 >/proc/sys/net/core/somaxconn'");
    struct node *busy = node_at('a', NULL);

    busy->paused = true;
    for (size_t i = 0; i < COUNT(callers); i++) {
        callers[i] = node_at('a', hasty);
        sends[i] = start_send(callers[i], node_connect(callers[i], busy), NULL, 0, 0, 0);
    }
    uint64_t end = now_ms() + 400;
    pump_until(now_ms() > end);
    busy->paused = false;
    for (size_t i = 0; i < COUNT(callers); i++)
        await_ok(callers[i], sends[i]);

    shell("netns_run $a nft 'add table inet t; add chain inet t c { type filter hook input "
          "priority 0; policy drop; }'");
    struct pair pair = {callers[0], callers[1], node_connect(callers[0], callers[1])};
    require_text(failure_to_reach(&pair), "hw_tcp.connect_timeout");
}

TEST(hosts, a_partition_loses_the_peer_whether_idle_sending_or_held_back)
{
    enum {
        IDLE,
        SENDING,
        HELD_BACK,
        STATES
    };
    struct pair pairs[STATES];
    op_t ops[STATES];

    shell("netns_pair $a $b");
    for (int i = 0; i < STATES; i++) {
        pairs[i] =
            pair_across(SETTINGS("hw_tcp.timeout=1s", ONE_TRY, "route.write_direct.priority=1000"));
        introduce(&pairs[i]);
    }
    struct window window = window_open(pairs[HELD_BACK].b, 64 * MIB, READ_WRITE);
    pairs[HELD_BACK].b->paused = true;
    ops[HELD_BACK] =
        start_access(&pairs[HELD_BACK], WEFT_WRITE, test_alloc(64 * MIB), window.whole, 0);
    for (int i = 0; i < 15; i++)
        weft_ep_wait(pairs[HELD_BACK].a->ep, 20);

    shell("netns_drop $a; netns_drop $b");
    ops[IDLE] = start_recv(pairs[IDLE].a, pairs[IDLE].to_b, NULL, 0, 0, 0);
    ops[SENDING] = start_send(pairs[SENDING].a, pairs[SENDING].to_b, "x", 1, 0, WEFT_DELIVERY);
    for (int i = 0; i < STATES; i++) {
        test_case("state %d", i);
        require_text(await_status(pairs[i].a, ops[i], WEFT_ERR_PEER_LOST).error, "hw_tcp.timeout");
    }
}

TEST(hosts, a_partition_shorter_than_the_time_limit_is_only_a_delay)
{
    shell("netns_pair $a $b");
    struct pair pair = pair_across(NULL);

    introduce(&pair);
    shell("netns_drop $b");
    op_t send = start_send(pair.a, pair.to_b, "x", 1, 3, WEFT_TAGGED | WEFT_DELIVERY);
    op_t recv = start_recv(pair.b, pair.to_a, test_alloc(1), 1, 3, WEFT_TAGGED);
    weft_ep_wait(pair.a->ep, 500);
    require_quiet(&pair);
    shell("netns_heal $b");
    await_ok(pair.a, send);
    await_ok(pair.b, recv);
}
