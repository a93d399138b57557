/* Buffers of one size, which connections borrow only while they have bytes to keep. */
#ifndef TCP_POOL_H
#define TCP_POOL_H

#include <stdlib.h>

struct pool_spare {
    struct pool_spare *next;
};

struct pool {
    size_t size;
    struct pool_spare *spares;
    size_t count;
    size_t unused; /* the lowest `count` since the last trim */
};

static inline void *pool_take(struct pool *pool)
{
    struct pool_spare *spare = pool->spares;
    if (!spare)
        return malloc(pool->size);
    pool->spares = spare->next;
    if (--pool->count < pool->unused)
        pool->unused = pool->count;
    return spare;
}

static inline void pool_give(struct pool *pool, void *buffer)
{
    struct pool_spare *spare = buffer;
    spare->next = pool->spares;
    pool->spares = spare;
    pool->count++;
}

/* Frees the spares that were not needed since the last call, but for one. */
static inline void pool_trim(struct pool *pool)
{
    for (size_t surplus = pool->unused; surplus > 1; surplus--)
        free(pool_take(pool));
    pool->unused = pool->count;
}

static inline void pool_fini(struct pool *pool)
{
    while (pool->spares)
        free(pool_take(pool));
}

#endif
