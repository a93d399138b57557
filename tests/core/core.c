/* Corners of the core that no kind of hardware changes. */
#include "harness.h"
#include <weft/hardware.h>

SUITE(core);

/* The key 00..0f and the messages 00..(n-1), from the SipHash paper and its reference vectors. */
TEST(core, the_secret_hash_is_siphash)
{
    uint8_t counting[WEFT_SECRET_SIZE];

    for (size_t i = 0; i < sizeof(counting); i++)
        counting[i] = (uint8_t)i;
    require_eq(weft_secret_hash(counting, counting, 15), 0xa129ca6149be45e5U);
    require_eq(weft_secret_hash(counting, NULL, 0), 0x726fdb47dd0e0e31U);
}

TEST(core, an_endpoint_can_sleep_after_its_only_busy_peer_is_freed)
{
    struct node *a = node_open(NULL), *b = node_open(NULL);
    weft_peer_t peer = node_connect(a, b);
    char byte;

    node_close(b);
    require_ok(weft_recv(a->ep, peer, &byte, 1, 0, 0, 0, &byte));
    await_status(a, &byte, WEFT_ERR_UNREACHABLE);
    require_ok(weft_peer_remove(a->ep, peer));
    require_eq(weft_ep_stats(a->ep)->peers, 0);
    weft_ep_progress(a->ep);
    require_ok(weft_ep_arm(a->ep));
}

TEST(core, the_counters_keep_which_hardware_reached_a_peer_that_has_gone)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    node_close(pair.b);
    await_kind(pair.a, WEFT_EVENT);
    require_eq(weft_ep_stats(pair.a->ep)->hardware[0].peers, 0);
    require_eq(weft_ep_stats(pair.a->ep)->hardware[0].reached, 1);
}
