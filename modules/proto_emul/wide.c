#include "wide.h"
#include <linux/futex.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

bool wide_swap(uint128_t *target, uint128_t seen, uint128_t wanted)
{
#ifdef __x86_64__
    /* Without -mcx16, compilers call a function that no library has. */
    uint64_t low = (uint64_t)seen, high = (uint64_t)(seen >> 64);
    bool swapped;

    __asm__ volatile("lock cmpxchg16b %1"
                     : "=@ccz"(swapped), "+m"(*target), "+a"(low), "+d"(high)
                     : "b"((uint64_t)wanted), "c"((uint64_t)(wanted >> 64))
                     : "memory");
    return swapped;
#else
    return __sync_bool_compare_and_swap(target, seen, wanted);
#endif
}

uint128_t wide_guess(const uint128_t *target)
{
    const uint64_t *halves = (const uint64_t *)target;

    return __atomic_load_n(&halves[0], __ATOMIC_ACQUIRE) |
           (uint128_t)__atomic_load_n(&halves[1], __ATOMIC_ACQUIRE) << 64;
}

/* False if this processor has no load of 16 bytes that is atomic. It came with AVX and Armv8.4. */
static bool load_at_once(const uint128_t *target, uint128_t *value)
{
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx"))
        return false;
    __asm__ volatile("movdqa %1, %0" : "=x"(*value) : "m"(*target) : "memory");
    return true;
#elif defined(__aarch64__) && defined(HWCAP_USCAT)
    uint64_t low, high;

    if (!(getauxval(AT_HWCAP) & HWCAP_USCAT))
        return false;
    __asm__ volatile("dmb ish; ldp %0, %1, %2; dmb ishld"
                     : "=r"(low), "=r"(high)
                     : "Q"(*target)
                     : "memory");
    *value = (uint128_t)high << 64 | low;
    return true;
#else
    return false;
#endif
}

/* Has the kernel add 0 to the first word, atomically. That fails where a store would fault. */
static bool is_writable(uint128_t *target)
{
    uint32_t nobody_waits = 0;

    return syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, NULL, target,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

uint128_t wide_load(uint128_t *target)
{
    uint128_t value;

    if (load_at_once(target, &value))
        return value;

    /* A swap for the same value proves that both halves were there together. Read-only memory
     * allows no swap, and changes only through another mapping: two equal reads must do there. */
    bool writable = is_writable(target);
    do
        value = wide_guess(target);
    while (writable ? !wide_swap(target, value, value) : wide_guess(target) != value);
    return value;
}
