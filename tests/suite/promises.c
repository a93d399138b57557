/* What each kind of send promises to an application that stops calling. */
#include "suite.h"

SUITE(promises);

#define NOW (WEFT_INJECT | WEFT_NOW)

static int send_now(const struct pair *pair, const void *bytes, size_t length)
{
    return weft_send(pair->a->ep, pair->to_b, bytes, length, 0, 0, NOW, NULL);
}

TEST(promises, what_is_sent_now_arrives_with_no_further_call)
{
    struct pair pair = pair_open(NULL, NULL);
    uint8_t bytes[1000];
    size_t count = 0;
    int status;

    pair_greet(&pair);
    do
        pattern_fill(bytes, sizeof(bytes), count);
    while ((status = send_now(&pair, bytes, sizeof(bytes))) == WEFT_OK && ++count < 1000000);
    require_status(status, WEFT_ERR_AGAIN);
    require(count > 0);
    require_eq(weft_ep_stats(pair.a->ep)->operations, 0);
    pair.a->paused = true;
    for (size_t i = 0; i < count; i++) {
        await_ok(pair.b, start_recv(pair.b, pair.to_a, bytes, sizeof(bytes), 0, 0));
        require_pattern(bytes, sizeof(bytes), i);
    }
    pair.a->paused = false;
    exchange(&pair, 10); /* the refused one took no place in the order */
    require_quiet(&pair);
}

TEST(promises, a_first_write_is_refused_until_it_can_leave)
{
    struct pair pair = pair_open(NULL, NULL);
    struct window window = window_open(pair.b, 8, READ_WRITE);
    struct weft_request write = {sizeof(write),     WEFT_WRITE,          NOW, pair.to_b, NULL,
                                 IOV("written", 8), REMOTE(window.whole)};

    require_status(weft_post(pair.a->ep, &write), WEFT_ERR_AGAIN);
    pump_until(weft_post(pair.a->ep, &write) == WEFT_OK);
    pair.a->paused = true;
    pump_until(strcmp((char *)window.bytes, "written") == 0);
    require_eq(untaken(pair.a), 0);
}

TEST(promises, now_needs_a_copy)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    require_status(weft_send(pair.a->ep, pair.to_b, "x", 1, 0, 0, WEFT_NOW, NULL),
                   WEFT_ERR_INVALID);
    require_status(
        weft_send(pair.a->ep, pair.to_b, "x", 1, 0, 0, WEFT_INJECT | WEFT_HANDOVER, NULL),
        WEFT_ERR_INVALID);
}

TEST(promises, arrival_needs_the_peer_but_no_receive)
{
    static const size_t lengths[] = {0, 8, 4097, 64 * KIB};
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        uint8_t *got = test_alloc(lengths[i]);

        pair.b->paused = true;
        op_t send = start_send(pair.a, pair.to_b, pattern_alloc(lengths[i], i), lengths[i], 0,
                               WEFT_ARRIVAL);
        settle();
        require_eq(untaken(pair.a), 0);
        pair.b->paused = false;
        require_eq(await_ok(pair.a, send).flags, WEFT_ARRIVAL);
        pair.a->paused = true;
        await_ok(pair.b, start_recv(pair.b, pair.to_a, got, lengths[i], 0, 0));
        require_pattern(got, lengths[i], i);
        pair.a->paused = false;
    }
    require_quiet(&pair);
    require_eq(weft_ep_stats(pair.a->ep)->dropped_packets, 0);
}

TEST(promises, handover_waits_for_the_peer_only_where_the_hardware_cannot_tell)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    pair.b->paused = true;
    op_t send = start_send(pair.a, pair.to_b, "handed", 7, 0, WEFT_HANDOVER);
    settle();
    require_eq(untaken(pair.a), hardware_has(WEFT_HW_HANDS_OVER));
    pair.b->paused = false;
    await_ok(pair.a, send);
}

TEST(promises, what_waits_for_more_leaves_on_the_next_progress)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    start_send(pair.a, pair.to_b, "one", 4, 1, WEFT_TAGGED | WEFT_INJECT | WEFT_MORE);
    weft_ep_progress(pair.a->ep);
    pair.a->paused = true;
    await_arrival(pair.b, 1);
}
