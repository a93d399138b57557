/* The five ways to fail well, each driven by the device's own status codes and errno values. */
#include <string.h>
#include <unistd.h>

#include "host.h"

#define LONG (2 * MIB + 1)

#define NOTICE_MS 3000

SUITE(behaviours);

/* ---- 1. Features that must agree ---- */

TEST(behaviours, a_write_with_data_is_direct_when_unsolicited_receive_is_equal)
{
    const char *const *choices[] = {SETTINGS(NO_SESSIONS), SETTINGS(NO_SESSIONS, UNSOLICITED)};

    for (size_t i = 0; i < COUNT(choices); i++) {
        struct pair pair = hosts_open("", "", choices[i], choices[i]).pair;

        /* More than there are receive buffers, which each uses up when the feature is off. */
        for (int write = 0; write < 1100; write++)
            require_ok(write_across(&pair, 100, WEFT_DATA).status);
        require_eq(route_count(pair.a, "write_direct"), 1100);
        pair_close(&pair);
    }
}

TEST(behaviours, a_write_with_data_falls_back_once_noticed_when_unsolicited_receive_differs)
{
    const struct pair pairs[] = {
        hosts_open("", "unsolicited_write_recv=no", SETTINGS(UNSOLICITED), SETTINGS(UNSOLICITED))
            .pair,
        hosts_open("", "", NULL, SETTINGS(UNSOLICITED)).pair,
    };

    for (const struct pair *pair = pairs; pair < pairs + COUNT(pairs); pair++) {
        require_ok(write_across(pair, 100, WEFT_DATA).status);
        require_ok(write_across(pair, 100, WEFT_DATA).status);
        require_eq(
            fallback_count(pair->a, "write_direct", "write_eager", WEFT_ERR_FEATURE_MISMATCH), 2);
        require_text(pair->a->log, "unsolicited_write_recv");
        require_eq(log_count(pair->a, "\n"), 1);

        require_ok(write_across(pair, 100, 0).status);
        require_eq(route_count(pair->a, "write_direct"), 1);
    }
}

TEST(behaviours, without_a_fallback_the_mismatch_is_an_error_that_names_the_remedy)
{
    struct pair pair = hosts_open("", "unsolicited_write_recv=no",
                                  SETTINGS(UNSOLICITED, "route.write_direct.fallback=none"), NULL)
                           .pair;
    struct weft_completion done = write_across(&pair, 100, WEFT_DATA);

    require_status(done.status, WEFT_ERR_FEATURE_MISMATCH);
    require_text(done.error, "unsolicited_write_recv");
}

TEST(behaviours, a_write_with_data_that_fails_on_arrival_is_one_error_at_its_target)
{
    static const char *const shapes[] = {"", "unsolicited_write_recv=no"};

    for (size_t i = 0; i < COUNT(shapes); i++) {
        struct hosts hosts = hosts_open(shapes[i], shapes[i], SETTINGS(NO_SESSIONS, UNSOLICITED),
                                        SETTINGS(UNSOLICITED));
        struct node *target = hosts.pair.b, *other = node_open_beside(hosts.pair.a);
        struct pair others = {other, target, node_connect(other, target), WEFT_ANY_PEER};

        pair_greet(&hosts.pair);
        change(hosts.b, "fail_arrival=2");
        require_eq(write_across(&hosts.pair, 100, WEFT_DATA).vendor_code, 8);

        struct weft_completion landed = await_kind(target, WEFT_REMOTE_WRITE);
        require_status(landed.status, WEFT_ERR_HARDWARE);
        require_text(target->log, "EFA status 2");
        /* Twice round the receive queue, which a buffer posted twice would corrupt. */
        for (size_t length = 1; length < 2100; length++)
            exchange(&others, length);
        require_eq(untaken(target), 0);
    }
}

/* ---- 2. Registration runs out ---- */

TEST(behaviours, a_message_falls_back_when_either_device_has_no_registration_left)
{
    const struct {
        const char *name;
        const char *const *settings;
    } routes[] = {
        {"longread", SETTINGS(BY_READ)},
        {"runt", SETTINGS(BY_RUNT)},
    };

    for (unsigned i = 0; i < 2 * COUNT(routes); i++) {
        /* The one registration holds the endpoint's packet buffers. */
        struct pair pair = hosts_open(i % 2 ? "max_mr=1" : "", i % 2 ? "" : "max_mr=1",
                                      routes[i / 2].settings, NULL)
                               .pair;

        test_case("%s, with the %s out", routes[i / 2].name, i % 2 ? "sender" : "receiver");
        exchange(&pair, LONG);
        require_eq(fallback_count(pair.a, routes[i / 2].name, NULL, WEFT_ERR_NO_REGISTRATION), 1);
        require_eq(route_count(pair.a, "longcts"), 1);
        pair_close(&pair);
    }
}

TEST(behaviours, a_write_falls_back_when_its_initiator_has_no_registration_left)
{
    struct pair direct = hosts_open("max_mr=1", "", NULL, NULL).pair;
    struct pair by_read = hosts_open("max_mr=1,rdma_write=no", "", NULL, NULL).pair;

    require_ok(write_across(&direct, LONG, 0).status);
    require_eq(fallback_count(direct.a, "write_direct", "write_longcts", WEFT_ERR_NO_REGISTRATION),
               1);
    require_text(direct.a->log, "ulimit -l");
    require_ok(write_across(&by_read, LONG, 0).status);
    require_eq(
        fallback_count(by_read.a, "write_longread", "write_longcts", WEFT_ERR_NO_REGISTRATION), 1);
}

TEST(behaviours, the_cache_gives_up_idle_registrations_before_anything_falls_back)
{
    struct pair pair = hosts_open("max_mr=2", "max_mr=2", SETTINGS(BY_READ), NULL).pair;

    for (size_t i = 0; i < 4; i++)
        exchange(&pair, LONG + i);
    require_eq(route_count(pair.a, "longread"), 4);
}

/* ---- 3. Three ways to lose a peer ---- */

/* Requires that a send and a receive both end with that status, and returns the send's end. */
static struct weft_completion lose_peer(const struct pair *pair, int status)
{
    char sent = 0, got;

    require_ok(weft_recv(pair->a->ep, pair->to_b, &got, 1, 0, 0, 0, &got));
    require_ok(weft_send(pair->a->ep, pair->to_b, &sent, 1, 0, 0, WEFT_DELIVERY, &sent));
    await_status(pair->a, &got, status);

    struct weft_completion done = await_status(pair->a, &sent, status);
    require_text(done.error, weft_ep_stats(pair->a->ep)->endpoint);
    require_text(done.error, weft_ep_stats(pair->b->ep)->endpoint);
    return done;
}

TEST(behaviours, a_peer_that_never_answers_is_unreachable)
{
    struct pair pair = hosts_open("", "unreachable=yes", NULL, NULL).pair;
    struct weft_completion done = lose_peer(&pair, WEFT_ERR_UNREACHABLE);

    require_eq(done.vendor_code, 15);
    require_text(done.error, "security group");
}

TEST(behaviours, a_peer_that_stops_before_its_handshake_has_an_error_of_its_own)
{
    struct pair pair = hosts_open("", "unresponsive=yes", NULL, NULL).pair;
    struct weft_completion done = lose_peer(&pair, WEFT_ERR_NO_HANDSHAKE);

    require_eq(done.vendor_code, 13);
    require_text(done.error, "stopped answering");
}

TEST(behaviours, a_peer_that_stops_after_its_handshake_is_lost)
{
    struct hosts hosts = hosts_open("", "", SETTINGS("peer.reconnect_timeout=300ms"), NULL);

    pair_greet(&hosts.pair);
    change(hosts.b, "unresponsive=yes");
    require_eq(lose_peer(&hosts.pair, WEFT_ERR_PEER_LOST).vendor_code, 13);
}

/* Takes one message to prove the link, and then neither receives nor sends. */
static void be_idle_peer(struct child *parent, void *device)
{
    struct node *node = node_on(device, NULL);
    char got;

    require_ok(weft_recv(node->ep, child_connect(parent, node), &got, 1, 0, 0, 0, &got));
    await_ok(node, &got);
    child_barrier(parent);
}

static void end_a_peer_that_is_waited_for(bool kill_it)
{
    struct child child = child_start(be_idle_peer, (void *)plug(""));
    struct node *node = node_on(plug(""), NULL);
    weft_peer_t peer = child_connect(&child, node);
    char *large = test_alloc(LONG), small = 0, got;

    require_ok(weft_send(node->ep, peer, &small, 1, 0, 0, WEFT_DELIVERY, &small));
    await_ok(node, &small);
    require_ok(weft_recv(node->ep, peer, &got, 1, 0, 0, 0, &got));
    require_ok(weft_send(node->ep, peer, large, LONG, 0, 0, 0, large));
    require_ok(weft_send(node->ep, peer, &small, 1, 0, 0, WEFT_DELIVERY, &small));
    settle();
    if (kill_it) {
        child_kill(&child);
    } else {
        child_barrier(&child);
        child_join(&child);
    }

    /* Asleep, so that only the endpoint's own timers can notice. */
    for (uint64_t end = now_ms() + NOTICE_MS; untaken(node) < 3 && now_ms() < end;)
        weft_ep_wait(node->ep, NOTICE_MS);
    require(untaken(node) >= 3);
    await_status(node, large, WEFT_ERR_PEER_LOST);
    await_status(node, &small, WEFT_ERR_PEER_LOST);
    require_eq(await_status(node, &got, WEFT_ERR_PEER_LOST).vendor_code, 9);
}

TEST(behaviours, a_killed_peer_ends_what_waits_on_it_within_3_s)
{
    end_a_peer_that_is_waited_for(true);
}

TEST(behaviours, a_closed_peer_ends_what_waits_on_it_within_3_s)
{
    end_a_peer_that_is_waited_for(false);
}

/* ---- 4. Queueing before the handshake ---- */

TEST(behaviours, operations_wait_for_the_handshake_and_keep_their_order)
{
    struct pair pair = hosts_open("reorder=yes", "rnr_percent=10", SETTINGS(BY_READ), NULL).pair;
    void *sent[40], *got[COUNT(sent)];

    pair.b->paused = true;
    for (size_t i = 0; i < COUNT(sent); i++) {
        size_t length = i % 8 ? i : LONG;

        sent[i] = pattern_alloc(length, i);
        require_ok(weft_send(pair.a->ep, pair.to_b, sent[i], length, 0, 0, 0, sent[i]));
    }
    settle();
    require_eq(route_count(pair.a, "longread") + route_count(pair.a, "longcts"), 0);

    pair.b->paused = false;
    for (size_t i = 0; i < COUNT(sent); i++) {
        size_t length = i % 8 ? i : LONG;

        got[i] = test_alloc(length);
        require_ok(weft_recv(pair.b->ep, pair.to_a, got[i], length, 0, 0, 0, got[i]));
        await_ok(pair.b, got[i]);
        await_ok(pair.a, sent[i]);
        require_pattern(got[i], length, i);
    }
    require_eq(route_count(pair.a, "longread"), 5);
}

TEST(behaviours, operations_fail_when_the_handshake_never_comes)
{
    struct pair pair = hosts_open("", "", SETTINGS("peer.handshake_timeout=200ms"), NULL).pair;

    pair.b->paused = true;
    require_status(write_across(&pair, 100, 0).status, WEFT_ERR_NO_HANDSHAKE);
}

TEST(behaviours, silent_peers_hold_up_no_other)
{
    struct hosts hosts =
        hosts_open("timeout_ms=600000", "", SETTINGS("hw_efa.send_depth=64"), NULL);

    for (int silent = 0; silent < 3; silent++) {
        weft_peer_t peer = node_connect(hosts.pair.a, node_on(plug("unreachable=yes"), NULL));

        for (int i = 0; i < 100; i++)
            require_ok(weft_send(hosts.pair.a->ep, peer, "", 1, 0, 0, 0, NULL));
        settle();
    }
    exchange(&hosts.pair, 100000);
    exchange(&hosts.pair, LONG);
}

/* ---- 5. A bad one-sided request never harms the target ---- */

static struct weft_completion access_remote(const struct pair *pair, enum weft_kind kind,
                                            struct weft_remote remote)
{
    void *local = pattern_alloc(remote.length, 1);
    const struct weft_request request = {
        .size = sizeof(request),
        .kind = kind,
        .flags = kind == WEFT_READ ? 0 : WEFT_DELIVERY,
        .peer = pair->to_b,
        .context = local,
        .iov = &(struct iovec){local, remote.length},
        .iov_count = 1,
        .remote = &remote,
        .remote_count = 1,
        .datatype = WEFT_UINT8,
        .atomic_op = WEFT_ATOMIC_WRITE,
    };

    require_ok(weft_post(pair->a->ep, &request));
    return await(pair->a, local);
}

static void refuse_bad_requests(const char *device_keys, int vendor_code)
{
    struct pair pair = hosts_open(device_keys, device_keys, NULL, NULL).pair;
    uint8_t *memory = test_alloc(200);
    struct weft_region *open, *read_only;

    require_ok(weft_region_open(pair.b->context, memory, 100,
                                WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &open));
    require_ok(
        weft_region_open(pair.b->context, memory + 100, 100, WEFT_REMOTE_READABLE, &read_only));
    const uint64_t start = (uintptr_t)memory, key = weft_region_key(open);
    const struct {
        enum weft_kind kind;
        struct weft_remote remote;
    } bad[] = {
        {WEFT_WRITE, {start, 100, key ^ 0x100}},
        {WEFT_WRITE, {start + 1, 100, key}},
        {WEFT_WRITE, {start + 100, 100, weft_region_key(read_only)}},
        {WEFT_READ, {start - 1, 100, key}},
        {WEFT_ATOMIC, {start + 99, 2, key}},
    };

    for (size_t i = 0; i < COUNT(bad); i++) {
        struct weft_completion done = access_remote(&pair, bad[i].kind, bad[i].remote);

        test_case("request %zu", i);
        require_status(done.status, WEFT_ERR_ACCESS);
        require_eq(done.vendor_code, bad[i].kind == WEFT_ATOMIC ? 0 : vendor_code);
        exchange(&pair, 10);
    }
    require(all_zero(memory, 200));
    require_eq(untaken(pair.b), 0);
}

TEST(behaviours, the_device_refuses_a_bad_request_and_the_target_goes_on)
{
    refuse_bad_requests("", 7);
}

TEST(behaviours, the_target_refuses_a_bad_request_that_comes_in_packets)
{
    refuse_bad_requests("rdma_read=no,rdma_write=no", 0);
}
