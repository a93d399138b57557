/* Stands between Weft and the C library: fails one call, and keeps count of what Weft holds. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include <stddef.h>

/* Of this thread's calls from the library or a module, lets `calls` pass and fails the next. */
void fault_after(unsigned calls);

/* The function that has failed since then, or NULL. */
const char *fault_met(void);

/* How many have been made since then. */
unsigned fault_calls_passed(void);

/* No more calls fail. */
void fault_cancel(void);

struct holdings {
    size_t blocks;
    size_t mappings;
    size_t descriptors;
};

struct holdings holdings_now(void);

#endif
