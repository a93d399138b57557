/* hw_sim itself. */
#include "rig.h"
#include <pthread.h>

#define ROUND_TRIPS 300

SUITE(simulator);

TEST(simulator, a_message_takes_the_delay_and_its_share_of_the_bandwidth)
{
    struct pair pair = friends(SETTINGS("hw_sim.delay=300us", "hw_sim.bandwidth=1M"), NULL);
    void *got = post_recv(pair.b, pair.to_a, 1000);
    uint64_t start_ns = weft_now_ns(world);

    post_send(pair.a, pair.to_b, 1000, 1, WEFT_INJECT);
    pair.a->paused = true;
    await_ok(pair.b, got);

    uint64_t expected_ns = 300000 + sighting(EAGER_RTM, 0).length * SECOND / MIB;

    require_eq((weft_now_ns(world) - start_ns) / 10000, expected_ns / 10000);
}

/* The order in which writes land, as one number. */
static uint64_t arrival_order(const char *seed, const char *reorder)
{
    struct pair pair = friends(SETTINGS(seed, reorder), NULL);
    struct target target = target_open(pair.b, 9, READ_WRITE);
    uint64_t order = 0;

    for (target.range.length = 1; target.range.length <= 9; target.range.length++)
        post_write(pair.a, pair.to_b, target.range, 1, WEFT_DATA | WEFT_INJECT);
    for (int i = 0; i < 9; i++)
        order = 10 * order + await_next(pair.b).length;
    pair_close(&pair);
    return order;
}

TEST(simulator, the_seed_alone_decides_the_order_of_arrival)
{
    uint64_t first = arrival_order("hw_sim.seed=1", "hw_sim.reorder=1ms");

    require_eq(arrival_order("hw_sim.seed=1", "hw_sim.reorder=0us"), 123456789);
    require(first != 123456789);
    require(arrival_order("hw_sim.seed=2", "hw_sim.reorder=1ms") != first);
    require_eq(arrival_order("hw_sim.seed=1", "hw_sim.reorder=1ms"), first);
}

TEST(simulator, the_stated_share_of_packets_bounces)
{
    struct pair pair = friends(NULL, SETTINGS("hw_sim.rnr_percent=50"));

    for (int i = 0; i < 1000; i++)
        require_message(&pair, 8, 0);
    require(seen(EAGER_RTM) > 1800 && seen(EAGER_RTM) < 2200, "%zu", seen(EAGER_RTM));
}

TEST(simulator, a_wait_passes_in_virtual_time)
{
    struct node *node = sim_open(SETTINGS("hw_sim.idle_step=1s"));
    uint64_t start_ns = weft_now_ns(world);

    require_eq(weft_ep_wait(node->ep, 3600 * 1000), 0);
    require_eq((weft_now_ns(world) - start_ns) / (60 * SECOND), 60);
}

TEST(simulator, a_lost_packet_counts_as_transmitted_and_never_arrives)
{
    struct pair pair = friends(NULL, NULL);

    meddle(EAGER_RTM, WEFT_SIM_LOSE, 1);
    await_ok(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0));
    run_for(10 * MS);
    require_eq(weft_ep_stats(pair.b->ep)->waiting_messages, 0);
    require_eq(sim->in_flight(world), 0);
}

TEST(simulator, its_controls_refuse_what_does_not_exist)
{
    struct node *node = sim_open(NULL);
    struct weft_address address = {.length = 32};
    struct weft_module *provider;

    require_eq(sim->node(world, &address), 0);
    require_status(sim->kill(world, 99), WEFT_ERR_NOT_FOUND);
    require_status(sim->silence(world, 99, true), WEFT_ERR_NOT_FOUND);
    require_status(sim->inject(world, id_of(node), 99, "", 0), WEFT_ERR_NOT_FOUND);
    require_eq(sim->add_puppet(world, &address), 0);
    require_text(weft_last_error(), "raw_address");
    require(!weft_hardware_service(node->context, WEFT_SIM_SERVICE, 99, &provider));
    require_text(weft_last_error(), "version 99");
}

struct player {
    struct node *node;
    weft_peer_t opponent;
    pthread_t thread;
};

static void *play(void *arg)
{
    const struct player *player = arg;
    struct node *node = player->node;
    uint8_t out[20000], in[sizeof out];

    for (size_t round = 0; round < ROUND_TRIPS; round++) {
        pattern_fill(out, sizeof out, round);
        require_ok(weft_recv(node->ep, player->opponent, in, sizeof in, 0, 0, 0, NULL));
        require_ok(weft_send(node->ep, player->opponent, out, sizeof out, 0, 0, 0, NULL));
        for (; node->completion_count < 2 * round + 2; sched_yield())
            weft_ep_progress(node->ep);
        require_pattern(in, sizeof in, round);
    }
    return NULL;
}

TEST(simulator, contexts_in_different_threads_share_the_world)
{
    struct pair pair = strangers(SETTINGS(PREFER("longread"), "hw_sim.reorder=10us"), NULL);
    struct player players[] = {{pair.a, pair.to_b}, {pair.b, pair.to_a}};

    sim->watch(world, NULL, NULL);
    for (size_t i = 0; i < COUNT(players); i++)
        require_eq(pthread_create(&players[i].thread, NULL, play, &players[i]), 0);
    for (size_t i = 0; i < COUNT(players); i++)
        require_eq(pthread_join(players[i].thread, NULL), 0);
    require_eq(route_count(pair.a, "longread"), ROUND_TRIPS);
}
