/* Rails, one case at a time. Times are the simulator's, so they are the same on any machine. */
#include "../sim/rig.h"

SUITE(rails);

#ifndef TWIN_DIRECTORY
#define TWIN_DIRECTORY "."
#endif

static const char twin_path[] = "weft.module_path=" TWIN_DIRECTORY;

#define LONG (4 * MIB)
#define RATE (100 * MIB)
/* The hardware itself takes far longer to give up than the core may. */
#define SLOW "hw_sim.loses_packets=yes", "hw_sim.bandwidth=100M", "hw_sim.patience=2s"
#define LIKE_TCP SLOW, "hw_sim.reports_death=yes"
#define LIKE_VERBS SLOW, "hw_sim.device_keys=yes", "hw_sim.pins_memory=yes"
#define PACKETS_ONLY "hw_sim.read=no", "hw_sim.write=no"

static const struct weft_stats *stats(const struct node *node)
{
    return weft_ep_stats(node->ep);
}

static unsigned rails_up(const struct node *node)
{
    unsigned count = 0;

    for (unsigned i = 0; i < stats(node)->rail_count; i++)
        count += stats(node)->rails[i].peers;
    return count;
}

static uint64_t carried(const struct node *node, unsigned rail)
{
    return stats(node)->rails[rail].bytes_sent + stats(node)->rails[rail].bytes_received;
}

static weft_sim_node_t rail_of(const struct node *node, unsigned rail)
{
    return sim->rail(world, id_of(node), rail);
}

static struct pair with_rails(const char *const *a, const char *const *b, unsigned count)
{
    struct pair pair = friends(a, b);

    require_eq(stats(pair.a)->rail_count, 0);
    require_message(&pair, LONG, 0);
    run_for(10 * MS);
    require_eq(rails_up(pair.a), count);
    require_eq(rails_up(pair.b), count);
    return pair;
}

static void transfer(const struct pair *pair, uint32_t kind, const struct target *target)
{
    static uint64_t seed;

    if (kind == WEFT_SEND) {
        require_message(pair, LONG, 0);
    } else if (kind == WEFT_WRITE) {
        await_ok(pair->a, post_write(pair->a, pair->to_b, target->range, ++seed, WEFT_DELIVERY));
        require_pattern(target->bytes, LONG, seed);
    } else {
        pattern_fill(target->bytes, LONG, ++seed);

        void *got = post_read(pair->a, pair->to_b, target->range, 0);

        await_ok(pair->a, got);
        require_pattern(got, LONG, seed);
    }
}

/* In multiples of one device's rate, once keys and rates are known. */
static double speed(const struct pair *pair, uint32_t kind)
{
    struct target target = target_open(pair->b, LONG, READ_WRITE);

    transfer(pair, kind, &target);

    uint64_t began_ns = weft_now_ns(world);

    transfer(pair, kind, &target);
    return 1e9 * LONG / RATE / (double)(weft_now_ns(world) - began_ns);
}

static void require_speed(const struct pair *pair, double least)
{
    for (uint32_t kind = WEFT_SEND; kind <= WEFT_READ; kind++) {
        double reached = speed(pair, kind);

        require(reached >= least, "kind %u reaches %.2f times one device's rate", kind, reached);
    }
}

static void check_spreading(const char *const *settings, double least)
{
    struct pair pair = with_rails(settings, settings, 4);

    require_speed(&pair, least);
    run_for(SECOND);
    for (unsigned i = 0; i < 4; i++) {
        require(carried(pair.a, i) > 4 * MIB);
        require_eq(stats(pair.a)->rails[i].bytes_sent, stats(pair.b)->rails[i].bytes_received);
        require_eq(stats(pair.b)->rails[i].bytes_sent, stats(pair.a)->rails[i].bytes_received);
    }
    require_eq(stats(pair.a)->fallback_count + stats(pair.a)->dropped_packets, 0);
    require_idle(pair.a);
    require_idle(pair.b);
}

TEST(rails, share_messages_reads_and_writes)
{
    check_spreading(SETTINGS(LIKE_TCP, "hw_sim.rails=4"), 3.6);
}

TEST(rails, serve_one_region_on_devices_that_choose_keys)
{
    check_spreading(SETTINGS(LIKE_VERBS, "hw_sim.rails=4"), 3.6);
}

TEST(rails, work_without_connections)
{
    check_spreading(SETTINGS(SLOW, LIKE_EFA, "hw_sim.rails=4"), 3.6);
}

TEST(rails, share_packets_where_hardware_has_no_transfers)
{
    check_spreading(SETTINGS(LIKE_TCP, PACKETS_ONLY, "hw_sim.rails=4", "hw_sim.mtu=32K"), 3);
}

TEST(rails, pass_the_filters)
{
    check_spreading(
        SETTINGS(LIKE_TCP, "weft.filters=filter_check", "hw_sim.rails=4", "hw_sim.mtu=32K"), 3);
}

TEST(rails, that_are_unequal_each_do_their_share)
{
    const char *const *settings = SETTINGS(LIKE_TCP, "hw_sim.rails=2");
    struct pair pair = with_rails(settings, settings, 2);

    require_ok(sim->limit_bandwidth(world, rail_of(pair.a, 0), RATE / 4));
    require_ok(sim->limit_bandwidth(world, rail_of(pair.b, 0), RATE / 4));
    require_speed(&pair, 0.9 * 1.25);
}

TEST(rails, carry_a_long_batch_of_short_blocks)
{
    const char *const *settings = SETTINGS(LIKE_VERBS, "hw_sim.rails=3");
    struct pair pair = with_rails(settings, settings, 3);
    struct target target = target_open(pair.b, LONG, READ_WRITE);
    struct target local = target_open(pair.a, LONG, READ_WRITE);
    struct weft_block blocks[LONG / (16 * KIB)];
    uint64_t before[3];

    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = (struct weft_block){(i ^ 1) * 16 * KIB, (i ^ 1) * 16 * KIB, 16 * KIB};
    for (unsigned i = 0; i < 3; i++)
        before[i] = carried(pair.a, i);
    pattern_fill(target.bytes, LONG, 5);
    require_ok(weft_post_batch(pair.a->ep, &(struct weft_batch){.size = sizeof(struct weft_batch),
                                                                .kind = WEFT_READ,
                                                                .peer = pair.to_b,
                                                                .context = blocks,
                                                                .buffer = local.bytes,
                                                                .length = LONG,
                                                                .remote = target.range,
                                                                .blocks = blocks,
                                                                .block_count = COUNT(blocks)}));
    await_ok(pair.a, blocks);
    require_pattern(local.bytes, LONG, 5);
    for (unsigned i = 0; i < 3; i++)
        require(carried(pair.a, i) - before[i] > LONG / 5);
}

TEST(rails, leave_short_operations_alone)
{
    const char *const *settings = SETTINGS(LIKE_TCP, "hw_sim.rails=2", "peer.stripe_min_size=1M");
    struct pair pair = friends(settings, settings);

    require_message(&pair, MIB - 1, 0);
    require_eq(stats(pair.a)->rail_count + stats(pair.b)->rail_count, 0);
    require_message(&pair, MIB, 0);
    run_for(SECOND);
    require_eq(rails_up(pair.a), 2);

    uint64_t before = carried(pair.a, 0) + carried(pair.a, 1);

    require_message(&pair, MIB - 1, 0);
    run_for(SECOND);
    require_eq(carried(pair.a, 0) + carried(pair.a, 1), before);
}

TEST(rails, need_not_match_in_number)
{
    const char *const *one = SETTINGS(LIKE_VERBS, "hw_sim.rails=1");
    const char *const *three = SETTINGS(LIKE_VERBS, "hw_sim.rails=3");
    struct pair pair = with_rails(three, one, 3);

    require_speed(&pair, 2.5);
    require_eq(stats(pair.b)->rails[0].peers, 3);
    with_rails(one, three, 3);
    with_rails(one, one, 0);
}

TEST(rails, keep_to_the_limit_of_either_side)
{
    const char *const *four = SETTINGS(LIKE_TCP, "hw_sim.rails=4");

    with_rails(four, SETTINGS(LIKE_TCP, "hw_sim.rails=4", "peer.rails=2"), 2);
    with_rails(SETTINGS(LIKE_TCP, "hw_sim.rails=4", "peer.rails=2"), four, 2);
    with_rails(four, SETTINGS(LIKE_TCP, "hw_sim.rails=4", "peer.rails=1"), 0);
    with_rails(four, SETTINGS(LIKE_TCP), 0);
    with_rails(four, SETTINGS(LIKE_TCP, "hw_sim.rails=4", "peer.reconnect_timeout=0"), 0);
}

static void silence_device(const struct node *node, unsigned rail, bool silent)
{
    require_ok(sim->silence(world, rail_of(node, rail), silent));
    if (rail == 0) /* which the session's link uses too */
        require_ok(sim->silence(world, id_of(node), silent));
}

static void check_silence(const char *const *settings, unsigned rail)
{
    struct pair pair = with_rails(settings, settings, 2);
    struct target target = target_open(pair.b, LONG, READ_WRITE);

    for (uint32_t kind = WEFT_SEND; kind <= WEFT_READ; kind++) {
        transfer(&pair, kind, &target);

        uint64_t began_ns = weft_now_ns(world);

        silence_device(pair.b, rail, true);
        transfer(&pair, kind, &target);
        require(weft_now_ns(world) - began_ns < SECOND, "kind %u takes %.2f s", kind,
                (double)(weft_now_ns(world) - began_ns) / 1e9);
        require_speed(&pair, 0.9);
        require_message(&pair, 8, 0);
        require_eq(rails_up(pair.a), 1);
        silence_device(pair.b, rail, false);
        run_for(4 * SECOND);
        require_eq(rails_up(pair.a), 2);
        require_speed(&pair, 1.7);
    }
    require(stats(pair.a)->rails[rail].failures + stats(pair.b)->rails[rail].failures >= 3);
    require_eq(stats(pair.a)->rails[!rail].failures + stats(pair.b)->rails[!rail].failures, 0);
    require_eq(stats(pair.a)->failed_operations + stats(pair.a)->fallback_count, 0);
}

TEST(rails, that_fall_silent_are_left_within_a_second_and_rejoin)
{
    check_silence(SETTINGS(LIKE_TCP, "hw_sim.rails=2"), 1);
}

TEST(rails, take_over_from_the_sessions_own_link)
{
    check_silence(SETTINGS(LIKE_VERBS, "hw_sim.rails=2"), 0);
}

TEST(rails, that_fall_silent_lose_no_packet)
{
    check_silence(SETTINGS(LIKE_TCP, PACKETS_ONLY, "hw_sim.rails=2", "hw_sim.mtu=32K"), 1);
}

TEST(rails, do_not_take_a_busy_peer_for_a_dead_rail)
{
    const char *const *settings = SETTINGS(LIKE_TCP, PACKETS_ONLY, "hw_sim.rails=2");
    struct pair pair = with_rails(settings, settings, 2);
    void *sent = post_send(pair.a, pair.to_b, LONG, 1, 0);
    void *got = post_recv(pair.b, pair.to_a, LONG);

    run_for(5 * MS);
    pair.b->paused = true;
    run_for(5 * SECOND);
    require_eq(rails_up(pair.a), 2);
    pair.b->paused = false;
    await_ok(pair.a, sent);
    await_ok(pair.b, got);
    require_eq(stats(pair.a)->rails[0].failures + stats(pair.a)->rails[1].failures, 0);
}

TEST(rails, repeat_a_write_only_once_its_rail_is_closed_at_the_target)
{
    const char *const *settings = SETTINGS(LIKE_TCP, "hw_sim.rails=2");
    struct pair pair = with_rails(settings, settings, 2);
    struct target target = target_open(pair.b, LONG, READ_WRITE);

    transfer(&pair, WEFT_WRITE, &target);
    pair.b->paused = true;
    meddle(DEVICE_WRITE, WEFT_SIM_FAIL, 1);

    void *written = post_write(pair.a, pair.to_b, target.range, 77, WEFT_DELIVERY);

    run_for(SECOND);
    require_eq(untaken(pair.a), 0);
    pair.b->paused = false;
    await_ok(pair.a, written);
    require_pattern(target.bytes, LONG, 77);
}

TEST(rails, refuse_a_closed_region_and_keep_no_registration)
{
    const char *const *settings =
        SETTINGS(LIKE_VERBS, "hw_sim.rails=2", "memory.registration_cache=no");
    struct pair pair = with_rails(settings, settings, 2);
    struct target target = target_open(pair.b, LONG, READ_WRITE);

    transfer(&pair, WEFT_WRITE, &target);
    transfer(&pair, WEFT_WRITE, &target);
    require_ok(weft_region_close(target.region));
    memset(target.bytes, 0, LONG);
    await_status(pair.a, post_write(pair.a, pair.to_b, target.range, 1, WEFT_DELIVERY),
                 WEFT_ERR_ACCESS);
    for (size_t i = 0; i < LONG; i += KIB)
        require_eq(*(uint64_t *)(target.bytes + i), 0);
    require_eq(rails_up(pair.a), 2);
}

TEST(rails, report_a_dead_peer_at_once)
{
    const char *const *settings = SETTINGS(LIKE_TCP, "hw_sim.rails=4");
    struct pair pair = with_rails(settings, settings, 4);
    struct target target = target_open(pair.b, LONG, READ_WRITE);
    void *got = post_recv(pair.a, pair.to_b, 8);

    transfer(&pair, WEFT_READ, &target);

    uint64_t killed_ns = weft_now_ns(world);

    pair.b->paused = true;
    require_ok(sim->kill(world, id_of(pair.b)));
    await_status(pair.a, got, WEFT_ERR_PEER_LOST);
    require(weft_now_ns(world) - killed_ns < 50 * MS);
    require_eq(rails_up(pair.a), 0);
}

TEST(rails, close_with_an_idle_link_and_come_back_on_use)
{
    const char *const *settings = SETTINGS(LIKE_TCP, "hw_sim.rails=2");
    struct pair pair = with_rails(settings, settings, 2);

    run_for(SECOND);
    require(sim->shed(world, id_of(pair.a)));
    run_for(5 * SECOND);
    require_eq(rails_up(pair.a) + rails_up(pair.b), 0);
    require_eq(stats(pair.a)->hardware[0].peers + stats(pair.b)->hardware[0].peers, 0);
    require_message(&pair, LONG, 0);
    run_for(10 * MS);
    require_speed(&pair, 1.7);
}

TEST(rails, a_region_serves_two_kinds_of_hardware_that_choose_keys)
{
    const char *const *both =
        SETTINGS(twin_path, "weft.hardware=hw_sim,hw_twin", SLOW, "hw_sim.device_keys=yes",
                 "hw_twin.device_keys=yes", "hw_twin.loses_packets=yes");
    const char *const *twin = SETTINGS(twin_path, "weft.hardware=hw_twin", "hw_twin.seed=2",
                                       "hw_twin.device_keys=yes", "hw_twin.loses_packets=yes");
    struct node *owner = node_open(both);
    struct node *users[] = {node_open(twin), node_open(SETTINGS("weft.hardware=hw_sim", SLOW,
                                                                "hw_sim.device_keys=yes"))};
    struct target target = target_open(owner, 8 * KIB, READ_WRITE);

    for (size_t i = 0; i < COUNT(users); i++) {
        weft_peer_t peer = node_connect(users[i], owner);

        await_ok(users[i], post_write(users[i], peer, target.range, i, WEFT_DELIVERY));
        require_pattern(target.bytes, 8 * KIB, i);
        require_eq(route_count(users[i], "write_direct"), 1);
    }
}
