#include "plain.h"

#define PLAIN_ID UINT32_MAX

void plain_trace(struct peer *peer, const uint8_t *packet, size_t size, size_t length)
{
    struct trace *trace = peer->station->trace;
    struct trace_point at = peer_trace_point(peer, NULL);

    trace_route(trace, &at, PLAIN_ID, WEFT_SEND, length,
                peer->session.table->plain_route->declared->name);
    peer_trace_packet(peer, NULL, true, packet, size, size);
    at = peer_trace_point(peer, NULL);
    trace_end(trace, &at, PLAIN_ID, WEFT_OK);
}
