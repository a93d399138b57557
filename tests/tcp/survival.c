/* Two processes on two hosts use every kind of operation, both ways, while faults.sh resets their
 * connection and then cuts the network. Each effect is checked to happen once, and in order. */
#include "../suite/suite.h"
#include "netns.h"

#include <unistd.h>

SUITE(survival);

#define SPAN (300 * KIB)

static const size_t lengths[] = {8, 3001, 60001, 200001, MIB + 1};

/* What a side's peer reaches. */
struct target {
    uint64_t counter;
    uint8_t bytes[SPAN];
};

struct side {
    struct pair pair; /* only `a` and `to_b` */
    struct window window;
    struct weft_remote far;
    uint8_t *out[COUNT(lengths)], *in[COUNT(lengths)];
    uint8_t *written, *read;
    uint64_t round;
};

static struct weft_remote far_part(const struct side *side, size_t offset, size_t length)
{
    return (struct weft_remote){side->far.address + offset, length, side->far.key};
}

/* The messages are untagged, so a repeat or a change of order spoils a pattern. */
static void pass_messages(struct side *side)
{
    struct node *node = side->pair.a;
    op_t sends[COUNT(lengths)], receives[COUNT(lengths)];

    for (size_t i = 0; i < COUNT(lengths); i++) {
        pattern_fill(side->out[i], lengths[i], side->round + i);
        sends[i] = start_send(node, side->pair.to_b, side->out[i], lengths[i], 0,
                              side->round % 2 ? WEFT_DELIVERY : 0);
    }
    for (size_t i = 0; i < COUNT(lengths); i++)
        receives[i] = start_recv(node, side->pair.to_b, side->in[i], lengths[i], 0, 0);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        await_ok(node, sends[i]);
        require_eq(await_ok(node, receives[i]).length, lengths[i]);
        require_pattern(side->in[i], lengths[i], side->round + i);
    }
}

static void access_memory(struct side *side)
{
    struct node *node = side->pair.a;
    size_t length = side->round % 3 ? SPAN : 100;
    struct weft_remote bytes = far_part(side, offsetof(struct target, bytes), length);
    uint64_t one = 1, before;

    pattern_fill(side->written, length, side->round);
    start(node, (struct weft_request){.kind = WEFT_WRITE,
                                      .flags = WEFT_DATA | WEFT_INJECT * (length == 100),
                                      .peer = side->pair.to_b,
                                      IOV(side->written, length),
                                      .data = side->round,
                                      REMOTE(bytes)});
    op_t add = start(node, (struct weft_request){.kind = WEFT_ATOMIC,
                                                 .peer = side->pair.to_b,
                                                 IOV(&one, sizeof(one)),
                                                 REMOTE(far_part(side, 0, sizeof(one))),
                                                 .datatype = WEFT_UINT64,
                                                 .atomic_op = WEFT_ATOMIC_SUM,
                                                 .result = &before});
    await_ok(node, start(node, (struct weft_request){.kind = WEFT_FLUSH, .peer = side->pair.to_b}));
    await_ok(node, add);
    require_eq(before, side->round);
    if (length == SPAN)
        require_ok(await_kind(node, WEFT_WRITE).status);
    await_ok(node, start_access(&side->pair, WEFT_READ, side->read, bytes, 0));
    require_pattern(side->read, length, side->round);

    struct weft_completion landed = await_kind(node, WEFT_REMOTE_WRITE);
    require_ok(landed.status);
    require_eq(landed.data, side->round);
}

/* Both stop in the round in which one of them has seen that the faults are over. */
static bool go_on(struct side *side, const char *over)
{
    bool mine = access(over, F_OK) != 0, theirs;
    op_t receive = start_recv(side->pair.a, side->pair.to_b, &theirs, 1, 1, WEFT_TAGGED);

    start_send(side->pair.a, side->pair.to_b, &mine, 1, 1, WEFT_TAGGED | WEFT_INJECT);
    await_ok(side->pair.a, receive);
    return mine && theirs;
}

struct plot {
    const char *const *settings;
    char over[256];
};

static void take_part(struct child *other, void *arg)
{
    const struct plot *plot = arg;
    struct node *node = node_at(other->pid ? 'a' : 'b', plot->settings);
    struct side side = {.pair = {node, .to_b = child_connect(other, node)},
                        .window = window_open(node, sizeof(struct target), READ_WRITE),
                        .written = test_alloc(SPAN),
                        .read = test_alloc(SPAN)};

    for (size_t i = 0; i < COUNT(lengths); i++) {
        side.out[i] = test_alloc(lengths[i]);
        side.in[i] = test_alloc(lengths[i]);
    }
    child_tell(other, &side.window.whole, sizeof(side.far));
    child_hear(other, &side.far, sizeof(side.far));
    do {
        test_case("round %llu", (unsigned long long)side.round);
        pass_messages(&side);
        access_memory(&side);
        if (side.round++ == 0 && other->pid)
            shell("sh \"$top_srcdir/tests/tcp/faults.sh\" $a $b '%s' &", plot->over);
    } while (go_on(&side, plot->over));
    child_barrier(other);
    require_eq(((struct target *)side.window.bytes)->counter, side.round);
    require_eq(untaken(node), 0);
    require(weft_ep_stats(node->ep)->reconnections > 0);
    if (other->pid)
        printf("%llu rounds, %llu reconnections\n", (unsigned long long)side.round,
               (unsigned long long)weft_ep_stats(node->ep)->reconnections);
    child_barrier(other);
    window_close(&side.window);
}

static void survive(const char *tls)
{
    const char *timeout = getenv("FULL_PROOF") ? "hw_tcp.timeout=30s" : "hw_tcp.timeout=1s";
    struct plot plot = {SETTINGS("hw_tcp.ports=7000-7099", "log.level=error", timeout, tls)};

    snprintf(plot.over, sizeof(plot.over), "%s/over%d", getenv("NETNS_DIR"), getpid());
    shell("netns_pair $a $b");
    struct child child = child_start(take_part, &plot);
    take_part(&child, &plot);
    child_join(&child);
}

TEST(survival, every_operation_outlives_resets_and_an_outage)
{
    survive("hw_tcp.tls=no");
}

#ifdef HAVE_OPENSSL
TEST(survival, so_does_tls)
{
    if (!getenv("FULL_PROOF"))
        cr_skip_test("set FULL_PROOF=1");
    survive("hw_tcp.tls=yes");
}
#endif

static op_t ask(struct node *node, weft_peer_t peer)
{
    return start_send(node, peer, NULL, 0, 0, WEFT_ARRIVAL);
}

static void listen_on_b(struct child *parent, void *settings)
{
    child_connect(parent, node_at('b', settings));
    child_barrier(parent);
}

/* The other address swallows calls, so only the one that has worked can tell. */
TEST(survival, a_dead_process_is_reported_without_waiting_for_its_other_addresses)
{
    const char *const *patient = SETTINGS("hw_tcp.connect_timeout=1h", "peer.reconnect_timeout=1h");

    shell("netns_pair $a $b; netns_wire $a 10.66.0.1/24 $b 10.66.0.2/24 eth1; "
          "netns_drop $b 'iifname eth1'");
    struct child child = child_start(listen_on_b, (void *)patient);
    struct node *node = node_at('a', patient);
    weft_peer_t peer = child_connect(&child, node);

    await_ok(node, ask(node, peer));
    op_t orphan = start_recv(node, peer, NULL, 0, 0, 0);
    child_kill(&child);
    await_status(node, orphan, WEFT_ERR_PEER_LOST);
}

TEST(survival, a_first_call_outlasts_an_outage)
{
    shell("netns_pair $a $b; netns_drop $b");
    struct child child = child_start(listen_on_b, NULL);
    struct node *node = node_at('a', SETTINGS("hw_tcp.connect_timeout=100ms", "log.level=info"));
    op_t send = ask(node, child_connect(&child, node));

    pump_until(log_count(node, "no answer") >= 2);
    shell("netns_heal $b");
    await_ok(node, send);
    child_barrier(&child);
    child_join(&child);
}

/* b never hears of the reset, and would keep the old connection for an hour. */
TEST(survival, a_new_call_displaces_a_half_open_connection)
{
    const char *const *patient = SETTINGS("hw_tcp.timeout=1h");

    shell("netns_pair $a $b");
    struct child child = child_start(listen_on_b, (void *)patient);
    struct node *node = node_at('a', patient);
    weft_peer_t peer = child_connect(&child, node);

    await_ok(node, ask(node, peer));
    settle();
    shell("netns_drop $b 'tcp flags rst'; netns_run $a ss -HKt | grep -q 10.77.0.2");
    await_ok(node, ask(node, peer));
    child_barrier(&child);
    child_join(&child);
}
