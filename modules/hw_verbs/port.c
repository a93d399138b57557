/* The adapter in one endpoint: its queues, its listener and the descriptors that it sleeps on. */
#include "verbs.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <weft/kit/descriptor.h>

/* ---- Packet buffers ---- */

int buffers_init(struct buffers *buffers, const struct port *port, size_t count)
{
    const size_t size = count * buffer_stride(port);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for %zu KiB of packet buffers", size >> 10);
    madvise(start, size, MADV_DONTFORK); /* a fork would copy every pinned page */
    buffers->mr = ibv_reg_mr(port->device->pd, start, size, IBV_ACCESS_LOCAL_WRITE);
    if (!buffers->mr) {
        int status = weft_fail(WEFT_ERR_NO_MEMORY,
                               "cannot register %zu KiB of packet buffers: %s; raise `ulimit -l`",
                               size >> 10, strerror(errno));

        munmap(start, size);
        return status;
    }
    buffers->start = start;
    return WEFT_OK;
}

void buffers_fini(struct buffers *buffers)
{
    if (!buffers->mr)
        return;

    const size_t size = buffers->mr->length;

    ibv_dereg_mr(buffers->mr);
    munmap(buffers->start, size);
}

/* ---- Events ---- */

static void manager_ready(struct watch *watch, uint32_t happened)
{
    calls_hear_events(container_of(watch, struct port, manager_watch));
}

static void completions_ready(struct watch *watch, uint32_t happened)
{
    struct port *port = container_of(watch, struct port, completions_watch);
    struct ibv_cq *cq;
    void *unused;

    if (ibv_get_cq_event(port->completions, &cq, &unused) == 0)
        ibv_ack_cq_events(cq, 1);
    port->armed = false;
}

static void device_ready(struct watch *watch, uint32_t happened)
{
    device_hear_events(watch->events->port->device);
}

void port_service(struct weft_port *core)
{
    events_service(&((struct port *)core->state)->events);
}

/* The descriptor stays its library's. */
static int watch_borrowed(struct port *port, struct watch *watch, int fd,
                          void (*ready)(struct watch *watch, uint32_t happened))
{
    watch_init(watch, &port->events, fd, ready);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0 || !watch_want(watch, EPOLLIN))
        return verbs_failed("watching the device");
    return WEFT_OK;
}

/* ---- Opening and closing ---- */

static int open_queues(struct port *port)
{
    const struct device *device = port->device;
    struct ibv_srq_init_attr srq = {.attr = {.max_wr = device->receive_depth, .max_sge = 1}};

    if (!(port->completions = ibv_create_comp_channel(device->verbs)))
        return verbs_failed("ibv_create_comp_channel");
    /* When a connection breaks, even its unsignalled requests complete. */
    port->cq = ibv_create_cq(device->verbs, (int)(port->slot_ceiling + device->receive_depth), NULL,
                             port->completions, 0);
    if (!port->cq)
        return verbs_failed("ibv_create_cq");
    if (!(port->srq = ibv_create_srq(device->pd, &srq)))
        return verbs_failed("ibv_create_srq");
    return watch_borrowed(port, &port->completions_watch, port->completions->fd, completions_ready);
}

static int open_listener(struct port *port)
{
    union ip ip = port->device->outlet.ip;

    if (!(port->manager = rdma_create_event_channel()))
        return verbs_failed("rdma_create_event_channel");
    if (rdma_create_id(port->manager, &port->listener, NULL, RDMA_PS_TCP) != 0 ||
        rdma_bind_addr(port->listener, &ip.any) != 0 || rdma_listen(port->listener, 0) != 0)
        return verbs_failed("listening for connections");
    port->core->locator_length =
        locator_encode((const union ip *)rdma_get_local_addr(port->listener), port->core->locator);
    return watch_borrowed(port, &port->manager_watch, port->manager->fd, manager_ready);
}

static int watch_device(struct port *port)
{
    return watch_borrowed(port, &port->device_watch, port->device->verbs->async_fd, device_ready);
}

int port_open(struct weft_port *core)
{
    static int (*const steps[])(struct port *) = {open_queues, inboxes_init, slots_grow,
                                                  open_listener, watch_device};
    struct port *port = core->state = calloc(1, sizeof(*port));

    if (!port)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a port");
    port->core = core;
    port->device = core->device->module->state;
    port->inline_size = port->device->inline_size;
    port->slot_limit = port->device->send_depth / SLOTS_PER_SLAB * SLOTS_PER_SLAB;
    port->slot_ceiling = 2 * port->slot_limit;
    list_init(&port->connections);
    list_init(&port->held);
    core->polled = false; /* until there is a connection */

    int status = events_init(&port->events, core);

    if (status == WEFT_OK && (!keyed_init(&port->by_qp) || !keyed_init(&port->by_name)))
        status = weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a port");
    for (size_t i = 0; status == WEFT_OK && i < sizeof(steps) / sizeof(*steps); i++)
        status = steps[i](port);
    if (status != WEFT_OK)
        port_close(core);
    return status;
}

void port_close(struct weft_port *core)
{
    struct port *port = core->state;

    /* First, so that a peer that calls again is told that nobody is there. */
    if (port->listener)
        rdma_destroy_id(port->listener);
    weft_list_each_safe (node, &port->connections) {
        struct connection *connection = container_of(node, struct connection, node);

        connection->oldest = NULL; /* its tickets are forgotten */
        connection_free(connection);
    }
    if (port->manager)
        rdma_destroy_event_channel(port->manager);
    if (port->srq)
        ibv_destroy_srq(port->srq);
    if (port->cq)
        ibv_destroy_cq(port->cq);
    if (port->completions)
        ibv_destroy_comp_channel(port->completions);
    slots_fini(port);
    inboxes_fini(port);
    keyed_fini(&port->by_qp);
    keyed_fini(&port->by_name);
    events_fini(&port->events);
    free(port);
}
