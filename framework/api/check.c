/* Checking the application's requests. */
#include "check.h"
#include "base/bytes.h"
#include <inttypes.h>

#define COMPLETION_FLAGS (WEFT_DELIVERY | WEFT_ARRIVAL | WEFT_HANDOVER)
#define READ_FLAGS (COMPLETION_FLAGS | WEFT_FENCE | WEFT_MORE)
#define SOURCE_FLAGS (READ_FLAGS | WEFT_COPY | WEFT_INJECT | WEFT_NOW)

static const uint32_t allowed_flags[] = {
    [WEFT_SEND] = SOURCE_FLAGS | WEFT_TAGGED | WEFT_DATA,
    [WEFT_WRITE] = SOURCE_FLAGS | WEFT_DATA,
    [WEFT_READ] = READ_FLAGS,
    [WEFT_ATOMIC] = SOURCE_FLAGS,
    [WEFT_RECV] = WEFT_TAGGED | WEFT_MULTI | WEFT_DISCARD,
    [WEFT_FLUSH] = 0,
};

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

int request_check(const struct weft_request *request, uint64_t *length)
{
    uint32_t kind = request->kind;

    if (kind > WEFT_FLUSH)
        return weft_fail(WEFT_ERR_INVALID, "%u is not a kind of operation that can be posted",
                         kind);
    if (request->flags & ~(allowed_flags[kind] | WEFT_USER_FLAGS))
        return weft_fail(WEFT_ERR_INVALID, "the flags 0x%x do not go with this kind of operation",
                         request->flags & ~(allowed_flags[kind] | WEFT_USER_FLAGS));
    if ((request->flags & WEFT_INJECT) && (request->flags & COMPLETION_FLAGS))
        return weft_fail(WEFT_ERR_INVALID,
                         "an inject has no completion to wait for delivery: use WEFT_COPY");
    if ((request->flags & (WEFT_NOW | WEFT_COPY | WEFT_INJECT)) == WEFT_NOW)
        return weft_fail(WEFT_ERR_INVALID, "WEFT_NOW needs WEFT_COPY or WEFT_INJECT");
    if ((request->flags & WEFT_MULTI) && (request->flags & WEFT_DISCARD))
        return weft_fail(WEFT_ERR_INVALID, "WEFT_MULTI does not go with WEFT_DISCARD");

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
