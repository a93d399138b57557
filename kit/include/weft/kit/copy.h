/* memcpy() for long payloads. */
#ifndef WEFT_KIT_COPY_H
#define WEFT_KIT_COPY_H

#include <stddef.h>
#include <stdint.h>

/* Past this, glibc copies with `rep movsb`. Headers leave payloads unaligned, and that instruction
 * is then slower than the vector loop: for a few KiB, and on AMD's Zen 3 and 4 for any length. */
#define LONGEST_COPY 2048

void copy_in_pieces(uint8_t *to, const uint8_t *from, size_t length);

#endif
