/* Random floods from many senders into a receiver with tiny limits, while any of them may stop
 * calling for seconds. Nothing deadlocks, and a receiver that needs no overdraft stays in bounds.
 */
#include "rig.h"
#include <stdlib.h>

#define MAX_SENDERS 10
#define LONGEST (20 * KIB)
#define FLOOD_TAG 1
#define BARRIER_TAG 2

SUITE(floods);

struct sender {
    struct node *node;
    weft_peer_t to_receiver;
    uint64_t count, sent, received;
    uint64_t *numbers; /* each message starts at its own number */
};

struct flood {
    unsigned seed;
    struct node *receiver;
    struct sender senders[MAX_SENDERS];
    unsigned sender_count;
    uint64_t bound;
};

static unsigned below(struct flood *flood, unsigned bound)
{
    return (unsigned)rand_r(&flood->seed) % bound;
}

static void send_some(struct flood *flood, struct sender *sender)
{
    static const uint32_t flags[] = {
        0, 0, WEFT_MORE, WEFT_ARRIVAL, WEFT_HANDOVER, WEFT_INJECT, WEFT_INJECT | WEFT_NOW};

    for (unsigned left = below(flood, 200); left && sender->sent <= sender->count; left--) {
        uint32_t flag = flags[below(flood, COUNT(flags))];
        size_t length =
            8 + below(flood, (flag & WEFT_INJECT) || below(flood, 8) ? 1000 : LONGEST - 8);
        int status = weft_send(
            sender->node->ep, sender->to_receiver, &sender->numbers[sender->sent], length,
            sender->sent < sender->count ? FLOOD_TAG : BARRIER_TAG, 0, WEFT_TAGGED | flag, NULL);

        if (status == WEFT_ERR_AGAIN)
            return;
        require_ok(status);
        sender->sent++;
    }
}

static void take_turn(struct flood *flood)
{
    struct sender *sender = &flood->senders[below(flood, flood->sender_count)];
    struct node *other = below(flood, 4) ? sender->node : flood->receiver;

    if (below(flood, other->paused ? 10 : 200) == 0) {
        sim->advance(world, other->paused ? 3 * SECOND : 0);
        other->paused = !other->paused;
    }
    if (!sender->node->paused)
        send_some(flood, sender);
    pump();
    require(weft_ep_stats(flood->receiver->ep)->waiting_bytes <= flood->bound);
}

static void receive_one(struct flood *flood, uint64_t tag)
{
    static uint64_t message[LONGEST / 8];

    require_ok(weft_recv(flood->receiver->ep, WEFT_ANY_PEER, message, sizeof(message), tag, 0,
                         WEFT_TAGGED, message));
    for (unsigned turns = 0; !untaken(flood->receiver); take_turn(flood))
        require(++turns < 100000, "the flood is stuck");

    struct sender *sender = await_ok(flood->receiver, message).peer_context;

    require_eq(message[0], tag == BARRIER_TAG ? sender->count : sender->received++);
}

static void run_flood(unsigned seed)
{
    struct flood flood = {seed};
    bool barrier_first = seed % 2;
    const char *reorder = seed % 3 ? "hw_sim.reorder=0us" : "hw_sim.reorder=20us";
    uint64_t total = 0;

    flood.sender_count = 2 + below(&flood, MAX_SENDERS - 1);
    /* Each may have its first credit on the way, and one message beyond it. */
    flood.bound = barrier_first ? UINT64_MAX : 48 * KIB + flood.sender_count * 192 * KIB;
    flood.receiver = sim_open(SETTINGS(reorder, "memory.max_unexpected=16K",
                                       barrier_first ? NULL : "memory.max_overdraft=0"));
    for (struct sender *sender = flood.senders; sender < flood.senders + flood.sender_count;
         sender++) {
        weft_peer_t handle;

        sender->node = sim_open(SETTINGS(reorder));
        sender->to_receiver = node_connect(sender->node, flood.receiver);
        total += sender->count = below(&flood, 1000);
        sender->numbers = test_alloc(8 * sender->count + LONGEST);
        for (uint64_t i = 0; i <= sender->count; i++)
            sender->numbers[i] = i;
        require_ok(weft_peer_insert(flood.receiver->ep, &sender->node->address, sender, &handle));
    }
    for (unsigned i = 0; i < 300; i++)
        take_turn(&flood);
    for (uint64_t i = 0; i < total + flood.sender_count; i++)
        receive_one(&flood, (barrier_first ? i < flood.sender_count : i >= total) ? BARRIER_TAG
                                                                                  : FLOOD_TAG);
    for (unsigned i = 0; i < flood.sender_count; i++)
        flood.senders[i].node->paused = flood.receiver->paused = false;
    run_for(10 * MS);
    for (unsigned i = 0; i < flood.sender_count; i++)
        node_close(flood.senders[i].node);
    node_close(flood.receiver);
}

TEST(floods, every_message_arrives_in_order_whether_or_not_a_barrier_is_taken_first)
{
    const char *count = getenv("FLOOD_COUNT");

    for (unsigned seed = 0; seed < (count ? strtoul(count, NULL, 0) : 24); seed++) {
        test_case("seed %u", seed);
        run_flood(seed);
    }
}
