/* Opening and closing the application's regions. */
#include "region.h"
#include "config/config.h"
#include "mappings.h"

/* ---- Optional devices: a region goes without one only while every endpoint does ---- */

int registry_admit_port(struct registry *registry, unsigned device)
{
    registry_lock(registry);
    bool admitted = !registry->regions_without[device];
    registry->ports[device] += admitted;
    registry_unlock(registry);
    return admitted ? WEFT_OK
                    : weft_fail(WEFT_ERR_NO_REGISTRATION,
                                "it could not register a region that is still open");
}

void registry_dismiss_port(struct registry *registry, unsigned device)
{
    registry_lock(registry);
    registry->ports[device]--;
    registry_unlock(registry);
}

static bool go_without(struct weft_region *region, unsigned device)
{
    struct registry *registry = region->registry;
    struct weft_context *context = registry->context;
    const struct module *module = &context->devices[device].module;
    const uint32_t without = region->without | 1u << device;

    if (!module->loaded->optional || without == (1u << context->device_count) - 1)
        return false;
    registry_lock(registry);
    bool is_unused = !registry->ports[device];
    bool is_first = is_unused && registry->regions_without[device]++ == 0;
    registry_unlock(registry);
    if (is_first)
        log_write(context->log, WEFT_LOG_NOTICE,
                  "%s cannot register a region: %s; going on without it", module->public.name,
                  weft_last_error());
    if (is_unused)
        region->without = without;
    return is_unused;
}

static void stop_going_without_locked(struct weft_region *region)
{
    for (; region->without; region->without &= region->without - 1)
        region->registry->regions_without[__builtin_ctz(region->without)]--;
}

/* ---- Opening and closing ---- */

static int register_where(struct weft_region *region, bool choose_keys)
{
    struct registry *registry = region->registry;

    for (unsigned i = 0; i < registry->context->device_count; i++) {
        if (!device_access(registry, i, region->access) ||
            (i == registry->key_device) != choose_keys)
            continue;

        int status = region_register(region, i, true);

        if (status && !go_without(region, i))
            return status;
    }
    return WEFT_OK;
}

static void publish_locked(struct weft_region *region, uint64_t address, bool reported)
{
    region->address = address;
    region->reported = reported;
    region->refs = 1;
    region->open = true;
    keyed_append(&region->registry->by_short_key, &region->by_short_key, short_key_of(region->key));
}

static int open_region(struct weft_region *region)
{
    struct registry *registry = region->registry;

    /* A device that chooses half of the key goes first, so that the others get all of it. */
    int status = register_where(region, true);
    if (!status)
        status = register_where(region, false);

    registry_lock(registry);
    if (status) {
        stop_going_without_locked(region);
        list_append(&registry->retired, &region->queue);
    } else {
        publish_locked(region, region->span.start, false);
    }
    registry_unlock(registry);
    if (status)
        registry_reap(registry);
    else
        cache_cover(region);
    return status;
}

static int check_arguments(struct weft_context *context, void *start, size_t length,
                           uint32_t access, struct weft_region **opened)
{
    if (!context || !opened)
        return weft_fail(WEFT_ERR_INVALID, "weft_region_open needs a context and a result");
    if (context_is_inherited(context))
        return weft_fail(WEFT_ERR_INVALID, "this context was opened before a fork; open a new one");
    if (access & ~REMOTE_ACCESS)
        return weft_fail(WEFT_ERR_INVALID, "unknown access bits %#x", access & ~REMOTE_ACCESS);
    if ((!start && length) || length > UINTPTR_MAX - (uintptr_t)start)
        return weft_fail(WEFT_ERR_INVALID, "%zu bytes at %p are not memory", length, start);

    /* A peer's access in packets would crash this process. */
    bool writable = access & WEFT_REMOTE_WRITABLE;
    if (access && length && !mappings_allow(span_at(start, length), writable))
        return weft_fail(WEFT_ERR_INVALID, "the %zu bytes at %p are not all mapped and %s", length,
                         start, writable ? "writable" : "readable");
    return WEFT_OK;
}

int weft_region_open(struct weft_context *context, void *start, size_t length, uint32_t access,
                     struct weft_region **opened)
{
    int status = check_arguments(context, start, length, access, opened);

    if (status)
        return status;
    registry_lock(context->registry);
    struct weft_region *region =
        region_take_locked(context->registry, span_at(start, length), access);
    registry_unlock(context->registry);
    status = region ? open_region(region) : WEFT_ERR_NO_REGISTRATION;
    if (!status)
        *opened = region;
    return status;
}

int weft_region_open_named(struct weft_context *context, void *start, size_t length,
                           uint32_t access, uint32_t name, uint64_t address,
                           struct weft_region **opened)
{
    int status = check_arguments(context, start, length, access & ~WEFT_REPORTED, opened);

    if (status)
        return status;
    struct registry *registry = context->registry;
    struct weft_region *region = NULL;

    registry_lock(registry);
    if (keyed_first(&registry->by_short_key, short_key_of(WEFT_NAMED_KEY(name))))
        status = weft_fail(WEFT_ERR_AGAIN, "a region named %u is open already", name);
    else if (!(region =
                   region_take_locked(registry, span_at(start, length), access & REMOTE_ACCESS)))
        status = WEFT_ERR_NO_REGISTRATION;
    if (region) {
        region->key = WEFT_NAMED_KEY(name);
        publish_locked(region, address, access & WEFT_REPORTED);
    }
    registry_unlock(registry);
    if (region) {
        cache_cover(region);
        *opened = region;
    }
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
    struct registry *registry = region->registry;

    registry_lock(registry);
    if (atomic_exchange(&region->open, false))
        keyed_remove(&registry->by_short_key, &region->by_short_key);
    bool has_vouched = region->has_vouched;
    cache_uncover_locked(region);
    stop_going_without_locked(region);
    registry_unlock(registry);
    if (has_vouched)
        registry_reap(registry);

    int status = region_deregister(region);
    if (!status)
        region_unref(region);
    return status;
}
