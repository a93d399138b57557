/* While a way comes back in time, nothing is lost or done twice. When none does, someone is told,
 * and the two find each other again. SEED picks the first seed, SEED_COUNT how many, and SEED_LOG
 * shows the log. */
#include "run.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

SUITE(random_faults);

#define SETTLE_NS (100000 * MS)
#define LAST_DEEDS 8 /* kept for the end */

struct run run;

uint64_t chance(uint64_t bound)
{
    uint64_t mixed = run.chance += 0x9e3779b97f4a7c15U;

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    return (mixed ^ mixed >> 27) % bound;
}

uint64_t run_now_ns(void)
{
    return weft_now_ns(run.world);
}

#define ANY_OF(...) ((const char *[]){__VA_ARGS__})[chance(COUNT(((const char *[]){__VA_ARGS__})))]

static void open_sides(void)
{
    char seed[40];

    snprintf(seed, sizeof(seed), "hw_sim.seed=%llu", (unsigned long long)run.seed);
    run.connectionless = chance(3) == 0;
    run.resets = chance(3) == 0;
    run.has_rails = chance(2);

    const char *settings[] = {
        "peer.reconnect_timeout=30s",
        "hw_sim.rails=0",
        "peer.stripe_min_size=1K",
        ANY_OF("hw_sim.max_transfer=1G", "hw_sim.max_transfer=5K"),
        ANY_OF("hw_sim.device_keys=no", "hw_sim.device_keys=yes"),
        ANY_OF("hw_sim.pins_memory=no", "hw_sim.pins_memory=yes"),
        ANY_OF("hw_sim.patience=20ms", "hw_sim.patience=20ms", "hw_sim.patience=2s"),
        "weft.hardware=hw_sim",
        "hw_sim.loses_packets=yes",
        "hw_sim.idle_step=5ms",
        seed,
        run.connectionless ? "hw_sim.raw_address=yes" : "hw_sim.raw_address=no",
        run.connectionless || chance(2) ? "hw_sim.reports_death=no" : "hw_sim.reports_death=yes",
        ANY_OF("hw_sim.instant=no", "hw_sim.instant=yes"),
        ANY_OF("hw_sim.reorder=0us", "hw_sim.reorder=20us"),
        ANY_OF("hw_sim.rnr_percent=0", "hw_sim.rnr_percent=10"),
        ANY_OF("hw_sim.mtu=1K", "hw_sim.mtu=8K", "hw_sim.mtu=32K"),
        ANY_OF("hw_sim.queue_depth=4", "hw_sim.queue_depth=256"),
        ANY_OF("route.medium.max_size=64K", "route.medium.max_size=4K"),
        ANY_OF("route.longread.min_size=1K", "route.longread.enabled=no"),
        ANY_OF("route.write_direct.enabled=yes", "route.write_direct.enabled=no"),
        ANY_OF("route.read_direct.enabled=yes", "route.read_direct.enabled=no"),
        getenv("SEED_LOG") ? "log.level=debug" : NULL,
        NULL};

    for (unsigned i = 0; i < 2; i++) {
        run.sides[i].other = &run.sides[!i];
        if (run.has_rails)
            settings[1] = ANY_OF("hw_sim.rails=1", "hw_sim.rails=2", "hw_sim.rails=4");
        side_open(&run.sides[i], settings);
        if (run.resets)
            settings[0] = "peer.reconnect_timeout=100ms"; /* so that only one side gives up */
    }
    run.sim =
        weft_hardware_service(run.sides[0].context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &run.world);
    for (struct side *side = run.sides; side < run.sides + 2; side++) {
        side->id = run.sim->node(run.world, &side->address);
        require_ok(weft_peer_insert(side->ep, &side->other->address, NULL, &side->peer));
    }
}

static void run_for(uint64_t duration_ns)
{
    for (uint64_t end_ns = run_now_ns() + duration_ns; run_now_ns() < end_ns;) {
        side_progress(&run.sides[0]);
        side_progress(&run.sides[1]);
    }
}

static void finish_all(void)
{
    uint64_t end_ns = run_now_ns() + SETTLE_NS;

    while (!side_is_done(&run.sides[0]) || !side_is_done(&run.sides[1])) {
        require(run_now_ns() < end_ns, "it hangs, with %u and %u operations open",
                run.sides[0].open, run.sides[1].open);
        run_for(1);
    }
}

/* A send may still meet the news of an old loss, but soon one gets through. */
static void require_contact(struct side *side)
{
    for (unsigned tries = 0;; tries++) {
        unsigned index = side->count;

        require(tries < LAST_DEEDS, "the two do not find each other again");
        run.sides[0].errors = run.sides[1].errors = 0;
        side_act(side, WEFT_SEND);
        for (uint64_t end_ns = run_now_ns() + SETTLE_NS;
             side->count > index && !side->deeds[index].effects && !side->errors &&
             !side->other->errors;
             run_for(1))
            require(run_now_ns() < end_ns, "a message was lost in silence");
        if (side->count > index && side->deeds[index].effects)
            break;
    }
    side->errors = 1; /* earlier losses have been told */
}

static void play(uint64_t seed)
{
    run = (struct run){.seed = seed, .chance = seed * 0x2545f4914f6cdd1dU};
    test_case("SEED=%llu", (unsigned long long)seed);
    open_sides();
    /* Without connections, what leaves before the handshake cannot be sent again. */
    if (run.connectionless && !run.resets) {
        side_act(&run.sides[0], WEFT_SEND);
        side_act(&run.sides[1], WEFT_SEND);
        finish_all();
        run_for(20 * MS);
    }
    faults_begin();
    for (unsigned step = 0; step < 600; step++) {
        struct side *side = &run.sides[chance(2)];

        if (chance(6) == 0 && side->count < DEEDS - LAST_DEEDS)
            side_act(side, chance(2) ? WEFT_SEND : (uint32_t)chance(WEFT_ATOMIC + 1));
        side_progress(&run.sides[chance(2)]);
        faults_strike();
    }
    faults_end();
    finish_all();
    /* Messages that a lost session had only begun still fail their receives, one at a time. */
    for (unsigned i = 0; i < DEEDS; i++)
        run_for(1);
    require_contact(&run.sides[0]);
    require_contact(&run.sides[1]);
    finish_all();
    for (unsigned i = 0; i < 2; i++) {
        side_check(&run.sides[i]);
        require(run.resets || !weft_ep_stats(run.sides[i].ep)->failed_peers);
    }
    run.resets = true;
    side_close(&run.sides[1]);
    side_close(&run.sides[0]);
}

static uint64_t number_in(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

Test(random_faults, lose_nothing_and_repeat_nothing, .timeout = 7200)
{
    uint64_t first = number_in("SEED", 1);
    uint64_t count = number_in("SEED_COUNT", getenv("SEED") ? 1 : under_sanitizer() ? 300 : 1000);

    for (uint64_t seed = first; seed < first + count; seed++)
        play(seed);
    play(17570); /* a frame overtakes the news that a packet with none was of an old session */
    test_finish();
}
