/* Ports and links, and what the core sends on them. */
#include "world.h"
#include <stdlib.h>
#include <string.h>

static void join_endpoint(struct node *rail)
{
    const struct weft_device *first = rail->port->device->first;

    for (weft_sim_node_t id = rail->id; first && id; id--) {
        struct node *node = node_find(id);

        if (node->port && node->port->device == first && node->connid == rail->connid) {
            while (node->next_rail)
                node = node->next_rail;
            node->next_rail = rail;
            return;
        }
    }
}

int sim_open_port(struct weft_port *port)
{
    uint8_t *reserved = malloc(port->device->mtu);

    if (!reserved)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a simulated port");
    world_lock();
    struct node *node = node_open(port->device->module->state);
    if (node) {
        node->port = port;
        node->connid = port->identity->connid;
        node->reserved = reserved;
        join_endpoint(node);
    }
    world_unlock();
    if (!node) {
        free(reserved);
        return WEFT_ERR_NO_MEMORY;
    }
    port->state = node;
    port->locator_length = node_has(node, WEFT_HW_RAW_ADDRESS) ? RAW_LOCATOR_SIZE : sizeof node->id;
    memset(port->locator, 0, port->locator_length);
    memcpy(port->locator, &node->id, sizeof node->id);
    return WEFT_OK;
}

void sim_close_port(struct weft_port *port)
{
    struct node *node = port->state;
    struct trip *trip;

    world_lock();
    node_kill(node);
    node->port = NULL;
    world.unpolled -= node->arrived.count + node->returned.count;
    while ((trip = queue_pop(&node->arrived, RECEIVER)))
        trip_consume(trip);
    while ((trip = queue_pop(&node->refused, RECEIVER)))
        trip_consume(trip);
    while ((trip = queue_pop(&node->returned, SENDER)))
        trip_drop(trip);
    world_unlock();
    free(node->reserved);
}

int sim_flush(struct weft_port *port)
{
    const struct node *node = port->state;

    return node->unconfirmed ? WEFT_POSTED : WEFT_DONE;
}

/* ---- Links ---- */

void link_attach(struct weft_link *link, struct path *path)
{
    if (path->link == link)
        return;
    sim_close_link(link); /* it may have another path, from a node that borrowed its address */
    link->state = path;
    world_lock();
    node_address(path->from);
    path->link = link;
    path->generation++;
    path->hung_up = false;
    world_unlock();
}

static int find_path(struct weft_link *link, struct path **path)
{
    struct node *self = link->port->state;
    weft_sim_node_t id = 0;

    if (link->locator_length >= sizeof id)
        memcpy(&id, link->locator, sizeof id);

    struct node *peer = node_find(id);

    if (!peer || peer->connid != link->identity->connid)
        return weft_fail(WEFT_ERR_UNREACHABLE, "it is not in this process's simulation");
    if (peer->dead && !node_has(self, WEFT_HW_RAW_ADDRESS))
        return weft_fail(WEFT_ERR_UNREACHABLE, "its simulated node has ended");
    *path = path_between(self, peer);
    return *path ? WEFT_OK : WEFT_ERR_NO_MEMORY;
}

/* Shows the trip to the watcher, and sends it on its way. */
static enum weft_sim_verdict launch(struct trip *trip)
{
    struct weft_sim_traffic traffic = {
        .from = trip->path->from->id,
        .to = trip->path->to->id,
        .packet = trip->cargo == CARGO_PACKET ? trip->packet : NULL,
        .length = trip->length,
        .transfer = trip->cargo == CARGO_TRANSFER ? &trip->transfer : NULL,
    };

    if (trip->cargo == CARGO_PACKET)
        trip->path->from->unconfirmed++;
    world_lock();
    if (world.watcher && trip->cargo != CARGO_PROBE) {
        weft_sim_watch_fn *watcher = world.watcher;
        void *arg = world.watcher_arg;

        world_unlock();
        trip->verdict = watcher(arg, &traffic);
        /* If the watcher changed a gathered payload, its version is the one that arrives. */
        if (trip->payload_length && memcmp(trip->packet + trip->length - trip->payload_length,
                                           trip->payload, trip->payload_length) != 0)
            trip->payload_length = 0;
        world_lock();
    }

    enum weft_sim_verdict verdict = trip->verdict;

    trip_depart(trip);
    world_unlock();
    return verdict;
}

int sim_connect(struct weft_link *link)
{
    struct path *path = NULL;

    world_lock();
    int status = find_path(link, &path);
    world_unlock();
    if (!path)
        return status;
    link_attach(link, path);
    if (node_has(path->from, WEFT_HW_RAW_ADDRESS))
        return WEFT_DONE;

    struct trip *probe = trip_open(path, CARGO_PROBE, 0);

    if (!probe)
        return WEFT_ERR_NO_MEMORY;
    launch(probe);
    return WEFT_POSTED;
}

void sim_close_link(struct weft_link *link)
{
    struct path *path = link->state;

    if (!path || path->link != link)
        return;
    world_lock();
    path->link = NULL;
    if (link->abandoned)
        path->abandoned_generation = path->generation;
    trips_release(path);
    /* Like the end of a connection: the peer hears of it, and what it still sends is lost. */
    if (node_has(path->to, WEFT_HW_REPORTS_DEATH) && !path->hung_up && path->to != path->from) {
        path->reverse->ignored_generation = path->reverse->generation;
        path_hang_up(path, CARGO_HANGUP);
    }
    world_unlock();
}

/* ---- Sending ---- */

static bool has_room(const struct path *path)
{
    world_lock();
    bool room = path->unread < path->from->behaviour.queue_depth;
    world_unlock();
    return room;
}

void *sim_reserve(struct weft_link *link, size_t length)
{
    struct node *node = link->port->state;

    return has_room(link->state) ? node->reserved : NULL;
}

int sim_commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct node *node = link->port->state;
    struct trip *trip = trip_open(link->state, CARGO_PACKET, length);
    bool posted = ticket && !node_has(node, WEFT_HW_INSTANT);

    if (!trip) {
        weft_link_fail(link, WEFT_ERR_NO_MEMORY, 0, "no memory for a simulated packet");
        return WEFT_DONE;
    }
    memcpy(trip->packet, node->reserved, length);
    trip->ticket = posted ? ticket : NULL;
    /* An instant device has no ticket to bring the failure back. */
    if (launch(trip) == WEFT_SIM_FAIL && node_has(node, WEFT_HW_INSTANT))
        return weft_fail(WEFT_ERR_HARDWARE, "the simulated device refused a packet");
    return posted ? WEFT_POSTED : WEFT_DONE;
}

int sim_send_gather(struct weft_link *link, const void *header, size_t header_length,
                    const void *payload, size_t payload_length, struct weft_op *ticket)
{
    struct node *node = link->port->state;
    bool posted = ticket && !node_has(node, WEFT_HW_INSTANT);

    if (!has_room(link->state))
        return WEFT_ERR_AGAIN;

    struct trip *trip = trip_open(link->state, CARGO_PACKET, header_length + payload_length);

    if (!trip)
        return WEFT_ERR_NO_MEMORY;
    memcpy(trip->packet, header, header_length);
    memcpy(trip->packet + header_length, payload, payload_length);
    if (posted) {
        trip->ticket = ticket;
        trip->payload = payload;
        trip->payload_length = payload_length;
    }
    launch(trip);
    return posted ? WEFT_POSTED : WEFT_DONE;
}

static bool is_registered(const struct weft_transfer *transfer)
{
    const struct weft_registration *registration = transfer->registration;
    uintptr_t local = (uintptr_t)transfer->local;

    if (transfer->remote.length == 0)
        return true;
    return registration && local >= (uintptr_t)registration->start &&
           local + transfer->remote.length <=
               (uintptr_t)registration->start + registration->length &&
           (transfer->write || registration->access & (WEFT_LOCAL_WRITABLE | WEFT_REMOTE_WRITABLE));
}

/* Where a real device would misbehave, this one says what was asked of it. */
int sim_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                 struct weft_op *ticket)
{
    const struct path *path = link->state;
    enum weft_capability needed = transfer->write ? WEFT_HW_WRITE : WEFT_HW_READ;
    uint64_t most = link->port->device->max_transfer;

    if (!node_has(path->from, needed) || (most && transfer->remote.length > most))
        return weft_fail(WEFT_ERR_HARDWARE, "the simulated device cannot make such a transfer");
    if (node_has(path->from, WEFT_HW_PINS_MEMORY) && !is_registered(transfer))
        return weft_fail(WEFT_ERR_HARDWARE, "the local buffer of a transfer is not registered");
    if (!has_room(path))
        return WEFT_ERR_AGAIN;

    struct trip *trip = trip_open(link->state, CARGO_TRANSFER, 0);

    if (!trip)
        return WEFT_ERR_NO_MEMORY;
    trip->transfer = *transfer;
    trip->ticket = ticket;
    launch(trip);
    return WEFT_POSTED;
}
