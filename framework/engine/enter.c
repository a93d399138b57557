/* Entering an endpoint: one thread at a time, and under the newest plan. */
#include "ep.h"

void ep_follow_plan(struct weft_ep *ep)
{
    if (ep->station.plan == context_plan(ep->station.context))
        return;

    const struct plan *plan = plan_acquire(ep->station.context);
    struct weft_stats *stats = ep->station.stats;

    stats->reconfigurations += ep->station.plan != NULL;
    plan_release(ep->station.plan);
    ep->station.plan = plan;
    for (; stats->route_count < plan->counter_count; stats->route_count++)
        snprintf(stats->routes[stats->route_count].name, WEFT_MAX_NAME, "%s",
                 plan->counters[stats->route_count]);
    weft_list_each (node, &ep->station.active)
        handshake_replan(container_of(node, struct peer, active));
    send_forget_tables(&ep->operations);
}

int ep_enter_slowly(struct weft_ep *ep)
{
    if (!ep)
        return weft_fail(WEFT_ERR_INVALID, "the endpoint is NULL");
    /* The lock knows its holder, so a sink that calls back fails instead of hanging. */
    if (ep->shared ? !lock_acquire(&ep->lock) : ep->entered)
        return weft_fail(WEFT_ERR_INVALID,
                         "the endpoint is inside another call: a sink must not call on it, and "
                         "threads that share it need WEFT_EP_SHARED");
    if (gate_pass(ep))
        return 0;
    atomic_store_explicit(&ep->entered, true, memory_order_relaxed);
    if (ep->stand_in.thread)
        return stand_in_take_back(ep);
    ep_follow_plan(ep);
    ep->gate = ep->station.plan;
    return 0;
}

void ep_leave_shared(struct weft_ep *ep)
{
    /* This call may have taken a sleeper's packets, or undone what it had armed. */
    if (unlikely(ep->sleeper.count || ep->sleeper.armed))
        sleeper_kick(ep);
    gate_leave(ep);
    lock_release(&ep->lock);
}
