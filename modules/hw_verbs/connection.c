/* A connection's queue pair, from its creation to its end. */
#include "verbs.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define RETRIES 6 /* Soft-RoCE takes 7 to mean for ever */
#define RETRY_FOR_EVER 7
#define UNREADY_PAUSE 12 /* the code for 0.64 ms */
/* Destroying a queue pair discards its completions, and with them any shared receive buffer that it
 * had taken. So it is stopped first, and given this long to flush. */
#define FLUSH_NS (10 * MILLISECOND)

static struct key name_key(const uint8_t name[16])
{
    struct key key;

    memcpy(&key, name, sizeof(key));
    return key;
}

struct connection *connection_named(const struct port *port, const uint8_t name[16])
{
    struct keyed_node *node = keyed_first(&port->by_name, name_key(name));

    return node ? container_of(node, struct connection, by_name) : NULL;
}

struct connection *connection_open(struct port *port, const uint8_t peer_name[16])
{
    struct connection *connection = calloc(1, sizeof(*connection));

    if (!connection) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    connection->port = port;
    timer_init(&connection->timer, &port->events, NULL);
    list_append(&port->connections, &connection->node);
    keyed_append(&port->by_name, &connection->by_name, name_key(peer_name));
    port->core->polled = true;
    return connection;
}

/* ---- The queue pair ---- */

/* The manager knows the path, and the other end's numbers. */
static int move_qp(struct connection *connection, enum ibv_qp_state state)
{
    const struct device *device = connection->port->device;
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;

    if (rdma_init_qp_attr(connection->id, &attr, &mask) != 0)
        return verbs_failed("rdma_init_qp_attr");
    attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                           (device_has_atomics(device) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    attr.max_rd_atomic = MIN(attr.max_rd_atomic, device->limits.max_qp_init_rd_atom);
    attr.max_dest_rd_atomic = MIN(attr.max_dest_rd_atomic, device->limits.max_qp_rd_atom);
    attr.timeout = device->ack_exponent;
    attr.retry_cnt = RETRIES;
    attr.rnr_retry = RETRY_FOR_EVER; /* a busy peer is not a dead one */
    attr.min_rnr_timer = UNREADY_PAUSE;
    errno = ibv_modify_qp(connection->qp, &attr, mask);
    return errno ? verbs_failed("ibv_modify_qp") : WEFT_OK;
}

int connection_create_qp(struct connection *connection)
{
    struct port *port = connection->port;

    /* A device shows how much it takes inline only by refusing more. */
    for (;; port->inline_size /= 2) {
        struct ibv_qp_init_attr attr = {
            .send_cq = port->cq,
            .recv_cq = port->cq,
            .srq = port->srq,
            .qp_type = IBV_QPT_RC,
            .cap = {.max_send_wr = LINK_DEPTH,
                    .max_send_sge = 2,
                    .max_inline_data = port->inline_size},
        };

        if ((connection->qp = ibv_create_qp(port->device->pd, &attr)))
            break;
        if (errno != EINVAL || !port->inline_size)
            return verbs_failed("ibv_create_qp");
    }
    keyed_append(&port->by_qp, &connection->by_qp, (struct key){connection->qp->qp_num});
    return move_qp(connection, IBV_QPS_INIT);
}

int connection_join(struct connection *connection)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};
    int status = WEFT_OK;

    for (size_t i = 0; status == WEFT_OK && i < sizeof(states) / sizeof(*states); i++)
        status = move_qp(connection, states[i]);
    return status;
}

/* ---- Ending ---- */

/* The kernel tells the other end, whatever the state. */
static void hang_up(struct connection *connection)
{
    if (connection->id)
        rdma_destroy_id(connection->id);
    connection->id = NULL;
    connection->port->resolving -= connection->resolving;
    connection->resolving = false;
    timer_cancel(&connection->timer);
}

void connection_reset(struct connection *connection)
{
    if (connection->qp) {
        keyed_remove(&connection->port->by_qp, &connection->by_qp);
        ibv_destroy_qp(connection->qp);
    }
    connection->qp = NULL;
    hang_up(connection);
}

void connection_free(struct connection *connection)
{
    struct port *port = connection->port;

    if (connection->state != CLOSED)
        keyed_remove(&port->by_name, &connection->by_name);
    connection_reset(connection);
    send_abandon(connection);
    list_remove(&connection->node);
    free(connection);
    port->core->polled = !list_empty(&port->connections);
}

static void flushed(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, timer);

    port_drain(connection->port);
    connection_free(connection);
}

void connection_close(struct connection *connection)
{
    struct port *port = connection->port;

    if (connection->far_end)
        connection_close(connection->far_end);
    connection->far_end = NULL;
    connection->link = NULL;
    connection->state = CLOSED;
    keyed_remove(&port->by_name, &connection->by_name);
    inboxes_drop_held(connection);
    send_ring(port);
    if (connection->qp)
        ibv_modify_qp(connection->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    hang_up(connection);
    connection->timer.expired = flushed;
    timer_set_in(&connection->timer, FLUSH_NS);
}

void connection_break(struct connection *connection, int status, int vendor_code)
{
    if (connection->state >= BROKEN)
        return;
    if (!connection->link) {
        connection_close(connection);
        return;
    }
    connection->state = BROKEN;
    timer_cancel(&connection->timer);
    weft_link_fail(connection->link, status, vendor_code, "%s", weft_last_error());
}

void link_close(struct weft_link *link)
{
    if (link->state)
        connection_close(link->state);
    link->state = NULL;
}
