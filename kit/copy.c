#include <stdatomic.h>
#include <string.h>
#include <weft/kit/copy.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define ZEN_3_AND_4 0x19
#define SHORTEST_WHOLE (16u << 10) /* from here on, `rep movsb` wins on other processors */

/* Hides the length's bound from gcc, which would replace the call with its own `rep movs`. */
static void *(*volatile const library_copy)(void *, const void *, size_t) = memcpy;

static size_t find_shortest_whole(void)
{
#ifdef __x86_64__
    unsigned signature, other[3];

    __cpuid(1, signature, other[0], other[1], other[2]);
    if ((signature >> 8 & 0xf) + (signature >> 20 & 0xff) == ZEN_3_AND_4)
        return SIZE_MAX;
#endif
    return SHORTEST_WHOLE;
}

void copy_in_pieces(uint8_t *to, const uint8_t *from, size_t length)
{
    static atomic_size_t known;
    size_t shortest_whole = atomic_load_explicit(&known, memory_order_relaxed);

    if (!shortest_whole)
        known = shortest_whole = find_shortest_whole();

    size_t piece = length < shortest_whole ? LONGEST_COPY : length;

    for (size_t at = 0; at < length; at += piece)
        library_copy(to + at, from + at, length - at < piece ? length - at : piece);
}
