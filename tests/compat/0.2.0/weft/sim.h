/* The controls of hw_sim, for tests: watch and disturb traffic, stop endpoints, and play a peer.
 *
 *     struct weft_module *self;
 *     const struct weft_sim_service *sim =
 *         weft_hardware_service(context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &self);
 *     sim->kill(self, sim->node(self, &address));
 *
 * All contexts of a process share one world, so any of them controls it. Any thread may call, and
 * so may a watcher. Functions that return int give WEFT_OK or an error with its text. */
#ifndef WEFT_SIM_H
#define WEFT_SIM_H

#include <weft/hardware.h>

#define WEFT_SIM_SERVICE "sim"
#define WEFT_SIM_VERSION 1

/* An endpoint or a puppet. Never 0, and never reused while the world lasts. */
typedef uint32_t weft_sim_node_t;

/* The vendor codes of simulated failures. They are EFA's. */
enum weft_sim_code {
    WEFT_SIM_LOCAL_FAULT = 2,
    WEFT_SIM_BAD_ADDRESS = 7,
    WEFT_SIM_STOPPED_ANSWERING = 13,
    WEFT_SIM_NEVER_ANSWERED = 15,
};

/* A packet or a transfer, as it leaves. */
struct weft_sim_traffic {
    weft_sim_node_t from;
    weft_sim_node_t to;
    uint8_t *packet; /* NULL for a transfer; a watcher may change its bytes */
    size_t length;
    const struct weft_transfer *transfer; /* NULL for a packet */
};

enum weft_sim_verdict {
    WEFT_SIM_PASS,
    WEFT_SIM_HOLD,        /* it stays on the way, and untransmitted, until release() */
    WEFT_SIM_HOLD_TICKET, /* it arrives, but its sender learns so only after release() */
    WEFT_SIM_BOUNCE,      /* receiver not ready: for a packet, or a write with data */
    WEFT_SIM_LOSE,        /* it counts as transmitted, and never arrives */
    WEFT_SIM_FAIL,        /* its ticket comes back with WEFT_ERR_HARDWARE */
    WEFT_SIM_DENY,        /* a transfer that the system forbids */
};

/* Runs on the sender's thread, inside a call on its endpoint. It must not call on an endpoint. */
typedef enum weft_sim_verdict weft_sim_watch_fn(void *arg, const struct weft_sim_traffic *traffic);

struct weft_sim_service {
    /* The node with this address, or 0. */
    weft_sim_node_t (*node)(struct weft_module *self, const struct weft_address *address);

    /* Shows `watcher` all that endpoints send from now on, in place of any other. NULL ends it. */
    void (*watch)(struct weft_module *self, weft_sim_watch_fn *watcher, void *arg);
    /* Lets go of everything that is held, and returns how much that was. */
    size_t (*release)(struct weft_module *self);

    /* Cuts a node off, or joins it again. Senders give up after `hw_sim.patience`. */
    int (*silence)(struct weft_module *self, weft_sim_node_t node, bool silent);
    /* Cuts it off for good. What it had sent still arrives; then, with `hw_sim.reports_death`, its
     * peers are told. Its endpoint still has to be closed. */
    int (*kill)(struct weft_module *self, weft_sim_node_t node);

    /* A node with no endpoint behind it, for the caller to play with watch() and inject(). It
     * takes every packet, and peers' transfers reach the regions of this context. Its address is a
     * v4 raw address, so it needs `hw_sim.raw_address`. 0, with the error text set, on failure. */
    weft_sim_node_t (*add_puppet)(struct weft_module *self, struct weft_address *address);
    /* Sends any bytes as a packet of `from`, which may also be an endpoint. No watcher sees it. */
    int (*inject)(struct weft_module *self, weft_sim_node_t from, weft_sim_node_t to,
                  const void *packet, size_t length);

    /* Moves the clock, which weft_now_ns() reads, forward. */
    void (*advance)(struct weft_module *self, uint64_t ns);
    /* Packets, transfers and tickets that are on their way or not yet polled; not those held. */
    size_t (*in_flight)(struct weft_module *self);

    /* For this context's device: how many registrations it has, and a new limit for them. */
    uint64_t (*registrations)(struct weft_module *self);
    void (*limit_registrations)(struct weft_module *self, uint64_t limit);

    /* The node's port runs short, and asks for an idle link to be closed. On its endpoint's thread,
     * between calls. Returns whether one will be. */
    bool (*shed)(struct weft_module *self, weft_sim_node_t node);

    /* With `hw_sim.rails`: the node of one of that endpoint's rails, or 0 until it has opened them.
     * kill() takes an endpoint's rails with it, and silence() does not. */
    weft_sim_node_t (*rail)(struct weft_module *self, weft_sim_node_t node, uint32_t rail);
    /* Gives one node its own `hw_sim.bandwidth`. */
    int (*limit_bandwidth)(struct weft_module *self, weft_sim_node_t node, uint64_t bandwidth);
};

#endif
