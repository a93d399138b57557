/* The descriptor, the options, and what `weft info` shows. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/resource.h>

#include "efa.h"

static const struct weft_option options[] = {
    {"device", WEFT_OPTION_TEXT, "auto",
     "The devices to use, by name, or auto for all; the nearest comes first, with processes spread "
     "over equals, and the others are rails"},
    {"unsolicited_write_recv", WEFT_OPTION_BOOL, "no",
     "Let a write with data use up no receive buffer, where the device can; peers must agree, and "
     "too many between polls end the endpoint's EFA traffic"},
    {"send_depth", WEFT_OPTION_NUMBER, "512",
     "Packets and transfers in flight on one endpoint, up to the device's limit", .min = MIN_DEPTH,
     .max = 1 << 16},
    {"receive_depth", WEFT_OPTION_NUMBER, "1024",
     "Packet buffers that one endpoint keeps posted, up to the device's limit", .min = MIN_DEPTH,
     .max = 1 << 16},
    {"rnr_retry", WEFT_OPTION_NUMBER, "7",
     "How often the device retries an unready receiver before Weft backs off; 7 is for ever, and "
     "with less an inject may need its sender's progress",
     .max = 7},
    {0},
};

struct inspection {
    const struct device *device;
    weft_report_fn *report;
    void *arg;
};

static void report_device(const struct inspection *to)
{
    const struct device *device = to->device;
    char text[256], gid[INET6_ADDRSTRLEN];

    snprintf(text, sizeof(text), "%s, part %#x, GID %s", ibv_get_device_name(device->verbs->device),
             device->limits.vendor_part_id, inet_ntop(AF_INET6, &device->gid, gid, sizeof(gid)));
    to->report(to->arg, "device", text, NULL);
    snprintf(text, sizeof(text),
             "%u bytes inline, queues of %u and %u, %d registrations, %d hosts, %d endpoints",
             device->efa.inline_buf_size, device->efa.max_sq_wr, device->efa.max_rq_wr,
             device->limits.max_mr, device->limits.max_ah, device->limits.max_qp);
    to->report(to->arg, "limits", text, NULL);
    snprintf(text, sizeof(text), "%zu devices", device->usable_count);
    if (device->usable_count > 1)
        to->report(to->arg, "rails", text, NULL);
}

static void report_capability(const struct inspection *to, const char *subject, uint32_t capability,
                              const char *remedy)
{
    bool present = device_can(to->device, capability);

    to->report(to->arg, subject, present ? "yes" : "no", present ? NULL : remedy);
}

static void report_system(const struct inspection *to)
{
    struct rlimit locked;
    char text[64];

    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
        snprintf(text, sizeof(text), "limited to %llu KiB",
                 (unsigned long long)locked.rlim_cur >> 10);
        to->report(to->arg, "locked memory", text,
                   "buffers and registrations count against it: set `ulimit -l unlimited`");
    }
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        to->report(to->arg, "fork", FORK_FINDING, FORK_REMEDY);
}

/* Without a device, the error from opening it says all there is to say. */
static void inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    const struct inspection to = {self->state, report, arg};

    if (!to.device)
        return;
    report_device(&to);
    report_capability(&to, "RDMA read", EFADV_DEVICE_ATTR_CAPS_RDMA_READ,
                      "packets carry reads and long messages; newer instance types have it");
    report_capability(&to, "RDMA write", EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE,
                      "packets carry writes; it needs a device that has it, and rdma-core 46");
    if (weft_option_number(self, "unsolicited_write_recv"))
        report_capability(&to, "unsolicited write receive",
                          EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV,
                          "it needs a device that has it, and rdma-core 52");
    report_system(&to);
}

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities = WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_UNSOLICITED_WRITE | WEFT_HW_RAW_ADDRESS |
                    WEFT_HW_DEVICE_KEYS | WEFT_HW_PINS_MEMORY | WEFT_HW_STAGES_TRANSFERS |
                    WEFT_HW_HANDS_OVER,
    .mtu = 8928,

    .open_device = device_open,
    .inspect = inspect,
    .capabilities_with = device_capabilities_with,
    .register_memory = device_register,
    .deregister_memory = device_deregister,

    .open_port = port_open,
    .close_port = port_close,
    .poll = port_poll,
    .service = port_service,
    .arm = port_arm,
    .flush = transmit_flush,

    .connect = peer_connect,
    .close_link = peer_close,
    .reserve = transmit_reserve,
    .commit = transmit_commit,
    .transfer = transmit_transfer,
};

WEFT_MODULE(.name = "hw_efa", .help = "AWS Elastic Fabric Adapter, through rdma-core",
            .wire_version = 1, .options = options, .stop = device_close, .hardware = &hardware)
