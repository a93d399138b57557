/* Rails between two hosts, which are network namespaces. tcp.sh isolates them. */
#include "../tcp/netns.h"
#include "traffic.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

SUITE(tcp_rails);

#define TWO_CABLES "netns_rails $a $b 2"
#define THREAD "progress.thread=yes"

static struct node *resident(char host, const char *const *settings)
{
    struct node *node = node_at(host, settings);

    node->network = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    require(node->network > 0);
    return node;
}

static struct traffic across(const char *const *settings, unsigned rails)
{
    struct node *b = resident('b', settings);
    struct traffic traffic = traffic_open(resident('a', settings), b);

    await_rails(&traffic, rails);
    return traffic;
}

/* ---- What the kernel has seen ---- */

struct wire {
    uint64_t received, sent;
};

static struct wire wire_of(const struct node *node, const char *interface)
{
    struct wire wire = {0};
    char line[256], name[16] = "";

    node_enter(node);

    FILE *table = fopen("/proc/thread-self/net/dev", "re");

    while (strcmp(name, interface) != 0) {
        require(table && fgets(line, sizeof(line), table), "there is no %s", interface);
        /* NOLINTNEXTLINE(cert-err34-c): the kernel's numbers fit */
        sscanf(line, " %15[^:]: %" SCNu64 " %*s %*s %*s %*s %*s %*s %*s %" SCNu64, name,
               &wire.received, &wire.sent);
    }
    fclose(table);
    return wire;
}

/* All that a rail has counted went through its own interface. */
static void require_true_to_wires(struct node *node)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);

    for (const struct weft_rail_stats *rail = stats->rails; rail < stats->rails + stats->rail_count;
         rail++) {
        struct wire wire = wire_of(node, rail->name);

        test_case("%s", rail->name);
        require(wire.sent >= rail->bytes_sent && wire.received >= rail->bytes_received);
    }
}

static void check_sharing(const char *const *settings, unsigned rails)
{
    struct traffic traffic = across(settings, rails);

    require_all_shared(&traffic, 2 * LONG);
    require_true_to_wires(traffic.pair.a);
    require_true_to_wires(traffic.pair.b);
    require_eq(weft_ep_stats(traffic.pair.a->ep)->fallback_count, 0);
    traffic_close(&traffic);
}

/* ---- Networks ---- */

TEST(tcp_rails, two_share_every_kind_of_operation)
{
    shell(TWO_CABLES);
    check_sharing(NULL, 2);
}

TEST(tcp_rails, four_share_every_kind_of_operation)
{
    shell("netns_rails $a $b 4");
    check_sharing(NULL, 4);
}

TEST(tcp_rails, work_over_ipv6)
{
    if (access("/proc/net/if_inet6", F_OK) != 0)
        cr_skip_test("this kernel has no IPv6");
    shell("netns_host $a; netns_host $b; for n in 0 1; do "
          "netns_wire $a fd77:$n::1/64 $b fd77:$n::2/64 eth$n; done");
    check_sharing(NULL, 2);
}

/* This thread keeps only what it needs to change hosts. */
static void lose_rights_over_the_network(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct rights[2];

    require(syscall(SYS_capget, &header, rights) == 0);
    rights[0].effective &= ~(CAP_TO_MASK(CAP_NET_RAW) | CAP_TO_MASK(CAP_NET_ADMIN));
    require(syscall(SYS_capset, &header, rights) == 0);
}

TEST(tcp_rails, on_one_subnet_use_both_of_two_crossed_cables)
{
    shell(
        "for host in $a $b; do netns_host $host; netns_run $host sysctl -qw "
        "  net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0; done; for n in 0 1; do "
        "  ip link add eth$n netns $NETNS_DIR/$a type veth peer eth$((1 - n)) netns $NETNS_DIR/$b;"
        "done; for n in 0 1; do "
        "  netns_address $a eth$n 10.77.0.1$n/24; netns_address $b eth$n 10.77.0.2$n/24; done");
    lose_rights_over_the_network();
    check_sharing(NULL, 2);
}

#define TWO_PLUGS_EACH                                                                             \
    "netns_host $a; netns_host $b; for n in 0 1; do "                                              \
    "  netns_plug s$a $a eth$n 10.77.0.1$n/24; netns_plug s$a $b eth$n 10.77.0.2$n/24; done; "
#define ONLY_OWN_ADDRESSES                                                                         \
    "for host in $a $b; do netns_run $host sysctl -qw net.ipv4.conf.all.arp_ignore=1 "             \
    "net.ipv4.conf.all.arp_announce=2 net.ipv4.conf.all.rp_filter=2; done"

TEST(tcp_rails, on_one_subnet_use_both_ports_of_a_switch)
{
    shell(TWO_PLUGS_EACH ONLY_OWN_ADDRESSES);
    lose_rights_over_the_network();
    check_sharing(NULL, 2);
}

/* By default any interface answers ARP for all. Here each host has been told of the first only. */
TEST(tcp_rails, on_one_subnet_name_the_remedy_for_confused_neighbours)
{
    shell(TWO_PLUGS_EACH "confuse() { for n in 0 1; do for m in 0 1; do "
                         "  netns_run $1 ip neighbour add 10.77.0.$3$m dev eth$n lladdr "
                         "    $(netns_run $2 ip -br link show eth0 | awk '{ print $3 }'); "
                         "done; done; netns_run $1 sysctl -qw net.ipv4.conf.all.arp_ignore=0 "
                         "net.ipv4.conf.eth0.arp_ignore=0 net.ipv4.conf.eth1.arp_ignore=0; }; "
                         "confuse $a $b 2; confuse $b $a 1");

    struct traffic traffic = across(NULL, 1);
    const struct pair *pair = &traffic.pair;

    move_until(&traffic, BY_WRITE,
               log_count(pair->a, "arp_ignore=1") + log_count(pair->b, "arp_ignore=1"));
    traffic_close(&traffic);
}

TEST(tcp_rails, two_talk_to_one)
{
    shell("netns_host $a; netns_host $b; netns_plug s$a $b eth0 10.77.0.20/24; for n in 0 1; do "
          "  netns_plug s$a $a eth$n 10.77.0.1$n/24; done; " ONLY_OWN_ADDRESSES);
    check_sharing(NULL, 2);
}

/* eth2 leads to a host that is deaf, and eth3 to networks that the other has no route to. */
TEST(tcp_rails, that_do_not_reach_each_other_are_skipped)
{
    shell("netns_rails $a $b 3; netns_drop $b 'iifname eth2'; "
          "netns_wire $a 10.88.0.1/24 $b 10.99.0.2/24 eth3");

    struct traffic traffic = across(NULL, 2);

    require_all_shared(&traffic, LONG);
    for (const char *const *name = SETTINGS("eth2", "eth3"); *name; name++) {
        const struct weft_rail_stats *rail = rail_named(traffic.pair.a, *name);

        require_eq(rail->peers + rail->failures + rail_bytes(rail), 0);
    }
    require_eq(strlen(traffic.pair.a->log) + strlen(traffic.pair.b->log), 0);
    traffic_close(&traffic);
}

TEST(tcp_rails, are_not_used_within_a_host)
{
    shell(TWO_CABLES);

    struct traffic traffic = traffic_open(resident('a', NULL), resident('a', NULL));

    for (enum way way = 0; way < WAYS; way++) {
        traffic_move(&traffic, way);
        settle();
    }
    require_eq(rails_up(traffic.pair.a), 0);
    traffic_close(&traffic);
}

/* ---- Settings ---- */

#ifdef HAVE_OPENSSL
TEST(tcp_rails, carry_tls)
{
    shell(TWO_CABLES);
    check_sharing(SETTINGS("hw_tcp.tls=yes"), 2);
}
#endif

#ifdef HAVE_XXHASH
TEST(tcp_rails, share_packets_under_a_filter)
{
    shell(TWO_CABLES);
    check_sharing(SETTINGS("weft.filters=filter_check"), 2);
}
#endif

TEST(tcp_rails, keep_to_the_named_interfaces_and_ports)
{
    shell("netns_rails $a $b 3; netns_drop $a 'tcp flags == syn tcp dport != 7000-7001'; "
          "netns_drop $b 'tcp flags == syn tcp dport != 7000-7001'");
    check_sharing(SETTINGS("hw_tcp.interface=eth0,eth2", "hw_tcp.ports=7000-7001"), 2);
}

TEST(tcp_rails, are_served_by_the_thread_of_a_peer_that_is_away)
{
    shell(TWO_CABLES);

    struct node *b = resident('b', SETTINGS(THREAD));
    struct traffic traffic = traffic_open(resident('a', SETTINGS(THREAD)), b);

    b->paused = true;
    move_until(&traffic, BY_WRITE, rails_up(traffic.pair.a) == 2);
    for (enum way way = BY_WRITE; way < WAYS; way++) {
        uint64_t before = rail_bytes(rail_named(traffic.pair.a, "eth1"));

        move_until(&traffic, way, rail_bytes(rail_named(traffic.pair.a, "eth1")) > before + LONG);
    }
    b->paused = false;
    traffic_close(&traffic);
}

/* ---- Faults ---- */

TEST(tcp_rails, wait_for_a_peer_that_does_not_call)
{
    shell(TWO_CABLES);

    struct traffic traffic = across(NULL, 2);

    traffic_start(&traffic, BY_READ);
    traffic.pair.b->paused = true;
    for (uint64_t end = now_ms() + 1000; now_ms() < end;)
        weft_ep_wait(traffic.pair.a->ep, 100);
    require_eq(rails_up(traffic.pair.a), 2);
    traffic.pair.b->paused = false;
    traffic_finish(&traffic);
    require_eq(rail_named(traffic.pair.a, "eth0")->failures, 0);
    require_eq(rail_named(traffic.pair.a, "eth1")->failures, 0);
    traffic_close(&traffic);
}

/* TCP itself would bear it for longer than the test waits. */
#define PATIENT "hw_tcp.timeout=10min"

static void silence(const char *interface)
{
    shell("netns_drop $a 'iifname %s'; netns_drop $b 'iifname %s'", interface, interface);
}

static void outlive_silence(struct traffic *traffic, const char *interface, enum way way)
{
    struct node *a = traffic->pair.a;

    test_case("way %d", way);
    traffic_start(traffic, way);
    pump();
    silence(interface);
    traffic_finish(traffic);
    move_until(traffic, way, rails_up(a) == 1);
    require_eq(rail_named(a, interface)->peers, 0);
    for (enum way each = 0; each < WAYS; each++)
        traffic_move(traffic, each);
}

static void rejoin(struct traffic *traffic, const char *interface)
{
    const struct weft_rail_stats *rail = rail_named(traffic->pair.a, interface);
    uint64_t before = rail->bytes_received;

    shell("netns_heal $a; netns_heal $b");
    await_rails(traffic, 2);
    move_until(traffic, BY_READ, rail->bytes_received > before + 2 * LONG);
}

static void check_silence(const char *const *settings, const char *interface, enum way way)
{
    shell(TWO_CABLES);

    struct traffic traffic = across(settings, 2);

    outlive_silence(&traffic, interface, way);
    rejoin(&traffic, interface);
    require(rail_named(traffic.pair.a, interface)->failures +
                rail_named(traffic.pair.b, interface)->failures >
            0);
    traffic_close(&traffic);
}

TEST(tcp_rails, that_go_silent_lose_no_message_and_rejoin)
{
    check_silence(SETTINGS(PATIENT), "eth1", BY_SEND);
}

TEST(tcp_rails, that_go_silent_lose_no_write_and_rejoin)
{
    check_silence(SETTINGS(PATIENT), "eth1", BY_WRITE_BATCH);
}

TEST(tcp_rails, take_over_a_message_when_the_sessions_wire_goes_silent)
{
    check_silence(SETTINGS(PATIENT), "eth0", BY_SEND);
}

TEST(tcp_rails, take_over_a_write_when_the_sessions_wire_goes_silent)
{
    check_silence(SETTINGS(PATIENT), "eth0", BY_WRITE);
}

#if defined(HAVE_OPENSSL) && defined(HAVE_XXHASH)
TEST(tcp_rails, that_go_silent_lose_no_packet)
{
    check_silence(SETTINGS(PATIENT, "hw_tcp.tls=yes", "weft.filters=filter_check"), "eth0",
                  BY_SEND);
}
#endif

static void check_closing_in_silence(const char *interface)
{
    shell(TWO_CABLES);

    struct traffic traffic = across(SETTINGS(PATIENT), 2);

    outlive_silence(&traffic, interface, BY_READ);
    traffic_close(&traffic);
}

TEST(tcp_rails, close_without_a_loss_while_one_is_silent)
{
    check_closing_in_silence("eth1");
}

TEST(tcp_rails, close_without_a_loss_while_the_sessions_wire_is_silent)
{
    check_closing_in_silence("eth0");
}

TEST(tcp_rails, close_without_a_loss_just_as_one_goes_silent)
{
    shell(TWO_CABLES);

    struct traffic traffic = across(SETTINGS(PATIENT, "peer.drain_timeout=200ms"), 2);

    move_until(&traffic, BY_WRITE, rail_bytes(rail_named(traffic.pair.a, "eth1")) > LONG);
    silence("eth1");
    for (uint64_t end = now_ms() + 150; now_ms() < end;) /* so that pings are left on it */
        pump();
    traffic_close(&traffic);
}

TEST(tcp_rails, outlive_an_interface_that_is_taken_down)
{
    shell(TWO_CABLES);

    struct traffic traffic = across(SETTINGS(PATIENT), 2);

    shell("netns_run $b ip link set eth1 down");
    move_until(&traffic, BY_SEND, rails_up(traffic.pair.a) == 1);
    shell("netns_run $b ip link set eth1 up");
    rejoin(&traffic, "eth1");
    traffic_close(&traffic);
}
