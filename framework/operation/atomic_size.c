/* Which atomic operations there are for which types. */
#include <weft/weft.h>

size_t weft_atomic_size(uint32_t datatype, uint32_t atomic_op)
{
    static const uint8_t sizes[] = {
        1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16, sizeof(long double), 2 * sizeof(long double), 16, 16};
    const uint32_t bitwise = 1U << WEFT_ATOMIC_BOR | 1U << WEFT_ATOMIC_BAND |
                             1U << WEFT_ATOMIC_BXOR | 1U << WEFT_ATOMIC_SWAP_MASKED;
    const uint32_t ordering = 1U << WEFT_ATOMIC_MIN | 1U << WEFT_ATOMIC_MAX |
                              1U << WEFT_ATOMIC_SWAP_LE | 1U << WEFT_ATOMIC_SWAP_LT |
                              1U << WEFT_ATOMIC_SWAP_GE | 1U << WEFT_ATOMIC_SWAP_GT;
    bool floating = datatype >= WEFT_FLOAT && datatype <= WEFT_LONG_DOUBLE_COMPLEX;
    bool is_complex = datatype == WEFT_FLOAT_COMPLEX || datatype == WEFT_DOUBLE_COMPLEX ||
                      datatype == WEFT_LONG_DOUBLE_COMPLEX;

    if (datatype > WEFT_UINT128 || atomic_op > WEFT_ATOMIC_SWAP_MASKED ||
        (floating && (bitwise >> atomic_op & 1)) || (is_complex && (ordering >> atomic_op & 1)))
        return 0;
    return sizes[datatype];
}
