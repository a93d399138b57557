/* An operation's memory: the application's vector, or the ranges that a peer's request names. */
#include "base/bytes.h"
#include "memory/registry.h"
#include "op.h"
#include <inttypes.h>

int op_set_buffer(struct op *op, const struct iovec *iov, size_t count)
{
    uint64_t total = 0;

    if (count > INLINE_IOV) {
        struct iovec *longer = pool_get(&op->owner->station.pool, count * sizeof(*iov));

        if (!longer)
            return WEFT_ERR_NO_MEMORY;
        op->iov = longer;
    }
    /* Empty pieces are left out, so nothing else has to think of them. */
    op->iov_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (iov[i].iov_len)
            op->iov[op->iov_count++] = iov[i];
        total += iov[i].iov_len;
    }
    op->public.capacity = total;
    return WEFT_OK;
}

int op_expose(struct op *op, const void *ranges, size_t count, uint32_t access)
{
    struct weft_op *public = &op->public;
    struct registry *registry = op->owner->station.context->registry;
    struct iovec iov[WEFT_MAX_REMOTE];

    if (count > WEFT_MAX_REMOTE)
        return weft_fail(WEFT_ERR_PROTOCOL, "the request names %zu ranges, and %d is the most",
                         count, WEFT_MAX_REMOTE);
    op->exposed_for = (uint16_t)access;
    public->remote_count = (uint8_t)count;
    copy_bytes(public->remote, ranges, count * sizeof(*public->remote));
    for (unsigned i = 0; i < public->remote_count; i++) {
        const struct weft_remote *range = &public->remote[i];
        /* libfabric's keys have 32 bits. */
        bool short_key = !peer_is_weft(op->peer) && op->peer->who.has_raw_locator;
        int status = region_find(registry, range, access, short_key, &op->exposed[i]);

        if (status)
            return status;
        op->exposed_count++;
        iov[i] = (struct iovec){region_locate(op->exposed[i], range->address), range->length};
    }
    op_set_buffer(op, iov, public->remote_count);
    public->length = public->capacity;
    return WEFT_OK;
}

static void unpin_first(struct op *op, unsigned count)
{
    while (count)
        weft_region_unpin(op->exposed[--count]);
}

int weft_op_pin(struct weft_op *public, uint32_t access, const struct iovec **iov)
{
    struct op *op = op_of(public);

    for (unsigned i = 0; i < op->exposed_count; i++) {
        int status = region_pin(op->exposed[i], access);

        if (status) {
            unpin_first(op, i);
            return status;
        }
        op->exposed_for |= access;
    }
    if (iov)
        *iov = op->iov;
    return (int)op->iov_count;
}

void weft_op_unpin(struct weft_op *public)
{
    unpin_first(op_of(public), op_of(public)->exposed_count);
}

struct iovec op_piece(const struct op *op, uint64_t offset, unsigned *index)
{
    unsigned i = 0;

    for (; offset >= op->iov[i].iov_len; i++)
        offset -= op->iov[i].iov_len;
    *index = i;
    return (struct iovec){(char *)op->iov[i].iov_base + offset, op->iov[i].iov_len - offset};
}

static int copy(struct op *op, uint64_t offset, uint8_t *bytes, size_t length, bool inward)
{
    uint32_t access = inward ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE;
    int status = weft_op_pin(&op->public, access, NULL);
    unsigned index;

    if (status < 0)
        return status;
    while (length) {
        struct iovec piece = op_piece(op, offset, &index);
        size_t part = min_u64(piece.iov_len, length);

        if (inward)
            copy_bytes(piece.iov_base, bytes, part);
        else
            copy_bytes(bytes, piece.iov_base, part);
        offset += part;
        bytes += part;
        length -= part;
    }
    weft_op_unpin(&op->public);
    return WEFT_OK;
}

int weft_op_store(struct weft_op *op, uint64_t offset, const void *bytes, size_t length)
{
    if (offset > op->length || length > op->length - offset || length > op->length - op->done)
        return weft_fail(WEFT_ERR_PROTOCOL,
                         "the peer sent %zu bytes for offset %" PRIu64 ", with %" PRIu64
                         " of %" PRIu64 " here already",
                         length, offset, op->done, op->length);
    if (!op->incoming && op->kind != WEFT_READ && !op->fetching)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer sent bytes for an operation that takes none");

    size_t fitting = offset < op->capacity ? min_u64(length, op->capacity - offset) : 0;

    op->done += length;
    op_of(op)->owner->stored_bytes += length;
    return copy(op_of(op), offset, (uint8_t *)bytes, fitting, true);
}

int weft_op_load(struct weft_op *op, uint64_t offset, void *bytes, size_t length)
{
    if (offset > op->capacity || length > op->capacity - offset)
        return weft_fail(WEFT_ERR_INVALID, "a module reads past the end of the operation's buffer");
    return copy(op_of(op), offset, bytes, length, false);
}

void *weft_op_scratch(struct weft_op *public, size_t size)
{
    struct op *op = op_of(public);

    if (!op->scratch)
        op->scratch = pool_get(&op->owner->station.pool, size);
    return op->scratch;
}

void op_return_borrowed(struct op *op)
{
    if (op->marks & OP_PINNED)
        weft_op_unpin(&op->public);
    op->marks &= ~(uint32_t)(OP_PINNED | OP_TRANSFERRING);
    if (!op->borrowed)
        return;
    for (unsigned i = 0; i < op->iov_count && op->borrowed[i]; i++) {
        if (op->status)
            region_revoke(op->borrowed[i]);
        else
            region_return(op->borrowed[i]);
    }
    pool_put(&op->owner->station.pool, op->borrowed);
    op->borrowed = NULL;
}

int op_borrow(struct op *op, uint32_t access)
{
    /* A receive's buffer may be far longer than its message. */
    uint64_t left = min_u64(op->public.length, op->public.capacity);
    size_t size = op->iov_count * sizeof(*op->borrowed);

    if (op->borrowed || !left)
        return WEFT_OK;
    op->borrowed = pool_get(&op->owner->station.pool, size);
    if (!op->borrowed)
        return WEFT_ERR_NO_REGISTRATION;
    memset(op->borrowed, 0, size);
    op->borrowed_device = peer_device(op->peer)->index;
    for (unsigned i = 0; left; i++) {
        size_t length = min_u64(op->iov[i].iov_len, left);
        struct weft_region *region;
        int status = region_borrow(op->owner->station.context->registry, op->borrowed_device,
                                   op->iov[i].iov_base, length, access, &region);

        if (status) {
            op_return_borrowed(op);
            return status;
        }
        op->borrowed[i] = region;
        left -= length;
    }
    return WEFT_OK;
}

const struct weft_registration *op_registration(struct op *op, unsigned index)
{
    const unsigned device = peer_device(op->peer)->index;

    if (!op->borrowed && !op->gathered && op->iov_count == 1)
        op->gathered = region_borrow_registered(op->owner->station.context->registry, device,
                                                op->iov->iov_base, op->iov->iov_len);

    const struct weft_region *region = op->borrowed ? op->borrowed[index] : op->gathered;
    const struct weft_registration *registration =
        region ? region_registration(region, device) : NULL;

    return registration && registration->state ? registration : NULL;
}

int weft_op_register(struct weft_op *public, uint32_t access,
                     struct weft_remote ranges[WEFT_MAX_REMOTE])
{
    struct op *op = op_of(public);
    uint64_t left = min_u64(public->length, public->capacity);
    int count = 0;

    if (op->iov_count > WEFT_MAX_REMOTE || op->exposed_count)
        return weft_fail(
            WEFT_ERR_UNSUPPORTED,
            "only a local buffer of at most %d pieces can be opened to a peer's hardware",
            WEFT_MAX_REMOTE);

    int status = op_link_status(op);

    if (access & WEFT_REMOTE_WRITABLE)
        access |= WEFT_LOCAL_WRITABLE;
    if (status || (status = op_borrow(op, access)))
        return status;
    op->owner->expects_access = !link_port(op->peer->link)->hardware->register_memory;
    for (; left; left -= ranges[count++].length)
        ranges[count] = (struct weft_remote){(uintptr_t)op->iov[count].iov_base,
                                             min_u64(op->iov[count].iov_len, left),
                                             weft_region_key(op->borrowed[count])};
    return count;
}

int weft_op_withdraw(struct weft_op *public)
{
    struct op *op = op_of(public);
    int status = WEFT_OK;

    for (unsigned i = 0; op->borrowed && i < op->iov_count && op->borrowed[i]; i++)
        if (!region_withdraw(op->borrowed[i]))
            status = WEFT_ERR_AGAIN;
    return status;
}

void op_release_buffer(struct op *op)
{
    while (op->exposed_count)
        region_unref(op->exposed[--op->exposed_count]);
    if (op->iov != op->inline_iov)
        pool_put(&op->owner->station.pool, op->iov);
    op->iov = op->inline_iov;
    pool_put(&op->owner->station.pool, op->copy);
}
