/* Plain messages keep the rules of all others. */
#include "rig.h"
#include "traces.h"

#define INSTANT "hw_sim.instant=yes"

SUITE(plain);

static size_t plain_sends_of(const struct pair *pair)
{
    pair_close(pair);
    return count_in(traces_end(), PLAIN_ROUTE_RECORD);
}

TEST(plain, a_trace_has_both_ends_whether_the_receive_comes_first_or_not)
{
    traces_begin();

    struct pair pair = friends(SETTINGS(INSTANT), NULL);

    require_message(&pair, 123, 0);
    post_send(pair.a, pair.to_b, 123, 1, 0);
    run_for(MS);
    require_pattern(await_ok(pair.b, post_recv(pair.b, pair.to_a, 123)).buffer, 123, 1);
    pair_close(&pair);

    const char *text = traces_end();

    require_eq(count_in(text, PLAIN_ROUTE_RECORD "123\teager\n"), 2);
    require_eq(count_in(text, "\t4294967295\tok\n"), 2);
    require_eq(count_in(text, "\thw_sim\t131\tEAGER_RTM"), 4);
}

TEST(plain, they_wait_at_the_limit_of_operations)
{
    traces_begin();

    struct pair pair = friends(SETTINGS(INSTANT, "limits.operations=1"), NULL);
    void *open = post_send(pair.a, pair.to_b, 8, 1, WEFT_DELIVERY);

    run_for(MS);
    require_status(weft_send(pair.a->ep, pair.to_b, "", 0, 0, 0, 0, NULL), WEFT_ERR_AGAIN);
    post_recv(pair.b, pair.to_a, 8);
    await_ok(pair.a, open);
    require_message(&pair, 8, 0);
    require_eq(plain_sends_of(&pair), 1);
}

TEST(plain, one_that_the_hardware_refuses_fails_and_holds_no_other_back)
{
    traces_begin();

    struct pair pair = friends(SETTINGS(INSTANT), NULL);

    meddle(EAGER_RTM, WEFT_SIM_FAIL, ALWAYS);
    await_status(pair.a, post_send(pair.a, pair.to_b, 8, 1, 0), WEFT_ERR_HARDWARE);
    tap_clear();
    require_message(&pair, 16, 0);
    require(plain_sends_of(&pair) >= 1);
}
