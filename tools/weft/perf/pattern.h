/* Bytes that depend on their message and their position, so that a stale, misplaced or missing
 * one shows. */
#ifndef PERF_PATTERN_H
#define PERF_PATTERN_H

#include <stdint.h>

void pattern_write(uint8_t *bytes, uint64_t length, uint64_t message);

/* The offset of the first wrong byte, or `length` if there is none. */
uint64_t pattern_check(const uint8_t *bytes, uint64_t length, uint64_t message);

/* Brings every cache line to this core, as a consumer of the bytes would. */
void pattern_touch(const uint8_t *bytes, uint64_t length);

#endif
