/* Agreeing on rails, and their coming and going.
 *
 * One side leads. The other offers its ports, and the leader pairs them with its own. For each pair
 * it makes a link and says OPEN, and the other side dials. When a link ends, each side says CLOSED
 * once hardware has let go of it, so nothing lands from it after that. Then the leader tries again.
 */
#include "base/bytes.h"
#include "memory/registry.h"
#include "rails.h"
#include <stdlib.h>

#define FIRST_PAUSE_NS (100 * MILLISECOND_NS)
#define LONGEST_PAUSE_NS (1000 * MILLISECOND_NS)
#define GENERATIONS (1U << 24)

/* The fields of a RAIL packet. */
enum {
    OWN_HARDWARE,
    OWN_RAIL,   /* in an offer, the most rails that its sender allows */
    OWN_DEVICE, /* the sender's */
    OWN_PARTNER /* the receiver's; in an offer, how many the sender has */
};

static unsigned own_limit(const struct station *station)
{
    uint64_t limit = station->context->settings.max_rails;

    return limit ? (unsigned)limit : WEFT_MAX_RAILS;
}

uint32_t rails_extensions(const struct port *port)
{
    const struct station *station = port->station;
    const struct device *device = station->ports[port_index(port)].device;
    unsigned count = own_limit(station) > 1 ? device->public.rail_count : 0;

    return (count ? EXTENSION_RAILS : 0) | (count > 1 ? EXTENSION_SEVERAL_RAILS : 0) |
           (registry_has_other_keys(station->context->registry, device->index)
                ? EXTENSION_OTHER_KEYS
                : 0);
}

struct rails *rails_prepare(struct peer *peer)
{
    if (rails_of(peer) || !yard_prepare(peer->station))
        return rails_of(peer);

    struct rails *rails = peer->numbering->rails = calloc(1, sizeof(*rails));

    if (!rails)
        return NULL;
    rails->peer = peer;
    rails->leads = memcmp(peer->station->who.raw, peer->who.raw, RAW_ADDRESS_SIZE) < 0;
    list_init(&rails->watched);
    list_init(&rails->waiting);
    list_init(&rails->ended);
    for (struct rail *rail = rails->all; rail <= rails->all + MAIN_RAIL; rail++) {
        rail->rails = rails;
        list_init(&rail->load.slices);
        load_reset(&rail->load);
    }
    return rails;
}

static void say(struct rails *rails, enum rail_verb verb, uint32_t rail, unsigned device,
                unsigned partner, const struct weft_port *port)
{
    struct headers headers = {
        .packet = {.type = TYPE_RAIL,
                   .flags = verb,
                   .own = {address_tag(rails->base->public.device), rail, device, partner}}};

    outbox_control(rails->peer, &headers, port ? port->locator : NULL,
                   port ? port->locator_length : 0);
}

/* An idle rail that breaks is mostly one whose peer has ended. */
static bool is_failure(const struct rail *rail)
{
    return rail->state == RAIL_UP && (rail->strikes || rail->load.bytes);
}

static void report(const struct rail *rail, enum trace_link_event event, const char *cause)
{
    struct peer *peer = rail->rails->peer;
    const struct port *port = &rail_port(rail)->port;
    bool was_lost = event == TRACE_RAIL_DOWN && is_failure(rail) && rail->rails->wanted;
    char text[ERROR_SIZE];

    snprintf(text, sizeof(text), "%s to the peer's rail %u%s%s", port->device->public.name,
             rail->theirs, cause ? ": " : "", cause ? cause : "");
    link_trace(peer, port, event, text);
    log_write(peer->station->context->log, was_lost ? WEFT_LOG_NOTICE : WEFT_LOG_INFO,
              "a rail of %s to %s is %s, from %s", port_name(port), peer->who.name,
              event == TRACE_RAIL_UP ? "up" : "down", text);
}

/* ---- Coming ---- */

static void set_state(struct rail *rail, enum rail_state state)
{
    struct weft_rail_stats *stats = rail_port(rail)->stats;
    int change = (state == RAIL_UP) - (rail->state == RAIL_UP);

    rail->rails->up += (unsigned)change;
    stats->peers += (uint32_t)change;
    if (change)
        rail->changed_ns = peer_now_ns(rail->rails->peer);
    rail->state = (uint8_t)state;
}

static void make_link(struct rail *rail, const struct rail_locator *locator)
{
    rail->tally = (struct tally){0};
    rail->owes_ping = rail->owes_pong = rail->asked = false;
    rail->strikes = 0;
    rail->awaits_closed = true;
    rail->link = yard_link(rail, locator);
    rail->owes_closed = !rail->link;
    if (rail->link)
        set_state(rail, RAIL_CALLING);
    peer_schedule(rail->rails->peer);
}

static void connect_link(struct rail *rail)
{
    struct link *link = rail->link;
    int result = link_port(link)->hardware->connect(&link->public);

    rail->dials = false;
    yard_stir(link->peer->station->yard);
    if (result == WEFT_DONE)
        rail_connected(link);
    else if (result != WEFT_POSTED)
        rail_fail(rail);
}

void rail_connected(struct link *link)
{
    struct rail *rail = link_rail(link);

    if (!rail || rail->state != RAIL_CALLING)
        return;
    set_state(rail, RAIL_JOINING);
    rail->owes_ping |= !rail->rails->leads;
    rails_watch(rail->rails);
    peer_schedule(link->peer);
}

void rail_joined(struct rail *rail)
{
    set_state(rail, RAIL_UP);
    rail->was_up = true;
    load_reset(&rail->load);
    report(rail, TRACE_RAIL_UP, NULL);
    peer_schedule(rail->rails->peer);
}

static bool may_open(const struct rail *rail)
{
    return rail->rails->leads && rail->rails->wanted && rail->state == RAIL_DOWN && !rail->link &&
           !rail->owes_closed && !rail->awaits_closed && rail->retry_ns != WEFT_UNLIMITED;
}

static void open_rail(struct rail *rail)
{
    if (!rail->was_up && !rail_find_partner(rail))
        return;
    rail->generation = (rail->generation + 1) % GENERATIONS;
    make_link(rail, &rail->rails->offers[rail->theirs]);
    if (rail->link && port_can(link_port(rail->link), WEFT_HW_RAW_ADDRESS))
        connect_link(rail);
    if (rail->state != RAIL_DOWN)
        say(rail->rails, RAIL_OPEN, rail_id(rail), rail->mine, rail->theirs,
            rail->link->public.port);
}

/* ---- Going ---- */

static void go_down(struct rail *rail)
{
    struct rails *rails = rail->rails;
    struct peer *peer = rails->peer;
    uint64_t now_ns = peer_now_ns(peer);

    if (rail->state == RAIL_UP && now_ns - rail->changed_ns > LONGEST_PAUSE_NS)
        rail->pause_ns = 0;
    if (rail->was_up) {
        rail->retry_ns = now_ns + rail->pause_ns;
        rail->pause_ns = min_u64(2 * rail->pause_ns + FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    }
    set_state(rail, RAIL_DOWN);
    rail->owes_closed = true;
    rail->unfenced = rail->awaits_closed && stripes_hold_writes(rail);
    rails->unfenced += rail->unfenced;
    if (rail->tally.packed > rail->tally.confirmed) {
        rail->load.bytes -= rail->tally.packed - rail->tally.confirmed;
        rail->tally.confirmed = rail->tally.packed;
    }
    /* A packet that has reached the peer's hardware may be dropped with its link. */
    if (rail->tally.packed && !peer_is_lost(peer))
        kept_rewind(peer);
    if (rails->run == rail)
        rails->run = NULL;
    peer_watch(peer);
}

void rails_note_retired(struct link *link)
{
    struct rails *rails = rails_of(link->peer);
    struct rail *rail = link_rail(link);

    if (rail && rail->state != RAIL_DOWN)
        go_down(rail);
    if (link == link->peer->link) {
        rails->all[MAIN_RAIL].generation++;
        rails->all[MAIN_RAIL].asked = false;
        rails->all[MAIN_RAIL].strikes = 0;
        rails_watch(rails);
    }
}

void rail_fail(struct rail *rail)
{
    struct peer *peer = rail->rails->peer;
    bool is_main = rail_slot(rail) == MAIN_RAIL;
    struct link *link = is_main ? rail_link(rail) : rail->link;

    if (!link || link->broken)
        return;
    link->public.abandoned = true;
    if (!is_main) {
        rail_port(rail)->stats->failures += is_failure(rail);
        report(rail, TRACE_RAIL_DOWN, weft_last_error());
    }
    if (link == peer->link)
        link_replace(link, WEFT_ERR_LINK_DOWN, 0);
    link_retire(link);
}

void rails_halt(struct peer *peer)
{
    struct rails *rails = rails_of(peer);

    for (unsigned i = 0; rails && i < rails->count; i++) {
        if (rails->all[i].link)
            link_retire(rails->all[i].link);
    }
    if (rails)
        rails->wanted = rails->owes_wish = false;
}

void rails_clear(struct peer *peer)
{
    struct rails *rails = rails_of(peer);

    if (!rails)
        return;
    rails_halt(peer);
    for (struct rail *rail = rails->all; rail < rails->all + rails->count; rail++) {
        if (rail->link) {
            rail->link->ended = true;
            ((struct rail_link *)rail->link)->rail = NULL;
        }
    }
    peer->numbering->rails = NULL;
    stripes_clear(rails);
    list_remove(&rails->watched);
    free(rails->keys);
    free(rails);
}

/* ---- What the two sides say ---- */

static void wish(struct rails *rails)
{
    rails->wanted = rails->owes_wish = true;
    peer_schedule(rails->peer);
}

void rails_want(struct peer *peer)
{
    struct port *base = &peer->station->ports[port_index(link_port(peer->link))];
    struct rails *rails = rails_of(peer);

    if ((rails && rails->wanted) || !peer_has(peer, EXTENSION_RAILS) ||
        peer->session.handshake_port != port_index(base))
        return;

    uint32_t ours = rails_extensions(base);

    if (!(ours & EXTENSION_RAILS) ||
        !((ours | peer->session.handshake.extensions) & EXTENSION_SEVERAL_RAILS) ||
        !(rails = rails_prepare(peer)))
        return;
    if (!rails->base)
        rails->base = base;
    wish(rails);
}

static void send_wish(struct rails *rails)
{
    rails->owes_wish = false;
    if (rails->leads) {
        say(rails, RAIL_WISH, 0, 0, 0, NULL);
        return;
    }

    const struct rail_ports *ports = yard_ports(rails->base);

    for (unsigned i = 0; i < ports->count; i++)
        say(rails, RAIL_OFFER, own_limit(rails->base->station), i, ports->count,
            &ports->all[i]->port.public);
}

static bool read_locator(const struct weft_packet *packet, struct rail_locator *locator)
{
    if (packet->payload_length > sizeof(locator->bytes) ||
        packet->own[OWN_DEVICE] >= WEFT_MAX_RAILS)
        return false;
    *locator = (struct rail_locator){.length = (uint8_t)packet->payload_length};
    copy_bytes(locator->bytes, packet->payload, packet->payload_length);
    return true;
}

static bool take_offer(struct rails *rails, const struct weft_packet *packet)
{
    uint64_t device = packet->own[OWN_DEVICE], count = packet->own[OWN_PARTNER];

    if (!rails->leads || count > WEFT_MAX_RAILS || device >= count ||
        (rails->offered && count != rails->offer_count) ||
        !read_locator(packet, &rails->offers[device]))
        return false;
    rails->wanted = true;
    rails->offer_count = (unsigned)count;
    rails->offered |= 1U << device;
    if (!rails->count && (unsigned)__builtin_popcount(rails->offered) == count &&
        yard_ports(rails->base)->count)
        rails->count =
            (unsigned)min_u64(max_u64(count, yard_ports(rails->base)->count),
                              min_u64(own_limit(rails->base->station), packet->own[OWN_RAIL]));
    return true;
}

static void note_closed_there(struct rail *rail)
{
    rail->awaits_closed = false;
    rail->rails->unfenced -= rail->unfenced;
    rail->unfenced = false;
}

/* Packets overtake each other. So the first word of a link may be its CLOSED, and may come before
 * the CLOSED of the last. */
static bool begins_link(struct rail *rail, uint32_t generation)
{
    if (rail->rails->leads || generation != (rail->generation + 1) % GENERATIONS || rail->link)
        return false;
    note_closed_there(rail);
    rail->generation = generation;
    rail->rails->count = (unsigned)max_u64(rail->rails->count, rail_slot(rail) + 1);
    return true;
}

static bool take_open(struct rail *rail, const struct weft_packet *packet)
{
    struct rail_locator locator;

    if (packet->own[OWN_PARTNER] >= yard_ports(rail->rails->base)->count ||
        !read_locator(packet, &locator))
        return false;
    if (begins_link(rail, (uint32_t)packet->own[OWN_RAIL] >> 8)) {
        rail->mine = (uint8_t)packet->own[OWN_PARTNER];
        rail->theirs = (uint8_t)packet->own[OWN_DEVICE];
        rail->rails->wanted = rail->dials = true;
        make_link(rail, &locator);
    }
    return true;
}

static void take_closed(struct rail *rail, uint32_t generation)
{
    rail->owes_closed |= begins_link(rail, generation);
    if (generation != rail->generation)
        return;
    note_closed_there(rail);
    weft_fail(WEFT_ERR_LINK_DOWN, "the peer has closed it");
    rail_fail(rail);
}

static bool take(struct rails *rails, const struct weft_packet *packet)
{
    unsigned verb = packet->flags & RAIL_VERBS, slot = packet->own[OWN_RAIL] & UINT8_MAX;

    if (verb == RAIL_OFFER)
        return take_offer(rails, packet);
    if (verb == RAIL_WISH && !rails->leads)
        wish(rails);
    else if (verb == RAIL_OPEN && slot < WEFT_MAX_RAILS)
        return take_open(&rails->all[slot], packet);
    else if (verb == RAIL_CLOSED && slot < WEFT_MAX_RAILS)
        take_closed(&rails->all[slot], (uint32_t)packet->own[OWN_RAIL] >> 8);
    else
        return false;
    return true;
}

void rail_receive(struct peer *peer, const struct weft_packet *packet)
{
    struct port *base = yard_base(peer->station, packet->own[OWN_HARDWARE]);
    struct rails *rails = base && peer_is_numbered(peer) && !peer_is_lost(peer) &&
                                  (rails_extensions(base) & EXTENSION_RAILS)
                              ? rails_prepare(peer)
                              : NULL;

    if (rails && !rails->base)
        rails->base = base;
    if (!rails || rails->base != base || !take(rails, packet))
        peer->station->stats->dropped_packets++;
    peer_schedule(peer);
}

bool rails_attend(struct peer *peer)
{
    struct rails *rails = rails_of(peer);
    bool may_speak = peer->link && !peer->session.parting, sent = true;

    if (may_speak && rails->owes_wish)
        send_wish(rails);
    for (struct rail *rail = rails->all; rail < rails->all + rails->count; rail++) {
        if (may_speak && rail->owes_closed && !rail->link) {
            rail->owes_closed = false;
            say(rails, RAIL_CLOSED, rail_id(rail), 0, 0, NULL);
        }
        if (may_speak && may_open(rail) && peer_now_ns(peer) >= rail->retry_ns)
            open_rail(rail);
        if (rail->dials && rail->link && rail->state == RAIL_CALLING)
            connect_link(rail);
        sent &= ping_flush(rail);
    }
    sent &= ping_flush(&rails->all[MAIN_RAIL]);
    return stripes_attend(rails) && sent;
}

bool rails_sweep(struct peer *peer, uint64_t now_ns)
{
    struct rails *rails = rails_of(peer);
    bool waits = false;

    if (!rails)
        return false;
    if (rails->up)
        rails_watch(rails);
    for (struct rail *rail = rails->all; rail < rails->all + rails->count; rail++) {
        waits |= may_open(rail);
        if (may_open(rail) && now_ns >= rail->retry_ns && peer->link)
            peer_schedule(peer);
    }
    return waits;
}
