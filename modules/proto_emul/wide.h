/* Atomic access to 16 aligned bytes, which C leaves to a library that may use a lock. */
#ifndef PROTO_EMUL_WIDE_H
#define PROTO_EMUL_WIDE_H

#include <stdbool.h>

typedef unsigned __int128 uint128_t;

bool wide_swap(uint128_t *target, uint128_t seen, uint128_t wanted);

/* May mix the halves of two values, so it serves only as what a swap expects. */
uint128_t wide_guess(const uint128_t *target);

/* Works on read-only memory too. */
uint128_t wide_load(uint128_t *target);

#endif
