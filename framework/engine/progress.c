/* Progress: polls the hardware on every call, and does the slow work when the clock has moved. */
#include "progress.h"
#include "base/bytes.h"
#include "memory/registry.h"
#include "pace.h"
#include <time.h>

/* A caller that spins reads the clock only this often. */
#define CALLS_PER_CLOCK 16
#define BULK_BYTES (8U << 10)
#define MAX_BULK_POLLS 8
#define SWEEP_INTERVAL_NS (250 * MILLISECOND_NS)
/* A sweep that is later than this shows that the application was doing something else. */
#define ABSENCE_NS (1000 * MILLISECOND_NS)

static void sweep(struct weft_ep *ep, uint64_t now_ns)
{
    struct weft_context *context = ep->station.context;
    uint64_t late_ns = now_ns - ep->sweep_ns;

    ep->sweep_ns = now_ns + min_u64(SWEEP_INTERVAL_NS, context->settings.probe_interval_ns / 4);
    peers_sweep(ep, now_ns, late_ns > ABSENCE_NS ? late_ns : 0);
    drain_confirm(ep);
    matcher_give_back(&ep->matcher);
    plan_follow(context);
    if (ep->station.trace)
        trace_flush(ep->station.trace);
}

static void refresh_counts(struct weft_ep *ep)
{
    struct weft_stats *stats = ep->station.stats;

    stats->peers = ep->station.peers.used - ep->station.peers.vacant_count;
    stats->operations = ep->station.context->settings.max_operations - ep->operations.room;
    stats->registrations = registry_registrations(ep->station.context->registry);
    stats->posted_receives = ep->matcher.receives;
    stats->waiting_messages = ep->matcher.messages;
    stats->waiting_bytes = ep->matcher.held_bytes;
    stats_refreshed(&ep->counters);
}

void ep_refresh_levels(struct weft_ep *ep)
{
    pending_refresh(&ep->pending, &ep->matcher);
    refresh_counts(ep);
}

static void tick(struct weft_ep *ep)
{
    /* Ticks may come on every call, which is too often to list what is pending. */
    bool clock_moved = ep->station.coarse_ns > ep->station.stats->refreshed_ns;
    uint64_t now_ns = context_now_ns(ep->station.context);

    sleeper_service_ports(ep);
    for (unsigned i = 0; i < ep->station.port_count; i++)
        port_keep_time(&ep->station.ports[i], now_ns);
    if (now_ns >= ep->matcher.review_ns)
        flow_review(&ep->matcher, now_ns);
    if (now_ns >= ep->sweep_ns)
        sweep(ep, now_ns);
    if (clock_moved)
        pending_refresh(&ep->pending, &ep->matcher);
    refresh_counts(ep);
    ep->station.ticks++;
}

void look_at_clock(struct weft_ep *ep)
{
    ep->station.calls_to_clock = ep->station.context->simulator ? 1 : CALLS_PER_CLOCK;
    if (ep->station.context->simulator) {
        tick(ep);
        return;
    }
    if (!ep->stand_in.is_serving)
        pace_review(ep);
    if (ep->stand_in.thread)
        stand_in_note_progress(ep);

    uint64_t coarse_ns = clock_ns(CLOCK_MONOTONIC_COARSE);

    if (coarse_ns != ep->station.coarse_ns) {
        ep->station.coarse_ns = coarse_ns;
        tick(ep);
        ep->called_at = cycles_now(); /* or a slow tick would make the next call look rare */
    }
}

bool ep_progress(struct weft_ep *ep)
{
    return progress(ep);
}

/* Hardware hands over little at a time, lest messages outrun their receives. While bulk data has
 * receives waiting for it, more polls save the caller as many turns of its own loop. */
void follow_bulk(struct weft_ep *ep)
{
    for (unsigned i = 0; i < MAX_BULK_POLLS && ep->operations.stored_bytes >= BULK_BYTES &&
                         !list_empty(&ep->matcher.fresh);
         i++) {
        ep->operations.stored_bytes = 0;
        ep_progress(ep);
    }
    ep->operations.stored_bytes = 0;
}
