/* Writes and reads, with flush and fence. */
#include "suite.h"

SUITE(access);

static op_t start_flush(struct node *node, weft_peer_t peer)
{
    return start(node, (struct weft_request){.kind = WEFT_FLUSH, .peer = peer});
}

TEST(access, a_write_lands_in_its_range_alone)
{
    each_route (route, WEFT_WRITE) {
        struct pair pair = pair_on(route, NULL, NULL);
        uint64_t count = 0;
        each_size (length, route) {
            test_case("%s, %zu bytes", route->name, length);
            struct window window = window_open(pair.b, length + 6, WEFT_REMOTE_WRITABLE);
            struct weft_completion done =
                await_ok(pair.a, start_access(&pair, WEFT_WRITE, pattern_alloc(length, length),
                                              window_part(&window, 3, length), WEFT_DELIVERY));
            require(done.kind == WEFT_WRITE && done.length == length && done.peer == pair.to_b);
            require_pattern(window.bytes + 3, length, length);
            require(all_zero(window.bytes, 3) && all_zero(window.bytes + 3 + length, 3));
            require_eq(route_count(pair.a, route->name), ++count);
        }
        require_quiet(&pair);
        pair_close(&pair);
    }
}

TEST(access, a_read_fetches_its_range_alone)
{
    each_route (route, WEFT_READ) {
        struct pair pair = pair_on(route, NULL, NULL);
        uint64_t count = 0;
        each_size (length, route) {
            test_case("%s, %zu bytes", route->name, length);
            struct window window = window_open(pair.b, length + 6, WEFT_REMOTE_READABLE);
            memset(window.bytes, 0xff, length + 6);
            pattern_fill(window.bytes + 3, length, length);
            uint8_t *local = test_alloc(length + 1);
            struct weft_completion done = await_ok(
                pair.a, start_access(&pair, WEFT_READ, local, window_part(&window, 3, length), 0));
            require(done.kind == WEFT_READ && done.length == length);
            require_pattern(local, length, length);
            require_eq(local[length], 0);
            require_eq(route_count(pair.a, route->name), ++count);
        }
        require_quiet(&pair);
        pair_close(&pair);
    }
}

TEST(access, a_write_with_data_tells_the_target_once_its_bytes_are_there)
{
    const uint64_t values[] = {0, 0xa1b2c3d4, 0x1122334455667788};
    each_route (route, WEFT_WRITE) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        struct window window = window_open(pair.b, length, WEFT_REMOTE_WRITABLE);
        for (size_t i = 0; i < COUNT(values); i++) {
            op_t write = start(pair.a, (struct weft_request){.kind = WEFT_WRITE,
                                                             .flags = WEFT_DATA,
                                                             .peer = pair.to_b,
                                                             .data = values[i],
                                                             IOV(pattern_alloc(length, i), length),
                                                             REMOTE(window.whole)});
            struct weft_completion told = await_kind(pair.b, WEFT_REMOTE_WRITE);
            require_pattern(window.bytes, length, i);
            require_ok(told.status);
            require(told.flags & WEFT_DATA);
            require(told.data == values[i] && told.length == length && told.peer == pair.to_a);
            await_ok(pair.a, write);
        }
        require_quiet(&pair);
        pair_close(&pair);
    }
}

static void check_vectors(const struct route *route)
{
    struct pair pair = pair_on(route, NULL, NULL);
    const size_t third = route->typical / 3 - 20, length = 3 * third;
    struct window low = window_open(pair.b, 2 * third, READ_WRITE);
    struct window high = window_open(pair.b, third, READ_WRITE);
    struct weft_remote remote[] = {window_part(&low, third, third), high.whole,
                                   window_part(&low, 0, third)};
    uint8_t *local = test_alloc(length), *expected = pattern_alloc(length, 1);
    struct iovec iov[] = {{local, 5}, {local + 5, 0}, {local + 5, length - 5}};

    if (route->kind == WEFT_WRITE)
        pattern_fill(local, length, 1);
    else
        for (size_t i = 0; i < 3; i++)
            memcpy((void *)remote[i].address, expected + i * third, third);
    await_ok(pair.a, start(pair.a, (struct weft_request){.kind = route->kind,
                                                         .flags = WEFT_DELIVERY,
                                                         .peer = pair.to_b,
                                                         .iov = iov,
                                                         .iov_count = 3,
                                                         .remote = remote,
                                                         .remote_count = 3}));
    require_pattern(local, length, 1);
    for (size_t i = 0; i < 3; i++)
        require(memcmp((void *)remote[i].address, expected + i * third, third) == 0);
    pair_close(&pair);
}

TEST(access, vectors_on_both_sides_may_span_regions)
{
    each_route (route, WEFT_WRITE)
        check_vectors(route);
    each_route (route, WEFT_READ)
        check_vectors(route);
}

TEST(access, empty_writes_and_reads_complete_once)
{
    for (enum weft_kind kind = WEFT_WRITE; kind <= WEFT_READ; kind++)
        each_route (route, kind) {
            struct pair pair = pair_on(route, NULL, NULL);
            struct window window = window_open(pair.b, 8, READ_WRITE);
            struct weft_remote nothing = window_part(&window, 0, 0);
            require_eq(await_ok(pair.a, start_access(&pair, kind, NULL, nothing, 0)).length, 0);
            if (kind == WEFT_WRITE) {
                await_ok(pair.a, start_access(&pair, kind, NULL, nothing, WEFT_DELIVERY));
                await_ok(pair.a, start_access(&pair, kind, NULL, nothing, WEFT_DATA));
                require_ok(await_kind(pair.b, WEFT_REMOTE_WRITE).status);
            }
            require_quiet(&pair);
            pair_close(&pair);
        }
}

TEST(access, the_first_word_to_a_peer_may_be_a_write_or_a_read)
{
    for (enum weft_kind kind = WEFT_WRITE; kind <= WEFT_READ; kind++) {
        struct pair pair = {node_open(NULL), NULL};
        pair.b = node_open(NULL);
        pair.to_b = node_connect(pair.a, pair.b);
        struct window window = window_open(pair.b, MIB, READ_WRITE);
        uint8_t *local = test_alloc(MIB);
        pattern_fill(kind == WEFT_WRITE ? local : window.bytes, MIB, 1);
        await_ok(pair.a, start_access(&pair, kind, local, window.whole, WEFT_DELIVERY));
        require_pattern(kind == WEFT_WRITE ? window.bytes : local, MIB, 1);
    }
}

TEST(access, an_endpoint_reaches_its_own_regions)
{
    struct node *node = node_open(NULL);
    weft_peer_t self = node_connect(node, node);
    struct pair loop = {node, node, self, self};
    for (size_t length = 8; length <= 2 * MIB; length *= 64) {
        struct window window = window_open(node, length, READ_WRITE);
        void *back = test_alloc(length);
        await_ok(node, start_access(&loop, WEFT_WRITE, pattern_alloc(length, 1), window.whole,
                                    WEFT_DELIVERY));
        await_ok(node, start_access(&loop, WEFT_READ, back, window.whole, 0));
        require_pattern(back, length, 1);
    }
}

TEST(access, a_region_serves_every_endpoint_of_its_context)
{
    struct pair pair = pair_open(NULL, NULL);
    struct window window = window_open(pair.b, 100000, READ_WRITE);
    pair.to_b = node_connect(pair.a, node_open_beside(pair.b));
    await_ok(pair.a, start_access(&pair, WEFT_WRITE, pattern_alloc(100000, 1), window.whole,
                                  WEFT_DELIVERY));
    require_pattern(window.bytes, 100000, 1);
}

TEST(access, a_flush_ends_after_earlier_writes_have_landed)
{
    enum {
        WRITES = 6
    };
    each_route (route, WEFT_WRITE) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        struct window window = window_open(pair.b, WRITES * length, WEFT_REMOTE_WRITABLE);
        for (size_t i = 0; i < WRITES; i++)
            start_access(&pair, WEFT_WRITE, pattern_alloc(length, i),
                         window_part(&window, i * length, length), 0);
        require_eq(await_ok(pair.a, start_flush(pair.a, pair.to_b)).kind, WEFT_FLUSH);
        for (size_t i = 0; i < WRITES; i++)
            require_pattern(window.bytes + i * length, length, i);
        pair_close(&pair);
    }
}

TEST(access, a_flush_of_all_peers_waits_for_the_slowest_one)
{
    struct pair pair = pair_on(route_named("write_eager"), NULL, NULL);
    struct pair other = {pair.a, node_open(NULL)};
    other.to_b = node_connect(pair.a, other.b);
    struct window slow = window_open(pair.b, 64, READ_WRITE);
    struct window quick = window_open(other.b, 64, READ_WRITE);
    await_ok(pair.a, start_flush(pair.a, WEFT_ANY_PEER));

    pair.b->paused = true;
    start_access(&pair, WEFT_WRITE, pattern_alloc(64, 1), slow.whole, WEFT_INJECT);
    start_access(&other, WEFT_WRITE, pattern_alloc(64, 2), quick.whole, WEFT_INJECT);
    op_t all = start_flush(pair.a, WEFT_ANY_PEER);
    await_ok(pair.a, start_flush(pair.a, other.to_b));
    require_pattern(quick.bytes, 64, 2);
    require_quiet(&pair);

    pair.b->paused = false;
    await_ok(pair.a, all);
    require_pattern(slow.bytes, 64, 1);
}

TEST(access, a_fence_holds_a_message_until_the_writes_before_it_have_landed)
{
    each_route (route, WEFT_WRITE) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        struct window window = window_open(pair.b, length, WEFT_REMOTE_WRITABLE);
        start_access(&pair, WEFT_WRITE, pattern_alloc(length, 1), window.whole, 0);
        start_send(pair.a, pair.to_b, NULL, 0, 1, WEFT_TAGGED | WEFT_FENCE);
        start_send(pair.a, pair.to_b, NULL, 0, 2, WEFT_TAGGED);
        await_arrival(pair.b, 1);
        require_pattern(window.bytes, length, 1);
        await_arrival(pair.b, 2);
        pair_close(&pair);
    }
}

TEST(access, fences_order_writes_and_reads_of_the_same_bytes)
{
    each_route (route, WEFT_WRITE) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        struct window window = window_open(pair.b, length, READ_WRITE);
        uint8_t *seen = test_alloc(length), *last = pattern_alloc(8, 2);
        start_access(&pair, WEFT_WRITE, pattern_alloc(length, 1), window.whole, 0);
        op_t read = start_access(&pair, WEFT_READ, seen, window.whole, WEFT_FENCE);
        op_t write = start_access(&pair, WEFT_WRITE, last, window_part(&window, length - 8, 8),
                                  WEFT_FENCE | WEFT_DELIVERY);
        await_ok(pair.a, read);
        await_ok(pair.a, write);
        require_pattern(seen, length, 1);
        require_pattern(window.bytes + length - 8, 8, 2);
        pair_close(&pair);
    }
}
