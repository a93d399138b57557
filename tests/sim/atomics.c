/* The corners of atomics, and that they are atomic. tests/suite tries each operation on each
 * datatype. */
#include "rig.h"
#include <complex.h>
#include <math.h>
#include <pthread.h>
#include <sys/mman.h>

#define ADDS 2000
#define BATCH 16

typedef unsigned __int128 uint128_t;

SUITE(atomics);

static struct weft_request atomic_on(weft_peer_t peer, uint32_t datatype, uint32_t atomic_op,
                                     const struct iovec *operands, const struct weft_remote *range)
{
    return (struct weft_request){.size = sizeof(struct weft_request),
                                 .kind = WEFT_ATOMIC,
                                 .peer = peer,
                                 .datatype = datatype,
                                 .atomic_op = atomic_op,
                                 .iov = operands,
                                 .iov_count = operands != NULL,
                                 .remote = range,
                                 .remote_count = 1};
}

/* Applies one operation to *value, from a copy at each alignment, which must all agree. */
static void apply(const struct pair *pair, uint32_t datatype, uint32_t atomic_op, void *value,
                  void *operand, const void *compare)
{
    size_t size = weft_atomic_size(datatype, atomic_op);
    uint8_t before[32], previous[32];

    require(size);
    memcpy(before, value, size);
    for (size_t shift = 0; shift < 2; shift++) {
        struct target target = target_open(pair->b, size + 2, READ_WRITE);
        struct weft_remote range = {target.range.address + shift, size, target.range.key};
        struct iovec operands = {operand, size};
        struct weft_request request = atomic_on(pair->to_b, datatype, atomic_op, &operands, &range);

        memcpy(target.bytes + shift, before, size);
        request.compare = compare;
        request.result = previous;
        require_ok(weft_post(pair->a->ep, &request));
        await_ok(pair->a, NULL);
        require(memcmp(previous, before, size) == 0);
        require(all_zero(target.bytes, shift) && all_zero(target.bytes + shift + size, 2 - shift));
        require(!shift || memcmp(value, target.bytes + shift, size < 10 ? size : 10) == 0);
        memcpy(value, target.bytes + shift, size);
    }
}

#define require_result(type, datatype, op, start, operand, compare, condition)                     \
    do {                                                                                           \
        type value = (start), given[2] = {(operand), (compare)};                                   \
        apply(&pair, datatype, WEFT_ATOMIC_##op, &value, given,                                    \
              WEFT_ATOMIC_##op >= WEFT_ATOMIC_SWAP_EQ ? given + 1 : NULL);                         \
        require(condition);                                                                        \
    } while (0)

TEST(atomics, integers_wrap_within_their_own_width)
{
    struct pair pair = friends(NULL, NULL);
    const uint128_t carry = (uint128_t)1 << 64;

    require_result(int8_t, WEFT_INT8, SUM, 127, 1, 0, value == -128);
    require_result(uint16_t, WEFT_UINT16, PROD, 65535, 65535, 0, value == 1);
    require_result(int32_t, WEFT_INT32, PROD, -3, 7, 0, value == -21);
    require_result(int64_t, WEFT_INT64, MAX, INT64_MIN, INT64_MAX, 0, value == INT64_MAX);
    require_result(int16_t, WEFT_INT16, SWAP_LT, 1, 9, -1, value == 9);
    require_result(uint16_t, WEFT_UINT16, SWAP_LT, 1, 9, 65535, value == 1);
    require_result(uint128_t, WEFT_UINT128, SUM, UINT64_MAX, 1, 0, value == carry);
    require_result(uint128_t, WEFT_UINT128, SWAP_EQ, carry, 9, 0, value == carry);
    require_result(uint128_t, WEFT_UINT128, LAND, carry, carry, 0, value == 1);
}

TEST(atomics, floating_point_follows_its_own_rules)
{
    struct pair pair = friends(NULL, NULL);

    require_result(float, WEFT_FLOAT, SUM, 0x1p24F, 1, 0, value == 0x1p24F);
    require_result(long double, WEFT_LONG_DOUBLE, SUM, 0x1p60L, 1, 0, value - 0x1p60L == 1);
    require_result(double, WEFT_DOUBLE, MIN, -1.5, -2.5, 0, value == -2.5);
    require_result(double, WEFT_DOUBLE, MAX, 1, NAN, 0, value == 1);
    require_result(double, WEFT_DOUBLE, SWAP_EQ, 0.0, 9, -0.0, value == 9);
    require_result(double, WEFT_DOUBLE, SWAP_GE, NAN, 9, NAN, isnan(value));
    require_result(float, WEFT_FLOAT, LOR, -0.0F, 0, 0, value == 0);
    require_result(float complex, WEFT_FLOAT_COMPLEX, PROD, 1 + 2 * I, 3 + 4 * I, 0,
                   value == -5 + 10 * I);
    require_result(double complex, WEFT_DOUBLE_COMPLEX, SWAP_NE, 1 + I, 9, 1, value == 9);
    require_result(long double complex, WEFT_LONG_DOUBLE_COMPLEX, LAND, I, I, 0, value == 1);
}

TEST(atomics, a_read_writes_nothing_so_memory_may_be_read_only)
{
    struct pair pair = friends(NULL, NULL);
    uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct weft_region *region;

    pattern_fill(page, 4096, 1);
    require_eq(mprotect(page, 4096, PROT_READ), 0);
    require_ok(weft_region_open(pair.b->context, page, 4096, WEFT_REMOTE_READABLE, &region));
    for (uint32_t datatype = WEFT_INT8; datatype <= WEFT_UINT128; datatype++) {
        struct weft_remote range = {(uintptr_t)page, WEFT_MAX_ATOMIC, weft_region_key(region)};
        struct weft_request request =
            atomic_on(pair.to_b, datatype, WEFT_ATOMIC_READ, NULL, &range);

        request.result = test_alloc(WEFT_MAX_ATOMIC);
        require_ok(weft_post(pair.a->ep, &request));
        await_ok(pair.a, NULL);
        require_pattern(request.result, WEFT_MAX_ATOMIC, 1);
    }
}

TEST(atomics, each_range_of_a_swap_gets_its_own_operands)
{
    struct pair pair = friends(NULL, NULL);
    struct target target = target_open(pair.b, 24, READ_WRITE);
    uint64_t *cells = memcpy(target.bytes, (uint64_t[]){1, 2, 3}, 24), previous[2];
    uint64_t swaps[] = {30, 10};
    struct weft_remote ranges[] = {{target.range.address + 16, 8, target.range.key},
                                   {target.range.address, 8, target.range.key}};
    struct iovec operands = {swaps, sizeof swaps};
    struct weft_request request =
        atomic_on(pair.to_b, WEFT_UINT64, WEFT_ATOMIC_SWAP_EQ, &operands, ranges);

    request.remote_count = 2;
    request.compare = (uint64_t[]){3, 1};
    request.result = previous;
    require_ok(weft_post(pair.a->ep, &request));
    await_ok(pair.a, NULL);
    require(cells[0] == 10 && cells[1] == 2 && cells[2] == 30);
    require(previous[0] == 3 && previous[1] == 1);
}

/* ---- Under contention ---- */

struct contest {
    uint8_t *memory; /* WEFT_MAX_ATOMIC bytes of counters, and room to shift them */
    uint32_t datatype;
    size_t shift;
};

struct adder {
    const struct contest *contest;
    struct node *node;
    pthread_t thread;
};

/* Adds 1 to every counter, ADDS times, through the node's own endpoint. */
static void *add_many(void *arg)
{
    const struct adder *adder = arg;
    const struct contest *contest = adder->contest;
    struct node *node = adder->node;
    size_t size = weft_atomic_size(contest->datatype, WEFT_ATOMIC_SUM);
    uint8_t ones[WEFT_MAX_ATOMIC] = {0}, *counters = contest->memory + contest->shift;
    struct weft_region *region;

    for (size_t at = 0; at < sizeof ones; at += size)
        ones[at] = 1;
    require_ok(weft_region_open(node->context, counters, sizeof ones, READ_WRITE, &region));

    struct weft_remote range = {(uintptr_t)counters, sizeof ones, weft_region_key(region)};
    struct iovec operands = {ones, sizeof ones};
    struct weft_request request =
        atomic_on(node_connect(node, node), contest->datatype, WEFT_ATOMIC_SUM, &operands, &range);

    request.flags = WEFT_DELIVERY;
    for (size_t posted = 0; node->completion_count < ADDS; weft_ep_progress(node->ep))
        for (; posted < ADDS && posted < node->completion_count + BATCH; posted++)
            require_ok(weft_post(node->ep, &request));
    return NULL;
}

static void require_sums(const struct contest *contest, unsigned adders)
{
    size_t size = weft_atomic_size(contest->datatype, WEFT_ATOMIC_SUM);

    for (size_t at = 0; at < WEFT_MAX_ATOMIC; at += size) {
        uint16_t sum;

        memcpy(&sum, contest->memory + contest->shift + at, sizeof sum);
        require_eq(sum, adders * ADDS);
    }
}

static struct contest contest_open(uint32_t datatype, size_t shift)
{
    test_case("datatype %u, shifted by %zu", datatype, shift);
    return (struct contest){
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), datatype,
        shift};
}

TEST(atomics, stay_atomic_across_threads_contexts_and_hardware)
{
    static const char *const hardware[] = {"weft.hardware=hw_sim", "weft.hardware=hw_shm",
                                           "weft.hardware=hw_sim", "weft.hardware=hw_tcp"};
    const struct contest contests[] = {contest_open(WEFT_UINT16, 0), contest_open(WEFT_UINT64, 1),
                                       contest_open(WEFT_UINT128, 0)};

    for (size_t i = 0; i < COUNT(contests); i++) {
        struct adder adders[COUNT(hardware)];

        for (size_t j = 0; j < COUNT(adders); j++)
            adders[j] = (struct adder){&contests[i], node_open(SETTINGS(hardware[j]))};
        for (size_t j = 0; j < COUNT(adders); j++)
            require_eq(pthread_create(&adders[j].thread, NULL, add_many, &adders[j]), 0);
        for (size_t j = 0; j < COUNT(adders); j++)
            require_eq(pthread_join(adders[j].thread, NULL), 0);
        require_sums(&contests[i], COUNT(adders));
    }
}

static void add_in_step(struct child *other, void *contest)
{
    struct adder adder = {contest, node_open(SETTINGS("weft.hardware=hw_sim"))};

    child_barrier(other);
    add_many(&adder);
    node_close(adder.node);
}

TEST(atomics, stay_atomic_across_processes_that_share_the_memory)
{
    struct contest contests[] = {contest_open(WEFT_UINT32, 0), contest_open(WEFT_UINT128, 0)};

    for (size_t i = 0; i < COUNT(contests); i++) {
        struct child child = child_start(add_in_step, &contests[i]);

        add_in_step(&child, &contests[i]);
        child_join(&child);
        require_sums(&contests[i], 2);
    }
}
