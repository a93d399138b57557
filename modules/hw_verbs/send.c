/* Send queues: packets, reads, writes and atomics, from their doorbell to their completion.
 *
 * A connection completes in order, so one signalled request speaks for all before it. A packet is
 * transmitted once it is posted: from then on the device needs no call to deliver it. */
#include "verbs.h"
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DOORBELL_BATCH 16
#define SIGNAL_INTERVAL 32

/* ---- Slots ---- */

static void free_slot(struct port *port, struct slot *slot)
{
    slot->next = port->free_slots;
    port->free_slots = slot;
    port->free_count++;
}

int slots_grow(struct port *port)
{
    struct slab *slab = calloc(1, sizeof(*slab));

    if (!slab)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for packet buffers");

    int status = buffers_init(&slab->buffers, port, SLOTS_PER_SLAB);

    if (status != WEFT_OK) {
        free(slab);
        return status;
    }
    for (size_t i = 0; i < SLOTS_PER_SLAB; i++) {
        struct slot *slot = &slab->slots[i];

        slot->request = (struct ibv_send_wr){.wr_id = (uintptr_t)slot, .sg_list = slot->pieces};
        slot->buffer = slab->buffers.start + i * buffer_stride(port);
        slot->lkey = slab->buffers.mr->lkey;
        free_slot(port, slot);
    }
    slab->next = port->slabs;
    port->slabs = slab;
    port->slot_count += SLOTS_PER_SLAB;
    return WEFT_OK;
}

void slots_fini(struct port *port)
{
    for (struct slab *slab; (slab = port->slabs); free(slab)) {
        port->slabs = slab->next;
        buffers_fini(&slab->buffers);
    }
}

static __attribute__((noinline)) bool try_to_grow(struct port *port)
{
    if (port->slot_count >= port->slot_ceiling)
        return false;
    if (slots_grow(port) == WEFT_OK)
        return true;
    weft_log(port->core->device->module, WEFT_LOG_NOTICE, "only %u packets can be in flight: %s",
             port->slot_count, weft_last_error());
    port->slot_ceiling = port->slot_count;
    port->slot_limit = MIN(port->slot_limit, port->slot_count);
    return false;
}

/* A connection holds no more slots than are left, so that stalled ones leave some. */
static bool has_its_share(const struct connection *connection)
{
    const struct port *port = connection->port;

    return port->slot_count - port->free_count + connection->queued >= port->slot_limit;
}

/* One that expects no completion gets a slot even past the limit, and asks for one with it. */
static inline bool has_room(struct connection *connection)
{
    struct port *port = connection->port;

    return connection->queued < LINK_DEPTH &&
           (!has_its_share(connection) || connection->queued == connection->unsignalled) &&
           (likely(port->free_count) || try_to_grow(port));
}

static struct slot *take_slot(struct port *port)
{
    struct slot *slot = port->free_slots;

    port->free_slots = slot->next;
    port->free_count--;
    return slot;
}

/* ---- Posting ---- */

static __attribute__((noinline)) void fail_to_post(struct connection *connection, int error)
{
    weft_fail(WEFT_ERR_LINK_DOWN, "the device refused a request: %s", strerror(error));
    connection_break(connection, WEFT_ERR_LINK_DOWN, error);
}

/* Unsignalled requests keep their slots until a later one completes, which may be never. So they
 * get only half of those that the core does not retain. */
void send_ring(struct port *port)
{
    struct slot *first = port->batch;
    struct ibv_send_wr *refused;

    if (!first)
        return;

    struct connection *connection = first->connection;
    uint64_t *counters = port->core->counters;

    connection->unsignalled += port->batch_count;
    port->unsignalled += port->batch_count;
    if (port->batch_needs_signal || connection->unsignalled >= SIGNAL_INTERVAL ||
        2 * port->unsignalled + port->retained > port->slot_count || has_its_share(connection)) {
        connection->newest->request.send_flags |= IBV_SEND_SIGNALED;
        port->unsignalled -= connection->unsignalled;
        connection->unsignalled = 0;
        counters[COUNT_SIGNALS]++;
    }
    counters[COUNT_REQUESTS] += port->batch_count;
    counters[COUNT_DOORBELLS]++;
    port->batch = NULL;
    port->batch_count = 0;
    port->batch_needs_signal = false;

    int error = ibv_post_send(connection->qp, &first->request, &refused);

    if (unlikely(error))
        fail_to_post(connection, error);
}

static inline void submit(struct connection *connection, struct slot *slot, struct weft_op *ticket,
                          uint32_t hints)
{
    struct port *port = connection->port;

    if (unlikely(port->batch) && port->batch->connection != connection)
        send_ring(port);
    if (port->batch)
        connection->newest->request.next = &slot->request;
    else
        port->batch = slot;
    slot->request.next = NULL;
    slot->request.send_flags |= connection->next_flags;
    connection->next_flags = 0;
    slot->next = NULL;
    slot->connection = connection;
    slot->ticket = ticket;
    *(connection->oldest ? &connection->newest->next : &connection->oldest) = slot;
    connection->newest = slot;
    connection->queued++;
    port->batch_needs_signal |= ticket != NULL;
    if (++port->batch_count == DOORBELL_BATCH || hints != WEFT_HINT_MORE)
        send_ring(port);
}

/* The request takes `length` bytes of the slot's own buffer. */
static void prepare(const struct port *port, struct slot *slot, enum ibv_wr_opcode opcode,
                    size_t length)
{
    slot->request.opcode = opcode;
    slot->request.send_flags = length <= port->inline_size ? IBV_SEND_INLINE : 0;
    slot->request.num_sge = length > 0;
    slot->pieces[0] = (struct ibv_sge){(uintptr_t)slot->buffer, (uint32_t)length, slot->lkey};
    slot->destination = NULL;
}

static struct ibv_sge registered_piece(const void *start, size_t length,
                                       const struct weft_registration *registration)
{
    const struct ibv_mr *mr = registration->state;

    return (struct ibv_sge){(uintptr_t)start, (uint32_t)length, mr->lkey};
}

void *send_reserve(struct weft_link *link, size_t length)
{
    struct port *port = link->port->state;

    if (!has_room(link->state))
        return NULL;
    if (!port->reserved)
        port->reserved = take_slot(port);
    return port->reserved->buffer;
}

int send_commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct port *port = link->port->state;
    struct slot *slot = port->reserved;

    port->reserved = NULL;
    prepare(port, slot, IBV_WR_SEND, length);
    submit(link->state, slot, NULL, link->hints);
    return WEFT_DONE;
}

void *send_retain(struct weft_port *core)
{
    struct port *port = core->state;

    if (2 * port->retained >= port->slot_count)
        return NULL;
    port->retained++;
    port->reserved->retained = true;
    core->counters[COUNT_RETAINED]++;
    return port->reserved;
}

void send_release(struct weft_port *core, void *retained)
{
    struct port *port = core->state;
    struct slot *slot = retained;

    port->retained--;
    slot->retained = false;
    if (!slot->connection)
        free_slot(port, slot);
}

bool send_bytes(struct connection *connection, const void *bytes, size_t length)
{
    if (!has_room(connection))
        return false;

    struct slot *slot = take_slot(connection->port);

    memcpy(slot->buffer, bytes, length);
    prepare(connection->port, slot, IBV_WR_SEND, length);
    submit(connection, slot, NULL, 0);
    return true;
}

int send_gather(struct weft_link *link, const void *header, size_t header_length,
                const void *payload, size_t payload_length, struct weft_op *ticket)
{
    struct port *port = link->port->state;

    if (!has_room(link->state))
        return WEFT_ERR_AGAIN;

    struct slot *slot = take_slot(port);

    memcpy(slot->buffer, header, header_length);
    prepare(port, slot, IBV_WR_SEND, header_length);
    slot->pieces[1] = registered_piece(payload, payload_length, link->registration);
    slot->request.num_sge = 2;
    slot->request.send_flags = 0;
    link->port->counters[COUNT_GATHERS]++;
    submit(link->state, slot, ticket, link->hints);
    return WEFT_POSTED;
}

int send_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                  struct weft_op *ticket)
{
    struct port *port = link->port->state;
    const size_t length = transfer->remote.length;

    if (!has_room(link->state))
        return WEFT_ERR_AGAIN;

    struct slot *slot = take_slot(port);
    const bool registered = length && transfer->registration && transfer->registration->state;

    prepare(port, slot,
            transfer->has_data ? IBV_WR_RDMA_WRITE_WITH_IMM
            : transfer->write  ? IBV_WR_RDMA_WRITE
                               : IBV_WR_RDMA_READ,
            length);
    if (!transfer->write)
        slot->request.send_flags = 0;
    if (registered)
        slot->pieces[0] = registered_piece(transfer->local, length, transfer->registration);
    else if (length && transfer->write)
        memcpy(slot->buffer, transfer->local, length);
    else if (length)
        slot->destination = transfer->local;
    slot->request.imm_data = htonl(transfer->data);
    slot->request.wr.rdma.remote_addr = transfer->remote.address;
    slot->request.wr.rdma.rkey = (uint32_t)transfer->remote.key;
    submit(link->state, slot, ticket, link->hints);
    return WEFT_POSTED;
}

bool send_atomic(struct weft_link *link, const struct weft_atomic *atomic, struct weft_op *ticket)
{
    struct connection *connection = link->state;
    const bool adds = atomic->atomic_op == WEFT_ATOMIC_SUM;

    if ((atomic->datatype != WEFT_UINT64 && atomic->datatype != WEFT_INT64) ||
        (!adds && atomic->atomic_op != WEFT_ATOMIC_SWAP_EQ) || !has_room(connection))
        return false;

    struct slot *slot = take_slot(connection->port);

    prepare(connection->port, slot, adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
            sizeof(uint64_t));
    slot->request.send_flags = 0;
    slot->request.wr.atomic.remote_addr = atomic->remote.address;
    slot->request.wr.atomic.rkey = (uint32_t)atomic->remote.key;
    slot->request.wr.atomic.compare_add = adds ? atomic->operand : atomic->compare;
    slot->request.wr.atomic.swap = atomic->operand;
    slot->destination = atomic->previous;
    submit(connection, slot, ticket, link->hints);
    connection->next_flags = IBV_SEND_FENCE;
    return true;
}

/* An empty write needs neither a key nor a receive buffer at the peer. */
static void ask_for_completion(struct connection *connection)
{
    struct port *port = connection->port;

    if (!has_room(connection))
        return;

    struct slot *slot = take_slot(port);

    prepare(port, slot, IBV_WR_RDMA_WRITE, 0);
    slot->request.wr.rdma.remote_addr = slot->request.wr.rdma.rkey = 0;
    port->batch_needs_signal = true;
    submit(connection, slot, NULL, 0);
}

static __attribute__((noinline)) int settle(struct port *port)
{
    int result = WEFT_DONE;

    weft_list_each (node, &port->connections) {
        struct connection *connection = container_of(node, struct connection, node);

        if (connection->state != UP || !connection->queued)
            continue;
        if (connection->unsignalled)
            ask_for_completion(connection);
        result = WEFT_POSTED;
    }
    return result;
}

int send_flush(struct weft_port *core)
{
    struct port *port = core->state;

    if (unlikely(port->batch))
        send_ring(port);
    return unlikely(core->closing) ? settle(port) : WEFT_DONE;
}

/* ---- Completing ---- */

static void end_oldest(struct connection *connection, int status, int vendor_code)
{
    struct slot *slot = connection->oldest;
    struct weft_op *ticket = slot->ticket;

    if (slot->destination && status == WEFT_OK)
        memcpy(slot->destination, slot->buffer, slot->pieces[0].length);
    connection->oldest = slot->next;
    connection->queued--;
    slot->connection = NULL;
    if (!slot->retained)
        free_slot(connection->port, slot);
    if (ticket)
        weft_op_transmitted(ticket, status, vendor_code);
}

/* Any error stops the connection. A request that was itself at fault fails for good, and the others
 * are the core's to repeat. */
static __attribute__((noinline)) void end_with_error(struct connection *connection,
                                                     enum ibv_wc_status error)
{
    const bool is_innocent = error == IBV_WC_WR_FLUSH_ERR || error == IBV_WC_RETRY_EXC_ERR;

    if (error == IBV_WC_REM_ACCESS_ERR)
        end_oldest(connection,
                   weft_fail(WEFT_ERR_ACCESS,
                             "the peer's device refused the key, the range or the access"),
                   (int)error);
    else if (!is_innocent)
        end_oldest(connection,
                   weft_fail(WEFT_ERR_HARDWARE, "the device reports: %s", ibv_wc_status_str(error)),
                   (int)error);
    if (error == IBV_WC_RETRY_EXC_ERR)
        weft_fail(WEFT_ERR_LINK_DOWN,
                  "the peer's device stopped acknowledging; check both ports and the fabric");
    else
        weft_fail(WEFT_ERR_LINK_DOWN, "the connection stopped: %s", ibv_wc_status_str(error));
    connection_break(connection, WEFT_ERR_LINK_DOWN, (int)error);
    if (is_innocent)
        end_oldest(connection, WEFT_ERR_PEER_LOST, (int)error);
}

void send_complete(struct port *port, const struct ibv_wc *completion)
{
    const struct slot *slot = (const struct slot *)(uintptr_t)completion->wr_id;
    struct connection *connection = slot->connection;

    if (unlikely(!connection || !connection->qp || connection->qp->qp_num != completion->qp_num))
        return; /* of a queue pair that is gone */
    while (connection->oldest != slot)
        end_oldest(connection, WEFT_OK, 0);
    if (likely(completion->status == IBV_WC_SUCCESS))
        end_oldest(connection, WEFT_OK, 0);
    else
        end_with_error(connection, completion->status);
}

void send_abandon(struct connection *connection)
{
    connection->port->unsignalled -= connection->unsignalled;
    while (connection->oldest)
        end_oldest(connection, weft_fail(WEFT_ERR_PEER_LOST, "its link was closed"), 0);
}
