/* The descriptor and the options. */
#include "verbs.h"

#define USUAL_MTU 16512 /* 16 KiB of payload behind any header */

static const struct weft_option options[] = {
    {"device", WEFT_OPTION_TEXT, "auto",
     "The devices to use, such as rxe0, mlx5_1:2, or auto for all; the nearest comes first, and "
     "the others are rails",
     .check = device_list_check},
    {"mtu", WEFT_OPTION_SIZE, "16512",
     "The largest packet; a link takes the smaller of its two ends'", .min = WEFT_MIN_MTU,
     .max = 1 << 20},
    {"inline_size", WEFT_OPTION_SIZE, "128",
     "Packets up to this size go inside their request, as far as the device allows", .max = 1024},
    {"send_depth", WEFT_OPTION_NUMBER, "1024",
     "Packets and transfers in flight on one endpoint; their buffers are made 64 at a time",
     .min = LINK_DEPTH, .max = 1 << 16},
    {"receive_depth", WEFT_OPTION_NUMBER, "256",
     "Packet buffers in an endpoint's shared receive queue", .min = 16, .max = 1 << 16},
    {"ack_timeout", WEFT_OPTION_TIME, "500ms",
     "How long the device waits before it sends again; the seventh time breaks the link",
     .max = 3600000 * MILLISECOND},
    {"traffic_class", WEFT_OPTION_NUMBER, "0",
     "The IP type of service, which picks RoCE's lossless queue; 0 keeps the system's choice",
     .max = UINT8_MAX},
    {0},
};

static const char *const counters[] = {
    [COUNT_REQUESTS] = "work_requests",
    [COUNT_DOORBELLS] = "doorbells",
    [COUNT_SIGNALS] = "signalled_requests",
    [COUNT_GATHERS] = "gathered_packets",
    [COUNT_CONNECTIONS] = "connections",
    [COUNT_RETAINED] = "retained_packets",
    NULL,
};

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities = WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_INSTANT | WEFT_HW_DEVICE_KEYS |
                    WEFT_HW_PINS_MEMORY | WEFT_HW_STAGES_TRANSFERS | WEFT_HW_GATHERS_REGISTERED |
                    WEFT_HW_ORDERED | WEFT_HW_ATOMIC,
    .mtu = USUAL_MTU,
    .counters = counters,

    .open_device = device_open,
    .inspect = device_inspect,
    .capabilities_with = device_capabilities_with,
    .register_memory = device_register,
    .deregister_memory = device_deregister,

    .open_port = port_open,
    .close_port = port_close,
    .poll = port_poll,
    .service = port_service,
    .arm = port_arm,
    .flush = send_flush,

    .connect = link_connect,
    .close_link = link_close,
    .reserve = send_reserve,
    .commit = send_commit,
    .send_gather = send_gather,
    .transfer = send_transfer,
    .atomic = send_atomic,
    .retain = send_retain,
    .release = send_release,
    .nearness = locator_nearness,
};

WEFT_MODULE(.name = "hw_verbs", .help = "InfiniBand and RoCE, through rdma-core", .wire_version = 1,
            .options = options, .stop = device_close, .hardware = &hardware)
