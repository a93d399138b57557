/* The three ways to lose a peer, and what ends with it. */
#include "rig.h"

#define LENGTH (200 * KIB)

SUITE(lost_peers);

static void require_loss(const struct pair *pair, void *operation, int status, int vendor_code,
                         const char *cause)
{
    struct weft_completion completion = await_status(pair->a, operation, status);

    require_eq(completion.vendor_code, vendor_code);
    require_eq(completion.peer, pair->to_b);
    require_text(completion.error, name_of(pair->a));
    require_text(completion.error, name_of(pair->b));
    require_text(completion.error, cause);
}

/* Nothing is left of the node's work, and it reported nothing but events. */
static void require_only_events(struct node *node)
{
    run_for(SECOND);
    while (untaken(node))
        require_eq(await_next(node).kind, WEFT_EVENT);
    require_idle(node);
}

TEST(lost_peers, a_peer_that_never_answered_is_unreachable)
{
    for (int raw = 0; raw < 2; raw++) {
        const char *const *settings = raw ? SETTINGS(LIKE_EFA) : NULL;
        struct pair pair = strangers(settings, settings);

        require_ok(sim->silence(world, id_of(pair.b), true));
        require_loss(&pair, post_send(pair.a, pair.to_b, 8, 1, 0), WEFT_ERR_UNREACHABLE,
                     WEFT_SIM_NEVER_ANSWERED, "never answered");
    }
}

TEST(lost_peers, a_peer_that_stops_before_its_handshake_has_its_own_error)
{
    struct pair pair = strangers(SETTINGS(LIKE_EFA), SETTINGS(LIKE_EFA));

    pair.b->paused = true;
    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0));
    require_ok(sim->kill(world, id_of(pair.b)));
    require_loss(&pair, post_send(pair.a, pair.to_b, 8, 1, 0), WEFT_ERR_NO_HANDSHAKE,
                 WEFT_SIM_STOPPED_ANSWERING, "handshake");
}

TEST(lost_peers, a_peer_that_stops_after_its_handshake_is_lost)
{
    struct pair pair = friends(SETTINGS(LIKE_EFA), SETTINGS(LIKE_EFA));

    require_ok(sim->kill(world, id_of(pair.b)));
    require_loss(&pair, post_send(pair.a, pair.to_b, 8, 1, 0), WEFT_ERR_PEER_LOST,
                 WEFT_SIM_STOPPED_ANSWERING, "stopped answering");
}

TEST(lost_peers, a_silence_shorter_than_the_patience_loses_nothing)
{
    struct pair pair = friends(NULL, NULL);
    void *got = post_recv(pair.b, pair.to_a, LENGTH);

    require_ok(sim->silence(world, id_of(pair.b), true));
    post_send(pair.a, pair.to_b, LENGTH, 1, 0);
    run_for(50 * MS);
    require_eq(untaken(pair.b), 0);
    require_ok(sim->silence(world, id_of(pair.b), false));
    await_ok(pair.b, got);
    require_pattern(got, LENGTH, 1);
}

TEST(lost_peers, an_operation_with_many_packets_in_flight_fails_once)
{
    struct pair pair = friends(SETTINGS(PREFER("medium")), NULL);

    require_ok(sim->kill(world, id_of(pair.b)));
    await_status(pair.a, post_send(pair.a, pair.to_b, 60 * KIB, 1, 0), WEFT_ERR_PEER_LOST);
    require(seen(MEDIUM_RTM) > 4);
    require_only_events(pair.a);
}

/* Each of these awaits a packet, so none would notice by itself that the peer is gone. */
static void require_everything_to_end(const char *const *settings)
{
    struct pair pair = friends(settings, settings);
    struct node *third = sim_open(settings);
    struct pair healthy = {pair.a, third, node_connect(pair.a, third), node_connect(third, pair.a)};
    struct target target = target_open(pair.b, LENGTH, READ_WRITE);
    struct weft_remote word = {target.range.address, 8, target.range.key};

    pair.b->paused = true;

    void *pending[] = {
        post_send(pair.a, pair.to_b, LENGTH, 1, 0),
        post_send(pair.a, pair.to_b, 4 * MIB, 1, 0),
        post_send(pair.a, pair.to_b, 8, 1, WEFT_DELIVERY),
        post_recv(pair.a, pair.to_b, 8),
        post_write(pair.a, pair.to_b, target.range, 1, 0),
        post_read(pair.a, pair.to_b, word, 0),
        post_fetch_add(pair.a, pair.to_b, word, 1),
        post_flush(pair.a, pair.to_b),
        post_send(pair.a, pair.to_b, 8, 1, WEFT_FENCE),
    };

    run_for(10 * MS);
    require_eq(untaken(pair.a), 0);
    require_ok(sim->kill(world, id_of(pair.b)));
    require_message(&healthy, LENGTH, 0);
    for (size_t i = 0; i < COUNT(pending); i++)
        require_text(await_status(pair.a, pending[i], WEFT_ERR_PEER_LOST).error, name_of(pair.b));
    require_status(weft_send(pair.a->ep, pair.to_b, "", 0, 0, 0, 0, NULL), WEFT_ERR_PEER_LOST);
    require_message(&healthy, LENGTH, 0);
    require_only_events(pair.a);
}

TEST(lost_peers, everything_pending_for_the_peer_ends_and_a_third_is_unaffected)
{
    require_everything_to_end(SETTINGS(EMULATED, LIKE_EFA));
    require_everything_to_end(SETTINGS(EMULATED, "hw_sim.reports_death=yes"));
}

TEST(lost_peers, what_a_peer_sent_before_it_died_is_delivered_first)
{
    struct pair pair = friends(NULL, SETTINGS("hw_sim.reports_death=yes"));

    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0));
    require_ok(sim->kill(world, id_of(pair.a)));
    require_status(await_kind(pair.b, WEFT_EVENT).status, WEFT_ERR_PEER_LOST);

    void *got = post_recv(pair.b, pair.to_a, 8);

    await_ok(pair.b, got);
    require_pattern(got, 8, 1);
}

TEST(lost_peers, messages_behind_one_that_a_dead_peer_never_sent_are_let_go)
{
    struct pair pair = friends(NULL, NULL);

    meddle(EAGER_RTM, WEFT_SIM_LOSE, 1);
    post_send(pair.a, pair.to_b, 8, 1, 0);
    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 2, 0));
    require_ok(sim->kill(world, id_of(pair.a)));
    require(weft_ep_stats(pair.b->ep)->waiting_bytes > 0);
    run_for(3 * SECOND);
    require_eq(weft_ep_stats(pair.b->ep)->waiting_bytes, 0);
}

TEST(lost_peers, a_handshake_to_a_peer_that_has_closed_reports_nothing)
{
    struct pair pair = strangers(SETTINGS(LIKE_EFA), SETTINGS(LIKE_EFA));
    void *got = post_recv(pair.b, WEFT_ANY_PEER, 8);

    pair.b->paused = true;
    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0));
    node_close_ep(pair.a);
    pair.b->paused = false;
    await_ok(pair.b, got);
    run_for(SECOND);
    require_eq(seen(HANDSHAKE), 1);
    require_idle(pair.b);
}

TEST(lost_peers, a_failed_inject_is_an_event)
{
    struct pair pair = strangers(SETTINGS(LIKE_EFA), SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, 8, WEFT_REMOTE_WRITABLE);

    require_ok(sim->kill(world, id_of(pair.b)));
    post_write(pair.a, pair.to_b, target.range, 1, WEFT_INJECT);

    struct weft_completion event = await_kind(pair.a, WEFT_EVENT);

    require_status(event.status, WEFT_ERR_UNREACHABLE);
    require_eq(event.peer, pair.to_b);
    require_only_events(pair.a);
}

TEST(lost_peers, closing_does_not_wait_for_replies_to_a_lost_peer)
{
    struct pair pair = friends(SETTINGS(LIKE_EFA), SETTINGS(LIKE_EFA));

    await_ok(pair.b, post_send(pair.b, pair.to_a, 8, 1, 0));
    post_send(pair.a, pair.to_b, 8, 1, WEFT_DELIVERY);
    run_for(MS);
    require_ok(sim->kill(world, id_of(pair.a)));
    await_status(pair.b, post_send(pair.b, pair.to_a, 8, 1, 0), WEFT_ERR_PEER_LOST);
    await(pair.b, post_recv(pair.b, WEFT_ANY_PEER, 8));

    uint64_t start_ns = weft_now_ns(world);

    node_close_ep(pair.b);
    require(weft_now_ns(world) - start_ns < 10 * MS);
}

TEST(lost_peers, a_failure_for_a_removed_peer_is_dropped)
{
    struct pair pair = friends(SETTINGS(LIKE_EFA), SETTINGS(LIKE_EFA));

    require_ok(sim->kill(world, id_of(pair.b)));

    void *sent = post_send(pair.a, pair.to_b, 8, 1, 0);

    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    await_status(pair.a, sent, WEFT_ERR_CANCELED);
    run_for(SECOND);
    require_idle(pair.a);
}

TEST(lost_peers, a_peer_that_is_given_up_fails_even_if_it_keeps_talking)
{
    const uint64_t zero_copy = 1 << 7;
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct puppet puppet = puppet_open(node);
    void *got = post_recv(node, puppet.peer, 8);

    puppet_greet(&puppet, V4_BASELINE | zero_copy);
    for (int i = 0; i < 2000 && !untaken(node); i++) {
        puppet_send(&puppet, EAGER_RTW, 0, WORDS(0), NULL, 0);
        run_for(MS / 4);
    }
    require(untaken(node) > 0);
    await_status(node, got, WEFT_ERR_UNSUPPORTED);
}

TEST(lost_peers, a_peer_that_asks_without_taking_the_answers_fails)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct puppet puppet = puppet_open(node);
    struct weft_remote range = target_open(node, 1, READ_WRITE).range;

    puppet_greet(&puppet, V4_BASELINE);
    meddle(RECEIPT, WEFT_SIM_BOUNCE, ALWAYS);
    for (uint32_t i = 0; i < 400000 && !untaken(node); i++) {
        puppet_send(&puppet, DC_EAGER_RTW, 0, WORDS(1, i, 0, RANGE(range)), "x", 1);
        if (i % 16 == 0)
            run_for(MS / 100);
    }
    require_status(await_kind(node, WEFT_EVENT).status, WEFT_ERR_LIMIT);
}

TEST(lost_peers, removing_a_peer_does_not_undo_an_injected_atomic)
{
    struct pair pair = friends(NULL, NULL);
    struct target counter = target_open(pair.b, 8, READ_WRITE);

    meddle(DC_WRITE_RTA, WEFT_SIM_HOLD, 1);
    post_add(pair.a, pair.to_b, counter.range, 5, WEFT_INJECT);
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    run_for(10 * MS);
    sim->release(world);
    run_for(10 * MS);
    require_eq(counter.bytes[0], 5);
}

TEST(lost_peers, a_withdrawn_buffer_cancels_the_receive_before_the_notice_comes)
{
    struct pair pair = friends(SETTINGS(PREFER("longread"), "memory.registration_cache=no"), NULL);

    post_send(pair.a, pair.to_b, MIB, 1, 0);
    run_for(MS);
    meddle(ABANDON, WEFT_SIM_HOLD, 1);
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    await_status(pair.b, post_recv(pair.b, pair.to_a, MIB), WEFT_ERR_CANCELED);
}
