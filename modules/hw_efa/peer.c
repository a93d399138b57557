/* Peers: reaching them, and telling who sent a packet.
 *
 * A completion names its sender by our own address handle's number and the sender's QPN. QPNs are
 * used again, so where the packet carries a connid, that must match too. */
#include <stdlib.h>

#include "efa.h"

/* The other side may not know that a link is closed, and its write with data names no connid. So a
 * closed peer is remembered for longer than the core waits between two tries to reconnect. */
#define REMEMBER_NS 5000000000

static void forget(struct port *port, struct peer *peer)
{
    keyed_remove(&port->by_queue_pair, &peer->by_queue_pair);
    list_remove(&peer->node);
    peer_retire(port, peer);
}

bool peers_forget(struct port *port, uint64_t now_ns)
{
    bool any = false;

    for (struct peer *peer; (peer = list_first(&port->closed_peers, struct peer, node));
         any = true) {
        if (peer->forget_at_ns > now_ns) {
            if (peer->forget_at_ns < port->core->service_at_ns)
                port->core->service_at_ns = peer->forget_at_ns;
            break;
        }
        forget(port, peer);
    }
    return any;
}

/* The newest peer on that queue pair, which may be a closed one. */
static struct peer *newest(const struct port *port, uint16_t ahn, uint16_t qpn)
{
    struct keyed_node *oldest = keyed_first(&port->by_queue_pair, (struct key){ahn, qpn});

    return oldest ? container_of(oldest->same.prev, struct peer, by_queue_pair.same) : NULL;
}

/* There is nothing to connect: the link gets its address handle, unless it has it. */
int peer_connect(struct weft_link *link)
{
    struct port *port = link->port->state;
    struct raw_address address;
    struct host *host;

    if (link->state)
        return WEFT_DONE;
    if (!port->qp)
        return weft_fail(WEFT_ERR_HARDWARE, "this endpoint's EFA queue pair has been shut down");
    if (link->locator_length < LOCATOR_LENGTH)
        return weft_fail(WEFT_ERR_INVALID, "the EFA part of the address has %u bytes, not %zu",
                         link->locator_length, LOCATOR_LENGTH);
    memcpy(&address, link->locator, LOCATOR_LENGTH);

    int status = host_acquire(port->device, address.gid, &host);
    if (status == WEFT_ERR_LIMIT && peers_forget(port, WEFT_UNLIMITED))
        status = host_acquire(port->device, address.gid, &host);
    if (status != WEFT_OK)
        return status;
    struct peer *peer = malloc(sizeof(*peer));
    if (!peer) {
        host_release(port->device, host);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA peer");
    }

    struct peer *previous = newest(port, host->ahn, address.qpn);
    if (previous && !previous->link)
        forget(port, previous);

    *peer = (struct peer){.link = link, host, link->identity->connid, address.qpn};
    list_init(&peer->requests);
    list_init(&peer->held);
    list_init(&peer->holding);
    list_append(&port->peers, &peer->node);
    keyed_append(&port->by_queue_pair, &peer->by_queue_pair, (struct key){host->ahn, peer->qpn});
    link->state = peer;
    return WEFT_DONE;
}

void peer_fail(struct port *port, struct peer *peer, int status, int vendor_code, const char *why)
{
    if (peer->failed)
        return;
    peer->failed = true;
    peer->dead = status == WEFT_ERR_PEER_DEAD;
    port->unfinished -= peer->request_count;
    if (peer->link)
        weft_link_fail(peer->link, status, vendor_code, "%s", why);
}

void peer_close(struct weft_link *link)
{
    struct port *port = link->port->state;
    struct peer *peer = link->state;

    if (!peer)
        return;
    receive_drop_held(port, peer);
    peer->link = NULL;
    link->state = NULL;
    transmit_abandon(peer);
    if (peer->dead) {
        forget(port, peer);
        return;
    }
    const uint64_t now_ns = weft_now_ns(port->core->device->module);

    peer->forget_at_ns = now_ns + REMEMBER_NS;
    list_move(&port->closed_peers, &peer->node);
    peers_forget(port, now_ns);
}

void peer_retire(struct port *port, struct peer *peer)
{
    if (!list_empty(&peer->node) || peer->request_count)
        return;
    host_release(port->device, peer->host);
    free(peer);
}

/* With no connid to go by, the newest open peer on that queue pair. */
static struct peer *find(const struct port *port, const struct completion *arrival,
                         const uint32_t *connid)
{
    struct keyed_node *oldest =
        keyed_first(&port->by_queue_pair, (struct key){arrival->ahn, arrival->qpn});

    for (struct list *node = oldest ? oldest->same.prev : NULL; node; node = node->prev) {
        struct peer *peer = container_of(node, struct peer, by_queue_pair.same);

        if (peer->link && (!connid || peer->connid == *connid))
            return peer;
        if (node == &oldest->same)
            break;
    }
    return NULL;
}

/* Puts the sender's address together from what the device saw and what the packet says. */
static bool identify(struct port *port, const struct completion *arrival, uint32_t connid,
                     const void *claimed, struct raw_address *address)
{
    union ibv_gid gid = arrival->gid;
    bool has_gid = arrival->has_gid || host_gid(port->device, arrival->ahn, &gid);

    if (claimed) {
        memcpy(address, claimed, sizeof(*address));
        return address->qpn == arrival->qpn &&
               (!has_gid || memcmp(address->gid, gid.raw, sizeof(gid.raw)) == 0);
    }
    *address = (struct raw_address){.qpn = arrival->qpn, .connid = connid};
    memcpy(address->gid, gid.raw, sizeof(gid.raw));
    /* Where another peer now has that queue pair, this is a late packet of its predecessor. */
    return has_gid && !find(port, arrival, NULL);
}

static struct peer *meet(struct port *port, const struct completion *arrival, uint32_t connid,
                         const void *claimed)
{
    struct raw_address address;

    if (!identify(port, arrival, connid, claimed, &address))
        return NULL;

    struct weft_link *link = weft_port_link(port->core, &address, sizeof(address));
    if (link && peer_connect(link) == WEFT_DONE)
        return link->state;
    weft_log(port->core->device->module, WEFT_LOG_INFO, "dropped a packet: %s", weft_last_error());
    return NULL;
}

struct peer *peer_of(struct port *port, const struct completion *arrival, const void *packet)
{
    const void *claimed;
    uint32_t connid;

    if (!packet) {
        struct peer *writer = find(port, arrival, NULL),
                    *closed = newest(port, arrival->ahn, arrival->qpn);

        return writer || !closed ? writer : meet(port, arrival, closed->connid, NULL);
    }
    if (!weft_port_sender(port->core, packet, arrival->length, &connid, &claimed))
        return find(port, arrival, NULL);

    struct peer *peer = find(port, arrival, &connid);
    return peer ? peer : meet(port, arrival, connid, claimed);
}
