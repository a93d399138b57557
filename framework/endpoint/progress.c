/* Progress: polls the hardware on every call, and does the slow work when the clock has moved. */
#include "base/bytes.h"
#include "operation/op.h"
#include <limits.h>
#include <sched.h>
#include <time.h>

/* A caller that spins reads the clock only this often. */
#define CALLS_PER_CLOCK 16
/* Fewer idle calls than this are just the wait for an answer. */
#define SHORT_IDLE_CALLS 64
#define BULK_BYTES (8U << 10)
#define MAX_BULK_POLLS 8
#define SWEEP_INTERVAL_NS (250 * MILLISECOND_NS)
/* A sweep that is later than this shows that the application was doing something else. */
#define ABSENCE_NS (1000 * MILLISECOND_NS)

static void sweep(struct weft_ep *ep, uint64_t now_ns)
{
    struct weft_context *context = ep->context;
    uint64_t late_ns = now_ns - ep->sweep_ns;

    ep->sweep_ns = now_ns + min_u64(SWEEP_INTERVAL_NS, context->settings.probe_interval_ns / 4);
    peers_sweep(ep, now_ns, late_ns > ABSENCE_NS ? late_ns : 0);
    context_follow(context);
    if (ep->trace)
        trace_flush(ep->trace);
}

static void tick(struct weft_ep *ep)
{
    uint64_t now_ns = context_now_ns(ep->context);

    sleeper_service_ports(ep);
    for (unsigned i = 0; i < ep->port_count; i++) {
        struct port *port = &ep->ports[i];

        if (port->public.service_at_ns > now_ns)
            continue;
        port->public.service_at_ns = WEFT_UNLIMITED;
        if (port->hardware->service)
            port->hardware->service(&port->public);
    }
    if (now_ns >= ep->sweep_ns)
        sweep(ep, now_ns);
    ep_refresh_levels(ep);
    ep->ticks++;
}

/* With more processes than cores, the peer that we spin for may be waiting for this core. */
static void yield_if_long_idle(struct weft_ep *ep)
{
    const struct core_settings *settings = &ep->context->settings;

    if (ep->idle_calls < SHORT_IDLE_CALLS || settings->wait_mode == WAIT_SPIN) {
        ep->idle_since_ns = 0;
        return;
    }

    uint64_t now_ns = context_now_ns(ep->context);

    if (!ep->idle_since_ns)
        ep->idle_since_ns = now_ns;
    if (now_ns - ep->idle_since_ns >= settings->spin_ns)
        sched_yield();
}

static __attribute__((noinline)) void look_at_clock(struct weft_ep *ep)
{
    struct timespec coarse;

    /* If the clock has moved, the caller may be one that calls rarely: look again next time. */
    ep->calls_to_clock = 1;
    if (ep->context->simulator) {
        tick(ep);
        return;
    }
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);

    uint64_t coarse_ns = (uint64_t)coarse.tv_sec * 1000000000U + (uint64_t)coarse.tv_nsec;

    if (coarse_ns != ep->coarse_ns) {
        ep->coarse_ns = coarse_ns;
        tick(ep);
    } else {
        ep->calls_to_clock = CALLS_PER_CLOCK;
        yield_if_long_idle(ep);
    }
}

static inline bool progress(struct weft_ep *ep)
{
    struct port *end = ep->ports + ep->port_count;
    bool may_hold = false;
    int moved = 0;

    if (unlikely(--ep->calls_to_clock == 0))
        look_at_clock(ep);
    for (struct port *port = ep->ports; port < end; port++) {
        if (port->public.polled) {
            moved |= port->hardware->poll(&port->public);
            may_hold |= port->hardware->flush != NULL;
        }
    }
    if (unlikely(!list_empty(&ep->busy) || !list_empty(&ep->paused))) {
        moved |= peers_attend(ep);
        may_hold = true;
    }
    for (struct port *port = ep->ports; may_hold && port < end; port++) {
        if (port->public.polled && port->hardware->flush)
            port->hardware->flush(&port->public);
    }
    /* An endpoint that only sends is not idle either. */
    ep->idle_calls = moved || ep->unpolled_cost ? 0 : ep->idle_calls + 1;
    ep->unpolled_cost = 0;
    return moved;
}

bool ep_progress(struct weft_ep *ep)
{
    return progress(ep);
}

/* Hardware hands over little at a time, lest messages outrun their receives. While bulk data has
 * receives waiting for it, more polls save the caller as many turns of its own loop. */
static __attribute__((noinline)) void follow_bulk(struct weft_ep *ep)
{
    for (unsigned i = 0;
         i < MAX_BULK_POLLS && ep->stored_bytes >= BULK_BYTES && !list_empty(&ep->matcher.fresh);
         i++) {
        ep->stored_bytes = 0;
        ep_progress(ep);
    }
    ep->stored_bytes = 0;
}

int weft_ep_progress(struct weft_ep *ep)
{
    int status = ep_enter(ep);

    if (unlikely(status))
        return status;

    uint64_t before = ep->completions;

    progress(ep);
    if (unlikely(ep->stored_bytes))
        follow_bulk(ep);
    status = (int)min_u64(ep->completions - before, INT_MAX);
    ep_leave(ep);
    return status;
}
