/* Peers that leave and come back, and what a server keeps of them. */
#include "../suite/suite.h"

#include <malloc.h>

SUITE(returning);

TEST(returning, a_restarted_peer_starts_afresh_with_its_new_configuration)
{
    struct pair old = pair_open(NULL, NULL);
    struct pair reversed = {old.b, old.a, old.to_a, old.to_b};

    exchange(&old, 4 * MIB);
    exchange(&reversed, 8);
    old.a->paused = true;
    require_ok(weft_send(old.b->ep, old.to_a, "late", 4, 7, 0, WEFT_TAGGED | WEFT_INJECT, NULL));
    node_close(old.b);

    struct node *reborn = node_open(SETTINGS("weft.protocols=proto_eager,proto_longcts"));
    struct pair new = {old.a, reborn, node_connect(old.a, reborn), node_connect(reborn, old.a)};
    char word[4];
    require(new.to_b != old.to_b);
    op_t recv = start_recv(old.a, new.to_b, word, sizeof(word), 7, WEFT_TAGGED);
    old.a->paused = false;
    await_ok(reborn, start_send(reborn, new.to_a, "anew", 4, 7, WEFT_TAGGED));
    await_ok(old.a, recv);
    require(memcmp(word, "anew", 4) == 0);

    uint64_t streamed = route_count(old.a, "longcts");
    exchange(&new, 4 * MIB);
    require_eq(route_count(old.a, "longcts"), streamed + 1);
}

TEST(returning, a_peer_that_was_removed_can_call_again)
{
    struct pair pair = pair_open(NULL, NULL);

    for (int round = 0; round < 5; round++) {
        test_case("round %d", round);
        pair_greet(&pair);
        op_t waiting = start_recv(pair.b, pair.to_a, NULL, 0, 0, 0);
        require_ok(weft_peer_remove(pair.b->ep, pair.to_a));
        await_status(pair.b, waiting, WEFT_ERR_CANCELED);

        await_ok(pair.a, start_send(pair.a, pair.to_b, NULL, 0, 0, 0));
        weft_peer_t caller =
            await_ok(pair.b, start_recv(pair.b, WEFT_ANY_PEER, NULL, 0, 0, 0)).peer;
        require(caller != pair.to_a);
        pair.to_a = node_connect(pair.b, pair.a);
    }
}

TEST(returning, removing_and_inserting_at_once_loses_no_later_message)
{
    struct pair pair = pair_open(NULL, NULL);
    uint64_t got;

    for (uint64_t round = 0; round < 20; round++) {
        test_case("round %d", (int)round);
        op_t recv = start_recv(pair.b, WEFT_ANY_PEER, &got, sizeof(got), 0, 0);
        await_ok(pair.a, start_send(pair.a, pair.to_b, &round, sizeof(round), 0, WEFT_DELIVERY));
        await_ok(pair.b, recv);
        require_eq(got, round);
        require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
        pair.to_b = node_connect(pair.a, pair.b);
    }
}

/* ---- A long-lived server ---- */

/* Clients come in waves as large as the warm-up: tables keep the size of the largest crowd. */
enum {
    WARM_UP = 100,
    VISITS = 400,
    REQUEST = 200000
};

static void visit_again_and_again(struct child *server, void *unused)
{
    struct node *owner = node_open(NULL);
    void *request = test_alloc(REQUEST);
    struct weft_address address;
    weft_peer_t peer;

    child_hear(server, &address, sizeof(address));
    for (int visit = 0; visit < WARM_UP + VISITS; visit++) {
        struct node *node = node_open_beside(owner);
        require_ok(weft_peer_insert(node->ep, &address, NULL, &peer));
        start_send(node, peer, request, REQUEST, 0, WEFT_DELIVERY);
        while (!untaken(node))
            weft_ep_wait(node->ep, PATIENCE_MS);
        require_ok(await_next(node).status);
        node_close(node);
        if ((visit + 1) % WARM_UP == 0 && visit < VISITS)
            child_barrier(server);
    }
}

/* The harness's own sink keeps every completion, which would count as growth. */
struct server {
    struct weft_ep *ep;
    void *request;
    int served;
};

static void count_request(void *arg, const struct weft_completion *completion)
{
    struct server *server = arg;
    server->served += completion->kind == WEFT_RECV && completion->status == WEFT_OK;
}

/* Clients are never inserted and never removed: they just come and go. */
static void serve(struct server *server, int total)
{
    while (server->served < total) {
        require_ok(weft_recv(server->ep, WEFT_ANY_PEER, server->request, REQUEST, 0, 0, 0, NULL));
        for (int before = server->served; server->served == before;)
            require(weft_ep_wait(server->ep, PATIENCE_MS) > 0);
    }
    pump_until((weft_ep_wait(server->ep, 5), weft_ep_stats(server->ep)->peers == 0));
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static size_t mapping_count(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    size_t count = 0;

    require(maps);
    for (int c; (c = fgetc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

TEST(returning, a_server_stays_level)
{
    struct child clients = child_start(visit_again_and_again, NULL);
    struct server server = {.request = test_alloc(REQUEST)};
    struct weft_ep_attr attr = {sizeof(attr), count_request, &server};
    struct weft_address address;

    require_ok(
        weft_ep_open(node_open(SETTINGS("peer.probe_interval=20ms"))->context, &attr, &server.ep));
    weft_ep_address(server.ep, &address);
    child_tell(&clients, &address, sizeof(address));
    serve(&server, WARM_UP);
    size_t descriptors = descriptor_count(), mappings = mapping_count(), heap = heap_in_use();

    while (server.served < WARM_UP + VISITS) {
        child_barrier(&clients);
        serve(&server, server.served + WARM_UP);
    }
    pump_until((weft_ep_wait(server.ep, 5), descriptor_count() <= descriptors));
    /* A sanitizer has its own allocator, and its own check for leaks. */
    if (!under_sanitizer()) {
        pump_until((weft_ep_wait(server.ep, 5), heap_in_use() < heap + VISITS * 16));
        require(mapping_count() <= mappings + 4);
    }
    require_ok(weft_ep_close(server.ep));
    child_join(&clients);
}
