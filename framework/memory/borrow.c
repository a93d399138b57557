/* Registrations that Weft makes by itself, each for the length of a transfer. */
#include "region.h"
#include <inttypes.h>

/* A registration that the device failed to give up is left for the registry's end to try again. */
static void file_away(struct weft_region *region, int status)
{
    struct registry *registry = region->registry;

    registry_lock(registry);
    if (status == WEFT_OK)
        region_recycle_locked(region);
    else if (status == WEFT_ERR_AGAIN)
        list_append(&registry->retired, &region->queue);
    registry_unlock(registry);
}

bool registry_reap(struct registry *registry)
{
    struct list batch;
    bool freed = false;

    list_init(&batch);
    registry_lock(registry);
    list_splice(&batch, &registry->retired);
    registry_unlock(registry);
    for (struct list *node; (node = list_pop(&batch));) {
        struct weft_region *region = container_of(node, struct weft_region, queue);
        int status = region_deregister(region);

        file_away(region, status);
        freed |= status == WEFT_OK;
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

static void lend_locked(struct weft_region *region)
{
    region->borrowers++;
    atomic_store_explicit(&region->open, true, memory_order_release);
}

/* May let go of the lock for a while. NULL with the error text set. */
static struct weft_region *take_within_limit_locked(struct registry *registry,
                                                    const struct loan *loan)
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
    struct weft_region *region = region_take_locked(registry, loan->wanted, loan->access);
    if (region) {
        region->device = loan->device;
        region->borrowed = true;
        registry->borrowed_count++;
    }
    return region;
}

static void release(struct weft_region *region)
{
    /* A reader in another process is harmless: it finds the key gone and discards what it got. */
    int status = region_deregister(region);
    if (status == WEFT_ERR_AGAIN && (region->pins || region->access & WEFT_REMOTE_WRITABLE)) {
        region_wait_out(region);
        status = region_deregister(region);
    }
    file_away(region, status);
}

/* A peer may read through other hardware than this side sends on, so the key also goes to each
 * device where that is free. */
static int register_for_peer(struct weft_region *region, bool insist)
{
    struct registry *registry = region->registry;
    int status = region_register(region, region->device, insist);

    for (unsigned i = 0; !status && i < registry->context->device_count; i++)
        if (i != region->device &&
            !device_has(registry, i, WEFT_HW_PINS_MEMORY | WEFT_HW_DEVICE_KEYS))
            status = region_register(region, i, insist);
    return status;
}

/* More than is needed is not worth giving up other registrations for, or failing over. */
static int register_and_lend(struct weft_region *region, const struct loan *loan)
{
    struct registry *registry = region->registry;
    bool is_wider = !span_covers(loan->needed, region->span);
    bool cacheable = cache_can_hold(region, loan);

    if (!is_wider || !cacheable || register_for_peer(region, false)) {
        int status = is_wider ? region_deregister(region) : WEFT_OK;

        region->span = loan->needed;
        if (status || register_for_peer(region, true)) {
            release(region);
            return WEFT_ERR_NO_REGISTRATION;
        }
    }
    registry_lock(registry);
    lend_locked(region);
    if (cacheable)
        cache_insert_locked(region, loan);
    registry_unlock(registry);
    return WEFT_OK;
}

static bool is_staged(const struct registry *registry, const struct loan *loan)
{
    return device_has(registry, loan->device, WEFT_HW_STAGES_TRANSFERS) &&
           !(loan->access & REMOTE_ACCESS) &&
           span_length(loan->needed) <= registry->context->devices[loan->device].public.mtu;
}

int region_borrow(struct registry *registry, unsigned device, void *start, size_t length,
                  uint32_t access, struct weft_region **borrowed)
{
    struct loan loan = {device, access, span_at(start, length), span_at(start, length)};
    /* A limit of 0 is to force the fallbacks, so it takes no short cut. */
    bool costly = length && device_has(registry, device, WEFT_HW_PINS_MEMORY) &&
                  registry->context->settings.max_registrations;

    if (costly && is_staged(registry, &loan)) {
        *borrowed = region_at(registry, 0);
        return WEFT_OK;
    }
    registry_lock(registry);
    struct weft_region *hit = costly ? cache_lend_locked(registry, &loan) : NULL;
    struct weft_region *region = hit ? hit : take_within_limit_locked(registry, &loan);
    if (hit)
        lend_locked(hit);
    bool has_retired = !list_empty(&registry->retired);
    registry_unlock(registry);

    if (!region)
        return WEFT_ERR_NO_REGISTRATION;
    if (has_retired)
        registry_reap(registry);
    if (!hit && register_and_lend(region, &loan))
        return WEFT_ERR_NO_REGISTRATION;
    *borrowed = region;
    return WEFT_OK;
}

struct weft_region *region_borrow_registered(struct registry *registry, unsigned device,
                                             void *start, size_t length)
{
    struct loan loan = {device, 0, span_at(start, length), span_at(start, length)};

    registry_lock(registry);
    struct weft_region *region =
        cache_may_have_locked(registry, loan.needed) ? cache_lend_locked(registry, &loan) : NULL;
    if (region)
        lend_locked(region);
    registry_unlock(registry);
    return region;
}

static void give_back(struct weft_region *region, bool revoke)
{
    struct registry *registry = region->registry;

    if (!region->borrowed) {
        if (region->index)
            region->borrowers--;
        return;
    }
    registry_lock(registry);
    bool last = region->borrowers == 1;
    if (last)
        region->open = false; /* before the look at the pins: see region_pin() */
    if (region->cached && (revoke || region->pins))
        cache_remove_locked(region);
    region->borrowers--;
    bool kept = region->cached;
    if (last && kept)
        list_append(&registry->cache.idle, &region->queue);
    registry_unlock(registry);
    if (last && !kept)
        release(region);
}

bool region_withdraw(struct weft_region *region)
{
    if (!region->borrowed || region->cached)
        return true;
    region_deregister(region);
    for (uint32_t left = region->registered; left; left &= left - 1)
        if (!device_has(region->registry, __builtin_ctz(left), WEFT_HW_PINS_MEMORY))
            return false;
    return !region->on_rails;
}

void region_return(struct weft_region *region)
{
    give_back(region, false);
}

void region_revoke(struct weft_region *region)
{
    give_back(region, true);
}
