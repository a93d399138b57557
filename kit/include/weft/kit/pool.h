/* One thread's cache of memory blocks, so that steady traffic never reaches malloc(). */
#ifndef WEFT_KIT_POOL_H
#define WEFT_KIT_POOL_H

#include <stddef.h>

#define POOL_CLASSES 64

struct pool {
    struct block *free[POOL_CLASSES];
    size_t idle_bytes;
    size_t freed_bytes; /* that it had no room to keep */
};

/* NULL, with the error text set, if memory ran out. */
void *pool_get(struct pool *pool, size_t size);
void pool_put(struct pool *pool, void *memory);

/* What a block really occupies. */
size_t pool_footprint(const void *memory);

/* Frees the idle blocks. The pool may be used again, and blocks that are out stay valid. */
void pool_fini(struct pool *pool);

#endif
