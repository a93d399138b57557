/* One timed run, as both processes understand it. */
#ifndef PERF_JOB_H
#define PERF_JOB_H

#include "clock.h"
#include <weft/weft.h>

#define MAX_WINDOW 4096
#define DEFAULT_WINDOW 64
#define MAX_SIZE (UINT64_C(1) << 40)

enum test {
    TEST_LATENCY,
    TEST_STREAM,
    TEST_COUNT
};

enum operation {
    OP_SEND,
    OP_WRITE,
    OP_WRITE_DATA,
    OP_READ,
    OP_ATOMIC,
    OP_COUNT
};

/* What the two processes do with the bytes. */
enum content {
    CONTENT_IGNORED,
    CONTENT_TOUCHED,
    CONTENT_VERIFIED,
    CONTENT_COUNT
};

enum memory {
    MEMORY_PLAIN,
    MEMORY_WEFT,
    MEMORY_COUNT
};

/* It travels to the peer, hence the fixed widths. */
struct job {
    uint8_t test;
    uint8_t op;
    uint8_t content;
    uint8_t memory;
    uint32_t window; /* operations in flight in a stream */
    uint64_t size;
    uint64_t count;
    uint64_t first; /* the number of the first operation: no two in a session share one */
};

static inline enum weft_kind job_kind(const struct job *job)
{
    static const enum weft_kind kinds[OP_COUNT] = {WEFT_SEND, WEFT_WRITE, WEFT_WRITE, WEFT_READ,
                                                   WEFT_ATOMIC};

    return kinds[job->op];
}

#endif
