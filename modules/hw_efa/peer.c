/* Peers: reaching them, and telling who sent a packet.
 *
 * A completion names its sender by our own address handle's number and the sender's QPN. QPNs are
 * used again, so where the packet carries a connid, that must match too. */
#include <stdlib.h>

#include "efa.h"

/* A peer without sessions cannot know that its link has failed here, and its write with data names
 * no connid. So that is kept, for at most one peer on each queue pair. */
struct lost_peer {
    struct keyed_node by_address;
    struct list node;
    uint32_t connid;
};

static struct key address_key(const union ibv_gid *gid, uint16_t qpn)
{
    return (struct key){gid->global.interface_id,
                        gid->global.subnet_prefix * 0x9e3779b97f4a7c15 + qpn};
}

static struct lost_peer *find_lost(const struct port *port, const union ibv_gid *gid, uint16_t qpn)
{
    struct keyed_node *node = keyed_first(&port->lost_by_address, address_key(gid, qpn));

    return node ? container_of(node, struct lost_peer, by_address) : NULL;
}

static void forget_lost(struct port *port, struct lost_peer *lost)
{
    if (!lost)
        return;
    keyed_remove(&port->lost_by_address, &lost->by_address);
    list_remove(&lost->node);
    free(lost);
}

static void remember_lost(struct port *port, const struct peer *peer)
{
    struct lost_peer *lost = malloc(sizeof(*lost));

    if (!lost)
        return;
    forget_lost(port, find_lost(port, &peer->host->gid, peer->qpn));
    lost->connid = peer->connid;
    keyed_append(&port->lost_by_address, &lost->by_address,
                 address_key(&peer->host->gid, peer->qpn));
    list_append(&port->lost, &lost->node);
}

void peers_forget_lost(struct port *port)
{
    weft_list_each_safe (node, &port->lost)
        forget_lost(port, container_of(node, struct lost_peer, node));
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
    if (status != WEFT_OK)
        return status;
    struct peer *peer = malloc(sizeof(*peer));
    if (!peer) {
        host_release(port->device, host);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA peer");
    }

    forget_lost(port, find_lost(port, &host->gid, address.qpn));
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
    peer->may_live = status != WEFT_ERR_PEER_DEAD;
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
    keyed_remove(&port->by_queue_pair, &peer->by_queue_pair);
    list_remove(&peer->node);
    if (peer->may_live && !link->replaceable)
        remember_lost(port, peer);
    receive_drop_held(port, peer);
    peer->link = NULL;
    link->state = NULL;
    transmit_abandon(peer);
    peer_retire(port, peer);
}

void peer_retire(struct port *port, struct peer *peer)
{
    if (peer->link || peer->request_count)
        return;
    host_release(port->device, peer->host);
    free(peer);
}

/* With no connid to go by, the newest peer on that queue pair. */
static struct peer *find(const struct port *port, const struct completion *arrival,
                         const uint32_t *connid)
{
    struct keyed_node *oldest =
        keyed_first(&port->by_queue_pair, (struct key){arrival->ahn, arrival->qpn});

    for (struct list *node = oldest ? oldest->same.prev : NULL; node; node = node->prev) {
        struct peer *peer = container_of(node, struct peer, by_queue_pair.same);

        if (!connid || peer->connid == *connid)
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

static struct peer *writer_of(struct port *port, const struct completion *arrival)
{
    struct peer *peer = find(port, arrival, NULL);
    union ibv_gid gid;

    if (peer || !host_gid(port->device, arrival->ahn, &gid))
        return peer;

    const struct lost_peer *lost = find_lost(port, &gid, arrival->qpn);
    return lost ? meet(port, arrival, lost->connid, NULL) : NULL;
}

struct peer *peer_of(struct port *port, const struct completion *arrival, const void *packet)
{
    const void *claimed;
    uint32_t connid;

    if (!packet)
        return writer_of(port, arrival);
    if (!weft_port_sender(port->core, packet, arrival->length, &connid, &claimed))
        return find(port, arrival, NULL);

    struct peer *peer = find(port, arrival, &connid);
    return peer ? peer : meet(port, arrival, connid, claimed);
}
