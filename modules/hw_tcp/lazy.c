/* Lazy packets: in a dialogue, a receipt shares a system call with the application's answer.
 *
 * One that is held for an answer that does not come keeps its peer waiting. So a connection holds
 * them only after a run of prompt answers, and a miss that may have outweighed what was saved since
 * the last one doubles that run. */
#include "tcp.h"

#define PROMPT_NS 25000
#define SHORTEST_RUN 16U
#define MAX_DOUBLINGS 16
#define CALLS_PER_MISS 512 /* take as long as the worst miss: a wait for the progress thread */

bool lazy_is_fresh(const struct connection *connection)
{
    const struct tcp_port *port = connection->port;

    return connection->lazy.sleeps == (uint16_t)port->sleeps && !port->core->closing &&
           events_now_ns(&port->events) - connection->lazy.since_ns < PROMPT_NS;
}

void lazy_offer(struct connection *connection, size_t length)
{
    struct lazy *lazy = &connection->lazy;

    if (lazy->unanswered && !lazy_is_fresh(connection))
        lazy->run = 0;
    if (!lazy->held) {
        lazy->since_ns = events_now_ns(&connection->port->events);
        lazy->sleeps = (uint16_t)connection->port->sleeps;
    }
    lazy->unanswered = true;
    if (lazy->run >= SHORTEST_RUN << lazy->doublings)
        lazy->held += (uint32_t)length;
}

void lazy_answer(struct connection *connection)
{
    struct lazy *lazy = &connection->lazy;

    lazy->unanswered = false;
    lazy->run = lazy_is_fresh(connection) ? lazy->run + 1 : 0;
}

void lazy_release(struct connection *connection)
{
    struct lazy *lazy = &connection->lazy;

    lazy->held = 0;
    if (lazy_is_fresh(connection)) {
        lazy->saved += lazy->saved < CALLS_PER_MISS;
        return;
    }
    lazy->doublings =
        lazy->saved < CALLS_PER_MISS ? lazy->doublings + (lazy->doublings < MAX_DOUBLINGS) : 0;
    lazy->run = lazy->saved = 0;
}
