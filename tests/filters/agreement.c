/* Peers with the same filters talk, and those with different ones are told. */
#include "support.h"

#define UNFILTERED "weft.filters="

SUITE(agreement);

static void exercise(const struct ground *ground, const char *a, const char *b)
{
    struct pair pair = pair_on(ground, a, b, "filter_shape.jitter=50us");

    for (size_t length = 0; length < 3 * MIB; length = 5 * length + 1)
        carry(&pair, length, 0);
    reach(&pair, WEFT_READ, 300 * KIB);
    reach(&pair, WEFT_WRITE, 300 * KIB);
    require_eq(weft_ep_stats(pair.a->ep)->damaged_packets, 0);
    require_eq(weft_ep_stats(pair.b->ep)->damaged_packets, 0);
    pair_close(&pair);
}

TEST(agreement, the_same_filters_carry_everything)
{
    for (unsigned i = 0; i < GROUND_COUNT; i++)
        exercise(&grounds[i], CHECKED, CHECKED);
}

TEST(agreement, a_local_filter_needs_none)
{
    for (unsigned i = 0; i < GROUND_COUNT; i++) {
        exercise(&grounds[i], SHAPED, UNFILTERED);
        exercise(&grounds[i], CHECKED, "weft.filters=filter_check,filter_shape");
    }
}

TEST(agreement, a_live_swap_takes_the_same_list_in_another_spelling)
{
    struct weft_context_attr attr = {
        sizeof(attr),
        .settings = SETTINGS("weft.hardware=hw_sim", "weft.filters=filter_check filter_shape")};
    struct weft_context *context;

    require_ok(weft_context_open(&attr, &context));
    attr.settings = SETTINGS("weft.hardware=hw_sim", "weft.filters=Filter_check, filter_shape");
    require_ok(weft_context_reconfigure(context, &attr));
    attr.settings = SETTINGS("weft.hardware=hw_sim", "weft.filters=filter_shape, filter_check");
    require_status(weft_context_reconfigure(context, &attr), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "weft.filters cannot change");
    require_ok(weft_context_close(context));
}

TEST(agreement, every_length_around_the_mtu_fits)
{
    struct pair pair = pair_on(&grounds[1], CHECKED, CHECKED, "hw_sim.mtu=2048");

    for (size_t length = 1700; length < 2100; length++)
        carry(&pair, length, 0);
}

static void require_disagreement(struct node *node)
{
    struct weft_completion event;

    do
        event = await_next(node);
    while (event.kind == WEFT_SEND && !event.status);
    require_status(event.status, WEFT_ERR_UNSUPPORTED);
    require_text(event.error, "set weft.filters the same");
}

static void disagree(const struct ground *ground, const char *sender, const char *receiver)
{
    struct pair pair = pair_on(ground, sender, receiver, NULL);
    char got[8] = "";

    require_ok(weft_recv(pair.b->ep, pair.to_a, got, sizeof(got), 0, 0, 0, got));
    require_ok(weft_send(pair.a->ep, pair.to_b, "message", 8, 0, 0, 0, NULL));
    require_disagreement(pair.a);
    require_disagreement(pair.b);
    require(all_zero(got, sizeof(got)));
    pair_close(&pair);
}

TEST(agreement, a_mismatch_is_an_error_on_both_sides)
{
    for (unsigned i = 0; i < GROUND_COUNT; i++) {
        disagree(&grounds[i], CHECKED, UNFILTERED);
        disagree(&grounds[i], UNFILTERED, CHECKED);
        disagree(&grounds[i], SHAPED, CHECKED);
    }
}

TEST(agreement, a_stranger_with_other_filters_is_logged)
{
    struct node *server = node_open(SETTINGS(CHECKED)), *client = node_open(NULL);

    require_ok(weft_send(client->ep, node_connect(client, server), "message", 8, 0, 0, 0, NULL));
    require_disagreement(client);
    require_text(server->log, "is given up: the filters differ");
}

TEST(agreement, no_send_succeeds_before_it)
{
    struct pair pair = pair_on(&grounds[4], CHECKED, UNFILTERED, NULL);

    require_ok(weft_send(pair.a->ep, pair.to_b, "message", 8, 0, 0, 0, &pair));
    await_status(pair.a, &pair, WEFT_ERR_UNSUPPORTED);
}
