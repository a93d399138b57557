/* One turn of progress, inline for the call that programs spin on. */
#ifndef FRAMEWORK_PROGRESS_H
#define FRAMEWORK_PROGRESS_H

#include "ep.h"

void look_at_clock(struct weft_ep *ep);
void follow_bulk(struct weft_ep *ep);

static inline bool progress(struct weft_ep *ep)
{
    struct port *end = ep->station.ports + ep->station.polled_count;
    bool may_hold = false;
    int moved = 0;

    if (unlikely(--ep->station.calls_to_clock == 0))
        look_at_clock(ep);
    for (struct port *port = ep->station.ports; port < end; port++) {
        if (port->public.polled) {
            moved |= port->hardware->poll(&port->public);
            may_hold |= port->hardware->flush != NULL;
        }
    }
    if (unlikely(!list_empty(&ep->station.busy) || !list_empty(&ep->operations.paused))) {
        moved |= peers_attend(ep);
        may_hold = true;
    }
    for (struct port *port = ep->station.ports; may_hold && port < end; port++) {
        if (port->public.polled && port->hardware->flush)
            port->hardware->flush(&port->public);
    }
    /* An endpoint that only sends is not idle either. */
    ep->idle_calls = moved || ep->operations.unpolled_cost ? 0 : ep->idle_calls + 1;
    ep->operations.unpolled_cost = 0;
    return moved;
}

#endif
