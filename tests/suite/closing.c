/* Closing an endpoint ends every operation once, and lets go of every buffer. */
#include "suite.h"

SUITE(closing);

TEST(closing, cancels_what_is_pending)
{
    struct pair pair = pair_open(NULL, NULL);
    op_t any = start_recv(pair.a, WEFT_ANY_PEER, NULL, 0, 0, 0);
    op_t tagged = start_recv(pair.a, pair.to_b, NULL, 0, 5, WEFT_TAGGED);
    op_t send = start_send(pair.a, pair.to_b, "x", 1, 1, WEFT_TAGGED | WEFT_DELIVERY);
    await_arrival(pair.b, 1);

    uint64_t began = now_ms();
    node_close_ep(pair.a);
    require(now_ms() - began < 10000, "closing is meant to drain for 2 s");
    require_eq(untaken(pair.a), 3);
    await_status(pair.a, any, WEFT_ERR_CANCELED);
    await_status(pair.a, tagged, WEFT_ERR_CANCELED);
    await_status(pair.a, send, WEFT_ERR_CANCELED);
}

TEST(closing, what_was_sent_before_still_arrives)
{
    struct pair pair = pair_open(NULL, NULL);
    pair_greet(&pair);
    for (uint32_t i = 0; i < 20; i++)
        start_send(pair.a, pair.to_b, &i, sizeof(i), 0, WEFT_INJECT);
    node_close(pair.a);
    settle();
    for (uint32_t i = 0, got; i < 20; i++) {
        await_ok(pair.b, start_recv(pair.b, pair.to_a, &got, sizeof(got), 0, 0));
        require_eq(got, i);
    }
}

static void require_loss_reported(struct node *node)
{
    require_status(weft_ep_close(node->ep), WEFT_ERR_UNDELIVERED);
    node->ep = NULL;
    require_text(weft_last_error(), "peer.drain_timeout, 0.05 s");
    require_eq(log_count(node, "may not arrive"), 1);
    require_status(await_kind(node, WEFT_EVENT).status, WEFT_ERR_UNDELIVERED);
}

TEST(closing, reports_injects_that_cannot_leave)
{
    if (test_hardware_is("hw_sim"))
        cr_skip_test("the simulated receiver takes all that comes");
    need_no_thread();
    static char bytes[WEFT_MAX_INJECT];
    struct pair pair = pair_open(SETTINGS("peer.drain_timeout=50ms"), NULL);
    pair_greet(&pair);
    for (int i = 0; i < 8000; i++)
        require_ok(weft_send(pair.a->ep, pair.to_b, bytes, sizeof(bytes), 0, 0, WEFT_INJECT, NULL));
    require_loss_reported(pair.a);
}

TEST(closing, reports_completed_sends_that_the_kernel_still_holds)
{
    if (!test_hardware_is("hw_tcp"))
        cr_skip_test("other hardware completes a send once the peer has it");
    need_no_thread();
    static char bytes[30000];
    struct pair pair = pair_open(SETTINGS("peer.drain_timeout=50ms"), NULL);
    pair_greet(&pair);
    for (int i = 0; i < 40; i++)
        start_send(pair.a, pair.to_b, bytes, sizeof(bytes), 0, 0);
    require_loss_reported(pair.a);
}

TEST(closing, is_clean_when_only_a_dead_peer_remains)
{
    struct pair pair = pair_open(NULL, NULL);
    pair_greet(&pair);
    node_close(pair.b);
    for (int i = 0; i < 20; i++)
        weft_send(pair.a->ep, pair.to_b, "x", 1, 0, 0, WEFT_INJECT, NULL);
    require_ok(weft_ep_close(pair.a->ep));
    pair.a->ep = NULL;
}

TEST(closing, is_no_failure_or_outage_to_the_peer)
{
    if (!hardware_has(WEFT_HW_REPORTS_DEATH))
        cr_skip_test("the peer does not notice");
    struct pair pair = pair_open(SETTINGS("log.level=info"), NULL);
    pair_greet(&pair);
    exchange(&pair, 8);
    node_close(pair.b);
    require_text(await_status(pair.a, NULL, WEFT_ERR_PEER_LOST).error, "has closed its endpoint");
    require_eq(weft_ep_stats(pair.a->ep)->failed_peers, 0);
    require_eq(log_count(pair.a, "does not reach"), 0);
}

TEST(closing, a_context_outlives_its_endpoints)
{
    struct pair pair = pair_open(NULL, NULL);
    require_status(weft_context_close(pair.a->context), WEFT_ERR_INVALID);
    exchange(&pair, 8);
}

TEST(closing, gives_back_every_descriptor)
{
    node_close(node_open(NULL)); /* a device's library may keep some for good */
    size_t before = descriptor_count();
    struct pair pair = pair_open(NULL, NULL);
    exchange(&pair, 2 * MIB);
    void *buffer;
    require_ok(weft_buffer_alloc(pair.a->context, MIB, &buffer));
    window_open(pair.b, MIB, READ_WRITE);
    require(weft_ep_fd(pair.a->ep) >= 0);
    pair_close(&pair);
    require_eq(descriptor_count(), before);
}

enum {
    BUSY_LENGTH = 32 * MIB,
    REUSED = 0x5a
};

/* Closes one end of a message in mid-transfer, then puts its buffer to another use. */
static void close_while_busy(const char *name, bool close_sender)
{
    const struct route *route = route_named(name);
    if (!hardware_has(route->capabilities))
        cr_skip_test("the hardware cannot carry this route");
    if (!route->capabilities)
        need_no_thread();
    struct pair pair = pair_on(route, NULL, NULL);
    struct node *bystander = node_open_beside(close_sender ? pair.a : pair.b);
    uint8_t *source = memset(test_alloc(BUSY_LENGTH), 1, BUSY_LENGTH);
    uint8_t *target = test_alloc(BUSY_LENGTH);
    op_t send = start_send(pair.a, pair.to_b, source, BUSY_LENGTH, 1, WEFT_TAGGED | WEFT_DELIVERY);
    await_arrival(pair.b, 1);
    op_t recv = start_recv(pair.b, pair.to_a, target, BUSY_LENGTH, 1, WEFT_TAGGED);
    pump_until(target[0]);

    struct node *closed = close_sender ? pair.a : pair.b, *left = close_sender ? pair.b : pair.a;
    node_close_ep(closed);
    await(closed, close_sender ? send : recv);
    /* A full socket does not tell whether the greeting is among what it holds. */
    require_eq(untaken(closed), log_count(closed, "may not arrive"));
    const bool whole = !memchr(target, 0, BUSY_LENGTH);
    uint8_t *reused = memset(close_sender ? source : target, REUSED, BUSY_LENGTH);

    /* Hardware that moves the bytes by itself may have finished during the drain. */
    int status = await(left, close_sender ? recv : send).status;
    require(status != WEFT_OK || route->capabilities, "a stream cannot finish with one end");
    if (close_sender) {
        require(status != WEFT_OK || !memchr(target, 0, BUSY_LENGTH));
        require(!memchr(target, REUSED, BUSY_LENGTH), "the source was read after the close");
    } else {
        require(status != WEFT_OK || whole);
        require(!memchr(reused, 1, BUSY_LENGTH), "the target was written after the close");
    }
    exchange(&(struct pair){bystander, left, node_connect(bystander, left),
                            node_connect(left, bystander)},
             MIB);
}

TEST(closing, the_sender_in_mid_stream)
{
    close_while_busy("longcts", true);
}

TEST(closing, the_receiver_in_mid_stream)
{
    close_while_busy("longcts", false);
}

TEST(closing, the_sender_in_mid_read)
{
    close_while_busy("longread", true);
}

TEST(closing, the_receiver_in_mid_read)
{
    close_while_busy("longread", false);
}

TEST(closing, the_sender_in_mid_runt)
{
    close_while_busy("runt", true);
}

TEST(closing, the_sender_in_mid_split)
{
    close_while_busy("split", true);
}

TEST(closing, the_receiver_in_mid_split)
{
    close_while_busy("split", false);
}

TEST(closing, a_message_whose_sender_is_gone_fails_its_receive)
{
    if (!hardware_has(WEFT_HW_READ))
        cr_skip_test("the hardware cannot read");
    struct pair pair = pair_on(route_named("longread"), NULL, NULL);
    void *source = malloc(MIB);
    pattern_fill(source, MIB, 1);
    start_send(pair.a, pair.to_b, source, MIB, 1, WEFT_TAGGED);
    await_arrival(pair.b, 1);
    node_close(pair.a);
    free(source);

    op_t recv = new_op();
    int status = weft_recv(pair.b->ep, pair.to_a, test_alloc(MIB), MIB, 1, 0, WEFT_TAGGED, recv);
    require(status != WEFT_OK || await(pair.b, recv).status != WEFT_OK);
}

TEST(closing, the_initiator_of_a_read_gets_its_buffer_back)
{
    each_route (route, WEFT_READ) {
        if (route->typical < MIB)
            continue;
        struct pair pair = pair_on(route, NULL, NULL);
        struct window window = window_open(pair.b, BUSY_LENGTH, WEFT_REMOTE_READABLE);
        memset(window.bytes, 1, BUSY_LENGTH);
        uint8_t *local = test_alloc(BUSY_LENGTH);
        start_access(&pair, WEFT_READ, local, window.whole, 0);
        pump_until(local[0]);
        node_close_ep(pair.a);
        require_eq(untaken(pair.a), 1);
        memset(local, 0, BUSY_LENGTH);
        settle();
        window_close(&window);
        require(all_zero(local, BUSY_LENGTH));
        pair_close(&pair);
    }
}
