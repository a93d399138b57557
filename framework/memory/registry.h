/* A context's registered memory: the application's regions, and those that Weft makes for
 * transfers. Any thread may call. Failures set the error text. */
#ifndef FRAMEWORK_REGISTRY_H
#define FRAMEWORK_REGISTRY_H

#include <weft/hardware.h>

struct device;
struct registry;

/* No other region's key has index 0. */
static inline bool key_is_named(uint64_t key)
{
    return key >> 32 == WEFT_NAMED_KEY(0) >> 32;
}

/* The context's devices are open by now, and outlive the registry. */
int registry_open(struct weft_context *context, struct registry **registry);
void registry_close(struct registry *registry);

/* Around the life of each port on context->devices[device]. A port is refused while a region is
 * open that the device would not register. */
int registry_admit_port(struct registry *registry, unsigned device);
void registry_dismiss_port(struct registry *registry, unsigned device);

/* Whether the device chooses keys, and another has chosen those of the application's regions. */
bool registry_has_other_keys(const struct registry *registry, unsigned device);

/* How many registrations have been made on hardware that pins memory. */
uint64_t registry_registrations(const struct registry *registry);

/* Makes memory fit for one transfer on context->devices[device], within max_registrations. The
 * region may be a wider one. With no remote access it may be the application's, or not registered
 * at all where the device has no need. WEFT_ERR_NO_REGISTRATION on any failure. */
int region_borrow(struct registry *registry, unsigned device, void *start, size_t length,
                  uint32_t access, struct weft_region **region);
/* The same for reading locally, but NULL, with no error, unless it is registered already. */
struct weft_region *region_borrow_registered(struct registry *registry, unsigned device,
                                             void *start, size_t length);
/* After a transfer that ran to its end. The cache may keep the registration, and its key. */
void region_return(struct weft_region *region);
/* After one that did not, when the peer may still use the key: the hardware forgets it. */
void region_revoke(struct weft_region *region);
/* Closes a borrowed region on hardware that pins no memory. False while a peer is inside. */
bool region_withdraw(struct weft_region *region);
const struct weft_registration *region_registration(const struct weft_region *region,
                                                    unsigned device);

/* The same memory as in a borrowed region's registration, on a rail of its device; or NULL. */
const struct weft_registration *registration_on_rail(const struct weft_registration *registration,
                                                     struct device *rail);
/* What lets a peer reach a pinned region through the device or rail; or NULL. */
const struct weft_registration *region_for_peer(struct weft_region *region, struct device *device);

/* Takes a reference to the application's region that allows a peer's request, or returns
 * WEFT_ERR_ACCESS. With `short_key`, the device's half of the key is enough. The reference keeps
 * the struct alive, not the region open. No lock is taken, but to look up a new short key. */
int region_find(struct registry *registry, const struct weft_remote *range, uint32_t access,
                bool short_key, struct weft_region **region);
void region_unref(struct weft_region *region);
/* Where the byte is that peers know by that address. */
void *region_locate(const struct weft_region *region, uint64_t address);
bool region_is_reported(const struct weft_region *region);

/* Keeps a region open until weft_region_unpin(). WEFT_ERR_ACCESS if it is closing or does not
 * allow `access`. */
int region_pin(struct weft_region *region, uint32_t access);

#endif
