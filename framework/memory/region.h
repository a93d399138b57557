/* The inside of the registry. Functions that end in _locked need its lock. Hardware is never
 * called with the lock held, since registering can take milliseconds. */
#ifndef FRAMEWORK_REGION_H
#define FRAMEWORK_REGION_H

#include "env/context.h"
#include "monitor.h"
#include "registry.h"
#include <sys/queue.h>

#define REMOTE_ACCESS (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)
#define BUCKET_BITS 10
#define RANDOM_KEYS 512 /* fetched at a time */

/* Memory from weft_buffer_alloc(). */
struct buffer {
    uint8_t *start;
    size_t length;
    int fd;
    uint64_t id;
    unsigned refs; /* regions publish the descriptor, so it outlives them */
};

/* Regions are pooled and never freed before the registry; each keeps its index for good. */
struct weft_region {
    struct registry *registry;
    uint32_t index;
    uint32_t access;
    uint64_t key;
    void *start;
    size_t length;
    struct buffer *buffer;

    atomic_bool open;
    atomic_uint pins;
    atomic_uint refs; /* on an application's region */

    bool borrowed, cached;
    unsigned device, borrowers;     /* if borrowed */
    LIST_ENTRY(weft_region) bucket; /* by the key's low half, or if cached by the start */
    TAILQ_ENTRY(weft_region) queue; /* spare, retired or cached */

    uint32_t registered; /* one bit for each device */
    struct weft_registration on[];
};

LIST_HEAD(bucket, weft_region);
TAILQ_HEAD(region_queue, weft_region);

struct cache {
    enum {
        CACHE_UNTRIED,
        CACHE_ON,
        CACHE_OFF
    } state;
    struct monitor_reader changes;
    struct region_queue by_age; /* least recently used first */
    unsigned count;
    struct bucket by_start[1 << BUCKET_BITS];
};

struct registry {
    struct weft_context *context;
    pthread_mutex_t lock;

    struct weft_region **regions; /* by index; 0 is unused, so that no key is 0 */
    uint32_t region_count, region_capacity;
    struct region_queue spare;
    struct region_queue retired; /* borrowed, done with, and still to be deregistered */
    uint64_t borrowed_count;     /* with the cached and the retired */

    struct buffer **buffers; /* by address */
    size_t buffer_count, buffer_capacity;

    unsigned random_left;
    uint64_t random[RANDOM_KEYS];
    struct bucket by_short_key[1 << BUCKET_BITS];
    struct cache cache;
};

static inline unsigned bucket_of(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS);
}

static inline bool device_has(const struct registry *registry, unsigned device, uint32_t capability)
{
    return registry->context->devices[device].public.capabilities & capability;
}

static inline void registry_lock(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
}

static inline void registry_unlock(struct registry *registry)
{
    pthread_mutex_unlock(&registry->lock);
}

/* ---- registry.c ---- */

/* A closed region with a fresh key. NULL with the error text set. */
struct weft_region *region_take_locked(struct registry *registry, void *start, size_t length,
                                       uint32_t access);
void region_recycle_locked(struct weft_region *region);
/* The part of `access` that the device can honour. */
uint32_t device_access(const struct registry *registry, unsigned device, uint32_t access);
/* With WEFT_HW_DEVICE_KEYS, *key gets the device's half. */
int region_register(struct weft_region *region, unsigned device, uint64_t *key);
/* WEFT_ERR_AGAIN while a pin is held or a device has not let go. */
int region_deregister(struct weft_region *region);
/* Keeps trying that for a second. */
void region_wait_out(struct weft_region *region);

/* ---- borrow.c ---- */

/* Frees a registration that is no longer in use, on the device or with ANY_DEVICE on any.
 * Returns false if there is none. */
bool registry_reclaim(struct registry *registry, unsigned device);
#define ANY_DEVICE UINT32_MAX
/* Deregisters the retired regions. Returns whether any went. */
bool registry_reap(struct registry *registry);

/* ---- cache.c: an entry that leaves with no borrower is retired ---- */

/* An entry that is sure to hold the memory that is at `start` now, or NULL. */
struct weft_region *cache_find_locked(struct registry *registry, unsigned device, void *start,
                                      size_t length, uint32_t access);
/* Whether every change to the region's memory will be heard of from now on. */
bool cache_can_hold(const struct weft_region *region);
void cache_insert_locked(struct weft_region *region);
void cache_remove_locked(struct weft_region *region);
void cache_forget_locked(struct registry *registry, uintptr_t start, uintptr_t end);
bool cache_evict_locked(struct registry *registry, unsigned device);
void cache_close(struct cache *cache);

/* ---- buffer.c ---- */

/* A reference to the buffer that holds the whole range, or NULL. */
struct buffer *buffer_find_locked(struct registry *registry, const void *start, size_t length);
void buffer_unref_locked(struct buffer *buffer);
void buffers_close(struct registry *registry);

#endif
