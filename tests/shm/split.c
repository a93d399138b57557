/* Long messages whose sender helps, stays away, or gives up. */
#include "support.h"

SUITE(split);

#define HUGE (13 * MIB + 5) /* the sender's half is four pieces */

struct message {
    struct pair pair;
    uint8_t *source, *target;
    op_t send, recv;
};

/* Leaves both sides paused, with the message waiting at the receiver. */
static struct message message_open(const char *route, size_t length)
{
    struct message message = {pair_on(route_named(route), NULL, NULL), pattern_alloc(length, 1),
                              test_alloc(length)};

    message.send =
        start_send(message.pair.a, message.pair.to_b, message.source, length, 1, WEFT_TAGGED);
    message.pair.a->paused = true;
    await_arrival(message.pair.b, 1);
    message.pair.b->paused = true;
    return message;
}

static void post_receive(struct message *message, size_t length)
{
    message->recv =
        start_recv(message->pair.b, message->pair.to_a, message->target, length, 1, WEFT_TAGGED);
}

/* What the sender does when it is back must not touch a buffer that the receiver has reused. */
static void require_receiver_finishes_alone(struct message *message, size_t length)
{
    struct pair *pair = &message->pair;

    pair->b->paused = false;
    await_ok(pair->b, message->recv);
    require_pattern(message->target, length, 1);
    memset(message->target, 0, length);
    pair->a->paused = false;
    await_ok(pair->a, message->send);
    require_quiet(pair);
    require(all_zero(message->target, length));
    require_eq(route_count(pair->a, "split"), 1);
    require_eq(weft_ep_stats(pair->a->ep)->dropped_packets, 0);
    require_eq(weft_ep_stats(pair->b->ep)->dropped_packets, 0);
    pair_close(pair);
}

TEST(split, a_message_arrives_whenever_its_sender_stops_calling)
{
    for (int calls = 0; calls < 6; calls++) {
        struct message message = message_open("split", HUGE);

        test_case("after %d calls", calls);
        post_receive(&message, HUGE);
        for (int i = 0; i < calls; i++)
            weft_ep_progress(message.pair.a->ep);
        require_eq(message.target[HUGE - 1], calls ? message.source[HUGE - 1] : 0);
        require_receiver_finishes_alone(&message, HUGE);
    }
}

static void receive_and_leave(struct child *parent, void *arg)
{
    struct node *node = node_on(route_named("split"), NULL);
    weft_peer_t peer = child_connect(parent, node);

    allow_attach();
    recv_pattern(node, peer, 8, 1);
    send_pattern(node, peer, 8, 2);
    recv_pattern(node, peer, MIB, 3);
    child_barrier(parent);
    child_barrier(parent);
    node_close(node);
}

TEST(split, a_send_succeeds_though_its_receiver_has_taken_it_all_and_exited)
{
    for (int calls = 0; calls < 3; calls++) {
        struct child child = child_start(receive_and_leave, NULL);
        struct node *node = node_on(route_named("split"), NULL);
        weft_peer_t peer = child_connect(&child, node);

        test_case("after %d calls", calls);
        allow_attach();
        send_pattern(node, peer, 8, 1);
        recv_pattern(node, peer, 8, 2);

        op_t send = start_send(node, peer, pattern_alloc(MIB, 3), MIB, 3, WEFT_TAGGED);

        node->paused = true;
        child_barrier(&child);
        for (int i = 0; i < calls; i++)
            weft_ep_progress(node->ep);
        child_barrier(&child);
        child_join(&child);
        node->paused = false;
        await_ok(node, send);
        node_close(node);
    }
}

TEST(split, what_the_sender_has_written_is_not_read_again)
{
    struct message message = message_open("split", HUGE);

    post_receive(&message, HUGE);
    weft_ep_progress(message.pair.a->ep);
    message.source[HUGE - 2 * MIB] ^= 1;
    require_receiver_finishes_alone(&message, HUGE);
}

/* The source differs only during the sender's calls, so a target shows who has copied to it. */
TEST(split, a_receiver_waits_for_help_while_a_stream_keeps_it_busy)
{
    enum {
        MESSAGES = 40,
        LENGTH = 128 * KIB
    };
    struct pair pair = pair_on(route_named("split"), NULL, NULL);
    uint8_t *source = test_alloc(LENGTH), *targets = test_alloc((size_t)MESSAGES * LENGTH);
    unsigned helped = 0;

    pair_greet(&pair);
    pair.a->paused = pair.b->paused = true;
    for (size_t i = 0; i < MESSAGES; i++) {
        start_recv(pair.b, pair.to_a, targets + i * LENGTH, LENGTH, 0, 0);
        start_send(pair.a, pair.to_b, source, LENGTH, 0, 0);
    }
    for (int turn = 0; turn < MESSAGES; turn++) {
        weft_ep_progress(pair.b->ep);
        source[LENGTH - 1] = 1;
        weft_ep_progress(pair.a->ep);
        source[LENGTH - 1] = 0;
    }
    for (size_t i = 1; i <= MESSAGES; i++)
        helped += targets[i * LENGTH - 1];
    require(helped > MESSAGES / 2, "the sender helped with %u", helped);
}

TEST(split, a_receive_does_not_complete_while_the_sender_is_inside_its_buffer)
{
    struct message message = message_open("split", MIB);

    post_receive(&message, MIB);

    struct table_entry *entry = entry_starting_at(message.target);

    entry->pins[0] = getpid();
    message.pair.b->paused = false;
    pump_until(pattern_mismatch(message.target, MIB, 1) == MIB);
    settle();
    require_eq(untaken(message.pair.b), 0);
    require_eq(entry->key, 0);
    entry->pins[0] = 0;
    require_receiver_finishes_alone(&message, MIB);
}

TEST(split, a_sender_that_may_not_write_leaves_it_all_to_the_receiver_and_says_so)
{
    struct message message = message_open("split", MIB);

    forbid(SYS_process_vm_writev);
    post_receive(&message, MIB);
    weft_ep_progress(message.pair.a->ep);
    require_eq(log_count(message.pair.a, "seccomp"), 1);
    require_receiver_finishes_alone(&message, MIB);
}

/* The sender gets a call before the receiver's second, and so would help if it were asked. */
static bool sender_helps(const struct pair *pair)
{
    uint8_t *target = test_alloc(HUGE);
    op_t send = start_send(pair->a, pair->to_b, pattern_alloc(HUGE, 1), HUGE, 1, WEFT_TAGGED);

    await_arrival(pair->b, 1);
    op_t recv = start_recv(pair->b, pair->to_a, target, HUGE, 1, WEFT_TAGGED);
    weft_ep_progress(pair->a->ep);
    bool helped = !all_zero(target + HUGE - KIB, KIB);
    await_ok(pair->b, recv);
    await_ok(pair->a, send);
    require_pattern(target, HUGE, 1);
    return helped;
}

TEST(split, in_an_exchange_each_side_only_reads)
{
    struct pair pair = pair_on(route_named("split"), NULL, NULL);
    op_t back = start_send(pair.b, pair.to_a, pattern_alloc(HUGE, 2), HUGE, 2, WEFT_TAGGED);

    require(!sender_helps(&pair));
    recv_pattern(pair.a, pair.to_b, HUGE, 2);
    await_ok(pair.b, back);
    require(sender_helps(&pair));
}

TEST(split, a_receiver_that_gives_up_cancels_the_send)
{
    struct message message = message_open("split", MIB);

    post_receive(&message, MIB);
    require_ok(weft_peer_remove(message.pair.b->ep, message.pair.to_a));
    message.pair.a->paused = message.pair.b->paused = false;
    await_status(message.pair.a, message.send, WEFT_ERR_CANCELED);
}

TEST(split, a_sender_that_gives_up_cancels_the_receive_on_any_route_that_reads)
{
    static const char *const routes[] = {"split", "longread"};

    for (size_t i = 0; i < COUNT(routes); i++) {
        struct message message = message_open(routes[i], MIB);

        test_case("%s", routes[i]);
        require_ok(weft_peer_remove(message.pair.a->ep, message.pair.to_b));
        post_receive(&message, MIB);
        message.pair.a->paused = message.pair.b->paused = false;
        await_status(message.pair.b, message.recv, WEFT_ERR_CANCELED);
        pair_close(&message.pair);
    }
}
