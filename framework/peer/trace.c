/* A peer's records in the trace. */
#include "peer.h"
#include "wire/describe.h"

struct trace_point peer_trace_point(const struct peer *peer, const struct port *port)
{
    if (!port && peer->link)
        port = link_port(peer->link);
    return (struct trace_point){peer_now_ns(peer), peer->who.name, port ? port_name(port) : ""};
}

void peer_trace_packet(struct peer *peer, const struct port *port, bool sent, const void *packet,
                       size_t captured, size_t length)
{
    struct trace_point at = peer_trace_point(peer, port);
    char text[512];

    wire_describe(peer->station->plan->types, packet, captured, length, text, sizeof(text));
    trace_packet(peer->station->trace, &at, sent, length, text);
}

void link_trace(struct peer *peer, const struct port *port, enum trace_link_event event,
                const char *text)
{
    if (peer->station->trace) {
        struct trace_point at = peer_trace_point(peer, port);

        trace_link(peer->station->trace, &at, event, text);
    }
}
