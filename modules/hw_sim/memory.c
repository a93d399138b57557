/* Registrations, and the checks that a device makes against them. */
#include "world.h"
#include <inttypes.h>
#include <stdlib.h>

#define REMOTE_ACCESS (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)

/* A registration that peers may reach. */
struct window {
    struct keyed_node entry;
    struct weft_remote range;
    uint32_t access;
};

static uint64_t table_key(const struct behaviour *device, uint64_t key)
{
    return (uint64_t)device->device_id << 32 | (uint32_t)key;
}

static int open_window(struct sim_device *device, struct weft_registration *registration)
{
    struct window *window = malloc(sizeof *window);
    uint64_t key = table_key(&device->behaviour, registration->key);

    if (!window || !table_add(&world.keys, &window->entry, key)) {
        free(window);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a simulated registration");
    }
    window->range = (struct weft_remote){(uintptr_t)registration->start, registration->length,
                                         registration->key};
    window->access = registration->access;
    registration->state = window;
    return WEFT_OK;
}

static int add_registration(struct sim_device *device, struct weft_registration *registration)
{
    if (device->registrations >= device->max_registrations)
        return weft_fail(WEFT_ERR_NO_REGISTRATION,
                         "the simulated device allows %" PRIu64
                         " registrations; raise hw_sim.max_registrations",
                         device->max_registrations);
    if (device->behaviour.capabilities & WEFT_HW_DEVICE_KEYS) {
        do
            registration->key =
                registration->key >> 32 << 32 | (uint32_t)next_random(&device->random_state);
        while (table_find(&world.keys, table_key(&device->behaviour, registration->key)));
    }
    registration->state = NULL;

    int status = registration->access & REMOTE_ACCESS ? open_window(device, registration) : WEFT_OK;

    if (status == WEFT_OK)
        device->registrations++;
    return status;
}

int sim_register(struct weft_device *device, struct weft_registration *registration)
{
    world_lock();
    int status = add_registration(device->module->state, registration);
    world_unlock();
    return status;
}

/* Transfers happen under the lock, so nobody is ever still inside the memory. */
int sim_deregister(struct weft_device *device, struct weft_registration *registration)
{
    struct sim_device *self = device->module->state;
    struct window *window = registration->state;

    world_lock();
    if (window)
        keyed_remove(&world.keys, &window->entry);
    self->registrations--;
    world_unlock();
    free(window);
    return WEFT_OK;
}

bool memory_allows(const struct node *node, const struct weft_remote *range, uint32_t access)
{
    const struct window *window =
        (struct window *)table_find(&world.keys, table_key(&node->behaviour, range->key));

    if (!window || !(window->access & access))
        return false;
    /* A device that chooses keys knows only its own half of them. */
    if (!node_has(node, WEFT_HW_DEVICE_KEYS) && range->key != window->range.key)
        return false;
    return range->address >= window->range.address && range->length <= window->range.length &&
           range->address - window->range.address <= window->range.length - range->length;
}
