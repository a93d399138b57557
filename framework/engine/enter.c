/* Entering an endpoint: one thread at a time, and under the newest plan. */
#include "ep.h"

void ep_adopt_plan(struct weft_ep *ep)
{
    const struct plan *plan = context_plan(ep->station.context);
    struct weft_stats *stats = ep->station.stats;

    stats->reconfigurations += ep->station.plan != NULL;
    ep->station.plan = plan;
    for (; stats->route_count < plan->counter_count; stats->route_count++)
        snprintf(stats->routes[stats->route_count].name, WEFT_MAX_NAME, "%s",
                 plan->counters[stats->route_count]);
    weft_list_each (node, &ep->station.active)
        handshake_replan(container_of(node, struct peer, active));
}

int ep_enter_slowly(struct weft_ep *ep)
{
    /* The lock checks for its owner, so a sink that calls back fails instead of hanging. */
    if (ep->shared ? pthread_mutex_lock(&ep->lock) != 0 : ep->entered)
        return weft_fail(WEFT_ERR_INVALID,
                         "the endpoint is inside another call: a sink must not call on it, and "
                         "threads that share it need WEFT_EP_SHARED");
    if (!ep->shared)
        ep->entered = true;
    if (ep->station.plan != context_plan(ep->station.context))
        ep_adopt_plan(ep);
    return WEFT_OK;
}

void ep_unlock(struct weft_ep *ep)
{
    /* This call may have taken a sleeper's packets, or undone what it had armed. */
    if (ep->sleeper.count || ep->sleeper.armed)
        sleeper_kick(ep);
    pthread_mutex_unlock(&ep->lock);
}
