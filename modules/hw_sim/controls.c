/* The service of <weft/sim.h>. */
#include "world.h"
#include <string.h>

static int no_such_node(weft_sim_node_t id)
{
    return weft_fail(WEFT_ERR_NOT_FOUND, "the simulation has no node %u", id);
}

static bool has_address(struct node *node, const struct weft_address *address)
{
    const struct weft_address *own = node_address(node);

    return own->length && own->length <= address->length &&
           memcmp(own->bytes, address->bytes, own->length) == 0;
}

static weft_sim_node_t find_node(struct weft_module *self, const struct weft_address *address)
{
    world_lock();
    weft_sim_node_t id = world.last_node_id;
    while (id && !has_address(node_find(id), address))
        id--;
    world_unlock();
    return id;
}

static void watch(struct weft_module *self, weft_sim_watch_fn *watcher, void *arg)
{
    world_lock();
    world.watcher = watcher;
    world.watcher_arg = arg;
    world_unlock();
}

static size_t release(struct weft_module *self)
{
    world_lock();
    size_t count = trips_release(NULL);
    world_unlock();
    return count;
}

static int silence(struct weft_module *self, weft_sim_node_t id, bool silent)
{
    world_lock();
    struct node *node = node_find(id);
    if (node && !node->dead) {
        node->silent = silent;
        for (struct path *path = node->paths; silent && path; path = path->next)
            path_hang_up(path, CARGO_KEEPALIVE);
    }
    world_unlock();
    return node ? WEFT_OK : no_such_node(id);
}

static int kill_node(struct weft_module *self, weft_sim_node_t id)
{
    world_lock();
    struct node *node = node_find(id);
    for (struct node *rail = node; rail; rail = rail->next_rail)
        node_kill(rail);
    world_unlock();
    return node ? WEFT_OK : no_such_node(id);
}

static weft_sim_node_t add_puppet(struct weft_module *self, struct weft_address *address)
{
    struct sim_device *device = self->state;

    if (!(device->behaviour.capabilities & WEFT_HW_RAW_ADDRESS)) {
        weft_fail(WEFT_ERR_INVALID, "a puppet has a raw address; set hw_sim.raw_address = yes");
        return 0;
    }
    world_lock();
    struct node *node = node_open(device);
    if (node) {
        node->connid = (uint32_t)next_random(&device->random_state) >> 1 | 1;
        node->address.length = RAW_ADDRESS_SIZE;
        memcpy(node->address.bytes, &node->id, sizeof node->id);
        memcpy(node->address.bytes + RAW_CONNID_OFFSET, &node->connid, sizeof node->connid);
        *address = node->address;
    }
    world_unlock();
    return node ? node->id : 0;
}

static int inject_locked(weft_sim_node_t from, weft_sim_node_t to, const void *packet,
                         size_t length)
{
    struct node *sender = node_find(from), *receiver = node_find(to);

    if (!sender || !receiver)
        return no_such_node(sender ? to : from);

    struct path *path = path_between(sender, receiver);
    struct trip *trip = path ? trip_open(path, CARGO_PACKET, length) : NULL;

    if (!trip)
        return WEFT_ERR_NO_MEMORY;
    if (length)
        memcpy(trip->packet, packet, length);
    trip->one_way = true;
    node_address(sender);
    trip_depart(trip);
    return WEFT_OK;
}

static int inject(struct weft_module *self, weft_sim_node_t from, weft_sim_node_t to,
                  const void *packet, size_t length)
{
    world_lock();
    int status = inject_locked(from, to, packet, length);
    world_unlock();
    return status;
}

static void advance(struct weft_module *self, uint64_t ns)
{
    world_lock();
    world.now_ns += ns;
    world_unlock();
}

static size_t in_flight(struct weft_module *self)
{
    world_lock();
    size_t count = world.scheduled + world.unpolled;
    world_unlock();
    return count;
}

static uint64_t registrations(struct weft_module *self)
{
    const struct sim_device *device = self->state;

    world_lock();
    uint64_t count = device->registrations;
    world_unlock();
    return count;
}

static void limit_registrations(struct weft_module *self, uint64_t limit)
{
    struct sim_device *device = self->state;

    world_lock();
    device->max_registrations = limit;
    world_unlock();
}

static bool shed(struct weft_module *self, weft_sim_node_t id)
{
    world_lock();
    const struct node *node = node_find(id);
    struct weft_port *port = node ? node->port : NULL;
    world_unlock();
    return port && weft_port_shed(port);
}

static weft_sim_node_t find_rail(struct weft_module *self, weft_sim_node_t id, uint32_t rail)
{
    world_lock();
    const struct node *node = node_find(id);
    for (uint64_t steps = rail + 1ULL; node && steps; steps--)
        node = node->next_rail;
    world_unlock();
    return node ? node->id : 0;
}

static int limit_bandwidth(struct weft_module *self, weft_sim_node_t id, uint64_t bandwidth)
{
    world_lock();
    struct node *node = node_find(id);
    if (node)
        node->behaviour.bandwidth = bandwidth ? bandwidth : 1;
    world_unlock();
    return node ? WEFT_OK : no_such_node(id);
}

const struct weft_sim_service sim_controls = {
    .node = find_node,
    .watch = watch,
    .release = release,
    .silence = silence,
    .kill = kill_node,
    .add_puppet = add_puppet,
    .inject = inject,
    .advance = advance,
    .in_flight = in_flight,
    .registrations = registrations,
    .limit_registrations = limit_registrations,
    .shed = shed,
    .rail = find_rail,
    .limit_bandwidth = limit_bandwidth,
};
