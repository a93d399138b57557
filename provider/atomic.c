/* Atomics. libfabric counts elements where Weft counts bytes; the enumerations are the same. */
#include "endpoint.h"

_Static_assert((int)FI_UINT128 == WEFT_UINT128 && (int)FI_MSWAP == WEFT_ATOMIC_SWAP_MASKED,
               "v4 took its numbers from libfabric");

enum family {
    WRITE,
    FETCH,
    COMPARE
};

struct elements {
    const struct fi_ioc *ioc;
    size_t count;
};

struct call {
    enum family family;
    const struct fi_msg_atomic *message;
    struct elements compare, result;
};

/* 0 if calls of that family do not have the operation on the datatype. */
static size_t element_size(enum family family, enum fi_datatype datatype, enum fi_op op)
{
    if ((family == COMPARE) != (op >= FI_CSWAP) || (family == WRITE && op == FI_ATOMIC_READ))
        return 0;
    return weft_atomic_size(datatype, op);
}

/* Returns the length in bytes, or a negative error. */
static ssize_t to_bytes(struct elements elements, size_t size, struct iovec iov[WEFT_MAX_IOV])
{
    size_t length = 0;

    if (elements.count > WEFT_MAX_IOV)
        return -FI_EINVAL;
    for (size_t i = 0; i < elements.count; i++) {
        if (elements.ioc[i].count > (WEFT_MAX_ATOMIC - length) / size)
            return -FI_EMSGSIZE;
        iov[i] = (struct iovec){elements.ioc[i].addr, elements.ioc[i].count * size};
        length += iov[i].iov_len;
    }
    return (ssize_t)length;
}

static ssize_t to_remote(const struct domain *domain, const struct fi_msg_atomic *message,
                         size_t size, struct weft_remote remote[WEFT_MAX_REMOTE])
{
    size_t length = 0;

    if (message->rma_iov_count > WEFT_MAX_REMOTE)
        return -FI_EINVAL;
    for (size_t i = 0; i < message->rma_iov_count; i++) {
        const struct fi_rma_ioc *range = &message->rma_iov[i];
        if (range->count > (WEFT_MAX_ATOMIC - length) / size)
            return -FI_EMSGSIZE;
        remote[i] =
            (struct weft_remote){range->addr, range->count * size, remote_key(domain, range->key)};
        length += remote[i].length;
    }
    return (ssize_t)length;
}

static bool gather(struct elements elements, size_t size, ssize_t length, uint8_t *to)
{
    struct iovec iov[WEFT_MAX_IOV];

    if (to_bytes(elements, size, iov) != length)
        return false;
    for (size_t i = 0; i < elements.count; i++)
        if (elements.ioc[i].count)
            to = mempcpy(to, elements.ioc[i].addr, elements.ioc[i].count * size);
    return true;
}

/* Weft fetches into one buffer, so several are filled from a copy when the operation ends. */
static ssize_t post_fetch(struct endpoint *ep, const struct call *call, size_t size, ssize_t length,
                          struct weft_request *request)
{
    struct iovec iov[WEFT_MAX_IOV];

    if (!call->result.count || to_bytes(call->result, size, iov) != length)
        return -FI_EINVAL;
    if (call->result.count == 1) {
        request->result = iov[0].iov_base;
        return request->result ? post(ep, call->message->addr, request) : -FI_EINVAL;
    }
    struct scattered_result *scattered = malloc(sizeof *scattered);
    if (!scattered)
        return -FI_ENOMEM;
    scattered->context = request->context;
    scattered->count = call->result.count;
    memcpy(scattered->iov, iov, scattered->count * sizeof *iov);
    request->flags |= OP_SCATTERED;
    request->context = scattered;
    request->result = scattered->bytes;
    ssize_t result = post(ep, call->message->addr, request);
    if (result)
        free(scattered);
    return result;
}

static ssize_t start(struct fid_ep *handle, const struct call *call, uint32_t flags)
{
    struct endpoint *ep = OBJECT(endpoint, handle);
    const struct fi_msg_atomic *message = call->message;
    struct elements operands = {message->msg_iov,
                                message->op == FI_ATOMIC_READ ? 0 : message->iov_count};
    struct iovec iov[WEFT_MAX_IOV];
    struct weft_remote remote[WEFT_MAX_REMOTE];
    _Alignas(16) uint8_t compare[WEFT_MAX_ATOMIC];
    size_t size = element_size(call->family, message->datatype, message->op);

    if (!size)
        return -FI_EOPNOTSUPP;
    ssize_t length = to_remote(ep->domain, message, size, remote);
    if (length < 0)
        return length;
    if (to_bytes(operands, size, iov) < 0 ||
        (call->family == COMPARE && !gather(call->compare, size, length, compare)))
        return -FI_EINVAL;

    struct weft_request request = {
        .kind = WEFT_ATOMIC,
        .flags = flags,
        .context = message->context,
        .iov = iov,
        .iov_count = operands.count,
        .remote = remote,
        .remote_count = message->rma_iov_count,
        .datatype = message->datatype,
        .atomic_op = message->op,
        .compare = call->family == COMPARE ? compare : NULL,
    };
    return call->family == WRITE ? post(ep, message->addr, &request)
                                 : post_fetch(ep, call, size, length, &request);
}

static unsigned lane_of(const struct call *call)
{
    return call->family == WRITE ? WEFT_ATOMIC : LANE_FETCH;
}

static ssize_t start_flagged(struct fid_ep *ep, const struct call *call, uint64_t flags)
{
    if (flags & (UNSUPPORTED_FLAGS | FI_REMOTE_CQ_DATA))
        return -FI_EBADFLAGS;
    return start(ep, call, lane_flags(OBJECT(endpoint, ep), lane_of(call), flags));
}

/* For the calls that name one remote range, which has as many elements as the local buffers. */
struct target {
    fi_addr_t peer;
    uint64_t address;
    uint64_t key;
    enum fi_datatype datatype;
    enum fi_op op;
    void *context;
    bool inject;
};

static ssize_t start_at(struct fid_ep *ep, struct call call, struct elements operands,
                        struct target target)
{
    const struct lane *lane = &OBJECT(endpoint, ep)->lanes[lane_of(&call)];
    struct elements measure = call.family == WRITE ? operands : call.result;
    struct fi_rma_ioc range = {target.address, 0, target.key};
    struct fi_msg_atomic message = {operands.ioc,    NULL,      operands.count,
                                    target.peer,     &range,    1,
                                    target.datatype, target.op, target.context};

    for (size_t i = 0; i < measure.count; i++)
        range.count += measure.ioc[i].count;
    call.message = &message;
    return start(ep, &call, target.inject ? lane->inject : lane->plain);
}

#define ONE(buffer, count) ((struct elements){&(struct fi_ioc){(void *)(buffer), count}, 1})

static ssize_t write_one(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
                         fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype,
                         enum fi_op op, void *context)
{
    return start_at(ep, (struct call){WRITE}, ONE(buffer, count),
                    (struct target){peer, address, key, datatype, op, context});
}

static ssize_t write_vector(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count,
                            fi_addr_t peer, uint64_t address, uint64_t key,
                            enum fi_datatype datatype, enum fi_op op, void *context)
{
    return start_at(ep, (struct call){WRITE}, (struct elements){ioc, count},
                    (struct target){peer, address, key, datatype, op, context});
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_atomic *message, uint64_t flags)
{
    return start_flagged(ep, &(struct call){WRITE, message}, flags);
}

static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t count, fi_addr_t peer,
                      uint64_t address, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
    return start_at(ep, (struct call){WRITE}, ONE(buffer, count),
                    (struct target){peer, address, key, datatype, op, .inject = true});
}

static ssize_t fetch_one(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
                         void *result, void *result_desc, fi_addr_t peer, uint64_t address,
                         uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
    return start_at(ep, (struct call){FETCH, .result = ONE(result, count)}, ONE(buffer, count),
                    (struct target){peer, address, key, datatype, op, context});
}

static ssize_t fetch_vector(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count,
                            struct fi_ioc *result, void **result_desc, size_t result_count,
                            fi_addr_t peer, uint64_t address, uint64_t key,
                            enum fi_datatype datatype, enum fi_op op, void *context)
{
    return start_at(ep, (struct call){FETCH, .result = {result, result_count}},
                    (struct elements){ioc, count},
                    (struct target){peer, address, key, datatype, op, context});
}

static ssize_t fetch_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
                             struct fi_ioc *result, void **result_desc, size_t result_count,
                             uint64_t flags)
{
    return start_flagged(ep, &(struct call){FETCH, message, .result = {result, result_count}},
                         flags);
}

static ssize_t compare_one(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
                           const void *compare, void *compare_desc, void *result, void *result_desc,
                           fi_addr_t peer, uint64_t address, uint64_t key,
                           enum fi_datatype datatype, enum fi_op op, void *context)
{
    struct call call = {COMPARE, NULL, ONE(compare, count), ONE(result, count)};

    return start_at(ep, call, ONE(buffer, count),
                    (struct target){peer, address, key, datatype, op, context});
}

static ssize_t compare_vector(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc,
                              size_t count, const struct fi_ioc *compare, void **compare_desc,
                              size_t compare_count, struct fi_ioc *result, void **result_desc,
                              size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
                              enum fi_datatype datatype, enum fi_op op, void *context)
{
    struct call call = {COMPARE, NULL, {compare, compare_count}, {result, result_count}};

    return start_at(ep, call, (struct elements){ioc, count},
                    (struct target){peer, address, key, datatype, op, context});
}

static ssize_t compare_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
                               const struct fi_ioc *compare, void **compare_desc,
                               size_t compare_count, struct fi_ioc *result, void **result_desc,
                               size_t result_count, uint64_t flags)
{
    struct call call = {COMPARE, message, {compare, compare_count}, {result, result_count}};

    return start_flagged(ep, &call, flags);
}

static int max_count(enum family family, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
    size_t size = element_size(family, datatype, op);

    if (!size)
        return -FI_EOPNOTSUPP;
    if (count)
        *count = WEFT_MAX_ATOMIC / size;
    return 0;
}

static int write_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
    return max_count(WRITE, datatype, op, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
    return max_count(FETCH, datatype, op, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
    return max_count(COMPARE, datatype, op, count);
}

int atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags)
{
    if (flags & FI_TAGGED)
        return -FI_EOPNOTSUPP;
    if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
        return -FI_EBADFLAGS;
    enum family family = !flags ? WRITE : flags == FI_FETCH_ATOMIC ? FETCH : COMPARE;
    attr->size = element_size(family, datatype, op);
    return max_count(family, datatype, op, &attr->count);
}

struct fi_ops_atomic atomic_ops = {
    .size = sizeof atomic_ops,
    .write = write_one,
    .writev = write_vector,
    .writemsg = write_message,
    .inject = inject,
    .readwrite = fetch_one,
    .readwritev = fetch_vector,
    .readwritemsg = fetch_message,
    .compwrite = compare_one,
    .compwritev = compare_vector,
    .compwritemsg = compare_message,
    .writevalid = write_valid,
    .readwritevalid = fetch_valid,
    .compwritevalid = compare_valid,
};
