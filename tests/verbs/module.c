/* What conformance does not ask of hw_verbs. It runs in the guest, across its two devices. */
#include "support.h"
#include <string.h>

SUITE(verbs);

static struct pair greeted_pair(void)
{
    struct pair pair = pair_open(SETTINGS(HERE), SETTINGS(THERE));

    pair_greet(&pair);
    settle();
    return pair;
}

/* ---- What a message costs ---- */

static void send_bursts(const struct pair *pair, unsigned bursts, uint32_t flags)
{
    static char bytes[8];

    while (bursts--) {
        for (int i = 0; i < 16; i++) {
            require_ok(weft_recv(pair->b->ep, pair->to_a, bytes, 8, 0, 0, 0, bytes));
            require_ok(weft_send(pair->a->ep, pair->to_b, "1234567", 8, 0, 0,
                                 WEFT_INJECT | (i < 15 ? flags : 0), NULL));
        }
        for (int i = 0; i < 16; i++)
            await_ok(pair->b, bytes);
    }
}

TEST(verbs, small_messages_share_completions_and_on_a_hint_doorbells)
{
    struct pair pair = greeted_pair();

    send_bursts(&pair, 20, 0);

    const uint64_t requests = counter(pair.a, "work_requests");
    const uint64_t doorbells = counter(pair.a, "doorbells");

    require(requests >= 320 && requests < 360 && doorbells >= 320);
    require(counter(pair.a, "signalled_requests") <= requests / 16);
    send_bursts(&pair, 20, WEFT_MORE);
    require(counter(pair.a, "doorbells") - doorbells < 60);
}

TEST(verbs, registered_memory_is_sent_in_place_and_small_transfers_need_none)
{
    struct pair pair = greeted_pair();
    uint8_t *source = pattern_alloc(32 * KIB, 1), *far = test_alloc(4 * KIB),
            *back = test_alloc(64);
    const uint64_t key = key_of(pair.b, far, 4 * KIB);

    carry(&pair, source, 32 * KIB, 1);
    require_eq(counter(pair.a, "gathered_packets"), 0);
    for (size_t at = 0; at < 4 * KIB; at += 64) {
        reach(&pair, WEFT_WRITE, 0, source + at,
              (struct weft_remote){(uintptr_t)far + at, 64, key});
        await_ok(pair.a, source + at);
    }
    reach(&pair, WEFT_READ, 0, back, (struct weft_remote){(uintptr_t)far, 64, key});
    await_ok(pair.a, back);
    require_pattern(far, 4 * KIB, 1);
    require_pattern(back, 64, 1);
    require_eq(route_count(pair.a, "write_direct"), 64);
    require_eq(weft_ep_stats(pair.a->ep)->registrations, 0);

    key_of(pair.a, source, 32 * KIB);
    carry(&pair, source, 32 * KIB, 1);
    require(counter(pair.a, "gathered_packets") == 2);
    require_eq(weft_ep_stats(pair.a->ep)->registrations, 1);
}

/* ---- Connections ---- */

TEST(verbs, the_address_leaves_room_for_efa_within_what_mpi_allows)
{
    struct node *node =
        node_open(SETTINGS("weft.hardware=hw_shm, hw_verbs, hw_tcp", "hw_tcp.interface=veth0"));

    require(node->address.length + 2 + 18 <= 64, "it has %zu bytes", node->address.length);
}

TEST(verbs, calls_that_cross_leave_one_connection_with_the_smaller_mtu)
{
    struct pair pair = pair_open(SETTINGS(HERE), SETTINGS(THERE, "hw_verbs.mtu=2K"));

    require_ok(weft_send(pair.b->ep, pair.to_a, NULL, 0, 0, 0, WEFT_TAGGED | WEFT_INJECT, NULL));
    for (size_t length = 6000; length < 30000; length *= 2)
        carry(&pair, pattern_alloc(length, 2), length, 2);
    require_eq(counter(pair.a, "connections"), 1);
    require_eq(counter(pair.b, "connections"), 1);
}

TEST(verbs, a_caller_without_the_secret_is_not_let_in)
{
    struct node *caller = node_open(SETTINGS(HERE)), *callee = node_open(SETTINGS(THERE));
    struct weft_address guessed = callee->address;
    weft_peer_t peer;

    guessed.bytes[0] ^= 1;
    require_ok(weft_peer_insert(caller->ep, &guessed, NULL, &peer));
    require_ok(weft_send(caller->ep, peer, "?", 1, 0, 0, 0, &peer));
    require_text(await_status(caller, &peer, WEFT_ERR_UNREACHABLE).error, "another endpoint");
    require(weft_ep_stats(callee->ep)->dropped_packets > 0);
    require_eq(counter(callee, "connections"), 0);
}

/* The manager repeats an unanswered request after 4.3 s, and the device a packet after 0.5 s. */
TEST(verbs, a_peer_may_compute_through_a_call)
{
    struct pair pair = pair_open(SETTINGS(HERE), SETTINGS(THERE));
    const uint64_t until_ms = now_ms() + 7000;

    pair.b->paused = true;
    require_ok(weft_send(pair.a->ep, pair.to_b, NULL, 0, 0, 0, WEFT_TAGGED, &pair));
    while (now_ms() < until_ms)
        weft_ep_wait(pair.a->ep, 500);
    require_eq(untaken(pair.a), 0);
    pair.b->paused = false;
    await_ok(pair.a, &pair);
}

/* ---- Trouble ---- */

TEST(verbs, receivers_that_stall_hold_up_no_other)
{
    struct pair pair = pair_open(SETTINGS(HERE, "hw_verbs.send_depth=128"), SETTINGS(THERE));
    uint8_t *source = pattern_alloc(8, 4);
    struct pair stalled[8];

    for (size_t i = 0; i < sizeof(stalled) / sizeof(*stalled); i++) {
        struct node *node = node_open(SETTINGS(THERE, "hw_verbs.receive_depth=16"));

        stalled[i] =
            (struct pair){pair.a, node, node_connect(pair.a, node), node_connect(node, pair.a)};
        pair_greet(&stalled[i]);
    }
    pair_greet(&pair);
    /* Leaves 20 requests for which no completion will come, and then fewer slots than that. */
    for (uint64_t before = counter(pair.a, "signalled_requests");
         counter(pair.a, "signalled_requests") == before;)
        carry(&pair, source, 8, 4);
    for (int i = 0; i < 20; i++)
        carry(&pair, source, 8, 4);
    for (size_t i = 0; i < sizeof(stalled) / sizeof(*stalled); i++) {
        stalled[i].b->paused = true;
        for (int sent = 0; sent < 128; sent++)
            require_ok(weft_send(pair.a->ep, stalled[i].to_b, NULL, 0, 0, 0, WEFT_INJECT, NULL));
    }
    for (int i = 0; i < 64; i++)
        carry(&pair, source, 8, 4);
}

TEST(verbs, a_refused_key_fails_one_operation_among_many)
{
    enum {
        WRITES = 24,
        BAD = 9,
        LENGTH = 20000
    };
    struct pair pair = greeted_pair();
    uint8_t *source = pattern_alloc((size_t)WRITES * LENGTH, 3),
            *far = test_alloc((size_t)WRITES * LENGTH);
    const uint64_t key = key_of(pair.b, far, (size_t)WRITES * LENGTH);

    for (size_t i = 0; i < WRITES; i++)
        reach(&pair, WEFT_WRITE, 0, source + i * LENGTH,
              (struct weft_remote){(uintptr_t)far + i * LENGTH, LENGTH, key ^ (i == BAD)});
    for (size_t i = 0; i < WRITES; i++) {
        await_status(pair.a, source + i * LENGTH, i == BAD ? WEFT_ERR_ACCESS : WEFT_OK);
        require(i == BAD ? all_zero(far + i * LENGTH, LENGTH)
                         : memcmp(far + i * LENGTH, source + i * LENGTH, LENGTH) == 0);
    }
    carry(&pair, source, 100, 3);
    require_eq(weft_ep_stats(pair.a->ep)->failed_peers, 0);
}

TEST(verbs, packets_are_sent_again_from_their_own_buffers_or_from_copies)
{
    enum {
        MESSAGES = 48,
        LENGTH = 2500
    };
    struct pair pair = greeted_pair();

    set_cable(1, "down");
    for (uint64_t i = 0; i < MESSAGES; i++)
        require_ok(weft_send(pair.a->ep, pair.to_b, pattern_alloc(LENGTH, i), LENGTH, 0, 0,
                             WEFT_INJECT, NULL));

    const uint64_t retained = counter(pair.a, "retained_packets");

    require(retained > 0 && retained < MESSAGES);
    require_ok(weft_peer_break_link(pair.a->ep, pair.to_b));
    set_cable(1, "up");
    for (uint64_t i = 0; i < MESSAGES; i++) {
        void *target = test_alloc(LENGTH);

        require_ok(weft_recv(pair.b->ep, pair.to_a, target, LENGTH, 0, 0, 0, target));
        await_ok(pair.b, target);
        require_pattern(target, LENGTH, i);
    }
    /* The answers acknowledge, so there are always buffers to retain. */
    for (int i = 0; i < 200; i++) {
        carry(&(struct pair){pair.b, pair.a, pair.to_a, pair.to_b}, NULL, 0, 0);
        carry(&pair, pattern_alloc(LENGTH, 5), LENGTH, 5);
    }
    require_eq(counter(pair.a, "retained_packets"), retained + 200);
}

TEST(verbs, a_link_that_flaps_under_load_loses_and_repeats_nothing)
{
    enum {
        FLAPS = 2,
        EACH = 30,
        LONGEST = 150000
    };
    struct pair pair = greeted_pair();
    uint64_t *sum = test_alloc(sizeof(*sum)), one = 1;
    const struct weft_remote remote = {(uintptr_t)sum, sizeof(*sum),
                                       key_of(pair.b, sum, sizeof(*sum))};
    uint8_t *targets[EACH];

    for (int flap = 0; flap < FLAPS; flap++) {
        for (size_t i = 0; i < EACH; i++) {
            const size_t length = LONGEST >> i % 6 * 2;

            targets[i] = test_alloc(length);
            require_ok(weft_recv(pair.b->ep, pair.to_a, targets[i], length, 0, 0, 0, targets[i]));
            require_ok(weft_send(pair.a->ep, pair.to_b, pattern_alloc(length, i), length, 0, 0, 0,
                                 targets[i]));
            reach(&pair, WEFT_ATOMIC, WEFT_DELIVERY, &one, remote);
            if (i == EACH / 2)
                set_cable(flap, "down");
            pump();
        }
        for (uint64_t until_ms = now_ms() + 1500; now_ms() < until_ms;)
            pump();
        set_cable(flap, "up");
        for (size_t i = 0; i < EACH; i++) {
            await_ok(pair.a, targets[i]);
            await_ok(pair.a, &one);

            const size_t length = await_ok(pair.b, targets[i]).length;

            require_eq(length, (size_t)LONGEST >> i % 6 * 2);
            require_pattern(targets[i], length, i);
        }
    }
    require_eq(*sum, (uint64_t)FLAPS * EACH);
    require(log_count(pair.a, "of rxe0 went down") > 0);
    require(weft_ep_stats(pair.a->ep)->reconnections >= FLAPS);
}

static void wait_to_be_killed(struct child *parent, void *arg)
{
    struct node *node = node_open(SETTINGS(THERE));

    require_ok(weft_send(node->ep, child_connect(parent, node), NULL, 0, 0, 0, WEFT_INJECT, NULL));
    for (;;)
        weft_ep_wait(node->ep, -1);
}

TEST(verbs, a_killed_peer_is_reported_without_any_time_out)
{
    struct child child = child_start(wait_to_be_killed, NULL);
    struct node *node =
        node_open(SETTINGS(HERE, "peer.reconnect_timeout=1h", "peer.probe_interval=1h"));
    weft_peer_t peer = child_connect(&child, node);

    require_ok(weft_recv(node->ep, peer, NULL, 0, 0, 0, 0, node));
    await_ok(node, node);
    settle();
    require_ok(weft_recv(node->ep, peer, NULL, 0, 0, 0, 0, node));
    child_kill(&child);
    await_status(node, node, WEFT_ERR_PEER_LOST);
}
