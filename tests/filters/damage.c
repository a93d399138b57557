/* filter_check, with bytes altered on their way. */
#include "support.h"
#include <stdlib.h>

SUITE(damage);

struct vandal {
    unsigned one_in, seed;
    size_t shortest; /* of the packets that it touches */
    uint64_t damaged, transfers;
};

static enum weft_sim_verdict flip_a_bit(void *arg, const struct weft_sim_traffic *traffic)
{
    struct vandal *vandal = arg;

    vandal->transfers += !traffic->packet;
    if (traffic->packet && traffic->length >= vandal->shortest &&
        rand_r(&vandal->seed) % vandal->one_in == 0) {
        traffic->packet[rand_r(&vandal->seed) % traffic->length] ^= 1 << rand_r(&vandal->seed) % 8;
        vandal->damaged++;
    }
    return WEFT_SIM_PASS;
}

static struct pair pair_with(struct vandal *vandal, const struct ground *ground, const char *more)
{
    struct pair pair = pair_on(ground, CHECKED, CHECKED, more);
    struct weft_module *provider;
    const struct weft_sim_service *sim = sim_of(pair.a, &provider);

    pair_greet(&pair);
    settle();
    sim->watch(provider, flip_a_bit, vandal);
    return pair;
}

static void survive(const char *setting, unsigned seed)
{
    static struct vandal vandal;

    vandal = (struct vandal){.one_in = 8, .seed = seed};

    struct pair pair = pair_with(&vandal, &grounds[1], setting);

    for (size_t length = 0; length < 300 * KIB; length = 2 * length + 1)
        carry(&pair, length, 0);
    reach(&pair, WEFT_READ, 100 * KIB);
    reach(&pair, WEFT_WRITE, 100 * KIB);
    vandal.shortest = SIZE_MAX;
    settle();
    require(vandal.damaged > 0);
    require_eq(vandal.transfers, 0);
    require_eq(weft_ep_stats(pair.a->ep)->damaged_packets +
                   weft_ep_stats(pair.b->ep)->damaged_packets,
               vandal.damaged);
    pair_close(&pair);
}

TEST(damage, a_numbered_session_sends_it_again)
{
    for (unsigned seed = 1; seed <= 10; seed++) {
        survive("hw_sim.raw_address=yes", seed);
        survive("hw_sim.reports_death=yes", seed); /* where no timer asks again */
    }
}

static void fail_with(const struct ground *ground, const char *text)
{
    static struct vandal vandal = {.one_in = 1, .shortest = 500};
    struct pair pair = pair_with(&vandal, ground, NULL);
    void *sent = pattern_alloc(KIB, 1), *got = test_alloc(KIB);

    require_ok(weft_recv(pair.b->ep, pair.to_a, got, KIB, 0, 0, 0, got));
    require_ok(weft_send(pair.a->ep, pair.to_b, sent, KIB, 0, 0, WEFT_DELIVERY, sent));

    struct weft_completion failure = await_status(pair.b, got, WEFT_ERR_PROTOCOL);

    require_text(failure.error, text);
    require(all_zero(got, KIB));
    require_text(await_status(pair.a, sent, WEFT_ERR_PROTOCOL).error, text);
    require_eq(weft_ep_stats(pair.b->ep)->damaged_packets, vandal.damaged);
}

TEST(damage, without_numbers_the_operation_fails)
{
    fail_with(&grounds[0], "cannot be sent again: filter_check refused a packet: its checksum");
}

TEST(damage, a_packet_that_never_gets_through_fails)
{
    fail_with(&grounds[1], "sending it again does not help");
}
