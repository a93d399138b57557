/* A region's registrations on rails. Each is made when it is first needed, by whichever thread
 * holds a pin or a loan, and they all go once nobody does. */
#include "region.h"
#include <stdlib.h>

struct rail_registration {
    struct rail_registration *next;
    struct device *rail;
    struct weft_registration registration;
};

static const struct weft_registration *register_on(struct weft_region *region, struct device *rail)
{
    for (const struct rail_registration *at = region->on_rails; at; at = at->next)
        if (at->rail == rail)
            return &at->registration;

    struct rail_registration *added = malloc(sizeof(*added));

    if (!added)
        return NULL;
    *added =
        (struct rail_registration){region->on_rails, rail, registration_for(region, rail->index)};
    if (rail->hardware->register_memory(&rail->public, &added->registration)) {
        log_write(region->registry->context->log, WEFT_LOG_NOTICE,
                  "a transfer goes without the rail on %s: %s", rail->public.name,
                  weft_last_error());
        free(added);
        return NULL;
    }
    if (device_has(region->registry, rail->index, WEFT_HW_PINS_MEMORY))
        region->registry->registrations++;
    while (!atomic_compare_exchange_weak(&region->on_rails, &added->next, added))
        continue;
    return &added->registration;
}

const struct weft_registration *region_for_peer(struct weft_region *region, struct device *device)
{
    if (!(region->registered & 1u << device->index) ||
        !(region->on[device->index].access & REMOTE_ACCESS))
        return NULL;
    return device->public.first ? register_on(region, device) : &region->on[device->index];
}

const struct weft_registration *registration_on_rail(const struct weft_registration *registration,
                                                     struct device *rail)
{
    struct weft_region *region = container_of(registration - rail->index, struct weft_region, on);

    if (!region->index || !device_has(region->registry, rail->index, WEFT_HW_PINS_MEMORY))
        return registration;
    return register_on(region, rail);
}

/* It waits for pins even with no rail, since whoever holds one may yet add a registration. */
int region_leave_rails(struct weft_region *region)
{
    /* In this order: whoever adds one holds a pin or a loan. */
    bool is_pinned = region->pins, is_held = is_pinned || region->borrowers;

    for (struct rail_registration *first; (first = region->on_rails);) {
        struct device *rail = first->rail;
        int status = is_held
                         ? WEFT_ERR_AGAIN
                         : rail->hardware->deregister_memory(&rail->public, &first->registration);

        if (status < 0)
            return status;
        region->on_rails = first->next;
        free(first);
    }
    return is_pinned ? WEFT_ERR_AGAIN : WEFT_OK;
}
