/* What the fuzz targets share. A target takes any bytes, and aborts if Weft breaks a promise. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define insist(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))

_Noreturn void broken(const char *file, int line, const char *condition);

/* The bytes that are left. Numbers past the end are 0. */
struct input {
    const uint8_t *bytes;
    size_t left;
};

uint64_t take_number(struct input *input, size_t width);
struct input take_bytes(struct input *input, size_t most);

static inline uint8_t take_byte(struct input *input)
{
    return (uint8_t)take_number(input, 1);
}

typedef void target_fn(struct input input);
target_fn fuzz_address, fuzz_filters, fuzz_ini, fuzz_packets, fuzz_rails, fuzz_shm, fuzz_tcp,
    fuzz_tls, fuzz_trace;
__attribute__((weak)) target_fn fuzz_verbs; /* only with rdma-core's headers */

/* Loads the modules for good, and returns the target with that name. */
target_fn *target_prepare(const char *name);

/* A file in memory with these bytes. Its path lasts until the slot is used again, and ends with the
 * number FIRST_FILE + slot. */
#define FILE_SLOTS 3
#define FIRST_FILE 100
const char *file_with(struct input contents, unsigned slot);

/* A context that logs into the void. */
struct weft_context *context_with(const char *const *settings);

/* The monotonic clock is a fake that moves this far each time that it is read. */
extern uint64_t clock_step_ns;

/* Unless this is 0, getrandom() is a fake that goes on from it. */
extern uint64_t random_state;

#endif
