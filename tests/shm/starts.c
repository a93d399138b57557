/* One side gives a link up and starts afresh, while the other is not looking. */
#include "support.h"

SUITE(starts);

/* Makes a lose b by spoiling the tail of every ring. Only a looks before they are put right. */
static void break_one_side(struct pair *pair)
{
    struct shared rings = shared_rings();
    op_t never = start_recv(pair->a, pair->to_b, NULL, 0, 99, WEFT_TAGGED);

    pair->b->paused = true;
    for (size_t i = 0; i < rings.count; i++)
        ((struct ring_header *)rings.start[i])->tail |= 1;
    start_send(pair->a, pair->to_b, test_alloc(20 * KIB), 20 * KIB, 98, WEFT_TAGGED);
    await_status(pair->a, never, WEFT_ERR_PROTOCOL);
    rings = shared_rings();
    for (size_t i = 0; i < rings.count; i++)
        ((struct ring_header *)rings.start[i])->tail &= ~UINT64_C(1);
    pair->to_b = node_connect(pair->a, pair->b);
}

static uint64_t losses(const struct pair *pair)
{
    return weft_ep_stats(pair->a->ep)->failed_peers + weft_ep_stats(pair->b->ep)->failed_peers;
}

static void pump_for(uint64_t time_ms)
{
    for (uint64_t end_ms = now_ms() + time_ms; now_ms() < end_ms;)
        pump();
}

/* Each side has lost the other once at most, and they can talk again. */
static void require_peace(struct pair *pair)
{
    pump_for(150);
    require(losses(pair) <= 2, "%d", (int)losses(pair));
    pair->to_a = node_connect(pair->b, pair->a);
    pair_greet(pair);
    pair_close(pair);
}

static void require_old_call_starts_nothing(const char *const *settings)
{
    struct pair pair = pair_open(settings, settings);

    pair.b->paused = true;
    send_pattern(pair.a, pair.to_b, 8, 1);
    break_one_side(&pair);
    pair.a->paused = true;
    pair.b->paused = false;
    recv_pattern(pair.b, WEFT_ANY_PEER, 8, 1);
    require(shared_rings().count <= 1, "a ring was made to answer in");
    pair.a->paused = false;
    pump_until(shared_rings().count == 0);
    require_peace(&pair);
}

TEST(starts, a_call_that_is_over_is_delivered_and_not_answered)
{
    require_old_call_starts_nothing(NULL);
    require_old_call_starts_nothing(SETTINGS(BY_SOCKET));
}

/* The new message has the number that the old link has already seen, so it would be dropped. */
static void require_new_call_waits(const char *const *settings)
{
    struct pair pair = pair_open(settings, settings);

    pair_greet(&pair);
    break_one_side(&pair);
    send_pattern(pair.a, pair.to_b, 8, 2);
    pair.b->paused = false;
    recv_pattern(pair.b, WEFT_ANY_PEER, 8, 2);
    require_peace(&pair);
}

TEST(starts, a_new_call_waits_for_the_old_link_to_close)
{
    require_new_call_waits(NULL);
    require_new_call_waits(SETTINGS(BY_SOCKET));
}

static void require_calls_in_order(const char *const *settings)
{
    enum {
        CALLS = 12
    };
    struct pair pair = pair_open(settings, settings);

    pair.b->paused = true;
    for (uint64_t call = 0; call < CALLS; call++) {
        /* Half of the calls come while b is working its way through the others. */
        pair.b->paused = call < CALLS / 2;
        start_send(pair.a, pair.to_b, NULL, 0, call, WEFT_TAGGED | WEFT_INJECT);
        require_ok(weft_peer_break_link(pair.a->ep, pair.to_b));
        await_kind(pair.a, WEFT_EVENT);
        pair.to_b = node_connect(pair.a, pair.b);
    }
    for (uint64_t next = 0, tag; next < CALLS / 2; next = tag + 1) {
        require_ok(weft_recv(pair.b->ep, WEFT_ANY_PEER, NULL, 0, 0, UINT64_MAX, WEFT_TAGGED, &tag));
        tag = await_ok(pair.b, &tag).tag;
        require_eq(tag, next);
    }
    pair_close(&pair);
}

TEST(starts, calls_that_pile_up_are_delivered_in_their_order)
{
    require_calls_in_order(NULL);
    require_calls_in_order(SETTINGS(BY_SOCKET));
}

TEST(starts, an_answer_to_a_closed_link_is_refused)
{
    struct pair pair = pair_open(NULL, NULL);

    pair.b->paused = true;
    send_pattern(pair.a, pair.to_b, 8, 1);
    pair.a->paused = true;
    pair.b->paused = false;
    recv_pattern(pair.b, pair.to_a, 8, 1);
    send_pattern(pair.b, pair.to_a, 8, 2);

    /* As if a had closed the link that b's lane answers, and had another by now. */
    struct shared rings = shared_rings();
    for (size_t i = 0; i < rings.count; i++)
        if (((struct ring_header *)rings.start[i])->call.answers)
            ((struct ring_header *)rings.start[i])->call.answers += 7;
    pair.a->paused = false;
    require(await_kind(pair.b, WEFT_EVENT).status < 0);
    require_eq(weft_ep_stats(pair.a->ep)->waiting_messages, 0);
}
