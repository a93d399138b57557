/* Giving back the memory of a burst. */
#include "match.h"
#include <malloc.h>

/* Less than this is not worth a walk over the heap. */
#define WORTH_RETURNING (8U << 20)

void matcher_give_back(struct matcher *matcher)
{
    struct operations *operations = &matcher->operations;
    struct pool *pool = &matcher->station.pool;
    size_t started = matcher->station.context->settings.max_operations - operations->room;
    size_t in_use = started + operations->unfinished + matcher->receives;

    pool->freed_bytes += ops_trim(operations, in_use);
    if (pool->freed_bytes < WORTH_RETURNING ||
        matcher->held_bytes + in_use * sizeof(struct op) > pool->freed_bytes / 8)
        return;
    /* The blocks that the pool keeps lie all over the heap, and each would hold on to a page. */
    pool_fini(pool);
    /* free() returns only the top of the heap. */
    malloc_trim(0);
}
