/* The application's requests: checked, and turned into operations. */
#include "post.h"
#include "base/bytes.h"
#include <inttypes.h>

#define SOURCE_FLAGS (WEFT_DELIVERY | WEFT_COPY | WEFT_INJECT | WEFT_FENCE)

static const uint32_t allowed_flags[] = {
    [WEFT_SEND] = SOURCE_FLAGS | WEFT_TAGGED | WEFT_DATA,
    [WEFT_WRITE] = SOURCE_FLAGS | WEFT_DATA,
    [WEFT_READ] = WEFT_DELIVERY | WEFT_FENCE,
    [WEFT_ATOMIC] = SOURCE_FLAGS,
    [WEFT_RECV] = WEFT_TAGGED | WEFT_MULTI | WEFT_DISCARD,
    [WEFT_FLUSH] = 0,
};

size_t weft_atomic_size(uint32_t datatype, uint32_t atomic_op)
{
    static const uint8_t sizes[] = {
        1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16, sizeof(long double), 2 * sizeof(long double), 16, 16};
    const uint32_t bitwise = 1U << WEFT_ATOMIC_BOR | 1U << WEFT_ATOMIC_BAND |
                             1U << WEFT_ATOMIC_BXOR | 1U << WEFT_ATOMIC_SWAP_MASKED;
    const uint32_t ordering = 1U << WEFT_ATOMIC_MIN | 1U << WEFT_ATOMIC_MAX |
                              1U << WEFT_ATOMIC_SWAP_LE | 1U << WEFT_ATOMIC_SWAP_LT |
                              1U << WEFT_ATOMIC_SWAP_GE | 1U << WEFT_ATOMIC_SWAP_GT;
    bool floating = datatype >= WEFT_FLOAT && datatype <= WEFT_LONG_DOUBLE_COMPLEX;
    bool is_complex = datatype == WEFT_FLOAT_COMPLEX || datatype == WEFT_DOUBLE_COMPLEX ||
                      datatype == WEFT_LONG_DOUBLE_COMPLEX;

    if (datatype > WEFT_UINT128 || atomic_op > WEFT_ATOMIC_SWAP_MASKED ||
        (floating && (bitwise >> atomic_op & 1)) || (is_complex && (ordering >> atomic_op & 1)))
        return 0;
    return sizes[datatype];
}

static int check_buffer(const struct weft_request *request, uint64_t *length)
{
    if (request->iov_count > WEFT_MAX_IOV)
        return weft_fail(WEFT_ERR_LIMIT, "a vector has at most %d pieces, not %zu", WEFT_MAX_IOV,
                         request->iov_count);
    if (request->iov_count && !request->iov)
        return weft_fail(WEFT_ERR_INVALID, "the request counts pieces but has no iov");
    for (size_t i = 0; i < request->iov_count; i++) {
        const struct iovec *piece = &request->iov[i];
        bool unused = request->kind == WEFT_ATOMIC && request->atomic_op == WEFT_ATOMIC_READ;

        if ((piece->iov_len && !piece->iov_base && !unused) || piece->iov_len > INT64_MAX - *length)
            return weft_fail(WEFT_ERR_INVALID, "a buffer is NULL, or longer than memory");
        *length += piece->iov_len;
    }
    if ((request->flags & (WEFT_COPY | WEFT_INJECT)) && *length > WEFT_MAX_INJECT)
        return weft_fail(WEFT_ERR_LIMIT, "an inject or copy takes at most %d bytes, not %" PRIu64,
                         WEFT_MAX_INJECT, *length);
    return WEFT_OK;
}

static int check_remote(const struct weft_request *request, uint64_t *length)
{
    uint64_t total = 0;

    if (request->remote_count > WEFT_MAX_REMOTE)
        return weft_fail(WEFT_ERR_LIMIT, "an operation names at most %d remote ranges, not %zu",
                         WEFT_MAX_REMOTE, request->remote_count);
    if (!request->remote || !request->remote_count)
        return weft_fail(WEFT_ERR_INVALID, "a write, read or atomic needs a remote range");
    for (size_t i = 0; i < request->remote_count; i++)
        total += min_u64(request->remote[i].length, INT64_MAX / WEFT_MAX_REMOTE);
    if (request->kind == WEFT_ATOMIC && request->atomic_op == WEFT_ATOMIC_READ)
        *length = total;
    if (total != *length)
        return weft_fail(WEFT_ERR_INVALID,
                         "the remote ranges have %" PRIu64 " bytes and the local buffer %" PRIu64,
                         total, *length);
    return WEFT_OK;
}

static int check_atomic(const struct weft_request *request, uint64_t length)
{
    size_t size = weft_atomic_size(request->datatype, request->atomic_op);
    bool compares = request->atomic_op >= WEFT_ATOMIC_SWAP_EQ;

    if (!size)
        return weft_fail(WEFT_ERR_INVALID, "atomic operation %u is not defined on datatype %u",
                         request->atomic_op, request->datatype);
    if (length > WEFT_MAX_ATOMIC)
        return weft_fail(WEFT_ERR_LIMIT, "an atomic takes at most %d bytes, not %" PRIu64,
                         WEFT_MAX_ATOMIC, length);
    for (size_t i = 0; i < request->remote_count; i++) {
        if (request->remote[i].length % size)
            return weft_fail(WEFT_ERR_INVALID,
                             "an atomic's ranges hold whole elements of %zu bytes", size);
    }
    if ((compares && !request->compare) ||
        ((compares || request->atomic_op == WEFT_ATOMIC_READ) && !request->result))
        return weft_fail(WEFT_ERR_INVALID,
                         "that atomic needs `result`, and to swap also `compare`");
    if (request->result && (request->flags & WEFT_INJECT))
        return weft_fail(WEFT_ERR_INVALID,
                         "an atomic that fetches needs its completion: do not inject it");
    return WEFT_OK;
}

static int check(const struct weft_request *request, uint64_t *length)
{
    uint32_t kind = request->kind;

    if (kind > WEFT_FLUSH)
        return weft_fail(WEFT_ERR_INVALID, "%u is not a kind of operation that can be posted",
                         kind);
    if (request->flags & ~(allowed_flags[kind] | WEFT_USER_FLAGS))
        return weft_fail(WEFT_ERR_INVALID, "the flags 0x%x do not go with this kind of operation",
                         request->flags & ~(allowed_flags[kind] | WEFT_USER_FLAGS));
    if ((request->flags & WEFT_INJECT) && (request->flags & WEFT_DELIVERY))
        return weft_fail(WEFT_ERR_INVALID,
                         "an inject has no completion to wait for delivery: use WEFT_COPY");

    int status = check_buffer(request, length);

    if (!status && kind >= WEFT_WRITE && kind <= WEFT_ATOMIC)
        status = check_remote(request, length);
    if (!status && kind == WEFT_ATOMIC)
        status = check_atomic(request, *length);
    if (!status && (request->flags & WEFT_MULTI) &&
        (request->iov_count != 1 || !*length || request->message))
        status = weft_fail(WEFT_ERR_INVALID,
                           "WEFT_MULTI takes one buffer that is not empty, and no claim");
    return status;
}

static void gather(uint8_t *to, const struct weft_request *request)
{
    for (size_t i = 0; i < request->iov_count; to += request->iov[i++].iov_len)
        copy_bytes(to, request->iov[i].iov_base, request->iov[i].iov_len);
}

/* An atomic's buffer is where its result goes. */
static int take_atomic(struct op *op, const struct weft_request *request, uint64_t length)
{
    uint8_t *operands = op->copy = pool_get(&op->ep->pool, 2 * length);

    if (!operands)
        return WEFT_ERR_NO_MEMORY;
    memset(operands, 0, 2 * length);
    if (request->atomic_op != WEFT_ATOMIC_READ)
        gather(operands, request);
    if (request->atomic_op >= WEFT_ATOMIC_SWAP_EQ)
        copy_bytes(operands + length, request->compare, length);
    op->public.operands = operands;
    op->public.datatype = (uint16_t)request->datatype;
    op->public.atomic_op = (uint16_t)request->atomic_op;
    op->public.fetching = request->result;
    return op_set_buffer(op, &(struct iovec){request->result ? request->result : operands, length},
                         1);
}

static int take_buffer(struct op *op, const struct weft_request *request, uint64_t length)
{
    if (request->kind == WEFT_ATOMIC)
        return take_atomic(op, request, length);
    if (!(request->flags & (WEFT_COPY | WEFT_INJECT)))
        return op_set_buffer(op, request->iov, request->iov_count);
    op->copy = pool_get(&op->ep->pool, length);
    if (!op->copy)
        return WEFT_ERR_NO_MEMORY;
    gather(op->copy, request);
    return op_set_buffer(op, &(struct iovec){op->copy, length}, 1);
}

static uint32_t traits_of(const struct op *op)
{
    uint32_t traits = op->public.flags & WEFT_DELIVERY ? WEFT_TRAIT_DELIVERY : 0;

    if (op->iov_count > WEFT_MAX_REMOTE)
        traits |= WEFT_TRAIT_LONG_VECTOR;
    if (op->public.flags & WEFT_DATA)
        traits |= WEFT_TRAIT_DATA | (op->data > UINT32_MAX ? WEFT_TRAIT_WIDE_DATA : 0) |
                  (op->iov_count > 1 || op->public.remote_count > 1 ? WEFT_TRAIT_VECTORED_DATA : 0);
    return traits;
}

static int post_outgoing(struct peer *peer, const struct weft_request *request, uint64_t length)
{
    struct op *op = op_open(peer->ep, peer, request->kind, false, request->flags, request->context);
    int status = op ? take_buffer(op, request, length) : WEFT_ERR_NO_MEMORY;

    if (status) {
        if (op)
            op_release(op);
        return status;
    }
    op->public.length = length;
    op->tag = request->flags & WEFT_TAGGED ? request->tag : 0;
    op->data = request->flags & WEFT_DATA ? request->data : 0;
    if (request->kind != WEFT_SEND) {
        op->public.remote_count = (uint8_t)request->remote_count;
        for (size_t i = 0; i < request->remote_count; i++)
            op->public.remote[i] = request->remote[i];
    }
    op->traits = traits_of(op);
    peer->ep->unpolled_cost += MESSAGE_COST + min_u64(length, UNPOLLED_LIMIT / 16);
    send_submit(op);
    /* An application that only injects makes no progress, so its queue would never shrink. */
    if ((request->flags & WEFT_INJECT) && !list_empty(&peer->runnable) && peer->link &&
        send_resume(peer))
        peer_refresh(peer);
    return WEFT_OK;
}

static int post_flush(struct weft_ep *ep, struct peer *peer, const struct weft_request *request)
{
    struct op *op = op_open(ep, peer, WEFT_FLUSH, false, request->flags, request->context);

    if (!op)
        return WEFT_ERR_NO_MEMORY;
    ep->outgoing++;
    op_activate(op);
    op->awaited = peer ? peer->one_sided : ep->one_sided;
    if (op->awaited)
        list_append(&ep->flushes, &op->queue);
    else
        op_advance(op, WEFT_DONE);
    return WEFT_OK;
}

static int post_receive(struct weft_ep *ep, struct peer *peer, const struct weft_request *request)
{
    if (ep->matcher.receives >= ep->context->settings.max_receives && !request->message)
        return weft_fail(WEFT_ERR_LIMIT, "%zu receives are posted already: raise limits.receives",
                         ep->matcher.receives);

    struct op *op = op_open(ep, peer, WEFT_SEND, true, request->flags, request->context);
    bool discards = request->flags & WEFT_DISCARD;
    int status = op ? op_set_buffer(op, request->iov, discards ? 0 : request->iov_count)
                    : WEFT_ERR_NO_MEMORY;

    if (status) {
        if (op)
            op_release(op);
        return status;
    }
    set_pattern(op, request->flags, request->tag, request->ignore);
    if (request->flags & WEFT_MULTI)
        op->min_free = request->min_free;
    else if (op->iov_count == 1 && op->iov == op->inline_iov)
        op->marks |= OP_SIMPLE;
    return request->message ? match_claimed(op, request->message) : match_receive(op);
}

static int post(struct weft_ep *ep, const struct weft_request *request)
{
    bool claims = request->kind == WEFT_RECV && request->message;
    struct peer *peer = claims ? NULL : peer_find(ep, request->peer);
    uint64_t length = 0;
    int status = check(request, &length);

    if (status)
        return status;
    if ((request->flags & WEFT_MULTI) && (request->flags & WEFT_DISCARD))
        return weft_fail(WEFT_ERR_INVALID, "WEFT_MULTI does not go with WEFT_DISCARD");
    if (!peer && !claims && (request->peer != WEFT_ANY_PEER || request->kind < WEFT_RECV))
        return peer_unknown(request->peer);
    if (request->kind == WEFT_RECV)
        return post_receive(ep, peer, request);
    if (peer && peer->state == PEER_FAILED)
        return peer_error(peer);
    if (ep->outgoing >= ep->context->settings.max_operations)
        return WEFT_ERR_AGAIN;
    return request->kind == WEFT_FLUSH ? post_flush(ep, peer, request)
                                       : post_outgoing(peer, request, length);
}

int weft_post(struct weft_ep *ep, const struct weft_request *given)
{
    struct weft_request request;

    if (!given || given->size != sizeof(request)) {
        int status = copy_sized(&request, sizeof(request), given, "weft_request");

        if (status)
            return status;
        given = &request;
    }

    int status = ep_enter(ep);

    return status ? status : leave_after_post(ep, post(ep, given));
}

int post_message(struct weft_ep *ep, uint32_t kind, weft_peer_t peer, const void *buffer,
                 size_t length, uint64_t tag, uint64_t word, uint32_t flags, void *context)
{
    struct iovec piece = {(void *)buffer, length};

    return post(ep, &(struct weft_request){.kind = kind,
                                           .flags = flags,
                                           .peer = peer,
                                           .context = context,
                                           .iov = &piece,
                                           .iov_count = 1,
                                           .tag = tag,
                                           .ignore = word,
                                           .data = word});
}
