#include "rig.h"

static enum weft_sim_verdict note_key(void *arg, const struct weft_sim_traffic *traffic)
{
    if (traffic->transfer)
        ((struct rig *)arg)->key = traffic->transfer->remote.key;
    return WEFT_SIM_PASS;
}

struct rig *rig_open(const char *setting)
{
    bool simulated = !test_hardware_is("hw_efa");
    const char *hardware = simulated ? "weft.hardware=hw_sim" : "weft.hardware=hw_efa";
    struct rig *rig = test_alloc(sizeof(*rig));

#define PINNING hardware, "hw_sim.pins_memory=yes", "hw_sim.device_keys=yes"
    rig->pair = pair_on(route_named("longread"), SETTINGS(PINNING, setting), SETTINGS(PINNING));
    rig->target = test_alloc(LENGTH);
    if (simulated) {
        rig->sim = weft_hardware_service(rig->pair.a->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION,
                                         &rig->sender);
        require(rig->sim);
        rig->sim->watch(rig->sender, note_key, rig);
    }
    return rig;
}

uint64_t rig_send(struct rig *rig, void *buffer, size_t length)
{
    static uint64_t seed;
    const struct pair *pair = &rig->pair;

    pattern_fill(buffer, length, ++seed);
    op_t recv = start_recv(pair->b, pair->to_a, rig->target, length, 0, 0);
    await_ok(pair->a, start_send(pair->a, pair->to_b, buffer, length, 0, 0));
    await_ok(pair->b, recv);
    require_pattern(rig->target, length, seed);
    require_eq(fallback_count(pair->a, NULL, NULL, WEFT_OK), 0);
    return rig->key;
}

uint64_t sender_registrations(const struct rig *rig)
{
    return rig->sim->registrations(rig->sender);
}

void *map_at(void *address, size_t length)
{
    void *bytes = mmap(address, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    require(bytes != MAP_FAILED);
    return bytes;
}
