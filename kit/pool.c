#include <stdint.h>
#include <stdlib.h>
#include <weft/kit/pool.h>
#include <weft/module.h>

/* Without the sanitizer, its header makes these do nothing. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

#define SMALLEST_SHIFT 6
/* What a burst may leave behind. */
#define MAX_IDLE_BYTES (16U << 20)

struct block {
    struct block *next;
    size_t size;
};

/* Four classes to each doubling waste at most a fifth. Rounds *size up to its class. */
static unsigned class_of(size_t *size)
{
    size_t last = *size > 1U << SMALLEST_SHIFT ? *size - 1 : 1U << SMALLEST_SHIFT;
    unsigned top = 63 - (unsigned)__builtin_clzl(last);
    size_t quarters = last >> (top - 2);

    *size = (quarters + 1) << (top - 2);
    return (top - SMALLEST_SHIFT) * 4 + (unsigned)(quarters - 4);
}

void *pool_get(struct pool *pool, size_t size)
{
    size_t total = size < SIZE_MAX / 4 ? size + sizeof(struct block) : SIZE_MAX / 4;
    unsigned size_class = class_of(&total);
    struct block *block = size_class < POOL_CLASSES ? pool->free[size_class] : NULL;

    if (block) {
        pool->free[size_class] = block->next;
        pool->idle_bytes -= total;
        ASAN_UNPOISON_MEMORY_REGION(block + 1, size);
        return block + 1;
    }
    block = malloc(total);
    if (!block) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for %zu bytes", size);
        return NULL;
    }
    block->size = total;
    return block + 1;
}

void pool_put(struct pool *pool, void *memory)
{
    if (!memory)
        return;

    struct block *block = (struct block *)memory - 1;
    unsigned size_class = class_of(&block->size);

    if (size_class >= POOL_CLASSES || pool->idle_bytes + block->size > MAX_IDLE_BYTES) {
        pool->freed_bytes += block->size;
        free(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(memory, block->size - sizeof(*block));
    block->next = pool->free[size_class];
    pool->free[size_class] = block;
    pool->idle_bytes += block->size;
}

size_t pool_footprint(const void *memory)
{
    return ((const struct block *)memory - 1)->size;
}

void pool_fini(struct pool *pool)
{
    for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++) {
        for (struct block *block = pool->free[size_class], *next; block; block = next) {
            next = block->next;
            free(block);
        }
    }
    *pool = (struct pool){0};
}
