#include <string.h>
#include <weft/kit/copy.h>

/* Hides the length's bound from gcc, which would replace the call with its own `rep movs`. */
static void *(*volatile const library_copy)(void *, const void *, size_t) = memcpy;

void copy_in_pieces(uint8_t *to, const uint8_t *from, size_t length)
{
    for (size_t at = 0; at < length; at += LONGEST_COPY)
        library_copy(to + at, from + at, length - at < LONGEST_COPY ? length - at : LONGEST_COPY);
}
