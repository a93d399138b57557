/* Links: finding the first hardware that reaches a peer, and hearing from hardware about them. */
#include "peer.h"
#include <stdlib.h>
#include <string.h>

static const char *port_name(const struct port *port)
{
    return port->device->module.public.name;
}

static struct weft_hardware_stats *port_stats(const struct port *port)
{
    return &port->station->stats->hardware[port - port->station->ports];
}

static const uint8_t *find_locator(const struct peer *peer, const struct port *port,
                                   uint32_t *length)
{
    const uint8_t *locator = address_locator(peer->address, peer->address_length,
                                             address_tag(&port->device->public), length);

    /* A raw address may later give way to the full one; the copy in `who` stays where it is. */
    return locator && port_can(port, WEFT_HW_RAW_ADDRESS) ? peer->who.raw : locator;
}

static bool has_locator(const struct peer *peer, const struct port *port)
{
    uint32_t ignored;

    return find_locator(peer, port, &ignored);
}

/* NULL, with the error text set, on failure. */
static struct link *link_get(struct peer *peer, struct port *port)
{
    struct link *link = peer->links;
    uint32_t length = 0;

    while (link && link_port(link) != port)
        link = link->next;
    if (link)
        return link;

    const uint8_t *locator = find_locator(peer, port, &length);

    if (!locator) {
        weft_fail(WEFT_ERR_UNREACHABLE, "the peer does not have it");
        return NULL;
    }
    link = malloc(sizeof(*link));
    if (!link) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a link");
        return NULL;
    }
    *link = (struct link){
        .public = {.port = &port->public,
                   .identity = &peer->who.identity,
                   .locator = locator,
                   .locator_length = length,
                   .peer_name = peer->who.name},
        .peer = peer,
        .next = peer->links,
    };
    peer->links = link;
    if (list_empty(&peer->active))
        list_append(&peer->station->active, &peer->active);
    return link;
}

void links_close(struct peer *peer, bool only_passed_over)
{
    for (struct link **slot = &peer->links, *link; (link = *slot);) {
        if (only_passed_over && (!link->passed_over || link->inbound)) {
            slot = &link->next;
            continue;
        }
        *slot = link->next;
        link_port(link)->hardware->close_link(&link->public);
        free(link);
    }
}

/* Adds the error text to the record of what was tried. */
static void pass_over(struct peer *peer, struct port *port, struct link *link, int status)
{
    struct session *session = &peer->session;
    char *tried;

    log_write(peer->station->context->log, WEFT_LOG_INFO, "%s does not reach %s: %s",
              port_name(port), peer->who.name, weft_last_error());
    if (asprintf(&tried, "%s%s%s: %s", session->cause ? session->cause : "",
                 session->cause ? "; " : "", port_name(port), weft_last_error()) >= 0) {
        free(session->cause);
        session->cause = tried;
    }
    session->ran_short |= status == WEFT_ERR_SYSTEM || status == WEFT_ERR_NO_MEMORY;
    port_stats(port)->passed_over++;
    peer->trial = NULL;
    peer->state = PEER_SEEKING;
    if (link) {
        link->passed_over = true;
        peer_schedule(peer);
    }
}

void link_proved(struct peer *peer)
{
    if (peer->state != PEER_CONNECTING)
        return;
    peer->link = peer->trial;
    peer->trial = NULL;
    peer->hardware = link_port(peer->link)->hardware;
    peer->state = PEER_READY;
    peer->session.vendor_code = 0;
    free(peer->session.cause);
    peer->session.cause = NULL;
    port_stats(link_port(peer->link))->peers++;
    port_stats(link_port(peer->link))->reached++;
    handshake_on_link(peer);
}

static bool has_other_choice(const struct peer *peer)
{
    for (unsigned i = peer->session.next_port; i < peer->station->port_count; i++) {
        if (has_locator(peer, &peer->station->ports[i]))
            return true;
    }
    return false;
}

/* Without connections only a packet can tell. No message is risked while there is another way. */
static int prove(struct link *link)
{
    struct peer *peer = link->peer;

    if (!port_can(link_port(link), WEFT_HW_RAW_ADDRESS) || link->inbound || !has_other_choice(peer))
        return WEFT_DONE;

    int result = outbox_probe(link, probe_ticket(peer));

    peer->probe.out += result == WEFT_POSTED;
    return result;
}

void probe_returned(struct weft_op *ticket, int status)
{
    struct peer *peer = container_of(ticket, struct peer, probe);

    if (--peer->probe.out == 0 && peer->state == PEER_FAILED)
        peer_schedule(peer); /* to be reaped */
    if (!status) {
        peer->session.backoff_ns = 0;
        link_proved(peer);
    }
}

/* Returns whether to go on to the next port now. */
static bool try_port(struct peer *peer, struct port *port)
{
    struct link *link = link_get(peer, port);

    if (!link) {
        pass_over(peer, port, NULL,
                  has_locator(peer, port) ? WEFT_ERR_NO_MEMORY : WEFT_ERR_UNREACHABLE);
        return true;
    }

    /* A probe that found no room is tried again on the link that is connected already. */
    int result = peer->trial == link ? WEFT_DONE : WEFT_ERR_AGAIN;

    peer->state = PEER_CONNECTING;
    peer->trial = link;
    if (result != WEFT_DONE)
        result = port->hardware->connect(&link->public);
    if (result == WEFT_ERR_LINK_DOWN || result == WEFT_ERR_PEER_DEAD)
        result = WEFT_ERR_UNREACHABLE;
    if (peer->state != PEER_CONNECTING)
        return peer->state == PEER_SEEKING;
    if (result == WEFT_DONE && (result = prove(link)) == WEFT_ERR_AGAIN) {
        peer->state = PEER_SEEKING;
        peer->session.next_port--;
        peer_schedule(peer);
        return false;
    }
    if (result == WEFT_DONE)
        link_proved(peer);
    else if (result != WEFT_POSTED)
        pass_over(peer, port, link, result);
    return peer->state == PEER_SEEKING;
}

void peer_connect(struct peer *peer)
{
    struct session *session = &peer->session;

    if (peer->state > PEER_SEEKING)
        return;
    station_tick_soon(peer->station);
    while (session->next_port < peer->station->port_count) {
        if (!try_port(peer, &peer->station->ports[session->next_port++]))
            return;
    }
    weft_fail(WEFT_ERR_UNREACHABLE, "%s",
              session->cause ? session->cause : "no hardware reaches it");
    peer_lose(peer, WEFT_ERR_UNREACHABLE, session->vendor_code);
}

struct weft_link *weft_port_link(struct weft_port *public, const void *address, size_t length)
{
    struct port *port = (struct port *)public;
    struct peer *peer = NULL;

    peer_meet(port->station, address, length, &peer);
    if (!peer)
        return NULL;
    /* A new connection is a new session. Without connections, it may be the old one's packet. */
    if (peer->state == PEER_FAILED && port_can(port, WEFT_HW_RAW_ADDRESS)) {
        peer_error(peer);
        return NULL;
    }
    peer_revive(peer);

    struct link *link = link_get(peer, port);

    if (!link) {
        peer_schedule(peer); /* to be reaped */
        return NULL;
    }
    link->inbound = true;
    return &link->public;
}

void weft_link_ready(struct weft_link *public)
{
    struct link *link = (struct link *)public;

    if (link == link->peer->trial)
        link_proved(link->peer);
}

void weft_link_fail(struct weft_link *public, int status, int vendor_code, const char *format, ...)
{
    struct link *link = (struct link *)public;
    struct peer *peer = link->peer;
    char cause[768];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);

    if (status == WEFT_ERR_LINK_DOWN || status == WEFT_ERR_PEER_DEAD)
        status = link == peer->trial && !link->inbound ? WEFT_ERR_UNREACHABLE : WEFT_ERR_PEER_LOST;
    /* A peer that is connected to us and then goes is gone, whatever other hardware there is. */
    if (link == peer->trial && !(link->inbound && status == WEFT_ERR_PEER_LOST) &&
        !(status == WEFT_ERR_PEER_LOST && !has_other_choice(peer))) {
        peer->session.vendor_code = vendor_code;
        weft_fail(status, "%s", cause);
        pass_over(peer, link_port(link), link, status);
    } else if (link->inbound || !link->passed_over) {
        weft_fail(status, "%s: %s", port_name(link_port(link)), cause);
        peer_lose(peer, status < 0 ? status : WEFT_ERR_HARDWARE, vendor_code);
    }
}

bool weft_port_shed(struct weft_port *port)
{
    return false;
}

void weft_port_drop(struct weft_port *port)
{
    ((struct port *)port)->station->stats->dropped_packets++;
}

bool weft_port_sender(struct weft_port *public, const void *packet, size_t length, uint32_t *connid,
                      const void **raw_address)
{
    struct decoded decoded;
    struct handshake handshake;

    if (wire_decode(((struct port *)public)->station->plan->types, packet, length, length,
                    &decoded))
        return false;
    *raw_address = decoded.headers.raw_address;
    *connid = (uint32_t)decoded.headers.field[WEFT_FIELD_CONNID];
    if (decoded.headers.packet.type != TYPE_HANDSHAKE)
        return *raw_address || (decoded.headers.packet.flags & WIRE_CONNID);
    if (!handshake_decode(packet, length, &handshake))
        return false;
    *connid = handshake.connid;
    return handshake.has_connid;
}
