/* Opening, entering and closing endpoints. */
#include "ep.h"
#include "base/bytes.h"
#include "observe/stats.h"
#include "operation/match.h"
#include <stdlib.h>
#include <unistd.h>

#define DRAIN_NS (2000 * MILLISECOND_NS)

int copy_sized(void *to, size_t size, const void *from, const char *name)
{
    size_t given = from ? *(const size_t *)from : 0;

    /* Every struct has only one released size so far, which is the least that may come. */
    if (given < size || given > 4096)
        return weft_fail(WEFT_ERR_INVALID, "pass a %s with `size` set to its sizeof", name);
    for (size_t i = size; i < given; i++) {
        if (((const uint8_t *)from)[i])
            return weft_fail(WEFT_ERR_UNSUPPORTED, "the %s uses fields of a Weft newer than %s",
                             name, weft_version());
    }
    memcpy(to, from, size);
    return WEFT_OK;
}

static void adopt_plan(struct weft_ep *ep)
{
    const struct plan *plan = context_plan(ep->context);
    struct weft_stats *stats = ep->stats;

    stats->reconfigurations += ep->plan != NULL;
    ep->plan = plan;
    for (; stats->route_count < plan->counter_count; stats->route_count++)
        snprintf(stats->routes[stats->route_count].name, WEFT_MAX_NAME, "%s",
                 plan->counters[stats->route_count]);
    weft_list_each (node, &ep->active)
        handshake_replan(container_of(node, struct peer, active));
}

int ep_enter_slowly(struct weft_ep *ep)
{
    /* The lock checks for its owner, so a sink that calls back fails instead of hanging. */
    if (ep->shared ? pthread_mutex_lock(&ep->lock) != 0 : ep->entered)
        return weft_fail(WEFT_ERR_INVALID,
                         "the endpoint is inside another call: a sink must not call on it, and "
                         "threads that share it need WEFT_EP_SHARED");
    if (!ep->shared)
        ep->entered = true;
    if (ep->plan != context_plan(ep->context))
        adopt_plan(ep);
    return WEFT_OK;
}

void ep_unlock(struct weft_ep *ep)
{
    /* This call may have taken a sleeper's packets, or undone what it had armed. */
    if (ep->sleeper.count || ep->sleeper.armed)
        sleeper_kick(ep);
    pthread_mutex_unlock(&ep->lock);
}

static int open_port(struct weft_ep *ep, struct device *device)
{
    struct port *port = &ep->ports[ep->port_count];

    *port = (struct port){
        .public = {.device = &device->public,
                   .identity = &ep->who.identity,
                   .address = &ep->address,
                   .fd = -1,
                   .polled = true,
                   .service_at_ns = WEFT_UNLIMITED},
        .hardware = device->hardware,
        .device = device,
        .ep = ep,
    };

    const char *name = device->module.public.name;
    int status = port->hardware->open_port(&port->public);

    if (status)
        return weft_fail(status, "%s cannot open a port: %s", name, weft_last_error());
    snprintf(ep->stats->hardware[ep->port_count].name, WEFT_MAX_NAME, "%s", name);
    ep->stats->hardware_count = ++ep->port_count;
    return WEFT_OK;
}

static int open_ports(struct weft_ep *ep)
{
    struct weft_context *context = ep->context;
    const struct weft_port *opened[WEFT_MAX_HARDWARE];
    struct weft_identity identity;
    int status = context_random(context, identity.secret, WEFT_SECRET_SIZE);

    if (status)
        return status;
    identity_derive(&identity);
    ep->who.identity = identity;
    for (unsigned i = 0; i < context->device_count; i++) {
        bool others = ep->port_count || i + 1 < context->device_count;

        status = open_port(ep, &context->devices[i]);
        if (status && !(others && context->devices[i].module.loaded->optional))
            return status;
        if (status)
            log_write(context->log, WEFT_LOG_NOTICE, "%s; going on without it", weft_last_error());
        else
            opened[ep->port_count - 1] = &ep->ports[ep->port_count - 1].public;
    }
    status = address_build(&ep->address, &identity, opened, ep->port_count);
    if (!status)
        status = address_read(ep->address.bytes, ep->address.length, &ep->who);
    ep->who.identity = identity; /* a raw address does not hold it */
    return status;
}

static void close_ports(struct weft_ep *ep)
{
    while (ep->port_count) {
        struct port *port = &ep->ports[--ep->port_count];

        port->hardware->close_port(&port->public);
    }
}

static void ep_free(struct weft_ep *ep)
{
    close_ports(ep);
    sleeper_close(ep);
    if (ep->trace)
        trace_close(ep->trace);
    if (ep->stats)
        stats_close(ep->stats, ep->stats_fd, ep->context->log);
    peers_fini(ep);
    ops_fini(ep);
    matcher_fini(&ep->matcher);
    keyed_fini(&ep->open);
    keyed_fini(&ep->held);
    pool_fini(&ep->pool);
    tables_free(ep->tables);
    pthread_mutex_destroy(&ep->lock);
    free(ep);
}

static int ep_init(struct weft_ep *ep)
{
    pthread_mutexattr_t checked;

    pthread_mutexattr_init(&checked);
    pthread_mutexattr_settype(&checked, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&ep->lock, &checked);
    pthread_mutexattr_destroy(&checked);
    ep->sleeper.epoll_fd = ep->sleeper.wake_fd = ep->sleeper.timer_fd = -1;
    ep->peers_due_ns = WEFT_UNLIMITED;
    list_init(&ep->busy);
    list_init(&ep->flushes);
    list_init(&ep->paused);
    list_init(&ep->active);
    ep_tick_soon(ep);

    ep->stats = stats_open(&ep->stats_fd);
    if (!ep->stats || !matcher_init(&ep->matcher) || !keyed_init(&ep->peers.by_address) ||
        !keyed_init(&ep->open) || !keyed_init(&ep->held))
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an endpoint");
    adopt_plan(ep);

    int status = open_ports(ep);

    if (!status)
        status = sleeper_open(ep);
    if (status)
        return status;
    snprintf(ep->stats->endpoint, sizeof(ep->stats->endpoint), "%s", ep->who.name);
    ep->trace = trace_open(ep->who.name, ep->context->log);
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
    int status = copy_sized(&attr, sizeof(attr), given, "weft_ep_attr");

    if (status)
        return status;
    if (!context || !opened || !attr.sink)
        return weft_fail(WEFT_ERR_INVALID, "an endpoint needs a context, a sink and a place to go");
    if (context_is_inherited(context))
        return weft_fail(WEFT_ERR_INVALID, "this context was opened before a fork; open a new one");
    if (attr.flags & ~(uint64_t)WEFT_EP_SHARED)
        return weft_fail(WEFT_ERR_INVALID, "weft_ep_attr has unknown flags");

    struct weft_ep *ep = calloc(1, sizeof(*ep));

    if (!ep)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an endpoint");
    ep->context = context;
    ep->sink = attr.sink;
    ep->sink_arg = attr.sink_arg;
    ep->shared = attr.flags & WEFT_EP_SHARED;
    status = ep_init(ep);
    if (status) {
        ep_free(ep);
        return status;
    }
    count_endpoint(context, 1);
    *opened = ep;
    return WEFT_OK;
}

static bool has_unsent_work(struct weft_ep *ep)
{
    bool unsent = ep->unfinished || ep->backlog;

    for (unsigned i = 0; i < ep->port_count; i++) {
        struct port *port = &ep->ports[i];

        unsent |= port->hardware->flush && port->hardware->flush(&port->public) == WEFT_POSTED;
    }
    return unsent;
}

static void drain(struct weft_ep *ep)
{
    uint64_t deadline_ns = context_now_ns(ep->context) + DRAIN_NS;

    for (unsigned i = 0; i < ep->port_count; i++)
        ep->ports[i].public.closing = true;
    while (has_unsent_work(ep) && context_now_ns(ep->context) < deadline_ns) {
        if (ep_progress(ep) || ep->idle_calls < 1000 || ep->context->simulator)
            continue;
        usleep(200);
        ep_tick_soon(ep);
    }
}

int weft_ep_close(struct weft_ep *ep)
{
    if (!ep || context_is_inherited(ep->context))
        return WEFT_OK;

    int status = ep_enter(ep);

    if (status)
        return status;
    drain(ep);
    ep_refresh_levels(ep);

    peers_disconnect(ep);
    ops_fail_all(ep, NULL, WEFT_ERR_CANCELED, 0, "the endpoint was closed", OP_PEER_KNOWS);
    close_ports(ep);
    ops_forget_tickets(ep);
    messages_drop_all(ep);

    struct weft_context *context = ep->context;

    ep_leave(ep);
    ep_free(ep);
    count_endpoint(context, -1);
    return WEFT_OK;
}

void weft_ep_address(const struct weft_ep *ep, struct weft_address *address)
{
    *address = ep->address;
}

void ep_refresh_levels(struct weft_ep *ep)
{
    struct weft_stats *stats = ep->stats;

    stats->peers = ep->peers.used - ep->peers.vacant_count;
    stats->operations = ep->outgoing;
    stats->posted_receives = ep->matcher.receives;
    stats->waiting_messages = ep->matcher.messages;
    stats->waiting_bytes = ep->held_bytes;
}

const struct weft_stats *weft_ep_stats(struct weft_ep *ep)
{
    if (ep_enter(ep) == WEFT_OK) {
        ep_refresh_levels(ep);
        ep_leave(ep);
    }
    return ep ? ep->stats : NULL;
}
