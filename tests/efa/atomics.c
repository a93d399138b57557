#include <string.h>

#include "steps.h"

/* The target starts as 12, the operand is 10, and a compare value of 12 is equal to it. */
static const struct {
    uint32_t op;
    double result;
} atomic_results[] = {
    {WEFT_ATOMIC_MIN, 10},        {WEFT_ATOMIC_MAX, 12},     {WEFT_ATOMIC_SUM, 22},
    {WEFT_ATOMIC_PROD, 120},      {WEFT_ATOMIC_LOR, 1},      {WEFT_ATOMIC_LAND, 1},
    {WEFT_ATOMIC_BOR, 14},        {WEFT_ATOMIC_BAND, 8},     {WEFT_ATOMIC_LXOR, 0},
    {WEFT_ATOMIC_BXOR, 6},        {WEFT_ATOMIC_READ, 12},    {WEFT_ATOMIC_WRITE, 10},
    {WEFT_ATOMIC_SWAP_EQ, 10},    {WEFT_ATOMIC_SWAP_NE, 12}, {WEFT_ATOMIC_SWAP_LE, 10},
    {WEFT_ATOMIC_SWAP_LT, 12},    {WEFT_ATOMIC_SWAP_GE, 10}, {WEFT_ATOMIC_SWAP_GT, 12},
    {WEFT_ATOMIC_SWAP_MASKED, 8},
};

#define ELEMENTS 3

static void put_elements(uint8_t *bytes, const struct order *order, double value)
{
    const size_t size = order->length / ELEMENTS;
    const uint64_t as_integer = (uint64_t)value;
    const float as_float = (float)value;
    const void *element = order->datatype == WEFT_DOUBLE  ? (const void *)&value
                          : order->datatype == WEFT_FLOAT ? (const void *)&as_float
                                                          : (const void *)&as_integer;

    for (size_t i = 0; i < ELEMENTS; i++)
        memcpy(bytes + i * size, element, size);
}

static bool has_elements(const uint8_t *bytes, const struct order *order, double value)
{
    uint8_t expected[ELEMENTS * sizeof(double)];

    put_elements(expected, order, value);
    /* Not memcmp(): it reads the first difference twice, and says "equal" if the other process
     * has put that byte right in between. */
    for (size_t i = 0; i < order->length; i++)
        if (bytes[i] != expected[i])
            return false;
    return true;
}

static void apply_atomic(struct direction way, const struct order *order, double result)
{
    const struct route route = {"atomic", .request = WRITE_RTA + order->verb - ATOMIC,
                                DC_WRITE_RTA};
    uint8_t *target = way.to->arena + PAYLOAD_AT;

    begin(way, &route, order);
    test_case("atomic from %s to %s: verb %d, operation %u on type %u", name_of(way.from),
              name_of(way.to), order->verb, order->atomic_op, order->datatype);
    put_elements(target, order, 12);
    put_elements(way.from->arena + PAYLOAD_AT, order, 10);
    put_elements(way.from->arena + COMPARE_AT, order, 12);
    put_elements(way.from->arena + RESULT_AT, order, 99);
    side_order(way.from, order);
    await_success(way.from);
    if (order->verb == ATOMIC && !order->delivery)
        pump_until(has_elements(target, order, result));
    require(has_elements(target, order, result));
    require(order->verb == ATOMIC || has_elements(way.from->arena + RESULT_AT, order, 12));
    require_route(way, &route, order);
}

static void atomics_on(struct direction way, uint32_t datatype)
{
    for (size_t i = 0; i < COUNT(atomic_results); i++) {
        const uint32_t op = atomic_results[i].op;
        struct order order =
            one_sided(way, op >= WEFT_ATOMIC_SWAP_EQ ? COMPARE_ATOMIC : FETCH_ATOMIC,
                      ELEMENTS * weft_atomic_size(datatype, op));

        if (!order.length)
            continue;
        order.datatype = datatype;
        order.atomic_op = op;
        order.element_count = ELEMENTS;
        apply_atomic(way, &order, atomic_results[i].result);
        if (order.verb == FETCH_ATOMIC && op != WEFT_ATOMIC_READ) {
            order.verb = ATOMIC;
            /* Only a sum shows by its result alone that it has arrived. */
            order.delivery = op != WEFT_ATOMIC_SUM;
            apply_atomic(way, &order, atomic_results[i].result);
        }
    }
}

void atomics(struct direction way)
{
    for (uint32_t datatype = WEFT_INT8; datatype <= WEFT_DOUBLE; datatype++)
        atomics_on(way, datatype);
}
