/* The adapter in one context: opening it, its memory, its events, and what `weft info` shows. */
#include "verbs.h"
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/param.h>
#include <weft/kit/descriptor.h>

#define ACK_UNIT_NS 4096u
#define MAX_ACK_EXPONENT 31
#define VERSION_ATOMICS 1u /* a bit of the device version, which the peer is told */
#define BOTH_WAYS (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)
#define FORK_FINDING "this kernel does not protect registered memory across a fork"
#define FORK_REMEDY "if the program forks, set RDMAV_FORK_SAFE=1 or use Linux 5.13 or later"

int verbs_failed(const char *call)
{
    char text[ERROR_TEXT_SIZE];

    return weft_fail(is_shortage(errno) ? WEFT_ERR_SYSTEM : WEFT_ERR_HARDWARE, "%s failed: %s",
                     call, error_explain(errno, text));
}

static void read_options(struct device *device, const struct weft_module *self)
{
    const struct ibv_device_attr *limits = &device->limits;
    const uint64_t ack_ns = weft_option_number(self, "ack_timeout");
    /* One completion queue serves the receives, and up to twice send_depth. */
    const uint64_t most = (uint64_t)limits->max_cqe / 3;

    device->send_depth = (uint32_t)MIN(weft_option_number(self, "send_depth"), most);
    device->receive_depth = (uint32_t)MIN(weft_option_number(self, "receive_depth"),
                                          MIN(most, (uint64_t)limits->max_srq_wr));
    device->inline_size = (uint32_t)weft_option_number(self, "inline_size");
    device->traffic_class = (uint8_t)weft_option_number(self, "traffic_class");
    device->ack_exponent = 1;
    while (device->ack_exponent < MAX_ACK_EXPONENT &&
           (uint64_t)ACK_UNIT_NS << device->ack_exponent < ack_ns)
        device->ack_exponent++;
}

static char *outlet_name(const struct outlet *outlet, char name[WEFT_MAX_NAME])
{
    snprintf(name, WEFT_MAX_NAME, "%.*s:%u", (int)(WEFT_MAX_NAME - sizeof(":255")),
             ibv_get_device_name(outlet->adapter), outlet->port_number);
    return name;
}

int device_open(struct weft_device *core)
{
    struct weft_module *self = core->module;
    struct device *device = self->state = calloc(1, sizeof(*device));

    if (!device)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the device");
    device->seat_fd = -1;

    const struct device *first = core->first ? core->first->module->state : device;
    int status = core->first ? WEFT_OK : device_choose(device, weft_option_text(self, "device"));

    if (status != WEFT_OK)
        return status;
    device->outlet = first->usable[core->rail];
    core->rail_count = device->usable_count;
    outlet_name(&device->outlet, core->name);
    if (!(device->verbs = ibv_open_device(device->outlet.adapter)))
        return verbs_failed("ibv_open_device");
    if ((errno = ibv_query_device(device->verbs, &device->limits)) ||
        (errno = ibv_query_port(device->verbs, device->outlet.port_number, &device->attributes)))
        return verbs_failed("querying the device");
    if (fcntl(device->verbs->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return verbs_failed("fcntl");
    if (!(device->pd = ibv_alloc_pd(device->verbs)))
        return verbs_failed("ibv_alloc_pd");
    if (!core->first && ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        weft_log(self, WEFT_LOG_NOTICE, FORK_FINDING ": " FORK_REMEDY);
    read_options(device, self);
    core->mtu = (uint32_t)weft_option_number(self, "mtu");
    core->max_transfer = device->attributes.max_msg_sz;
    if (device_has_atomics(device))
        core->version = VERSION_ATOMICS;
    else
        core->capabilities &= ~(uint32_t)WEFT_HW_ATOMIC;
    return WEFT_OK;
}

uint32_t device_capabilities_with(const struct weft_device *core, uint32_t peer_version)
{
    return core->capabilities & ~(uint32_t)(peer_version & VERSION_ATOMICS ? 0 : WEFT_HW_ATOMIC);
}

void device_close(struct weft_module *self)
{
    struct device *device = self->state;

    if (!device)
        return;
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->verbs)
        ibv_close_device(device->verbs);
    if (device->adapters)
        ibv_free_device_list(device->adapters);
    if (device->seat_fd >= 0)
        close(device->seat_fd);
    free(device);
}

/* ---- Memory ---- */

int device_register(struct weft_device *core, struct weft_registration *registration)
{
    static uint8_t nothing; /* stands in for an empty range, which devices refuse */
    const struct device *device = core->module->state;
    const uint32_t access = registration->access;
    const unsigned flags =
        (access & WEFT_REMOTE_READABLE ? IBV_ACCESS_REMOTE_READ : 0) |
        (access & WEFT_REMOTE_WRITABLE ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0) |
        (!(~access & BOTH_WAYS) && device_has_atomics(device) ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
        (access & WEFT_LOCAL_WRITABLE ? IBV_ACCESS_LOCAL_WRITE : 0);
    struct ibv_mr *mr = registration->length ? ibv_reg_mr(device->pd, registration->start,
                                                          registration->length, flags)
                                             : ibv_reg_mr(device->pd, &nothing, 1, 0);

    if (!mr)
        return weft_fail(WEFT_ERR_NO_REGISTRATION, "the device cannot register %zu bytes: %s%s",
                         registration->length, strerror(errno),
                         errno == ENOMEM || errno == EPERM ? "; raise `ulimit -l`" : "");
    registration->state = mr;
    registration->key = (registration->key >> 32 << 32) | mr->rkey;
    return WEFT_OK;
}

int device_deregister(struct weft_device *core, struct weft_registration *registration)
{
    errno = ibv_dereg_mr(registration->state);
    return errno ? verbs_failed("ibv_dereg_mr") : WEFT_OK;
}

/* ---- Events ---- */

bool device_is_active(const struct device *device)
{
    struct ibv_port_attr now;

    return ibv_query_port(device->verbs, device->outlet.port_number, &now) == 0 &&
           now.state == IBV_PORT_ACTIVE;
}

/* A queue pair's own events need nothing here: the side whose request failed hangs up. */
void device_hear_events(struct weft_device *core)
{
    const struct device *device = core->module->state;
    const char *name = ibv_get_device_name(device->verbs->device);

    for (struct ibv_async_event event; ibv_get_async_event(device->verbs, &event) == 0;) {
        const enum ibv_event_type type = event.event_type;

        /* An event that was read late may be about an outage that is long over. */
        if (type == IBV_EVENT_PORT_ERR && event.element.port_num == device->outlet.port_number &&
            !device_is_active(device))
            weft_device_fail(core, "port %u of %s went down", device->outlet.port_number, name);
        else if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR ||
                 type == IBV_EVENT_SRQ_ERR)
            weft_device_fail(core, "%s reports a %s; see dmesg", name, ibv_event_type_str(type));
        ibv_ack_async_event(&event);
    }
}

/* ---- weft info ---- */

static void report_port(const struct device *device, weft_report_fn *report, void *arg)
{
    const bool is_roce = device->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    const unsigned path_mtu = 128u << device->attributes.active_mtu;
    char text[256], ip[INET6_ADDRSTRLEN], gid[INET6_ADDRSTRLEN];

    snprintf(text, sizeof(text), "%s:%u, %s, address %s, GID %s",
             ibv_get_device_name(device->verbs->device), device->outlet.port_number,
             is_roce ? "RoCE" : "InfiniBand", ip_text(&device->outlet.ip, ip),
             inet_ntop(AF_INET6, device->outlet.gid.raw, gid, sizeof(gid)));
    report(arg, "device", text, NULL);
    snprintf(text, sizeof(text), "%d connections, %d registrations, transfers of %u MiB",
             device->limits.max_qp, device->limits.max_mr, device->attributes.max_msg_sz >> 20);
    report(arg, "limits", text, NULL);
    snprintf(text, sizeof(text), "%u bytes", path_mtu);
    report(arg, "path MTU", text,
           is_roce && path_mtu < 4096
               ? "for full bandwidth, raise the MTU of the interface and the switches to 4200"
               : NULL);
}

static void report_rails(const struct device *device, weft_report_fn *report, void *arg)
{
    char names[WEFT_MAX_RAILS * (WEFT_MAX_NAME + 2)], name[WEFT_MAX_NAME], *end = names;

    for (uint32_t i = 0; i < device->usable_count; i++)
        end += sprintf(end, "%s%s", i ? ", " : "", outlet_name(&device->usable[i], name));
    if (device->usable_count > 1)
        report(arg, "rails", names, NULL);
}

/* Without a device, the error from opening it has the cause and the remedy. */
void device_inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    const struct device *device = self->state;
    struct rlimit locked;
    char text[64];

    if (!device || !device->pd)
        return;
    report_port(device, report, arg);
    report_rails(device, report, arg);
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        report(arg, "fork", FORK_FINDING, FORK_REMEDY);
    if (getrlimit(RLIMIT_MEMLOCK, &locked) != 0 || locked.rlim_cur == RLIM_INFINITY)
        return;
    snprintf(text, sizeof(text), "%ju KiB", (uintmax_t)locked.rlim_cur >> 10);
    report(arg, "locked memory", text,
           "past it endpoints cannot open and transfers fall back: set `ulimit -l unlimited`");
}
