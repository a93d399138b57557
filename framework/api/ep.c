/* Opening and closing endpoints. */
#include "engine/ep.h"
#include "memory/registry.h"
#include "observe/stats.h"
#include "peer/filter.h"
#include "peer/rails.h"
#include "sized.h"
#include <stdlib.h>

/* Hardware that opens later is taken to need as much as a raw address, or an IPv4 one. */
static uint32_t locator_room(const struct station *station, const struct device *device)
{
    const struct weft_context *context = station->context;
    uint32_t taken = WEFT_SECRET_SIZE + 2;

    for (unsigned i = 0; i < station->port_count; i++)
        taken += 2 + station->ports[i].public.locator_length;
    while (++device < context->devices + context->device_count)
        taken += 2 + (device->public.capabilities & WEFT_HW_RAW_ADDRESS ? RAW_LOCATOR_SIZE : 6);
    return taken < WEFT_MAX_ADDRESS ? WEFT_MAX_ADDRESS - taken : 0;
}

static void name_counters(struct port *port, struct weft_module_stats *stats)
{
    const char *const *names = port->hardware->counters;

    *stats = (struct weft_module_stats){0};
    for (unsigned i = 0; names && i < WEFT_MAX_COUNTERS && names[i]; i++)
        snprintf(stats->names[i], sizeof(stats->names[i]), "%s", names[i]);
}

static int open_port(struct weft_ep *ep, struct device *device)
{
    struct port *port = &ep->station.ports[ep->station.port_count];

    port_init(port, &ep->station, device, ep->station.port_count);
    port->public.locator_room = locator_room(&ep->station, device);
    name_counters(port, &ep->station.stats->modules[ep->station.port_count]);

    const char *name = device->module.public.name;
    struct registry *registry = ep->station.context->registry;
    int status = filtering_open(port, dispatch_packet);

    if (!status)
        status = registry_admit_port(registry, device->index);
    if (!status && (status = port->hardware->open_port(&port->public)))
        registry_dismiss_port(registry, device->index);
    if (status) {
        filtering_close(port);
        return weft_fail(status, "%s cannot open a port: %s", name, weft_last_error());
    }
    snprintf(ep->station.stats->hardware[ep->station.port_count].name, WEFT_MAX_NAME, "%s", name);
    ep->station.carried[device->listed] = ep->station.stats->carried[ep->station.port_count];
    ep->station.stats->hardware_count = ep->station.polled_count = ++ep->station.port_count;
    return WEFT_OK;
}

static int open_ports(struct weft_ep *ep)
{
    struct weft_context *context = ep->station.context;
    const struct weft_port *opened[WEFT_MAX_HARDWARE];
    struct weft_identity identity;
    int status = context_random(context, identity.secret, WEFT_SECRET_SIZE);

    if (status)
        return status;
    identity_derive(&identity);
    ep->station.who.identity = identity;
    for (unsigned i = 0; i < context->device_count; i++) {
        bool others = ep->station.port_count || i + 1 < context->device_count;

        status = open_port(ep, &context->devices[i]);
        if (status && !(others && context->devices[i].module.loaded->optional))
            return status;
        if (status)
            log_write(context->log, WEFT_LOG_NOTICE, "%s; going on without it", weft_last_error());
        else
            opened[ep->station.port_count - 1] =
                &ep->station.ports[ep->station.port_count - 1].public;
    }
    status = address_build(&ep->station.address, &identity, opened, ep->station.port_count);
    if (!status)
        status =
            address_read(ep->station.address.bytes, ep->station.address.length, &ep->station.who);
    ep->station.who.identity = identity; /* a raw address does not hold it */
    return status;
}

static void close_ports(struct weft_ep *ep)
{
    yard_close(&ep->station);
    ep->station.polled_count = 0;
    while (ep->station.port_count) {
        struct port *port = &ep->station.ports[--ep->station.port_count];

        port->hardware->close_port(&port->public);
        filtering_close(port);
        registry_dismiss_port(ep->station.context->registry, port->device->index);
    }
}

static void ep_free(struct weft_ep *ep)
{
    close_ports(ep);
    sleeper_close(ep);
    trace_close(ep->station.trace);
    stats_close(&ep->counters);
    peers_fini(&ep->station);
    ops_fini(&ep->operations);
    matcher_fini(&ep->matcher);
    pool_fini(&ep->station.pool);
    tables_free(ep->station.tables);
    plan_release(ep->station.plan);
    lock_fini(&ep->lock);
    free(ep);
}

static const struct above above = {sizeof(struct sender), peers_prepare, weft_op_transmitted,
                                   sleeper_watch};

static int ep_init(struct weft_ep *ep)
{
    lock_init(&ep->lock);
    ep->sleeper.epoll_fd = ep->sleeper.wake_fd = ep->sleeper.timer_fd = -1;
    ops_init(&ep->operations);
    station_tick_soon(&ep->station);

    bool has_peers = peers_init(&ep->station);

    ep->station.stats = stats_open(&ep->counters, ep->station.context->log);
    if (!ep->station.stats || !matcher_init(&ep->matcher) || !has_peers)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an endpoint");
    ep_follow_plan(ep);

    int status = open_ports(ep);

    if (!status)
        status = sleeper_open(ep);
    if (status)
        return status;
    snprintf(ep->station.stats->endpoint, sizeof(ep->station.stats->endpoint), "%s",
             ep->station.who.name);
    ep->station.trace = trace_open(ep->station.who.name, ep->station.context->log);
    return WEFT_OK;
}

/* A simulation has no real time to be away for, and must replay from its seed. */
static int start_progress_thread(struct weft_ep *ep, bool asked_for)
{
    struct weft_context *context = ep->station.context;
    enum thread_use use = context->settings.progress_thread;

    if (context->simulator || use == THREAD_NO || (use == THREAD_AUTO && !asked_for) ||
        stand_in_open(ep) == WEFT_OK)
        return WEFT_OK;
    if (use == THREAD_YES)
        return weft_fail(WEFT_ERR_SYSTEM, "progress.thread is yes, but the thread cannot start: %s",
                         weft_last_error());
    log_write(context->log, WEFT_LOG_NOTICE,
              "the traffic of endpoint %s moves only inside calls, since the progress thread "
              "cannot start: %s",
              ep->station.who.name, weft_last_error());
    return WEFT_OK;
}

static void count_endpoint(struct weft_context *context, int change)
{
    pthread_mutex_lock(&context->lock);
    context->endpoint_count += (unsigned)change;
    pthread_mutex_unlock(&context->lock);
}

int weft_ep_open(struct weft_context *context, const struct weft_ep_attr *given,
                 struct weft_ep **opened)
{
    struct weft_ep_attr attr = {0};
    int status = take_sized(&attr, sizeof(attr), SIZE_THROUGH(struct weft_ep_attr, flags), given,
                            "weft_ep_attr");

    if (status)
        return status;
    if (!context || !opened || !attr.sink)
        return weft_fail(WEFT_ERR_INVALID, "an endpoint needs a context, a sink and a place to go");
    if (context_is_inherited(context))
        return weft_fail(WEFT_ERR_INVALID, "this context was opened before a fork; open a new one");
    if (attr.flags & ~(uint64_t)(WEFT_EP_SHARED | WEFT_EP_PROGRESS_THREAD))
        return weft_fail(WEFT_ERR_INVALID, "weft_ep_attr has unknown flags");

    struct weft_ep *ep = calloc(1, sizeof(*ep));

    if (!ep)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an endpoint");
    ep->station.context = context;
    ep->station.above = &above;
    ep->operations.room = context->settings.max_operations;
    ep->operations.sink = attr.sink;
    ep->operations.sink_arg = attr.sink_arg;
    ep->shared = attr.flags & WEFT_EP_SHARED;
    status = ep_init(ep);
    if (!status)
        status = start_progress_thread(ep, attr.flags & WEFT_EP_PROGRESS_THREAD);
    if (status) {
        ep_free(ep);
        return status;
    }
    count_endpoint(context, 1);
    *opened = ep;
    return WEFT_OK;
}

int weft_ep_close(struct weft_ep *ep)
{
    if (!ep || context_is_inherited(ep->station.context))
        return WEFT_OK;

    int status = ep_enter(ep);

    if (status)
        return status;

    char loss[ERROR_SIZE];

    stand_in_close(ep);
    status = ep_drain(ep, loss);
    ep_refresh_levels(ep);

    peers_disconnect(ep);
    ops_fail_all(&ep->operations, NULL, WEFT_ERR_CANCELED, 0, "the endpoint was closed",
                 OP_PEER_KNOWS);
    close_ports(ep);
    ops_forget_tickets(&ep->operations);
    messages_drop_all(&ep->matcher);

    struct weft_context *context = ep->station.context;

    ep_leave(ep);
    ep_free(ep);
    count_endpoint(context, -1);
    return status ? weft_fail(status, "%s", loss) : WEFT_OK;
}

void weft_ep_address(const struct weft_ep *ep, struct weft_address *address)
{
    *address = ep->station.address;
}

const struct weft_stats *weft_ep_stats(struct weft_ep *ep)
{
    if (ep_enter(ep) == WEFT_OK) {
        ep_refresh_levels(ep);
        ep_leave(ep);
    }
    return ep ? ep->station.stats : NULL;
}
