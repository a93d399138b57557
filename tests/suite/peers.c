/* Addresses, and the life of a peer's handle. */
#include "suite.h"

SUITE(peers);

TEST(peers, an_address_survives_its_text_form)
{
    struct node *a = node_open(NULL), *b = node_open(NULL);
    char text[WEFT_MAX_ADDRESS_TEXT];
    weft_address_format(&b->address, text);
    require(strpbrk(text, " \t\n\"'$&;<>|*?") == NULL, "%s needs quoting in a shell", text);

    struct weft_address parsed;
    require_ok(weft_address_parse(text, &parsed));
    require_eq(parsed.length, b->address.length);
    require(memcmp(parsed.bytes, b->address.bytes, parsed.length) == 0);
    require(parsed.length <= 64, "MPI has no room for it");
    require(memcmp(a->address.bytes, b->address.bytes, parsed.length) != 0);
}

TEST(peers, text_that_is_no_address_is_refused)
{
    char good[WEFT_MAX_ADDRESS_TEXT], odd[WEFT_MAX_ADDRESS_TEXT], spoilt[WEFT_MAX_ADDRESS_TEXT];
    weft_address_format(&node_open(NULL)->address, good);
    size_t length = strlen(good);
    snprintf(odd, sizeof(odd), "%.*s", (int)length - 1, good);
    memcpy(spoilt, good, sizeof(good));
    spoilt[length - 3] = '~';
    char *endless = test_alloc(5000);
    memset(stpcpy(endless, good), 'a', 4998 - length);

    const char *bad[] = {"", "localhost:80", odd, spoilt, endless};
    for (size_t i = 0; i < COUNT(bad); i++) {
        struct weft_address address;
        test_case("text %zu", i);
        require_status(weft_address_parse(bad[i], &address), WEFT_ERR_INVALID);
        require(*weft_last_error());
    }
}

TEST(peers, bytes_that_are_no_address_are_refused)
{
    struct pair pair = pair_open(NULL, NULL);
    const size_t lengths[] = {0, 5, pair.b->address.length - 1, WEFT_MAX_ADDRESS + 1, SIZE_MAX};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        struct weft_address address = pair.b->address;
        address.length = lengths[i];
        weft_peer_t peer;
        test_case("length %zu", lengths[i]);
        require_status(weft_peer_insert(pair.a->ep, &address, NULL, &peer), WEFT_ERR_INVALID);
    }
    exchange(&pair, 8);
}

TEST(peers, inserting_again_gives_the_same_handle_even_if_padded)
{
    struct pair pair = pair_open(NULL, NULL);
    exchange(&pair, 8);
    require_eq(node_connect(pair.a, pair.b), pair.to_b);
    if (pair.b->address.length != 32) {
        struct weft_address padded = {.length = 64};
        memcpy(padded.bytes, pair.b->address.bytes, pair.b->address.length);
        weft_peer_t peer;
        require_ok(weft_peer_insert(pair.a->ep, &padded, NULL, &peer));
        require_eq(peer, pair.to_b);
    }
    exchange(&pair, 8);
}

TEST(peers, inserting_costs_the_peer_nothing)
{
    struct node *a = node_open(NULL), *b = node_open(NULL);
    size_t descriptors = descriptor_count();
    weft_peer_t to_b = node_connect(a, b);
    settle();
    require_eq(descriptor_count(), descriptors);
    require_eq(weft_ep_stats(b->ep)->peers, 0);
    require(weft_peer_hardware(a->ep, to_b) == NULL);
}

TEST(peers, a_stranger_can_be_heard_and_answered)
{
    struct node *client = node_open(NULL), *server = node_open(NULL);
    weft_peer_t to_server = node_connect(client, server);
    start_send(client, to_server, "ask", 4, 0, WEFT_INJECT);
    struct weft_completion asked =
        await_ok(server, start_recv(server, WEFT_ANY_PEER, test_alloc(4), 4, 0, 0));
    require(asked.peer_context == NULL);

    exchange(&(struct pair){server, client, asked.peer, to_server}, 2 * MIB);
    require_eq(node_connect(server, client), asked.peer);
}

TEST(peers, inserting_adopts_what_was_already_sent)
{
    struct node *a = node_open(NULL), *b = node_open(NULL);
    weft_peer_t to_b = node_connect(a, b), to_a;
    const size_t lengths[] = {8, 2 * MIB, 30000};
    for (size_t i = 0; i < COUNT(lengths); i++)
        start_send(a, to_b, pattern_alloc(lengths[i], i), lengths[i], i, WEFT_TAGGED);
    await_arrival(b, COUNT(lengths) - 1);

    int mark;
    require_ok(weft_peer_insert(b->ep, &a->address, &mark, &to_a));
    for (size_t i = 0; i < COUNT(lengths); i++) {
        void *target = test_alloc(lengths[i]);
        op_t recv = start_recv(b, to_a, target, lengths[i], i, WEFT_TAGGED);
        require(await_ok(b, recv).peer_context == &mark);
        require_pattern(target, lengths[i], i);
    }
}

TEST(peers, removing_cancels_what_is_tied_to_the_peer_and_nothing_else)
{
    struct pair pair = pair_open(NULL, NULL);
    struct node *third = node_open(NULL);
    op_t any = start_recv(pair.a, WEFT_ANY_PEER, NULL, 0, 9, WEFT_TAGGED);
    op_t directed = start_recv(pair.a, pair.to_b, NULL, 0, 8, WEFT_TAGGED);
    op_t send = start_send(pair.a, pair.to_b, test_alloc(MIB), MIB, 1, WEFT_TAGGED | WEFT_DELIVERY);
    await_arrival(pair.b, 1);

    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    await_status(pair.a, directed, WEFT_ERR_CANCELED);
    await_status(pair.a, send, WEFT_ERR_CANCELED);
    start_send(third, node_connect(third, pair.a), NULL, 0, 9, WEFT_TAGGED | WEFT_INJECT);
    await_ok(pair.a, any);
}

TEST(peers, a_removed_handle_is_refused_and_never_reused)
{
    struct pair pair = pair_open(NULL, NULL);
    require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
    require(node_connect(pair.a, node_open(NULL)) != pair.to_b);
    require_status(weft_send(pair.a->ep, pair.to_b, NULL, 0, 0, 0, 0, NULL), WEFT_ERR_INVALID);
    require_status(weft_recv(pair.a->ep, pair.to_b, NULL, 0, 0, 0, 0, NULL), WEFT_ERR_INVALID);
    require_status(weft_peer_remove(pair.a->ep, pair.to_b), WEFT_ERR_INVALID);
    require_quiet(&pair);
}

TEST(peers, removed_peers_can_meet_again_at_no_lasting_cost)
{
    struct pair pair = pair_open(NULL, NULL);
    size_t descriptors = 0;
    for (int round = 0; round < 10; round++) {
        test_case("round %d", round);
        exchange(&pair, 100000);
        settle();
        require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
        require_ok(weft_peer_remove(pair.b->ep, pair.to_a));
        settle();
        if (round == 0)
            descriptors = descriptor_count();
        pair.to_b = node_connect(pair.a, pair.b);
        pair.to_a = node_connect(pair.b, pair.a);
    }
    pump_until(descriptor_count() <= descriptors);
}

TEST(peers, endpoints_of_one_context_talk_to_each_other)
{
    struct node *a = node_open(NULL), *b = node_open_beside(a);
    struct pair pair = {a, b, node_connect(a, b), node_connect(b, a)};
    exchange(&pair, 8);
    exchange(&pair, 2 * MIB);
}

static void echo(struct child *parent, void *unused)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(parent, node);
    void *buffer = test_alloc(4 * MIB);
    for (size_t length = 1; length;) {
        length = await_ok(node, start_recv(node, peer, buffer, 4 * MIB, 0, 0)).length;
        await_ok(node, start_send(node, peer, buffer, length, 0, WEFT_DELIVERY));
    }
    child_barrier(parent);
}

TEST(peers, another_process_echoes_every_size)
{
    if (test_hardware_is("hw_sim"))
        cr_skip_test("a simulated world is one process");
    struct child child = child_start(echo, NULL);
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(&child, node);
    for (size_t length = 4 * MIB - 1;; length /= 5) {
        void *back = test_alloc(length);
        op_t recv = start_recv(node, peer, back, length, 0, 0);
        await_ok(node, start_send(node, peer, pattern_alloc(length, length), length, 0, 0));
        require_eq(await_ok(node, recv).length, length);
        require_pattern(back, length, length);
        if (length == 0)
            break;
    }
    child_barrier(&child);
    child_join(&child);
}
