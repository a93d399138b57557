/* Keeps borrowed registrations for the next transfer, on hardware where they are costly to make.
 * A registration holds on to pages, not addresses, so an entry goes as soon as its addresses may
 * mean other pages. */
#include "config/config.h"
#include "region.h"
#include <unistd.h>
#include <weft/config.h>

#define MAX_ENTRIES 1024
/* A miss takes in the entries that it overlaps, up to this many times its own length. */
#define MAX_GROWTH 16

static struct weft_region *region_of(struct span_node *node)
{
    return node ? container_of(node, struct weft_region, place) : NULL;
}

/* ---- Forgetting ---- */

void cache_remove_locked(struct weft_region *region)
{
    struct registry *registry = region->registry;
    struct cache *cache = &registry->cache;

    region->cached = false;
    spans_remove(region->borrowed ? &cache->entries : &cache->covers, &region->place);
    cache->count -= region->borrowed;
    if (region->borrowed && !region->borrowers)
        list_move(&registry->retired, &region->queue);
}

static void remove_overlapping(struct spans *spans, struct span span, span_test_fn *test, void *arg)
{
    for (struct span_node *node; (node = spans_overlapping(spans, span, test, arg));)
        cache_remove_locked(region_of(node));
}

void cache_forget_locked(struct registry *registry, struct span span)
{
    registry->cache.generation++;
    remove_overlapping(&registry->cache.entries, span, NULL, NULL);
}

bool cache_evict_locked(struct registry *registry, unsigned device)
{
    weft_list_each (node, &registry->cache.idle) {
        struct weft_region *region = container_of(node, struct weft_region, queue);

        if (device == ANY_DEVICE || device == region->device) {
            cache_remove_locked(region);
            return true;
        }
    }
    return false;
}

/* The monitor's thread starts only when hardware that needs it first registers something. */
static bool is_watching(struct registry *registry)
{
    struct cache *cache = &registry->cache;

    if (cache->state == CACHE_UNTRIED) {
        cache->state = monitor_open() ? CACHE_BLIND : CACHE_WATCHING;
        if (cache->state == CACHE_BLIND)
            log_write(registry->context->log, WEFT_LOG_NOTICE,
                      "each large transfer outside a region registers its memory anew, since "
                      "%s; " MONITOR_REMEDY,
                      weft_last_error());
    }
    return cache->state == CACHE_WATCHING;
}

/* Returns whether all that is left can be trusted. */
static bool catch_up(struct registry *registry)
{
    struct cache *cache = &registry->cache;

    if (!is_watching(registry))
        return true;
    if (!monitor_is_current())
        return false;
    for (struct span changed; monitor_next(&cache->changes, &changed);) {
        cache_forget_locked(registry, changed);
        remove_overlapping(&cache->covers, changed, NULL, NULL);
    }
    return true;
}

void cache_close(struct cache *cache)
{
    if (cache->state == CACHE_WATCHING)
        monitor_close();
}

/* ---- The application's regions ---- */

/* An open region's memory is to stay mapped. It is watched all the same where that can be done,
 * since an MPI's own cache closes a region only some time after the munmap. */
void cache_cover(struct weft_region *region)
{
    struct registry *registry = region->registry;

    if (!registry->pins_memory || !span_length(region->span))
        return;
    registry_lock(registry);
    bool watching = is_watching(registry);
    registry_unlock(registry);
    if (watching && !region->buffer)
        monitor_watch(region->span);

    registry_lock(registry);
    catch_up(registry);
    spans_insert(&registry->cache.covers, &region->place, region->span);
    region->cached = true;
    registry_unlock(registry);
}

void cache_uncover_locked(struct weft_region *region)
{
    if (region->cached)
        cache_remove_locked(region);
    if (region->has_vouched)
        cache_forget_locked(region->registry, region->span);
    region->has_vouched = false;
}

/* ---- Lending ---- */

static bool serves(struct span_node *node, void *arg)
{
    const struct weft_region *region = region_of(node);
    const struct loan *loan = arg;

    /* The key of the application's region is for the application to give out. */
    if (!region->borrowed && loan->access & REMOTE_ACCESS)
        return false;
    return region->registered & 1u << loan->device &&
           (!region->borrowed || region->device == loan->device) &&
           !(loan->access & ~region->on[loan->device].access);
}

/* Neighbours that merely share a page are left alone. Passes no node, so that it sees them all. */
static bool take_in(struct span_node *node, void *arg)
{
    const struct weft_region *entry = region_of(node);
    struct loan *loan = arg;
    struct span both = span_union(loan->needed, node->span);
    size_t shared = span_length(loan->needed) + span_length(node->span) - span_length(both);

    both = span_union(both, loan->wanted);
    if (entry->device == loan->device && entry->access == loan->access &&
        shared > (size_t)getpagesize() &&
        span_length(both) / MAX_GROWTH <= span_length(loan->needed))
        loan->wanted = both;
    return false;
}

static void advise(struct cache *cache, struct loan *loan, struct weft_region *cover)
{
    const uintptr_t page = getpagesize();

    /* A kept key still works on the device, so it must not be one that lets a peer write. */
    if (cache->state == CACHE_OFF || loan->access & WEFT_REMOTE_WRITABLE)
        return;
    loan->cacheable = true;
    loan->watching = cache->state == CACHE_WATCHING;
    loan->generation = cache->generation;
    if (cover) {
        loan->vouched = cover->has_vouched = true;
        loan->wanted = cover->span;
        return;
    }
    /* The device pins whole pages anyway, but a peer's key covers only what was offered. */
    if (!(loan->access & REMOTE_ACCESS))
        loan->wanted = loan->needed =
            (struct span){loan->needed.start & -page, (loan->needed.end + page - 1) & -page};
    spans_overlapping(&cache->entries, loan->needed, take_in, loan);
}

bool cache_may_have_locked(struct registry *registry, struct span span)
{
    return spans_covering(&registry->cache.covers, span, NULL, NULL) ||
           spans_covering(&registry->cache.entries, span, NULL, NULL);
}

struct weft_region *cache_lend_locked(struct registry *registry, struct loan *loan)
{
    struct cache *cache = &registry->cache;

    if (!catch_up(registry))
        return NULL;

    struct span_node *cover = spans_covering(&cache->covers, loan->needed, NULL, NULL);
    struct weft_region *region = region_of(
        cover && serves(cover, loan) ? cover
                                     : spans_covering(&cache->entries, loan->needed, serves, loan));

    if (region)
        list_remove(&region->queue);
    else
        advise(cache, loan, region_of(cover));
    return region;
}

/* Closing a region and freeing a buffer both tell the cache themselves. */
bool cache_can_hold(const struct weft_region *region, const struct loan *loan)
{
    return loan->cacheable &&
           (loan->vouched || region->buffer || (loan->watching && monitor_watch(region->span)));
}

static bool is_superseded(struct span_node *node, void *arg)
{
    const struct weft_region *old = region_of(node), *fresh = arg;

    return old->device == fresh->device && !(old->access & ~fresh->access) &&
           span_covers(fresh->span, old->span);
}

void cache_insert_locked(struct weft_region *region, const struct loan *loan)
{
    struct cache *cache = &region->registry->cache;

    /* The transfer keeps only its own bytes in place, and news of the rest may have gone by. */
    if (loan->generation != cache->generation &&
        (loan->vouched || !span_covers(loan->needed, region->span)))
        return;
    remove_overlapping(&cache->entries, region->span, is_superseded, region);
    if (cache->count >= MAX_ENTRIES && !cache_evict_locked(region->registry, ANY_DEVICE))
        return;
    spans_insert(&cache->entries, &region->place, region->span);
    cache->count++;
    region->cached = true;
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
