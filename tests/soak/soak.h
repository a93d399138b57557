/* The soak: workers exchange verified traffic, and upset their own links and routes, while their
 * supervisor kills, pauses and restarts them. */
#ifndef TESTS_SOAK_H
#define TESTS_SOAK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <weft/weft.h>

#define WORKERS 4
#define MAX_LIVES 16384

/* One run of one worker. Its number is its index. */
struct life {
    struct weft_address address;
    uint64_t region_start, region_key;
    atomic_bool doomed; /* set before it is killed, so errors about it are expected */
    bool reckless;      /* it ends sessions, so its messages may be lost, but never misordered */
    /* Once it has stopped sending: how many messages went to each worker's last life. */
    uint64_t sent[WORKERS];
    atomic_bool quiet, finished;
};

/* Memory that all processes share. */
struct board {
    unsigned seed;
    _Atomic unsigned current[WORKERS]; /* each worker's life, once it is listening; 0 before */
    unsigned starts[WORKERS];
    atomic_bool stop;
    _Atomic uint64_t messages, bytes, one_sided, expected_errors;
    _Atomic uint64_t resets, removals, swaps, rail_bytes;
    struct life lives[MAX_LIVES];
};

/* Exits with 1, saying why, on the first thing that is wrong. */
void work(struct board *board, unsigned worker, unsigned life);

uint64_t clock_ms(void);

#endif
