/* The send queue: packets, reads and writes, from their doorbell to their completion. */
#include "efa.h"

/* A peer holds no more places than are left, so ones that have gone silent cannot take them all. */
static bool has_room(const struct port *port, const struct peer *peer)
{
    return port->free_count > peer->requests;
}

static struct request *take_request(struct port *port)
{
    struct request *request = port->free_requests;

    port->free_requests = request->next;
    port->free_count--;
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
        port->batch[i]->next = port->unposted;
        port->unposted = port->batch[i];
    }
    port->batch_count = 0;
}

/* On an idle port a request leaves at once. Behind others it waits to share a doorbell. */
static void submit(struct port *port, struct request *request, struct peer *peer,
                   struct weft_op *ticket)
{
    bool may_wait = ticket && port->unfinished;

    request->peer = peer;
    request->ticket = ticket;
    peer->requests++;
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
    submit(port, request, link->state, ticket);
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
    if (length) {
        const struct ibv_mr *mr = transfer->registration->state;

        request->local = (struct ibv_sge){(uintptr_t)transfer->local, length, mr->lkey};
    } else {
        request->local = own_buffer(port, request, 0);
    }
    request->remote_address = transfer->remote.address;
    request->rkey = (uint32_t)transfer->remote.key;
    request->data = transfer->data;
    submit(port, request, link->state, ticket);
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

        if (request->ticket)
            weft_op_transmitted(request->ticket, result, status == STATUS_NOT_POSTED ? 0 : status);
    }
}

void transmit_complete(struct port *port, struct request *request, uint32_t status)
{
    struct peer *peer = request->peer;

    report(port, request, status);
    port->unfinished -= !peer->failed;
    peer->requests--;
    peer_retire(port, peer);

    request->peer = NULL;
    request->next = port->free_requests;
    port->free_requests = request;
    port->free_count++;
}
