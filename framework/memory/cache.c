/* Keeps borrowed registrations for the next transfer, on hardware where they are costly to make.
 * A registration holds on to pages, not addresses, so an entry goes as soon as its addresses may
 * mean other pages. */
#include "config/config.h"
#include "region.h"
#include <weft/config.h>

#define MAX_ENTRIES 1024

void cache_remove_locked(struct weft_region *region)
{
    struct registry *registry = region->registry;

    LIST_REMOVE(region, bucket);
    TAILQ_REMOVE(&registry->cache.by_age, region, queue);
    registry->cache.count--;
    region->cached = false;
    if (!region->borrowers)
        TAILQ_INSERT_TAIL(&registry->retired, region, queue);
}

void cache_forget_locked(struct registry *registry, uintptr_t start, uintptr_t end)
{
    for (struct weft_region *region = TAILQ_FIRST(&registry->cache.by_age), *next; region;
         region = next) {
        uintptr_t first = (uintptr_t)region->start;

        next = TAILQ_NEXT(region, queue);
        if (first < end && start < first + region->on[region->device].length)
            cache_remove_locked(region);
    }
}

bool cache_evict_locked(struct registry *registry, unsigned device)
{
    for (struct weft_region *region = TAILQ_FIRST(&registry->cache.by_age); region;
         region = TAILQ_NEXT(region, queue)) {
        if (!region->borrowers && (device == ANY_DEVICE || device == region->device)) {
            cache_remove_locked(region);
            return true;
        }
    }
    return false;
}

void cache_insert_locked(struct weft_region *region)
{
    struct cache *cache = &region->registry->cache;

    if (cache->count >= MAX_ENTRIES && !cache_evict_locked(region->registry, ANY_DEVICE))
        return;
    LIST_INSERT_HEAD(&cache->by_start[bucket_of((uintptr_t)region->start)], region, bucket);
    TAILQ_INSERT_TAIL(&cache->by_age, region, queue);
    cache->count++;
    region->cached = true;
}

/* Only weft_buffer_free() ends a buffer, and that tells the cache itself. */
bool cache_can_hold(const struct weft_region *region)
{
    return region->buffer || monitor_watch(region->start, region->length);
}

/* The monitor's thread starts only when hardware that needs it first moves something. */
static bool cache_is_on(struct registry *registry)
{
    struct cache *cache = &registry->cache;

    if (cache->state == CACHE_UNTRIED) {
        cache->state = monitor_open() ? CACHE_OFF : CACHE_ON;
        if (cache->state == CACHE_OFF)
            log_write(registry->context->log, WEFT_LOG_NOTICE,
                      "each large transfer registers its memory anew, since %s; " MONITOR_REMEDY,
                      weft_last_error());
    }
    return cache->state == CACHE_ON;
}

/* Borrowers share an entry only if they want the very same range. */
static bool serves(const struct weft_region *region, unsigned device, void *start, size_t length,
                   uint32_t access)
{
    return region->start == start && region->device == device && region->access == access &&
           (region->borrowers ? length == region->length : length <= region->on[device].length);
}

struct weft_region *cache_find_locked(struct registry *registry, unsigned device, void *start,
                                      size_t length, uint32_t access)
{
    struct cache *cache = &registry->cache;

    if (!cache_is_on(registry) || !monitor_is_current())
        return NULL;
    for (struct span changed; monitor_next(&cache->changes, &changed);)
        cache_forget_locked(registry, changed.start, changed.end);

    struct weft_region *region = LIST_FIRST(&cache->by_start[bucket_of((uintptr_t)start)]);
    while (region && !serves(region, device, start, length, access))
        region = LIST_NEXT(region, bucket);
    if (region) {
        TAILQ_REMOVE(&cache->by_age, region, queue);
        TAILQ_INSERT_TAIL(&cache->by_age, region, queue);
    }
    return region;
}

void cache_close(struct cache *cache)
{
    if (cache->state == CACHE_ON)
        monitor_close();
}

void weft_config_probe_cache(const struct weft_config *config, weft_report_fn *report, void *arg)
{
    static const char subject[] = "registration cache";

    if (!config->core.registration_cache) {
        report(arg, subject, "off, as configured", "set memory.registration_cache = yes");
    } else if (monitor_open()) {
        weft_fail(WEFT_ERR_SYSTEM, "off, since %s", weft_last_error());
        report(arg, subject, weft_last_error(), MONITOR_REMEDY);
    } else {
        monitor_close();
        report(arg, subject, "on, for hardware that pins memory", NULL);
    }
}
