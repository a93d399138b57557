/* One endpoint with a neighbour on shared memory and a distant peer behind TCP. */
#include "../suite/suite.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

SUITE(mixed);

#define BOTH "weft.hardware=hw_shm,hw_tcp"

enum {
    NEAR,
    FAR,
    SPOKES
};

struct hub {
    struct node *node;
    struct child children[SPOKES];
    weft_peer_t peers[SPOKES];
};

static struct hub hub_open(void (*spoke)(struct child *parent, void *hardware))
{
    struct hub hub = {
        .children = {child_start(spoke, BOTH), child_start(spoke, "weft.hardware=hw_tcp")}};
    hub.node = node_open(SETTINGS(BOTH));
    for (int i = 0; i < SPOKES; i++)
        hub.peers[i] = child_connect(&hub.children[i], hub.node);
    return hub;
}

static void hub_close(struct hub *hub)
{
    require_text(weft_peer_hardware(hub->node->ep, hub->peers[NEAR]), "hw_shm");
    require_text(weft_peer_hardware(hub->node->ep, hub->peers[FAR]), "hw_tcp");
    for (int i = 0; i < SPOKES; i++) {
        child_barrier(&hub->children[i]);
        child_join(&hub->children[i]);
    }
}

/* ---- Receives from any source ---- */

enum {
    MESSAGES = 60,
    LONGEST = 2 << 20
};

static size_t length_of(uint64_t number)
{
    return LONGEST >> (number * 7 % 22);
}

static void send_all_sizes(struct child *parent, void *hardware)
{
    struct node *node = node_open(SETTINGS(hardware));
    weft_peer_t hub = child_connect(parent, node);

    for (uint64_t i = 0; i < MESSAGES; i++)
        start_send(node, hub, pattern_alloc(length_of(i), i), length_of(i), i, WEFT_TAGGED);
    for (int i = 0; i < MESSAGES; i++)
        require_ok(await_next(node).status);
    child_barrier(parent);
}

TEST(mixed, any_source_receives_take_both_in_their_own_order)
{
    struct hub hub = hub_open(send_all_sizes);
    uint64_t next[SPOKES] = {0};
    void *buffer = test_alloc(LONGEST);

    for (int i = 0; i < SPOKES * MESSAGES; i++) {
        require_ok(weft_recv(hub.node->ep, WEFT_ANY_PEER, buffer, LONGEST, 0, UINT64_MAX,
                             WEFT_TAGGED, buffer));
        struct weft_completion got = await_ok(hub.node, buffer);
        require_eq(got.tag, next[got.peer == hub.peers[FAR]]++);
        require_eq(got.length, length_of(got.tag));
        require_pattern(buffer, got.length, got.tag);
    }
    require(next[NEAR] == MESSAGES && next[FAR] == MESSAGES);
    hub_close(&hub);
}

/* ---- A shared counter ---- */

enum {
    DRAWS = 300
};

/* Takes numbers from the counter, all at once. */
static void draw(struct node *node, weft_peer_t owner, struct weft_remote counter,
                 uint64_t drawn[DRAWS])
{
    const uint64_t one = 1;

    for (int i = 0; i < DRAWS; i++)
        start(node, (struct weft_request){.kind = WEFT_ATOMIC,
                                          .peer = owner,
                                          IOV(&one, sizeof(one)),
                                          REMOTE(counter),
                                          .datatype = WEFT_UINT64,
                                          .atomic_op = WEFT_ATOMIC_SUM,
                                          .result = &drawn[i]});
    for (int i = 0; i < DRAWS; i++)
        require_ok(await_next(node).status);
}

static void draw_from_hub(struct child *parent, void *hardware)
{
    struct node *node = node_open(SETTINGS(hardware));
    weft_peer_t hub = child_connect(parent, node);
    struct weft_remote counter;
    uint64_t drawn[DRAWS];

    child_hear(parent, &counter, sizeof(counter));
    draw(node, hub, counter, drawn);
    child_tell(parent, drawn, sizeof(drawn));
    child_barrier(parent);
}

TEST(mixed, a_shared_counter_gives_out_each_number_once)
{
    enum {
        TOTAL = (SPOKES + 1) * DRAWS
    };
    struct hub hub = hub_open(draw_from_hub);
    struct window counter = window_open(hub.node, sizeof(uint64_t), READ_WRITE);
    uint64_t drawn[SPOKES + 1][DRAWS];
    bool seen[TOTAL] = {false};

    for (int i = 0; i < SPOKES; i++)
        child_tell(&hub.children[i], &counter.whole, sizeof(counter.whole));
    draw(hub.node, node_connect(hub.node, hub.node), counter.whole, drawn[SPOKES]);
    for (int i = 0; i < SPOKES; i++)
        child_hear(&hub.children[i], drawn[i], sizeof(drawn[i]));

    require_eq(*(uint64_t *)counter.bytes, TOTAL);
    for (int i = 0; i < TOTAL; i++) {
        uint64_t number = drawn[i / DRAWS][i % DRAWS];
        require(number < TOTAL && !seen[number]);
        seen[number] = true;
    }
    hub_close(&hub);
}

/* ---- Sleeping on both ---- */

enum {
    ROUNDS = 400
};

static void sleep_in_weft(struct node *node)
{
    require(weft_ep_wait(node->ep, PATIENCE_MS) > 0, "a wake-up was lost");
}

static void sleep_on_descriptor(struct node *node)
{
    if (weft_ep_progress(node->ep) > 0 || weft_ep_arm(node->ep) == WEFT_ERR_AGAIN)
        return;
    struct pollfd wanted = {weft_ep_fd(node->ep), POLLIN};
    require(poll(&wanted, 1, PATIENCE_MS) == 1, "a wake-up was lost");
}

static void block_for(struct node *node, op_t op, void (*sleep)(struct node *node))
{
    while (!untaken(node))
        sleep(node);
    await_ok(node, op);
}

/* From no gap to several times the spell for which a waiter spins. */
static void dawdle(unsigned *seed)
{
    unsigned gap_us = (unsigned)rand_r(seed) % 300;
    if (gap_us > 100)
        usleep(gap_us - 100);
}

static void echo_after_gaps(struct child *parent, void *hardware)
{
    struct node *node = node_open(SETTINGS(hardware));
    weft_peer_t hub = child_connect(parent, node);
    unsigned seed = 1;
    uint64_t word;

    for (int round = 0; round < ROUNDS; round++) {
        block_for(node, start_recv(node, hub, &word, sizeof(word), 0, 0), sleep_in_weft);
        dawdle(&seed);
        block_for(node, start_send(node, hub, &word, sizeof(word), 0, 0), sleep_in_weft);
    }
    while (poll(&(struct pollfd){parent->fd, POLLIN}, 1, 0) == 0)
        weft_ep_wait(node->ep, 20);
    child_barrier(parent);
}

static void check_round_trips(void (*sleep)(struct node *node))
{
    struct hub hub = hub_open(echo_after_gaps);
    struct node *node = hub.node;
    unsigned seed = 2;

    for (uint64_t trip = 0, echo; trip < SPOKES * ROUNDS; trip++) {
        weft_peer_t peer = hub.peers[trip % SPOKES];
        dawdle(&seed);
        block_for(node, start_send(node, peer, &trip, sizeof(trip), 0, 0), sleep);
        block_for(node, start_recv(node, WEFT_ANY_PEER, &echo, sizeof(echo), 0, 0), sleep);
        require_eq(echo, trip);
    }
    clock_t before = clock();
    require_eq(weft_ep_wait(node->ep, 500), 0);
    require(clock() - before < CLOCKS_PER_SEC / 20, "it does not sleep when idle");
    hub_close(&hub);
}

TEST(mixed, one_blocking_call_covers_both)
{
    check_round_trips(sleep_in_weft);
}

TEST(mixed, one_descriptor_covers_both)
{
    check_round_trips(sleep_on_descriptor);
}
