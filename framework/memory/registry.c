/* The pool of regions, their keys, and their registrations on the devices. */
#include "region.h"
#include <stdlib.h>
#include <unistd.h>

#define INDEX_BITS ((uint64_t)(WEFT_MAX_KEYS - 1) << 32)
#define PATIENCE_NS UINT64_C(1000000000)

int registry_open(struct weft_context *context, struct registry **opened)
{
    struct registry *registry = calloc(1, sizeof(*registry));

    if (!registry)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the registry");
    registry->context = context;
    registry->region_count = 1;
    pthread_mutex_init(&registry->lock, NULL);
    TAILQ_INIT(&registry->spare);
    TAILQ_INIT(&registry->retired);
    TAILQ_INIT(&registry->cache.by_age);
    registry->cache.state = context->settings.registration_cache ? CACHE_UNTRIED : CACHE_OFF;
    *opened = registry;
    return WEFT_OK;
}

void registry_close(struct registry *registry)
{
    if (!registry)
        return;
    cache_close(&registry->cache);
    for (uint32_t i = 1; i < registry->region_count; i++) {
        struct weft_region *region = registry->regions[i];

        if (region_deregister(region) == WEFT_ERR_AGAIN)
            region_wait_out(region);
        buffer_unref_locked(region->buffer);
        free(region);
    }
    buffers_close(registry);
    pthread_mutex_destroy(&registry->lock);
    free(registry->regions);
    free(registry);
}

/* ---- The pool ---- */

static int add_spare(struct registry *registry)
{
    if (registry->region_count == WEFT_MAX_KEYS)
        return weft_fail(WEFT_ERR_LIMIT, "all %u keys of the context are in use; close regions",
                         WEFT_MAX_KEYS - 1);
    if (registry->region_count >= registry->region_capacity) {
        uint32_t capacity = 2 * registry->region_capacity + 16;
        struct weft_region **regions = realloc(registry->regions, capacity * sizeof(*regions));

        if (!regions)
            return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a region");
        registry->regions = regions;
        registry->region_capacity = capacity;
    }
    struct weft_region *region =
        calloc(1, sizeof(*region) + registry->context->device_count * sizeof(*region->on));
    if (!region)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a region");
    region->registry = registry;
    region->index = registry->region_count++;
    registry->regions[region->index] = region;
    TAILQ_INSERT_HEAD(&registry->spare, region, queue);
    return WEFT_OK;
}

struct weft_region *region_take_locked(struct registry *registry, void *start, size_t length,
                                       uint32_t access)
{
    if (TAILQ_EMPTY(&registry->spare) && add_spare(registry))
        return NULL;
    if (!registry->random_left) {
        if (context_random(registry->context, registry->random, sizeof(registry->random)))
            return NULL;
        registry->random_left = RANDOM_KEYS;
    }
    struct weft_region *region = TAILQ_FIRST(&registry->spare);
    uint64_t chance = registry->random[--registry->random_left];

    TAILQ_REMOVE(&registry->spare, region, queue);
    region->key = (chance & ~INDEX_BITS) | (uint64_t)region->index << 32;
    region->start = start;
    region->length = length;
    region->access = access;
    region->buffer = buffer_find_locked(registry, start, length);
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
    TAILQ_INSERT_HEAD(&registry->spare, region, queue);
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

int region_register(struct weft_region *region, unsigned index, uint64_t *key)
{
    struct registry *registry = region->registry;
    struct device *device = &registry->context->devices[index];
    struct weft_registration *registration = &region->on[index];
    const struct buffer *buffer = region->buffer;
    uint32_t access = device_access(registry, index, region->access);
    bool pins = device_has(registry, index, WEFT_HW_PINS_MEMORY);

    *registration = (struct weft_registration){
        .start = region->start, .length = region->length, .access = access, .fd = -1, .key = *key};
    if (buffer) {
        registration->fd = buffer->fd;
        registration->fd_id = buffer->id;
        registration->fd_offset = (uint8_t *)region->start - buffer->start;
    }
    bool needed = pins ? region->length > 0 : access & REMOTE_ACCESS;
    if (!needed || !device->hardware->register_memory)
        return WEFT_OK;

    int status;
    do
        status = device->hardware->register_memory(&device->public, registration);
    while (status == WEFT_ERR_NO_REGISTRATION && registry_reclaim(registry, index));
    if (status)
        return status;
    region->registered |= 1u << index;
    if (device_has(registry, index, WEFT_HW_DEVICE_KEYS))
        registration->key = *key = (*key & ~(uint64_t)UINT32_MAX) | (uint32_t)registration->key;
    return WEFT_OK;
}

int region_deregister(struct weft_region *region)
{
    for (uint32_t left = region->registered; left; left &= left - 1) {
        unsigned index = __builtin_ctz(left);
        struct device *device = &region->registry->context->devices[index];

        if (device->hardware->deregister_memory(&device->public, &region->on[index]) !=
            WEFT_ERR_AGAIN)
            region->registered &= ~(1u << index);
    }
    return region->registered || region->pins ? WEFT_ERR_AGAIN : WEFT_OK;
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
        if (region_deregister(region) == WEFT_OK)
            return;
    }
    log_write(context->log, WEFT_LOG_ERROR,
              "a peer has stopped in the middle of a copy to or from the %zu bytes at %p, and "
              "will finish it if it resumes; end that process before reusing the memory",
              region->length, region->start);
}
