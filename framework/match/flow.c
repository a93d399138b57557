/* Holding senders back while too many of their messages wait here. */
#include "match.h"

/* Room past the limit for what Weft senders had on the way when they were told to stop. */
#define HEADROOM (96U << 20)
/* The same for announcements, of which each sender may make limits.operations. */
#define ANNOUNCEMENT_HEADROOM (176U << 20)

/* Turns are numbered, since two THROTTLE packets may overtake each other. */
static void take_turn(struct peer *peer)
{
    struct headers headers = {
        .packet = {.type = TYPE_THROTTLE, .own = {++sender_of(peer)->our_turn}}};

    matcher_of(peer)->throttled_peers += sender_of(peer)->our_turn % 2 ? 1 : SIZE_MAX;
    outbox_control(peer, &headers, NULL, 0);
}

void flow_consider(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);

    if (matcher->held_bytes <= matcher->station.context->settings.max_unexpected ||
        sender_of(peer)->our_turn % 2 || !peer_is_weft(peer))
        return;
    log_write(matcher->station.context->log, WEFT_LOG_INFO,
              "unexpected messages have passed memory.max_unexpected; %s will hold its own back",
              peer->who.name);
    take_turn(peer);
}

static void relent(struct matcher *matcher)
{
    weft_list_each (node, &matcher->station.active) {
        struct peer *peer = container_of(node, struct peer, active);

        if (sender_of(peer)->our_turn % 2)
            take_turn(peer);
    }
}

bool flow_refuses(const struct peer *peer, const struct decoded *decoded)
{
    const struct matcher *matcher = matcher_of(peer);
    uint64_t limit = matcher->station.context->settings.max_unexpected;

    if (matcher->held_bytes <= limit)
        return false;
    /* Until its handshake has come, which this packet may be in the way of, it may be Weft. */
    if (peer->session.handshake_received && !peer_is_weft(peer))
        return true;
    return matcher->held_bytes - limit >
           (decoded->headers.packet.type >= FIRST_PRIVATE_TYPE ? ANNOUNCEMENT_HEADROOM : HEADROOM);
}

void flow_relieve(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);

    if (matcher->held_bytes <= matcher->station.context->settings.max_unexpected / 2)
        relent(matcher);
}

void sender_disconnect(struct peer *peer)
{
    peer->takes_plain = false;
    if (sender_of(peer)->our_turn % 2)
        matcher_of(peer)->throttled_peers--;
    sender_of(peer)->our_turn = 0;
}
