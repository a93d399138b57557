/* filter_shape. Times are the simulator's; on real hardware only the least time is checked. */
#include "support.h"
#include <unistd.h>

#define MS UINT64_C(1000000)

SUITE(shape);

static const struct ground fine = {SIMULATED, "hw_sim.idle_step=10us"};

static uint64_t clock_of(const struct pair *pair)
{
    struct weft_module *provider;

    sim_of(pair->a, &provider);
    return weft_now_ns(provider);
}

static struct pair shaped_pair(const struct ground *ground, const char *setting)
{
    struct pair pair = pair_on(ground, SHAPED, SHAPED, setting);

    pair_greet(&pair);
    carry(&pair, 8, WEFT_DELIVERY);
    return pair;
}

/* Whole milliseconds since the last call. */
static uint64_t lap_ms(const struct pair *pair)
{
    static uint64_t last_ns;
    uint64_t before_ns = last_ns;

    last_ns = clock_of(pair);
    return (last_ns - before_ns) / MS;
}

TEST(shape, a_message_and_a_write_take_the_delay_and_a_read_twice_that)
{
    struct pair pair = shaped_pair(&fine, "filter_shape.delay=5ms");

    lap_ms(&pair);
    carry(&pair, 8, 0);
    require_eq(lap_ms(&pair), 5);
    reach(&pair, WEFT_WRITE, 64 * KIB);
    require_eq(lap_ms(&pair), 5);
    reach(&pair, WEFT_READ, 64 * KIB);
    require_eq(lap_ms(&pair), 10);
}

TEST(shape, the_rate_limits_packets_and_reads)
{
    struct pair pair = shaped_pair(&fine, "filter_shape.rate=10M");

    lap_ms(&pair);
    carry(&pair, 32 * KIB, 0);
    require_eq(lap_ms(&pair), 3);
    reach(&pair, WEFT_READ, MIB);
    require_eq(lap_ms(&pair), 100);
}

TEST(shape, jitter_varies_within_its_bound)
{
    struct pair pair = shaped_pair(&fine, "filter_shape.jitter=4ms");
    unsigned seen = 0;

    lap_ms(&pair);
    for (unsigned i = 0; i < 40; i++) {
        carry(&pair, 8, 0);
        seen |= 1U << lap_ms(&pair);
    }
    require_eq(seen & ~(1U << 4), 0xf);
}

TEST(shape, what_is_held_outlives_its_sender)
{
    for (unsigned i = 4; i < GROUND_COUNT; i++) {
        struct pair pair = shaped_pair(&grounds[i], "filter_shape.delay=30ms");
        char got[8];

        require_ok(weft_recv(pair.b->ep, pair.to_a, got, 8, 0, 0, 0, got));
        require_ok(weft_send(pair.a->ep, pair.to_b, "message", 8, 0, 0, WEFT_INJECT | WEFT_NOW, 0));
        node_close_ep(pair.a);
        await_ok(pair.b, got);
        require_text(got, "message");
        pair_close(&pair);
    }
}

TEST(shape, a_sleeper_is_woken_when_a_packet_is_due)
{
    for (unsigned i = 4; i < GROUND_COUNT; i++) {
        struct pair pair = shaped_pair(&grounds[i], "filter_shape.delay=20ms");
        uint64_t sent_ms = now_ms();
        char got[8];

        require_ok(weft_recv(pair.b->ep, pair.to_a, got, 8, 0, 0, 0, got));
        require_ok(weft_send(pair.a->ep, pair.to_b, "message", 8, 0, 0, WEFT_INJECT | WEFT_NOW, 0));
        weft_ep_wait(pair.b->ep, PATIENCE_MS);
        require_eq(untaken(pair.b), 1);
        require(now_ms() - sent_ms >= 19);
        pair_close(&pair);
    }
}
