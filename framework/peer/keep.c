/* Numbering outgoing packets, and keeping them until they are acknowledged. */
#include "base/bytes.h"
#include "rails.h"

/* A shorter packet is copied, which costs less than tying up the hardware's room. */
#define SMALLEST_RETAINED 2048

struct kept {
    struct own_ticket own;
    struct list node, lent;
    struct peer *peer;
    struct weft_op *ticket; /* its operation's, until that need not wait for it any more */
    int status;             /* for that ticket */
    uint32_t number;
    bool left; /* hardware has transmitted it, or its operation has stopped waiting for that */
    bool done; /* it is acknowledged, or its session is over */
    const uint8_t *payload; /* its last bytes, until they have been copied */
    size_t payload_length, length;
    struct port *holder; /* if its hardware retains the packet: then `payload` is all of it */
    void *retained;
    uint8_t bytes[];
};

const struct numbering no_numbering = {
    .kept = {(struct list *)&no_numbering.kept, (struct list *)&no_numbering.kept},
    .lent = {(struct list *)&no_numbering.lent, (struct list *)&no_numbering.lent}};

void numbering_init(struct numbering *numbering)
{
    *numbering = (struct numbering){0};
    list_init(&numbering->kept);
    list_init(&numbering->lent);
    list_init(&numbering->assemblies);
}

static struct kept *following(const struct kept *kept)
{
    return kept->node.next == &kept->peer->numbering->kept
               ? NULL
               : container_of(kept->node.next, struct kept, node);
}

static void write_frame(struct numbering *numbering, uint8_t *to, uint16_t flags, uint32_t number)
{
    store32(to, wire_base_header(TYPE_FRAME, flags));
    store32(to + FRAME_NUMBER, number);
    store32(to + FRAME_RECEIVED, numbering->received);
    store32(to + FRAME_EPOCH, (uint32_t)numbering->epoch);
    numbering->unacknowledged_cost = 0;
    numbering->owes_ack = false;
}

static void copy_payload(struct kept *kept)
{
    copy_bytes(kept->bytes + kept->length - kept->payload_length, kept->payload,
               kept->payload_length);
    kept->payload_length = 0;
    list_remove(&kept->lent);
}

/* Frees the packet and returns the operation's ticket, as far as either is due. */
static void settle(struct kept *kept)
{
    struct peer *peer = kept->peer;
    struct weft_op *ticket = kept->ticket;
    int status = kept->status;

    if (kept->own.out || !(kept->left || kept->done))
        return;
    if (kept->done) {
        list_remove(&kept->node);
        list_remove(&kept->lent);
        pool_put(&peer->station->pool, kept);
    } else if (kept->payload_length) {
        /* In a stream, the acknowledgement mostly comes before the next progress has to copy. */
        list_move(&peer->numbering->lent, &kept->lent);
        peer_schedule(peer);
        return;
    } else {
        kept->ticket = NULL;
    }
    if (ticket)
        peer->station->above->transmitted(ticket, status, 0);
}

static void finish(struct kept *kept)
{
    struct numbering *numbering = kept->peer->numbering;

    if (numbering->unsent == kept) {
        numbering->unsent = following(kept);
        numbering->unsent_offset = 0;
    }
    numbering->kept_bytes -= kept->length;
    if (kept->holder)
        kept->holder->hardware->release(&kept->holder->public, kept->retained);
    kept->done = true;
    list_move(&kept->peer->station->unreturned, &kept->node);
    settle(kept);
}

void kept_returned(struct weft_op *ticket, int status)
{
    struct kept *kept = (struct kept *)ticket;
    struct peer *peer = kept->peer;

    kept->own.out--;
    if (!status)
        peer->session.backoff_ns = 0;
    kept->left |= !status && kept != peer->numbering->unsent;
    if (status && status != WEFT_ERR_PEER_LOST && !kept->done && peer->link)
        link_break(peer->link, status, 0);
    settle(kept);
}

void kept_acknowledge(struct peer *peer, uint32_t received)
{
    struct numbering *numbering = peer->numbering;
    struct kept *kept;

    while ((kept = list_first(&numbering->kept, struct kept, node)) &&
           received - kept->number - 1 < numbering->next - kept->number) {
        numbering->ask_at_ns = numbering->ask_pause_ns = 0;
        finish(kept);
    }
}

/* ---- Packets on their first way out ---- */

/* Makes sure that the next packet can be kept. */
static bool has_room(struct peer *peer, size_t length)
{
    struct numbering *numbering = peer->numbering;
    const struct kept *oldest = list_first(&numbering->kept, struct kept, node);
    struct pool *pool = &peer->station->pool;

    if (numbering->awaits_sync || numbering->unsent || numbering->kept_bytes >= WINDOW_BYTES ||
        (oldest && numbering->next - oldest->number >= WINDOW_PACKETS))
        return false;
    pool_put(pool, numbering->spare);
    numbering->spare = pool_get(pool, sizeof(struct kept) + length);
    return numbering->spare;
}

static struct kept *keep(struct peer *peer, size_t length, struct weft_op *ticket)
{
    struct numbering *numbering = peer->numbering;
    struct kept *kept = numbering->spare;

    numbering->spare = NULL;
    kept->own = (struct own_ticket){.kind = TICKET_KEPT};
    kept->peer = peer;
    kept->ticket = ticket;
    kept->status = WEFT_OK;
    kept->number = numbering->next++;
    kept->left = kept->done = false;
    kept->payload_length = 0;
    kept->length = length;
    kept->holder = NULL;
    list_init(&kept->lent);
    list_append(&numbering->kept, &kept->node);
    numbering->kept_bytes += length;
    numbering->in_use = true;
    peer_watch(peer);
    return kept;
}

static struct weft_op *ticket_for(struct kept *kept)
{
    return kept->ticket ? (struct weft_op *)kept : NULL;
}

/* Notes what the hardware made of the packet. A failure is mended as any other loss is. */
static void note_result(struct link *link, struct kept *kept, int result)
{
    if (result < 0)
        link_break(link, result, 0);
    kept->own.out += result == WEFT_POSTED && kept->ticket;
    kept->left |= result == WEFT_DONE && !link->broken;
}

/* What commit() returns. A ticket goes back only on a later call, so this never returns one. */
static int outcome(struct kept *kept)
{
    if (kept->payload_length)
        settle(kept);
    else if (kept->left)
        kept->ticket = NULL;
    return kept->ticket ? WEFT_POSTED : WEFT_DONE;
}

static bool fits(const struct link *link, size_t length)
{
    return FRAME_SIZE + length <= hardware_mtu(link);
}

static bool send_unsent(struct peer *peer);

/* The link for a packet of this length, or NULL if it has to wait. */
static struct link *carrier_for(struct link *link, size_t length)
{
    if (likely(!(link->public.hints & HINT_SPREAD)))
        return link;
    link->public.hints &= ~HINT_SPREAD;
    rails_want(link->peer);
    return load_carrier(link, FRAME_SIZE + length);
}

static void *reserve_on(struct link *link, size_t length)
{
    struct numbering *numbering = link->peer->numbering;

    numbering->carrier = link;
    if (unlikely(!fits(link, length))) {
        numbering->room = NULL;
        return numbering->spare->bytes;
    }
    numbering->room = link_port(link)->hardware->reserve(&link->public, FRAME_SIZE + length);
    return numbering->room ? numbering->room + FRAME_SIZE : NULL;
}

static int sent_on(struct link *link, struct kept *kept, int result)
{
    bool is_spread = rails_of(link->peer) && link_is_rail(link);

    note_result(link, kept, result);
    if (unlikely(is_spread))
        load_carried(link, kept->length);
    return outcome(kept);
}

static void *numbered_reserve(struct weft_link *public, size_t length)
{
    struct link *link = (struct link *)public;

    if (!has_room(link->peer, length) || !(link = carrier_for(link, length)))
        return NULL;
    return reserve_on(link, length);
}

static void keep_bytes(struct kept *kept, struct port *port, const uint8_t *room)
{
    if (kept->length >= SMALLEST_RETAINED && port->hardware->retain &&
        (kept->retained = port->hardware->retain(&port->public))) {
        kept->holder = port;
        kept->payload = room;
    } else {
        copy_bytes(kept->bytes, room, kept->length);
    }
}

static int numbered_commit(struct weft_link *public, size_t length, struct weft_op *ticket)
{
    struct numbering *numbering = ((struct link *)public)->peer->numbering;
    struct link *link = numbering->carrier;
    struct kept *kept = keep(link->peer, length, ticket);

    if (unlikely(!numbering->room)) {
        numbering->unsent = kept;
        peer_schedule(link->peer);
        if (!ticket)
            send_unsent(link->peer);
        return ticket ? WEFT_POSTED : WEFT_DONE;
    }
    keep_bytes(kept, link_port(link), numbering->room + FRAME_SIZE);
    write_frame(numbering, numbering->room, 0, kept->number);
    return sent_on(
        link, kept,
        link_port(link)->hardware->commit(&link->public, FRAME_SIZE + length, ticket_for(kept)));
}

static int numbered_gather(struct weft_link *public, const void *header, size_t header_length,
                           const void *payload, size_t payload_length, struct weft_op *ticket)
{
    struct link *link = (struct link *)public;
    struct numbering *numbering = link->peer->numbering;
    size_t length = header_length + payload_length;
    uint8_t framed[FRAME_SIZE + WIRE_MAX_HEADERS];

    if (!has_room(link->peer, length) || !(link = carrier_for(link, length)))
        return WEFT_ERR_AGAIN;

    const struct weft_hardware *hardware = link_port(link)->hardware;

    /* The payload is not registered with a rail's device. */
    if (!hardware->send_gather || !fits(link, length) ||
        (link_is_rail(link) && port_can(link_port(link), WEFT_HW_GATHERS_REGISTERED))) {
        uint8_t *room = reserve_on(link, length);

        if (!room)
            return WEFT_ERR_AGAIN;
        memcpy(room, header, header_length);
        copy_bytes(room + header_length, payload, payload_length);
        return numbered_commit(public, length, ticket);
    }

    bool owed_ack = numbering->owes_ack || numbering->unacknowledged_cost;

    write_frame(numbering, framed, 0, numbering->next);
    memcpy(framed + FRAME_SIZE, header, header_length);

    int result = hardware->send_gather(&link->public, framed, FRAME_SIZE + header_length, payload,
                                       payload_length, (struct weft_op *)numbering->spare);

    if (result == WEFT_ERR_AGAIN) {
        numbering->owes_ack = owed_ack;
        return result;
    }

    struct kept *kept = keep(link->peer, length, ticket);

    memcpy(kept->bytes, header, header_length);
    kept->payload = payload;
    kept->payload_length = payload_length;
    return sent_on(link, kept, result);
}

static int numbered_transfer(struct weft_link *public, const struct weft_transfer *transfer,
                             struct weft_op *ticket)
{
    struct link *link = (struct link *)public;

    /* The peer's SYNC also says that nothing more will land from the old link. */
    if (link->peer->numbering->awaits_sync)
        return WEFT_ERR_AGAIN;
    link->peer->numbering->in_use = true;
    return stripe_transfer(link, transfer, ticket);
}

const struct weft_hardware numbered_hardware = {.reserve = numbered_reserve,
                                                .commit = numbered_commit,
                                                .send_gather = numbered_gather,
                                                .transfer = numbered_transfer};

/* ---- Sending from the copy ---- */

void kept_rewind(struct peer *peer)
{
    struct numbering *numbering = peer->numbering;

    numbering->unsent = list_first(&numbering->kept, struct kept, node);
    numbering->unsent_offset = 0;
    for (struct kept *kept = numbering->unsent; kept; kept = following(kept))
        peer->station->stats->replayed_packets++;
    peer_watch(peer);
    peer_schedule(peer);
}

/* Sends the first unsent packet, or its next piece. */
static bool send_next(struct link *link, struct numbering *numbering)
{
    const struct port *port = link_port(link);
    struct kept *kept = numbering->unsent;
    bool whole = fits(link, kept->length);
    size_t header = whole ? FRAME_SIZE : PIECE_SIZE;
    size_t offset = whole ? 0 : numbering->unsent_offset;
    size_t most = (hardware_mtu(link) - PIECE_SIZE) / PIECE_UNIT * PIECE_UNIT;
    size_t length = whole ? kept->length : min_u64(kept->length - offset, most);
    bool last = offset + length == kept->length;

    link->public.hints = !last || following(kept) ? WEFT_HINT_MORE : 0;

    uint8_t *room = port->hardware->reserve(&link->public, header + length);

    if (!room)
        return false;
    if (kept->payload_length)
        copy_payload(kept);
    write_frame(numbering, room, whole ? 0 : FRAME_PIECE, kept->number);
    if (!whole) {
        store32(room + PIECE_OFFSET, (uint32_t)offset);
        store32(room + PIECE_TOTAL, (uint32_t)kept->length);
    }
    copy_bytes(room + header, (kept->holder ? kept->payload : kept->bytes) + offset, length);
    numbering->unsent = last ? following(kept) : kept;
    numbering->unsent_offset = last ? 0 : offset + length;

    int result =
        port->hardware->commit(&link->public, header + length, last ? ticket_for(kept) : NULL);

    if (last) {
        note_result(link, kept, result);
        settle(kept);
    } else if (result < 0) {
        link_break(link, result, 0);
    }
    return true;
}

static bool send_unsent(struct peer *peer)
{
    struct numbering *numbering = peer->numbering;

    while (numbering->unsent && peer->link && !numbering->awaits_sync) {
        if (!send_next(peer->link, numbering))
            return false;
    }
    return true;
}

static bool send_ack(struct link *link)
{
    const struct weft_hardware *hardware = link_port(link)->hardware;

    link->public.hints = 0;

    uint8_t *room = hardware->reserve(&link->public, FRAME_SIZE);

    if (!room)
        return false;
    write_frame(link->peer->numbering, room, 0, 0);
    hardware->commit(&link->public, FRAME_SIZE, NULL);
    return true;
}

bool kept_flush(struct peer *peer)
{
    struct numbering *numbering = peer->numbering;

    for (struct kept *kept; (kept = list_first(&numbering->lent, struct kept, lent));) {
        copy_payload(kept);
        settle(kept);
    }

    bool sent = send_unsent(peer);

    return (!numbering->owes_ack || !peer->link || send_ack(peer->link)) && sent;
}

void kept_let_go(struct peer *peer)
{
    weft_list_each (node, &peer->numbering->kept) {
        struct kept *kept = container_of(node, struct kept, node);

        kept->left = true;
        if (kept->ticket && !kept->own.out)
            list_move(&peer->numbering->lent, &kept->lent);
    }
    peer_schedule(peer);
}

void numbering_clear(struct peer *peer)
{
    struct numbering *numbering = peer->numbering;

    if (numbering == &no_numbering)
        return;
    frames_clear(peer);
    numbering->awaits_sync = true; /* what the tickets set off must not be added */
    rails_clear(peer);
    for (struct kept *kept; (kept = list_first(&numbering->kept, struct kept, node));) {
        kept->status = WEFT_ERR_PEER_LOST;
        finish(kept);
    }
    pool_put(&peer->station->pool, numbering->spare);
    numbering->spare = NULL;
}

void kept_fini(struct station *station)
{
    for (struct list *node; (node = list_pop(&station->unreturned));)
        pool_put(&station->pool, container_of(node, struct kept, node));
}
