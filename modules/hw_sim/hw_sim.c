/* hw_sim: many endpoints in one process, on a virtual clock, with faults that a seed replays. */
#include "world.h"
#include <stdlib.h>

/* The tests build it under a second name too, as hardware to fall back to. */
#ifndef SIM_NAME
#define SIM_NAME "hw_sim"
#endif

#define HOUR_NS 3600000000000

static const struct weft_option options[] = {
    {"seed", WEFT_OPTION_NUMBER, "1", "Decides every chance; the first context's sets the faults"},
    {"mtu", WEFT_OPTION_SIZE, "8K", "The largest packet", .min = WEFT_MIN_MTU, .max = 1 << 20},
    {"delay", WEFT_OPTION_TIME, "2us", "How long a packet travels", .max = HOUR_NS},
    {"bandwidth", WEFT_OPTION_SIZE, "12G", "Bytes per second to each peer", .min = 1024},
    {"reorder", WEFT_OPTION_TIME, "0us", "The most that chance adds to the delay", .max = HOUR_NS},
    {"rnr_percent", WEFT_OPTION_NUMBER, "0", "How many arriving packets bounce", .max = 100},
    {"queue_depth", WEFT_OPTION_NUMBER, "256", "Unread packets to each peer", .min = 1},
    {"patience", WEFT_OPTION_TIME, "100ms", "How long a sender tries a silent peer",
     .max = HOUR_NS},
    {"idle_step", WEFT_OPTION_TIME, "1ms", "The most that one idle poll moves the clock", .min = 1,
     .max = HOUR_NS},
    {"max_registrations", WEFT_OPTION_NUMBER, "unlimited", "Registrations that the device holds"},
    {"max_transfer", WEFT_OPTION_SIZE, "1G", "The largest read or write", .min = 1},
    {"read", WEFT_OPTION_BOOL, "yes", "The device reads remote memory"},
    {"write", WEFT_OPTION_BOOL, "yes", "The device writes remote memory"},
    {"unsolicited_write_recv", WEFT_OPTION_BOOL, "yes",
     "A write with data needs no receive buffer; both sides must agree"},
    {"instant", WEFT_OPTION_BOOL, "no", "A packet counts as transmitted at once"},
    {"reports_death", WEFT_OPTION_BOOL, "no", "A lost peer is noticed without sending to it"},
    {"raw_address", WEFT_OPTION_BOOL, "no", "No connections, and v4 raw addresses, as on EFA"},
    {"loses_packets", WEFT_OPTION_BOOL, "no",
     "Links can break while their peers live, so the core numbers packets and reconnects"},
    {"device_keys", WEFT_OPTION_BOOL, "no", "The device chooses the low half of each key"},
    {"pins_memory", WEFT_OPTION_BOOL, "no", "Local buffers need registering too"},
    {"rails", WEFT_OPTION_NUMBER, "0", "How many devices there are for rails, if links can break",
     .max = WEFT_MAX_RAILS},
    {0},
};

static uint32_t capabilities_of(const struct weft_module *self)
{
    static const struct {
        const char *option;
        uint32_t capability;
    } switches[] = {
        {"read", WEFT_HW_READ},
        {"write", WEFT_HW_WRITE},
        {"unsolicited_write_recv", WEFT_HW_UNSOLICITED_WRITE},
        {"instant", WEFT_HW_INSTANT},
        {"reports_death", WEFT_HW_REPORTS_DEATH},
        {"raw_address", WEFT_HW_RAW_ADDRESS},
        {"device_keys", WEFT_HW_DEVICE_KEYS},
        {"pins_memory", WEFT_HW_PINS_MEMORY},
    };
    uint32_t capabilities = 0;

    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++)
        if (weft_option_number(self, switches[i].option))
            capabilities |= switches[i].capability;
    if (!weft_option_number(self, "loses_packets"))
        capabilities |= WEFT_HW_LOSSLESS;
    /* A v4 peer knows only the device's half of a key. */
    if (capabilities & WEFT_HW_RAW_ADDRESS)
        capabilities |= WEFT_HW_DEVICE_KEYS;
    return capabilities;
}

static int start(struct weft_module *self)
{
    struct sim_device *device = calloc(1, sizeof *device);

    if (!device)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a simulated device");
    device->behaviour = (struct behaviour){
        .capabilities = capabilities_of(self),
        .delay_ns = weft_option_number(self, "delay"),
        .reorder_ns = weft_option_number(self, "reorder"),
        .bandwidth = weft_option_number(self, "bandwidth"),
        .rnr_percent = weft_option_number(self, "rnr_percent"),
        .queue_depth = weft_option_number(self, "queue_depth"),
        .patience_ns = weft_option_number(self, "patience"),
        .idle_step_ns = weft_option_number(self, "idle_step"),
    };
    device->max_registrations = weft_option_number(self, "max_registrations");
    self->state = device;
    world_lock();
    world_join(device, weft_option_number(self, "seed"));
    world_unlock();
    return WEFT_OK;
}

static void stop(struct weft_module *self)
{
    world_lock();
    world_leave();
    world_unlock();
    free(self->state);
}

static int open_device(struct weft_device *device)
{
    const struct sim_device *self = device->module->state;

    device->capabilities = self->behaviour.capabilities;
    device->mtu = weft_option_number(device->module, "mtu");
    device->max_transfer = weft_option_number(device->module, "max_transfer");
    device->rail_count = weft_option_number(device->module, "rails");
    return WEFT_OK;
}

static void inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    report(arg, "reach", "endpoints of the same process, on a virtual clock", NULL);
}

static uint64_t now_ns(struct weft_device *device)
{
    return atomic_load_explicit(&world.now_ns, memory_order_relaxed);
}

static void seeded_random(struct weft_device *device, void *bytes, size_t length)
{
    struct sim_device *self = device->module->state;

    world_lock();
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)next_random(&self->random_state);
    world_unlock();
}

static const struct weft_hardware hardware = {
    .size = sizeof hardware,
    .capabilities = WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_UNSOLICITED_WRITE,
    .mtu = 8192,
    .open_device = open_device,
    .inspect = inspect,
    .now_ns = now_ns,
    .random = seeded_random,
    .register_memory = sim_register,
    .deregister_memory = sim_deregister,
    .open_port = sim_open_port,
    .close_port = sim_close_port,
    .poll = sim_poll,
    .flush = sim_flush,
    .connect = sim_connect,
    .close_link = sim_close_link,
    .reserve = sim_reserve,
    .commit = sim_commit,
    .send_gather = sim_send_gather,
    .transfer = sim_transfer,
};

static const struct weft_service services[] = {
    {WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &sim_controls},
    {0},
};

WEFT_MODULE(.name = SIM_NAME, .help = "A simulated network inside one process, for tests",
            .wire_version = 1, .options = options, .services = services, .start = start,
            .stop = stop, .hardware = &hardware)
