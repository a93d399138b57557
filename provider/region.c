/* Memory registration. Weft needs none for local buffers, so only remote access opens a region. */
#include "endpoint.h"
#include <sched.h>

#define CLOSE_PATIENCE_MS 2000

struct region {
    struct fid_mr handle;
    struct domain *domain;
    struct weft_region *weft;
};

/* Hardware may hold a piece of the memory until its endpoint makes progress. */
static int withdraw(struct region *region)
{
    struct deadline deadline = deadline_after(CLOSE_PATIENCE_MS);
    int status;

    while ((status = weft_region_close(region->weft)) == WEFT_ERR_AGAIN) {
        if (!deadline_left_ms(deadline))
            return -FI_EBUSY;
        domain_lock(region->domain);
        weft_list_each (node, &region->domain->endpoints) {
            struct endpoint *ep = container_of(node, struct endpoint, in_domain);
            endpoint_enter(ep);
            weft_ep_progress(ep->weft);
            endpoint_leave(ep);
        }
        domain_unlock(region->domain);
        sched_yield();
    }
    return call_result(status);
}

static int region_close(struct fid *fid)
{
    struct region *region = OBJECT(region, fid);
    int result = region->weft ? withdraw(region) : 0;

    if (result)
        return result;
    region->domain->users--;
    free(region);
    return 0;
}

/* A region serves all of the domain's endpoints from the start. */
static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    return other->fclass == FI_CLASS_EP ? 0 : -FI_ENOSYS;
}

static int region_control(struct fid *fid, int command, void *arg)
{
    return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops region_fid_ops = FID_OPS(region_close, region_bind, region_control);

static int register_buffer(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                           uint64_t offset, uint64_t requested_key, uint64_t flags,
                           struct fid_mr **handle, void *context)
{
    struct domain *domain = OBJECT(domain, fid);
    uint32_t remote_access = (access & FI_REMOTE_READ ? WEFT_REMOTE_READABLE : 0) |
                             (access & FI_REMOTE_WRITE ? WEFT_REMOTE_WRITABLE : 0);

    if (flags)
        return -FI_EBADFLAGS;
    if (offset)
        return -FI_EINVAL;
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    if (remote_access) {
        int status =
            weft_region_open(domain->context, (void *)buffer, length, remote_access, &region->weft);
        if (status) {
            free(region);
            return call_failed(status);
        }
    }
    region->handle.fid = (struct fid){FI_CLASS_MR, context, &region_fid_ops};
    region->handle.mem_desc = region;
    region->handle.key = region->weft ? weft_region_key(region->weft) : FI_KEY_NOTAVAIL;
    region->domain = domain;
    domain->users++;
    *handle = &region->handle;
    return 0;
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                           uint64_t offset, uint64_t requested_key, uint64_t flags,
                           struct fid_mr **handle, void *context)
{
    if (count != 1)
        return -FI_EINVAL;
    return register_buffer(fid, iov->iov_base, iov->iov_len, access, offset, requested_key, flags,
                           handle, context);
}

/* Without FI_HMEM, attr->iface means nothing. */
static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                         struct fid_mr **handle)
{
    return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                           attr->requested_key, flags, handle, attr->context);
}

struct fi_ops_mr region_ops = {
    .size = sizeof region_ops,
    .reg = register_buffer,
    .regv = register_vector,
    .regattr = register_attr,
};
