/* Agreeing on the epoch of a numbered session. Each side proposes one above all that it has ever
 * used, and the higher wins. So a higher epoch than the agreed one means that the peer has started
 * afresh, and a lower one is old news. */
#include "rails.h"
#include <stdlib.h>

/* The fields of a SYNC. */
enum {
    OWN_EPOCH,
    OWN_RECEIVED,
    OWN_NEXT,
    OWN_BARE_SENT
};

/* A peer that has gone wrong must not use the epochs up. */
#define HIGHEST_EPOCH (UINT64_C(1) << 62)

bool epoch_is_wanted(const struct link *link)
{
    return link_is_lossy(link) && reconnect_timeout_ns(link->peer) && !peer_is_self(link->peer);
}

bool epoch_prepare(struct peer *peer)
{
    if (peer->has_sessions || !reconnect_timeout_ns(peer))
        return peer->has_sessions;

    struct numbering *numbering = malloc(sizeof(*numbering));

    if (!numbering) {
        peer_lose(peer, weft_fail(WEFT_ERR_NO_MEMORY, "no memory for its session"), 0);
        return false;
    }
    numbering_init(numbering);
    peer->numbering = numbering;
    peer->has_sessions = true;
    return true;
}

void epoch_sync(struct peer *peer, uint16_t flags)
{
    peer->numbering->owes_sync = true;
    peer->numbering->sync_flags |= flags;
    peer_schedule(peer);
}

bool epoch_flush(struct peer *peer)
{
    struct numbering *numbering = peer->numbering;
    struct link *link = peer->link;

    if (!numbering->owes_sync || !link)
        return true;
    if (!numbering->epoch)
        numbering->epoch = ++peer->station->epochs;

    const struct packet_type *type = &peer->station->plan->types[TYPE_SYNC];
    const struct weft_hardware *hardware = link_port(link)->hardware;
    size_t size = type->declared->header_size + RAW_ADDRESS_SIZE;
    struct headers headers = {.packet = {.type = TYPE_SYNC,
                                         .flags = numbering->sync_flags |
                                                  (peer->session.bare_sent ? 0 : SYNC_NONE_BARE) |
                                                  (peer->heard_before ? SYNC_DEAF : 0),
                                         .own = {numbering->epoch, numbering->received,
                                                 numbering->next, peer->session.bare_sent}}};

    link->public.hints = 0;

    uint8_t *room = hardware->reserve(&link->public, size);

    if (!room)
        return false;
    headers.packet.flags |= outbox_identify(peer, type, &headers);
    wire_encode(type, &headers, room);
    memcpy(room + size - RAW_ADDRESS_SIZE, peer->station->who.raw, RAW_ADDRESS_SIZE);
    if (unlikely(peer->station->trace))
        peer_trace_packet(peer, NULL, true, room, size, size);
    numbering->owes_sync = false;
    numbering->sync_flags = 0;
    hardware->commit(&link->public, size, NULL);
    return true;
}

static void note_resumed(struct peer *peer)
{
    struct way *way = &peer->way;

    if (way->spent_ms && peer->link) {
        peer->station->stats->reconnections++;
        log_write(peer->station->context->log, WEFT_LOG_INFO, "%s reaches %s again, after %.3g s",
                  port_name(link_port(peer->link)), peer->who.name, seek_seconds(peer));
        link_trace(peer, NULL, TRACE_LINK_REPLACED, NULL);
        way->spent_ms = way->pause_ns = 0;
    }
}

static void begin_numbering(struct peer *peer, const struct port *port)
{
    struct numbering *numbering = peer->numbering;

    numbering->on = true;
    numbering->mtu = port->device->public.mtu - port->filter_overhead;
    peer->hardware = &numbered_hardware;
    peer->session.heard_ever = true;
    peer->way.spent_ms = peer->way.pause_ns = 0;
    for (struct link *link = peer->links; link; link = link->next) {
        link->public.replaceable = true;
        if (link_port(link) == port)
            numbering->mtu = hardware_mtu(link);
    }
    handshake_renew(peer);
}

bool epoch_admit(struct peer *peer, uint32_t epoch)
{
    if (!epoch_prepare(peer))
        return false;

    const struct numbering *numbering = peer->numbering;

    /* The peer has agreed, and its frame has overtaken the SYNC that says so. */
    if (!numbering->on && numbering->epoch && epoch == (uint32_t)numbering->epoch && peer->link) {
        begin_numbering(peer, link_port(peer->link));
        return true;
    }
    peer->station->stats->dropped_packets++;
    epoch_sync(peer, SYNC_ASK);
    return false;
}

bool epoch_admit_bare(struct link *link, const struct decoded *decoded)
{
    struct peer *peer = link->peer;
    struct numbering *numbering = peer->numbering;

    if (wire_is_greeting(decoded)) {
        /* Its sender may know nothing of this session. */
        if (numbering->on)
            epoch_sync(peer, SYNC_ASK);
        else if (decoded->headers.packet.type != TYPE_HANDSHAKE && epoch_is_wanted(link) &&
                 peer->session.heard_ever &&
                 (peer->has_sessions || !peer->session.handshake_received))
            handshake_repeat(peer);
        return !numbering->on;
    }
    if (link_is_lossy(link) && (numbering->deaf || (peer->heard_before && peer->has_sessions))) {
        peer->station->stats->dropped_packets++;
        epoch_sync(peer, SYNC_ASK);
        return false;
    }
    return true;
}

bool epoch_is_over(const struct peer *peer, const struct decoded *sync)
{
    const struct numbering *numbering = peer->numbering;
    const struct weft_packet *packet = &sync->headers.packet;

    if (!reconnect_timeout_ns(peer) || packet->own[OWN_EPOCH] > HIGHEST_EPOCH)
        return false;
    /* Its frames may have overtaken this, so the epoch may be agreed by now. */
    if (peer->session.bare_sent && (packet->flags & SYNC_DEAF) &&
        (!numbering->on || packet->own[OWN_EPOCH] == numbering->epoch))
        return true;
    /* For the same reason, only now may it turn out that we took packets of its last session. */
    if (numbering->on)
        return packet->own[OWN_EPOCH] > numbering->epoch ||
               (packet->own[OWN_EPOCH] == numbering->epoch && peer->way.connectionless &&
                peer->session.bare_received && (packet->flags & SYNC_NONE_BARE));
    /* Before an epoch is agreed, only packets with no frame can be of another session. */
    return peer->session.bare_received && ((packet->flags & SYNC_NONE_BARE) || peer->heard_before);
}

/* The peer has left another link, and is about to repeat its writes on this. */
static void fence(struct link *arrival)
{
    struct peer *peer = arrival->peer;

    for (struct link *link = peer->links; link; link = link->next) {
        if (link != arrival && (link->inbound || link_is_rail(arrival)) && !link->broken &&
            link_is_lossy(link) && !link_is_rail(link)) {
            link->public.abandoned = true;
            link_retire(link);
        }
    }
    if (link_rail(arrival) && link_rail(arrival)->state == RAIL_UP && arrival != peer->link)
        seek_rail(arrival, false);
    if (!peer->link && peer->state != PEER_CONNECTING) {
        peer->way.port = (uint8_t)port_index(link_port(arrival));
        peer->way.in_round = false;
    }
}

static void resume(struct link *link, const struct weft_packet *sync)
{
    struct peer *peer = link->peer;
    struct numbering *numbering = peer->numbering;
    bool relinked = numbering->awaits_sync || (sync->flags & SYNC_NEW_LINK);

    if (relinked && sync->own[OWN_BARE_SENT] != peer->session.bare_received) {
        weft_fail(WEFT_ERR_PEER_LOST, "a link broke with packets from before the handshake on it");
        peer_lose(peer, WEFT_ERR_PEER_LOST, 0);
        return;
    }
    kept_acknowledge(peer, (uint32_t)sync->own[OWN_RECEIVED]);
    if (sync->flags & SYNC_FENCE)
        fence(link);
    if ((sync->flags & SYNC_NEW_LINK) && peer->link && link_is_rail(peer->link) &&
        !link_is_rail(link) && !link->broken)
        seek_scout(peer, link_port(link));
    if (sync->flags & SYNC_PARK) {
        /* If we have parked too, it has not heard that, and will ask for nothing. */
        numbering->told_of_park = (uint32_t)sync->own[OWN_RECEIVED];
        peer->way.parked = true;
        link_retire(link);
        rails_halt(peer);
        if (sync->own[OWN_NEXT] != numbering->received)
            epoch_sync(peer, SYNC_ASK);
        return;
    }
    if (relinked || (sync->flags & SYNC_ASK) || numbering->ask_pause_ns)
        kept_rewind(peer);
    if (peer->link) {
        numbering->awaits_sync = false;
        note_resumed(peer);
    }
}

void epoch_receive(struct link *link, const struct decoded *sync)
{
    struct peer *peer = link->peer;
    const struct weft_packet *packet = &sync->headers.packet;
    uint64_t epoch = packet->own[OWN_EPOCH];

    if (epoch > HIGHEST_EPOCH || peer_is_lost(peer) || !epoch_prepare(peer))
        return;

    struct numbering *numbering = peer->numbering;

    if (!numbering->epoch)
        numbering->epoch = ++peer->station->epochs;
    if (epoch < numbering->epoch) {
        epoch_sync(peer, SYNC_ASK);
        return;
    }
    if ((packet->flags & SYNC_ASK) || epoch > numbering->epoch)
        epoch_sync(peer, 0);
    numbering->deaf |= (packet->flags & SYNC_NONE_BARE) != 0;
    if (numbering->on) {
        resume(link, packet);
        return;
    }
    numbering->epoch = epoch;
    if (epoch > peer->station->epochs)
        peer->station->epochs = epoch;
    begin_numbering(peer, link_port(peer->link ? peer->link : link));
}
