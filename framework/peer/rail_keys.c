/* A region has one key, but each device may choose its own low half. Whoever holds the key asks the
 * owner for the other halves, and the owner registers the region on its rails only then. */
#include "base/bytes.h"
#include "memory/registry.h"
#include "rails.h"
#include <stdlib.h>

#define KEPT_KEYS 256

/* The fields of a KEYS packet. In an answer, a half follows for each bit of OWN_KNOWN. */
enum {
    OWN_HARDWARE,
    OWN_KEY,
    OWN_KNOWN
};

static struct far_keys *place_of(const struct rails *rails, uint64_t key)
{
    return &rails->keys[WEFT_KEY_INDEX(key) % KEPT_KEYS];
}

const struct far_keys *keys_find(struct rails *rails, uint64_t key)
{
    static const struct far_keys none = {.answered = true};

    if (!rails->keys && !(rails->keys = calloc(KEPT_KEYS, sizeof(*rails->keys))))
        return &none;

    struct far_keys *keys = place_of(rails, key);
    uint8_t tag = address_tag(rails->peer->link->public.port->device);

    if (!keys->asked || keys->key != key || keys->hardware != tag) {
        *keys = (struct far_keys){.key = key, .hardware = tag, .asked = true};
        outbox_control(rails->peer,
                       &(struct headers){.packet = {.type = TYPE_KEYS, .own = {tag, key}}}, NULL,
                       0);
    }
    return keys->answered ? keys : NULL;
}

void keys_forget(struct rails *rails, uint64_t key, bool only_refused)
{
    struct far_keys *keys = rails->keys ? place_of(rails, key) : NULL;

    if (keys && keys->key == key && keys->answered && !(only_refused && keys->known))
        keys->asked = false;
}

static void answer(struct peer *peer, const struct port *base, uint64_t key)
{
    const struct yard *yard = peer->station->yard;
    const struct rail_ports *ports = yard ? &yard->of[port_index(base)] : &(struct rail_ports){0};
    struct headers headers = {.packet = {.type = TYPE_KEYS,
                                         .flags = KEYS_ANSWER,
                                         .own = {address_tag(base->public.device), key}}};
    uint8_t halves[4 * (WEFT_MAX_RAILS + 1)], *end = halves;
    struct weft_region *region = NULL;

    weft_region_pin(base->public.device, &(struct weft_remote){.key = key}, 0, &region);
    for (unsigned i = 0; region && i <= ports->count; i++) {
        bool is_main = i == ports->count;
        const struct weft_registration *registration =
            region_for_peer(region, is_main ? base->device : ports->all[i]->port.device);

        if (registration) {
            headers.packet.own[OWN_KNOWN] |= UINT64_C(1) << (is_main ? MAIN_RAIL : i);
            store32(end, (uint32_t)registration->key);
            end += 4;
        }
    }
    if (region)
        weft_region_unpin(region);
    outbox_control(peer, &headers, halves, (size_t)(end - halves));
}

static bool take_answer(struct rails *rails, const struct weft_packet *packet)
{
    uint64_t known = packet->own[OWN_KNOWN];
    struct far_keys *keys = place_of(rails, packet->own[OWN_KEY]);
    const uint8_t *half = packet->payload;

    if (known >> (MAIN_RAIL + 1) || packet->payload_length != 4U * __builtin_popcountll(known))
        return false;
    if (keys->key != packet->own[OWN_KEY] || keys->hardware != packet->own[OWN_HARDWARE])
        return true;
    keys->answered = true;
    for (keys->known = known; known; known &= known - 1, half += 4)
        keys->halves[__builtin_ctzll(known)] = load32(half);
    peer_schedule(rails->peer);
    return true;
}

void keys_receive(struct peer *peer, const struct weft_packet *packet)
{
    const struct port *base = yard_base(peer->station, packet->own[OWN_HARDWARE]);
    struct rails *rails = rails_of(peer);

    if (base && peer_is_numbered(peer) && !(packet->flags & KEYS_ANSWER))
        answer(peer, base, packet->own[OWN_KEY]);
    else if (!rails || !rails->keys || !take_answer(rails, packet))
        peer->station->stats->dropped_packets++;
}
