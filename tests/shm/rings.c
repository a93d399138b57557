/* The ring: wrapping, growing, shrinking, and payload that looks like frames. */
#include "support.h"

SUITE(rings);

/* Posts a burst while the receiver is paused, so that the ring is found full. */
static void burst(const struct pair *pair, size_t count, size_t length)
{
    void *source = pattern_alloc(length, 7);

    pair->b->paused = true;
    for (size_t i = 0; i < count; i++)
        start_send(pair->a, pair->to_b, source, length, 7, WEFT_TAGGED);
    pair->b->paused = false;
    for (size_t i = 0; i < count; i++) {
        recv_pattern(pair->b, pair->to_a, length, 7);
        require_ok(await_kind(pair->a, WEFT_SEND).status);
    }
}

static void require_any_mix_arrives(const char *const *settings)
{
    struct pair pair = pair_open(settings, settings);
    uint8_t *source = pattern_alloc(40 * KIB, 1), *target = test_alloc(40 * KIB);
    size_t lengths[16];
    unsigned seed = 1;

    for (int round = 0; round < 300; round++) {
        size_t count = 1 + rand_r(&seed) % COUNT(lengths);

        for (size_t i = 0; i < count; i++) {
            lengths[i] = rand_r(&seed) % (40 * KIB) >> rand_r(&seed) % 12;
            start_send(pair.a, pair.to_b, source, lengths[i], 0, 0);
        }
        for (size_t i = 0; i < count; i++) {
            memset(target, 0, lengths[i]);
            op_t recv = start_recv(pair.b, pair.to_a, target, 40 * KIB, 0, 0);
            require_eq(await_ok(pair.b, recv).length, lengths[i]);
            require_pattern(target, lengths[i], 1);
            require_ok(await_kind(pair.a, WEFT_SEND).status);
        }
    }
    pair_close(&pair);
}

TEST(rings, carry_any_mix_of_sizes_whatever_their_own)
{
    require_any_mix_arrives(NULL);
    require_any_mix_arrives(SETTINGS("hw_shm.growth_budget=0"));
    require_any_mix_arrives(SETTINGS("hw_shm.ring_size=8K", "hw_shm.mtu=8120"));
    require_any_mix_arrives(SETTINGS("hw_shm.ring_size=8K", "hw_shm.mtu=1K"));
    require_any_mix_arrives(SETTINGS(BY_SOCKET));
}

TEST(rings, carry_them_past_the_cache_too)
{
    require_any_mix_arrives(SETTINGS("hw_shm.bypass_cache=yes"));
    require_any_mix_arrives(SETTINGS("hw_shm.bypass_cache=no"));
}

/* Wherever in the ring the payload starts, some round has the stamps of the next lap right. */
TEST(rings, old_payload_never_passes_for_a_frame)
{
    const char *const *small = SETTINGS("hw_shm.ring_size=8K", "hw_shm.mtu=4K");
    uint64_t forged[256];

    for (uint64_t start = 0; start < 6 * GRANULE; start += sizeof(uint64_t)) {
        struct pair pair = pair_open(small, small);
        char got[sizeof(forged)];

        for (size_t i = 0; i < COUNT(forged); i++)
            forged[i] = frame_encode(MIN_RING_CAPACITY + start + i * sizeof(uint64_t), 0xff, 0);
        test_case("payload taken to start at offset %u", (unsigned)start);
        start_send(pair.a, pair.to_b, forged, sizeof(forged), 0, WEFT_INJECT);
        await_ok(pair.b, start_recv(pair.b, pair.to_a, got, sizeof(got), 0, 0));
        for (unsigned i = 0; i < 2 * MIN_RING_CAPACITY / GRANULE; i++) {
            start_send(pair.a, pair.to_b, "", 1, 0, WEFT_INJECT);
            await_ok(pair.b, start_recv(pair.b, pair.to_a, got, 1, 0, 0));
        }
        pair_close(&pair);
    }
}

/* Both ends of each ring are mapped in this process. */
static size_t ring_pages(void)
{
    return shared_rings().resident / 2 / getpagesize();
}

TEST(rings, stay_small_until_they_are_found_full)
{
    struct pair pair = pair_open(NULL, NULL);
    size_t page = getpagesize();

    for (int i = 0; i < 2000; i++)
        exchange(&pair, 8);
    require(ring_pages() <= 6, "%zu pages", ring_pages());
    burst(&pair, 400, KIB);
    require(ring_pages() >= 250 * KIB / page, "%zu pages", ring_pages());
}

TEST(rings, grow_within_the_budget_and_idle_ones_give_it_back)
{
    struct node *sender = node_open(SETTINGS("hw_shm.growth_budget=256K"));
    size_t full = 256 * KIB / getpagesize();
    struct pair pairs[2];

    for (size_t i = 0; i < COUNT(pairs); i++) {
        struct node *receiver = node_open(NULL);
        pairs[i] = (struct pair){sender, receiver, node_connect(sender, receiver),
                                 node_connect(receiver, sender)};
        burst(&pairs[i], 400, KIB);
    }
    for (int round = 0; round < 4; round++) {
        usleep(110000);
        burst(&pairs[1], 400, KIB);
    }
    require(ring_pages() <= full + 16, "%zu pages", ring_pages());

    /* A send completes once it is in the ring, so this counts what the second ring now holds. */
    void *source = test_alloc(KIB);
    pairs[1].b->paused = true;
    for (int i = 0; i < 400; i++)
        start_send(sender, pairs[1].to_b, source, KIB, 9, WEFT_TAGGED);
    require(untaken(sender) > 100, "%zu sends fit", untaken(sender));
    pairs[1].b->paused = false;
    pump_until(untaken(sender) == 400);
    burst(&pairs[0], 400, KIB);
}

TEST(rings, a_corrupt_tail_fails_the_peer_and_nobody_else)
{
    static const uint64_t tails[] = {UINT64_MAX - (GRANULE - 1), (uint64_t)1 << 40, 1};

    for (size_t i = 0; i < COUNT(tails); i++) {
        struct pair pair = pair_open(NULL, NULL);
        pair_greet(&pair);
        pair.b->paused = true;
        struct shared rings = shared_rings();
        for (size_t r = 0; r < rings.count; r++)
            ((struct ring_header *)rings.start[r])->tail = tails[i];

        op_t recv = start_recv(pair.a, pair.to_b, NULL, 0, 0, 0);
        void *source = test_alloc(20 * KIB);
        start_send(pair.a, pair.to_b, source, 20 * KIB, 0, 0);
        require_text(await_status(pair.a, recv, WEFT_ERR_PROTOCOL).error, "tail");

        struct node *third = node_open(NULL);
        exchange(&(struct pair){pair.a, third, node_connect(pair.a, third), WEFT_ANY_PEER}, 100);
        node_close(third);
        pair_close(&pair);
    }
}

/* Puts three messages of two packets each in the ring, and gives the receiver one progress call. */
static void require_one_call_takes(size_t receive_count, int completed, uint64_t unexpected)
{
    const size_t length = 64 * KIB;
    struct pair pair = pair_open(NULL, NULL);
    void *source = pattern_alloc(length, 7), *target = test_alloc(length);

    test_case("%zu receives", receive_count);
    pair_greet(&pair);
    settle();
    pair.b->paused = true;
    for (int i = 0; i < 3; i++)
        await_ok(pair.a, start_send(pair.a, pair.to_b, source, length, 7, WEFT_TAGGED));
    for (size_t i = 0; i < receive_count; i++)
        start_recv(pair.b, pair.to_a, target, length, 7, WEFT_TAGGED);
    unexpected += weft_ep_stats(pair.b->ep)->unexpected_messages;

    require_eq(weft_ep_progress(pair.b->ep), completed);
    require_eq(weft_ep_stats(pair.b->ep)->unexpected_messages, unexpected);
}

TEST(rings, one_progress_call_follows_bulk_data_only_while_receives_wait)
{
    require_one_call_takes(4, 3, 0);
    require_one_call_takes(2, 1, 0);
    require_one_call_takes(0, 0, 1);
}
