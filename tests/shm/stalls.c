/* Many peers whose rings are full. Nothing outside the core shows how often it asks for room, so
 * this counts in the core's own record of each peer. */
#include "harness.h"
#include "peer/peer.h"

SUITE(stalls);

#define PEERS 32
#define MESSAGES 40
#define LENGTH (30 * KIB)

static void *(*real_reserve)(struct weft_link *link, size_t length);
static unsigned reservations;

static void *counted_reserve(struct weft_link *link, size_t length)
{
    reservations++;
    return real_reserve(link, length);
}

static struct node *stall(struct node *sender, const void *source)
{
    static struct weft_hardware counting;
    struct node *node = node_open_beside(sender);
    struct pair pair = {sender, node, node_connect(sender, node), node_connect(node, sender)};

    pair_greet(&pair);
    node->paused = true;
    for (int i = 0; i < MESSAGES; i++)
        require_ok(weft_send(sender->ep, pair.to_b, source, LENGTH, 0, 0, 0, NULL));

    struct peer *peer = peer_find((struct station *)sender->ep, pair.to_b);

    counting = *peer->hardware;
    real_reserve = counting.reserve;
    counting.reserve = counted_reserve;
    counting.send_gather = NULL;
    peer->hardware = &counting;
    return node;
}

TEST(stalls, progress_asks_few_full_peers_for_room_and_forgets_none)
{
    struct node *sender = node_open(NULL), *nodes[PEERS];
    void *source = test_alloc(LENGTH), *target = test_alloc(LENGTH);
    unsigned fewest = PEERS;

    for (int i = 0; i < PEERS; i++)
        nodes[i] = stall(sender, source);
    for (int i = 0; i < 2000; i++) {
        reservations = 0;
        weft_ep_progress(sender->ep);
        fewest = reservations < fewest ? reservations : fewest;
    }
    require(fewest > 0 && fewest <= PEERS / 4, "%u", fewest);

    for (int i = PEERS - 1; i >= 0; i--) {
        size_t wanted = nodes[i]->completion_count + MESSAGES;

        nodes[i]->paused = false;
        for (int j = 0; j < MESSAGES; j++)
            require_ok(weft_recv(nodes[i]->ep, WEFT_ANY_PEER, target, LENGTH, 0, 0, 0, NULL));
        pump_until(nodes[i]->completion_count == wanted);
    }
}
