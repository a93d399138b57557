/* Choosing and opening the device, and registering memory with it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "efa.h"

#define PART_FIRST_GENERATION 0xefa0

/* Why each device was passed over. */
struct refusals {
    char text[400];
};

static void note_refusal(struct refusals *refusals, const char *name, const char *why, int error)
{
    size_t used = strlen(refusals->text);

    snprintf(refusals->text + used, sizeof(refusals->text) - used, "%s%s %s%s%s", used ? "; " : "",
             name, why, error ? ": " : "", error ? strerror(error) : "");
}

/* Returns why the device will not do, with any errno in *error, or NULL. */
static const char *query(struct device *device, int *error)
{
    struct ibv_port_attr port;

    *error = efadv_query_device(device->verbs, &device->efa, sizeof(device->efa));
    if (*error == EOPNOTSUPP) {
        *error = 0;
        return "is not an EFA device";
    }
    if (!*error)
        *error = ibv_query_device(device->verbs, &device->limits);
    if (!*error)
        *error = ibv_query_port(device->verbs, DEVICE_PORT, &port);
    if (!*error && ibv_query_gid(device->verbs, DEVICE_PORT, 0, &device->gid) != 0)
        *error = errno;
    if (*error)
        return "cannot be queried";
    if (port.state != IBV_PORT_ACTIVE)
        return "is not active";
    device->mtu = port.max_msg_sz;
    return device->mtu < WEFT_MIN_MTU ? "has too small a packet size" : NULL;
}

static bool try_device(struct device *device, struct ibv_device *candidate,
                       struct refusals *refusals)
{
    device->verbs = ibv_open_device(candidate);

    int error = errno;
    const char *why = device->verbs ? query(device, &error) : "cannot be opened";
    if (!why && !(device->pd = ibv_alloc_pd(device->verbs))) {
        error = errno;
        why = "has no protection domain to spare";
    }
    if (!why)
        return true;
    note_refusal(refusals, ibv_get_device_name(candidate), why, error);
    if (device->verbs)
        ibv_close_device(device->verbs);
    return false;
}

static int choose(struct device *device, const char *wanted)
{
    const bool any = strcasecmp(wanted, "auto") == 0;
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct refusals refusals = {""};
    bool found = false;

    for (struct ibv_device **at = list; at && *at && !found; at++) {
        if (any || strcmp(wanted, ibv_get_device_name(*at)) == 0)
            found = try_device(device, *at, &refusals);
        else
            note_refusal(&refusals, ibv_get_device_name(*at), "has another name", 0);
    }
    if (list)
        ibv_free_device_list(list);

    if (found)
        return WEFT_OK;
    if (!refusals.text[0])
        return weft_fail(WEFT_ERR_NO_DEVICE,
                         "no EFA device: libibverbs finds no RDMA device on this host. On EC2, "
                         "attach an EFA interface and load the efa driver; anywhere else, "
                         "`weft efasim -- COMMAND` gives a software one");
    return weft_fail(WEFT_ERR_NO_DEVICE,
                     "no EFA device for hw_efa.device = %s: %s. Check that setting, and the access "
                     "rights of /dev/infiniband",
                     wanted, refusals.text);
}

int device_open(struct weft_device *core)
{
    struct device *device = calloc(1, sizeof(*device));

    if (!device)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA device");
    int status = choose(device, weft_option_text(core->module, "device"));
    if (status != WEFT_OK) {
        free(device);
        return status;
    }
    pthread_mutex_init(&device->hosts_lock, NULL);
    device->unsolicited = device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE) &&
                          device_can(device, EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV) &&
                          weft_option_number(core->module, "unsolicited_write_recv");

    if (!device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_READ))
        core->capabilities &= ~WEFT_HW_READ;
    if (!device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
        core->capabilities &= ~WEFT_HW_WRITE;
    if (!device->unsolicited)
        core->capabilities &= ~WEFT_HW_UNSOLICITED_WRITE;
    core->mtu = device->mtu;
    core->max_transfer = device->efa.max_rdma_size;
    core->version = device->limits.vendor_part_id;
    core->module->state = device;
    return WEFT_OK;
}

void device_close(struct weft_module *self)
{
    struct device *device = self->state;

    if (!device)
        return;
    ibv_dealloc_pd(device->pd);
    ibv_close_device(device->verbs);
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
