/* The parts of weft perf whose faults a passing run would hide. */
#include "perf/ladder.h"
#include "perf/pattern.h"
#include <criterion/criterion.h>

TestSuite(pattern, .timeout = 60);
TestSuite(ladder, .timeout = 60);

Test(pattern, finds_any_one_wrong_byte)
{
    uint8_t bytes[41];

    for (uint64_t length = 0; length < sizeof(bytes); length++) {
        bytes[length] = 0xee;
        pattern_write(bytes, length, 5);
        cr_assert_eq(bytes[length], 0xee);
        cr_assert_eq(pattern_check(bytes, length, 5), length);
        for (uint64_t at = 0; at < length; at++) {
            bytes[at] ^= 0x10;
            cr_assert_eq(pattern_check(bytes, length, 5), at);
            bytes[at] ^= 0x10;
        }
    }
}

Test(pattern, refuses_stale_and_misplaced_bytes)
{
    uint8_t bytes[4096];

    pattern_write(bytes, sizeof(bytes), 5);
    for (uint64_t message = 6; message < 1000; message++)
        cr_assert_lt(pattern_check(bytes, 8, message), 8);
    for (size_t shift = 1; shift <= sizeof(bytes) - 8; shift++)
        cr_assert_lt(pattern_check(bytes + shift, 8, 5), 8);
}

static void expect_winners(const struct ladder *ladder, const char *wanted)
{
    unsigned winners[MAX_SIZES];
    char got[MAX_SIZES + 1] = "";

    cr_assert(ladder_climb(ladder, winners));
    for (unsigned step = 0; step < ladder->steps; step++)
        got[step] = (char)('a' + winners[step]);
    cr_assert_str_eq(got, wanted);
}

Test(ladder, changes_route_where_the_curves_cross)
{
    expect_winners(&(struct ladder){4, 3, {{1, .2, .1}, {0, 1, .5}, {0, 1, .9}, {0, 1, 2}}},
                   "abbc");
}

Test(ladder, gives_no_range_for_a_small_lead)
{
    expect_winners(&(struct ladder){3, 2, {{1, .5}, {1, .9}, {1, 1.03}}}, "aaa");
}

Test(ladder, gives_no_route_two_ranges)
{
    expect_winners(&(struct ladder){4, 2, {{1, .5}, {1, 1.5}, {1, .5}, {1, .5}}}, "aaaa");
}

Test(ladder, gives_a_route_that_must_lead_no_later_range)
{
    struct ladder ladder = {3, 3, {{1, 2, .1}, {1.5, 1, .1}, {0, 1, 2}}};

    expect_winners(&ladder, "bac");
    ladder.must_lead[0] = true;
    expect_winners(&ladder, "bbc");
    ladder.merit[0][1] = 1;
    expect_winners(&ladder, "aac");
}

Test(ladder, fails_if_no_route_serves_a_size)
{
    unsigned winners[MAX_SIZES];

    cr_assert_not(ladder_climb(&(struct ladder){2, 2, {{1, 1}, {0, 0}}}, winners));
}
