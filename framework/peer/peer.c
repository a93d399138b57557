/* The table of peers: found by handle or by address. */
#include "peer.h"
#include "base/bytes.h"
#include <inttypes.h>
#include <stdlib.h>

static struct key address_key(const struct who *who)
{
    return (struct key){load64(who->raw) * 0x9e3779b97f4a7c15U + load64(who->raw + 8),
                        load64(who->raw + 16)};
}

static void give_handle(struct peer *peer, uint32_t slot)
{
    struct peer_table *table = &peer->station->peers;

    table->generation = table->generation % INT32_MAX + 1;
    peer->handle = (uint64_t)table->generation << 32 | slot;
}

void peer_renew_handle(struct peer *peer)
{
    give_handle(peer, (uint32_t)peer->handle);
}

static bool make_room(struct peer_table *table)
{
    if (table->vacant_count || table->used < table->size)
        return true;

    uint32_t size = table->size ? 2 * table->size : 16;
    struct peer **slots = realloc(table->slots, size * sizeof(*slots));

    if (!slots)
        return false;
    table->slots = slots;

    uint32_t *vacant = realloc(table->vacant, size * sizeof(*vacant));

    if (!vacant)
        return false;
    table->vacant = vacant;
    table->size = size;
    return true;
}

static void free_session(struct peer *peer)
{
    numbering_clear(peer);
    free(peer->session.roster);
}

static void start_session(struct peer *peer, bool is_new)
{
    uint32_t first = (uint32_t)peer->station->context->settings.first_msg_id;

    peer->session = (struct session){.next_msg_id = first, .expected_msg_id = first};
    if (peer->numbering != &no_numbering)
        numbering_init(peer->numbering);
    peer->due_ns = 0;
    peer->plain_limit = 0;
    peer->station->above->prepare(peer, is_new);
}

static void free_address(struct peer *peer)
{
    if (peer->address != peer->who.raw)
        free(peer->address);
}

static bool keep_address(struct peer *peer, const uint8_t *address, size_t length,
                         const struct who *who)
{
    uint8_t *copy = length == RAW_ADDRESS_SIZE ? peer->who.raw : malloc(length);

    if (!copy)
        return false;
    free_address(peer);
    peer->address = memcpy(copy, address, length);
    peer->address_length = (uint8_t)length;
    peer->who = *who;
    return true;
}

static int add_peer(struct station *station, const uint8_t *address, size_t length,
                    const struct who *who, struct peer **added)
{
    struct peer_table *table = &station->peers;

    if (table->used - table->vacant_count >= station->context->settings.max_peers)
        return weft_fail(WEFT_ERR_LIMIT,
                         "the endpoint has %" PRIu64 " peers: remove some, or raise limits.peers",
                         station->context->settings.max_peers);

    struct peer *peer = calloc(1, station->above->peer_size);

    if (!peer || !make_room(table) || !keep_address(peer, address, length, who)) {
        free(peer);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a peer");
    }

    uint32_t slot = table->vacant_count ? table->vacant[--table->vacant_count] : table->used++;

    list_init(&peer->backlog);
    list_init(&peer->deferred);
    list_init(&peer->busy);
    list_init(&peer->active);
    list_init(&peer->watched);
    list_init(&peer->leaving);
    peer->numbering = (struct numbering *)&no_numbering;
    peer->probe.kind = TICKET_PROBE;
    peer->station = station;
    peer->sender_key = 2 * ((uint64_t)slot + 1);
    give_handle(peer, slot);
    start_session(peer, true);
    table->slots[slot] = peer;
    keyed_append(&table->by_address, &peer->by_address, address_key(who));
    *added = peer;
    return WEFT_OK;
}

int peer_meet(struct station *station, const uint8_t *address, size_t length, struct peer **met)
{
    struct who who;
    int status = address_read(address, length, &who);

    if (status)
        return status;

    struct keyed_node *node = keyed_first(&station->peers.by_address, address_key(&who));

    if (!node)
        return add_peer(station, address, length, &who, met);

    struct peer *peer = container_of(node, struct peer, by_address);
    bool knew_secret = peer->address_length != RAW_ADDRESS_SIZE;
    bool has_secret = length != RAW_ADDRESS_SIZE;

    if (memcmp(peer->who.raw, who.raw, RAW_ADDRESS_SIZE) != 0 ||
        (knew_secret && has_secret &&
         memcmp(peer->who.identity.secret, who.identity.secret, WEFT_SECRET_SIZE) != 0))
        return weft_fail(WEFT_ERR_INVALID, "the address passes for that of %s, but differs",
                         peer->who.name);
    if (!knew_secret && has_secret && !keep_address(peer, address, length, &who))
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a peer's address");
    *met = peer;
    return WEFT_OK;
}

void peer_restart(struct peer *peer)
{
    peer->met_before = true;
    peer->heard_before |= peer->session.heard_ever;
    free_session(peer);
    start_session(peer, false);
    for (struct link *link = peer->links; link; link = link->next)
        link->public.replaceable = false;
    if (peer->link) {
        peer->hardware = link_port(peer->link)->hardware;
        handshake_on_link(peer);
    }
}

void peer_make_idle(struct peer *peer)
{
    free(peer->way.cause);
    peer->way = (struct way){.connectionless = peer->way.connectionless};
    peer->state = PEER_IDLE;
    peer->removed_ns = 0;
}

void peer_revive(struct peer *peer)
{
    if (peer->state != PEER_FAILED)
        return;
    peer_make_idle(peer);
    peer_restart(peer);
}

bool peer_is_self(const struct peer *peer)
{
    return memcmp(peer->who.raw, peer->station->who.raw, RAW_ADDRESS_SIZE) == 0;
}

static void peer_free(struct peer *peer)
{
    struct peer_table *table = &peer->station->peers;
    uint32_t slot = (uint32_t)peer->handle;

    peer->station->leaving_count -= !list_empty(&peer->leaving);
    list_remove(&peer->leaving);
    list_remove(&peer->watched);
    list_remove(&peer->active);
    list_remove(&peer->busy);
    /* Progress looks only for busy peers. */
    if (!list_empty(&peer->station->stalled))
        list_move(&peer->station->busy, peer->station->stalled.next);
    keyed_remove(&table->by_address, &peer->by_address);
    table->slots[slot] = NULL;
    table->vacant[table->vacant_count++] = slot;
    outbox_clear(peer);
    free_session(peer);
    free(peer->way.cause);
    if (peer->numbering != &no_numbering)
        free(peer->numbering);
    free(peer->module_words);
    free_address(peer);
    free(peer);
}

/* Without connections and epochs, a peer that lives would go on with msg_ids that we have lost. */
static bool must_be_remembered(const struct peer *peer)
{
    if (peer->state == PEER_IDLE)
        return peer->session.heard_ever || peer->session.sent_ever;
    return peer->way.connectionless && !peer->has_sessions && !peer->way.dead &&
           peer->session.heard_ever;
}

void peer_reap(struct peer *peer)
{
    if ((peer->state != PEER_IDLE && peer->state != PEER_FAILED) || peer->inserted || peer->ops ||
        peer->messages || peer->links || peer->probe.out || must_be_remembered(peer))
        return;
    peer->station->has_forgotten |= peer->way.connectionless && !peer->way.dead;
    peer_free(peer);
}

bool peers_init(struct station *station)
{
    struct list *lists[] = {&station->busy,    &station->stalled, &station->active,
                            &station->watched, &station->leaving, &station->unreturned};

    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
        list_init(lists[i]);
    station->peers_due_ns = WEFT_UNLIMITED;
    return keyed_init(&station->peers.by_address);
}

void peers_fini(struct station *station)
{
    for (uint32_t slot = 0; slot < station->peers.used; slot++) {
        if (station->peers.slots[slot])
            peer_free(station->peers.slots[slot]);
    }
    kept_fini(station);
    free(station->peers.slots);
    free(station->peers.vacant);
    keyed_fini(&station->peers.by_address);
}

int peer_unknown(weft_peer_t handle)
{
    return weft_fail(
        WEFT_ERR_INVALID,
        "0x%" PRIx64 " is not a peer of this endpoint: it was never inserted, or is gone", handle);
}
