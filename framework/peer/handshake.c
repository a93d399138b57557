/* The handshake: what the two sides have, and so which route table holds between them. */
#include "base/bytes.h"
#include "filter.h"
#include "rails.h"
#include <stdlib.h>

#define FEATURE_DELIVERY_COMPLETE (1U << 1)
#define FEATURE_WANTS_CONNID (1U << 3)
/* Either bit marks a libfabric endpoint that receives straight into the application's buffers. */
#define FEATURES_ZERO_COPY (1U << 2 | 1U << 7)

/* As in the roster, a module that a live swap has dropped counts too: it goes on serving. */
static uint64_t features_with(const struct peer *peer, uint32_t capabilities)
{
    const struct plan *plan = peer->station->plan;
    uint64_t features =
        FEATURE_DELIVERY_COMPLETE | (capabilities & WEFT_HW_RAW_ADDRESS ? FEATURE_WANTS_CONNID : 0);

    for (unsigned i = 0; i < plan->module_count; i++)
        features |= select_module_features(plan->modules[i]->loaded, capabilities);
    return features;
}

static uint32_t capabilities_towards(const struct peer *peer, const struct port *port)
{
    const struct session *session = &peer->session;
    uint32_t capabilities = port->device->public.capabilities;

    if (!session->handshake_received)
        return capabilities;
    /* Its feature bits are about its own choice of hardware, and say nothing of ours. */
    if (session->handshake_port != port_index(port))
        return capabilities & ~(uint32_t)TRANSFER_CAPABILITIES;
    /* Only a numbered session can ask for keys. */
    if (peer_has(peer, EXTENSION_OTHER_KEYS) && !peer_is_numbered(peer))
        return capabilities & ~(uint32_t)TRANSFER_CAPABILITIES;
    if (port->hardware->capabilities_with)
        capabilities &= port->hardware->capabilities_with(&port->device->public,
                                                          session->handshake.device_version);
    return capabilities;
}

static uint64_t v4_routes(const struct weft_config *config)
{
    uint64_t routes = 0;

    for (unsigned i = 0; i < config->route_count; i++)
        routes |= (uint64_t)!module_is_private(config->routes[i].module) << i;
    return routes;
}

static void negotiate(struct peer *peer)
{
    struct session *session = &peer->session;
    const struct plan *plan = peer->station->plan;
    uint8_t numbers[UINT8_MAX + 1];

    if (!peer->link)
        return;

    const struct port *port = link_port(peer->link);
    struct terms terms = {
        .peer_routes = UINT64_MAX,
        .hardware = port->device->listed,
        .capabilities = capabilities_towards(peer, port),
        .mtu = peer_is_numbered(peer) ? peer->numbering->mtu : hardware_mtu(peer->link),
    };

    session->greeted =
        session->handshake_received && (!peer_is_weft(peer) || session->roster) && !session->holds;
    terms.features = terms.peer_features = features_with(peer, terms.capabilities);
    for (unsigned i = 0; i <= UINT8_MAX; i++)
        numbers[i] = i < FIRST_ASSIGNED_TYPE || i >= FIRST_PRIVATE_TYPE ? (uint8_t)i : 0;
    if (session->greeted && peer_is_weft(peer) &&
        roster_check_hardware(session->roster, session->roster_size, port->device)) {
        peer_lose(peer, WEFT_ERR_UNSUPPORTED, 0);
        return;
    }
    if (session->greeted) {
        terms.peer_features = session->handshake.features;
        terms.peer_is_weft = peer_is_weft(peer);
        terms.peer_routes = peer_is_weft(peer) ? roster_compare(plan, session->roster,
                                                                session->roster_size, numbers)
                                               : v4_routes(plan->config);
    }

    const struct table *table = table_get(&peer->station->tables, plan, &terms, numbers);

    if (!table) {
        peer_lose(peer, WEFT_ERR_NO_MEMORY, 0);
        return;
    }
    session->table = table;
    peer->may_release = true;
    peer->plain_limit = 0;
    peer_schedule(peer);
}

static struct handshake own_handshake(const struct peer *peer)
{
    const struct weft_device *device = &peer_device(peer)->public;

    return (struct handshake){.features = features_with(peer, device->capabilities),
                              .extensions = OWN_EXTENSIONS |
                                            rails_extensions(link_port(peer->link)) |
                                            (reconnect_timeout_ns(peer) ? EXTENSION_SESSIONS : 0),
                              .weft = true,
                              .connid = peer->station->who.identity.connid,
                              .device_version = device->version};
}

/* A live swap may have brought features that the handshake did not have. */
static void send_roster(struct peer *peer)
{
    const struct plan *plan = peer->station->plan;
    uint64_t features = peer->link ? own_handshake(peer).features : 0;
    struct headers headers = {.packet = {.type = TYPE_ROSTER, .own = {plan->epoch, features}}};

    outbox_control(peer, &headers, plan->roster, plan->roster_size);
}

static void send_handshake(struct peer *peer)
{
    uint8_t packet[HANDSHAKE_SIZE];

    if (!peer->link || !peer->session.heard_ever || peer->session.handshake_sent)
        return;

    struct handshake handshake = own_handshake(peer);

    peer->session.handshake_sent = true;
    handshake_encode(&handshake, packet);
    outbox_send(peer, packet, sizeof(packet));
    if (peer_is_numbered(peer))
        send_roster(peer);
}

static void refuse(struct peer *peer, int status, const char *cause)
{
    peer_lose(peer, weft_fail(status, "%s", cause), 0);
}

static void keep_roster(struct peer *peer, uint32_t epoch, const uint8_t *roster, size_t size)
{
    struct session *session = &peer->session;
    uint8_t *copy = malloc(size + 1);

    if (!copy) {
        refuse(peer, WEFT_ERR_NO_MEMORY, "no memory for its list of modules");
        return;
    }
    copy_bytes(copy, roster, size);
    if (!roster_valid(copy, size)) {
        free(copy);
        refuse(peer, WEFT_ERR_PROTOCOL, "its list of modules is malformed");
        return;
    }
    free(session->roster);
    session->roster = copy;
    session->roster_size = (uint16_t)size;
    session->roster_epoch = epoch;
}

static void greet_self(struct peer *peer)
{
    struct session *session = &peer->session;
    const struct plan *plan = peer->station->plan;

    session->handshake = own_handshake(peer);
    session->handshake_port = (uint8_t)port_index(link_port(peer->link));
    session->handshake_sent = session->handshake_received = true;
    keep_roster(peer, plan->epoch, plan->roster, plan->roster_size);
}

/* What leaves before the greeting cannot be sent again. Without connections it leaves all the same,
 * as v4 has it, unless the peer may still be in an earlier session. */
static bool must_hold(const struct peer *peer)
{
    if (peer_is_self(peer))
        return false;
    if (port_needs_agreement(link_port(peer->link)))
        return true;
    if (port_can(link_port(peer->link), WEFT_HW_RAW_ADDRESS))
        return link_is_lossy(peer->link) && (peer->met_before || peer->station->has_forgotten);
    return epoch_is_wanted(peer->link);
}

void handshake_on_link(struct peer *peer)
{
    struct session *session = &peer->session;

    if (peer_is_self(peer))
        greet_self(peer);
    if (!peer_is_numbered(peer) && !session->handshake_received)
        session->holds |= must_hold(peer);
    if (!peer_is_numbered(peer) && peer->has_sessions && epoch_is_wanted(peer->link)) {
        session->holds = true;
        epoch_sync(peer, SYNC_ASK);
    }
    negotiate(peer);
    send_handshake(peer);
}

void handshake_renew(struct peer *peer)
{
    struct session *session = &peer->session;

    session->holds = session->parting;
    session->handshake_sent = false;
    send_handshake(peer);
    negotiate(peer);
}

void handshake_repeat(struct peer *peer)
{
    peer->session.handshake_sent = false;
    send_handshake(peer);
}

void handshake_on_first_packet(struct peer *peer)
{
    peer->session.heard_ever = true;
    if (peer->state == PEER_IDLE)
        peer_connect(peer);
    send_handshake(peer);
}

void handshake_request(struct peer *peer)
{
    peer_watch(peer);
    if (peer->link && !peer->session.sent_ever && !peer_is_numbered(peer))
        outbox_probe(peer->link, NULL);
}

void handshake_receive(struct link *link, const struct decoded *decoded)
{
    struct peer *peer = link->peer;
    struct session *session = &peer->session;
    const struct port *port = link_port(link);
    struct handshake handshake;

    if (session->greeted && !peer->has_sessions && link_is_lossy(link) &&
        port_can(port, WEFT_HW_RAW_ADDRESS)) {
        refuse(peer, WEFT_ERR_PEER_LOST,
               "it has forgotten this endpoint, and is too old to agree on a new start");
        return;
    }
    if (!handshake_decode(decoded->bytes, decoded->size, &handshake) ||
        (session->handshake_received && !peer->has_sessions)) {
        peer->station->stats->dropped_packets++;
        return;
    }
    if (!session->handshake_received || session->handshake_port == port_index(port))
        handshake.features |= session->handshake.features; /* of a roster that overtook it */
    session->handshake = handshake;
    session->handshake_port = (uint8_t)port_index(port);
    session->handshake_received = true;
    if (handshake.extensions & EXTENSION_SESSIONS)
        epoch_prepare(peer);

    bool agrees_first = !peer_is_numbered(peer) && peer->has_sessions && epoch_is_wanted(link);

    session->holds = agrees_first || session->parting;
    if (agrees_first)
        epoch_sync(peer, SYNC_ASK);
    if (!handshake.weft && (handshake.features & FEATURES_ZERO_COPY))
        refuse(peer, WEFT_ERR_UNSUPPORTED,
               "it is a libfabric endpoint with zero-copy receive, which Weft does not serve: run "
               "it with FI_EFA_USE_ZCPY_RX=0");
    else if (!handshake.weft && session->owes_msg_id)
        refuse(peer, WEFT_ERR_CANCELED,
               "a message to it was given up, and only a Weft peer can go on after that");
    outbox_release_deferred(peer);
    if (handshake.weft && !agrees_first && !peer_is_numbered(peer))
        send_roster(peer);
    negotiate(peer);
}

void roster_receive(struct peer *peer, const struct decoded *decoded)
{
    const struct weft_packet *packet = &decoded->headers.packet;
    uint32_t epoch = (uint32_t)packet->own[0];

    /* Modules stay loaded, so features are only ever gained. */
    peer->session.handshake.features |= packet->own[1];
    if (!peer->session.roster || (int32_t)(epoch - peer->session.roster_epoch) > 0)
        keep_roster(peer, epoch, packet->payload, packet->payload_length);
    negotiate(peer);
}

void handshake_replan(struct peer *peer)
{
    if (peer_is_weft(peer) && (peer->numbering->on || !peer->session.holds))
        send_roster(peer);
    negotiate(peer);
}
