/* A route that cannot register memory hands over to its fallback, or fails if it has none. */
#include "suite.h"

SUITE(fallbacks);

#define NO_REGISTRATIONS "memory.max_registrations=0"

static const struct route *read_based(const char *name)
{
    if (!hardware_has(route_named(name)->capabilities))
        cr_skip_test("the hardware cannot carry this route");
    return route_named(name);
}

static void check_messages_fall_back(const char *name, const char *const *a_settings,
                                     const char *const *b_settings)
{
    struct pair pair = pair_on(read_based(name), a_settings, b_settings);
    const size_t length = 3 * MIB + 1;
    const uint64_t before = route_count(pair.a, "longcts");
    for (uint64_t count = 1; count <= 3; count++) {
        exchange(&pair, length);
        require_eq(fallback_count(pair.a, name, NULL, WEFT_ERR_NO_REGISTRATION), count);
        require_eq(route_count(pair.a, "longcts") - before, count);
    }
    require_eq(log_count(pair.a, "falls back"), 1);
    require_text(pair.a->log, "max_registrations");

    uint8_t *target = test_alloc(length);
    op_t send = start_send(pair.a, pair.to_b, pattern_alloc(length, 1), length, 1, WEFT_TAGGED);
    await_arrival(pair.b, 1);
    exchange(&pair, 8);
    await_status(pair.b, start_recv(pair.b, pair.to_a, target, length / 2, 1, WEFT_TAGGED),
                 WEFT_ERR_TRUNCATED);
    await_ok(pair.a, send);
    require_pattern(target, length / 2, 1);
    require(all_zero(target + length / 2, length - length / 2));
    require_quiet(&pair);
}

TEST(fallbacks, longread_when_the_sender_cannot_register)
{
    check_messages_fall_back("longread", SETTINGS(NO_REGISTRATIONS), NULL);
}

TEST(fallbacks, longread_when_the_receiver_cannot_register)
{
    check_messages_fall_back("longread", NULL, SETTINGS(NO_REGISTRATIONS));
}

TEST(fallbacks, runt_when_the_sender_cannot_register)
{
    check_messages_fall_back("runt", SETTINGS(NO_REGISTRATIONS), NULL);
}

TEST(fallbacks, runt_when_the_receiver_cannot_register)
{
    check_messages_fall_back("runt", NULL, SETTINGS(NO_REGISTRATIONS));
}

TEST(fallbacks, split_when_the_sender_cannot_register)
{
    check_messages_fall_back("split", SETTINGS(NO_REGISTRATIONS), NULL);
}

TEST(fallbacks, split_when_the_receiver_cannot_register)
{
    check_messages_fall_back("split", NULL, SETTINGS(NO_REGISTRATIONS));
}

TEST(fallbacks, write_longread_when_either_side_cannot_register)
{
    const char *const *starved = SETTINGS(NO_REGISTRATIONS);
    for (int side = 0; side < 2; side++) {
        test_case("side %d", side);
        struct pair pair =
            pair_on(read_based("write_longread"), side ? NULL : starved, side ? starved : NULL);
        struct window window = window_open(pair.b, MIB, WEFT_REMOTE_WRITABLE);
        await_ok(pair.a, start_access(&pair, WEFT_WRITE, pattern_alloc(MIB, 1), window.whole,
                                      WEFT_DELIVERY | WEFT_DATA));
        require_pattern(window.bytes, MIB, 1);
        require_ok(await_kind(pair.b, WEFT_REMOTE_WRITE).status);
        require_eq(
            fallback_count(pair.a, "write_longread", "write_longcts", WEFT_ERR_NO_REGISTRATION), 1);
        require_quiet(&pair);
    }
}

TEST(fallbacks, direct_routes_when_the_initiator_cannot_register)
{
    static const char *const names[] = {"write_direct", "read_direct"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const struct route *route = route_named(names[i]);
        if (!hardware_has(route->capabilities))
            continue;
        struct pair pair = pair_on(route, SETTINGS(NO_REGISTRATIONS), NULL);
        struct window window = window_open(pair.b, MIB, READ_WRITE);
        uint8_t *local = test_alloc(MIB);
        pattern_fill(route->kind == WEFT_WRITE ? local : window.bytes, MIB, 1);
        await_ok(pair.a, start_access(&pair, route->kind, local, window.whole, WEFT_DELIVERY));
        require_pattern(route->kind == WEFT_WRITE ? window.bytes : local, MIB, 1);
        require_eq(fallback_count(pair.a, route->name, NULL, WEFT_ERR_NO_REGISTRATION), 1);
    }
}

TEST(fallbacks, a_registration_is_given_back_after_use)
{
    const char *const *one = SETTINGS("memory.max_registrations=1");
    struct pair pair = pair_on(read_based("longread"), one, one);
    for (int i = 0; i < 5; i++)
        exchange(&pair, MIB);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
}

TEST(fallbacks, the_ini_chooses_the_fallback_whatever_its_preferred_range)
{
    struct pair pair =
        pair_on(read_based("longread"),
                SETTINGS(NO_REGISTRATIONS, "route.longread.fallback=eager,medium"), NULL);
    exchange(&pair, 100);
    exchange(&pair, MIB);
    require_eq(fallback_count(pair.a, "longread", "eager", WEFT_ERR_NO_REGISTRATION), 1);
    require_eq(fallback_count(pair.a, "longread", "medium", WEFT_ERR_NO_REGISTRATION), 1);
}

/* Eager is preferred for the greeting and the last message, which must need no registration. */
#define NO_FALLBACK "route.longread.fallback=none", "route.longread.min_size=1K"

TEST(fallbacks, none_fails_the_send_and_leaves_no_gap)
{
    struct pair pair =
        pair_on(read_based("longread"), SETTINGS(NO_FALLBACK, NO_REGISTRATIONS), NULL);
    op_t send = start_send(pair.a, pair.to_b, test_alloc(MIB), MIB, 0, 0);
    require_text(await_status(pair.a, send, WEFT_ERR_NO_REGISTRATION).error, "longread");
    exchange(&pair, 8);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
    require_quiet(&pair);
}

TEST(fallbacks, none_fails_the_matched_receive_too)
{
    struct pair pair =
        pair_on(read_based("longread"), SETTINGS(NO_FALLBACK), SETTINGS(NO_REGISTRATIONS));
    op_t recv = start_recv(pair.b, pair.to_a, test_alloc(MIB), MIB, 0, 0);
    await_status(pair.a, start_send(pair.a, pair.to_b, test_alloc(MIB), MIB, 0, 0),
                 WEFT_ERR_NO_REGISTRATION);
    await_status(pair.b, recv, WEFT_ERR_NO_REGISTRATION);
    exchange(&pair, 8);
    require_quiet(&pair);
}

TEST(fallbacks, none_makes_a_failed_inject_an_event)
{
    struct pair pair =
        pair_on(read_based("longread"), SETTINGS(NO_FALLBACK, NO_REGISTRATIONS), NULL);
    start_send(pair.a, pair.to_b, test_alloc(2 * KIB), 2 * KIB, 0, WEFT_INJECT);
    require_status(await_kind(pair.a, WEFT_EVENT).status, WEFT_ERR_NO_REGISTRATION);
    exchange(&pair, 8);
}

TEST(fallbacks, a_peer_with_fewer_protocols_gets_what_both_have)
{
    struct pair pair = pair_open(NULL, SETTINGS("weft.protocols=proto_eager,proto_longcts"));
    exchange(&pair, 4 * MIB);
    exchange(&(struct pair){pair.b, pair.a, pair.to_a, pair.to_b}, 4 * MIB);
    require_eq(route_count(pair.a, "longcts"), 1);
    require_eq(route_count(pair.b, "longcts"), 1);
}
