/* Making connections, and admitting only holders of the address.
 *
 *     caller                                         callee
 *     knock: its name, MTU and a proof       -->     in the manager's request
 *     in the manager's reply                 <--     answer: a challenge, MTU and a proof
 *     the kit's introduction: its address    -->     the first packet
 *
 * Proofs are keyed by the callee's secret, so a stranger never gets a queue pair. When two
 * endpoints call each other at once, the call of the lower name is kept. */
#include "knock.h"
#include "verbs.h"
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#define RESOLVE_MS 2000
#define LONGEST_PAUSE_NS (500 * MILLISECOND)
/* The manager gives up on silence after about 80 s. It waits many times longer once the far kernel
 * has said that the process is busy. */
#define SILENCE_NS (180000 * MILLISECOND)
#define MAX_READS 16
#define EVENT_BATCH 64

/* InfiniBand's reasons for a rejection. */
enum {
    REJECTED_TIMEOUT = 4,
    REJECTED_NO_LISTENER = 8,
    REJECTED_STALE = 10,
    REJECTED_BY_CONSUMER = 28,
};

/* A manager's event, copied, since its id cannot be destroyed until the event is given back. */
struct news {
    struct rdma_cm_event event;
    union {
        struct knock knock;
        struct answer answer;
        uint8_t refusal;
    };
};

static struct rdma_conn_param parameters(const struct connection *connection, const void *message,
                                         uint8_t size)
{
    const struct ibv_device_attr *limits = &connection->port->device->limits;

    return (struct rdma_conn_param){
        .private_data = message,
        .private_data_len = size,
        .responder_resources = MIN(MAX_READS, limits->max_qp_rd_atom),
        .initiator_depth = MIN(MAX_READS, limits->max_qp_init_rd_atom),
        .srq = 1,
        .qp_num = connection->qp->qp_num,
    };
}

static void agree_on_mtu(struct connection *connection, uint64_t theirs)
{
    connection->mtu =
        (uint32_t)MAX(MIN(le64toh(theirs), connection->port->core->device->mtu), WEFT_MIN_MTU);
}

static void come_up(struct connection *connection)
{
    connection->state = UP;
    connection->introduced = true;
    connection->link->mtu = connection->mtu;
    connection->port->core->counters[COUNT_CONNECTIONS]++;
}

/* ---- The caller ---- */

static int call(struct connection *connection)
{
    struct port *port = connection->port;
    const struct device *device = port->device;
    uint8_t traffic_class = device->traffic_class;
    union ip here = device->outlet.ip, there;

    if (!locator_decode(connection->link->locator, connection->link->locator_length, &there) ||
        there.any.sa_family != here.any.sa_family)
        return weft_fail(WEFT_ERR_UNREACHABLE,
                         "the peer's device has no IPv%d address, as ours has",
                         here.any.sa_family == AF_INET ? 4 : 6);
    if (!device_is_active(device))
        return weft_fail(WEFT_ERR_LINK_DOWN, "port %u of %s is down", device->outlet.port_number,
                         ibv_get_device_name(device->verbs->device));
    if (rdma_create_id(port->manager, &connection->id, connection, RDMA_PS_TCP) != 0)
        return verbs_failed("rdma_create_id");
    if (traffic_class && rdma_set_option(connection->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
                                         &traffic_class, sizeof(traffic_class)) != 0)
        return verbs_failed("setting hw_verbs.traffic_class");
    if (rdma_resolve_addr(connection->id, &here.any, &there.any, RESOLVE_MS) != 0)
        return weft_fail(WEFT_ERR_LINK_DOWN, "cannot look the peer up: %s", strerror(errno));
    connection->state = CALLING;
    connection->resolving = true;
    port->resolving++;
    return WEFT_POSTED;
}

static void pause_over(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, timer);
    int status = call(connection);

    if (status < 0)
        connection_break(connection, status, 0);
}

static int call_later(struct connection *connection)
{
    connection_reset(connection);
    connection->state = PAUSED;
    connection->pause_ns = MIN(2 * connection->pause_ns + 10 * MILLISECOND, LONGEST_PAUSE_NS);
    connection->timer.expired = pause_over;
    timer_set_in(&connection->timer, connection->pause_ns);
    return WEFT_OK;
}

static bool is_self(const struct port *port, const uint8_t name[16])
{
    return memcmp(name, port->core->identity->name, 16) == 0;
}

int link_connect(struct weft_link *link)
{
    struct port *port = link->port->state;
    struct connection *connection = link->state;

    if (connection)
        return connection->state == UP ? WEFT_DONE : WEFT_POSTED;
    connection = connection_named(port, link->identity->name);

    const bool peer_is_calling =
        connection && !connection->link && !is_self(port, link->identity->name);

    if (!peer_is_calling && !(connection = connection_open(port, link->identity->name)))
        return WEFT_ERR_NO_MEMORY;
    connection->link = link;
    link->state = connection;
    return peer_is_calling ? WEFT_POSTED : call(connection);
}

static int knock(struct connection *connection)
{
    struct port *port = connection->port;
    struct knock knock = {KNOCK_MAGIC, .mtu = htole64(port->core->device->mtu)};
    int status = connection_create_qp(connection);

    if (status == WEFT_ERR_SYSTEM && weft_port_shed(port->core))
        return call_later(connection);
    if (status != WEFT_OK)
        return status;
    if (getrandom(&knock.nonce, sizeof(knock.nonce), GRND_NONBLOCK) < 0)
        return verbs_failed("getrandom");
    memcpy(knock.name, port->core->identity->name, sizeof(knock.name));
    knock.proof = connection->knock_proof = PROOF(&knock, connection->link->identity);
    connection->called_ns = events_now_ns(&port->events);
    connection->resolving = false;
    port->resolving--;

    struct rdma_conn_param request = parameters(connection, &knock, sizeof(knock));

    return rdma_connect(connection->id, &request) == 0 ? WEFT_OK : verbs_failed("rdma_connect");
}

static int hear_answer(struct connection *connection, const struct answer *answer)
{
    struct weft_link *link = connection->link;
    struct greeting *greeting = &connection->greeting;

    if (answer->knock_proof != connection->knock_proof ||
        answer->proof != PROOF(answer, link->identity))
        return weft_fail(WEFT_ERR_PEER_DEAD, "another program listens at its address");
    greeting->challenge = answer->challenge;
    agree_on_mtu(connection, answer->mtu);
    if (!introduction_write(greeting, link->identity, link->port->address))
        return verbs_failed("getrandom");
    /* These fail if the callee has hung up since it answered. */
    if (connection_join(connection) != WEFT_OK || rdma_establish(connection->id) != 0)
        return connection->pause_ns < LONGEST_PAUSE_NS ? call_later(connection)
                                                       : WEFT_ERR_LINK_DOWN;
    if (!send_bytes(connection, &greeting->introduction, sizeof(greeting->introduction)))
        return call_later(connection);
    if (connection->state == CALLING) {
        come_up(connection);
        weft_link_ready(link);
    }
    return WEFT_OK;
}

static int hear_rejection(struct connection *connection, int reason, uint8_t refusal)
{
    if (reason == REJECTED_NO_LISTENER)
        return weft_fail(WEFT_ERR_PEER_DEAD, "nothing listens at its address");
    if (reason == REJECTED_STALE || reason == REJECTED_TIMEOUT ||
        (reason == REJECTED_BY_CONSUMER && refusal == LATER))
        return call_later(connection);
    if (reason != REJECTED_BY_CONSUMER)
        return weft_fail(WEFT_ERR_LINK_DOWN, "its host rejected the connection, for reason %d",
                         reason);
    if (refusal == SHORT)
        return weft_fail(WEFT_ERR_LINK_DOWN, "its device cannot make another connection");
    return weft_fail(WEFT_ERR_PEER_DEAD, "another endpoint listens at its address");
}

static int go_on_calling(struct connection *connection, const struct news *news)
{
    char ip[INET6_ADDRSTRLEN];
    union ip there;

    switch (news->event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(connection->id, RESOLVE_MS) == 0)
            return WEFT_OK;
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return knock(connection);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        return hear_answer(connection, &news->answer);
    case RDMA_CM_EVENT_REJECTED:
        return hear_rejection(connection, news->event.status, news->refusal);
    case RDMA_CM_EVENT_UNREACHABLE:
        if (events_now_ns(&connection->port->events) - connection->called_ns > SILENCE_NS)
            return call_later(connection);
        break;
    default:
        break;
    }
    locator_decode(connection->link->locator, connection->link->locator_length, &there);
    return weft_fail(WEFT_ERR_LINK_DOWN, "no way leads to %s (%s); try ping and rping",
                     ip_text(&there, ip), rdma_event_str(news->event.event));
}

/* ---- The callee ---- */

static void refuse(struct rdma_cm_id *id, uint8_t refusal)
{
    rdma_reject(id, &refusal, sizeof(refusal));
}

static int answer(struct connection *connection, const struct news *news)
{
    const struct weft_port *core = connection->port->core;
    struct answer answer = {.knock_proof = news->knock.proof, .mtu = htole64(core->device->mtu)};
    int status = connection_create_qp(connection);

    if (status != WEFT_OK || (status = connection_join(connection)) != WEFT_OK)
        return status;
    if (!challenge_write(&connection->greeting, core->identity))
        return verbs_failed("getrandom");
    agree_on_mtu(connection, news->knock.mtu);
    answer.challenge = connection->greeting.challenge;
    answer.proof = PROOF(&answer, core->identity);

    struct rdma_conn_param reply = parameters(connection, &answer, sizeof(answer));

    reply.initiator_depth = MIN(reply.initiator_depth, news->event.param.conn.initiator_depth);
    reply.responder_resources =
        MIN(reply.responder_resources, news->event.param.conn.responder_resources);
    return rdma_accept(connection->id, &reply) == 0 ? WEFT_OK : verbs_failed("rdma_accept");
}

/* The caller has gone, or could not be answered. If the core wants this peer, we call instead. */
static void lose_caller(struct connection *connection)
{
    if (connection->link)
        call_later(connection);
    else
        connection_close(connection);
}

/* The connection that takes the call, or NULL if it is refused. */
static struct connection *admit(struct port *port, const struct knock *knock, uint8_t *refusal)
{
    const struct weft_identity *own = port->core->identity;
    struct connection *ours = connection_named(port, knock->name);

    if (memcmp(knock->magic, KNOCK_MAGIC, sizeof(knock->magic)) != 0 ||
        knock->proof != PROOF(knock, own)) {
        weft_port_drop(port->core);
        *refusal = STRANGER;
        return NULL;
    }
    *refusal = LATER;
    if (!ours || ours->state > CALLING || is_self(port, knock->name))
        return connection_open(port, knock->name);
    if (ours->state == CALLING && memcmp(own->name, knock->name, sizeof(own->name)) < 0)
        return NULL;
    connection_reset(ours);
    return ours;
}

static void hear_knock(struct port *port, const struct news *news)
{
    struct rdma_cm_id *id = news->event.id;
    uint8_t refusal;
    struct connection *connection = admit(port, &news->knock, &refusal);

    if (!connection) {
        refuse(id, refusal);
        rdma_destroy_id(id);
        return;
    }
    id->context = connection;
    connection->id = id;
    connection->state = ANSWERED;

    int status = answer(connection, news);

    if (status == WEFT_OK)
        return;
    weft_log(port->core->device->module, WEFT_LOG_INFO, "cannot answer a call: %s",
             weft_last_error());
    refuse(id, status == WEFT_ERR_SYSTEM && weft_port_shed(port->core) ? LATER : SHORT);
    lose_caller(connection);
}

/* Returns false if the link keeps the connection that it has. */
static bool take_link(struct connection *connection, struct weft_link *link)
{
    struct connection *other = link->state;

    if (other && other != connection && is_self(connection->port, link->identity->name)) {
        if (other->far_end)
            return false;
        other->far_end = connection;
    } else if (other && other->state >= UP) {
        weft_fail(WEFT_ERR_LINK_DOWN, "the peer has given this connection up");
        connection_break(other, WEFT_ERR_LINK_DOWN, 0);
        return false;
    } else {
        if (other && other != connection)
            connection_close(other);
        link->state = connection;
    }
    connection->link = link;
    return true;
}

void call_hear_introduction(struct connection *connection, const void *bytes, size_t length)
{
    struct weft_port *core = connection->port->core;
    struct introduction *introduction = &connection->greeting.introduction;
    struct weft_link *link = NULL;
    struct weft_address address;

    memcpy(introduction, bytes, sizeof(*introduction));
    if (length == sizeof(*introduction) &&
        introduction_read(&connection->greeting, core->identity, &address))
        link = weft_port_link(core, address.bytes, address.length);
    else
        weft_port_drop(core);
    if (!link || (connection->link && connection->link != link) || !take_link(connection, link)) {
        weft_fail(WEFT_ERR_LINK_DOWN, "its call was not let in");
        connection_break(connection, WEFT_ERR_LINK_DOWN, 0);
        return;
    }
    come_up(connection);
    weft_link_ready(link);
}

/* ---- The manager's events ---- */

/* Whether the peer is dead shows when the core connects again. */
static void hear_end(struct connection *connection, const struct rdma_cm_event *event)
{
    port_drain(connection->port); /* its last packets, and the reason if it refused a key */
    if (connection->state == ANSWERED) {
        lose_caller(connection);
        return;
    }
    if (event->event == RDMA_CM_EVENT_DISCONNECTED)
        weft_fail(WEFT_ERR_LINK_DOWN, "the peer hung up");
    else
        weft_fail(WEFT_ERR_LINK_DOWN, "the connection ended with %s", rdma_event_str(event->event));
    connection_break(connection, WEFT_ERR_LINK_DOWN, event->status);
}

static void hear(struct port *port, const struct news *news)
{
    const enum rdma_cm_event_type type = news->event.event;
    struct connection *connection = news->event.id->context;
    int status;

    if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
        hear_knock(port, news);
    else if (!connection || type == RDMA_CM_EVENT_ESTABLISHED)
        return; /* the device's events speak for the listener, and the introduction for a caller */
    else if (connection->state != CALLING)
        hear_end(connection, &news->event);
    else if ((status = go_on_calling(connection, news)) < 0)
        connection_break(connection, status, news->event.status);
}

void calls_hear_events(struct port *port)
{
    struct rdma_cm_event *event;

    for (int i = 0; i < EVENT_BATCH && rdma_get_cm_event(port->manager, &event) == 0; i++) {
        const struct rdma_conn_param *with = &event->param.conn;
        struct news news = {.event = *event, .answer = {{{0}}}};

        if (with->private_data)
            memcpy(&news.answer, with->private_data,
                   MIN(with->private_data_len, sizeof(news.answer)));
        rdma_ack_cm_event(event);
        hear(port, &news);
    }
}
