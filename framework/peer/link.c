/* Links, and what hardware reports about them. */
#include "filter.h"
#include "rails.h"
#include <stdlib.h>

const uint8_t *link_locator(const struct peer *peer, const struct port *port, uint32_t *length)
{
    const uint8_t *locator = address_locator(peer->address, peer->address_length,
                                             address_tag(&port->device->public), length);

    /* A raw address may later give way to the full one; the copy in `who` stays where it is. */
    return locator && port_can(port, WEFT_HW_RAW_ADDRESS) ? peer->who.raw : locator;
}

const uint8_t *weft_link_annex(const struct weft_link *link, uint32_t *length)
{
    const struct peer *peer = ((const struct link *)link)->peer;

    if (link_is_rail((const struct link *)link))
        return NULL;
    return address_annex(peer->address, peer->address_length, address_tag(link->port->device),
                         length);
}

struct link *link_get(struct peer *peer, struct port *port)
{
    struct link *link = peer->links;
    uint32_t length = 0;

    while (link && link_port(link) != port)
        link = link->next;
    if (link)
        return link;

    const uint8_t *locator = link_locator(peer, port, &length);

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
                   .peer_name = peer->who.name,
                   .replaceable = peer_is_numbered(peer)},
        .peer = peer,
        .next = peer->links,
    };
    peer->links = link;
    if (list_empty(&peer->active))
        list_append(&peer->station->active, &peer->active);
    return link;
}

void links_close(struct peer *peer, bool only_unwanted)
{
    for (struct link **slot = &peer->links, *link; (link = *slot);) {
        if (only_unwanted && !link->broken && (!link->passed_over || link->inbound)) {
            slot = &link->next;
            continue;
        }
        *slot = link->next;
        link->broken = true;
        link_port(link)->hardware->close_link(&link->public);
        if (link_is_rail(link))
            yard_forget_link(link);
        free(link);
    }
}

void link_retire(struct link *link)
{
    struct peer *peer = link->peer;
    bool was_needed = link == peer->link || (link == peer->trial && !peer->link);

    link->broken = true;
    if (rails_of(peer))
        rails_note_retired(link);
    if (link == peer->trial)
        peer->trial = NULL;
    if (link == peer->link) {
        peer->station->stats->hardware[port_index(link_port(link))].peers--;
        peer->link = NULL;
        peer->plain_limit = 0;
        if (peer_is_numbered(peer))
            peer->numbering->awaits_sync = true;
        outbox_drop_bounced(peer);
    }
    if (was_needed && !peer_is_lost(peer)) {
        if (peer->trial)
            peer->trial->broken = true;
        peer->trial = NULL;
        peer->state = peer->way.parked ? PEER_IDLE : PEER_SEEKING;
        peer->way.in_round = false;
        peer->due_ns = 0;
        peer_watch(peer);
    }
    peer_schedule(peer);
}

static bool is_mendable(int status)
{
    return status == WEFT_ERR_LINK_DOWN || status == WEFT_ERR_PEER_LOST ||
           status == WEFT_ERR_UNREACHABLE || status == WEFT_ERR_HARDWARE;
}

void link_break(struct link *link, int status, int vendor_code)
{
    /* What becomes of a rail says nothing of the peer. */
    if (!link_is_rail(link))
        link_replace(link, status, vendor_code);
    else if (link_rail(link))
        rail_fail(link_rail(link));
}

void link_replace(struct link *link, int status, int vendor_code)
{
    struct peer *peer = link->peer;
    bool was_in_use = link == peer->link || link == peer->trial;
    bool dead = status == WEFT_ERR_PEER_DEAD || peer->way.closing;
    bool mendable =
        !dead && is_mendable(status) && session_outlives_links(peer) &&
        (peer_is_numbered(peer) || (epoch_is_wanted(link) && status != WEFT_ERR_UNREACHABLE));

    if (link->broken || peer_is_lost(peer))
        return;
    weft_fail(status, "%s: %s", port_name(link_port(link)), weft_last_error());
    if (dead || status == WEFT_ERR_LINK_DOWN || (mendable && peer->session.heard_ever))
        status =
            !dead || peer->session.heard_ever || !port_can(link_port(link), WEFT_HW_RAW_ADDRESS)
                ? WEFT_ERR_PEER_LOST
                : WEFT_ERR_UNREACHABLE;
    peer->way.dead |= dead;
    peer->way.vendor_code = vendor_code;
    if (!mendable) {
        peer_lose(peer, status < 0 ? status : WEFT_ERR_HARDWARE, vendor_code);
        return;
    }
    log_write(peer->station->context->log, WEFT_LOG_INFO, "the link to %s broke: %s",
              peer->who.name, weft_last_error());
    link_trace(peer, link_port(link), TRACE_LINK_BROKE, weft_last_error());
    peer->way.parked = false;
    link_retire(link);
    if (!peer_is_numbered(peer))
        peer->session.sent_ever = peer->session.handshake_sent = false;
    else
        epoch_sync(peer, SYNC_ASK);
    if (was_in_use && !peer->link)
        seek_again(peer, status);
}

/* Without connections and epochs, a peer cannot know that it has failed here. If nothing was lost
 * it carries on. Otherwise it stays failed, unless its packet shows that it has epochs after all.
 */
static bool admits_failed(struct peer *peer, const struct port *port)
{
    if (!port_can(port, WEFT_HW_RAW_ADDRESS) || peer->has_sessions) {
        peer_revive(peer);
    } else if (peer->session.intact) {
        peer->state = PEER_SEEKING;
        peer->way = (struct way){.connectionless = true, .cause = peer->way.cause};
        peer->due_ns = 0;
        peer_schedule(peer);
    } else if (peer->way.dead || port_can(port, WEFT_HW_LOSSLESS)) {
        peer_error(peer);
        return false;
    }
    return true;
}

struct weft_link *weft_port_link(struct weft_port *public, const void *address, size_t length)
{
    struct port *port = (struct port *)public;
    struct peer *peer = NULL;

    if (port_is_rail(port))
        return yard_find_link(port, address, length);
    peer_meet(port->station, address, length, &peer);
    if (!peer || (peer->state == PEER_FAILED && !admits_failed(peer, port)))
        return NULL;

    struct link *link = link_get(peer, port);

    if (!link) {
        peer_schedule(peer); /* to be reaped */
        return NULL;
    }
    link->inbound = true;
    /* The peer has found a way, so ours need not wait for its turn. */
    if (peer->state == PEER_SEEKING && peer->due_ns) {
        peer->due_ns = 0;
        peer->way.port = (uint8_t)port_index(port);
        peer_schedule(peer);
    }
    return &link->public;
}

void weft_link_ready(struct weft_link *public)
{
    struct link *link = (struct link *)public;

    if (link_is_rail(link))
        rail_connected(link);
    else if (link == link->peer->trial)
        seek_succeed(link->peer);
}

/* A peer that is connected to us and then goes is gone, whatever other hardware there is. */
static bool only_fails_trial(const struct link *link, int status)
{
    const struct peer *peer = link->peer;
    bool stopped = status == WEFT_ERR_PEER_LOST;

    if (link != peer->trial)
        return false;
    if (peer->way.proved)
        return true;
    if (link->inbound)
        return !stopped && status != WEFT_ERR_LINK_DOWN && status != WEFT_ERR_PEER_DEAD;
    return !stopped || seek_has_choice(peer);
}

void weft_link_fail(struct weft_link *public, int status, int vendor_code, const char *format, ...)
{
    struct link *link = (struct link *)public;
    char cause[768];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);
    weft_fail(status, "%s", cause);
    if (link->filtered && hold_failure(link->filtered, status, vendor_code))
        return;
    if (only_fails_trial(link, status)) {
        link->peer->way.vendor_code = vendor_code;
        seek_pass_over(link->peer, link_port(link), status);
    } else if (link->inbound || !link->passed_over) {
        link_break(link, status, vendor_code);
    }
}
