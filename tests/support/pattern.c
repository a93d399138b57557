#include "internal.h"

#include <stdlib.h>
#include <string.h>

static void **blocks;
static size_t block_count, block_capacity;

static uint64_t pattern_word(size_t offset, uint64_t seed)
{
    uint64_t word = (offset + 1) * 0x9e3779b97f4a7c15u + (seed + 1) * 0xd1342543de82ef95u;
    return word ^ word >> 32;
}

void pattern_fill(void *buffer, size_t length, uint64_t seed)
{
    uint8_t *bytes = buffer;
    size_t at = 0;
    for (; at + 8 <= length; at += 8)
        memcpy(bytes + at, &(uint64_t){pattern_word(at, seed)}, 8);
    if (at < length)
        memcpy(bytes + at, &(uint64_t){pattern_word(at, seed)}, length - at);
}

size_t pattern_mismatch(const void *buffer, size_t length, uint64_t seed)
{
    const uint8_t *bytes = buffer;
    size_t at = 0;
    for (uint64_t word; at + 8 <= length; at += 8) {
        memcpy(&word, bytes + at, 8);
        if (word != pattern_word(at, seed))
            break;
    }
    while (at < length && bytes[at] == (uint8_t)(pattern_word(at - at % 8, seed) >> at % 8 * 8))
        at++;
    return at;
}

bool all_zero(const void *buffer, size_t length)
{
    const uint8_t *bytes = buffer;
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

void *test_alloc(size_t length)
{
    if (block_count == block_capacity) {
        block_capacity = 2 * block_capacity + 64;
        void **grown = reallocarray(blocks, block_capacity, sizeof(*blocks));
        require(grown);
        blocks = grown;
    }
    blocks[block_count] = calloc(length ? length : 1, 1);
    require(blocks[block_count]);
    return blocks[block_count++];
}

void *pattern_alloc(size_t length, uint64_t seed)
{
    void *buffer = test_alloc(length);
    pattern_fill(buffer, length, seed);
    return buffer;
}

void free_test_memory(void)
{
    while (block_count)
        free(blocks[--block_count]);
    free(blocks);
    blocks = NULL;
    block_capacity = 0;
}
