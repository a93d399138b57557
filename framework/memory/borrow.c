/* Registrations that Weft makes by itself, each for the length of a transfer. */
#include "region.h"
#include <inttypes.h>

bool registry_reap(struct registry *registry)
{
    struct region_queue batch = TAILQ_HEAD_INITIALIZER(batch);
    bool freed = false;

    registry_lock(registry);
    TAILQ_CONCAT(&batch, &registry->retired, queue);
    registry_unlock(registry);
    for (struct weft_region *region; (region = TAILQ_FIRST(&batch));) {
        TAILQ_REMOVE(&batch, region, queue);
        bool gone = region_deregister(region) == WEFT_OK;

        registry_lock(registry);
        if (gone)
            region_recycle_locked(region);
        else
            TAILQ_INSERT_TAIL(&registry->retired, region, queue);
        registry_unlock(registry);
        freed |= gone;
    }
    return freed;
}

bool registry_reclaim(struct registry *registry, unsigned device)
{
    for (bool evicted = true; evicted;) {
        if (registry_reap(registry))
            return true;
        registry_lock(registry);
        evicted = cache_evict_locked(registry, device);
        registry_unlock(registry);
    }
    return false;
}

static void lend_locked(struct weft_region *region, size_t length)
{
    region->length = length;
    region->borrowers++;
    atomic_store_explicit(&region->open, true, memory_order_relaxed);
}

/* May let go of the lock for a while. NULL with the error text set. */
static struct weft_region *take_within_limit_locked(struct registry *registry, void *start,
                                                    size_t length, uint32_t access)
{
    uint64_t limit = registry->context->settings.max_registrations;

    while (registry->borrowed_count >= limit) {
        registry_unlock(registry);
        bool freed = registry_reclaim(registry, ANY_DEVICE);
        registry_lock(registry);
        if (!freed && registry->borrowed_count >= limit) {
            weft_fail(WEFT_ERR_NO_REGISTRATION,
                      "memory.max_registrations = %" PRIu64 " is reached; raise it", limit);
            return NULL;
        }
    }
    struct weft_region *region = region_take_locked(registry, start, length, access);
    if (region) {
        region->borrowed = true;
        registry->borrowed_count++;
    }
    return region;
}

static void release(struct weft_region *region)
{
    struct registry *registry = region->registry;

    /* A reader in another process is harmless: it finds the key gone and discards what it got. */
    int status = region_deregister(region);
    if (status && (region->pins || region->access & WEFT_REMOTE_WRITABLE)) {
        region_wait_out(region);
        status = region_deregister(region);
    }
    registry_lock(registry);
    if (status)
        TAILQ_INSERT_TAIL(&registry->retired, region, queue);
    else
        region_recycle_locked(region);
    registry_unlock(registry);
}

/* A peer may read through other hardware than this side sends on, so the key also goes to each
 * device where that is free. */
static int register_for_peer(struct weft_region *region, uint64_t *key)
{
    struct registry *registry = region->registry;
    int status = region_register(region, region->device, key);

    for (unsigned i = 0; !status && i < registry->context->device_count; i++)
        if (i != region->device &&
            !device_has(registry, i, WEFT_HW_PINS_MEMORY | WEFT_HW_DEVICE_KEYS))
            status = region_register(region, i, key);
    return status;
}

static int register_and_lend(struct weft_region *region, bool cacheable)
{
    struct registry *registry = region->registry;
    uint64_t key = region->key;

    cacheable = cacheable && cache_can_hold(region);
    if (register_for_peer(region, &key)) {
        release(region);
        return WEFT_ERR_NO_REGISTRATION;
    }
    registry_lock(registry);
    region->key = key;
    lend_locked(region, region->length);
    if (cacheable)
        cache_insert_locked(region);
    registry_unlock(registry);
    return WEFT_OK;
}

int region_borrow(struct registry *registry, unsigned device, void *start, size_t length,
                  uint32_t access, struct weft_region **borrowed)
{
    bool costly = length && device_has(registry, device, WEFT_HW_PINS_MEMORY);

    registry_lock(registry);
    struct weft_region *hit =
        costly ? cache_find_locked(registry, device, start, length, access) : NULL;
    struct weft_region *region =
        hit ? hit : take_within_limit_locked(registry, start, length, access);
    if (hit)
        lend_locked(hit, length);
    /* A kept key still works on the device, so it must not be one that lets a peer write. */
    bool cacheable =
        costly && registry->cache.state == CACHE_ON && !(access & WEFT_REMOTE_WRITABLE);
    bool has_retired = !TAILQ_EMPTY(&registry->retired);
    registry_unlock(registry);

    if (!region)
        return WEFT_ERR_NO_REGISTRATION;
    if (has_retired)
        registry_reap(registry);
    if (!hit) {
        region->device = device;
        if (register_and_lend(region, cacheable))
            return WEFT_ERR_NO_REGISTRATION;
    }
    *borrowed = region;
    return WEFT_OK;
}

static void give_back(struct weft_region *region, bool revoke)
{
    struct registry *registry = region->registry;

    registry_lock(registry);
    if (region->cached && (revoke || region->pins))
        cache_remove_locked(region);
    bool last = --region->borrowers == 0, kept = region->cached;
    if (last)
        atomic_store_explicit(&region->open, false, memory_order_relaxed);
    registry_unlock(registry);
    if (last && !kept)
        release(region);
}

void region_return(struct weft_region *region)
{
    give_back(region, false);
}

void region_revoke(struct weft_region *region)
{
    give_back(region, true);
}
