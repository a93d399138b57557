/* Packets that are sent from a copy: the core's own, and those that bounced. */
#include "base/bytes.h"
#include "filter.h"

#define FIRST_BACKOFF_NS 50000U
#define LONGEST_BACKOFF_NS (100 * MILLISECOND_NS)
/* Of those that answer a packet, which a peer that never shakes hands could pile up. */
#define MAX_DEFERRED UINT16_MAX

struct letter {
    struct list node;
    struct weft_op *ticket;
    bool bounced; /* so it has its frame already, if it needs one */
    size_t length;
    uint8_t bytes[];
};

/* Returns as commit() does, or WEFT_ERR_AGAIN. */
static int transmit(struct link *link, const struct weft_hardware *hardware, const void *packet,
                    size_t length, struct weft_op *ticket)
{
    bool is_receipt = *(const uint8_t *)packet == TYPE_RECEIPT;

    link->public.hints = is_receipt && link->peer->station->has_thread ? WEFT_HINT_LAZY : 0;

    void *room = hardware->reserve(&link->public, length);

    if (!room)
        return WEFT_ERR_AGAIN;
    memcpy(room, packet, length);
    if (unlikely(link->peer->station->trace))
        peer_trace_packet(link->peer, link_port(link), true, packet, length, length);
    return hardware->commit(&link->public, length, ticket);
}

/* Sends a packet that is not one that bounced. */
static int transmit_new(struct peer *peer, const uint8_t *packet, size_t length,
                        struct weft_op *ticket)
{
    bool counts = sends_bare(peer) && packet[0] != TYPE_HANDSHAKE && packet[0] != TYPE_EMPTY_WRITE;

    if (counts && awaits_epoch(peer))
        return WEFT_ERR_AGAIN;

    int result = transmit(peer->link, peer->hardware, packet, length, ticket);

    peer->session.bare_sent += counts && result >= 0;
    return result;
}

static bool keep(struct peer *peer, struct list *list, const void *packet, size_t length,
                 struct weft_op *ticket)
{
    struct letter *letter = pool_get(&peer->station->pool, sizeof(*letter) + length);

    if (!letter) {
        peer_lose(peer, WEFT_ERR_NO_MEMORY, 0);
        return false;
    }
    letter->ticket = ticket;
    letter->bounced = false;
    letter->length = length;
    memcpy(letter->bytes, packet, length);
    list_append(list, &letter->node);
    if (list == &peer->backlog) {
        peer->station->backlog++;
        peer_owe(peer);
        peer->plain_limit = 0;
        peer_schedule(peer);
    }
    return true;
}

void outbox_send(struct peer *peer, const void *packet, size_t length)
{
    if (peer_is_lost(peer))
        return;
    peer->session.sent_ever = true;
    if (!peer->link || !list_empty(&peer->backlog) ||
        transmit_new(peer, packet, length, NULL) == WEFT_ERR_AGAIN)
        keep(peer, &peer->backlog, packet, length, NULL);
}

uint16_t outbox_identify(const struct peer *peer, const struct packet_type *type,
                         struct headers *headers)
{
    const struct link *link = peer->link ? peer->link : peer->trial;

    headers->field[WEFT_FIELD_CONNID] = peer->station->who.identity.connid;
    headers->raw_address = peer->station->who.raw;
    if (type_has(type, WEFT_FIELD_CONNID))
        return WIRE_CONNID;
    /* A connection says who it is from. */
    if (!link || !port_can(link_port(link), WEFT_HW_RAW_ADDRESS))
        return 0;
    if (type->declared->packet_class == WEFT_PACKET_REPLY)
        return type->declared->flags & WEFT_PACKET_CONNID_TAIL ? WIRE_CONNID : 0;
    return peer->session.handshake_received ? WIRE_CONNID : WIRE_RAW_ADDRESS;
}

static size_t encode(const struct peer *peer, struct headers *headers, uint8_t *packet)
{
    const struct packet_type *type = &peer->station->plan->types[headers->packet.type];

    headers->packet.flags |= outbox_identify(peer, type, headers);
    wire_encode(type, headers, packet);
    return wire_size(type, headers);
}

void outbox_control(struct peer *peer, struct headers *headers, const void *payload, size_t length)
{
    struct session *session = &peer->session;
    uint8_t packet[WEFT_MIN_MTU];
    size_t size = encode(peer, headers, packet);

    length = min_u64(length, sizeof(packet) - size);
    copy_bytes(packet + size, payload, length);
    if (headers->packet.type < FIRST_PRIVATE_TYPE || peer_is_weft(peer) || peer_is_numbered(peer))
        outbox_send(peer, packet, size + length);
    else if (session->handshake_received || peer_is_lost(peer))
        return;
    else if (headers->packet.type == TYPE_ABANDON) /* later messages would wait for it for ever */
        keep(peer, &peer->deferred, packet, size + length, NULL);
    else if (session->deferred_count < MAX_DEFERRED)
        session->deferred_count += keep(peer, &peer->deferred, packet, size + length, NULL);
}

int outbox_probe(struct link *link, struct weft_op *ticket)
{
    struct headers headers = {.packet.type = TYPE_EMPTY_WRITE};
    uint8_t packet[WIRE_MAX_HEADERS];
    size_t size = encode(link->peer, &headers, packet);

    if (ticket)
        return transmit(link, link_port(link)->hardware, packet, size, ticket);
    outbox_send(link->peer, packet, size);
    return WEFT_DONE;
}

int outbox_send_on(struct link *link, struct headers *headers)
{
    uint8_t packet[WIRE_MAX_HEADERS];
    size_t size = encode(link->peer, headers, packet);

    return transmit(link, link_port(link)->hardware, packet, size, NULL);
}

static struct letter *first_letter(const struct list *list)
{
    return list_first(list, struct letter, node);
}

static void discard(struct peer *peer, struct letter *letter)
{
    list_remove(&letter->node);
    pool_put(&peer->station->pool, letter);
}

/* Only a ticket that comes back ends the back-off, and injects and control packets have none. */
static void lend_ticket(struct peer *peer, struct letter *letter)
{
    if (letter && letter->bounced && !letter->ticket && peer->session.backoff_ns) {
        letter->ticket = probe_ticket(peer);
        peer->probe.out++;
    }
}

bool outbox_flush(struct peer *peer)
{
    lend_ticket(peer, first_letter(&peer->backlog));
    for (struct letter *letter; peer->link && (letter = first_letter(&peer->backlog));) {
        struct weft_op *ticket = letter->ticket;

        /* Breaking the link must not find the letter that is being sent. */
        list_remove(&letter->node);

        /* One that bounced has its frame, and has passed the filters. */
        int result = letter->bounced ? transmit(peer->link, bare_hardware(peer->link),
                                                letter->bytes, letter->length, ticket)
                                     : transmit_new(peer, letter->bytes, letter->length, ticket);

        if (result == WEFT_ERR_AGAIN) {
            list_append(peer->backlog.next, &letter->node);
            break;
        }
        peer->station->backlog--;
        peer->owed--;
        discard(peer, letter);
        if (ticket && result == WEFT_DONE)
            peer->station->above->transmitted(ticket, WEFT_OK, 0);
    }
    return list_empty(&peer->backlog);
}

void outbox_release_deferred(struct peer *peer)
{
    for (struct letter *letter; (letter = first_letter(&peer->deferred));) {
        if (peer_is_weft(peer))
            outbox_send(peer, letter->bytes, letter->length);
        discard(peer, letter);
    }
}

unsigned outbox_forget_ticket(struct peer *peer, struct weft_op *ticket)
{
    unsigned count = 0;

    weft_list_each (node, &peer->backlog) {
        struct letter *letter = container_of(node, struct letter, node);

        if (letter->ticket == ticket) {
            letter->ticket = NULL;
            count++;
        }
    }
    return count;
}

static void drop_first(struct peer *peer)
{
    struct letter *letter = first_letter(&peer->backlog);
    struct weft_op *ticket = letter->ticket;

    peer->station->backlog--;
    peer->owed--;
    discard(peer, letter);
    if (ticket)
        peer->station->above->transmitted(ticket, WEFT_ERR_PEER_LOST, 0);
}

void outbox_drop_bounced(struct peer *peer)
{
    for (struct letter *letter; (letter = first_letter(&peer->backlog)) && letter->bounced;)
        drop_first(peer);
}

void outbox_clear(struct peer *peer)
{
    for (struct letter *letter; (letter = first_letter(&peer->deferred));)
        discard(peer, letter);
    while (!list_empty(&peer->backlog))
        drop_first(peer);
}

static void back_off(struct peer *peer)
{
    struct session *session = &peer->session;
    uint64_t now_ns = peer_now_ns(peer);

    if (peer->due_ns)
        return; /* the rest of one burst */
    if ((uint32_t)(now_ns / MILLISECOND_NS - session->bounced_ms) >
        2 * LONGEST_BACKOFF_NS / MILLISECOND_NS)
        session->backoff_ns = 0;
    session->backoff_ns = session->backoff_ns ? min_u64(2 * session->backoff_ns, LONGEST_BACKOFF_NS)
                                              : FIRST_BACKOFF_NS;
    session->bounced_ms = (uint32_t)(now_ns / MILLISECOND_NS);
    /* Senders that bounced together should not all come back together. */
    peer->due_ns =
        now_ns + session->backoff_ns + peer->station->who.identity.connid % FIRST_BACKOFF_NS;
}

bool outbox_bounce(struct peer *peer, const void *packet, size_t length, struct weft_op *ticket)
{
    peer->station->stats->retries++;
    if (is_notice(packet, length)) {
        notice_repeat(peer, packet, length);
        return false;
    }
    if (peer_is_lost(peer) || !peer->link || !keep(peer, &peer->backlog, packet, length, ticket))
        return false;

    struct letter *letter = container_of(peer->backlog.prev, struct letter, node);

    letter->bounced = true;
    /* A full window may be waiting for this very packet. */
    if (peer_is_numbered(peer)) {
        list_remove(&letter->node);
        list_append(peer->backlog.next, &letter->node);
    }
    back_off(peer);
    return true;
}
