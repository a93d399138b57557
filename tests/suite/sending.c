/* Inject, copy, flags and back-pressure. */
#include "suite.h"

SUITE(sending);

static void check_buffer_is_free_at_once(uint32_t flag, size_t completions_each)
{
    static const size_t lengths[] = {0, 1, 100, 1000, WEFT_MAX_INJECT};
    struct pair pair = pair_open(NULL, NULL);
    uint8_t buffer[WEFT_MAX_INJECT];
    /* Enough to fill whatever lies between the two, starting before they have met. */
    const size_t count = 3000;
    for (size_t i = 0; i < count; i++) {
        size_t length = lengths[i % COUNT(lengths)];
        pattern_fill(buffer, length, i);
        start_send(pair.a, pair.to_b, buffer, length, 0, flag);
    }
    for (size_t i = 0; i < count; i++) {
        op_t recv = start_recv(pair.b, pair.to_a, buffer, sizeof(buffer), 0, 0);
        require_eq(await_ok(pair.b, recv).length, lengths[i % COUNT(lengths)]);
        require_pattern(buffer, lengths[i % COUNT(lengths)], i);
    }
    for (size_t i = 0; i < count * completions_each; i++)
        require_ok(await_next(pair.a).status);
    require_quiet(&pair);
}

TEST(sending, inject_frees_the_buffer_and_has_no_completion)
{
    check_buffer_is_free_at_once(WEFT_INJECT, 0);
}

TEST(sending, copy_frees_the_buffer_and_completes)
{
    check_buffer_is_free_at_once(WEFT_COPY, 1);
}

TEST(sending, copy_frees_the_buffer_on_every_route)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        uint8_t buffer[777];
        pattern_fill(buffer, sizeof(buffer), 1);
        op_t send = start_send(pair.a, pair.to_b, buffer, sizeof(buffer), 0, WEFT_COPY);
        memset(buffer, 0, sizeof(buffer));
        await_ok(pair.b, start_recv(pair.b, pair.to_a, buffer, sizeof(buffer), 0, 0));
        require_pattern(buffer, sizeof(buffer), 1);
        await_ok(pair.a, send);
        pair_close(&pair);
    }
}

TEST(sending, an_inject_leaves_with_no_further_call)
{
    struct pair pair = pair_open(NULL, NULL);
    pair_greet(&pair);
    start_send(pair.a, pair.to_b, "now", 4, 1, WEFT_TAGGED | WEFT_INJECT);
    pair.a->paused = true;
    await_arrival(pair.b, 1);
}

TEST(sending, user_flags_come_back)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t recv = start_recv(pair.b, pair.to_a, NULL, 0, 0, 0x81000000);
    op_t send = start_send(pair.a, pair.to_b, NULL, 0, 0, 0x42000000);
    require_eq(await_ok(pair.a, send).flags & WEFT_USER_FLAGS, 0x42000000);
    require_eq(await_ok(pair.b, recv).flags & WEFT_USER_FLAGS, 0x81000000);
}

TEST(sending, the_request_and_its_vector_are_copied)
{
    struct pair pair = pair_open(NULL, NULL);
    uint8_t *source = pattern_alloc(MIB, 1), *target = test_alloc(MIB);
    struct iovec iov[] = {{source, 100}, {source + 100, MIB - 100}};
    start(pair.a,
          (struct weft_request){.kind = WEFT_SEND, .peer = pair.to_b, .iov = iov, .iov_count = 2});
    iov[0].iov_base = target;
    iov[1].iov_base = target + 100;
    op_t recv = start(
        pair.b,
        (struct weft_request){.kind = WEFT_RECV, .peer = pair.to_a, .iov = iov, .iov_count = 2});
    memset(iov, 0, sizeof(iov));
    await_ok(pair.b, recv);
    require_pattern(target, MIB, 1);
}

TEST(sending, back_pressure_starts_late_and_loses_nothing)
{
    const uint64_t promised = 65536, enough = 4 * promised;
    struct pair pair = pair_open(SETTINGS("limits.operations=65536"), NULL);
    pair_greet(&pair);

    /* None of these can end before it is received. */
    uint64_t count = 0;
    int status = WEFT_OK;
    while (count < enough && (status = weft_send(pair.a->ep, pair.to_b, &count, sizeof(count), 0, 0,
                                                 WEFT_COPY | WEFT_DELIVERY, NULL)) == WEFT_OK)
        count++;
    require_status(status, WEFT_ERR_AGAIN);
    require(count >= promised, "only %zu were accepted", (size_t)count);

    uint64_t *numbers = test_alloc(count * sizeof(*numbers));
    for (uint64_t i = 0; i < count; i++) {
        start_recv(pair.b, pair.to_a, &numbers[i], sizeof(*numbers), 0, 0);
        pump_until(untaken(pair.b) + 1000 > i);
    }
    pump_until(untaken(pair.a) == count && untaken(pair.b) == count);
    for (uint64_t i = 0; i < count; i++) {
        require_ok(await_next(pair.a).status);
        require_ok(await_next(pair.b).status);
        require_eq(numbers[i], i);
    }
    exchange(&pair, 8);
    require_quiet(&pair);
}

TEST(sending, injects_that_cannot_leave_take_bounded_memory)
{
    if (!test_hardware_is("hw_shm"))
        cr_skip_test("the hardware makes no difference");
    need_no_thread();
    static char bytes[WEFT_MAX_INJECT];
    struct pair pair = pair_open(NULL, NULL);
    size_t count = 0;
    while (weft_send(pair.a->ep, pair.to_b, bytes, sizeof(bytes), 0, 0, WEFT_INJECT, NULL) == 0)
        count++;
    require_eq(count * sizeof(bytes) / MIB, 256);
    require_eq(log_count(pair.a, "256 MiB of injects"), 1);

    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    start_send(pair.a, node_connect(pair.a, pair.b), bytes, sizeof(bytes), 0, WEFT_INJECT);
}

TEST(sending, counters_follow_the_traffic)
{
    struct pair pair = pair_open(NULL, NULL);
    exchange(&pair, 100);
    start_send(pair.a, pair.to_b, "early", 6, 1, WEFT_TAGGED | WEFT_INJECT);
    await_arrival(pair.b, 1);
    start_recv(pair.b, pair.to_a, NULL, 0, 2, WEFT_TAGGED);

    const struct weft_stats *stats = weft_ep_stats(pair.b->ep);
    require(stats->waiting_messages == 1 && stats->posted_receives == 1 && stats->peers == 1);
    await_ok(pair.b, start_recv(pair.b, pair.to_a, test_alloc(6), 6, 1, WEFT_TAGGED));
    stats = weft_ep_stats(pair.b->ep);
    require_eq(stats->messages_received, 2);
    require_eq(stats->bytes_received, 106);
    require_eq(stats->unexpected_messages, 1);
    require(stats->waiting_messages == 0 && stats->waiting_bytes == 0);
    pump_until(route_count(pair.a, "eager") == 2);
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), test_hardware());
}
