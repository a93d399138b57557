#include "suite.h"

#include <complex.h>

SUITE(atomics);

struct target {
    struct pair pair;
    struct window window;
};

static struct target target_open(uint32_t access)
{
    struct pair pair = pair_open(NULL, NULL);
    return (struct target){pair, window_open(pair.b, WEFT_MAX_ATOMIC, access)};
}

static op_t start_atomic(const struct target *target, struct weft_request request)
{
    request.kind = WEFT_ATOMIC;
    request.peer = target->pair.to_b;
    return start(target->pair.a, request);
}

static void store(uint32_t datatype, void *at, int value)
{
#define AS(type) *(type *)at = (type)value
    /* clang-format off */
    switch (datatype) {
    case WEFT_INT8: case WEFT_UINT8: AS(int8_t); break;
    case WEFT_INT16: case WEFT_UINT16: AS(int16_t); break;
    case WEFT_INT32: case WEFT_UINT32: AS(int32_t); break;
    case WEFT_INT64: case WEFT_UINT64: AS(int64_t); break;
    case WEFT_INT128: case WEFT_UINT128: AS(__int128); break;
    case WEFT_FLOAT: AS(float); break;
    case WEFT_DOUBLE: AS(double); break;
    case WEFT_LONG_DOUBLE: AS(long double); break;
    case WEFT_FLOAT_COMPLEX: AS(float complex); break;
    case WEFT_DOUBLE_COMPLEX: AS(double complex); break;
    default: AS(long double complex); break;
    }
    /* clang-format on */
#undef AS
}

static bool holds(uint32_t datatype, const void *at, int value)
{
    /* A long double has padding, so compare those as numbers. */
    if (datatype == WEFT_LONG_DOUBLE)
        return *(const long double *)at == value;
    if (datatype == WEFT_LONG_DOUBLE_COMPLEX)
        return *(const long double complex *)at == value;
    long double complex expected;
    store(datatype, &expected, value);
    return memcmp(at, &expected, weft_atomic_size(datatype, WEFT_ATOMIC_READ)) == 0;
}

static const struct example {
    uint32_t op;
    int target, operand, compare, after;
} examples[] = {
    {WEFT_ATOMIC_MIN, 12, 10, 0, 10},     {WEFT_ATOMIC_MIN, 10, 12, 0, 10},
    {WEFT_ATOMIC_MAX, 12, 10, 0, 12},     {WEFT_ATOMIC_MAX, 10, 12, 0, 12},
    {WEFT_ATOMIC_SUM, 12, 10, 0, 22},     {WEFT_ATOMIC_PROD, 12, 10, 0, 120},
    {WEFT_ATOMIC_LOR, 0, 10, 0, 1},       {WEFT_ATOMIC_LOR, 0, 0, 0, 0},
    {WEFT_ATOMIC_LAND, 12, 3, 0, 1},      {WEFT_ATOMIC_LAND, 12, 0, 0, 0},
    {WEFT_ATOMIC_LXOR, 12, 10, 0, 0},     {WEFT_ATOMIC_LXOR, 12, 0, 0, 1},
    {WEFT_ATOMIC_BOR, 12, 10, 0, 14},     {WEFT_ATOMIC_BAND, 12, 10, 0, 8},
    {WEFT_ATOMIC_BXOR, 12, 10, 0, 6},     {WEFT_ATOMIC_READ, 12, 10, 0, 12},
    {WEFT_ATOMIC_WRITE, 12, 10, 0, 10},   {WEFT_ATOMIC_SWAP_MASKED, 12, 3, 6, 10},
    {WEFT_ATOMIC_SWAP_EQ, 12, 7, 12, 7},  {WEFT_ATOMIC_SWAP_EQ, 12, 7, 11, 12},
    {WEFT_ATOMIC_SWAP_NE, 12, 7, 12, 12}, {WEFT_ATOMIC_SWAP_NE, 12, 7, 11, 7},
    {WEFT_ATOMIC_SWAP_LE, 12, 7, 12, 7},  {WEFT_ATOMIC_SWAP_LE, 12, 7, 13, 12},
    {WEFT_ATOMIC_SWAP_LT, 12, 7, 12, 12}, {WEFT_ATOMIC_SWAP_LT, 12, 7, 11, 7},
    {WEFT_ATOMIC_SWAP_GE, 12, 7, 12, 7},  {WEFT_ATOMIC_SWAP_GE, 12, 7, 11, 12},
    {WEFT_ATOMIC_SWAP_GT, 12, 7, 12, 12}, {WEFT_ATOMIC_SWAP_GT, 12, 7, 13, 7},
};

/* Applies the example to as many elements as one atomic takes. */
static void check_example(const struct target *target, uint32_t datatype,
                          const struct example *example, bool fetching)
{
    _Alignas(16) uint8_t operands[WEFT_MAX_ATOMIC] = {0}, compare[WEFT_MAX_ATOMIC] = {0},
                         result[WEFT_MAX_ATOMIC] = {0};
    const size_t size = weft_atomic_size(datatype, example->op);
    for (size_t at = 0; at < WEFT_MAX_ATOMIC; at += size) {
        store(datatype, target->window.bytes + at, example->target);
        store(datatype, operands + at, example->operand);
        store(datatype, compare + at, example->compare);
    }
    struct weft_request request = {IOV(operands, sizeof(operands)),
                                   REMOTE(target->window.whole),
                                   .flags = WEFT_DELIVERY,
                                   .datatype = datatype,
                                   .atomic_op = example->op,
                                   .compare = example->op >= WEFT_ATOMIC_SWAP_EQ ? compare : NULL,
                                   .result = fetching ? result : NULL};
    if (example->op == WEFT_ATOMIC_READ)
        request.iov_count = 0;
    op_t op = start_atomic(target, request);
    memset(operands, 0xff, sizeof(operands));
    memset(compare, 0xff, sizeof(compare));
    require_eq(await_ok(target->pair.a, op).kind, WEFT_ATOMIC);
    for (size_t at = 0; at < WEFT_MAX_ATOMIC; at += size) {
        require(holds(datatype, target->window.bytes + at, example->after));
        require(!fetching || holds(datatype, result + at, example->target));
    }
}

TEST(atomics, every_operation_on_every_datatype)
{
    struct target target = target_open(READ_WRITE);
    for (uint32_t datatype = WEFT_INT8; datatype <= WEFT_UINT128; datatype++)
        for (const struct example *example = examples; example < examples + COUNT(examples);
             example++) {
            test_case("datatype %u, operation %u", datatype, example->op);
            if (!weft_atomic_size(datatype, example->op)) {
                require(datatype >= WEFT_FLOAT && datatype <= WEFT_LONG_DOUBLE_COMPLEX);
                require(example->op != WEFT_ATOMIC_SUM && example->op != WEFT_ATOMIC_SWAP_EQ);
                continue;
            }
            check_example(&target, datatype, example, true);
            if (example->op < WEFT_ATOMIC_SWAP_EQ && example->op != WEFT_ATOMIC_READ)
                check_example(&target, datatype, example, false);
        }
    require_quiet(&target.pair);
}

TEST(atomics, the_sign_of_a_datatype_counts)
{
    static const uint32_t signed_types[] = {WEFT_INT8, WEFT_INT16, WEFT_INT32, WEFT_INT64,
                                            WEFT_INT128};
    struct target target = target_open(READ_WRITE);
    for (size_t i = 0; i < COUNT(signed_types); i++) {
        check_example(&target, signed_types[i], &(struct example){WEFT_ATOMIC_MIN, 5, -1, 0, -1},
                      true);
        check_example(&target, signed_types[i] + 1, &(struct example){WEFT_ATOMIC_MIN, 5, -1, 0, 5},
                      true);
    }
}

static op_t start_add(const struct target *target, uint64_t amount, uint64_t *before,
                      uint32_t flags)
{
    return start_atomic(
        target, (struct weft_request){IOV(&amount, 8), REMOTE(window_part(&target->window, 0, 8)),
                                      .flags = flags, .datatype = WEFT_UINT64,
                                      .atomic_op = WEFT_ATOMIC_SUM, .result = before});
}

TEST(atomics, take_effect_in_order_with_each_other_and_with_messages)
{
    struct target target = target_open(READ_WRITE);
    uint64_t before[300];
    for (size_t i = 0; i < COUNT(before); i++) {
        start_add(&target, 10, NULL, WEFT_INJECT);
        start_add(&target, 1, &before[i], 0);
    }
    start_send(target.pair.a, target.pair.to_b, NULL, 0, 1, WEFT_TAGGED | WEFT_INJECT);
    await_arrival(target.pair.b, 1);
    require_eq(*(uint64_t *)target.window.bytes, 11 * COUNT(before));
    pump_until(untaken(target.pair.a) == COUNT(before));
    for (size_t i = 0; i < COUNT(before); i++)
        require_eq(before[i], 11 * i + 10);
}

TEST(atomics, a_flush_covers_them)
{
    struct target target = target_open(READ_WRITE);
    for (int i = 0; i < 100; i++)
        start_add(&target, 1, NULL, WEFT_INJECT);
    await_ok(target.pair.a, start(target.pair.a, (struct weft_request){.kind = WEFT_FLUSH,
                                                                       .peer = target.pair.to_b}));
    require_eq(*(uint64_t *)target.window.bytes, 100);
}

TEST(atomics, need_the_rights_for_what_they_do)
{
    uint64_t before = 99;
    struct target blind = target_open(WEFT_REMOTE_WRITABLE);
    await_status(blind.pair.a, start_add(&blind, 1, &before, 0), WEFT_ERR_ACCESS);
    await_ok(blind.pair.a, start_add(&blind, 2, NULL, WEFT_DELIVERY));
    require(*(uint64_t *)blind.window.bytes == 2 && before == 99);

    struct target frozen = target_open(WEFT_REMOTE_READABLE);
    await_status(frozen.pair.a, start_add(&frozen, 1, &before, 0), WEFT_ERR_ACCESS);
    await_status(frozen.pair.a, start_add(&frozen, 1, NULL, WEFT_DELIVERY), WEFT_ERR_ACCESS);
    start_add(&frozen, 1, NULL, WEFT_INJECT);
    require_status(await_kind(frozen.pair.a, WEFT_EVENT).status, WEFT_ERR_ACCESS);
    check_example(&frozen, WEFT_UINT64, &(struct example){WEFT_ATOMIC_READ, 4, 0, 0, 4}, true);
    require_quiet(&frozen.pair);
}

TEST(atomics, a_bad_key_does_not_stall_the_messages_behind_it)
{
    struct target target = target_open(READ_WRITE);
    target.window.whole.key ^= 0x5555555555555555;
    op_t refused = start_add(&target, 1, NULL, WEFT_DELIVERY);
    exchange(&target.pair, 8);
    await_status(target.pair.a, refused, WEFT_ERR_ACCESS);
    require(all_zero(target.window.bytes, WEFT_MAX_ATOMIC));
}
