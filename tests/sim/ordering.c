/* Flushes, fences and msg_ids put order into a network that keeps none. */
#include "rig.h"

#define SHUFFLED "hw_sim.reorder=500us", "hw_sim.rnr_percent=10"
#define WRITES 40

static const struct {
    const char *const *settings;
    size_t length;
} write_routes[] = {
    {SETTINGS(SHUFFLED, PREFER("write_eager")), 1000},
    {SETTINGS(SHUFFLED, PREFER("write_longcts")), 30000},
    {SETTINGS(SHUFFLED, PREFER("write_longread")), 30000},
    {SETTINGS(SHUFFLED, PREFER("write_direct")), 30000},
};

SUITE(ordering);

/* Posts writes to separate targets, and has `barrier` wait until they must all be in place. */
static void require_barrier(void (*barrier)(const struct pair *pair))
{
    for (size_t route = 0; route < COUNT(write_routes); route++) {
        struct pair pair = friends(write_routes[route].settings, SETTINGS(SHUFFLED));
        size_t length = write_routes[route].length;
        struct target targets[WRITES];

        test_case("%s", write_routes[route].settings[2]);
        for (size_t i = 0; i < WRITES; i++) {
            targets[i] = target_open(pair.b, length, READ_WRITE);
            post_write(pair.a, pair.to_b, targets[i].range, i, 0);
        }
        barrier(&pair);
        for (size_t i = 0; i < WRITES; i++)
            require_pattern(targets[i].bytes, length, i);
    }
}

static void flush(const struct pair *pair)
{
    await_ok(pair->a, post_flush(pair->a, pair->to_b));
}

static void message_behind_a_fence(const struct pair *pair)
{
    post_send(pair->a, pair->to_b, 0, 0, WEFT_FENCE | WEFT_INJECT);
    await_ok(pair->b, post_recv(pair->b, pair->to_a, 0));
}

static void write_that_follows_a_fence(const struct pair *pair)
{
    struct target target = target_open(pair->b, 8, READ_WRITE);

    post_read(pair->a, pair->to_b, target.range, WEFT_FENCE);
    post_write(pair->a, pair->to_b, target.range, 1, WEFT_DATA);
    require_ok(await_kind(pair->b, WEFT_REMOTE_WRITE).status);
}

TEST(ordering, a_flush_ends_only_when_every_write_has_landed)
{
    require_barrier(flush);
}

TEST(ordering, a_fenced_message_arrives_after_every_write)
{
    require_barrier(message_behind_a_fence);
}

TEST(ordering, a_fence_holds_back_the_operations_after_it_too)
{
    require_barrier(write_that_follows_a_fence);
}

TEST(ordering, a_flush_waits_for_a_write_that_has_completed_but_not_for_a_later_one)
{
    struct pair pair = friends(SETTINGS(EMULATED, "hw_sim.instant=yes"), NULL);
    struct target target = target_open(pair.b, 8, READ_WRITE);

    meddle(DC_EAGER_RTW, WEFT_SIM_HOLD, 1);
    await_ok(pair.a, post_write(pair.a, pair.to_b, target.range, 1, 0));

    void *flushed = post_flush(pair.a, WEFT_ANY_PEER);

    run_for(10 * MS);
    require_eq(untaken(pair.a), 0);
    sim->release(world);
    meddle(DC_EAGER_RTW, WEFT_SIM_HOLD, 1);
    post_write(pair.a, pair.to_b, target.range, 2, WEFT_INJECT);
    await_ok(pair.a, flushed);
    require_pattern(target.bytes, 8, 1);
}

TEST(ordering, a_write_behind_a_fence_does_not_disturb_the_read_before_it)
{
    struct pair pair = friends(NULL, NULL);
    struct target target = target_open(pair.b, 100, READ_WRITE);

    pattern_fill(target.bytes, 100, 1);
    meddle(DEVICE_READ, WEFT_SIM_HOLD, 1);

    void *got = post_read(pair.a, pair.to_b, target.range, 0);
    void *write = post_write(pair.a, pair.to_b, target.range, 2, WEFT_FENCE);

    run_for(10 * MS);
    sim->release(world);
    await_ok(pair.a, got);
    await_ok(pair.a, write);
    require_pattern(got, 100, 1);
    require_pattern(target.bytes, 100, 2);
}

/* The first message is held while all the others pass it, and each has an atomic behind it. */
static void require_order_across(const char *first_msg_id, uint64_t count)
{
    struct pair pair = friends(SETTINGS(first_msg_id, SHUFFLED), SETTINGS(first_msg_id));
    struct target counter = target_open(pair.b, 8, READ_WRITE);
    uint64_t *numbers = test_alloc(count * sizeof *numbers);

    meddle(EAGER_RTM, WEFT_SIM_HOLD, 1);
    for (uint64_t i = 0; i < count; i++) {
        require_ok(weft_recv(pair.b->ep, pair.to_a, &numbers[i], 8, 0, 0, 0, NULL));
        require_ok(weft_send(pair.a->ep, pair.to_b, &i, 8, 0, 0, WEFT_INJECT, NULL));
        post_add(pair.a, pair.to_b, counter.range, 1, WEFT_INJECT);
    }
    pump_until(seen(DC_WRITE_RTA) >= count);
    run_for(100 * MS);
    require_eq(untaken(pair.b), 0);
    require(all_zero(counter.bytes, 8));
    require_eq(sim->release(world), 1);
    await_ok(pair.a, post_flush(pair.a, pair.to_b));
    require_eq(*(uint64_t *)counter.bytes, count);
    require_eq(untaken(pair.b), count);
    for (uint64_t i = 0; i < count; i++)
        require_eq(numbers[i], i);
}

TEST(ordering, msg_ids_wrap_with_order_intact)
{
    require_order_across("peer.first_msg_id=4294967290", 20);
    require_eq(u32_at(sighting(EAGER_RTM, 0), 4), 4294967291);
    require_order_across("peer.first_msg_id=4294967291", 20);
    require_order_across("peer.first_msg_id=2147483640", 20);
}

TEST(ordering, one_packet_may_be_overtaken_by_more_than_any_window)
{
    require_order_across("peer.first_msg_id=4294960000", 20000);
}
