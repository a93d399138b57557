/* Flow control: floods stay within bounds, and whatever is waited for gets past them. */
#include "rig.h"

#define TINY "memory.max_unexpected=64K"
/* Three times that, and what one sender may have on the way and stored besides. */
#define TINY_BOUND(senders) (3 * 64 * KIB + (senders)*160 * KIB)
#define FLOOD_TAG 1
#define LATER_TAG 2
#define NOW (WEFT_INJECT | WEFT_NOW)

SUITE(flow);

static uint64_t stored(struct node *node)
{
    return weft_ep_stats(node->ep)->waiting_bytes;
}

/* Returns false if the sender is held back for a whole second. */
static bool inject(const struct pair *pair, uint64_t number, size_t length, uint64_t tag,
                   uint32_t flags)
{
    uint64_t message[WEFT_MAX_INJECT / 8];
    uint64_t end_ns = weft_now_ns(world) + SECOND;
    int status;

    message[0] = number;
    pattern_fill(message + 1, length - 8, 0);
    while ((status = weft_send(pair->a->ep, pair->to_b, message, length, tag, 0,
                               WEFT_TAGGED | WEFT_INJECT | flags, NULL)) == WEFT_ERR_AGAIN) {
        if (weft_now_ns(world) > end_ns)
            return false;
        pump();
    }
    require_ok(status);
    return true;
}

/* Sends numbered messages until they are all accepted, or the sender is held back for good. */
static uint64_t flood(const struct pair *pair, uint64_t count, size_t length, uint32_t flags)
{
    uint64_t sent = 0;

    while (sent < count && inject(pair, sent, length, FLOOD_TAG, flags))
        sent++;
    return sent;
}

static void receive_in_order(const struct pair *pair, uint64_t count)
{
    uint64_t message[WEFT_MAX_INJECT / 8];

    for (uint64_t number = 0; number < count; number++) {
        require_ok(weft_recv(pair->b->ep, pair->to_a, message, sizeof(message), FLOOD_TAG, 0,
                             WEFT_TAGGED, message));
        await_ok(pair->b, message);
        require_eq(message[0], number);
    }
}

static void *expect_later_tag(struct node *node, weft_peer_t from)
{
    void *got = test_alloc(8);

    require_ok(weft_recv(node->ep, from, got, 8, LATER_TAG, 0, WEFT_TAGGED, got));
    return got;
}

TEST(flow, a_flooded_receiver_stays_within_its_default_limit_and_keeps_the_order)
{
    struct pair pair = friends(SETTINGS("limits.operations=20000"), NULL);
    uint64_t accepted = flood(&pair, 1000000, 4000, 0);

    run_for(SECOND);
    require(accepted > 30000 && accepted < 50000, "%zu", (size_t)accepted);
    require(stored(pair.b) > 64 * MIB && stored(pair.b) < 96 * MIB);
    require_eq(log_count(pair.a, "raise limits.operations"), 1);
    require_eq(log_count(pair.b, "memory.max_unexpected"), 1);
    receive_in_order(&pair, accepted);
    require_idle(pair.a);
    require_eq(stored(pair.b), 0);
    require_eq(flood(&pair, 1000, 4000, 0), 1000);
    receive_in_order(&pair, 1000);
}

TEST(flow, a_receiver_that_takes_messages_in_order_gets_all_from_many_senders_in_bounded_memory)
{
    enum {
        SENDERS = 12,
        EACH = 2000
    };
    struct node *receiver = sim_open(SETTINGS(TINY, "memory.max_overdraft=0"));
    uint64_t next[SENDERS] = {0}, message;

    for (uintptr_t i = 0; i < SENDERS; i++) {
        struct pair pair = {.a = sim_open(NULL), .b = receiver};

        require_ok(weft_peer_insert(receiver->ep, &pair.a->address, &next[i], &pair.to_a));
        pair.to_b = node_connect(pair.a, receiver);
        require_eq(flood(&pair, EACH, 8, 0), EACH);
    }
    run_for(SECOND);
    require(weft_ep_stats(receiver->ep)->waiting_messages < SENDERS * EACH / 2);
    for (unsigned i = 0; i < SENDERS * EACH; i++) {
        require(stored(receiver) < TINY_BOUND(SENDERS), "%zu", (size_t)stored(receiver));
        require_ok(weft_recv(receiver->ep, WEFT_ANY_PEER, &message, 8, FLOOD_TAG, 0, WEFT_TAGGED,
                             &message));

        uint64_t *expected = await_ok(receiver, &message).peer_context;

        require_eq(message, (*expected)++);
    }
}

TEST(flow, a_later_tag_gets_past_a_flood_however_both_are_sent_and_sought)
{
    for (unsigned way = 0; way < 8; way++) {
        struct pair pair = friends(NULL, SETTINGS(TINY));
        weft_peer_t from = way & 1 ? pair.to_a : WEFT_ANY_PEER;
        uint32_t flags = way & 4 ? NOW : 0;

        test_case("way %u", way);
        require_eq(flood(&pair, 4000, 256, flags), 4000);
        require(inject(&pair, 7, 8, LATER_TAG, flags));
        run_for(SECOND);
        require(flags || stored(pair.b) < TINY_BOUND(1), "nothing is waited for yet");
        if (way & 2)
            pump_until(!weft_peek(pair.b->ep, from, LATER_TAG, 0, WEFT_TAGGED, NULL, 0, NULL));
        require_eq(*(uint64_t *)await_ok(pair.b, expect_later_tag(pair.b, from)).buffer, 7);
        receive_in_order(&pair, 4000);
        require_idle(pair.a);
        pair_close(&pair);
    }
}

TEST(flow, a_receive_that_is_canceled_and_posted_again_gets_past_a_flood)
{
    for (int any = 0; any < 2; any++) {
        struct pair pair = friends(NULL, SETTINGS(TINY));
        uint64_t end_ns = weft_now_ns(world) + 10 * SECOND;
        void *receive;

        require_eq(flood(&pair, 4000, 256, 0), 4000);
        require(inject(&pair, 7, 8, LATER_TAG, 0));
        for (;;) {
            receive = expect_later_tag(pair.b, any ? WEFT_ANY_PEER : pair.to_a);
            if (weft_cancel(pair.b->ep, receive) == WEFT_ERR_NOT_FOUND)
                break;
            require_eq(await(pair.b, receive).status, WEFT_ERR_CANCELED);
            require(weft_now_ns(world) < end_ns, "it never came");
            run_for(MS);
        }
        require_eq(*(uint64_t *)await_ok(pair.b, receive).buffer, 7);
        receive_in_order(&pair, 4000);
        pair_close(&pair);
    }
}

TEST(flow, only_messages_that_are_larger_than_an_announcement_go_on_being_announced)
{
    struct pair pair = friends(NULL, SETTINGS(TINY));
    const struct weft_stats *stats = weft_ep_stats(pair.a->ep);

    require_eq(flood(&pair, 20000, 8, 0), 20000);
    require(inject(&pair, 0, 8, LATER_TAG, 0));
    await_ok(pair.b, expect_later_tag(pair.b, pair.to_a));
    require(stats->announced_messages < 1000);
    require_eq(flood(&pair, 1000, 4000, 0), 1000);
    require(inject(&pair, 0, 8, LATER_TAG, 0));
    await_ok(pair.b, expect_later_tag(pair.b, pair.to_a));
    require(stats->announced_messages > 900);
}

TEST(flow, an_atomic_gets_past_a_flood)
{
    struct pair pair = friends(NULL, SETTINGS(TINY));
    struct target counter = target_open(pair.b, 8, READ_WRITE);

    require_eq(flood(&pair, 4000, 256, 0), 4000);
    await_ok(pair.a, post_fetch_add(pair.a, pair.to_b, counter.range, 5));
    require_eq(*(uint64_t *)counter.bytes, 5);
}

TEST(flow, all_but_new_messages_passes_a_sender_that_has_no_credit)
{
    struct pair pair =
        friends(SETTINGS(EMULATED, PREFER("longcts")), SETTINGS(TINY, "memory.max_overdraft=0"));
    struct target target = target_open(pair.b, MIB, READ_WRITE);
    struct pair back = {pair.b, pair.a, pair.to_a, pair.to_b};
    void *sent = post_send(pair.a, pair.to_b, MIB, 3, 0);

    require_eq(flood(&pair, 4000, 256, 0), 4000);
    run_for(SECOND);
    require(weft_ep_stats(pair.b->ep)->waiting_messages < 2000);
    require_pattern(await_ok(pair.b, post_recv(pair.b, pair.to_a, MIB)).buffer, MIB, 3);
    await_ok(pair.a, sent);
    await_ok(pair.a, post_write(pair.a, pair.to_b, target.range, 4, WEFT_DELIVERY));
    require_pattern(target.bytes, MIB, 4);
    require_message(&back, MIB, WEFT_DELIVERY);
}

TEST(flow, one_senders_flood_does_not_hold_another_back)
{
    struct pair pair = friends(NULL, SETTINGS(TINY, "memory.max_overdraft=0"));
    struct pair other = {.a = sim_open(NULL), .b = pair.b};

    other.to_b = node_connect(other.a, other.b);
    other.to_a = node_connect(other.b, other.a);
    require(flood(&pair, 4000, 256, NOW) < 4000);
    for (unsigned i = 0; i < 200; i++) {
        require_eq(flood(&other, 10, 256, 0), 10);
        receive_in_order(&other, 10);
    }
    require_eq(weft_ep_stats(other.a->ep)->announced_messages, 0);
}

TEST(flow, the_overdraft_has_a_limit_that_is_logged_once)
{
    struct pair pair = friends(NULL, SETTINGS(TINY, "memory.max_overdraft=1M"));
    uint64_t accepted = flood(&pair, 100000, 256, NOW);

    require(stored(pair.b) > MIB && stored(pair.b) < MIB + TINY_BOUND(1));
    require_eq(log_count(pair.b, "raise memory.max_overdraft"), 1);
    receive_in_order(&pair, accepted);
    require_eq(flood(&pair, 100, 256, NOW), 100);
}

TEST(flow, a_slow_receiver_needs_no_overdraft)
{
    struct pair pair = friends(NULL, SETTINGS(TINY, "hw_sim.idle_step=100us"));
    uint64_t message;

    require_eq(flood(&pair, 4000, 8, 0), 4000);
    expect_later_tag(pair.b, WEFT_ANY_PEER);
    for (unsigned i = 0; i < 500; i++) {
        run_for(2 * MS);
        require_ok(
            weft_recv(pair.b->ep, pair.to_a, &message, 8, FLOOD_TAG, 0, WEFT_TAGGED, &message));
        await_ok(pair.b, &message);
        require(stored(pair.b) < TINY_BOUND(1), "%zu", (size_t)stored(pair.b));
    }
}

TEST(flow, grants_may_overtake_each_other_or_bounce)
{
    const char *const *settings = SETTINGS(TINY, "hw_sim.reorder=200us", "hw_sim.rnr_percent=10");
    struct pair pair = friends(settings, settings);

    require_eq(flood(&pair, 5000, 1000, 0), 5000);
    receive_in_order(&pair, 5000);
    require(seen(CREDIT) > 100);
    require_idle(pair.a);
}

TEST(flow, a_libfabric_peer_is_sent_no_credit_and_needs_to_give_none)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct puppet puppet = puppet_open(node);

    puppet_greet(&puppet, V4_BASELINE);
    for (uint32_t i = 0; i < 100; i++) {
        puppet_send(&puppet, EAGER_RTM, 4, WORDS(i), pattern_alloc(4000, i), 4000);
        await_ok(node, post_recv(node, puppet.peer, 4000));
        await_ok(node, post_send(node, puppet.peer, 4000, i, 0));
    }
    require_eq(seen(CREDIT), 0);
}

TEST(flow, too_many_receives_are_logged_once_and_a_canceled_one_has_not_failed)
{
    struct pair pair = friends(NULL, SETTINGS("limits.receives=1"));
    void *got = post_recv(pair.b, pair.to_a, 8);

    for (int i = 0; i < 2; i++)
        require_status(weft_recv(pair.b->ep, pair.to_a, got, 8, 0, 0, 0, NULL), WEFT_ERR_LIMIT);
    require_eq(log_count(pair.b, "raise limits.receives"), 1);
    require_ok(weft_cancel(pair.b->ep, got));
    await_status(pair.b, got, WEFT_ERR_CANCELED);
    require_eq(weft_ep_stats(pair.b->ep)->failed_operations, 0);
}
