/* Telling the core what has arrived at a port, and what became of the things it sent. */
#include "world.h"

#define BATCH 16

/* ---- At the receiver ---- */

/* Without connections, a stranger has to say in its packet who it is. */
static struct weft_link *link_for_stranger(struct weft_port *port, const struct trip *trip)
{
    const void *raw_address = NULL;
    uint32_t connid;

    if (!node_has(port->state, WEFT_HW_RAW_ADDRESS))
        return weft_port_link(port, trip->path->from->address.bytes,
                              trip->path->from->address.length);
    if (trip->cargo == CARGO_PACKET &&
        weft_port_sender(port, trip->packet, trip->length, &connid, &raw_address) && raw_address)
        return weft_port_link(port, raw_address, RAW_ADDRESS_SIZE);
    return NULL;
}

static struct weft_link *link_for(struct weft_port *port, const struct trip *trip)
{
    struct path *back = trip->path->reverse;

    if (!trip->one_way && trip->generation <= trip->path->ignored_generation)
        return NULL;
    if (back->link)
        return back->link;

    struct weft_link *link = link_for_stranger(port, trip);

    /* A link that has a path already belongs to the node whose address this one borrowed. */
    if (!link || (link->state && link->state != back))
        return NULL;
    link_attach(link, back);
    return link;
}

static void hear_hangup(struct path *back)
{
    if (!back->link)
        return;
    back->hung_up = true;
    weft_link_fail(back->link, WEFT_ERR_PEER_LOST, WEFT_SIM_STOPPED_ANSWERING,
                   "its simulated node hung up; the peer may have ended");
}

static int deliver(struct weft_port *port, const struct trip *trip)
{
    if (trip->cargo == CARGO_HANGUP || trip->cargo == CARGO_KEEPALIVE) {
        hear_hangup(trip->path->reverse);
        return WEFT_OK;
    }

    /* As a new connection would, it waits until the core has closed the old link. */
    if (trip->path->reverse->link && trip->path->reverse->hung_up && !trip->one_way)
        return WEFT_ERR_AGAIN;

    struct weft_link *link = link_for(port, trip);

    if (!link)
        weft_port_drop(port);
    else if (trip->cargo == CARGO_PACKET)
        return weft_link_receive(link, trip->packet, trip->length);
    else
        weft_link_written(link, trip->transfer.data, trip->transfer.remote.length,
                          trip->outcome == REFUSED
                              ? weft_fail(WEFT_ERR_ACCESS, "its key or range was refused")
                              : WEFT_OK);
    return WEFT_OK;
}

/* Offers a batch from one of the node's queues. Returns how many the core took. */
static int deliver_from(struct node *node, struct queue *queue)
{
    size_t offers = queue->count < BATCH ? queue->count : BATCH;
    int taken = 0;

    while (offers-- > 0) {
        struct trip *trip = queue_pop(queue, RECEIVER);

        /* The core closes the link between polls. What follows a hangup is for the next link. */
        if (trip->cargo == CARGO_HANGUP)
            offers = 0;
        world.unpolled -= queue == &node->arrived;
        world_unlock();
        int status = deliver(node->port, trip);
        world_lock();
        if (status == WEFT_ERR_AGAIN) {
            queue_push(&node->refused, trip, RECEIVER);
        } else {
            trip_consume(trip);
            taken++;
        }
    }
    return taken;
}

/* ---- At the sender ---- */

static void return_ticket(const struct trip *trip, int status, int vendor_code, const char *cause)
{
    if (trip->ticket)
        weft_op_transmitted(trip->ticket, cause ? weft_fail(status, "%s", cause) : status,
                            vendor_code);
}

static void give_up(const struct trip *trip, bool answered)
{
    struct weft_link *link = trip->path->link;
    int vendor_code = answered ? WEFT_SIM_STOPPED_ANSWERING : WEFT_SIM_NEVER_ANSWERED;

    if (!node_has(trip->path->from, WEFT_HW_LOSSLESS))
        weft_link_fail(link, trip->path->to->dead ? WEFT_ERR_PEER_DEAD : WEFT_ERR_LINK_DOWN,
                       vendor_code, "its simulated node does not answer");
    else if (answered)
        weft_link_fail(link, WEFT_ERR_PEER_LOST, vendor_code,
                       "its simulated node stopped answering; the peer may have ended");
    else
        weft_link_fail(link, WEFT_ERR_UNREACHABLE, vendor_code,
                       "its simulated node never answered; it is silenced or has ended");
    return_ticket(trip, WEFT_ERR_PEER_LOST, vendor_code, "the peer does not answer");
}

static void report(const struct trip *trip, bool answered)
{
    struct weft_link *link = trip->path->link;

    if (!link || trip->generation != trip->path->generation) {
        return_ticket(trip, WEFT_ERR_PEER_LOST, 0, "the link was closed");
        return;
    }
    switch (trip->outcome) {
    case UNDER_WAY:
    case DELIVERED:
        if (trip->cargo == CARGO_PROBE)
            weft_link_ready(link);
        return_ticket(trip, WEFT_OK, 0, NULL);
        break;
    case BOUNCED:
        if (trip->cargo == CARGO_PACKET)
            weft_link_bounce(link, trip->packet, trip->length, trip->ticket);
        else
            return_ticket(trip, WEFT_ERR_AGAIN, 0, NULL);
        break;
    case UNANSWERED:
        give_up(trip, answered);
        break;
    case REFUSED:
        return_ticket(trip, WEFT_ERR_ACCESS, WEFT_SIM_BAD_ADDRESS,
                      "the peer's device refused the key, range or access right");
        break;
    case DENIED:
        return_ticket(trip, trip->transfer.write ? WEFT_ERR_WRITE_DENIED : WEFT_ERR_READ_DENIED, 0,
                      "the simulation forbids the transfer");
        break;
    case FAULTED:
        if (!trip->ticket)
            weft_link_fail(link, WEFT_ERR_HARDWARE, WEFT_SIM_LOCAL_FAULT, "a simulated fault");
        return_ticket(trip, WEFT_ERR_HARDWARE, WEFT_SIM_LOCAL_FAULT, "a simulated fault");
        break;
    case DISAGREED:
        return_ticket(trip, WEFT_ERR_HARDWARE, WEFT_SIM_LOCAL_FAULT,
                      "the devices differ in hw_sim.unsolicited_write_recv");
        break;
    }
}

static int report_returned(struct node *node)
{
    struct trip *trip;
    int count = 0;

    for (; count < BATCH && (trip = queue_pop(&node->returned, SENDER)); count++) {
        bool answered = trip->path->answered;

        world.unpolled--;
        node->unconfirmed -= trip->cargo == CARGO_PACKET;
        world_unlock();
        report(trip, answered);
        world_lock();
        trip_drop(trip);
    }
    return count;
}

int sim_poll(struct weft_port *port)
{
    struct node *node = port->state;
    int count = 0;

    world_lock();
    trips_run();
    count += deliver_from(node, &node->refused);
    count += deliver_from(node, &node->arrived);
    count += report_returned(node);
    if (count)
        world.busy_at_ns = world.now_ns;
    else
        world_idle(node);
    world_unlock();
    return count;
}
