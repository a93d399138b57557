/* The device in one context, and registering memory with it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "efa.h"

#define PART_FIRST_GENERATION 0xefa0

int device_open(struct weft_device *core)
{
    struct device *device = calloc(1, sizeof(*device));

    if (!device)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA device");
    int status = core->first ? device_choose_rail(device, core->first->module->state, core->rail)
                             : device_choose(device, weft_option_text(core->module, "device"));
    if (status != WEFT_OK) {
        free(device);
        return status;
    }
    core->module->state = device;
    pthread_mutex_init(&device->hosts_lock, NULL);
    if (!keyed_init(&device->hosts_by_gid) || !keyed_init(&device->hosts_by_ahn))
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA device");
    device->unsolicited = device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE) &&
                          device_can(device, EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV) &&
                          weft_option_number(core->module, "unsolicited_write_recv");

    if (!device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_READ))
        core->capabilities &= ~WEFT_HW_READ;
    if (!device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
        core->capabilities &= ~WEFT_HW_WRITE;
    if (!device->unsolicited)
        core->capabilities &= ~WEFT_HW_UNSOLICITED_WRITE;
    core->rail_count = (uint32_t)device->usable_count;
    snprintf(core->name, sizeof(core->name), "%s", ibv_get_device_name(device->verbs->device));
    core->mtu = device->mtu;
    core->max_transfer = device->efa.max_rdma_size;
    core->version = device->limits.vendor_part_id;
    return WEFT_OK;
}

void device_close(struct weft_module *self)
{
    struct device *device = self->state;

    if (!device)
        return;
    ibv_dealloc_pd(device->pd);
    ibv_close_device(device->verbs);
    device_forget_others(device);
    if (device->seat >= 0)
        close(device->seat);
    keyed_fini(&device->hosts_by_gid);
    keyed_fini(&device->hosts_by_ahn);
    pthread_mutex_destroy(&device->hosts_lock);
    free(device);
}

/* The first generation shares reads only with itself. A peer that names no part is a later one. */
uint32_t device_capabilities_with(const struct weft_device *core, uint32_t peer_version)
{
    bool mixed =
        (core->version == PART_FIRST_GENERATION) != (peer_version == PART_FIRST_GENERATION);

    return mixed ? core->capabilities & ~WEFT_HW_READ : core->capabilities;
}

/* The device refuses a right that it could not serve. Packets serve it then. */
static unsigned verbs_access(const struct weft_device *core, uint32_t access)
{
    unsigned flags = 0;

    if (access & (WEFT_LOCAL_WRITABLE | WEFT_REMOTE_WRITABLE))
        flags |= IBV_ACCESS_LOCAL_WRITE;
    if ((access & WEFT_REMOTE_READABLE) && (core->capabilities & WEFT_HW_READ))
        flags |= IBV_ACCESS_REMOTE_READ;
    if ((access & WEFT_REMOTE_WRITABLE) && (core->capabilities & WEFT_HW_WRITE))
        flags |= IBV_ACCESS_REMOTE_WRITE;
    return flags;
}

int device_register(struct weft_device *core, struct weft_registration *registration)
{
    const struct device *device = core->module->state;
    /* An empty range still needs a key of its own, and the device registers no such thing. */
    static char nothing;
    struct ibv_mr *mr = registration->length
                            ? ibv_reg_mr(device->pd, registration->start, registration->length,
                                         verbs_access(core, registration->access))
                            : ibv_reg_mr(device->pd, &nothing, 1, 0);

    if (!mr && errno == ENOMEM)
        return weft_fail(
            WEFT_ERR_NO_REGISTRATION,
            "the EFA device cannot register %zu more bytes: its %d registrations are "
            "in use, or locked memory has run out. Close regions, or raise `ulimit -l`",
            registration->length, device->limits.max_mr);
    if (!mr)
        return weft_fail(WEFT_ERR_NO_REGISTRATION,
                         "the EFA device cannot register %zu bytes at %p: %s. It takes only mapped "
                         "host memory, writable if it is to be written",
                         registration->length, registration->start, strerror(errno));
    registration->state = mr;
    registration->key = (registration->key & ~(uint64_t)UINT32_MAX) | mr->rkey;
    return WEFT_OK;
}

int device_deregister(struct weft_device *core, struct weft_registration *registration)
{
    int error = ibv_dereg_mr(registration->state);

    if (error)
        return weft_fail(WEFT_ERR_HARDWARE,
                         "the EFA device did not give up a registration: %s. See the kernel's log",
                         strerror(error));
    return WEFT_OK;
}
