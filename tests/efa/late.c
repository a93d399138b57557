/* One side stops calling: what was sent still arrives, and nothing is lost meanwhile. */
#include <string.h>

#include "host.h"

#define SHALLOW "hw_efa.receive_depth=16"

SUITE(late);

static void require_numbers(const struct pair *pair, uint32_t count)
{
    for (uint32_t i = 0, got; i < count; i++) {
        require_ok(weft_recv(pair->b->ep, pair->to_a, &got, sizeof(got), 0, 0, 0, &got));
        await_ok(pair->b, &got);
        require_eq(got, i);
    }
}

TEST(late, a_receiver_gets_more_than_its_buffers_from_a_sender_that_has_stopped_calling)
{
    static const uint32_t flags[] = {WEFT_INJECT | WEFT_NOW, WEFT_INJECT, 0};
    uint32_t sent[40];

    for (size_t i = 0; i < COUNT(flags); i++) {
        struct pair pair = hosts_open("", "", NULL, SETTINGS(SHALLOW)).pair;

        pair_greet(&pair);
        settle();
        pair.a->paused = pair.b->paused = true;
        for (uint32_t n = 0; n < COUNT(sent); n++) {
            sent[n] = n;
            require_ok(weft_send(pair.a->ep, pair.to_b, &sent[n], sizeof(n), 0, 0, flags[i], NULL));
        }
        settle();
        pair.b->paused = false;
        require_numbers(&pair, COUNT(sent));
    }
}

TEST(late, a_send_waits_for_the_next_only_when_it_says_that_one_follows)
{
    struct pair pair = hosts_open("", "", NULL, NULL).pair;
    static const uint32_t sent[] = {0, 1};

    pair_greet(&pair);
    settle();
    pair.a->paused = true;
    require_ok(weft_send(pair.a->ep, pair.to_b, &sent[0], 4, 0, 0, WEFT_MORE, NULL));
    settle();
    require_eq(weft_ep_stats(pair.b->ep)->waiting_messages, 0);
    require_ok(weft_send(pair.a->ep, pair.to_b, &sent[1], 4, 0, 0, 0, NULL));
    require_numbers(&pair, COUNT(sent));
}

static weft_peer_t stuff_a_late_peer(struct node *node, void *context)
{
    struct pair pair = {node, node_on(plug(""), SETTINGS(SHALLOW, "hw_efa.send_depth=16"))};

    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    pair_greet(&pair);
    pair.b->paused = true;
    for (int i = 0; i < 60; i++)
        require_ok(weft_send(node->ep, pair.to_b, "", 1, 0, 0, 0, i == 20 ? context : NULL));
    return pair.to_b;
}

TEST(late, receivers_hold_up_no_other)
{
    struct hosts hosts = hosts_open("", "", SETTINGS("hw_efa.send_depth=64"), NULL);

    for (int late = 0; late < 12; late++)
        stuff_a_late_peer(hosts.pair.a, NULL);
    exchange(&hosts.pair, 100000);
}

TEST(late, removing_a_receiver_ends_the_sends_that_the_device_keeps_offering_it)
{
    struct node *node = node_on(plug(""), NULL);
    weft_peer_t peer = stuff_a_late_peer(node, node);

    settle();
    require_ok(weft_peer_remove(node->ep, peer));
    require_status(await(node, node).status, WEFT_ERR_CANCELED);
}

#define WRITES 200

/* More than the completion queue holds, and then a message. */
static struct pair flood_an_idle_target(const char *const *settings)
{
    struct pair pair = hosts_open("", "max_cqe=64", settings, settings).pair;
    static uint32_t word, first;
    struct weft_region *region;

    pair_greet(&pair);
    require_ok(weft_region_open(pair.b->context, &word, 4, WEFT_REMOTE_WRITABLE, &region));
    pair.b->paused = true;
    for (uint32_t i = 0; i < WRITES; i++)
        require_ok(weft_post(
            pair.a->ep,
            &(struct weft_request){
                sizeof(struct weft_request), WEFT_WRITE, .flags = WEFT_DATA, .peer = pair.to_b,
                .iov = &(struct iovec){&first, 4}, .iov_count = 1, .data = i,
                .remote = &(struct weft_remote){(uintptr_t)&word, 4, weft_region_key(region)},
                .remote_count = 1}));
    require_ok(weft_send(pair.a->ep, pair.to_b, &first, 4, 0, 0, 0, NULL));
    settle();
    pair.b->paused = false;
    return pair;
}

static void require_nothing_lost(struct pair pair)
{
    bool seen[WRITES] = {0};

    require_numbers(&pair, 1);
    for (int i = 0; i < WRITES; i++) {
        uint64_t data = await_kind(pair.b, WEFT_REMOTE_WRITE).data;

        require(data < WRITES && !seen[data]);
        seen[data] = true;
    }
    require_eq(route_count(pair.a, "write_direct"), WRITES);
}

TEST(late, a_target_loses_no_write_with_data_and_no_message_behind_them)
{
    require_nothing_lost(flood_an_idle_target(NULL));
    require_nothing_lost(flood_an_idle_target(SETTINGS(UNSOLICITED)));
    require_nothing_lost(flood_an_idle_target(SETTINGS(NO_SESSIONS)));
}

TEST(late, both_sides_are_told_when_unsolicited_writes_overflow_a_target)
{
    struct pair pair = flood_an_idle_target(SETTINGS(NO_SESSIONS, UNSOLICITED));
    char got;

    require_ok(weft_recv(pair.a->ep, pair.to_b, &got, 1, 0, 0, 0, &got));
    require_text(await_kind(pair.b, WEFT_EVENT).error, "filled the EFA completion queue");
    require_status(await(pair.a, &got).status, WEFT_ERR_PEER_LOST);
}
