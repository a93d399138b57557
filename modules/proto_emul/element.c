#include "element.h"
#include "wide.h"
#include <pthread.h>
#include <string.h>

/* Any element. The host is little-endian, as the wire is, so a shorter integer is a prefix. */
union value {
    uint128_t bits;
    float f;
    double d;
    long double ld;
    float _Complex fc;
    double _Complex dc;
    long double _Complex ldc;
    uint8_t bytes[sizeof(long double _Complex)];
};

static union value load(const void *from, size_t size)
{
    union value value = {.bytes = {0}};

    if (from)
        memcpy(&value, from, size);
    return value;
}

/* ---- Arithmetic ---- */

static bool is_integer(enum weft_datatype datatype)
{
    return datatype < WEFT_FLOAT || datatype >= WEFT_INT128;
}

/* Runs STATEMENT(member) for the member of a value that holds a floating-point datatype. */
#define WITH_FLOATING(datatype, STATEMENT)                                                         \
    switch (datatype) {                                                                            \
    case WEFT_FLOAT:                                                                               \
        STATEMENT(f);                                                                              \
        break;                                                                                     \
    case WEFT_DOUBLE:                                                                              \
        STATEMENT(d);                                                                              \
        break;                                                                                     \
    case WEFT_LONG_DOUBLE:                                                                         \
        STATEMENT(ld);                                                                             \
        break;                                                                                     \
    case WEFT_FLOAT_COMPLEX:                                                                       \
        STATEMENT(fc);                                                                             \
        break;                                                                                     \
    case WEFT_DOUBLE_COMPLEX:                                                                      \
        STATEMENT(dc);                                                                             \
        break;                                                                                     \
    default:                                                                                       \
        STATEMENT(ldc);                                                                            \
    }

static long double _Complex widen(enum weft_datatype datatype, const union value *value)
{
    long double _Complex wide;

#define WIDEN(member) wide = value->member
    WITH_FLOATING(datatype, WIDEN)
    return wide;
}

static bool is_equal(const struct element_op *element, const union value *a, const union value *b)
{
    if (is_integer(element->datatype))
        return a->bits == b->bits;
    return widen(element->datatype, a) == widen(element->datatype, b);
}

static bool is_less(const struct element_op *element, const union value *a, const union value *b)
{
    if (!is_integer(element->datatype))
        return (long double)widen(element->datatype, a) < (long double)widen(element->datatype, b);

    /* The signed datatypes are the even ones. Flipping the sign bit orders them as unsigned. */
    uint128_t sign = (uint128_t)(element->datatype % 2 == 0) << (8 * element->size - 1);

    return (a->bits ^ sign) < (b->bits ^ sign);
}

static bool is_true(const struct element_op *element, const union value *value)
{
    return !is_equal(element, value, &(union value){.bytes = {0}});
}

static void set_truth(const struct element_op *element, union value *value, bool truth)
{
#define SET_TRUTH(member) value->member = truth
    if (is_integer(element->datatype))
        SET_TRUTH(bits);
    else
        WITH_FLOATING(element->datatype, SET_TRUTH)
}

/* Integers wrap. Floating point rounds in its own type. */
static void add_or_multiply(const struct element_op *element, union value *value,
                            const union value *operand)
{
    bool add = element->atomic_op == WEFT_ATOMIC_SUM;

#define CALCULATE(m) (value->m = add ? value->m + operand->m : value->m * operand->m)
    if (is_integer(element->datatype))
        CALCULATE(bits);
    else
        WITH_FLOATING(element->datatype, CALCULATE)
}

/* For the operations that either store the operand or leave the value alone. */
static bool operand_wins(const struct element_op *element, const union value *value,
                         const union value *operand, const union value *compare)
{
    switch (element->atomic_op) {
    case WEFT_ATOMIC_MIN:
        return is_less(element, operand, value);
    case WEFT_ATOMIC_MAX:
        return is_less(element, value, operand);
    case WEFT_ATOMIC_SWAP_EQ:
        return is_equal(element, compare, value);
    case WEFT_ATOMIC_SWAP_NE:
        return !is_equal(element, compare, value);
    case WEFT_ATOMIC_SWAP_LE:
        return is_less(element, compare, value) || is_equal(element, compare, value);
    case WEFT_ATOMIC_SWAP_LT:
        return is_less(element, compare, value);
    case WEFT_ATOMIC_SWAP_GE:
        return is_less(element, value, compare) || is_equal(element, compare, value);
    case WEFT_ATOMIC_SWAP_GT:
        return is_less(element, value, compare);
    default:
        return element->atomic_op == WEFT_ATOMIC_WRITE;
    }
}

static void combine(const struct element_op *element, union value *value)
{
    union value operand = load(element->operand, element->size);
    union value compare = load(element->compare, element->size);

    switch (element->atomic_op) {
    case WEFT_ATOMIC_SUM:
    case WEFT_ATOMIC_PROD:
        add_or_multiply(element, value, &operand);
        break;
    case WEFT_ATOMIC_LOR:
        set_truth(element, value, is_true(element, value) || is_true(element, &operand));
        break;
    case WEFT_ATOMIC_LAND:
        set_truth(element, value, is_true(element, value) && is_true(element, &operand));
        break;
    case WEFT_ATOMIC_LXOR:
        set_truth(element, value, is_true(element, value) != is_true(element, &operand));
        break;
    case WEFT_ATOMIC_BOR:
        value->bits |= operand.bits;
        break;
    case WEFT_ATOMIC_BAND:
        value->bits &= operand.bits;
        break;
    case WEFT_ATOMIC_BXOR:
        value->bits ^= operand.bits;
        break;
    case WEFT_ATOMIC_SWAP_MASKED:
        value->bits = (operand.bits & compare.bits) | (value->bits & ~compare.bits);
        break;
    default:
        if (operand_wins(element, value, &operand, &compare))
            *value = operand;
    }
}

/* ---- Making it atomic ---- */

static uint128_t load_word(void *target, size_t size, bool swap_follows)
{
    switch (size) {
    case 1:
        return __atomic_load_n((const uint8_t *)target, __ATOMIC_SEQ_CST);
    case 2:
        return __atomic_load_n((const uint16_t *)target, __ATOMIC_SEQ_CST);
    case 4:
        return __atomic_load_n((const uint32_t *)target, __ATOMIC_SEQ_CST);
    case 8:
        return __atomic_load_n((const uint64_t *)target, __ATOMIC_SEQ_CST);
    default:
        return swap_follows ? wide_guess(target) : wide_load(target);
    }
}

static bool swap_word(void *target, size_t size, uint128_t seen, uint128_t wanted)
{
    switch (size) {
    case 1:
        return __sync_bool_compare_and_swap((uint8_t *)target, (uint8_t)seen, (uint8_t)wanted);
    case 2:
        return __sync_bool_compare_and_swap((uint16_t *)target, (uint16_t)seen, (uint16_t)wanted);
    case 4:
        return __sync_bool_compare_and_swap((uint32_t *)target, (uint32_t)seen, (uint32_t)wanted);
    case 8:
        return __sync_bool_compare_and_swap((uint64_t *)target, (uint64_t)seen, (uint64_t)wanted);
    default:
        return wide_swap(target, seen, wanted);
    }
}

static union value update_word(const struct element_op *element, void *target)
{
    union value seen, wanted;

    do {
        wanted = seen = (union value){.bits = load_word(target, element->size, element->operand)};
        combine(element, &wanted);
    } while (element->operand && !swap_word(target, element->size, seen.bits, wanted.bits));
    return seen;
}

/* For the rare element that no instruction covers. Contexts may share memory, so the lock belongs
 * to the process. */
static union value update_locked(const struct element_op *element, void *target)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);

    union value seen = load(target, element->size), wanted = seen;

    combine(element, &wanted);
    if (element->operand)
        memcpy(target, &wanted, element->size);
    pthread_mutex_unlock(&lock);
    return seen;
}

void element_update(const struct element_op *element, void *target, void *previous)
{
    bool is_word = element->size <= sizeof(uint128_t) && (uintptr_t)target % element->size == 0;
    union value seen = is_word ? update_word(element, target) : update_locked(element, target);

    if (previous)
        memcpy(previous, &seen, element->size);
}
