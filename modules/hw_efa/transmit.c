/* The send queue: packets, reads and writes, from their doorbell to their completion. */
#include "efa.h"

/* A request keeps its place while its receiver is late or silent. So a peer holds no more places
 * than are left, and the last quarter goes only to peers that hold none. */
static bool has_room(const struct port *port, const struct peer *peer)
{
    return port->qp && port->free_count > peer->request_count &&
           (!peer->request_count || port->free_count > port->send_depth / 4);
}

static struct request *take_request(struct port *port)
{
    /* The last one freed, whose buffer is still warm. */
    struct request *request = container_of(port->free_requests.prev, struct request, node);

    list_remove(&request->node);
    port->free_count--;
    request->destination = NULL;
    return request;
}

static struct ibv_sge own_buffer(const struct port *port, const struct request *request,
                                 size_t length)
{
    return (struct ibv_sge){(uintptr_t)request->buffer, length, port->mr->lkey};
}

static void build(const struct port *port, const struct request *request)
{
    struct ibv_qp_ex *qp = port->qp;
    const struct ibv_sge *local = &request->local;

    qp->wr_id = (uintptr_t)request;
    qp->wr_flags = IBV_SEND_SIGNALED;
    switch (request->kind) {
    case REQUEST_PACKET:
        ibv_wr_send(qp);
        break;
    case REQUEST_READ:
        ibv_wr_rdma_read(qp, request->rkey, request->remote_address);
        break;
    case REQUEST_WRITE:
        ibv_wr_rdma_write(qp, request->rkey, request->remote_address);
        break;
    case REQUEST_WRITE_DATA:
        /* In host order, as libfabric has it. */
        ibv_wr_rdma_write_imm(qp, request->rkey, request->remote_address, request->data);
        break;
    }
    if (request->kind == REQUEST_PACKET && local->length <= port->inline_size)
        ibv_wr_set_inline_data(qp, request->buffer, local->length);
    else
        ibv_wr_set_sge(qp, local->lkey, local->addr, local->length);
    ibv_wr_set_ud_addr(qp, request->peer->host->ah, request->peer->qpn, request->peer->connid);
}

static void ring_doorbell(struct port *port)
{
    ibv_wr_start(port->qp);
    for (uint32_t i = 0; i < port->batch_count; i++)
        build(port, port->batch[i]);

    /* One error voids the batch. The next poll ends its requests. */
    int error = ibv_wr_complete(port->qp);
    for (uint32_t i = 0; error && i < port->batch_count; i++) {
        port->batch[i]->post_error = error;
        list_append(&port->unposted, &port->batch[i]->unposted);
    }
    port->batch_count = 0;
}

static void submit(struct port *port, struct request *request, const struct weft_link *link,
                   struct weft_op *ticket)
{
    struct peer *peer = link->state;
    const bool may_wait =
        ticket && (link->hints & (WEFT_HINT_MORE | WEFT_HINT_NOW)) == WEFT_HINT_MORE;

    request->peer = peer;
    request->ticket = ticket;
    list_append(&peer->requests, &request->node);
    peer->request_count++;
    port->unfinished += !peer->failed;
    port->batch[port->batch_count++] = request;
    if (!may_wait || port->batch_count == DOORBELL_BATCH)
        ring_doorbell(port);
}

void *transmit_reserve(struct weft_link *link, size_t length)
{
    struct port *port = link->port->state;

    if (!has_room(port, link->state))
        return NULL;
    if (!port->reserved)
        port->reserved = take_request(port);
    return port->reserved->buffer;
}

int transmit_commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct port *port = link->port->state;
    struct request *request = port->reserved;

    port->reserved = NULL;
    request->kind = REQUEST_PACKET;
    request->local = own_buffer(port, request, length);
    submit(port, request, link, ticket);
    return WEFT_POSTED;
}

int transmit_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                      struct weft_op *ticket)
{
    struct port *port = link->port->state;
    const uint32_t length = transfer->remote.length;

    if (!has_room(port, link->state))
        return WEFT_ERR_AGAIN;

    struct request *request = take_request(port);
    if (!transfer->write)
        request->kind = REQUEST_READ;
    else
        request->kind = transfer->has_data ? REQUEST_WRITE_DATA : REQUEST_WRITE;
    if (length && transfer->registration->state) {
        const struct ibv_mr *mr = transfer->registration->state;

        request->local = (struct ibv_sge){(uintptr_t)transfer->local, length, mr->lkey};
    } else {
        request->local = own_buffer(port, request, length);
        if (length && transfer->write)
            memcpy(request->buffer, transfer->local, length);
        else if (length)
            request->destination = transfer->local;
    }
    request->remote_address = transfer->remote.address;
    request->rkey = (uint32_t)transfer->remote.key;
    request->data = transfer->data;
    submit(port, request, link, ticket);
    return WEFT_POSTED;
}

int transmit_flush(struct weft_port *core)
{
    struct port *port = core->state;

    if (port->batch_count)
        ring_doorbell(port);
    return port->unfinished ? WEFT_POSTED : WEFT_DONE;
}

static void report(struct port *port, const struct request *request, uint32_t status)
{
    struct peer *peer = request->peer;
    const bool is_live = peer->link && !peer->failed;

    peer->answered |= status == STATUS_OK || status == STATUS_RNR;
    if (status == STATUS_RNR && request->kind == REQUEST_PACKET && is_live) {
        weft_link_bounce(peer->link, request->buffer, request->local.length, request->ticket);
    } else {
        int result = status == STATUS_OK ? WEFT_OK : status_apply(port, request, status);

        if (request->destination && result == WEFT_OK)
            memcpy(request->destination, request->buffer, request->local.length);
        if (request->ticket)
            weft_op_transmitted(request->ticket, result, status == STATUS_NOT_POSTED ? 0 : status);
    }
}

void transmit_complete(struct port *port, struct request *request, uint32_t status)
{
    struct peer *peer = request->peer;

    report(port, request, status);
    port->unfinished -= !peer->failed;
    peer->request_count--;
    request->peer = NULL;
    list_move(&port->free_requests, &request->node);
    port->free_count++;
    peer_retire(port, peer);
}

/* The device cannot be made to drop a request, and keeps offering a packet to a receiver that is
 * late. A packet is a copy, so its ticket need not wait for that. A transfer's must. */
void transmit_abandon(struct peer *peer)
{
    weft_list_each (node, &peer->requests) {
        struct request *request = container_of(node, struct request, node);
        struct weft_op *ticket = request->ticket;

        if (ticket && request->kind == REQUEST_PACKET) {
            request->ticket = NULL;
            weft_op_transmitted(ticket, weft_fail(WEFT_ERR_PEER_LOST, "its EFA link is closed"), 0);
        }
    }
}
