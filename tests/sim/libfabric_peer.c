/* One-sided packets, field by field, against a peer that speaks plain v4. */
#include "rig.h"

#define THEIR_ID 77
#define CONNID_SIZE 4

struct scene {
    struct node *node;
    struct puppet puppet;
    struct target target;
};

SUITE(libfabric_peer);

static struct scene scene_open(size_t length)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA, "hw_sim.mtu=1K"));
    struct scene scene = {node, puppet_open(node), target_open(node, length, READ_WRITE)};

    puppet_greet(&scene.puppet, V4_BASELINE);
    return scene;
}

static void require_range(struct sighting packet, size_t offset, struct weft_remote range)
{
    require_eq(u64_at(packet, offset), range.address);
    require_eq(u64_at(packet, offset + 8), range.length);
    require_eq(u64_at(packet, offset + 16), range.key);
}

TEST(libfabric_peer, its_writes_get_a_receipt_only_if_they_ask)
{
    struct scene scene = scene_open(16);
    struct weft_remote range = scene.target.range;

    range.key = (uint32_t)range.key;
    puppet_send(&scene.puppet, EAGER_RTW, 0, WORDS(1, RANGE(range)), pattern_alloc(16, 1), 16);
    require_idle(scene.node);
    require_pattern(scene.target.bytes, 16, 1);
    require_eq(seen(RECEIPT), 0);
    puppet_send(&scene.puppet, DC_EAGER_RTW, 0, WORDS(1, THEIR_ID, 0, RANGE(range)),
                pattern_alloc(16, 2), 16);
    require_eq(u32_at(sighting(RECEIPT, 0), 4), THEIR_ID);
    require_pattern(scene.target.bytes, 16, 2);
}

TEST(libfabric_peer, its_long_write_is_granted_exactly_what_is_missing)
{
    struct scene scene = scene_open(500);
    uint8_t *bytes = pattern_alloc(500, 1);

    puppet_send(&scene.puppet, LONGCTS_RTW, 0,
                WORDS(1, WIDE(500), THEIR_ID, 32, RANGE(scene.target.range)), bytes, 100);

    struct sighting grant = sighting(CTS, 0);

    require_eq(u32_at(grant, 8), THEIR_ID);
    require_eq(u64_at(grant, 16), 400);
    puppet_send(&scene.puppet, CTSDATA, 0, WORDS(u32_at(grant, 12), WIDE(400), WIDE(100)),
                bytes + 100, 400);
    require_idle(scene.node);
    require_pattern(scene.target.bytes, 500, 1);
    require_eq(seen(RECEIPT), 0);
}

TEST(libfabric_peer, its_long_read_gets_one_window_and_then_waits_for_a_grant)
{
    struct scene scene = scene_open(1600);

    pattern_fill(scene.target.bytes, 1600, 1);
    puppet_send(&scene.puppet, LONGCTS_RTR, 0,
                WORDS(1, WIDE(1600), THEIR_ID, 1500, RANGE(scene.target.range)), NULL, 0);
    run_for(MS);

    struct sighting response = sighting(READRSP, 0);

    require_eq(u32_at(response, 8), THEIR_ID);
    require_eq(u64_at(response, 16), 1000);
    require_pattern(response.bytes + 24, 100, 1);
    require_eq(seen(CTSDATA), 1);
    require_eq(u64_at(sighting(CTSDATA, 0), 8), 500);
    puppet_send(&scene.puppet, CTS, 0x80, WORDS(0, u32_at(response, 12), THEIR_ID, WIDE(100)), NULL,
                0);
    require_eq(u32_at(sighting(CTSDATA, 1), 4), THEIR_ID);
    require_eq(u64_at(sighting(CTSDATA, 1), 16), 1500);
}

TEST(libfabric_peer, its_atomics_are_applied_in_order_and_answered)
{
    struct scene scene = scene_open(8);
    struct weft_remote range = scene.target.range;

    puppet_send(&scene.puppet, COMPARE_RTA, 0x20,
                WORDS(1, 1, WEFT_UINT64, WEFT_ATOMIC_SWAP_EQ, THEIR_ID, RANGE(range)),
                (uint64_t[]){9, 5}, 16);
    puppet_send(&scene.puppet, WRITE_RTA, 0x20,
                WORDS(0, 1, WEFT_UINT64, WEFT_ATOMIC_SUM, 0, RANGE(range)), (uint64_t[]){5}, 8);

    struct sighting response = sighting(ATOMRSP, 0);

    require_eq(u32_at(response, 12), THEIR_ID);
    require_eq(u64_at(response, 16), 8);
    require_eq(u64_at(response, 24), 5);
    require_eq(*(uint64_t *)scene.target.bytes, 9);
    require_eq(seen(RECEIPT), 0);
}

TEST(libfabric_peer, a_flush_to_it_rests_on_receipts)
{
    struct scene scene = scene_open(16);

    await_ok(scene.node, post_write(scene.node, scene.puppet.peer, scene.target.range, 1, 0));

    struct sighting write = sighting(DC_EAGER_RTW, 0);
    void *flush = post_flush(scene.node, scene.puppet.peer);

    require_eq(u32_at(write, 4), 1);
    require_range(write, 16, scene.target.range);
    require_pattern(write.bytes + 40 + CONNID_SIZE, 16, 1);
    run_for(100 * MS);
    require_eq(untaken(scene.node), 0);
    puppet_send(&scene.puppet, RECEIPT, 0, WORDS(u32_at(write, 8), 0xdead, 0), NULL, 0);
    await_ok(scene.node, flush);
}

TEST(libfabric_peer, its_data_may_overtake_its_readrsp)
{
    struct scene scene = scene_open(1500);
    uint8_t *bytes = pattern_alloc(1500, 1);
    void *got = post_read(scene.node, scene.puppet.peer, scene.target.range, 0);
    struct sighting request = sighting(LONGCTS_RTR, 0);
    uint32_t id = u32_at(request, 16);

    require_eq(u64_at(request, 8), 1500);
    require_eq(u32_at(request, 20), 1500);
    require_range(request, 24, scene.target.range);
    puppet_send(&scene.puppet, CTSDATA, 0, WORDS(id, WIDE(500), WIDE(1000)), bytes + 1000, 500);
    puppet_send(&scene.puppet, READRSP, 0, WORDS(0, id, THEIR_ID, WIDE(1000)), bytes, 1000);
    await_ok(scene.node, got);
    require_pattern(got, 1500, 1);
}

TEST(libfabric_peer, an_answer_of_the_wrong_kind_is_dropped_and_of_the_wrong_length_is_an_error)
{
    struct scene scene = scene_open(8);
    uint64_t *previous = post_fetch_add(scene.node, scene.puppet.peer, scene.target.range, 3);
    uint32_t id = u32_at(sighting(FETCH_RTA, 0), 20);
    void *bytes = pattern_alloc(16, 1);

    puppet_send(&scene.puppet, READRSP, 0, WORDS(0, id, THEIR_ID, WIDE(8)), bytes, 8);
    run_for(MS);
    require_eq(weft_ep_stats(scene.node->ep)->dropped_packets, 1);
    puppet_send(&scene.puppet, ATOMRSP, 0, WORDS(0, 0, id, WIDE(4)), bytes, 4);
    await_status(scene.node, previous, WEFT_ERR_PROTOCOL);
    require_eq(*previous, 3);
}

TEST(libfabric_peer, a_swap_on_several_ranges_is_refused_since_it_would_get_it_wrong)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct puppet puppet = puppet_open(node);
    uint64_t values[2] = {0};
    struct weft_request request = {
        .size = sizeof request,
        .kind = WEFT_ATOMIC,
        .peer = puppet.peer,
        .iov = &(struct iovec){values, sizeof values},
        .iov_count = 1,
        .remote = (struct weft_remote[]){{8, 8, 1}, {64, 8, 1}},
        .remote_count = 2,
        .datatype = WEFT_UINT64,
        .atomic_op = WEFT_ATOMIC_SWAP_EQ,
        .compare = values,
        .result = values,
    };

    require_ok(weft_post(node->ep, &request));
    puppet_greet(&puppet, V4_BASELINE);
    require_text(await_status(node, NULL, WEFT_ERR_UNSUPPORTED).error, "one swap for each range");
    require_eq(seen(COMPARE_RTA), 0);
    await_ok(node, post_send(node, puppet.peer, 8, 1, 0));
    require_eq(u32_at(sighting(EAGER_RTM, 0), 4), 0);
}
