/* How much each link gets: a share by how fast it has drained, so that all finish together. */
#include "base/bytes.h"
#include "rails.h"
#include <inttypes.h>

#define SMALLEST_SLICE (32U << 10)
#define LARGEST_SLICE (1U << 20)
#define SMALLEST_WINDOW (256U << 10)
#define LARGEST_WINDOW (16U << 20)
#define SHORTEST_HORIZON_NS (10 * MILLISECOND_NS)
#define LONGEST_HORIZON_NS (1000 * MILLISECOND_NS)
#define FIRST_RATE 0.025 /* bytes in a nanosecond */
#define GUESS_WEIGHT 256 /* bytes: so little that the first slice overrules that rate */
#define FADING 0.875
/* A rail that has been passed over is measured again after so many times the time of a slice. */
#define REMEASURE_FACTOR 100
/* Packets stay on one rail for so many bytes, and a ping follows them. */
#define RUN_BYTES (64U << 10)

static double rate_of(const struct load *load)
{
    return load->drained_bytes / load->drained_ns;
}

static uint64_t window_of(const struct load *load)
{
    double bytes = rate_of(load) * (double)load->horizon_ns;

    return bytes > LARGEST_WINDOW ? LARGEST_WINDOW : max_u64((uint64_t)bytes, SMALLEST_WINDOW);
}

void load_reset(struct load *load)
{
    load->drained_bytes = GUESS_WEIGHT;
    load->drained_ns = load->drained_bytes / FIRST_RATE;
    load->horizon_ns = SHORTEST_HORIZON_NS;
}

void load_add(struct rail *rail, uint64_t bytes)
{
    if (!rail->load.bytes)
        rail->load.since_ns = peer_now_ns(rail->rails->peer);
    rail->load.bytes += bytes;
    yard_stir(rail->rails->peer->station->yard);
    rails_watch(rail->rails);
}

static void count(struct rail *rail, uint64_t bytes, bool outward)
{
    struct rail_port *port = rail_port(rail);
    char text[96];

    *(outward ? &rail->tally.sent : &rail->tally.received) += bytes;
    *(outward ? &port->stats->bytes_sent : &port->stats->bytes_received) += bytes;
    if (likely(!port->port.station->trace))
        return;
    snprintf(text, sizeof(text), "%s %s %" PRIu64, port->stats->name, outward ? "sent" : "received",
             bytes);
    link_trace(rail->rails->peer, &port->port, TRACE_RAIL_CARRIED, text);
}

void load_drain(struct rail *rail, uint64_t bytes, bool outward)
{
    struct load *load = &rail->load;
    uint64_t now_ns = peer_now_ns(rail->rails->peer), took_ns = now_ns - load->since_ns;

    load->bytes -= bytes;
    load->since_ns = now_ns;
    /* The time of a short transfer says more of the way's length than of its width. */
    if (bytes >= SMALLEST_SLICE / 8) {
        load->drained_bytes = load->drained_bytes * FADING + (double)bytes;
        load->drained_ns = load->drained_ns * FADING + (double)took_ns + 1;
    }
    /* The window has to last through a long round trip, and the program's pauses. */
    load->horizon_ns =
        min_u64(max_u64(max_u64(load->horizon_ns - load->horizon_ns / 64, 2 * took_ns),
                        SHORTEST_HORIZON_NS),
                LONGEST_HORIZON_NS);
    if (rail_slot(rail) != MAIN_RAIL)
        count(rail, bytes, outward);
}

/* A rate that is too low to earn a share would otherwise never be corrected. */
static bool needs_measuring(const struct load *load, uint64_t now_ns)
{
    uint64_t idle_ns = now_ns - load->since_ns;

    return !load->bytes && (load->drained_bytes <= GUESS_WEIGHT ||
                            (idle_ns > SHORTEST_HORIZON_NS &&
                             (double)idle_ns * rate_of(load) > REMEASURE_FACTOR * SMALLEST_SLICE));
}

#define each_rail(rail, rails, bits)                                                               \
    for (uint64_t left = (bits); left && ((rail) = &(rails)->all[__builtin_ctzll(left)]);          \
         left &= left - 1)

struct rail *load_choose(struct rails *rails, uint64_t usable, uint64_t backlog, uint64_t *length)
{
    struct rail *rail, *choice = NULL, *soonest = NULL;
    double bytes = (double)backlog, rate = 0, soonest_ns = 0, choice_ns = 0;
    uint64_t now_ns = peer_now_ns(rails->peer);
    double smallest = (double)min_u64(backlog, SMALLEST_SLICE);

    each_rail (rail, rails, usable) {
        double done_ns = ((double)rail->load.bytes + smallest) / rate_of(&rail->load);

        if (needs_measuring(&rail->load, now_ns)) {
            *length = SMALLEST_SLICE;
            return rail;
        }
        bytes += (double)rail->load.bytes;
        rate += rate_of(&rail->load);
        if (!soonest || done_ns < soonest_ns) {
            soonest = rail;
            soonest_ns = done_ns;
        }
    }
    each_rail (rail, rails, usable) {
        struct load *load = &rail->load;
        double share = bytes / rate * rate_of(load) - (double)load->bytes;
        double done_ns = ((double)load->bytes + smallest) / rate_of(load);
        uint64_t window = window_of(load);

        if ((rail == soonest || share >= smallest / 2) && load->bytes < window &&
            (!choice || done_ns < choice_ns)) {
            choice = rail;
            choice_ns = done_ns;
            *length = min_u64(min_u64(window / 4, LARGEST_SLICE),
                              share > SMALLEST_SLICE ? (uint64_t)share : SMALLEST_SLICE);
        }
    }
    return choice;
}

/* ---- Packets ---- */

struct link *load_carrier(struct link *session_link, size_t length)
{
    struct rails *rails = rails_of(session_link->peer);
    uint64_t usable = 0, ignored;

    if (!rails || rails->up < 2 || !rails_apply(rails))
        return session_link;
    for (unsigned slot = 0; slot < rails->count; slot++) {
        const struct rail *rail = &rails->all[slot];

        if (rail->state == RAIL_UP && length <= hardware_mtu(rail->link))
            usable |= UINT64_C(1) << slot;
    }
    if (!(usable & (usable - 1)))
        return session_link;
    if (!rails->run || !(usable >> rail_slot(rails->run) & 1))
        rails->run = load_choose(rails, usable, RUN_BYTES, &ignored);
    if (!rails->run)
        return NULL;
    rails->run->link->public.hints = 0;
    return rails->run->link;
}

void load_carried(struct link *carrier, size_t length)
{
    struct rails *rails = rails_of(carrier->peer);
    struct rail *rail = link_rail(carrier);

    if (carrier->broken)
        kept_rewind(carrier->peer);
    if (carrier->broken || rail != rails->run)
        return;
    load_add(rail, length);
    rail->tally.packed += length;
    rail->owes_ping = true;
    if (rail->tally.packed - rail->tally.marked >= RUN_BYTES) {
        rails->run = NULL;
        ping_flush(rail);
    }
    peer_schedule(carrier->peer);
}
