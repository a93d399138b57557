#include "plain.h"

#define TRIES_FOR_ROOM 2048
#define PLAIN_ID UINT32_MAX

/* A receiver that is at work makes room sooner than an operation could be queued and run. Once one
 * is queued, later messages are not plain, so a receiver that is away costs this only once. */
uint8_t *plain_await_room(struct peer *peer, size_t size)
{
    uint8_t *room = NULL;

    for (unsigned i = 0; i < TRIES_FOR_ROOM && !room && peer->link && !queues_of(peer)->plain_flags;
         i++)
        room = peer->hardware->reserve(&peer->link->public, size);
    return room;
}

void plain_trace(struct peer *peer, const uint8_t *packet, size_t size, size_t length)
{
    struct trace *trace = peer->station->trace;
    struct trace_point at = peer_trace_point(peer, NULL);

    trace_route(trace, &at, PLAIN_ID, WEFT_SEND, length,
                peer->session.table->plain_route->declared->name);
    outbox_trace(peer, NULL, true, packet, size, size);
    at = peer_trace_point(peer, NULL);
    trace_end(trace, &at, PLAIN_ID, WEFT_OK);
}
