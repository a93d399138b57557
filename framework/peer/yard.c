/* An endpoint's rail ports: opening them, polling them as one, and finding their links. */
#include "base/bytes.h"
#include "config/device.h"
#include "filter.h"
#include "rails.h"
#include <stdlib.h>

#define HOT_POLLS 256
/* While the rails are idle, only every so many polls look at one of them. */
#define IDLE_STRIDE 16

#define each_port(port, yard)                                                                      \
    for (struct port * (port), **each = (struct port **)(yard)->ports;                             \
         each < (struct port **)(yard)->ports + (yard)->count && ((port) = *each); each++)

/* ---- As one port ---- */

static int poll_one(struct port *port)
{
    return port->public.polled ? port->hardware->poll(&port->public) : 0;
}

static void keep_time(struct yard *yard)
{
    uint64_t now_ns = context_now_ns(yard->port->station->context);

    each_port (port, yard)
        port_keep_time(port, now_ns);
    if (now_ns >= yard->look_ns)
        rails_look(yard);
}

static int poll_all(struct weft_port *public)
{
    struct yard *yard = public->state;
    bool ticked = yard->seen_ticks != yard->port->station->ticks;
    int moved = 0;

    yard->seen_ticks = yard->port->station->ticks;
    if (ticked)
        keep_time(yard);
    if (ticked || yard->heat || yard->slices_out) {
        each_port (port, yard)
            moved |= poll_one(port);
        yard->heat = max_u64(yard->heat, 1) - !ticked;
    } else if (++yard->turn % IDLE_STRIDE == 0 && yard->count) {
        moved = poll_one(&yard->ports[yard->turn / IDLE_STRIDE % yard->count]->port);
    }
    if (moved)
        yard_stir(yard);
    return moved;
}

static int flush_all(struct weft_port *public)
{
    struct yard *yard = public->state;
    int result = WEFT_DONE;

    if (!yard->heat && !yard->slices_out && !public->closing)
        return result;
    each_port (port, yard) {
        port->public.closing = public->closing;
        if (port->hardware->flush && port->hardware->flush(&port->public) == WEFT_POSTED)
            result = WEFT_POSTED;
    }
    return result;
}

static int arm_all(struct weft_port *public)
{
    struct yard *yard = public->state;

    public->service_at_ns = yard->look_ns;
    each_port (port, yard) {
        if (port->hardware->arm && port->hardware->arm(&port->public) != WEFT_OK)
            return WEFT_ERR_AGAIN;
        public->service_at_ns = min_u64(public->service_at_ns, port->public.service_at_ns);
    }
    return WEFT_OK;
}

static const struct weft_hardware as_one = {.poll = poll_all, .flush = flush_all, .arm = arm_all};

void yard_stir(struct yard *yard)
{
    yard->heat = HOT_POLLS;
}

bool yard_prepare(struct station *station)
{
    struct yard *yard = station->yard ? NULL : calloc(1, sizeof(*yard));

    if (!yard || !keyed_init(&yard->links)) {
        free(yard);
        return station->yard;
    }
    list_init(&yard->watched);
    list_init(&yard->abandoned);
    yard->look_ns = WEFT_UNLIMITED;
    yard->port = &station->ports[station->polled_count++];
    *yard->port = (struct port){
        .public = {.state = yard,
                   .fd = -1,
                   .polled = true,
                   .service_at_ns = WEFT_UNLIMITED,
                   .closing = station->ports[0].public.closing},
        .hardware = &as_one,
        .station = station,
    };
    station->yard = yard;
    return true;
}

struct port *station_port(const struct station *station, unsigned number)
{
    if (number < station->port_count)
        return (struct port *)&station->ports[number];
    number -= station->port_count;
    return station->yard && number < station->yard->count ? &station->yard->ports[number]->port
                                                          : NULL;
}

/* ---- Opening and closing ---- */

/* Whoever holds an endpoint's address can work out those of its rails, so no secret travels. */
static struct weft_identity identity_on(const struct weft_identity *endpoint,
                                        const struct port *base, unsigned number)
{
    struct weft_identity identity;
    uint8_t label[] = {'r', 'a', 'i', 'l', address_tag(base->public.device), (uint8_t)number, 0};

    for (size_t half = 0; half < 2; half++, label[sizeof(label) - 1]++)
        store64(identity.secret + 8 * half,
                weft_secret_hash(endpoint->secret, label, sizeof(label)));
    identity_derive(&identity);
    identity.connid = endpoint->connid; /* which packets carry, on whatever link */
    return identity;
}

static void close_port(struct rail_port *self)
{
    self->port.hardware->close_port(&self->port.public);
    filtering_close(&self->port);
    free(self);
}

static struct rail_port *open_port(struct port *base, struct device *device, unsigned number)
{
    struct station *station = base->station;
    struct rail_port *self = malloc(sizeof(*self));

    if (!self) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for its port");
        return NULL;
    }

    const struct weft_port *public = &self->port.public;

    self->identity = identity_on(&station->who.identity, base, number);
    port_init(&self->port, station, device, port_index(base));
    self->port.public.identity = &self->identity;
    self->port.public.address = &self->address;
    self->port.public.locator_room = WEFT_MAX_ADDRESS - WEFT_SECRET_SIZE - 2;
    if (filtering_open(&self->port, base->filtering ? base->filtering->deliver : NULL) ||
        self->port.hardware->open_port(&self->port.public)) {
        filtering_close(&self->port);
        free(self);
        return NULL;
    }
    if (address_build(&self->address, &self->identity, &public, 1) ||
        station->above->watch(&self->port, station->port_count + station->yard->count)) {
        close_port(self);
        return NULL;
    }
    self->stats = &station->stats->rails[station->stats->rail_count];
    self->stats->hardware = port_index(base);
    snprintf(self->stats->name, sizeof(self->stats->name), "%s", device->public.name);
    station->stats->rail_count++;
    return self;
}

const struct rail_ports *yard_ports(struct port *base)
{
    struct yard *yard = base->station->yard;
    struct rail_ports *ports = &yard->of[port_index(base)];

    if (ports->all)
        return ports;
    ports->all = yard->ports + yard->count;
    for (unsigned i = 0, count = device_open_rails(base->device);
         i < count && yard->count < WEFT_MAX_RAIL_PORTS; i++) {
        struct device *device = &base->device->rails[i];
        struct rail_port *port = open_port(base, device, ports->count);

        if (port) {
            ports->all[ports->count++] = port;
            yard->count++;
        } else {
            log_write(base->station->context->log, WEFT_LOG_NOTICE,
                      "%s goes on without the rail on %s: %s", port_name(base), device->public.name,
                      weft_last_error());
        }
    }
    return ports;
}

struct port *yard_base(struct station *station, uint64_t tag)
{
    for (struct port *port = station->ports; port < station->ports + station->port_count; port++) {
        if (address_tag(port->public.device) == tag)
            return port;
    }
    return NULL;
}

void yard_close(struct station *station)
{
    struct yard *yard = station->yard;

    if (!yard)
        return;
    while (yard->count)
        close_port(yard->ports[--yard->count]);
    stripes_fini(station);
    keyed_fini(&yard->links);
    free(yard);
    station->yard = NULL;
}

/* ---- Links ---- */

static struct key link_key(const struct port *port, const uint8_t *secret)
{
    return (struct key){load64(secret) ^ (uintptr_t)port, load64(secret + 8)};
}

struct link *yard_link(struct rail *rail, const struct rail_locator *locator)
{
    struct peer *peer = rail->rails->peer;
    struct port *port = &rail_port(rail)->port;
    struct rail_link *self = malloc(sizeof(*self));

    if (!self) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a link");
        return NULL;
    }
    *self = (struct rail_link){
        .link = {.public = {.port = &port->public,
                            .identity = &self->identity,
                            .locator = self->locator.bytes,
                            .locator_length = locator->length,
                            .peer_name = peer->who.name,
                            .replaceable = true},
                 .peer = peer,
                 .next = peer->links},
        .rail = rail,
        .identity = identity_on(&peer->who.identity, rail->rails->base, rail->theirs),
        .locator = *locator,
    };
    keyed_append(&peer->station->yard->links, &self->by_secret,
                 link_key(port, self->identity.secret));
    return peer->links = &self->link;
}

void yard_forget_link(struct link *link)
{
    struct rail_link *self = (struct rail_link *)link;

    keyed_remove(&link->peer->station->yard->links, &self->by_secret);
    if (self->rail)
        self->rail->link = NULL;
}

/* Without connections, both sides have made their links before anything is sent. */
struct weft_link *yard_find_link(struct port *port, const uint8_t *address, size_t length)
{
    struct keyed_node *node =
        length > WEFT_SECRET_SIZE && !port_can(port, WEFT_HW_RAW_ADDRESS)
            ? keyed_first(&port->station->yard->links, link_key(port, address))
            : NULL;
    struct link *link = node ? &container_of(node, struct rail_link, by_secret)->link : NULL;

    if (link && !link->broken)
        return &link->public;
    weft_fail(WEFT_ERR_UNREACHABLE, "no session expects it on this rail");
    return NULL;
}
