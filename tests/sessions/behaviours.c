/* Outages, fallbacks to other hardware, goodbyes and eviction, one case at a time. */
#include "../sim/rig.h"

SUITE(sessions);

#ifndef TWIN_DIRECTORY
#define TWIN_DIRECTORY "."
#endif

static const char twin_path[] = "weft.module_path=" TWIN_DIRECTORY;

#define SYNC 249
#define LOSSY "hw_sim.loses_packets=yes", "hw_sim.reports_death=yes"
/* Its packets are smaller, so those that were kept for hw_sim have to go in pieces. */
#define WITH_TWIN                                                                                  \
    twin_path, "weft.hardware=hw_sim,hw_twin", "hw_twin.loses_packets=yes",                        \
        "hw_twin.reports_death=yes", "hw_twin.mtu=2K", "hw_twin.reorder=5us"

static void silence(const struct node *node, bool silent)
{
    require_ok(sim->silence(world, id_of(node), silent));
}

static const struct weft_stats *stats(const struct node *node)
{
    return weft_ep_stats(node->ep);
}

TEST(sessions, an_outage_costs_only_time)
{
    struct pair pair = friends(SETTINGS(LOSSY), SETTINGS(LOSSY));
    struct target counter = target_open(pair.b, 8, READ_WRITE);

    silence(pair.b, true);
    void *sent = post_send(pair.a, pair.to_b, MIB, 1, 0);
    void *got = post_recv(pair.b, pair.to_a, MIB);
    void *added = post_fetch_add(pair.a, pair.to_b, counter.range, 5);
    run_for(20 * SECOND);
    require_eq(untaken(pair.a) + untaken(pair.b), 0);
    silence(pair.b, false);
    await_ok(pair.a, sent);
    await_ok(pair.b, got);
    await_ok(pair.a, added);
    require_pattern(got, MIB, 1);
    require_eq(*(uint64_t *)counter.bytes, 5);
    require_eq(stats(pair.a)->reconnections, 1);
    require(stats(pair.a)->replayed_packets > 0);
}

TEST(sessions, a_way_that_stays_down_loses_the_peer_in_the_end)
{
    struct pair pair = friends(SETTINGS(LOSSY, "peer.reconnect_timeout=2s"), SETTINGS(LOSSY));

    silence(pair.b, true);
    void *sent = post_send(pair.a, pair.to_b, 8, 1, WEFT_DELIVERY);
    run_for(SECOND);
    require_eq(untaken(pair.a), 0);
    require_text(await_status(pair.a, sent, WEFT_ERR_PEER_LOST).error, "peer.reconnect_timeout");
    await_kind(pair.a, WEFT_EVENT);

    /* Only this side has given up, so the other must be told. */
    silence(pair.b, false);
    require_text(await_kind(pair.b, WEFT_EVENT).error, "started afresh");
    pair.to_b = node_connect(pair.a, pair.b);
    require_message(&pair, 100, 0);
}

TEST(sessions, computing_through_a_short_outage_does_not_use_up_the_time)
{
    const char *const *settings =
        SETTINGS("hw_sim.loses_packets=yes", "hw_sim.raw_address=yes", "peer.reconnect_timeout=2s");
    struct pair pair = friends(settings, settings);

    node_open_beside(pair.a); /* it moves the clock while the two compute */
    pair.b->paused = true;
    silence(pair.b, true);
    void *sent = post_send(pair.a, pair.to_b, 8, 1, WEFT_DELIVERY);
    run_for(350 * MS);
    pair.a->paused = true; /* the try that is under way fails meanwhile */
    run_for(500 * MS);
    silence(pair.b, false);
    run_for(10 * SECOND);
    pair.a->paused = false;
    run_for(100 * MS);
    pair.b->paused = false;
    void *got = post_recv(pair.b, pair.to_a, 8);
    await_ok(pair.a, sent);
    await_ok(pair.b, got);
}

TEST(sessions, a_dead_peer_is_reported_at_once)
{
    struct pair pair = friends(SETTINGS(LOSSY), SETTINGS(LOSSY));
    void *got = post_recv(pair.a, pair.to_b, 8);
    uint64_t killed_ns = weft_now_ns(world);

    pair.b->paused = true;
    require_ok(sim->kill(world, id_of(pair.b)));
    await_status(pair.a, got, WEFT_ERR_PEER_LOST);
    require(weft_now_ns(world) - killed_ns < 50 * MS);
}

TEST(sessions, with_no_time_to_reconnect_a_broken_link_loses_the_peer)
{
    struct pair pair = friends(SETTINGS(LOSSY, "peer.reconnect_timeout=0"), SETTINGS(LOSSY));

    require_ok(weft_peer_break_link(pair.b->ep, pair.to_a));
    require_status(await_kind(pair.a, WEFT_EVENT).status, WEFT_ERR_PEER_LOST);
    require_status(await_kind(pair.b, WEFT_EVENT).status, WEFT_ERR_PEER_LOST);
}

TEST(sessions, traffic_moves_to_the_next_hardware_and_back)
{
    const char *const *settings = SETTINGS(LOSSY, WITH_TWIN, "route.longread.min_size=100K");
    struct pair pair = friends(settings, settings);
    struct target target = target_open(pair.b, 300 * KIB, READ_WRITE);
    static const size_t lengths[] = {8, 7000, 50 * KIB, MIB};
    void *sent[COUNT(lengths)];

    silence(pair.b, true);
    for (size_t i = 0; i < COUNT(lengths); i++)
        sent[i] = post_send(pair.a, pair.to_b, lengths[i], i, 0);
    void *written = post_write(pair.a, pair.to_b, target.range, 9, WEFT_DATA);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        void *got = post_recv(pair.b, pair.to_a, lengths[i]);

        await_ok(pair.b, got);
        require_pattern(got, lengths[i], i);
        await_ok(pair.a, sent[i]);
    }
    await_ok(pair.a, written);
    require_eq(await_kind(pair.b, WEFT_REMOTE_WRITE).data, THE_DATA);
    require_pattern(target.bytes, 300 * KIB, 9);
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), "hw_twin");
    require_eq(stats(pair.a)->hardware_fallbacks, 1);
    require_eq(log_count(pair.a, "moves from hw_sim to hw_twin"), 1);

    silence(pair.b, false);
    run_for(5 * SECOND);
    require_message(&pair, MIB, 0);
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), "hw_sim");
    require_text(weft_peer_hardware(pair.b->ep, pair.to_a), "hw_sim");
    require_idle(pair.a);
    require_idle(pair.b);
}

static void check_goodbye(const char *const *settings)
{
    struct pair pair = friends(settings, settings);

    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    run_for(10 * MS);
    require_eq(stats(pair.a)->peers, 0);
    require_eq(stats(pair.a)->hardware[0].peers + stats(pair.b)->hardware[0].peers, 0);
    require_idle(pair.b);

    /* Either may start the next session. */
    void *got = post_recv(pair.a, WEFT_ANY_PEER, 8);
    await_ok(pair.b, post_send(pair.b, pair.to_a, 8, 3, 0));
    await_ok(pair.a, got);
    pair.to_b = node_connect(pair.a, pair.b);
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    pair.to_b = node_connect(pair.a, pair.b);
    require_message(&pair, 100, 0);
    require_eq(stats(pair.a)->failed_peers + stats(pair.b)->failed_peers, 0);
    pair_close(&pair);
}

TEST(sessions, a_goodbye_frees_the_peer_and_is_no_failure)
{
    check_goodbye(SETTINGS(LOSSY));
    check_goodbye(SETTINGS("hw_sim.reports_death=yes"));
    check_goodbye(SETTINGS("hw_sim.loses_packets=yes", LIKE_EFA));
}

TEST(sessions, a_message_that_crosses_a_goodbye_arrives)
{
    struct pair pair = friends(SETTINGS(LOSSY), SETTINGS(LOSSY));
    void *got = post_recv(pair.a, WEFT_ANY_PEER, 8);

    post_send(pair.b, pair.to_a, 8, 3, WEFT_INJECT);
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    await_ok(pair.a, got);
    require_pattern(got, 8, 3);
    require_idle(pair.b);
}

TEST(sessions, a_removed_peer_that_never_answers_is_let_go)
{
    struct pair pair = friends(SETTINGS(LOSSY), SETTINGS(LOSSY));

    pair.b->paused = true;
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    run_for(SECOND);
    require_eq(stats(pair.a)->hardware[0].peers, 0);
    run_for(31 * SECOND);
    require_eq(stats(pair.a)->peers, 0);
}

TEST(sessions, an_idle_link_is_closed_and_opened_again_on_use)
{
    struct pair pair = friends(SETTINGS(LOSSY), SETTINGS(LOSSY));

    run_for(SECOND);
    require(sim->shed(world, id_of(pair.a)));
    run_for(SECOND);
    require(!sim->shed(world, id_of(pair.a)));
    require_eq(stats(pair.a)->evictions, 1);
    require_eq(stats(pair.a)->hardware[0].peers + stats(pair.b)->hardware[0].peers, 0);
    require_message(&pair, 100, 0);
    require_idle(pair.b);
}

/* b closes its link on a message, `later_ns` after a has closed its own. With 0, neither hears. */
static struct pair shed_crosswise(uint64_t later_ns)
{
    struct pair pair = friends(SETTINGS(LOSSY), SETTINGS(LOSSY, "hw_sim.instant=yes"));

    run_for(SECOND);
    meddle(SYNC, WEFT_SIM_LOSE, later_ns ? 0 : 2);
    pair.b->paused = true;
    require(sim->shed(world, id_of(pair.a)));
    weft_ep_progress(pair.a->ep);
    run_for(later_ns);
    post_send(pair.b, pair.to_a, 8, 1, 0);
    require(sim->shed(world, id_of(pair.b)));
    pair.b->paused = false;
    return pair;
}

static void require_arrival(struct pair pair, uint64_t within_ns)
{
    void *got = post_recv(pair.a, WEFT_ANY_PEER, 8);

    run_for(within_ns);
    require_eq(untaken(pair.a), 1);
    await_ok(pair.a, got);
}

TEST(sessions, a_message_survives_both_sides_closing_an_idle_link)
{
    require_arrival(shed_crosswise(MS), 100 * MS);
}

TEST(sessions, a_message_survives_that_even_if_neither_hears_of_the_other)
{
    require_arrival(shed_crosswise(0), 3 * SECOND);
}

TEST(sessions, closing_after_that_reports_what_may_be_lost)
{
    struct pair pair = shed_crosswise(0);

    run_for(10 * MS);
    await_kind(pair.b, WEFT_SEND);
    node_close_ep(pair.b);
    require_eq(untaken(pair.b), 1);
    require_status(await_kind(pair.b, WEFT_EVENT).status, WEFT_ERR_UNDELIVERED);
}

TEST(sessions, closing_during_an_outage_reports_what_may_be_lost)
{
    struct pair pair = friends(SETTINGS(LOSSY, "hw_sim.instant=yes"), SETTINGS(LOSSY));

    silence(pair.b, true);
    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0));
    run_for(SECOND);
    node_close_ep(pair.a);
    require_status(await_kind(pair.a, WEFT_EVENT).status, WEFT_ERR_UNDELIVERED);
}

static void ignore(void *arg, const struct weft_completion *completion)
{
}

/* The harness keeps every completion, which is too much here. */
static struct weft_ep *open_forgetful(const struct node *beside)
{
    struct weft_ep_attr attr = {sizeof(attr), ignore};
    struct weft_ep *ep;

    require_ok(weft_ep_open(beside->context, &attr, &ep));
    return ep;
}

static weft_peer_t send_bytes(struct weft_ep *ep, const struct node *to, unsigned count)
{
    struct weft_address address;
    weft_peer_t peer;

    weft_ep_address(to->ep, &address);
    require_ok(weft_peer_insert(ep, &address, NULL, &peer));
    for (unsigned i = 0; i < count; i++)
        require_ok(weft_send(ep, peer, "", 1, 0, 0, 0, NULL));
    return peer;
}

static void run_with(struct weft_ep *ep, unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++) {
        weft_ep_progress(ep);
        run_for(MS / 100);
    }
}

TEST(sessions, a_peer_that_is_removed_before_it_was_reached_leaves_nothing)
{
    struct node *node = sim_open(SETTINGS(LOSSY));
    struct weft_ep *ep = open_forgetful(node);
    size_t before = 0;

    for (int i = 0; i < 220; i++) {
        before = i == 20 ? heap_in_use() : before;
        require_ok(weft_peer_remove(ep, send_bytes(ep, node, 10)));
        run_with(ep, 3);
    }
    require(heap_in_use() < before + 64 * KIB, "it grew by %zu bytes", heap_in_use() - before);
    weft_ep_close(ep);
}

TEST(sessions, sends_that_were_canceled_before_the_handshake_hold_up_no_later_one)
{
    struct node *node = sim_open(SETTINGS(LOSSY));
    struct weft_ep *ep = open_forgetful(node);
    struct weft_completion found;
    int status = WEFT_ERR_NOT_FOUND;

    send_bytes(ep, node, 1);
    for (int i = 0; i < 100; i++)
        weft_ep_progress(ep);
    require_ok(weft_peer_remove(ep, send_bytes(ep, node, UINT16_MAX + 100)));
    send_bytes(ep, node, 1);
    for (int i = 0; i < 100000 && status; i++) {
        weft_ep_progress(ep);
        weft_ep_progress(node->ep);
        sim->advance(world, MS / 100);
        status = weft_peek(node->ep, WEFT_ANY_PEER, 0, 0, 0, &found, sizeof(found), NULL);
    }
    require_ok(status);
    weft_ep_close(ep);
}
