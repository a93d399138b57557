/* What a burst of operations or of live swaps leaves behind, and flushes among very many. */
#include "rig.h"

#define BURST 60000

SUITE(bursts);

static void count_completion(void *count, const struct weft_completion *completion)
{
    ++*(size_t *)count;
}

TEST(bursts, memory_goes_back_although_some_operations_stay)
{
    struct node *node = sim_open(NULL);
    size_t completed = 0;
    struct weft_ep_attr attr = {sizeof(attr), count_completion, &completed};
    struct weft_address address;
    struct weft_ep *ep;
    weft_peer_t self;
    char byte;

    require_ok(weft_ep_open(node->context, &attr, &ep));
    weft_ep_address(ep, &address);
    require_ok(weft_peer_insert(ep, &address, NULL, &self));

    size_t before = heap_in_use();

    for (int round = 0; round < 2; round++, completed = 0) {
        /* One in 10,000 stays posted. The messages that find no receive are taken afterwards. */
        for (uint64_t i = 0; i < BURST; i++)
            require_ok(weft_recv(ep, self, &byte, 1, i % 10000 ? i : 0, 0, WEFT_TAGGED, &byte));
        for (uint64_t i = BURST; i > 0; i--)
            require_ok(weft_send(ep, self, "x", 1, i, 0, WEFT_TAGGED | WEFT_INJECT, NULL));
        require(heap_in_use() - before > 50 * MIB);
        while (weft_ep_stats(ep)->waiting_messages < BURST / 10000 || completed < BURST - 6)
            weft_ep_progress(ep);
        for (uint64_t i = 10000; i <= BURST; i += 10000)
            require_ok(weft_recv(ep, self, &byte, 1, i, 0, WEFT_TAGGED, NULL));
        for (uint64_t end_ns = weft_now_ns(world) + SECOND; weft_now_ns(world) < end_ns;)
            weft_ep_progress(ep);
        require_eq(completed, BURST);
        require(heap_in_use() - before < 8 * MIB, "%zu are left", heap_in_use() - before);
    }
    require_ok(weft_peer_remove(ep, self));
    require_eq(completed, 2 * BURST / 10000);
    require_ok(weft_ep_close(ep));
}

TEST(bursts, live_swaps_leave_nothing_but_what_an_operation_still_uses)
{
    struct pair pair = friends(SETTINGS(PREFER("longread")), SETTINGS(NO_REGISTRATIONS));
    size_t before = 0;
    void *sent = NULL;

    for (int i = 0; i < 60; i++) {
        require_ok(weft_context_reconfigure(pair.a->context, NULL));
        run_for(MS);
        if (i == 5)
            sent = post_send(pair.a, pair.to_b, MIB, 1, 0);
        if (i == 10)
            before = heap_in_use();
    }
    require(heap_in_use() < before + 200 * KIB, "%zu more", heap_in_use() - before);

    /* Its fallback is looked up in the plan that it started under. */
    require_pattern(await_ok(pair.b, post_recv(pair.b, pair.to_a, MIB)).buffer, MIB, 1);
    await_ok(pair.a, sent);
    require_eq(fallback_count(pair.a, "longread", NULL, WEFT_OK), 1);
}

TEST(bursts, a_failure_spoils_only_the_flushes_that_waited_for_it)
{
    struct pair pair = friends(SETTINGS(EMULATED), NULL);
    struct weft_remote good = target_open(pair.b, 8, READ_WRITE).range, bad = good;
    void *flushes[3][2];

    bad.key++;
    for (int i = 0; i < 3; i++) {
        post_write(pair.a, pair.to_b, i == 1 ? bad : good, 1, 0);
        flushes[i][0] = post_flush(pair.a, pair.to_b);
        flushes[i][1] = post_flush(pair.a, WEFT_ANY_PEER);
    }
    for (int i = 0; i < 6; i++)
        await_status(pair.a, flushes[i / 2][i % 2], i < 2 ? WEFT_OK : WEFT_ERR_ACCESS);
    post_write(pair.a, pair.to_b, good, 1, 0);
    await_ok(pair.a, post_flush(pair.a, pair.to_b));
}

TEST(bursts, now_takes_one_packet_even_where_a_rendezvous_is_preferred)
{
    struct pair pair = friends(SETTINGS(PREFER("longread")), SETTINGS(NO_REGISTRATIONS));

    post_send(pair.a, pair.to_b, 8, 1, WEFT_INJECT | WEFT_NOW);
    pair.a->paused = true;
    require_pattern(await_ok(pair.b, post_recv(pair.b, pair.to_a, 8)).buffer, 8, 1);
}
