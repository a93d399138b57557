/* One endpoint's sockets, and how they are polled.
 *
 * A few hot connections are read directly. All other sockets are in an epoll set, which is also the
 * descriptor that the core waits on. A port that has been quiet for a while looks at that set only
 * now and then, and one without connections is not polled at all. */
#include "tcp.h"

#define QUIET_POLLS 4096 /* with nothing to show: cools a connection, or quietens the port */
#define QUIET_GAP_NS 20000
#define KEPT_BYTES (256 * 1024) /* of idle buffers, for good */

void port_stir(struct tcp_port *port)
{
    port->core->polled = true;
    port->stirred = true;
}

static void advance_outboxes(struct tcp_port *port)
{
    struct list busy;

    if (list_empty(&port->busy))
        return;
    list_init(&busy);
    list_splice(&busy, &port->busy);
    for (struct list *node; (node = list_pop(&busy));)
        port->delivered += outbox_advance(container_of(node, struct connection, busy_node));
}

static void retry_stalled(struct tcp_port *port)
{
    struct list stalled;

    list_init(&stalled);
    list_splice(&stalled, &port->stalled);
    for (struct list *node; (node = list_pop(&stalled));)
        inbox_advance(container_of(node, struct connection, stalled_node));
}

static void read_hot(struct tcp_port *port)
{
    for (unsigned i = 0; i < port->hot_count; i++) {
        struct connection *connection = port->hot[i];
        inbox_advance(connection);
        if (++connection->empty_polls > QUIET_POLLS)
            connection_cool(connection);
    }
}

static bool time_to_look(struct tcp_port *port)
{
    uint64_t now_ns = events_now_ns(&port->events);

    if (now_ns - port->looked_ns < QUIET_GAP_NS)
        return false;
    port->looked_ns = now_ns;
    return true;
}

static bool has_cold_sockets(const struct tcp_port *port)
{
    return port->socket_count > port->hot_count || port->hot_count == 0 ||
           listener_callers(&port->listener);
}

int port_poll(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    port->round++;
    port->delivered = 0;
    if (port->stirred) {
        port->stirred = false;
        port->empty_polls = 0;
    }
    advance_outboxes(port);
    if (!list_empty(&port->stalled))
        retry_stalled(port);
    if (port->empty_polls < QUIET_POLLS || port->hot_count) {
        port->empty_polls += port->empty_polls < QUIET_POLLS;
        read_hot(port);
        /* What has just arrived should not wait for a second system call, nor starve others. */
        if (has_cold_sockets(port) && (!port->delivered || time_to_look(port)))
            events_dispatch(&port->events);
    } else if (time_to_look(port)) {
        core->polled = port->socket_count > 0;
        events_dispatch(&port->events);
    }
    /* Part of a payload counts too, or the core would doze off in the middle of it. */
    return port->delivered ? port->delivered : port->stirred;
}

void port_service(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    events_service(&port->events);
    advance_outboxes(port);
}

int port_arm(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    while (port->hot_count)
        connection_cool(port->hot[0]);
    port->sleeps++;
    port->looked_ns = 0;
    return list_empty(&port->busy) ? WEFT_OK : WEFT_ERR_AGAIN;
}

static void trim(struct timer *timer)
{
    pool_fini(&container_of(timer, struct tcp_port, trim)->pool);
}

int port_flush(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    advance_outboxes(port);
    port->round++;
    if (unlikely(port->pool.idle_bytes > KEPT_BYTES) && !timer_is_set(&port->trim))
        timer_set_in(&port->trim, SECOND);
    return core->closing && deliveries_pending(port) ? WEFT_POSTED : WEFT_DONE;
}

static void log_left_out(const struct tcp_port *port, const char *choice,
                         const struct locator *locator)
{
    const struct interfaces *interfaces = &port->host->interfaces;
    char text[400] = "", address[IP_TEXT_SIZE];

    for (size_t i = 0, used = 0; i < interfaces->count && used < sizeof(text); i++) {
        const struct interface *interface = &interfaces->all[i];
        if (interface_chosen(interface, choice) && !interface->loopback &&
            !locator_has(locator, &interface->ip))
            used += (size_t)snprintf(text + used, sizeof(text) - used, " %s (%s)",
                                     ip_format(&interface->ip, 0, address), interface->name);
    }
    weft_log(port->core->device->module, WEFT_LOG_INFO,
             "the endpoint's address has no room for%s; name what peers need in hw_tcp.interface",
             text);
}

static int offer(struct tcp_port *port)
{
    struct weft_port *core = port->core;
    const char *choice = weft_option_text(core->device->module, "interface");
    struct locator locator = {.count = 1};
    int status = WEFT_OK;

    if (port->host->rail)
        locator.candidates[0] = port->host->rail->ip;
    else
        status = locator_choose(&port->host->interfaces, choice, core->locator_room, &locator);
    if (status == WEFT_OK)
        status = listeners_open(port, &locator);
    if (locator.incomplete)
        log_left_out(port, choice, &locator);
    locator.tls = port->host->tls;
    locator_encode(&locator, core);
    return status;
}

int port_open(struct weft_port *core)
{
    const struct host *host = core->device->module->state;
    struct tcp_port *port = core->state = malloc(sizeof(*port));

    if (!port)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    *port = (struct tcp_port){.core = core, .host = host, .round = 1};
    list_init(&port->busy);
    list_init(&port->stalled);
    list_init(&port->unconfirmed);
    list_init(&port->all_trails);
    int status = events_init(&port->events, core);

    timer_init(&port->trim, &port->events, trim);
    listener_init(&port->listener, &port->events, &caller_rules, host->greeting_timeout_ns);
    if (status == WEFT_OK)
        status = keyed_init(&port->trails) ? offer(port)
                                           : weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    if (status != WEFT_OK)
        port_close(core);
    core->polled = false;
    return status;
}

void port_close(struct weft_port *core)
{
    struct tcp_port *port = core->state;

    deliveries_abandon(port);
    listener_clear(&port->listener);
    trails_forget(port);
    keyed_fini(&port->trails);
    pool_fini(&port->pool);
    events_fini(&port->events);
    free(port);
    core->state = NULL;
}
