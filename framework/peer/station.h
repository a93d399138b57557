/* A station is an endpoint as its peers see it: its address, its ports and its table of peers. The
 * layers above keep their own state behind it, in one block that belongs to one thread at a time.
 */
#ifndef FRAMEWORK_STATION_H
#define FRAMEWORK_STATION_H

#include "observe/trace.h"
#include "routing/table.h"
#include "wire/address.h"
#include <string.h>
#include <weft/kit/keyed.h>
#include <weft/kit/pool.h>

struct peer;

struct port {
    struct weft_port public;
    const struct weft_hardware *hardware;
    struct filtering *filtering; /* NULL with no filters; else `hardware` is its wrapper */
    uint32_t filter_overhead;
    struct device *device;
    struct station *station;
    unsigned outages_seen;
    unsigned index; /* of station.ports; a rail port has that of its hardware */
};

struct peer_table {
    struct peer **slots;
    uint32_t *vacant; /* a stack of free slots */
    uint32_t size, used, vacant_count;
    uint32_t generation;
    struct keyed by_address;
};

/* All that this layer knows of those above it. */
struct above {
    size_t peer_size;                                /* with their state behind it */
    void (*prepare)(struct peer *peer, bool is_new); /* a session starts */
    void (*transmitted)(struct weft_op *ticket, int status, int vendor_code);
    int (*watch)(const struct port *port, unsigned number); /* a port has opened late */
};

struct station {
    bool restless; /* a busy peer has work that no hardware event will announce */
    uint8_t calls_to_clock;
    uint8_t polled_count; /* port_count, and one more for the yard once there is one */
    unsigned port_count;
    struct weft_context *context;
    const struct plan *plan;
    struct weft_stats *stats;
    /* Rows of stats->carried, by the index of weft_config.hardware. */
    struct weft_traffic_stats *carried[WEFT_MAX_HARDWARE];
    struct trace *trace;
    struct list busy; /* peers with something to do on the next progress */
    struct peer_table peers;
    struct port ports[WEFT_MAX_HARDWARE + 1];
    struct yard *yard;

    const struct above *above;
    size_t backlog; /* packets that wait for room */
    /* Busy peers that only wait for room, beyond the few whose turn is next. */
    struct list stalled;
    uint64_t stalled_tick; /* the last at which all of them had a turn */
    struct list active;    /* peers in use */
    struct list watched;   /* those that the sweep looks at */
    struct list leaving;   /* removed ones that have not answered, oldest first */
    size_t leaving_count;
    struct list unreturned; /* packets that only hardware still holds */
    uint64_t epochs;        /* the highest so far */
    weft_peer_t checked;    /* whose idle link was last opened to make sure of its packets */
    uint64_t checked_ns;
    bool has_thread;    /* so a poll will come even if the application makes none */
    bool has_forgotten; /* a peer without connections, which may come back */
    struct pool pool;
    struct table *tables;
    uint64_t ticks;
    uint64_t coarse_ns;    /* the coarse clock at the last tick */
    uint64_t peers_due_ns; /* the earliest time that a busy peer waits for */
    struct who who;
    struct weft_address address;
};

/* Readies a port for its hardware to open. */
void port_init(struct port *port, struct station *station, struct device *device, unsigned index);

/* Breaks the port's links if its device has failed since the last look, and serves it if due. */
void port_keep_time(struct port *port, uint64_t now_ns);

/* Counts through the ports, rail ports last. NULL after the last. */
struct port *station_port(const struct station *station, unsigned number);

/* Makes the next progress look at the clock and the descriptors. */
static inline void station_tick_soon(struct station *station)
{
    station->calls_to_clock = 1;
    station->coarse_ns = 0;
}

#endif
