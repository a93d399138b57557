/* Where operations live. An id is a slot's index under a generation, so a late packet that names
 * an ended operation finds nothing. */
#include "op.h"
#include <stdlib.h>
#include <string.h>

#define CHUNK_OPS 32
#define INDEX_BITS 20
#define MAX_OPS (1U << INDEX_BITS)
/* Failed operations are reused once this many have gathered. */
#define MAX_RESTING 256

struct op *op_at(const struct weft_ep *ep, uint32_t index)
{
    return &ep->ops.chunks[index / CHUNK_OPS][index % CHUNK_OPS];
}

static bool add_chunk(struct weft_ep *ep)
{
    struct op_store *store = &ep->ops;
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
        chunk[i].ep = ep;
        chunk[i].id = store->count + i;
        chunk[i].iov = chunk[i].inline_iov;
        chunk[i].next_free = store->free;
        list_init(&chunk[i].queue);
        store->free = &chunk[i];
    }
    store->count += CHUNK_OPS;
    return true;
}

static bool replenish(struct weft_ep *ep)
{
    struct op_store *store = &ep->ops;

    if (store->resting_count < MAX_RESTING && store->count < MAX_OPS && add_chunk(ep))
        return true;
    store->free = store->resting;
    store->resting = NULL;
    store->resting_count = 0;
    if (!store->free)
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for more than %u operations", store->count);
    return store->free;
}

struct op *op_open(struct weft_ep *ep, struct peer *peer, uint32_t kind, bool incoming,
                   uint32_t flags, void *context)
{
    return ep->ops.free || replenish(ep) ? op_take(ep, peer, kind, incoming, flags, context) : NULL;
}

struct op *op_open_probe(struct peer *peer)
{
    struct op *op = op_open(peer->ep, peer, WEFT_EVENT, false, 0, NULL);

    if (op) {
        op->marks |= OP_PROBE;
        op->tickets = 1;
    }
    return op;
}

void op_release(struct op *op)
{
    struct op_store *store = &op->ep->ops;
    struct op **list = op->status ? &store->resting : &store->free;
    struct peer *peer = op->peer;

    op_release_buffer(op);
    pool_put(&op->ep->pool, op->cause);
    store->resting_count += op->status != 0;
    memset(op, 0, offsetof(struct op, ep));
    op->id += MAX_OPS;
    op->next_free = *list;
    *list = op;
    if (peer && --peer->ops == 0 && peer->state == PEER_FAILED)
        peer_schedule(peer); /* to be reaped */
}

struct op *op_find(const struct peer *peer, uint32_t id)
{
    uint32_t index = id % MAX_OPS;
    struct op *op = index < peer->ep->ops.count ? op_at(peer->ep, index) : NULL;

    if (!op || op->id != id || op->peer != peer || op->status)
        return NULL;
    return (op->marks & (OP_LIVE | OP_POSTED | OP_PROBE | OP_RETIRED)) == OP_LIVE ? op : NULL;
}

void ops_fini(struct weft_ep *ep)
{
    for (uint32_t i = 0; i < ep->ops.count / CHUNK_OPS; i++)
        free(ep->ops.chunks[i]);
    free(ep->ops.chunks);
}
