/* Memory registration, and the counters of what peers do to registered memory.
 *
 * Weft's ordinary regions are what hardware can reach by itself. A domain whose keys the
 * application chooses, or that counts remote accesses, has named regions instead. */
#include "endpoint.h"
#include <sched.h>
#include <sys/random.h>

#define CLOSE_PATIENCE_MS 2000

struct region {
    struct fid_mr handle;
    struct domain *domain;
    struct weft_region *weft;
    struct keyed_node counted; /* in the domain's table, if it has a counter */
    struct counter *counter;
};

/* ---- Counters ---- */

/* A region's counter drives the endpoints through which it may advance. */
static void leave_targets(struct counter *counter, const struct list *end)
{
    for (struct list *node = counter->watch.domain->targets.next; node != end; node = node->next)
        watch_remove(&counter->watch, container_of(node, struct endpoint, in_targets));
}

static int join_targets(struct counter *counter)
{
    struct domain *domain = counter->watch.domain;

    weft_list_each (node, &domain->targets) {
        int result = watch_add(&counter->watch, container_of(node, struct endpoint, in_targets));
        if (result) {
            leave_targets(counter, node);
            return result;
        }
    }
    list_append(&domain->region_counters, &counter->in_domain);
    return 0;
}

int regions_add_target(struct endpoint *ep)
{
    weft_list_each (node, &ep->domain->region_counters) {
        int result = watch_add(&container_of(node, struct counter, in_domain)->watch, ep);
        if (result)
            return result;
    }
    list_append(&ep->domain->targets, &ep->in_targets);
    endpoint_enter(ep);
    ep->counts_for_regions = true;
    endpoint_leave(ep);
    return 0;
}

void regions_count_write(struct domain *domain, uint64_t key)
{
    pthread_mutex_lock(&domain->counted_lock);
    struct keyed_node *node = keyed_first(&domain->counted, (struct key){key});
    if (node)
        container_of(node, struct region, counted)->counter->successes++;
    pthread_mutex_unlock(&domain->counted_lock);
}

static int bind_counter(struct region *region, struct counter *counter)
{
    struct domain *domain = region->domain;

    if (counter->watch.domain != domain)
        return -FI_EDOMAIN;
    if (!domain->counts_accesses || !region->weft || region->counter)
        return -FI_EINVAL;
    int result = counter->regions ? 0 : join_targets(counter);
    if (result)
        return result;
    counter->regions++;
    pthread_mutex_lock(&domain->counted_lock);
    region->counter = counter;
    keyed_append(&domain->counted, &region->counted, (struct key){weft_region_key(region->weft)});
    pthread_mutex_unlock(&domain->counted_lock);
    return 0;
}

static void unbind_counter(struct region *region)
{
    struct domain *domain = region->domain;

    domain_lock(domain);
    pthread_mutex_lock(&domain->counted_lock);
    keyed_remove(&domain->counted, &region->counted);
    pthread_mutex_unlock(&domain->counted_lock);
    if (!--region->counter->regions) {
        leave_targets(region->counter, &domain->targets);
        list_remove(&region->counter->in_domain);
    }
    domain_unlock(domain);
}

/* ---- Regions ---- */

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
    if (region->counter)
        unbind_counter(region);
    region->domain->users--;
    free(region);
    return 0;
}

static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct region *region = OBJECT(region, fid);

    /* A region serves all of the domain's endpoints from the start. */
    if (other->fclass != FI_CLASS_CNTR)
        return other->fclass == FI_CLASS_EP ? 0 : -FI_ENOSYS;
    if (flags != FI_REMOTE_WRITE)
        return -FI_EBADFLAGS;
    domain_lock(region->domain);
    int result = bind_counter(region, OBJECT(counter, other));
    domain_unlock(region->domain);
    return result;
}

static int region_control(struct fid *fid, int command, void *arg)
{
    return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops region_fid_ops = FID_OPS(region_close, region_bind, region_control);

static int open_named(struct region *region, void *start, size_t length, uint32_t access,
                      uint64_t name)
{
    struct domain *domain = region->domain;
    uint64_t address = domain->chosen_keys ? 0 : (uintptr_t)start;
    int status;

    if (domain->chosen_keys && name > UINT32_MAX)
        return -FI_EKEYREJECTED;
    do {
        if (!domain->chosen_keys && getrandom(&name, sizeof name, 0) < 0)
            return -errno;
        status = weft_region_open_named(domain->context, start, length,
                                        access | (domain->counts_accesses ? WEFT_REPORTED : 0),
                                        (uint32_t)name, address, &region->weft);
    } while (status == WEFT_ERR_AGAIN && !domain->chosen_keys);
    return status == WEFT_ERR_AGAIN ? -FI_ENOKEY : call_result(status);
}

static int open_region(struct region *region, void *start, size_t length, uint32_t access,
                       uint64_t requested_key)
{
    const struct domain *domain = region->domain;

    if (access && (domain->chosen_keys || domain->counts_accesses))
        return open_named(region, start, length, access, requested_key);
    int status = weft_region_open(domain->context, start, length, access, &region->weft);
    /* For local buffers a region only saves registering them for each transfer. */
    return access ? call_result(status) : 0;
}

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
    region->domain = domain;
    int result = open_region(region, (void *)buffer, length, remote_access, requested_key);
    if (result) {
        free(region);
        return result;
    }
    region->handle.fid = (struct fid){FI_CLASS_MR, context, &region_fid_ops};
    region->handle.mem_desc = region;
    if (domain->chosen_keys)
        region->handle.key = requested_key;
    else
        region->handle.key = remote_access ? weft_region_key(region->weft) : FI_KEY_NOTAVAIL;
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
