/* The checks on a peer's request. They take no lock: a region is first held, by a reference or a
 * pin, and only then is it checked to be the one that the key names. */
#include "region.h"
#include <inttypes.h>

/* Why the region does not allow the request, or NULL. */
static const char *objection(const struct weft_region *region, const struct weft_remote *range,
                             uint32_t access)
{
    if (!region)
        return "the key is wrong, or its region is closed";
    uint64_t offset = range->address - (region->borrowed ? region->span.start : region->address),
             length = span_length(region->span);
    if (range->length && (offset > length || range->length > length - offset))
        return "they lie outside the key's region";
    if (access & ~region->access & WEFT_REMOTE_WRITABLE)
        return "the region is not writable";
    return access & ~region->access & WEFT_REMOTE_READABLE ? "the region is not readable" : NULL;
}

static int refuse(const struct weft_remote *range, const char *why)
{
    return weft_fail(WEFT_ERR_ACCESS, "access to %" PRIu64 " bytes at %#" PRIx64 " is refused: %s",
                     range->length, range->address, why);
}

static bool has_key(const struct weft_region *region, uint64_t key, uint64_t mask)
{
    return region && !((atomic_load_explicit(&region->key, memory_order_relaxed) ^ key) & mask);
}

/* A reference to the region, if it is the application's, is open and has the key. Else NULL. */
static struct weft_region *hold(struct weft_region *region, uint64_t key, uint64_t mask)
{
    if (!has_key(region, key, mask))
        return NULL;
    unsigned refs = atomic_load_explicit(&region->refs, memory_order_relaxed);
    while (refs && !atomic_compare_exchange_weak(&region->refs, &refs, refs + 1))
        continue;
    if (!refs)
        return NULL;
    if (region->open && has_key(region, key, mask))
        return region;
    region_unref(region);
    return NULL;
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

/* Two regions can share a short key, so one that allows the request is preferred. */
static struct weft_region *search_short_key(struct registry *registry,
                                            const struct weft_remote *range, uint32_t access)
{
    registry_lock(registry);
    struct keyed_node *first = keyed_first(&registry->by_short_key, short_key_of(range->key));
    struct weft_region *found =
        first ? container_of(first, struct weft_region, by_short_key) : NULL;

    if (found) {
        weft_list_each (node, &first->same)
            if (objection(found, range, access))
                found = container_of(node, struct weft_region, by_short_key.same);
        found->refs++;
    }
    registry_unlock(registry);
    return found;
}

static struct weft_region *hold_by_short_key(struct registry *registry,
                                             const struct weft_remote *range, uint32_t access)
{
    _Atomic(struct weft_region *) *hint =
        &registry->hints[(uint32_t)range->key * 0x9e3779b9U >> (32 - HINT_BITS)];
    struct weft_region *region = hold(*hint, range->key, UINT32_MAX);

    if (region && key_is_named(region->key) == key_is_named(range->key) &&
        !objection(region, range, access))
        return region;
    if (region)
        region_unref(region);
    region = search_short_key(registry, range, access);
    if (region)
        *hint = region;
    return region;
}

int region_find(struct registry *registry, const struct weft_remote *range, uint32_t access,
                bool short_key, struct weft_region **found)
{
    if (short_key && key_is_named(range->key))
        return refuse(range, "only a Weft peer may use a named region");

    struct weft_region *region =
        short_key || key_is_named(range->key)
            ? hold_by_short_key(registry, range, access)
            : hold(region_at(registry, WEFT_KEY_INDEX(range->key)), range->key, UINT64_MAX);
    const char *why = objection(region, range, access);

    if (!why) {
        *found = region;
        return WEFT_OK;
    }
    if (region)
        region_unref(region);
    return refuse(range, why);
}

void *region_locate(const struct weft_region *region, uint64_t address)
{
    return (void *)(uintptr_t)(address - region->address + region->span.start);
}

bool region_is_reported(const struct weft_region *region)
{
    return region->reported;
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
    struct weft_region *region =
        region_at(device->module->context->registry, WEFT_KEY_INDEX(range->key));

    if (!has_key(region, range->key, UINT64_MAX))
        return refuse(range, objection(NULL, range, access));
    region->pins++;

    bool is_meant = region->open && has_key(region, range->key, UINT64_MAX);
    const char *why = objection(is_meant ? region : NULL, range, access);

    if (why) {
        weft_region_unpin(region);
        return refuse(range, why);
    }
    *pinned = region;
    return WEFT_OK;
}

void weft_region_unpin(struct weft_region *region)
{
    atomic_fetch_sub_explicit(&region->pins, 1, memory_order_release);
}
