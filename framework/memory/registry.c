/* The pool of regions, their keys, and their registrations on the devices. */
#include "region.h"
#include <stdlib.h>
#include <unistd.h>

#define INDEX_BITS ((uint64_t)(WEFT_MAX_KEYS - 1) << 32)
#define PATIENCE_NS UINT64_C(1000000000)

/* ---- The pool ---- */

static int add_spare(struct registry *registry)
{
    const uint32_t index = registry->region_count;

    if (index == WEFT_MAX_KEYS)
        return weft_fail(WEFT_ERR_LIMIT, "all %u keys of the context are in use; close regions",
                         WEFT_MAX_KEYS - 1);
    if (!registry->shelves[index / SHELF_SIZE])
        registry->shelves[index / SHELF_SIZE] = calloc(SHELF_SIZE, sizeof(**registry->shelves));

    _Atomic(struct weft_region *) *shelf = registry->shelves[index / SHELF_SIZE];
    struct weft_region *region =
        shelf ? calloc(1, sizeof(*region) + registry->context->device_count * sizeof(*region->on))
              : NULL;

    if (!region)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a region");
    region->registry = registry;
    region->index = registry->region_count++;
    shelf[index % SHELF_SIZE] = region;
    list_append(&registry->spare, &region->queue);
    return WEFT_OK;
}

struct weft_region *region_take_locked(struct registry *registry, struct span span, uint32_t access)
{
    if (list_empty(&registry->spare) && add_spare(registry))
        return NULL;
    if (!registry->random_left) {
        if (context_random(registry->context, registry->random, sizeof(registry->random)))
            return NULL;
        registry->random_left = RANDOM_KEYS;
    }
    struct weft_region *region = container_of(registry->spare.prev, struct weft_region, queue);
    uint64_t chance = registry->random[--registry->random_left];

    list_remove(&region->queue);
    atomic_store_explicit(&region->key, (chance & ~INDEX_BITS) | (uint64_t)region->index << 32,
                          memory_order_relaxed);
    region->span = span;
    region->access = access;
    region->buffer = buffer_find_locked(registry, span);
    return region;
}

/* The last one freed is the next one used, which keeps indexes small and their lines warm. */
void region_recycle_locked(struct weft_region *region)
{
    struct registry *registry = region->registry;

    buffer_unref_locked(region->buffer);
    region->buffer = NULL;
    registry->borrowed_count -= region->borrowed;
    region->borrowed = false;
    list_append(&registry->spare, &region->queue);
}

/* ---- The registry ---- */

/* A peer with a raw address may be libfabric, which cannot ask for another key. */
static unsigned choose_key_device(const struct registry *registry)
{
    unsigned choice = 0;

    for (unsigned i = registry->context->device_count; i-- > 0;)
        if (device_has(registry, i, WEFT_HW_DEVICE_KEYS)) {
            choice = i;
            if (device_has(registry, i, WEFT_HW_RAW_ADDRESS))
                break;
        }
    return choice;
}

int registry_open(struct weft_context *context, struct registry **opened)
{
    struct registry *registry = calloc(1, sizeof(*registry));

    if (!registry)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the registry");
    registry->context = context;
    for (unsigned i = 0; i < context->device_count; i++)
        registry->pins_memory |= device_has(registry, i, WEFT_HW_PINS_MEMORY);
    registry->key_device = choose_key_device(registry);
    pthread_mutex_init(&registry->lock, NULL);
    list_init(&registry->spare);
    list_init(&registry->retired);
    list_init(&registry->cache.idle);
    registry->cache.state = context->settings.registration_cache ? CACHE_UNTRIED : CACHE_OFF;
    if (!keyed_init(&registry->by_short_key) || add_spare(registry)) {
        registry_close(registry);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the registry");
    }
    list_pop(&registry->spare); /* index 0 */
    *opened = registry;
    return WEFT_OK;
}

void registry_close(struct registry *registry)
{
    if (!registry)
        return;
    cache_close(&registry->cache);
    for (uint32_t i = 0; i < registry->region_count; i++) {
        struct weft_region *region = region_at(registry, i);

        if (region_deregister(region) == WEFT_ERR_AGAIN)
            region_wait_out(region);
        buffer_unref_locked(region->buffer);
        free(region);
    }
    for (uint32_t i = 0; i < WEFT_MAX_KEYS / SHELF_SIZE; i++)
        free((void *)registry->shelves[i]);
    buffers_close(registry);
    keyed_fini(&registry->by_short_key);
    pthread_mutex_destroy(&registry->lock);
    free(registry);
}

uint64_t registry_registrations(const struct registry *registry)
{
    return atomic_load_explicit(&registry->registrations, memory_order_relaxed);
}

/* ---- Devices ---- */

uint32_t device_access(const struct registry *registry, unsigned device, uint32_t access)
{
    if (!device_has(registry, device, WEFT_HW_READ))
        access &= ~WEFT_REMOTE_READABLE;
    if (!device_has(registry, device, WEFT_HW_WRITE))
        access &= ~WEFT_REMOTE_WRITABLE;
    return access & WEFT_REMOTE_WRITABLE ? access | WEFT_LOCAL_WRITABLE : access;
}

bool registry_has_other_keys(const struct registry *registry, unsigned device)
{
    return device != registry->key_device && device_has(registry, device, WEFT_HW_DEVICE_KEYS);
}

struct weft_registration registration_for(const struct weft_region *region, unsigned device)
{
    const struct buffer *buffer = region->buffer;

    return (struct weft_registration){
        .start = (void *)region->span.start,
        .length = span_length(region->span),
        .access = device_access(region->registry, device, region->access),
        .fd = buffer ? buffer->fd : -1,
        .fd_offset = buffer ? region->span.start - buffer->place.span.start : 0,
        .fd_id = buffer ? buffer->id : 0,
        .key = region->key};
}

int region_register(struct weft_region *region, unsigned index, bool insist)
{
    struct registry *registry = region->registry;
    struct device *device = &registry->context->devices[index];
    struct weft_registration *registration = &region->on[index];
    bool pins = device_has(registry, index, WEFT_HW_PINS_MEMORY);

    *registration = registration_for(region, index);

    bool needed = pins ? registration->length > 0 : registration->access & REMOTE_ACCESS;
    if (!needed || !device->hardware->register_memory)
        return WEFT_OK;

    int status;
    do
        status = device->hardware->register_memory(&device->public, registration);
    while (status == WEFT_ERR_NO_REGISTRATION && insist && registry_reclaim(registry, index));
    if (status)
        return status;
    region->registered |= 1u << index;
    if (pins)
        registry->registrations++;
    if (device_has(registry, index, WEFT_HW_DEVICE_KEYS) &&
        (region->borrowed || index == registry->key_device))
        region->key = registration->key =
            (region->key & ~(uint64_t)UINT32_MAX) | (uint32_t)registration->key;
    return WEFT_OK;
}

int region_deregister(struct weft_region *region)
{
    struct registry *registry = region->registry;
    int failure = WEFT_OK;

    for (uint32_t left = region->registered; left; left &= left - 1) {
        unsigned index = __builtin_ctz(left);
        struct device *device = &registry->context->devices[index];

        if (region->borrowers && device_has(registry, index, WEFT_HW_PINS_MEMORY))
            continue;

        int status = device->hardware->deregister_memory(&device->public, &region->on[index]);

        if (status >= 0)
            region->registered &= ~(1u << index);
        else if (status != WEFT_ERR_AGAIN)
            failure = status;
    }
    if (!failure)
        failure = region_leave_rails(region);
    if (!failure || failure == WEFT_ERR_AGAIN)
        return region->registered ? WEFT_ERR_AGAIN : failure;
    log_write(registry->context->log, WEFT_LOG_ERROR, "the %zu bytes at %p stay registered: %s",
              span_length(region->span), (void *)region->span.start, weft_last_error());
    return failure;
}

const struct weft_registration *region_registration(const struct weft_region *region,
                                                    unsigned device)
{
    return &region->on[device];
}

/* Peers are inside for one bounded copy, so only a stopped process outlasts this. */
void region_wait_out(struct weft_region *region)
{
    struct weft_context *context = region->registry->context;

    if (context->simulator)
        return; /* its peers move only when this thread lets them */
    for (uint64_t end_ns = context_now_ns(context) + PATIENCE_NS;
         context_now_ns(context) < end_ns;) {
        usleep(50);
        if (region_deregister(region) != WEFT_ERR_AGAIN)
            return;
    }
    log_write(context->log, WEFT_LOG_ERROR,
              "a peer has stopped in the middle of a copy to or from the %zu bytes at %p, and "
              "will finish it if it resumes; end that process before reusing the memory",
              span_length(region->span), (void *)region->span.start);
}
