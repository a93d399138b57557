/* Keys, bounds and rights, and what closing a region means. */
#include "suite.h"

SUITE(regions);

#define each_access_route(route)                                                                   \
    for (enum weft_kind kind_ = WEFT_WRITE; kind_ <= WEFT_READ; kind_++)                           \
        each_route (route, kind_)

/* The bytes on the receiving side start as zeros, and must stay so. */
static void require_refused(const struct pair *pair, enum weft_kind kind, struct window *window,
                            struct weft_remote remote)
{
    uint8_t *local = test_alloc(remote.length);
    memset(local, kind == WEFT_WRITE ? 0xff : 0, remote.length);
    memset(window->bytes, kind == WEFT_WRITE ? 0 : 0xff, window->whole.length);
    await_status(pair->a, start_access(pair, kind, local, remote, WEFT_DELIVERY), WEFT_ERR_ACCESS);
    require(kind == WEFT_WRITE ? all_zero(window->bytes, window->whole.length)
                               : all_zero(local, remote.length));
}

TEST(regions, a_bad_key_range_or_right_is_refused_and_harms_nothing)
{
    each_access_route (route) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        const bool writing = route->kind == WEFT_WRITE;
        struct window open = window_open(pair.b, length, READ_WRITE);
        struct window wrong_way =
            window_open(pair.b, length, writing ? WEFT_REMOTE_READABLE : WEFT_REMOTE_WRITABLE);
        const uint64_t address = open.whole.address, key = open.whole.key;
        const struct weft_remote bad[] = {
            {address, length, key ^ 0x5555555555555555},
            {address, length, 0},
            {address + 1, length, key},
            {address - 1, length, key},
            {address, length + 1, key},
            {UINT64_MAX - length, length, key},
            {address, length, wrong_way.whole.key},
        };
        for (size_t i = 0; i < COUNT(bad); i++) {
            test_case("%s, range %zu", route->name, i);
            require_refused(&pair, route->kind, &open, bad[i]);
        }
        test_case("%s, without the right", route->name);
        require_refused(&pair, route->kind, &wrong_way, wrong_way.whole);

        await_ok(pair.a,
                 start_access(&pair, route->kind, test_alloc(length), open.whole, WEFT_DELIVERY));
        exchange(&pair, 8);
        require_quiet(&pair);
        pair_close(&pair);
    }
}

TEST(regions, a_refused_write_that_has_already_completed_is_an_event)
{
    struct pair pair = pair_on(route_named("write_eager"), NULL, NULL);
    struct window window = window_open(pair.b, 64, WEFT_REMOTE_READABLE);
    start_access(&pair, WEFT_WRITE, pattern_alloc(64, 1), window.whole, WEFT_INJECT);
    struct weft_completion event = await_kind(pair.a, WEFT_EVENT);
    require_status(event.status, WEFT_ERR_ACCESS);
    require(event.peer == pair.to_b && event.error);
    require(all_zero(window.bytes, 64));
    require_quiet(&pair);
}

TEST(regions, a_refused_write_is_reported_exactly_once_on_every_route)
{
    each_route (route, WEFT_WRITE) {
        struct pair pair = pair_on(route, NULL, NULL);
        struct window window = window_open(pair.b, route->typical, WEFT_REMOTE_READABLE);
        op_t write = start_access(&pair, WEFT_WRITE, test_alloc(route->typical), window.whole, 0);
        int status = await(pair.a, write).status;
        require_status(status ? status : await_kind(pair.a, WEFT_EVENT).status, WEFT_ERR_ACCESS);
        require_quiet(&pair);
        pair_close(&pair);
    }
}

TEST(regions, a_refused_write_with_data_is_one_error_at_the_target)
{
    each_route (route, WEFT_WRITE) {
        const bool direct = route->capabilities & WEFT_HW_WRITE;
        if (direct && !test_hardware_is("hw_shm") && !test_hardware_is("hw_tcp"))
            continue; /* a device may refuse it without telling its host */
        struct pair pair = pair_on(route, NULL, NULL);
        struct window window = window_open(pair.b, route->typical, WEFT_REMOTE_READABLE);
        op_t write = start_access(&pair, WEFT_WRITE, test_alloc(route->typical), window.whole,
                                  WEFT_DATA | WEFT_DELIVERY);
        await_status(pair.a, write, WEFT_ERR_ACCESS);
        struct weft_completion refusal = await_kind(pair.b, WEFT_REMOTE_WRITE);
        require_status(refusal.status, WEFT_ERR_ACCESS);
        require_text(refusal.error, direct ? "access right was refused" : "the region");
        require_quiet(&pair);
        pair_close(&pair);
    }
}

TEST(regions, the_key_of_a_closed_region_opens_nothing)
{
    each_access_route (route) {
        struct pair pair = pair_on(route, NULL, NULL);
        struct window window = window_open(pair.b, route->typical, READ_WRITE);
        await_ok(pair.a, start_access(&pair, route->kind, test_alloc(route->typical), window.whole,
                                      WEFT_DELIVERY));
        window_close(&window);
        require_refused(&pair, route->kind, &window, window.whole);

        struct weft_region *again;
        require_ok(
            weft_region_open(pair.b->context, window.bytes, route->typical, READ_WRITE, &again));
        require(weft_region_key(again) != window.whole.key);
        pair_close(&pair);
    }
}

TEST(regions, closing_stops_a_write_that_is_under_way)
{
    const size_t length = 32 * MIB;
    uint8_t *source = memset(test_alloc(length), 0xff, length);
    each_route (route, WEFT_WRITE) {
        if (route->typical < MIB)
            continue;
        struct pair pair = pair_on(route, NULL, NULL);
        struct window window = window_open(pair.b, length, WEFT_REMOTE_WRITABLE);
        op_t write = start_access(&pair, WEFT_WRITE, source, window.whole, WEFT_DELIVERY);
        pump_until(window.bytes[0] || untaken(pair.a));
        window_close(&window);

        const bool had_landed = memcmp(window.bytes, source, length) == 0;
        memset(window.bytes, 0, length);
        int status = await(pair.a, write).status;
        require(status == WEFT_ERR_ACCESS || (had_landed && status == WEFT_OK), "it ended with %s",
                weft_status_name(status));
        exchange(&pair, 8);
        require(all_zero(window.bytes, length));
        pair_close(&pair);
    }
}

TEST(regions, a_read_under_way_sees_nothing_written_after_the_close)
{
    const size_t length = 32 * MIB;
    each_route (route, WEFT_READ) {
        if (route->typical < MIB)
            continue;
        struct pair pair = pair_on(route, NULL, NULL);
        struct window window = window_open(pair.b, length, WEFT_REMOTE_READABLE);
        memset(window.bytes, 1, length);
        uint8_t *local = test_alloc(length);
        op_t read = start_access(&pair, WEFT_READ, local, window.whole, 0);
        pump_until(local[0] || untaken(pair.a));
        window_close(&window);

        memset(window.bytes, 2, length);
        int status = await(pair.a, read).status;
        require(status == WEFT_ERR_ACCESS || (status == WEFT_OK && !memchr(local, 0, length)),
                "it ended with %s", weft_status_name(status));
        require(!memchr(local, 2, length));
        exchange(&pair, 8);
        pair_close(&pair);
    }
}

TEST(regions, keys_differ_and_do_not_count_up)
{
    struct node *node = node_open(NULL);
    uint64_t keys[64];
    for (size_t i = 0; i < COUNT(keys); i++) {
        keys[i] = window_open(node, 8, READ_WRITE).whole.key;
        for (size_t j = 0; j < i; j++)
            require(keys[i] != keys[j]);
    }
    size_t even_steps = 0;
    for (size_t i = 2; i < COUNT(keys); i++)
        even_steps += keys[i] - keys[i - 1] == keys[i - 1] - keys[i - 2];
    /* With a raw address the key is the device's, since the peer may not be Weft. */
    require(even_steps == 0 || hardware_has(WEFT_HW_RAW_ADDRESS));
}
