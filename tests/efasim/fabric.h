/* For Criterion programs that run on the software EFA device. Linking fabric.c gives a main() that
 * starts the program again under `weft efasim`. */
#ifndef TESTS_EFASIM_FABRIC_H
#define TESTS_EFASIM_FABRIC_H

#include <criterion/criterion.h>
#include <stdint.h>

/* Every suite takes the same limit, since Criterion mixes up different ones. */
#define TEST_TIMEOUT_S 120

/* A device for this test alone. Returns its name. */
const char *plug(const char *settings);
void change(const char *device, const char *settings);

double seconds_now(void);

/* Bytes that depend on both the seed and the position. */
void fill_pattern(void *bytes, size_t length, uint64_t seed);
bool has_pattern(const void *bytes, size_t length, uint64_t seed);

#endif
