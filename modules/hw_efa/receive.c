/* The receive queue: handing packets to the core, and keeping buffers posted.
 *
 * A packet that the core has no room for keeps its buffer. Once all are kept that way, the device
 * tells senders that this receiver is not ready. */
#include "efa.h"

#define REFILL_BATCH 32

static const void *packet_in(const struct slot *slot)
{
    return (const void *)(uintptr_t)slot->sge.addr;
}

void receive_recycle(struct port *port, struct slot *slot)
{
    slot->wr.next = port->spare;
    port->spare = &slot->wr;
    port->spare_count++;
}

/* Buffers go back many to a doorbell, unless the device is running short. Returns 0 or an errno. */
int receive_refill(struct port *port)
{
    struct ibv_recv_wr *rest = NULL;

    if (!port->spare || !port->qp ||
        (port->spare_count < REFILL_BATCH && port->posted_count >= REFILL_BATCH))
        return 0;

    int error = ibv_post_recv(&port->qp->qp_base, port->spare, &rest);
    port->spare = error ? rest : NULL;
    port->posted_count += port->spare_count;
    port->spare_count = 0;
    for (rest = port->spare; rest; rest = rest->next)
        port->spare_count++;
    port->posted_count -= port->spare_count;
    return error;
}

static bool offer(struct port *port, struct peer *peer, struct slot *slot)
{
    if (weft_link_receive(peer->link, packet_in(slot), slot->length) != WEFT_ERR_AGAIN) {
        receive_recycle(port, slot);
        return true;
    }
    list_append(&peer->held, &slot->held);
    list_move(&port->holding, &peer->holding);
    return false;
}

/* All of them, since any one may be the packet that a new receive is waiting for. */
int receive_offer_held(struct port *port)
{
    struct list peers, slots;
    int taken = 0;

    list_init(&peers);
    list_init(&slots);
    list_splice(&peers, &port->holding);
    for (struct list *node; (node = list_pop(&peers));) {
        struct peer *peer = container_of(node, struct peer, holding);

        list_splice(&slots, &peer->held);
        while ((node = list_pop(&slots)))
            taken += offer(port, peer, container_of(node, struct slot, held));
    }
    return taken;
}

void receive_drop_held(struct port *port, struct peer *peer)
{
    for (struct list *node; (node = list_pop(&peer->held));)
        receive_recycle(port, container_of(node, struct slot, held));
    list_remove(&peer->holding);
}

static void take_write(struct port *port, const struct completion *arrival)
{
    struct peer *peer = peer_of(port, arrival, NULL);

    if (peer)
        weft_link_written(peer->link, arrival->data, arrival->length,
                          arrival->status == STATUS_OK
                              ? WEFT_OK
                              : weft_fail(WEFT_ERR_HARDWARE, "EFA status %u: %s", arrival->status,
                                          status_text(arrival->status)));
    else
        weft_port_drop(port->core);
}

/* Returns whether the buffer has been passed on. */
static bool take_packet(struct port *port, const struct completion *arrival)
{
    struct slot *slot = arrival->slot;

    slot->length = arrival->length;
    struct peer *peer =
        arrival->status == STATUS_OK ? peer_of(port, arrival, packet_in(slot)) : NULL;
    if (!peer) {
        weft_port_drop(port->core);
        return false;
    }
    peer->answered = true;
    offer(port, peer, slot);
    return true;
}

void receive_complete(struct port *port, const struct completion *arrival)
{
    if (arrival->status != STATUS_OK)
        weft_log(port->core->device->module, WEFT_LOG_NOTICE,
                 "a %s failed on arrival with EFA status %u: %s",
                 arrival->is_write ? "write with data" : "packet", arrival->status,
                 status_text(arrival->status));

    port->posted_count -= arrival->slot != NULL;
    if (arrival->is_write || !arrival->slot)
        take_write(port, arrival);
    else if (take_packet(port, arrival))
        return;
    if (arrival->slot)
        receive_recycle(port, arrival->slot);
}
