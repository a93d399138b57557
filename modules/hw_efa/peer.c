/* Peers: reaching them, and telling who sent a packet.
 *
 * A completion names its sender by our own address handle's number and the sender's QPN. QPNs are
 * used again, so where the packet carries a connid, that must match too. */
#include <stdlib.h>

#include "efa.h"

static struct peer **bucket_of(const struct port *port, uint16_t ahn, uint16_t qpn)
{
    uint64_t mixed = ((uint64_t)ahn << 16 | qpn) * 0x9e3779b97f4a7c15;

    return &port->buckets[(mixed >> 32) & port->bucket_mask];
}

static struct peer **chain_of(const struct port *port, const struct peer *peer)
{
    return bucket_of(port, peer->host->ahn, peer->qpn);
}

/* Without memory the chains only get longer. */
static void grow_table(struct port *port)
{
    const uint32_t old_size = port->bucket_mask + 1;
    struct peer **old = port->buckets, **larger = calloc(2 * old_size, sizeof(*larger));

    if (!larger)
        return;
    port->buckets = larger;
    port->bucket_mask = 2 * old_size - 1;
    for (uint32_t i = 0; i < old_size; i++) {
        while (old[i]) {
            struct peer *peer = old[i], **end = chain_of(port, peer);

            while (*end)
                end = &(*end)->next;
            old[i] = peer->next;
            peer->next = NULL;
            *end = peer;
        }
    }
    free(old);
}

/* There is nothing to connect: the link gets its address handle, unless it has it. */
int peer_connect(struct weft_link *link)
{
    struct port *port = link->port->state;
    struct raw_address address;
    struct host *host;

    if (link->state)
        return WEFT_DONE;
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

    if (port->peer_count++ > port->bucket_mask)
        grow_table(port);
    struct peer **chain = bucket_of(port, host->ahn, address.qpn);
    *peer = (struct peer){*chain, link, host, link->identity->connid, address.qpn};
    link->state = *chain = peer;
    return WEFT_DONE;
}

void peer_fail(struct port *port, struct peer *peer, int status, int vendor_code, const char *why)
{
    if (peer->failed)
        return;
    peer->failed = true;
    port->unfinished -= peer->requests;
    if (peer->link)
        weft_link_fail(peer->link, status, vendor_code, "%s", why);
}

void peer_close(struct weft_link *link)
{
    struct port *port = link->port->state;
    struct peer *peer = link->state;

    if (!peer)
        return;
    struct peer **at = chain_of(port, peer);
    while (*at != peer)
        at = &(*at)->next;
    *at = peer->next;
    port->peer_count--;

    receive_drop_held(port, peer);
    peer->link = NULL;
    link->state = NULL;
    peer_retire(port, peer);
}

void peer_retire(struct port *port, struct peer *peer)
{
    if (peer->link || peer->requests)
        return;
    host_release(port->device, peer->host);
    free(peer);
}

/* With no connid to go by, the newest peer on that queue pair. */
static struct peer *find(const struct port *port, const struct completion *arrival,
                         const uint32_t *connid)
{
    struct peer *peer = *bucket_of(port, arrival->ahn, arrival->qpn);

    while (peer && (peer->host->ahn != arrival->ahn || peer->qpn != arrival->qpn ||
                    (connid && peer->connid != *connid)))
        peer = peer->next;
    return peer;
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

    if (!packet || !weft_port_sender(port->core, packet, arrival->length, &connid, &claimed))
        return find(port, arrival, NULL);

    struct peer *peer = find(port, arrival, &connid);
    return peer ? peer : meet(port, arrival, connid, claimed);
}
