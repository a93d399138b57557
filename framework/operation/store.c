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
/* What a burst may leave behind. */
#define KEPT_OPS 8192

/* Stands in for every chunk that was given back. It is never written to. */
static struct op gap[CHUNK_OPS];

struct op *op_at(const struct operations *operations, uint32_t index)
{
    return &operations->store.chunks[index / CHUNK_OPS][index % CHUNK_OPS];
}

/* Makes sure that chunks[first_gap] is a gap. */
static bool find_gap(struct op_store *store)
{
    size_t chunk_count = store->count / CHUNK_OPS;

    while (store->first_gap < chunk_count && store->chunks[store->first_gap] != gap)
        store->first_gap++;
    if (store->first_gap < chunk_count)
        return true;
    if (store->count == MAX_OPS)
        return false;
    if ((chunk_count & (chunk_count - 1)) == 0) {
        struct op **chunks = realloc(store->chunks, (2 * chunk_count + 1) * sizeof(*chunks));

        if (!chunks)
            return false;
        store->chunks = chunks;
    }
    store->chunks[chunk_count] = gap;
    store->count += CHUNK_OPS;
    return true;
}

static bool add_chunk(struct operations *operations)
{
    struct op_store *store = &operations->store;
    struct op *chunk = find_gap(store) ? calloc(CHUNK_OPS, sizeof(*chunk)) : NULL;

    if (!chunk)
        return false;
    store->chunks[store->first_gap] = chunk;
    for (unsigned i = CHUNK_OPS; i-- > 0;) {
        chunk[i].owner = operations;
        chunk[i].id = store->generation * MAX_OPS + store->first_gap * CHUNK_OPS + i;
        chunk[i].iov = chunk[i].inline_iov;
        chunk[i].next_free = store->free;
        list_init(&chunk[i].queue);
        list_init(&chunk[i].sibling);
        store->free = &chunk[i];
    }
    store->resident += CHUNK_OPS;
    store->trim_below = store->resident > KEPT_OPS ? store->resident / 8 : 0;
    return true;
}

static bool replenish(struct operations *operations)
{
    struct op_store *store = &operations->store;

    if (store->resting_count < MAX_RESTING && add_chunk(operations))
        return true;
    store->free = store->resting;
    store->resting = NULL;
    store->resting_count = 0;
    if (!store->free)
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for more than %u operations", store->resident);
    return store->free;
}

struct op *op_open(struct operations *operations, struct peer *peer, uint32_t kind, bool incoming,
                   uint32_t flags, void *context)
{
    if (!operations->store.free && !replenish(operations))
        return NULL;

    struct op *op = op_take(operations, peer, kind, incoming, flags, context);

    if (peer && !(incoming && kind == WEFT_SEND))
        op_tie(op);
    return op;
}

void op_release(struct op *op)
{
    struct op_store *store = &op->owner->store;
    struct op **list = op->status ? &store->resting : &store->free;
    struct peer *peer = op->peer;

    list_remove(&op->sibling);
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

static bool is_unused(const struct op *chunk)
{
    for (unsigned i = 0; i < CHUNK_OPS; i++) {
        if (chunk[i].marks)
            return false;
    }
    return true;
}

/* Leaves those whose chunk is still in the table, and returns their number. */
static uint32_t sift(const struct op_store *store, struct op **list)
{
    uint32_t count = 0;

    while (*list) {
        if (store->chunks[(*list)->id % MAX_OPS / CHUNK_OPS] == gap) {
            *list = (*list)->next_free;
        } else {
            list = &(*list)->next_free;
            count++;
        }
    }
    return count;
}

size_t ops_trim(struct operations *operations, size_t in_use)
{
    struct op_store *store = &operations->store;
    uint32_t before = store->resident;
    struct list unused;

    if (in_use >= store->trim_below)
        return 0;
    list_init(&unused);
    for (uint32_t i = KEPT_OPS / CHUNK_OPS; i < store->count / CHUNK_OPS; i++) {
        if (store->chunks[i] != gap && is_unused(store->chunks[i])) {
            list_append(&unused, &store->chunks[i]->queue);
            store->chunks[i] = gap;
            store->resident -= CHUNK_OPS;
        }
    }
    sift(store, &store->free);
    store->resting_count = sift(store, &store->resting);
    weft_list_each_safe (node, &unused)
        free(container_of(node, struct op, queue));
    store->first_gap = 0;
    store->trim_below = store->resident > KEPT_OPS ? (uint32_t)(in_use + 1) / 2 : 0;
    /* The slots of a burst are used a few times each, and their next ids should differ. */
    store->generation += 101;
    return (before - store->resident) * sizeof(struct op);
}

void ops_init(struct operations *operations)
{
    scope_init(&operations->scope);
    list_init(&operations->paused);
    list_init(&operations->batches);
}

void ops_fini(struct operations *operations)
{
    for (uint32_t i = 0; i < operations->store.count / CHUNK_OPS; i++) {
        if (operations->store.chunks[i] != gap)
            free(operations->store.chunks[i]);
    }
    free(operations->store.chunks);
}
