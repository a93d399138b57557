/* Reads and writes. */
#include "endpoint.h"

#define READS(handle) (&OBJECT(endpoint, handle)->lanes[WEFT_READ])
#define WRITES(handle) (&OBJECT(endpoint, handle)->lanes[WEFT_WRITE])

static ssize_t access_ranges(struct fid_ep *ep, uint32_t kind, const struct fi_msg_rma *message,
                             uint32_t flags)
{
    struct weft_remote remote[WEFT_MAX_REMOTE];
    struct weft_request request = {
        .kind = kind,
        .flags = flags,
        .context = message->context,
        .iov = message->msg_iov,
        .iov_count = message->iov_count,
        .data = flags & WEFT_DATA ? message->data : 0,
        .remote = remote,
        .remote_count = message->rma_iov_count,
    };

    if (request.remote_count > WEFT_MAX_REMOTE)
        return -FI_EINVAL;
    for (size_t i = 0; i < request.remote_count; i++) {
        const struct fi_rma_iov *range = &message->rma_iov[i];
        remote[i] = (struct weft_remote){range->addr, range->len,
                                         remote_key(OBJECT(endpoint, ep)->domain, range->key)};
    }
    return post(OBJECT(endpoint, ep), message->addr, &request);
}

/* For the calls that name one remote range, which is as long as the local buffers. */
struct target {
    fi_addr_t peer;
    uint64_t address;
    uint64_t key;
    uint64_t data;
};

static ssize_t access_vector(struct fid_ep *ep, uint32_t kind, const struct iovec *iov,
                             size_t count, struct target target, uint32_t flags, void *context)
{
    struct fi_rma_iov range = {target.address, 0, target.key};
    struct fi_msg_rma message = {iov, NULL, count, target.peer, &range, 1, context, target.data};

    for (size_t i = 0; i < count; i++)
        range.len += iov[i].iov_len;
    return access_ranges(ep, kind, &message, flags);
}

static ssize_t write_one(struct fid_ep *ep, const void *buffer, size_t length, struct target target,
                         uint32_t flags, void *context)
{
    struct iovec iov = {(void *)buffer, length};

    return access_vector(ep, WEFT_WRITE, &iov, 1, target, flags, context);
}

static ssize_t access_flagged(struct fid_ep *ep, uint32_t kind, const struct fi_msg_rma *message,
                              uint64_t flags)
{
    if (flags & UNSUPPORTED_FLAGS)
        return -FI_EBADFLAGS;
    return access_ranges(ep, kind, message, lane_flags(OBJECT(endpoint, ep), kind, flags));
}

static ssize_t rma_read_vector(struct fid_ep *ep, const struct iovec *iov, void **desc,
                               size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                               void *context)
{
    return access_vector(ep, WEFT_READ, iov, count, (struct target){peer, address, key},
                         READS(ep)->plain, context);
}

static ssize_t rma_read(struct fid_ep *ep, void *buffer, size_t length, void *desc, fi_addr_t peer,
                        uint64_t address, uint64_t key, void *context)
{
    return rma_read_vector(ep, &(struct iovec){buffer, length}, NULL, 1, peer, address, key,
                           context);
}

static ssize_t rma_read_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return access_flagged(ep, WEFT_READ, message, flags);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    return write_one(ep, buffer, length, (struct target){peer, address, key}, WRITES(ep)->plain,
                     context);
}

static ssize_t rma_write_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                              uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
                              void *context)
{
    return write_one(ep, buffer, length, (struct target){peer, address, key, data},
                     WRITES(ep)->plain | WEFT_DATA, context);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t peer,
                          uint64_t address, uint64_t key)
{
    return write_one(ep, buffer, length, (struct target){peer, address, key}, WRITES(ep)->inject,
                     NULL);
}

static ssize_t rma_inject_data(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
                               fi_addr_t peer, uint64_t address, uint64_t key)
{
    return write_one(ep, buffer, length, (struct target){peer, address, key, data},
                     WRITES(ep)->inject | WEFT_DATA, NULL);
}

static ssize_t rma_write_vector(struct fid_ep *ep, const struct iovec *iov, void **desc,
                                size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                                void *context)
{
    return access_vector(ep, WEFT_WRITE, iov, count, (struct target){peer, address, key},
                         WRITES(ep)->plain, context);
}

static ssize_t rma_write_message(struct fid_ep *ep, const struct fi_msg_rma *message,
                                 uint64_t flags)
{
    return access_flagged(ep, WEFT_WRITE, message, flags);
}

struct fi_ops_rma rma_ops = {
    .size = sizeof rma_ops,
    .read = rma_read,
    .readv = rma_read_vector,
    .readmsg = rma_read_message,
    .write = rma_write,
    .writev = rma_write_vector,
    .writemsg = rma_write_message,
    .inject = rma_inject,
    .writedata = rma_write_data,
    .injectdata = rma_inject_data,
};
