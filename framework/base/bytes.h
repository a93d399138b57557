/* Unaligned integers and short copies. Like v4, Weft assumes little-endian hosts. */
#ifndef FRAMEWORK_BYTES_H
#define FRAMEWORK_BYTES_H

#include <stdint.h>
#include <string.h>
#include <weft/kit/copy.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint32_t load32(const uint8_t *from)
{
    uint32_t value;

    memcpy(&value, from, sizeof(value));
    return value;
}

static inline uint64_t load64(const uint8_t *from)
{
    uint64_t value;

    memcpy(&value, from, sizeof(value));
    return value;
}

static inline void store32(uint8_t *to, uint32_t value)
{
    memcpy(to, &value, sizeof(value));
}

static inline void store64(uint8_t *to, uint64_t value)
{
    memcpy(to, &value, sizeof(value));
}

/* memcpy() for payloads: it takes NULL with no length, and makes no call for a word or two. */
static inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (length - 8 <= 8) {
        store64(to, load64(from));
        store64((uint8_t *)to + length - 8, load64((const uint8_t *)from + length - 8));
    } else if (length > LONGEST_COPY) {
        copy_in_pieces(to, from, length);
    } else if (length) {
        memcpy(to, from, length);
    }
}

#endif
