/* The table of peers: found by handle or by address. */
#include "base/bytes.h"
#include "operation/op.h"
#include <inttypes.h>
#include <stdlib.h>

#define PLAIN_FLAGS (WEFT_TAGGED | WEFT_DATA | WEFT_COPY | WEFT_INJECT | WEFT_USER_FLAGS)

static struct key address_key(const struct who *who)
{
    return (struct key){load64(who->raw) * 0x9e3779b97f4a7c15U + load64(who->raw + 8),
                        load64(who->raw + 16)};
}

static void give_handle(struct peer *peer, uint32_t slot)
{
    struct peer_table *table = &peer->ep->peers;

    table->generation = table->generation % INT32_MAX + 1;
    peer->handle = (uint64_t)table->generation << 32 | slot;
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

static void start_session(struct peer *peer)
{
    uint32_t first = (uint32_t)peer->ep->context->settings.first_msg_id;

    free(peer->session.roster);
    free(peer->session.cause);
    peer->session = (struct session){.next_msg_id = first, .expected_msg_id = first};
    peer->state = PEER_IDLE;
    peer->due_ns = 0;
}

static bool keep_address(struct peer *peer, const uint8_t *address, size_t length,
                         const struct who *who)
{
    uint8_t *copy = malloc(length);

    if (!copy)
        return false;
    free(peer->address);
    peer->address = memcpy(copy, address, length);
    peer->address_length = length;
    peer->who = *who;
    return true;
}

static int add_peer(struct weft_ep *ep, const uint8_t *address, size_t length,
                    const struct who *who, struct peer **added)
{
    struct peer_table *table = &ep->peers;

    if (table->used - table->vacant_count >= ep->context->settings.max_peers)
        return weft_fail(WEFT_ERR_LIMIT,
                         "the endpoint has %" PRIu64 " peers: remove some, or raise "
                         "limits.peers",
                         ep->context->settings.max_peers);

    struct peer *peer = calloc(1, sizeof(*peer));

    if (!peer || !make_room(table) || !keep_address(peer, address, length, who)) {
        free(peer);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a peer");
    }

    uint32_t slot = table->vacant_count ? table->vacant[--table->vacant_count] : table->used++;
    struct list *lists[] = {&peer->fenced,   &peer->held,  &peer->runnable, &peer->backlog,
                            &peer->deferred, &peer->early, &peer->busy,     &peer->active};

    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
        list_init(lists[i]);
    peer->ep = ep;
    peer->sender_key = 2 * ((uint64_t)slot + 1);
    give_handle(peer, slot);
    start_session(peer);
    table->slots[slot] = peer;
    keyed_append(&table->by_address, &peer->by_address, address_key(who));
    *added = peer;
    return WEFT_OK;
}

int peer_meet(struct weft_ep *ep, const uint8_t *address, size_t length, struct peer **met)
{
    struct who who;
    int status = address_read(address, length, &who);

    if (status)
        return status;

    struct keyed_node *node = keyed_first(&ep->peers.by_address, address_key(&who));

    if (!node)
        return add_peer(ep, address, length, &who, met);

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

void peer_revive(struct peer *peer)
{
    if (peer->state == PEER_FAILED)
        start_session(peer);
}

static void peer_free(struct peer *peer)
{
    struct peer_table *table = &peer->ep->peers;
    uint32_t slot = (uint32_t)peer->handle;

    list_remove(&peer->busy);
    keyed_remove(&table->by_address, &peer->by_address);
    table->slots[slot] = NULL;
    table->vacant[table->vacant_count++] = slot;
    free(peer->session.roster);
    free(peer->session.cause);
    free(peer->module_words);
    free(peer->address);
    free(peer);
}

void peer_reap(struct peer *peer)
{
    if ((peer->state == PEER_IDLE || peer->state == PEER_FAILED) && !peer->inserted && !peer->ops &&
        !peer->messages && !peer->links)
        peer_free(peer);
}

void peers_fini(struct weft_ep *ep)
{
    for (uint32_t slot = 0; slot < ep->peers.used; slot++) {
        if (ep->peers.slots[slot])
            peer_free(ep->peers.slots[slot]);
    }
    free(ep->peers.slots);
    free(ep->peers.vacant);
    keyed_fini(&ep->peers.by_address);
}

void peer_refresh(struct peer *peer)
{
    const struct session *session = &peer->session;
    const struct table *table = session->table;

    peer->takes_plain = session->heard_ever && list_empty(&peer->early) && !peer->ep->trace;
    peer->plain_limit = 0;
    if (!peer->link || !session->greeted || !table->plain_route || peer->ep->trace ||
        session->their_turn % 2 || !list_empty(&peer->fenced) || !list_empty(&peer->held) ||
        !list_empty(&peer->runnable) || !list_empty(&peer->backlog) ||
        port_can(link_port(peer->link), WEFT_HW_RAW_ADDRESS))
        return;
    /* Where transmitting takes time, only an inject has no completion to wait for it. */
    peer->plain_flags = port_can(link_port(peer->link), WEFT_HW_INSTANT) ? 0 : WEFT_INJECT;
    peer->plain_mask = ~PLAIN_FLAGS | peer->plain_flags;
    peer->plain_limit = table->plain_limit;
    peer->plain_stats = &peer->ep->stats->routes[table->plain_route->counter];
    memcpy(peer->plain_types, table->plain_route->declared->plain_types, 2);
}

int peer_unknown(weft_peer_t handle)
{
    return weft_fail(
        WEFT_ERR_INVALID,
        "0x%" PRIx64 " is not a peer of this endpoint: it was never inserted, or is gone", handle);
}

int weft_peer_insert(struct weft_ep *ep, const struct weft_address *address, void *peer_context,
                     weft_peer_t *handle)
{
    struct peer *peer = NULL;

    if (!address || !handle)
        return weft_fail(WEFT_ERR_INVALID, "weft_peer_insert() was given NULL");

    int status = ep_enter(ep);

    if (status)
        return status;
    status = peer_meet(ep, address->bytes, address->length, &peer);
    if (peer) {
        peer_revive(peer);
        peer->inserted = true;
        peer->context = peer_context;
        *handle = peer->handle;
    }
    ep_leave(ep);
    return status;
}

/* The session outlives the handle: the peer does not know of the removal, and if it is inserted
 * again the msg_ids must still agree. It goes once the peer does. */
static void remove_peer(struct peer *peer)
{
    ops_fail_all(peer->ep, peer, WEFT_ERR_CANCELED, 0, "the peer was removed", 0);
    peer->session.held_since_ns = 0;
    peer->inserted = false;
    peer->context = NULL;
    give_handle(peer, (uint32_t)peer->handle);
    peer_reap(peer);
}

int weft_peer_remove(struct weft_ep *ep, weft_peer_t handle)
{
    int status = ep_enter(ep);

    if (status)
        return status;

    struct peer *peer = peer_find(ep, handle);

    if (peer)
        remove_peer(peer);
    else
        status = peer_unknown(handle);
    ep_leave(ep);
    return status;
}

const char *weft_peer_hardware(struct weft_ep *ep, weft_peer_t handle)
{
    if (ep_enter(ep))
        return NULL;

    const struct peer *peer = peer_find(ep, handle);
    const char *name =
        peer && peer->link ? link_port(peer->link)->device->module.public.name : NULL;

    ep_leave(ep);
    return name;
}

uint64_t *weft_op_peer_word(struct weft_op *public, const struct weft_module *self)
{
    struct peer *peer = op_of(public)->peer;

    if (!peer->module_words)
        peer->module_words = calloc(MAX_MODULES, sizeof(*peer->module_words));
    if (!peer->module_words) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a module's state");
        return NULL;
    }
    return &peer->module_words[((const struct module *)self)->index];
}

bool weft_op_peer_is_weft(const struct weft_op *op)
{
    return peer_is_weft(((const struct op *)op)->peer);
}

bool weft_op_peer_has(const struct weft_op *op, unsigned feature_bit)
{
    const struct session *session = &((const struct op *)op)->peer->session;

    return session->handshake_received && feature_bit < 64 &&
           session->handshake.features >> feature_bit & 1;
}
