/* Going to sleep for packets or for room, and being woken. */
#include "support.h"

#include <poll.h>

SUITE(sleeping);

#define ENOUGH_TO_POLL 600

static size_t rings_marked_polling(void)
{
    struct shared rings = shared_rings();
    size_t count = 0;

    for (size_t i = 0; i < rings.count; i++)
        count += ((struct ring_header *)rings.start[i])->packets.state == BELL_POLLING;
    return count / 2;
}

static bool is_woken(struct node *node, int timeout_ms)
{
    return poll(&(struct pollfd){weft_ep_fd(node->ep), POLLIN}, 1, timeout_ms) > 0;
}

static void fall_asleep(struct node *node)
{
    pump_until(weft_ep_arm(node->ep) == WEFT_OK && !is_woken(node, 0));
    node->paused = true;
}

static void keep_busy(const struct pair *pair)
{
    for (int i = 0; i < ENOUGH_TO_POLL; i++)
        exchange(pair, 8);
}

static void require_a_packet_wakes(const struct pair *pair)
{
    fall_asleep(pair->b);
    require_eq(rings_marked_polling(), 0);
    send_pattern(pair->a, pair->to_b, 8, 1);
    require(is_woken(pair->b, 0));
    pair->b->paused = false;
    recv_pattern(pair->b, pair->to_a, 8, 1);
}

TEST(sleeping, a_busy_consumer_is_marked_as_polling_until_it_sleeps)
{
    struct pair pair = pair_open(NULL, NULL);

    for (int round = 0; round < 3; round++) {
        keep_busy(&pair);
        require_eq(rings_marked_polling(), 1);
        require_a_packet_wakes(&pair);
    }
}

TEST(sleeping, without_membarrier_at_the_producer_it_never_is)
{
    struct node *consumer = node_open(NULL);

    forbid(SYS_membarrier);
    struct node *producer = node_open(NULL);
    struct pair pair = {producer, consumer, node_connect(producer, consumer), WEFT_ANY_PEER};
    keep_busy(&pair);
    require_eq(rings_marked_polling(), 0);
    require_a_packet_wakes(&pair);
}

TEST(sleeping, membarrier_may_be_forbidden_later)
{
    struct pair pair = pair_open(NULL, NULL);

    keep_busy(&pair);
    forbid(SYS_membarrier);
    require_a_packet_wakes(&pair);
    keep_busy(&pair);
    require_eq(rings_marked_polling(), 0);
}

static void require_room_wakes(const char *const *settings)
{
    struct pair pair = pair_open(settings, settings);
    void *source = test_alloc(KIB);

    pair_greet(&pair);
    pair.b->paused = true;
    for (int i = 0; i < 400; i++)
        start_send(pair.a, pair.to_b, source, KIB, 0, 0);
    fall_asleep(pair.a);
    require(untaken(pair.a) < 400);
    weft_ep_progress(pair.b->ep);
    require(is_woken(pair.a, 0));
    pair.a->paused = pair.b->paused = false;
    pump_until(untaken(pair.a) == 400);
    pair_close(&pair);
}

TEST(sleeping, room_wakes_a_producer)
{
    require_room_wakes(NULL);
    require_room_wakes(SETTINGS(BY_SOCKET));
}

TEST(sleeping, a_packet_wakes_through_a_socket_too)
{
    struct pair pair = pair_open(SETTINGS(BY_SOCKET), NULL);

    keep_busy(&pair);
    require_a_packet_wakes(&pair);
}

/* Bursts long enough to count as polling and to fill the ring, then a sleep on each side. */
static void trade_bursts(struct node *node, weft_peer_t peer, bool first)
{
    char bytes[100] = {0};
    unsigned seed = 1;

    for (int round = 0; round < 1000; round++) {
        size_t count = round % 5 ? 1 : 1 + rand_r(&seed) % ENOUGH_TO_POLL;
        size_t wanted = node->completion_count + count;

        for (size_t i = 0; i < count; i++)
            if (round % 2 == first)
                require_ok(weft_send(node->ep, peer, bytes, sizeof(bytes), 0, 0, 0, NULL));
            else
                require_ok(weft_recv(node->ep, peer, bytes, sizeof(bytes), 0, 0, 0, NULL));
        while (node->completion_count < wanted)
            require(weft_ep_wait(node->ep, PATIENCE_MS) > 0, "a wake-up was lost");
    }
    for (size_t i = 0; i < node->completion_count; i++)
        require(node->completions[i].status == WEFT_OK || node->completions[i].kind == WEFT_EVENT);
}

#define RESTLESS SETTINGS("wait.spin=0us", "hw_shm.growth_budget=0")

static void trade_with_parent(struct child *parent, void *arg)
{
    struct node *node = node_open(RESTLESS);

    trade_bursts(node, child_connect(parent, node), false);
    child_barrier(parent);
}

TEST(sleeping, two_processes_that_sleep_at_every_chance_never_stall)
{
    struct child child = child_start(trade_with_parent, NULL);
    struct node *node = node_open(RESTLESS);

    trade_bursts(node, child_connect(&child, node), true);
    child_barrier(&child);
    child_join(&child);
}
