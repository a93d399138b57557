/* The shared receive queue, and the completion queue that tells of it and of the send queues. */
#include "verbs.h"
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

#define REPOST_BATCH 8
#define IS_RECEIVE 1u /* in a request's id, since a failed completion does not say its kind */

/* ---- Inboxes ---- */

static int repost(struct port *port)
{
    struct ibv_recv_wr *refused = NULL;

    errno = ibv_post_srq_recv(port->srq, port->spent, &refused);
    port->spent = errno ? refused : NULL;
    port->spent_count = 0;
    return errno ? verbs_failed("ibv_post_srq_recv") : WEFT_OK;
}

static void spend(struct port *port, struct inbox *inbox)
{
    inbox->request.next = port->spent;
    port->spent = &inbox->request;
    port->spent_count++;
}

int inboxes_init(struct port *port)
{
    const uint32_t count = port->device->receive_depth;

    if (!(port->inboxes = calloc(count, sizeof(*port->inboxes))))
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the receive queue");

    int status = buffers_init(&port->received, port, count);

    if (status != WEFT_OK)
        return status;
    for (uint32_t i = 0; i < count; i++) {
        struct inbox *inbox = &port->inboxes[i];

        inbox->piece = (struct ibv_sge){(uintptr_t)port->received.start + i * buffer_stride(port),
                                        port->core->device->mtu, port->received.mr->lkey};
        inbox->request = (struct ibv_recv_wr){
            .wr_id = (uintptr_t)inbox | IS_RECEIVE, .sg_list = &inbox->piece, .num_sge = 1};
        spend(port, inbox);
    }
    return repost(port);
}

void inboxes_fini(struct port *port)
{
    buffers_fini(&port->received);
    free(port->inboxes);
}

void inboxes_drop_held(struct connection *connection)
{
    weft_list_each_safe (node, &connection->port->held) {
        struct inbox *inbox = container_of(node, struct inbox, node);

        if (inbox->connection == connection) {
            list_remove(node);
            spend(connection->port, inbox);
        }
    }
}

/* ---- Arrivals ---- */

static const void *packet_in(const struct inbox *inbox)
{
    return (const void *)(uintptr_t)inbox->piece.addr;
}

static bool offer(struct port *port, struct inbox *inbox)
{
    if (weft_link_receive(inbox->connection->link, packet_in(inbox), inbox->length) ==
        WEFT_ERR_AGAIN) {
        list_append(&port->held, &inbox->node);
        return false;
    }
    spend(port, inbox);
    return true;
}

static __attribute__((noinline)) int offer_held(struct port *port)
{
    struct list held;
    int taken = 0;

    list_init(&held);
    list_splice(&held, &port->held);
    for (struct list *node; (node = list_pop(&held));)
        taken += offer(port, container_of(node, struct inbox, node));
    if (port->spent)
        repost(port); /* held packets may leave too few to fill a batch */
    return taken;
}

static void arrive(struct port *port, const struct ibv_wc *completion)
{
    struct inbox *inbox = (struct inbox *)(uintptr_t)(completion->wr_id - IS_RECEIVE);
    struct connection *connection = connection_of_qp(port, completion->qp_num);

    if (unlikely(!connection || connection->state == CLOSED)) {
        /* Nobody is left to hear of it. */
    } else if (unlikely(completion->status != IBV_WC_SUCCESS)) {
        weft_fail(WEFT_ERR_LINK_DOWN, "receiving failed: %s",
                  ibv_wc_status_str(completion->status));
        connection_break(connection, WEFT_ERR_LINK_DOWN, (int)completion->status);
    } else if (unlikely(connection->state == ANSWERED)) {
        call_hear_introduction(connection, packet_in(inbox), completion->byte_len);
    } else if (unlikely(!connection->introduced)) {
        weft_port_drop(port->core);
    } else if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        weft_link_written(connection->link, ntohl(completion->imm_data), completion->byte_len,
                          WEFT_OK);
    } else {
        inbox->connection = connection;
        inbox->length = completion->byte_len;
        offer(port, inbox);
        return;
    }
    spend(port, inbox);
}

/* ---- Completions ---- */

/* What arm() has found stays for the next poll. */
static int find(struct port *port)
{
    if (port->found_count <= 0)
        port->found_count = ibv_poll_cq(port->cq, POLL_BATCH, port->found);
    return port->found_count;
}

static __attribute__((noinline)) int take_found(struct port *port)
{
    const int count = port->found_count;

    for (int i = 0; i < count; i++)
        if (port->found[i].wr_id & IS_RECEIVE)
            arrive(port, &port->found[i]);
        else
            send_complete(port, &port->found[i]);
    port->found_count = 0;
    if (port->spent_count >= REPOST_BATCH)
        repost(port);
    return count;
}

int port_poll(struct weft_port *core)
{
    struct port *port = core->state;
    int count = 0;

    if (unlikely(port->resolving))
        calls_hear_events(port);
    if (unlikely(!list_empty(&port->held)))
        count = offer_held(port);
    return find(port) > 0 ? count + take_found(port) : count;
}

void port_drain(struct port *port)
{
    offer_held(port);
    for (int left = port->cq->cqe + POLL_BATCH; left > 0 && find(port) > 0;)
        left -= take_found(port);
}

int port_arm(struct weft_port *core)
{
    struct port *port = core->state;

    if (!core->polled)
        return WEFT_OK;
    if (!port->armed && (errno = ibv_req_notify_cq(port->cq, 0)))
        return verbs_failed("ibv_req_notify_cq");
    port->armed = true;
    return find(port) > 0 ? WEFT_ERR_AGAIN : WEFT_OK;
}
