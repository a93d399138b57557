/* When either side cannot register memory, the routes that read fall back to long-CTS. */
#include "rig.h"

#define LENGTH (300 * KIB)
#define LONGREAD PREFER("longread")
#define RUNT PREFER("runt")
#define PULLED_WRITE PREFER("write_longread")

/* Offsets in the packets. */
#define MSG_ID 4
#define MSG_LENGTH 8
#define SEND_ID 16
#define SEG_OFFSET 16
#define RUNT_LENGTH 32
#define EMPTY_LONGCTS_RTM_SIZE 24

SUITE(registration_fallback);

static void require_one_fallback(const struct pair *pair, const char *from, const char *to)
{
    require_idle(pair->a);
    require_idle(pair->b);
    require_eq(fallback_count(pair->a, from, to, WEFT_ERR_NO_REGISTRATION), 1);
    require_eq(fallback_count(pair->a, NULL, NULL, WEFT_OK), 1);
    require_eq(route_count(pair->a, to), 1);
    require_eq(seen(EOR) + seen(DEVICE_READ), 0);
    require_text(pair->a->log, "max_registrations");
}

TEST(registration_fallback, a_sender_that_cannot_register_sends_an_ordinary_longcts)
{
    for (int runt = 0; runt < 2; runt++) {
        struct pair pair = friends(
            runt ? SETTINGS(RUNT, NO_REGISTRATIONS) : SETTINGS(LONGREAD, NO_REGISTRATIONS), NULL);

        require_message(&pair, LENGTH, 0);

        struct sighting request = sighting(LONGCTS_RTM, 0);

        require_eq(u32_at(request, MSG_ID), 1);
        require_eq(request.flags & CONTINUATION, 0);
        require(request.length > KIB);
        require_eq(seen(LONGREAD_RTM) + seen(RUNTREAD_RTM) + seen(READ_NACK), 0);
        require_one_fallback(&pair, runt ? "runt" : "longread", "longcts");
    }
}

static void require_continuation(unsigned first_type, unsigned type, uint64_t offset)
{
    struct sighting first = sighting(first_type, 0), continuation = sighting(type, 0);

    require_eq(seen(READ_NACK), 1);
    require_eq(seen(type), 1);
    require(continuation.flags & CONTINUATION);
    require(continuation.length <= EMPTY_LONGCTS_RTM_SIZE + 4, "it has a payload");
    require_eq(u32_at(continuation, MSG_ID), u32_at(first, MSG_ID));
    require_eq(u32_at(continuation, SEND_ID), u32_at(first, SEND_ID));
    require_eq(u64_at(continuation, MSG_LENGTH), LENGTH);
    require_eq(u64_at(sighting(CTSDATA, 0), SEG_OFFSET), offset);
}

TEST(registration_fallback, a_receiver_that_cannot_register_asks_for_longcts)
{
    struct pair pair = friends(SETTINGS(LONGREAD), SETTINGS(NO_REGISTRATIONS));

    require_message(&pair, LENGTH, 0);
    require_continuation(LONGREAD_RTM, LONGCTS_RTM, 0);
    require_one_fallback(&pair, "longread", "longcts");
}

TEST(registration_fallback, an_unexpected_message_is_refused_only_once_it_matches)
{
    struct pair pair = friends(SETTINGS(LONGREAD), SETTINGS(NO_REGISTRATIONS));
    void *sent = post_send(pair.a, pair.to_b, LENGTH, 1, 0);

    run_for(SECOND);
    require_eq(seen(READ_NACK), 0);

    void *got = post_recv(pair.b, pair.to_a, LENGTH);

    await_ok(pair.b, got);
    await_ok(pair.a, sent);
    require_pattern(got, LENGTH, 1);
    require_one_fallback(&pair, "longread", "longcts");
}

TEST(registration_fallback, a_device_that_runs_out_counts_like_the_setting)
{
    struct pair pair =
        friends(SETTINGS(LONGREAD, LIKE_EFA), SETTINGS(LIKE_EFA, "hw_sim.max_registrations=0"));

    require_message(&pair, LENGTH, 0);
    require_continuation(LONGREAD_RTM, LONGCTS_RTM, 0);
    require_one_fallback(&pair, "longread", "longcts");
}

TEST(registration_fallback, runt_bytes_arrive_in_any_order_and_are_not_sent_twice)
{
    struct pair pair = friends(SETTINGS(RUNT, "hw_sim.reorder=100us"), SETTINGS(NO_REGISTRATIONS));
    void *got = post_recv(pair.b, pair.to_a, LENGTH);

    meddle(RUNTREAD_RTM, WEFT_SIM_HOLD, 1);

    void *sent = post_send(pair.a, pair.to_b, LENGTH, 1, 0);

    run_for(10 * MS);
    require(seen(RUNTREAD_RTM) > 1);
    require_eq(seen(READ_NACK), 0);
    sim->release(world);
    await_ok(pair.b, got);
    await_ok(pair.a, sent);
    require_pattern(got, LENGTH, 1);
    require_continuation(RUNTREAD_RTM, LONGCTS_RTM, u64_at(sighting(RUNTREAD_RTM, 0), RUNT_LENGTH));
    require_one_fallback(&pair, "runt", "longcts");
}

TEST(registration_fallback, the_continuation_takes_no_second_receive_and_no_msg_id)
{
    struct pair pair =
        friends(SETTINGS("route.longread.min_size=100K", "route.longread.priority=99"),
                SETTINGS(NO_REGISTRATIONS));
    void *got[3];

    for (int i = 0; i < 3; i++)
        got[i] = post_recv(pair.b, pair.to_a, LENGTH);
    meddle(LONGCTS_RTM, WEFT_SIM_HOLD, 1);
    post_send(pair.a, pair.to_b, LENGTH, 0, 0);
    post_send(pair.a, pair.to_b, 8, 1, 0);
    await_ok(pair.b, got[1]);
    sighting(LONGCTS_RTM, 0);
    sim->release(world);
    await_ok(pair.b, got[0]);
    require_pattern(got[0], LENGTH, 0);
    require_idle(pair.b);
    post_send(pair.a, pair.to_b, 8, 2, 0);
    await_ok(pair.b, got[2]);
    require_pattern(got[2], 8, 2);
    require_eq(weft_ep_stats(pair.b->ep)->dropped_packets, 0);
}

TEST(registration_fallback, delivery_complete_survives_a_fallback_on_either_side)
{
    for (int at_sender = 0; at_sender < 2; at_sender++) {
        struct pair pair = at_sender ? friends(SETTINGS(LONGREAD, NO_REGISTRATIONS), NULL)
                                     : friends(SETTINGS(LONGREAD), SETTINGS(NO_REGISTRATIONS));
        void *got = post_recv(pair.b, pair.to_a, LENGTH);

        meddle(RECEIPT, WEFT_SIM_HOLD, 1);

        void *sent = post_send(pair.a, pair.to_b, LENGTH, 1, WEFT_DELIVERY);

        await_ok(pair.b, got);
        run_for(10 * MS);
        require_eq(untaken(pair.a), 0);
        require_eq(seen(DC_LONGCTS_RTM), 1);
        require_eq(sim->release(world), 1);
        await_ok(pair.a, sent);
        require_one_fallback(&pair, "longread", "longcts");
    }
}

TEST(registration_fallback, a_continuation_that_no_receive_awaits_is_dropped)
{
    for (int delivery = 0; delivery < 2; delivery++) {
        struct pair pair = friends(SETTINGS(LONGREAD), SETTINGS(NO_REGISTRATIONS));

        require_message(&pair, LENGTH, delivery ? WEFT_DELIVERY : 0);

        struct sighting again = sighting(delivery ? DC_LONGCTS_RTM : LONGCTS_RTM, 0);
        size_t grants = seen(CTS);

        require_ok(sim->inject(world, again.from, again.to, again.bytes, again.length));
        require_idle(pair.b);
        require_eq(weft_ep_stats(pair.b->ep)->dropped_packets, 1);
        require_eq(seen(CTS), grants);
        require_message(&pair, 8, 0);
    }
}

TEST(registration_fallback, the_continuation_may_be_the_last_packet_to_count_as_transmitted)
{
    struct pair pair = friends(SETTINGS(LONGREAD), SETTINGS(NO_REGISTRATIONS));
    void *got = post_recv(pair.b, pair.to_a, LENGTH);

    meddle(LONGCTS_RTM, WEFT_SIM_HOLD_TICKET, 1);

    void *sent = post_send(pair.a, pair.to_b, LENGTH, 1, 0);

    await_ok(pair.b, got);
    run_for(10 * MS);
    require_eq(sim->release(world), 1);
    await_ok(pair.a, sent);
    require_one_fallback(&pair, "longread", "longcts");
}

static void require_write(const struct pair *pair)
{
    struct target target = target_open(pair->b, LENGTH, WEFT_REMOTE_WRITABLE);

    await_ok(pair->a, post_write(pair->a, pair->to_b, target.range, 1, WEFT_DELIVERY | WEFT_DATA));
    require_pattern(target.bytes, LENGTH, 1);
    require_ok(await_kind(pair->b, WEFT_REMOTE_WRITE).status);
}

TEST(registration_fallback, a_device_that_cannot_reach_the_buffer_falls_back_too)
{
    static const char *const routes[][2] = {
        {"longread", "longcts"}, {"runt", "longcts"}, {"write_longread", "write_longcts"}};
    const char *const *settings[] = {SETTINGS(LONGREAD), SETTINGS(RUNT), SETTINGS(PULLED_WRITE)};

    for (size_t i = 0; i < COUNT(routes); i++) {
        struct pair pair = friends(settings[i], NULL);

        meddle(DEVICE_READ, WEFT_SIM_DENY, ALWAYS);
        if (i < 2)
            require_message(&pair, LENGTH, 0);
        else
            require_write(&pair);
        require_eq(seen(READ_NACK), 1);
        require_eq(fallback_count(pair.a, routes[i][0], routes[i][1], WEFT_ERR_READ_DENIED), 1);
    }
}

TEST(registration_fallback, a_write_whose_target_cannot_register_starts_again_as_longcts)
{
    struct pair pair =
        friends(SETTINGS(PULLED_WRITE, LIKE_EFA), SETTINGS(LIKE_EFA, NO_REGISTRATIONS));

    require_write(&pair);

    struct sighting again = sighting(DC_LONGCTS_RTW, 0);

    require_eq(seen(READ_NACK), 1);
    require_eq(again.flags & CONTINUATION, 0);
    require_eq(u32_at(again, SEND_ID), u32_at(sighting(LONGREAD_RTW, 0), SEND_ID));
    require(again.length > KIB);
    require_one_fallback(&pair, "write_longread", "write_longcts");
}

TEST(registration_fallback, a_write_whose_initiator_cannot_register_is_longcts_from_the_start)
{
    struct pair pair = friends(SETTINGS(PULLED_WRITE, NO_REGISTRATIONS), NULL);

    require_write(&pair);
    require_eq(seen(LONGREAD_RTW), 0);
    require_one_fallback(&pair, "write_longread", "write_longcts");
}

TEST(registration_fallback, direct_writes_and_reads_fall_back_as_well)
{
    struct pair pair = friends(SETTINGS(LIKE_EFA, NO_REGISTRATIONS), SETTINGS(LIKE_EFA));
    struct target target = target_open(pair.b, LENGTH, WEFT_REMOTE_READABLE);

    require_write(&pair);
    require_one_fallback(&pair, "write_direct", "write_longcts");
    pattern_fill(target.bytes, LENGTH, 2);

    void *got = post_read(pair.a, pair.to_b, target.range, 0);

    await_ok(pair.a, got);
    require_pattern(got, LENGTH, 2);
    require_eq(fallback_count(pair.a, "read_direct", "read_longcts", WEFT_ERR_NO_REGISTRATION), 1);
}

TEST(registration_fallback, later_sends_runt_again_after_a_read_nack)
{
    struct pair pair = friends(SETTINGS(RUNT, LIKE_EFA), SETTINGS(LIKE_EFA));

    sim->limit_registrations(device_of(pair.b), 0);
    for (size_t i = 0; i < 20; i++) {
        require_message(&pair, LENGTH, 0);
        require_eq(fallback_count(pair.a, "runt", "longcts", WEFT_ERR_NO_REGISTRATION), i + 1);
    }
    sim->limit_registrations(device_of(pair.b), WEFT_UNLIMITED);
    require_message(&pair, LENGTH, 0);
    require_eq(route_count(pair.a, "runt"), 1);
}

TEST(registration_fallback, a_read_that_fails_is_one_error_on_each_side)
{
    struct pair pair = friends(SETTINGS(LONGREAD), NULL);
    void *got = post_recv(pair.b, pair.to_a, LENGTH);

    meddle(DEVICE_READ, WEFT_SIM_FAIL, 1);
    await_status(pair.a, post_send(pair.a, pair.to_b, LENGTH, 1, 0), WEFT_ERR_HARDWARE);
    require_eq(await_status(pair.b, got, WEFT_ERR_HARDWARE).vendor_code, WEFT_SIM_LOCAL_FAULT);
    require_message(&pair, LENGTH, 0);
    require_idle(pair.a);
    require_idle(pair.b);
}

TEST(registration_fallback, a_read_nack_that_fails_is_one_error_on_each_side)
{
    struct pair pair = friends(SETTINGS(LONGREAD, "hw_sim.reports_death=yes"),
                               SETTINGS(NO_REGISTRATIONS, "hw_sim.reports_death=yes"));
    void *got = post_recv(pair.b, pair.to_a, LENGTH);

    meddle(READ_NACK, WEFT_SIM_FAIL, 1);
    require(await(pair.a, post_send(pair.a, pair.to_b, LENGTH, 1, 0)).status < 0);
    require(await(pair.b, got).status < 0);
    run_for(SECOND);
    while (untaken(pair.b))
        require_eq(await_next(pair.b).kind, WEFT_EVENT);
}

TEST(registration_fallback, with_no_fallback_both_sides_get_the_reason_as_an_error)
{
    for (int at_sender = 0; at_sender < 2; at_sender++) {
        const char *limit[] = {"memory.max_registrations=unlimited", NO_REGISTRATIONS};
        struct pair pair =
            friends(SETTINGS("route.longread.min_size=100K", "route.longread.priority=99",
                             "route.longread.fallback=none", limit[at_sender]),
                    SETTINGS(limit[!at_sender]));
        void *got = at_sender ? NULL : post_recv(pair.b, pair.to_a, LENGTH);

        await_status(pair.a, post_send(pair.a, pair.to_b, LENGTH, 1, 0), WEFT_ERR_NO_REGISTRATION);
        if (got)
            await_status(pair.b, got, WEFT_ERR_NO_REGISTRATION);
        require_message(&pair, 8, 0);
    }
}

TEST(registration_fallback, a_peer_without_read_nack_gets_none_and_the_registration_is_retried)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct puppet puppet = puppet_open(node);
    struct target source = target_open(node, LENGTH, WEFT_REMOTE_READABLE);
    void *got = post_recv(node, puppet.peer, LENGTH);

    pattern_fill(source.bytes, LENGTH, 1);
    puppet_greet(&puppet, V4_BASELINE | V4_RDMA_READ);
    sim->limit_registrations(device_of(node), 0);
    puppet_send(&puppet, LONGREAD_RTM, 4, WORDS(0, WIDE(LENGTH), 77, 1), &source.range,
                sizeof source.range);
    run_for(SECOND);
    require_eq(untaken(node), 0);
    sim->limit_registrations(device_of(node), WEFT_UNLIMITED);
    await_ok(node, got);
    require_pattern(got, LENGTH, 1);
    require_eq(u32_at(sighting(EOR, 0), 4), 77);
    require_eq(seen(READ_NACK), 0);
}

TEST(registration_fallback, a_libfabric_peer_gets_a_read_nack_and_continues)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA, NO_REGISTRATIONS));
    struct puppet puppet = puppet_open(node);
    struct target source = target_open(node, 100, WEFT_REMOTE_READABLE);
    void *got = post_recv(node, puppet.peer, 100);

    puppet_greet(&puppet, V4_BASELINE | V4_RDMA_READ | V4_READ_NACK);
    puppet_send(&puppet, LONGREAD_RTM, 4, WORDS(0, WIDE(100), 77, 1), &source.range,
                sizeof source.range);
    require_eq(u32_at(sighting(READ_NACK, 0), 4), 77);
    require_eq(sighting(READ_NACK, 0).length, 16);
    puppet_send(&puppet, LONGCTS_RTM, 4 | CONTINUATION, WORDS(0, WIDE(100), 77, 32), NULL, 0);

    struct sighting grant = sighting(CTS, 0);

    require_eq(u32_at(grant, 8), 77);
    require_eq(u64_at(grant, 16), 100);
    puppet_send(&puppet, CTSDATA, 0, WORDS(u32_at(grant, 12), WIDE(100), WIDE(0)),
                pattern_alloc(100, 1), 100);
    await_ok(node, got);
    require_pattern(got, 100, 1);
}

TEST(registration_fallback, a_read_that_the_hardware_lacks_is_handed_back)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA, "hw_sim.read=no"));
    struct puppet puppet = puppet_open(node);
    struct target source = target_open(node, 100, WEFT_REMOTE_READABLE);

    post_recv(node, puppet.peer, 100);
    puppet_greet(&puppet, V4_BASELINE | V4_RDMA_READ | V4_READ_NACK);
    puppet_send(&puppet, LONGREAD_RTM, 4, WORDS(0, WIDE(100), 77, 1), &source.range,
                sizeof source.range);
    require_eq(u32_at(sighting(READ_NACK, 0), 4), 77);
    require_eq(seen(DEVICE_READ), 0);
}
