/* Where operations live. An id is a slot's index under a generation, so a late packet that names
 * an ended operation finds nothing. */
#include "op.h"
#include <stdlib.h>
#include <string.h>

#define CHUNK_OPS 32
#define INDEX_BITS 22
#define MAX_OPS (1U << INDEX_BITS)
/* Failed operations are reused once this many have gathered. */
#define MAX_RESTING 256

struct op *op_at(const struct operations *operations, uint32_t index)
{
    return &operations->store.chunks[index / CHUNK_OPS][index % CHUNK_OPS];
}

static bool add_chunk(struct operations *operations)
{
    struct op_store *store = &operations->store;
    size_t chunk_count = store->count / CHUNK_OPS;

    if ((chunk_count & (chunk_count - 1)) == 0) {
        struct op **chunks = realloc(store->chunks, (2 * chunk_count + 1) * sizeof(*chunks));

        if (!chunks)
            return false;
        store->chunks = chunks;
    }

    struct op *chunk = calloc(CHUNK_OPS, sizeof(*chunk));

    if (!chunk)
        return false;
    store->chunks[chunk_count] = chunk;
    for (unsigned i = CHUNK_OPS; i-- > 0;) {
        chunk[i].owner = operations;
        chunk[i].id = store->count + i;
        chunk[i].iov = chunk[i].inline_iov;
        chunk[i].next_free = store->free;
        list_init(&chunk[i].queue);
        store->free = &chunk[i];
    }
    store->count += CHUNK_OPS;
    return true;
}

static bool replenish(struct operations *operations)
{
    struct op_store *store = &operations->store;

    if (store->resting_count < MAX_RESTING && store->count < MAX_OPS && add_chunk(operations))
        return true;
    store->free = store->resting;
    store->resting = NULL;
    store->resting_count = 0;
    if (!store->free)
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for more than %u operations", store->count);
    return store->free;
}

struct op *op_open(struct operations *operations, struct peer *peer, uint32_t kind, bool incoming,
                   uint32_t flags, void *context)
{
    return operations->store.free || replenish(operations)
               ? op_take(operations, peer, kind, incoming, flags, context)
               : NULL;
}

void op_release(struct op *op)
{
    struct op_store *store = &op->owner->store;
    struct op **list = op->status ? &store->resting : &store->free;
    struct peer *peer = op->peer;

    op_release_buffer(op);
    pool_put(&op->owner->station.pool, op->cause);
    store->resting_count += op->status != 0;
    memset(op, 0, offsetof(struct op, owner));
    op->id += MAX_OPS;
    op->next_free = *list;
    *list = op;
    if (peer && --peer->ops == 0 && peer->state == PEER_FAILED)
        peer_schedule(peer); /* to be reaped */
}

struct op *op_find(const struct peer *peer, uint32_t id)
{
    uint32_t index = id % MAX_OPS;
    struct op *op =
        index < operations_of(peer)->store.count ? op_at(operations_of(peer), index) : NULL;

    if (!op || op->id != id || op->peer != peer || op->status)
        return NULL;
    return (op->marks & (OP_LIVE | OP_POSTED | OP_RETIRED)) == OP_LIVE ? op : NULL;
}

void ops_fini(struct operations *operations)
{
    for (uint32_t i = 0; i < operations->store.count / CHUNK_OPS; i++)
        free(operations->store.chunks[i]);
    free(operations->store.chunks);
}
