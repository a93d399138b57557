/* Operations whose route depends on the peer's features wait for its handshake. */
#include "rig.h"

SUITE(before_handshake);

/* b's device takes packets, but b does not look at them yet. */
static struct pair with_a_slow_peer(const char *const *a_settings)
{
    struct pair pair = strangers(a_settings, SETTINGS(LIKE_EFA));

    pair.b->paused = true;
    return pair;
}

TEST(before_handshake, an_operation_that_must_wait_asks_once_with_an_empty_write)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 100, READ_WRITE);
    void *write = post_write(pair.a, pair.to_b, target.range, 1, 0);
    void *read = post_read(pair.a, pair.to_b, target.range, 0);

    run_for(100 * MS);
    require_eq(seen(EAGER_RTW), 1);
    require_eq(sighting(EAGER_RTW, 0).length, 48);
    require_eq(sighting(EAGER_RTW, 0).flags, 1);
    require_eq(u32_at(sighting(EAGER_RTW, 0), 4), 0);
    require_eq(untaken(pair.a), 0);
    require(all_zero(target.bytes, 100));
    pair.b->paused = false;
    await_ok(pair.a, write);
    await_ok(pair.a, read);
    require_idle(pair.b);
}

TEST(before_handshake, no_request_follows_a_packet_that_has_already_gone)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 100, READ_WRITE);

    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0));

    void *write = post_write(pair.a, pair.to_b, target.range, 1, 0);

    run_for(100 * MS);
    pair.b->paused = false;
    await_ok(pair.a, write);
    require_eq(seen(EAGER_RTW), 0);
}

TEST(before_handshake, an_inject_is_queued_with_a_copy)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 100, READ_WRITE);

    memset(post_write(pair.a, pair.to_b, target.range, 1, WEFT_INJECT), 0, 100);
    pair.b->paused = false;
    await_ok(pair.a, post_flush(pair.a, pair.to_b));
    require_pattern(target.bytes, 100, 1);
    require_idle(pair.a);
}

TEST(before_handshake, many_operations_wait_and_go_in_order_by_the_route_chosen_then)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 1000, READ_WRITE);

    for (target.range.length = 1; target.range.length <= 1000; target.range.length++)
        post_write(pair.a, pair.to_b, target.range, 1, WEFT_DATA);
    for (int pass = 0; pass < 10; pass++) {
        run_for(SECOND);
        require_eq(weft_ep_stats(pair.a->ep)->operations, 1000);
    }
    pair.b->paused = false;
    for (size_t length = 1; length <= 1000; length++) {
        require_eq(await_next(pair.b).length, length);
        require_ok(await_next(pair.a).status);
    }
    require_eq(route_count(pair.a, "write_direct"), 1000);
    require_idle(pair.a);
}

TEST(before_handshake, a_send_does_not_complete_behind_one_that_waits)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));

    post_send(pair.a, pair.to_b, 4 * MIB, 1, 0);
    post_send(pair.a, pair.to_b, 8, 2, 0);
    run_for(100 * MS);
    require_eq(untaken(pair.a), 0);

    void *first = post_recv(pair.b, pair.to_a, 4 * MIB), *second = post_recv(pair.b, pair.to_a, 8);

    pair.b->paused = false;
    await_ok(pair.b, first);
    await_ok(pair.b, second);
    require_pattern(first, 4 * MIB, 1);
    require_pattern(second, 8, 2);
    require_eq(seen(LONGREAD_RTM), 1);
}

TEST(before_handshake, one_that_fails_on_posting_does_not_hold_up_the_rest)
{
    struct pair pair =
        with_a_slow_peer(SETTINGS(LIKE_EFA, NO_REGISTRATIONS, "route.longread.fallback=none"));
    struct target target = target_open(pair.b, 8, READ_WRITE);
    void *doomed = post_send(pair.a, pair.to_b, 4 * MIB, 1, 0);
    void *write = post_write(pair.a, pair.to_b, target.range, 1, WEFT_DELIVERY);
    void *got = post_recv(pair.b, pair.to_a, 8);

    post_send(pair.a, pair.to_b, 8, 2, WEFT_INJECT);
    pair.b->paused = false;
    await_status(pair.a, doomed, WEFT_ERR_NO_REGISTRATION);
    await_ok(pair.a, write);
    await_ok(pair.b, got);
    require_pattern(got, 8, 2);
    require_idle(pair.a);
}

TEST(before_handshake, a_peer_that_stalls_or_bounces_holds_up_no_other)
{
    const char *const *stalling[] = {SETTINGS(LIKE_EFA),
                                     SETTINGS(LIKE_EFA, "hw_sim.rnr_percent=100")};
    struct pair pair = strangers(SETTINGS(LIKE_EFA, "hw_sim.queue_depth=4"), SETTINGS(LIKE_EFA));

    for (size_t i = 0; i < COUNT(stalling); i++) {
        struct node *slow = sim_open(stalling[i]);
        struct target target = target_open(slow, 8, READ_WRITE);
        weft_peer_t to_slow = node_connect(pair.a, slow);

        slow->paused = true;
        for (int j = 0; j < 100; j++) {
            post_read(pair.a, to_slow, target.range, 0);
            post_send(pair.a, to_slow, 8, 1, WEFT_INJECT);
        }
    }

    struct target target = target_open(pair.b, MIB, READ_WRITE);
    uint64_t start_ns = weft_now_ns(world);

    await_ok(pair.a, post_read(pair.a, pair.to_b, target.range, 0));
    require_message(&pair, 200 * KIB, 0);
    require(weft_now_ns(world) - start_ns < 10 * MS);
}

TEST(before_handshake, a_region_that_closes_meanwhile_fails_the_operation_and_is_not_touched)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 100, READ_WRITE);
    void *write = post_write(pair.a, pair.to_b, target.range, 1, WEFT_DELIVERY);

    require_ok(weft_region_close(target.region));
    pair.b->paused = false;
    await_status(pair.a, write, WEFT_ERR_ACCESS);
    require(all_zero(target.bytes, 100));
}

TEST(before_handshake, closing_cancels_what_waits_within_the_drain_time)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    void *read = post_read(pair.a, pair.to_b, target_open(pair.b, 8, READ_WRITE).range, 0);
    uint64_t start_ns = weft_now_ns(world);

    node_close_ep(pair.a);
    require(weft_now_ns(world) - start_ns < 2100 * MS);
    await_status(pair.a, read, WEFT_ERR_CANCELED);
}

TEST(before_handshake, an_endpoint_reaches_its_own_memory_with_no_help_from_outside)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct target target = target_open(node, 100, READ_WRITE);
    weft_peer_t self = node_connect(node, node);

    await_ok(node, post_write(node, self, target.range, 1, WEFT_DELIVERY));

    void *got = post_read(node, self, target.range, 0);

    await_ok(node, got);
    require_pattern(got, 100, 1);
}

TEST(before_handshake, what_waits_fails_when_the_request_does)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 8, READ_WRITE);

    require_ok(sim->silence(world, id_of(pair.b), true));

    void *read = post_read(pair.a, pair.to_b, target.range, 0);

    await_status(pair.a, post_write(pair.a, pair.to_b, target.range, 1, 0), WEFT_ERR_UNREACHABLE);
    await_status(pair.a, read, WEFT_ERR_UNREACHABLE);
    require_eq(weft_ep_stats(pair.a->ep)->operations, 0);
}

TEST(before_handshake, what_waits_fails_after_the_configured_time_if_no_answer_comes)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA, "peer.handshake_timeout=7s"));
    void *read = post_read(pair.a, pair.to_b, target_open(pair.b, 8, READ_WRITE).range, 0);

    run_for(6900 * MS);
    require_eq(untaken(pair.a), 0);
    run_for(1200 * MS);
    require(untaken(pair.a) > 0);
    require_text(await_status(pair.a, read, WEFT_ERR_NO_HANDSHAKE).error, "peer.handshake_timeout");
    require_eq(weft_ep_stats(pair.a->ep)->operations, 0);
}

TEST(before_handshake, the_time_that_this_side_is_away_does_not_count)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA, "peer.handshake_timeout=7s"));
    void *read = post_read(pair.a, pair.to_b, target_open(pair.b, 8, READ_WRITE).range, 0);

    run_for(100 * MS);
    sim->advance(world, 60 * SECOND);
    pair.b->paused = false;
    await_ok(pair.a, read);
}

TEST(before_handshake, a_peer_that_is_inserted_again_gets_the_whole_time_again)
{
    struct pair pair = with_a_slow_peer(SETTINGS(LIKE_EFA, "peer.handshake_timeout=7s"));
    struct weft_remote range = target_open(pair.b, 8, READ_WRITE).range;
    void *read = post_read(pair.a, pair.to_b, range, 0);

    run_for(6 * SECOND);
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    await_status(pair.a, read, WEFT_ERR_CANCELED);
    read = post_read(pair.a, node_connect(pair.a, pair.b), range, 0);
    run_for(6 * SECOND);
    pair.b->paused = false;
    await_ok(pair.a, read);
}
