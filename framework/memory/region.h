/* The inside of the registry. Functions that end in _locked need its lock. Hardware is never
 * called with the lock held, since registering can take milliseconds. */
#ifndef FRAMEWORK_REGION_H
#define FRAMEWORK_REGION_H

#include "env/context.h"
#include "monitor.h"
#include "registry.h"
#include <weft/kit/keyed.h>

#define REMOTE_ACCESS (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)
#define RANDOM_KEYS 512 /* fetched at a time */
#define SHELF_SIZE 512
#define HINT_BITS 10

/* Memory from weft_buffer_alloc(). */
struct buffer {
    struct span_node place;
    int fd;
    uint64_t id;
    unsigned refs; /* regions publish the descriptor, so it outlives them */
};

/* Regions are never freed before the registry, and each keeps its index for good. So a thread may
 * look at the atomic fields of any one, and at the rest once it holds a reference or a pin. */
struct weft_region {
    struct registry *registry;
    uint32_t index;
    uint32_t access;
    struct span span;
    uint64_t address; /* of the start, to peers */
    bool reported;
    struct buffer *buffer;

    _Atomic uint64_t key;
    atomic_bool open;
    atomic_uint pins;
    atomic_uint refs;      /* on an application's region */
    atomic_uint borrowers; /* transfers that use its registration */

    bool borrowed;    /* Weft made it, for `device` */
    bool cached;      /* `place` is in one of the cache's trees */
    bool has_vouched; /* the cache has entries that must not outlast it */
    unsigned device;
    struct span_node place;
    struct keyed_node by_short_key;
    struct list queue; /* spare, retired, or idle in the cache */

    uint32_t without;    /* the optional devices that refused it */
    uint32_t registered; /* one bit for each device */
    _Atomic(struct rail_registration *) on_rails;
    struct weft_registration on[];
};

struct cache {
    enum {
        CACHE_UNTRIED,
        CACHE_WATCHING,
        CACHE_BLIND, /* it holds only what a region or a buffer vouches for */
        CACHE_OFF
    } state;
    struct monitor_reader changes;
    uint64_t generation;  /* counts the times that it forgot something */
    struct spans entries; /* borrowed regions */
    struct spans covers;  /* the application's */
    struct list idle;     /* entries, least recently used first */
    unsigned count;
};

struct registry {
    struct weft_context *context;
    bool pins_memory;    /* on some device */
    unsigned key_device; /* the one that may choose half of an application's key */
    /* Regions by index. No key has index 0: that region stands for memory left unregistered. */
    _Atomic(struct weft_region *) *_Atomic shelves[WEFT_MAX_KEYS / SHELF_SIZE];
    /* By a hash of the short key: the region that was last found with it. */
    _Atomic(struct weft_region *) hints[1 << HINT_BITS];
    _Atomic uint64_t registrations;

    pthread_mutex_t lock;
    uint32_t region_count;
    struct list spare;
    struct list retired;     /* borrowed, done with, and still to be deregistered */
    uint64_t borrowed_count; /* with the cached and the retired */
    unsigned ports[WEFT_MAX_HARDWARE], regions_without[WEFT_MAX_HARDWARE];
    struct spans buffers;
    struct keyed by_short_key;
    struct cache cache;

    unsigned random_left;
    uint64_t random[RANDOM_KEYS];
};

/* What a transfer asks for, and what the cache advises if it has nothing. */
struct loan {
    unsigned device;
    uint32_t access;
    struct span needed;

    struct span wanted; /* more, so that later transfers find it too */
    bool cacheable;
    bool vouched; /* an open region keeps `wanted` in place */
    bool watching;
    uint64_t generation;
};

/* NULL if there is none yet. Any thread. */
static inline struct weft_region *region_at(struct registry *registry, uint32_t index)
{
    _Atomic(struct weft_region *) *shelf = registry->shelves[index / SHELF_SIZE];

    return shelf ? shelf[index % SHELF_SIZE] : NULL;
}

static inline struct key short_key_of(uint64_t key)
{
    return (struct key){(uint32_t)key, key_is_named(key)};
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
struct weft_region *region_take_locked(struct registry *registry, struct span span,
                                       uint32_t access);
void region_recycle_locked(struct weft_region *region);
/* The part of `access` that the device can honour. */
uint32_t device_access(const struct registry *registry, unsigned device, uint32_t access);
/* What the device is to be offered. */
struct weft_registration registration_for(const struct weft_region *region, unsigned device);
/* With WEFT_HW_DEVICE_KEYS, the key gets the device's half. With `insist`, idle registrations are
 * given up to make room. */
int region_register(struct weft_region *region, unsigned device, bool insist);
/* WEFT_ERR_AGAIN while it is pinned, borrowed or held by a device; or a device's error. */
int region_deregister(struct weft_region *region);
/* Keeps trying that for a second. */
void region_wait_out(struct weft_region *region);

/* ---- on_rails.c ---- */

/* Returns as region_deregister(). */
int region_leave_rails(struct weft_region *region);

/* ---- borrow.c ---- */

/* Frees a registration that is no longer in use, on the device or with ANY_DEVICE on any.
 * Returns false if there is none. */
bool registry_reclaim(struct registry *registry, unsigned device);
#define ANY_DEVICE UINT32_MAX
/* Deregisters the retired regions. Returns whether any went. */
bool registry_reap(struct registry *registry);

/* ---- cache.c: an entry that leaves with no borrower is retired ---- */

/* Lends a region that is sure to hold the memory that is there now. Otherwise it completes the loan
 * with its advice, and returns NULL. */
struct weft_region *cache_lend_locked(struct registry *registry, struct loan *loan);

/* False if there is nothing to lend. Unlike lending, it makes no system call. */
bool cache_may_have_locked(struct registry *registry, struct span span);
/* Whether every change to the region's memory will be heard of from now on. */
bool cache_can_hold(const struct weft_region *region, const struct loan *loan);
void cache_insert_locked(struct weft_region *region, const struct loan *loan);
/* Lets transfers make use of an application's region, until cache_uncover_locked(). */
void cache_cover(struct weft_region *region);
void cache_uncover_locked(struct weft_region *region);
void cache_remove_locked(struct weft_region *region);
void cache_forget_locked(struct registry *registry, struct span span);
bool cache_evict_locked(struct registry *registry, unsigned device);
void cache_close(struct cache *cache);

/* ---- buffer.c ---- */

/* A reference to the buffer that holds the whole range, or NULL. */
struct buffer *buffer_find_locked(struct registry *registry, struct span span);
void buffer_unref_locked(struct buffer *buffer);
void buffers_close(struct registry *registry);

#endif
