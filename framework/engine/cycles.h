/* The cheapest clock there is, for telling a microsecond from a millisecond. It is never used for
 * a deadline: its rate is only roughly known, and it may jump when a thread changes its core. */
#ifndef FRAMEWORK_CYCLES_H
#define FRAMEWORK_CYCLES_H

#include "env/context.h"

#if defined(__x86_64__)

static inline uint64_t cycles_now(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uint64_t cycles_in_us(uint64_t us)
{
    return us * 2500;
}

#elif defined(__aarch64__)

static inline uint64_t cycles_now(void)
{
    uint64_t count;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}

static inline uint64_t cycles_in_us(uint64_t us)
{
    uint64_t hertz;

    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return us * hertz / 1000000;
}

#else

static inline uint64_t cycles_now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t cycles_in_us(uint64_t us)
{
    return us * 1000;
}

#endif
#endif
