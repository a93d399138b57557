/* Of a peer's addresses, the one that led to it before is the first to try again. It is also known
 * to be the peer's own, so a refusal there means that the peer is gone. */
#include "tcp.h"

#define TRAIL_NS (120 * SECOND)

struct trail {
    struct keyed_node entry;
    struct list node;
    struct timer timer;
    struct ip ip;
};

static struct key key_of(const struct weft_identity *peer)
{
    struct key key;

    memcpy(&key, peer->name, sizeof(key));
    return key;
}

static struct trail *trail_of(const struct tcp_port *port, const struct weft_identity *peer)
{
    struct keyed_node *entry = keyed_first(&port->trails, key_of(peer));
    return entry ? container_of(entry, struct trail, entry) : NULL;
}

static void trail_fade(struct timer *timer)
{
    struct trail *trail = container_of(timer, struct trail, timer);

    keyed_remove(&container_of(timer->events, struct tcp_port, events)->trails, &trail->entry);
    list_remove(&trail->node);
    timer_cancel(timer);
    free(trail);
}

void trail_leave(struct tcp_port *port, const struct weft_identity *peer, const struct ip *ip)
{
    struct trail *trail = trail_of(port, peer);

    if (!trail) {
        if (!(trail = malloc(sizeof(*trail))))
            return;
        keyed_append(&port->trails, &trail->entry, key_of(peer));
        list_append(&port->all_trails, &trail->node);
        timer_init(&trail->timer, &port->events, trail_fade);
    }
    trail->ip = *ip;
    timer_set_in(&trail->timer, TRAIL_NS);
}

const struct ip *trail_find(const struct tcp_port *port, const struct weft_identity *peer)
{
    const struct trail *trail = trail_of(port, peer);
    return trail ? &trail->ip : NULL;
}

void trails_forget(struct tcp_port *port)
{
    weft_list_each_safe (node, &port->all_trails)
        trail_fade(&container_of(node, struct trail, node)->timer);
}
