/* Posting a batch of blocks. */
#include "operation/batch.h"
#include "engine/ep.h"
#include "sized.h"
#include <inttypes.h>

static bool lies_within(uint64_t offset, uint64_t length, uint64_t limit)
{
    return offset <= limit && length <= limit - offset;
}

static int check_blocks(const struct weft_batch *batch, uint64_t *length)
{
    for (size_t i = 0; i < batch->block_count; i++) {
        const struct weft_block *block = &batch->blocks[i];
        bool local = !lies_within(block->local, block->length, batch->length);

        if (local || !lies_within(block->remote, block->length, batch->remote.length))
            return weft_fail(WEFT_ERR_INVALID,
                             "block %zu, of %" PRIu64 " bytes at offset %" PRIu64
                             ", lies outside the %" PRIu64 " bytes of the %s",
                             i, block->length, local ? block->local : block->remote,
                             local ? batch->length : batch->remote.length,
                             local ? "local buffer" : "remote range");
        if (block->length > INT64_MAX - *length)
            return weft_fail(WEFT_ERR_INVALID, "the blocks are longer than memory");
        *length += block->length;
    }
    return WEFT_OK;
}

static int check_batch(const struct weft_batch *batch, uint64_t *length)
{
    uint32_t unknown = batch->flags & ~(WEFT_TAGGED | WEFT_DATA | WEFT_FENCE | WEFT_USER_FLAGS);

    if (batch->kind != WEFT_WRITE && batch->kind != WEFT_READ)
        return weft_fail(WEFT_ERR_INVALID, "a batch is a WEFT_WRITE or a WEFT_READ");
    if (unknown)
        return weft_fail(WEFT_ERR_INVALID, "the flags 0x%x do not go with a batch", unknown);
    if ((batch->flags & (WEFT_TAGGED | WEFT_DATA)) == WEFT_DATA)
        return weft_fail(WEFT_ERR_INVALID, "a batch's data goes with its notice: add WEFT_TAGGED");
    if ((batch->length && !batch->buffer) || (batch->block_count && !batch->blocks))
        return weft_fail(WEFT_ERR_INVALID, "a batch's buffer or list of blocks is NULL");
    if (!lies_within(batch->remote.address, batch->remote.length, UINT64_MAX))
        return weft_fail(WEFT_ERR_INVALID, "the remote range wraps around the address space");
    return check_blocks(batch, length);
}

static int post_batch(struct weft_ep *ep, const struct weft_batch *batch, uint64_t length)
{
    struct peer *peer = peer_find(&ep->station, batch->peer);

    if (!peer)
        return peer_unknown(batch->peer);
    if (peer->state == PEER_FAILED)
        return peer_error(peer);
    return ep->operations.room ? batch_start(peer, batch, length) : start_refuse(&ep->operations);
}

int weft_post_batch(struct weft_ep *ep, const struct weft_batch *given)
{
    struct weft_batch batch = {0};
    uint64_t length = 0;
    int status = take_sized(&batch, sizeof(batch), SIZE_THROUGH(struct weft_batch, data), given,
                            "weft_batch");

    if (!status)
        status = check_batch(&batch, &length);
    if (!status)
        status = ep_enter(ep);
    if (status)
        return status;
    status = post_batch(ep, &batch, length);
    if (!status)
        ep_progress(ep); /* sends what the hardware holds back for more */
    ep_leave(ep);
    return status;
}
