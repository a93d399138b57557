/* Which of the peer's devices goes with which of ours. */
#include "base/bytes.h"
#include "rails.h"

/* A rail that has never worked probably leads nowhere, so it is tried ever more rarely. */
#define SHORTEST_PAUSE_NS (100 * MILLISECOND_NS)
#define LONGEST_PAUSE_NS (30000 * MILLISECOND_NS)

/* Each device of the side that has more gets one rail. */
static bool owns_devices(const struct rails *rails)
{
    return yard_ports(rails->base)->count >= rails->offer_count;
}

static void pair(struct rail *rail, unsigned partner)
{
    bool owns = owns_devices(rail->rails);

    rail->mine = (uint8_t)(owns ? rail_slot(rail) : partner);
    rail->theirs = (uint8_t)(owns ? partner : rail_slot(rail));
}

static uint32_t nearness(struct rail *rail, unsigned partner)
{
    pair(rail, partner);

    const struct device *device = rail_port(rail)->port.device;
    const struct rail_locator *offer = &rail->rails->offers[rail->theirs];

    return device->hardware->nearness
               ? device->hardware->nearness(&device->public, offer->bytes, offer->length)
               : 1;
}

static unsigned count_users(const struct rails *rails, unsigned partner)
{
    bool owns = owns_devices(rails);
    unsigned users = 0;

    for (const struct rail *rail = rails->all; rail < rails->all + rails->count; rail++)
        users += rail->state != RAIL_DOWN && (owns ? rail->theirs : rail->mine) == partner;
    return users;
}

bool rail_find_partner(struct rail *rail)
{
    const struct rails *rails = rail->rails;
    unsigned count = (unsigned)min_u64(yard_ports(rails->base)->count, rails->offer_count);
    unsigned choice = count, fewest = UINT32_MAX;
    uint32_t nearest = 0;

    for (unsigned partner = 0; partner < count; partner++)
        nearest = (uint32_t)max_u64(nearest, nearness(rail, partner));
    for (unsigned i = 0; nearest && i < count; i++) {
        unsigned partner = (rail_slot(rail) + i) % count, users = count_users(rails, partner);

        if (!(rail->tried >> partner & 1) && nearness(rail, partner) == nearest && users < fewest) {
            choice = partner;
            fewest = users;
        }
    }
    if (choice == count) {
        rail->tried = 0;
        rail->pause_ns = min_u64(4 * rail->pause_ns + SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
        rail->retry_ns = nearest ? peer_now_ns(rails->peer) + rail->pause_ns : WEFT_UNLIMITED;
        return false;
    }
    rail->tried |= 1U << choice;
    pair(rail, choice);
    return true;
}
