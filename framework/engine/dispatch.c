/* Where every packet comes in: it is checked, and given to its operation or to the core. */
#include "ep.h"
#include "match/plain.h"
#include "peer/filter.h"
#include "peer/rails.h"

static void receive_handshake(struct link *link, const struct decoded *decoded)
{
    handshake_receive(link, decoded);
    if (!link->peer->session.holds)
        flow_welcome(link->peer);
}

static void receive_sync(struct link *link, const struct decoded *decoded)
{
    struct peer *peer = link->peer;

    if (!peer_is_lost(peer) && epoch_is_over(peer, decoded))
        session_follow(peer);
    epoch_receive(link, decoded);
    sender_refresh(peer);
}

static void receive_written(struct link *link, const struct weft_packet *packet)
{
    weft_link_written(&link->public, (uint32_t)packet->own[0], packet->own[2],
                      packet->own[1]
                          ? weft_fail(WEFT_ERR_ACCESS, "its key, range or access right was refused")
                          : WEFT_OK);
}

static int dispatch(struct link *link, const struct decoded *decoded)
{
    struct peer *peer = link->peer;
    uint8_t packet_class = decoded->type->declared->packet_class;
    uint8_t number = decoded->headers.packet.type;

    if (packet_class == WEFT_PACKET_MESSAGE || packet_class == WEFT_PACKET_ATOMIC ||
        number == TYPE_ABANDON)
        return order_receive(peer, decoded);
    if (packet_class != WEFT_PACKET_REPLY)
        return receive_request(peer, decoded);

    if (number == TYPE_HANDSHAKE)
        receive_handshake(link, decoded);
    else if (number == TYPE_ROSTER)
        roster_receive(peer, decoded);
    else if (number == TYPE_REJECT)
        reject_receive(peer, decoded);
    else if (number == TYPE_THROTTLE)
        send_throttle(peer, (uint32_t)decoded->headers.packet.own[0]);
    else if (number == TYPE_CREDIT)
        flow_receive(peer, &decoded->headers.packet);
    else if (number == TYPE_WRITTEN)
        receive_written(link, &decoded->headers.packet);
    else if (number == TYPE_RAIL)
        rail_receive(peer, &decoded->headers.packet);
    else if (number == TYPE_KEYS)
        keys_receive(peer, &decoded->headers.packet);
    else if (number != TYPE_GOODBYE)
        receive_reply(peer, decoded);
    else if (parting_receive(peer, decoded))
        session_part(peer);
    return WEFT_OK;
}

static bool revives(struct peer *peer, const struct decoded *decoded)
{
    /* Lost before its handshake, it may have sessions, and be waiting to learn that we do. */
    bool starts = wire_is_greeting(decoded) && !peer->session.handshake_received;

    if ((decoded->headers.packet.type == TYPE_SYNC || starts) && reconnect_timeout_ns(peer)) {
        peer_revive(peer);
        return true;
    }
    peer->station->stats->dropped_packets++;
    if (!peer->session.told_of_drop && !wire_is_greeting(decoded)) {
        peer->session.told_of_drop = true;
        log_write(peer->station->context->log, WEFT_LOG_ERROR,
                  "%s still sends after it was lost, so its packets are dropped: insert it again "
                  "on both sides, or open a new endpoint",
                  peer->who.name);
    }
    return false;
}

static int receive_packet(struct link *link, const uint8_t *bytes, size_t size, bool framed)
{
    struct peer *peer = link->peer;
    struct weft_ep *ep = ep_of(peer);
    struct decoded decoded;
    const char *fault = wire_decode(ep->station.plan->types, bytes, size, size, &decoded);

    if (link->ended || (peer->state == PEER_FAILED && (fault || !revives(peer, &decoded))))
        return WEFT_OK;
    if (unlikely(ep->station.trace))
        peer_trace_packet(peer, link_port(link), false, bytes, size, size);
    if (fault && is_notice(bytes, size)) {
        notice_receive(link, bytes, size);
        return WEFT_OK;
    }
    if (fault && is_envelope(bytes, size) && !filters_are_agreed(peer)) {
        envelope_disagree(link, bytes, size);
        return WEFT_OK;
    }
    if (fault) {
        ep->station.stats->dropped_packets++;
        log_write(ep->station.context->log, WEFT_LOG_NOTICE,
                  "dropped a packet from %s: type %u, %zu bytes, %s", peer->who.name,
                  size ? bytes[0] : 0, size, fault);
        return WEFT_OK;
    }
    if (!framed && decoded.headers.packet.type == TYPE_SYNC) {
        receive_sync(link, &decoded);
        return WEFT_OK;
    }
    if (decoded.headers.packet.type == TYPE_PING) {
        ping_receive(link, &decoded.headers.packet);
        return WEFT_OK;
    }
    if (!framed && !epoch_admit_bare(link, &decoded))
        return WEFT_OK;
    if (!peer->has_sessions && link_is_lossy(link) &&
        port_can(link_port(link), WEFT_HW_RAW_ADDRESS) && !peer_is_lost(peer) &&
        order_starts_over(peer, &decoded))
        session_follow(peer);
    if (!peer->session.heard_ever) {
        handshake_on_first_packet(peer);
        sender_refresh(peer);
    }

    int status = dispatch(link, &decoded);

    if (status == WEFT_OK && !framed && link_is_lossy(link) && !wire_is_greeting(&decoded) &&
        !link->ended)
        peer->session.bare_received++;
    if (status == WEFT_OK && wire_on_arrival(&decoded))
        send_receipt(peer, (uint32_t)decoded.headers.field[WEFT_FIELD_SENDER_OP],
                     (uint32_t)decoded.headers.field[WEFT_FIELD_MSG_ID]);
    /* A refused packet is offered again and again, which says nothing about its sender. */
    peer->heard |= status == WEFT_OK;
    return status;
}

static int receive_framed(struct link *link, const uint8_t *packet, size_t size)
{
    int status = plain_receive(link, packet, size);

    return likely(status != NOT_PLAIN) ? status : receive_packet(link, packet, size, true);
}

static __attribute__((noinline)) int receive_other(struct link *link, const uint8_t *bytes,
                                                   size_t size)
{
    return wire_is_frame(bytes, size) ? frame_take(link, bytes, size, receive_framed)
                                      : receive_packet(link, bytes, size, false);
}

int dispatch_packet(struct link *link, const uint8_t *packet, size_t length)
{
    int status = plain_receive(link, packet, length);

    return status != NOT_PLAIN ? status : receive_other(link, packet, length);
}

int weft_link_receive(struct weft_link *public, const void *packet, size_t length)
{
    struct link *link = (struct link *)public;

    if (unlikely(link_port(link)->filtering))
        return filter_receive(link, packet, length);

    int status = plain_receive(link, packet, length);

    return likely(status != NOT_PLAIN) ? status : receive_other(link, packet, length);
}
