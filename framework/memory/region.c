/* The application's regions, and the checks on a peer's request. */
#include "region.h"
#include <inttypes.h>

/* ---- Opening and closing ---- */

static int register_where(struct weft_region *region, bool choose_keys, uint64_t *key)
{
    struct registry *registry = region->registry;

    for (unsigned i = 0; i < registry->context->device_count; i++) {
        if (!device_access(registry, i, region->access) ||
            device_has(registry, i, WEFT_HW_DEVICE_KEYS) != choose_keys)
            continue;
        if (choose_keys && region->registered)
            return weft_fail(WEFT_ERR_UNSUPPORTED,
                             "two of the devices choose their own keys, and a region has only "
                             "one; list just one of them in weft.hardware");
        int status = region_register(region, i, key);
        if (status)
            return status;
    }
    return WEFT_OK;
}

static int open_region(struct weft_region *region)
{
    struct registry *registry = region->registry;
    uint64_t key = region->key;

    /* A device that chooses half of the key goes first, so that the others get all of it. */
    int status = register_where(region, true, &key);
    if (!status)
        status = register_where(region, false, &key);

    registry_lock(registry);
    if (status) {
        TAILQ_INSERT_TAIL(&registry->retired, region, queue);
    } else {
        region->key = key;
        region->refs = 1;
        region->open = true;
        LIST_INSERT_HEAD(&registry->by_short_key[bucket_of((uint32_t)key)], region, bucket);
    }
    registry_unlock(registry);
    if (status)
        registry_reap(registry);
    return status;
}

int weft_region_open(struct weft_context *context, void *start, size_t length, uint32_t access,
                     struct weft_region **opened)
{
    if (!context || !opened)
        return weft_fail(WEFT_ERR_INVALID, "weft_region_open needs a context and a result");
    if (context_is_inherited(context))
        return weft_fail(WEFT_ERR_INVALID, "this context was opened before a fork; open a new one");
    if (access & ~REMOTE_ACCESS)
        return weft_fail(WEFT_ERR_INVALID, "unknown access bits %#x", access & ~REMOTE_ACCESS);
    if ((!start && length) || length > UINTPTR_MAX - (uintptr_t)start)
        return weft_fail(WEFT_ERR_INVALID, "%zu bytes at %p are not memory", length, start);

    registry_lock(context->registry);
    struct weft_region *region = region_take_locked(context->registry, start, length, access);
    registry_unlock(context->registry);
    int status = region ? open_region(region) : WEFT_ERR_NO_REGISTRATION;
    if (!status)
        *opened = region;
    return status;
}

uint64_t weft_region_key(const struct weft_region *region)
{
    return region->key;
}

int weft_region_close(struct weft_region *region)
{
    if (!region || context_is_inherited(region->registry->context))
        return WEFT_OK;
    registry_lock(region->registry);
    if (atomic_exchange(&region->open, false))
        LIST_REMOVE(region, bucket);
    registry_unlock(region->registry);

    int status = region_deregister(region);
    if (!status)
        region_unref(region);
    return status;
}

void region_unref(struct weft_region *region)
{
    struct registry *registry = region->registry;

    if (atomic_fetch_sub(&region->refs, 1) > 1)
        return;
    registry_lock(registry);
    region_recycle_locked(region);
    registry_unlock(registry);
}

/* ---- Peers' requests ---- */

static struct weft_region *by_key(const struct registry *registry, uint64_t key)
{
    uint32_t index = WEFT_KEY_INDEX(key);
    struct weft_region *region =
        index && index < registry->region_count ? registry->regions[index] : NULL;

    return region && region->open && region->key == key ? region : NULL;
}

/* Why the region does not allow the request, or NULL. */
static const char *objection(const struct weft_region *region, const struct weft_remote *range,
                             uint32_t access)
{
    if (!region)
        return "the key is wrong, or its region is closed";
    uint64_t offset = range->address - (uintptr_t)region->start;
    if (range->length && (offset > region->length || range->length > region->length - offset))
        return "they lie outside the key's region";
    if (access & ~region->access & WEFT_REMOTE_WRITABLE)
        return "the region is not writable";
    return access & ~region->access & WEFT_REMOTE_READABLE ? "the region is not readable" : NULL;
}

/* Two regions can share a short key, so one that allows the request is preferred. */
static struct weft_region *by_short_key(const struct registry *registry,
                                        const struct weft_remote *range, uint32_t access)
{
    uint32_t key = (uint32_t)range->key;
    struct weft_region *found = NULL;

    for (struct weft_region *region = LIST_FIRST(&registry->by_short_key[bucket_of(key)]); region;
         region = LIST_NEXT(region, bucket))
        if ((uint32_t)region->key == key && objection(found, range, access))
            found = region;
    return found;
}

static int refuse(const struct weft_remote *range, const char *why)
{
    return weft_fail(WEFT_ERR_ACCESS, "access to %" PRIu64 " bytes at %#" PRIx64 " is refused: %s",
                     range->length, range->address, why);
}

int region_find(struct registry *registry, const struct weft_remote *range, uint32_t access,
                bool short_key, struct weft_region **found)
{
    registry_lock(registry);
    struct weft_region *region =
        short_key ? by_short_key(registry, range, access) : by_key(registry, range->key);
    if (region && region->borrowed)
        region = NULL;
    const char *why = objection(region, range, access);
    if (region && !why) {
        region->refs++;
        *found = region;
    }
    registry_unlock(registry);
    return why ? refuse(range, why) : WEFT_OK;
}

/* The pin comes before the look at `open`, and closing does the reverse, so one sees the other. */
int region_pin(struct weft_region *region, uint32_t access)
{
    region->pins++;
    bool open = region->open;
    if (open && !(access & ~region->access & REMOTE_ACCESS))
        return WEFT_OK;
    region->pins--;
    return weft_fail(WEFT_ERR_ACCESS, "the region %s",
                     open ? "does not allow that access" : "was closed during access");
}

int weft_region_pin(struct weft_device *device, const struct weft_remote *range, uint32_t access,
                    struct weft_region **pinned)
{
    struct registry *registry = device->module->context->registry;

    registry_lock(registry);
    struct weft_region *region = by_key(registry, range->key);
    const char *why = objection(region, range, access);
    if (!why) {
        region->pins++;
        *pinned = region;
    }
    registry_unlock(registry);
    return why ? refuse(range, why) : WEFT_OK;
}

void weft_region_unpin(struct weft_region *region)
{
    atomic_fetch_sub_explicit(&region->pins, 1, memory_order_release);
}
