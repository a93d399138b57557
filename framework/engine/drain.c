/* Sent means sent: before an endpoint closes, what has succeeded arrives or is reported. */
#include "ep.h"
#include <unistd.h>

#define POLLS_BEFORE_NAPPING 1000
#define NAP_US 200

static bool port_holds_packets(struct port *port)
{
    return port->hardware->flush && port->hardware->flush(&port->public) == WEFT_POSTED;
}

static bool holds_packets(struct station *station)
{
    bool holds = station->backlog;

    for (unsigned i = 0; i < station->polled_count; i++)
        holds |= port_holds_packets(&station->ports[i]);
    weft_list_each (node, &station->watched)
        holds |= is_in_doubt(container_of(node, struct peer, watched));
    return holds;
}

static void set_closing(struct station *station, bool closing)
{
    for (unsigned i = 0; i < station->polled_count; i++)
        station->ports[i].public.closing = closing;
}

static uint64_t count_successes(const struct weft_stats *stats)
{
    uint64_t count = 0;

    for (unsigned i = 0; i < stats->route_count; i++)
        count += stats->routes[i].operations;
    return count;
}

/* Hardware only says whether it holds anything. If nothing has succeeded since it last held
 * nothing, what it holds is not the data of a success. */
void drain_confirm(struct weft_ep *ep)
{
    uint64_t successes = count_successes(ep->station.stats);
    bool closing = ep->station.ports[0].public.closing;

    if (successes == ep->confirmed)
        return;
    set_closing(&ep->station, true);
    if (!holds_packets(&ep->station))
        ep->confirmed = successes;
    set_closing(&ep->station, closing);
}

static const struct peer *find_unsent_inject(const struct operations *operations)
{
    for (uint32_t i = 0; i < operations->store.count; i++) {
        const struct op *op = op_at(operations, i);

        if ((op->marks & (OP_LIVE | OP_REPORTED)) == OP_LIVE && !op->public.incoming &&
            (op->public.flags & WEFT_INJECT) && !op->status && !peer_is_lost(op->peer))
            return op->peer;
    }
    return NULL;
}

static bool was_sent_to(const struct peer *peer)
{
    return peer->session.addressed ||
           peer->session.next_msg_id != peer->station->context->settings.first_msg_id;
}

/* Counts the living peers whose data may be among what is held, and names one. */
static size_t find_unconfirmed(struct station *station, const struct peer **one)
{
    bool holds[WEFT_MAX_HARDWARE + 1] = {0};
    size_t count = 0;

    for (unsigned i = 0; i < station->polled_count; i++)
        holds[i] = port_holds_packets(&station->ports[i]);
    weft_list_each (node, &station->active) {
        const struct peer *peer = container_of(node, struct peer, active);

        if (was_sent_to(peer) && !peer_is_lost(peer) &&
            (is_in_doubt(peer) ||
             (peer->link && (holds[port_index(link_port(peer->link))] ||
                             (holds[station->port_count] && !list_empty(&peer->numbering->kept)) ||
                             !list_empty(&peer->backlog))))) {
            *one = peer;
            count++;
        }
    }
    return count;
}

static int report_loss(struct weft_ep *ep, char text[ERROR_SIZE])
{
    struct station *station = &ep->station;
    const struct peer *peer = find_unsent_inject(&ep->operations);
    size_t suspects = peer != NULL;

    if (!peer && count_successes(station->stats) != ep->confirmed)
        suspects = find_unconfirmed(station, &peer);
    if (!suspects)
        return WEFT_OK;
    snprintf(text, ERROR_SIZE,
             "endpoint %s closed on sends that had succeeded and may not arrive: %s%s did not take "
             "them within peer.drain_timeout, %.3g s. Have the receiver make progress, raise that "
             "time, or send with WEFT_DELIVERY.",
             station->who.name, suspects > 1 ? "a peer such as " : "peer ", peer->who.name,
             (double)station->context->settings.drain_timeout_ns / 1e9);
    log_write(station->context->log, WEFT_LOG_ERROR, "%s", text);
    operations_complete(&ep->operations, &(struct weft_completion){.kind = WEFT_EVENT,
                                                                   .status = WEFT_ERR_UNDELIVERED,
                                                                   .peer = WEFT_ANY_PEER,
                                                                   .error = text});
    return WEFT_ERR_UNDELIVERED;
}

static void reopen_links_in_doubt(struct station *station)
{
    weft_list_each (node, &station->watched) {
        struct peer *peer = container_of(node, struct peer, watched);

        if (peer->state == PEER_IDLE && is_in_doubt(peer))
            peer_connect(peer);
    }
}

int ep_drain(struct weft_ep *ep, char text[ERROR_SIZE])
{
    struct weft_context *context = ep->station.context;
    uint64_t began_ns = context_now_ns(context);

    set_closing(&ep->station, true);
    reopen_links_in_doubt(&ep->station);
    for (;;) {
        if (!holds_packets(&ep->station)) {
            ep->confirmed = count_successes(ep->station.stats);
            if (!ep->operations.unfinished)
                return WEFT_OK;
        }
        if (context_now_ns(context) - began_ns >= context->settings.drain_timeout_ns)
            return report_loss(ep, text);
        if (ep_progress(ep) || ep->idle_calls < POLLS_BEFORE_NAPPING || context->simulator)
            continue;
        usleep(NAP_US);
        station_tick_soon(&ep->station);
    }
}
