#include "pattern.h"
#include <endian.h>
#include <string.h>

#define CACHE_LINE 64

static uint64_t scramble(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

static uint64_t word_at(uint64_t message, uint64_t offset)
{
    return htole64(scramble(scramble(message + 1) + offset));
}

void pattern_write(uint8_t *bytes, uint64_t length, uint64_t message)
{
    uint64_t at = 0, word;

    for (; at + sizeof(word) <= length; at += sizeof(word)) {
        word = word_at(message, at);
        memcpy(bytes + at, &word, sizeof(word));
    }
    word = word_at(message, at);
    memcpy(bytes + at, &word, length - at);
}

uint64_t pattern_check(const uint8_t *bytes, uint64_t length, uint64_t message)
{
    uint64_t at = 0, word = word_at(message, 0);

    while (at + sizeof(word) <= length && memcmp(bytes + at, &word, sizeof(word)) == 0) {
        at += sizeof(word);
        word = word_at(message, at);
    }
    /* What is left to look at is one wrong word, or the tail. */
    for (const uint8_t *expected = (const uint8_t *)&word; at < length; at++)
        if (bytes[at] != *expected++)
            break;
    return at;
}

void pattern_touch(const uint8_t *bytes, uint64_t length)
{
    const volatile uint8_t *seen = bytes;

    for (uint64_t at = 0; at < length; at += CACHE_LINE)
        (void)seen[at];
}
