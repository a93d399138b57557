/* Which receive takes which message. */
#include "suite.h"

SUITE(matching);

/* These messages hold one number, so that a test can tell them apart. */
static void send_number(struct node *node, weft_peer_t peer, uint64_t tag, uint32_t number)
{
    start_send(node, peer, &number, sizeof(number), tag, WEFT_TAGGED | WEFT_INJECT);
}

static op_t expect_number(struct node *node, weft_peer_t peer, uint64_t tag, uint64_t ignore)
{
    op_t op = new_op();
    require_ok(weft_recv(node->ep, peer, test_alloc(4), 4, tag, ignore, WEFT_TAGGED, op));
    return op;
}

static uint32_t number_of(struct node *node, op_t op)
{
    return *(uint32_t *)await_ok(node, op).buffer;
}

static int peek(struct node *node, weft_peer_t peer, uint64_t tag, uint64_t ignore,
                struct weft_completion *found, struct weft_message **claimed)
{
    return weft_peek(node->ep, peer, tag, ignore, WEFT_TAGGED, found, sizeof(*found), claimed);
}

TEST(matching, every_bit_of_the_tag_counts)
{
    struct pair pair = pair_open(NULL, NULL);
    for (uint32_t bit = 0; bit < 64; bit++)
        send_number(pair.a, pair.to_b, (uint64_t)1 << bit, bit);
    for (uint32_t bit = 64; bit--;)
        require_eq(number_of(pair.b, expect_number(pair.b, pair.to_a, (uint64_t)1 << bit, 0)), bit);
}

TEST(matching, tagged_and_untagged_never_meet)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t anything_tagged = expect_number(pair.b, WEFT_ANY_PEER, 0, UINT64_MAX);
    start_send(pair.a, pair.to_b, "plain", 6, 0, WEFT_INJECT);
    pump_until(weft_ep_stats(pair.b->ep)->waiting_messages == 1);
    require_quiet(&pair);

    char text[6];
    await_ok(pair.b, start_recv(pair.b, WEFT_ANY_PEER, text, sizeof(text), 0, 0));
    require_text(text, "plain");
    start_recv(pair.b, WEFT_ANY_PEER, text, sizeof(text), 0, 0);
    send_number(pair.a, pair.to_b, 0, 1);
    send_number(pair.a, pair.to_b, 0, 2);
    require_eq(number_of(pair.b, anything_tagged), 1);
    await_arrival(pair.b, 0);
    require_quiet(&pair);
}

TEST(matching, a_mask_ignores_its_bits_and_the_completion_has_the_real_tag)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t posted = expect_number(pair.b, pair.to_a, 0x12ff, 0xff);
    send_number(pair.a, pair.to_b, 0x1334, 1);
    send_number(pair.a, pair.to_b, 0x1234, 2);
    require_eq(await_ok(pair.b, posted).tag, 0x1234);
    require_eq(await_ok(pair.b, expect_number(pair.b, pair.to_a, 0x34, 0xff00)).tag, 0x1334);
}

TEST(matching, the_earliest_receive_wins_however_specific_the_others)
{
    struct pair pair = pair_open(NULL, NULL);
    for (uint32_t first = 0; first < 4; first++) {
        op_t ops[4];
        for (uint32_t i = 0; i < 4; i++) {
            uint32_t style = (first + i) % 4;
            ops[i] = expect_number(pair.b, style & 1 ? WEFT_ANY_PEER : pair.to_a, 5,
                                   style & 2 ? 0xf0 : 0);
        }
        for (uint32_t i = 0; i < 4; i++)
            send_number(pair.a, pair.to_b, 5, i);
        for (uint32_t i = 0; i < 4; i++)
            require_eq(number_of(pair.b, ops[i]), i);
    }
}

TEST(matching, a_wildcard_takes_the_earliest_waiting_message)
{
    struct pair pair = pair_open(NULL, NULL);
    for (uint32_t i = 0; i < 100; i++)
        send_number(pair.a, pair.to_b, 1000 - 7 * i, i);
    await_arrival(pair.b, 1000 - 7 * 99);
    require_eq(number_of(pair.b, expect_number(pair.b, pair.to_a, 1000 - 7 * 50, 0)), 50);
    for (uint32_t i = 0; i < 99; i++)
        require_eq(number_of(pair.b, expect_number(pair.b, WEFT_ANY_PEER, 0, UINT64_MAX)),
                   i + (i >= 50));
}

TEST(matching, a_directed_receive_passes_over_other_senders)
{
    struct pair pair = pair_open(NULL, NULL);
    struct node *third = node_open(NULL);
    weft_peer_t to_third = node_connect(pair.b, third), third_to_b = node_connect(third, pair.b);

    op_t from_third = expect_number(pair.b, to_third, 1, 0);
    send_number(pair.a, pair.to_b, 1, 10);
    await_arrival(pair.b, 1);
    send_number(third, third_to_b, 1, 30);
    require_eq(number_of(pair.b, from_third), 30);

    send_number(third, third_to_b, 1, 31);
    require_eq(number_of(pair.b, expect_number(pair.b, to_third, 1, 0)), 31);
    require_eq(await_ok(pair.b, expect_number(pair.b, WEFT_ANY_PEER, 1, 0)).peer, pair.to_a);
}

TEST(matching, any_source_keeps_each_senders_order)
{
    enum {
        SENDERS = 4,
        EACH = 200
    };
    struct node *hub = node_open(NULL);
    uint32_t next[SENDERS] = {0};
    for (size_t s = 0; s < SENDERS; s++) {
        struct node *sender = node_open(NULL);
        weft_peer_t ignored, to_hub = node_connect(sender, hub);
        require_ok(weft_peer_insert(hub->ep, &sender->address, &next[s], &ignored));
        for (uint32_t i = 0; i < EACH; i++)
            send_number(sender, to_hub, 3, i);
    }
    for (size_t i = 0; i < SENDERS * EACH; i++) {
        struct weft_completion got = await_ok(hub, expect_number(hub, WEFT_ANY_PEER, 3, 0));
        require_eq(*(uint32_t *)got.buffer, (*(uint32_t *)got.peer_context)++);
    }
}

TEST(matching, order_holds_across_routes_from_first_contact_on)
{
    static const size_t lengths[] = {2 * MIB, 8, 40000, 0, 300000, 900, 9000, 1};
    struct pair pair = pair_open(NULL, NULL);
    const size_t count = 3 * COUNT(lengths);
    for (size_t i = 0; i < count; i++) {
        size_t length = lengths[i % COUNT(lengths)];
        start_send(pair.a, pair.to_b, pattern_alloc(length, i), length, 0,
                   i % 5 ? 0 : WEFT_DELIVERY);
    }
    void *target = test_alloc(2 * MIB);
    for (size_t i = 0; i < count; i++) {
        size_t length = lengths[i % COUNT(lengths)];
        require_eq(await_ok(pair.b, start_recv(pair.b, pair.to_a, target, 2 * MIB, 0, 0)).length,
                   length);
        require_pattern(target, length, i);
    }
    for (size_t i = 0; i < count; i++)
        require_ok(await_next(pair.a).status);
}

TEST(matching, peek_describes_a_message_and_leaves_it)
{
    struct pair pair = pair_open(NULL, NULL);
    struct weft_completion found;
    require_status(peek(pair.b, WEFT_ANY_PEER, 0, UINT64_MAX, &found, NULL), WEFT_ERR_NOT_FOUND);

    require_ok(weft_send(pair.a->ep, pair.to_b, &(uint32_t){9}, 4, 0x42, 77,
                         WEFT_TAGGED | WEFT_DATA | WEFT_INJECT, NULL));
    await_arrival(pair.b, 0x42);
    require_status(peek(pair.b, pair.to_a, 0x43, 0, &found, NULL), WEFT_ERR_NOT_FOUND);
    require_ok(peek(pair.b, pair.to_a, 0x40, 0xf, &found, NULL));
    require(found.tag == 0x42 && found.full_length == 4 && found.peer == pair.to_a);
    require((found.flags & WEFT_DATA) && found.data == 77);
    require_eq(number_of(pair.b, expect_number(pair.b, pair.to_a, 0x42, 0)), 9);
    require_status(peek(pair.b, pair.to_a, 0x42, 0, &found, NULL), WEFT_ERR_NOT_FOUND);
}

TEST(matching, peek_fills_no_more_than_an_older_struct_holds)
{
    struct pair pair = pair_open(NULL, NULL);
    send_number(pair.a, pair.to_b, 8, 0);
    await_arrival(pair.b, 8);
    struct weft_completion found = {.full_length = 12345};
    require_ok(weft_peek(pair.b->ep, pair.to_a, 8, 0, WEFT_TAGGED, &found,
                         offsetof(struct weft_completion, full_length), NULL));
    require(found.tag == 8 && found.full_length == 12345);
}

TEST(matching, a_claimed_message_can_be_discarded_or_left_to_close)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t send = start_send(pair.a, pair.to_b, test_alloc(MIB), MIB, 1, WEFT_TAGGED | WEFT_DELIVERY);
    send_number(pair.a, pair.to_b, 2, 0);
    await_arrival(pair.b, 2);

    struct weft_completion found;
    struct weft_message *message, *forgotten;
    require_ok(peek(pair.b, WEFT_ANY_PEER, 1, 0, &found, &message));
    require_ok(peek(pair.b, WEFT_ANY_PEER, 2, 0, &found, &forgotten));
    require_status(peek(pair.b, WEFT_ANY_PEER, 0, UINT64_MAX, &found, NULL), WEFT_ERR_NOT_FOUND);
    await_ok(pair.b, start(pair.b, (struct weft_request){.kind = WEFT_RECV,
                                                         .flags = WEFT_TAGGED | WEFT_DISCARD,
                                                         .peer = WEFT_ANY_PEER,
                                                         .message = message}));
    await_ok(pair.a, send);
}

TEST(matching, cancel_ends_one_unmatched_receive)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t exact = expect_number(pair.b, pair.to_a, 1, 0);
    op_t masked = expect_number(pair.b, WEFT_ANY_PEER, 1, 6);
    op_t kept = expect_number(pair.b, pair.to_a, 1, 0);
    require_ok(weft_cancel(pair.b->ep, masked));
    require_ok(weft_cancel(pair.b->ep, exact));
    await_status(pair.b, masked, WEFT_ERR_CANCELED);
    await_status(pair.b, exact, WEFT_ERR_CANCELED);
    require_status(weft_cancel(pair.b->ep, exact), WEFT_ERR_NOT_FOUND);

    send_number(pair.a, pair.to_b, 1, 4);
    require_eq(number_of(pair.b, kept), 4);
    require_status(weft_cancel(pair.b->ep, kept), WEFT_ERR_NOT_FOUND);
    require_quiet(&pair);
}

TEST(matching, a_matched_receive_is_past_cancelling)
{
    struct pair pair = pair_on(route_named("longcts"), NULL, NULL);
    void *target = test_alloc(MIB);
    op_t send = start_send(pair.a, pair.to_b, pattern_alloc(MIB, 1), MIB, 1, WEFT_TAGGED);
    await_arrival(pair.b, 1);
    op_t recv = start_recv(pair.b, pair.to_a, target, MIB, 1, WEFT_TAGGED);
    require_status(weft_cancel(pair.b->ep, recv), WEFT_ERR_NOT_FOUND);
    require_status(weft_cancel(pair.a->ep, send), WEFT_ERR_NOT_FOUND);
    await_ok(pair.b, recv);
    require_pattern(target, MIB, 1);
}

/* ---- Multi-receive ---- */

static op_t start_multi(struct node *node, void *buffer, size_t length, size_t min_free)
{
    return start(node, (struct weft_request){.kind = WEFT_RECV,
                                             .flags = WEFT_MULTI,
                                             .peer = WEFT_ANY_PEER,
                                             .min_free = min_free,
                                             IOV(buffer, length)});
}

/* Message i has pattern i. Parts may end in any order, but all before the buffer does. */
static void await_parts(struct node *node, op_t multi, const uint8_t *buffer, size_t length,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct weft_completion part = await_ok(node, multi);
        require((part.flags & WEFT_PART) && part.length == length);
        require_pattern(part.buffer, length, (size_t)((uint8_t *)part.buffer - buffer) / length);
    }
    require(!(await_ok(node, multi).flags & WEFT_PART));
    for (size_t i = 0; i < count; i++)
        require_pattern(buffer + i * length, length, i);
}

TEST(matching, multi_receive_packs_messages_until_too_little_is_free)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        for (size_t waiting = 0; waiting <= 3; waiting++) {
            uint8_t *buffer = test_alloc(3 * length + 10);
            for (size_t i = 0; i < waiting; i++)
                start_send(pair.a, pair.to_b, pattern_alloc(length, i), length, 0, 0);
            pump_until(weft_ep_stats(pair.b->ep)->waiting_messages == waiting);
            op_t multi = start_multi(pair.b, buffer, 3 * length + 10, 11);
            for (size_t i = waiting; i < 3; i++)
                start_send(pair.a, pair.to_b, pattern_alloc(length, i), length, 0, 0);
            await_parts(pair.b, multi, buffer, length, 3);
        }
        pair_close(&pair);
    }
}

TEST(matching, a_message_that_does_not_fit_goes_to_the_next_buffer)
{
    struct pair pair = pair_open(NULL, NULL);
    uint8_t first[150], second[100];
    op_t multi = start_multi(pair.b, first, sizeof(first), 1);
    op_t recv = start_recv(pair.b, pair.to_a, second, sizeof(second), 0, 0);
    for (size_t i = 0; i < 2; i++)
        start_send(pair.a, pair.to_b, pattern_alloc(100, i), 100, 0, WEFT_INJECT);
    await_parts(pair.b, multi, first, 100, 1);
    await_ok(pair.b, recv);
    require_pattern(second, 100, 1);
}

TEST(matching, a_part_used_multi_receive_can_be_cancelled)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t multi = start_multi(pair.b, test_alloc(1000), 1000, 1);
    start_send(pair.a, pair.to_b, "one", 4, 0, WEFT_INJECT);
    require(await_ok(pair.b, multi).flags & WEFT_PART);
    require_ok(weft_cancel(pair.b->ep, multi));
    require(!(await_status(pair.b, multi, WEFT_ERR_CANCELED).flags & WEFT_PART));
    require_quiet(&pair);
}

/* A message, or a receive, that a plain search in order says is still waiting. */
struct expected {
    uint64_t tag, ignore;
    int sender; /* -1: any */
    uint32_t number;
    op_t op;
};

struct reference {
    struct expected items[1000];
    size_t count;
};

static bool take_oldest(struct reference *from, struct expected other, struct expected *found)
{
    for (size_t i = 0; i < from->count; i++) {
        *found = from->items[i];
        if (((found->tag ^ other.tag) & ~(found->ignore | other.ignore)) ||
            (found->sender != other.sender && found->sender >= 0 && other.sender >= 0))
            continue;
        memmove(&from->items[i], &from->items[i + 1], (--from->count - i) * sizeof(*found));
        return true;
    }
    return false;
}

TEST(matching, long_queues_under_many_masks_match_as_a_search_in_order_would)
{
    /* The first five are the MPIs'. With the rest, there are more than can be indexed. */
    static const uint64_t masks[] = {
        0, 0x100000000, 0x17fffffff, 0xc0000000000000, 0xc000007fffffff, 1, 2, 3, 4, 5, 6, 8, 9};
    static struct reference receives, messages;
    struct pair pair = pair_open(NULL, NULL);
    struct node *senders[] = {pair.a, pair.b};
    weft_peer_t self = node_connect(pair.b, pair.b);
    weft_peer_t to[] = {pair.to_b, self}, from[] = {WEFT_ANY_PEER, pair.to_a, self};
    unsigned seed = 1;

    for (uint32_t i = 0; i < 2400; i++) {
        struct expected new = {.sender = rand_r(&seed) % 2, .number = i}, old;

        new.tag = (uint64_t)(rand_r(&seed) % 16) << 40 | (uint64_t)(rand_r(&seed) % 2) << 32;
        new.tag |= (uint64_t)rand_r(&seed) % 16;
        if ((rand_r(&seed) % 8 == 0) == i / 300 % 2) {
            send_number(senders[new.sender], to[new.sender], new.tag, i);
            if (take_oldest(&receives, new, &old))
                require_eq(number_of(pair.b, old.op), i);
            else
                messages.items[messages.count++] = new;
            pump_until(weft_ep_stats(pair.b->ep)->waiting_messages == messages.count);
            continue;
        }
        new.sender = rand_r(&seed) % 3 - 1;
        new.ignore = masks[(size_t)rand_r(&seed) % (i < 1200 ? 5 : COUNT(masks))];
        new.op = expect_number(pair.b, from[new.sender + 1], new.tag, new.ignore);
        if (take_oldest(&messages, new, &old)) {
            require_eq(number_of(pair.b, new.op), old.number);
        } else if (i % 16) {
            receives.items[receives.count++] = new;
        } else {
            require_ok(weft_cancel(pair.b->ep, new.op));
            await_status(pair.b, new.op, WEFT_ERR_CANCELED);
        }
    }
    require_eq(weft_ep_stats(pair.b->ep)->posted_receives, receives.count);
}
