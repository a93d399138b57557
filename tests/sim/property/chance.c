/* What a run draws on: random numbers and memory, both the same each time. */
#include "model.h"
#include <string.h>

#define ARENA_SIZE (32 * MIB)
#define GAP 32
#define RETIRED 0xdd

/* Present only under the address sanitizer. */
extern void __asan_poison_memory_region(const volatile void *, size_t) __attribute__((weak));
extern void __asan_unpoison_memory_region(const volatile void *, size_t) __attribute__((weak));

static _Alignas(4096) uint8_t arena[ARENA_SIZE];
static size_t arena_used;
static struct iovec retired[MAX_DEEDS * 16];
static size_t retired_count;

uint64_t below(struct run *run, uint64_t bound)
{
    run->random_state = run->random_state * 6364136223846793005 + 1442695040888963407;
    return bound ? (run->random_state >> 24) % bound : 0;
}

bool percent(struct run *run, unsigned likelihood)
{
    return below(run, 100) < likelihood;
}

void digest(uint64_t *digest, uint64_t value)
{
    *digest = (*digest ^ value) * 0x100000001b3;
}

void arena_reset(void)
{
    arena_used = retired_count = 0;
}

void *arena_take(size_t length)
{
    uint8_t *buffer = arena + arena_used;
    size_t padded = (length + 7) / 8 * 8 + GAP;

    arena_used += padded;
    require(arena_used <= ARENA_SIZE);
    memset(buffer, UNTOUCHED, length);
    arena_retire(buffer + length, padded - length);
    return buffer;
}

void arena_retire(void *buffer, size_t length)
{
    require(retired_count < COUNT(retired));
    retired[retired_count++] = (struct iovec){buffer, length};
    memset(buffer, RETIRED, length);
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(buffer, length);
}

void arena_require_undisturbed(void)
{
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(arena, arena_used);
    for (size_t i = 0; i < retired_count; i++) {
        const uint8_t *bytes = retired[i].iov_base;
        size_t length = retired[i].iov_len;

        require(!length || (bytes[0] == RETIRED && memcmp(bytes, bytes + 1, length - 1) == 0),
                "memory was written outside a buffer, or after its completion");
    }
}
