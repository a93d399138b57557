/* Each reason that `weft stat` gives for something that has not ended. */
#include "rig.h"

SUITE(pending);

static bool awaits(struct node *node, uint32_t kind, enum weft_obstacle obstacle)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);

    for (uint32_t i = 0; i < stats->pending_count; i++) {
        if (stats->pending[i].kind == kind && stats->pending[i].obstacle == obstacle)
            return true;
    }
    return false;
}

TEST(pending, a_receive_awaits_a_message_which_awaits_a_receive)
{
    struct pair pair = friends(NULL, NULL);

    post_recv(pair.a, pair.to_b, 8);
    post_send(pair.a, pair.to_b, 8, 1, WEFT_DELIVERY);
    run_for(MS);
    require(awaits(pair.a, WEFT_RECV, WEFT_AWAITS_MESSAGE));
    require(awaits(pair.b, WEFT_SEND, WEFT_AWAITS_RECEIVE));
    require(awaits(pair.a, WEFT_SEND, WEFT_AWAITS_PEER));
}

TEST(pending, a_long_send_awaits_the_handshake)
{
    struct pair pair = strangers(NULL, NULL);

    pair.b->paused = true;
    post_send(pair.a, pair.to_b, MIB, 1, 0);
    run_for(MS);
    require(awaits(pair.a, WEFT_SEND, WEFT_AWAITS_HANDSHAKE));
}

TEST(pending, a_send_awaits_a_link_after_a_break)
{
    struct pair pair =
        friends(SETTINGS("hw_sim.loses_packets=yes"), SETTINGS("hw_sim.loses_packets=yes"));

    require_ok(weft_peer_break_link(pair.a->ep, pair.to_b));
    post_send(pair.a, pair.to_b, 8, 1, 0);
    require(awaits(pair.a, WEFT_SEND, WEFT_AWAITS_LINK));
}

TEST(pending, a_write_awaits_the_hardware_and_what_follows_awaits_the_write)
{
    struct pair pair = friends(NULL, NULL);

    post_write(pair.a, pair.to_b, target_open(pair.b, KIB, READ_WRITE).range, 1, 0);
    post_flush(pair.a, pair.to_b);
    post_send(pair.a, pair.to_b, 8, 1, WEFT_FENCE);
    require(awaits(pair.a, WEFT_WRITE, WEFT_AWAITS_HARDWARE));
    require(awaits(pair.a, WEFT_FLUSH, WEFT_AWAITS_OTHERS));
    require(awaits(pair.a, WEFT_SEND, WEFT_AWAITS_OTHERS));
}

TEST(pending, a_send_awaits_room_on_a_full_link)
{
    struct pair pair = friends(SETTINGS("hw_sim.queue_depth=2"), NULL);

    for (int i = 0; i < 4; i++)
        post_send(pair.a, pair.to_b, 8, 1, 0);
    require(awaits(pair.a, WEFT_SEND, WEFT_AWAITS_ROOM));
    require(!awaits(pair.a, WEFT_SEND, WEFT_AWAITS_CREDIT));
}

TEST(pending, a_flood_awaits_credit)
{
    struct pair pair = friends(SETTINGS("hw_sim.instant=yes", "hw_sim.queue_depth=10000"), NULL);

    pair.b->paused = true;
    for (int i = 0; i < 100; i++)
        post_send(pair.a, pair.to_b, 60 * KIB, 1, 0);
    run_for(MS);
    require(awaits(pair.a, WEFT_SEND, WEFT_AWAITS_CREDIT));
}
