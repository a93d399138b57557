/* An endpoint's counters.
 *
 * They live in a sealed memory file named WEFT_STATS_FILE, which the same user can map through
 * /proc/PID/fd at no cost to the process. Only the endpoint's thread writes. Another reader may
 * see counters of slightly different moments. Fields are only ever added, in place of `reserved`
 * or at the end. Under WEFT_STATS the file may be one in that directory instead.
 */
#ifndef WEFT_STATS_H
#define WEFT_STATS_H

#include <stdio.h>
#include <weft/module.h>

#define WEFT_STATS_FILE "weft-stats"
#define WEFT_STATS_MAGIC 0x3174617473746677u
#define WEFT_MAX_HARDWARE 8
#define WEFT_MAX_ROUTES 64
#define WEFT_MAX_FALLBACK_KINDS 64
#define WEFT_MAX_PENDING 16
#define WEFT_MAX_RAIL_PORTS 64

/* How the names of an open endpoint's files in WEFT_STATS end. Each holds a struct weft_stats: the
 * live one, or on a file system that is not safe to map, a recent copy. */
#define WEFT_STATS_LIVE ".live"
#define WEFT_STATS_COPY ".copy"

/* Operations that this endpoint started, by the route that finished them. */
struct weft_route_stats {
    char name[WEFT_MAX_NAME];
    uint64_t operations;
    uint64_t bytes;
};

struct weft_fallback_stats {
    uint16_t from; /* indexes of routes[] */
    uint16_t to;
    int32_t reason; /* enum weft_status */
    uint64_t count;
};

struct weft_hardware_stats {
    char name[WEFT_MAX_NAME];
    uint64_t peers;       /* reached through it now */
    uint64_t reached;     /* times it reached a peer */
    uint64_t passed_over; /* times it did not */
};

struct weft_traffic_stats {
    uint64_t operations;
    uint64_t bytes;
};

/* What stands between something pending and its end. */
enum weft_obstacle {
    WEFT_AWAITS_MESSAGE = 1, /* a receive that no message has matched */
    WEFT_AWAITS_RECEIVE,     /* a message that no receive has matched */
    WEFT_AWAITS_LINK,        /* no hardware reaches the peer yet */
    WEFT_AWAITS_HANDSHAKE,
    WEFT_AWAITS_ROOM,     /* the link is full, or earlier operations go first */
    WEFT_AWAITS_CREDIT,   /* the peer holds all that it will of our unmatched messages */
    WEFT_AWAITS_HARDWARE, /* which holds a packet or a transfer of it */
    WEFT_AWAITS_PEER,     /* its answer or its data */
    WEFT_AWAITS_OTHERS,   /* the operations that a flush covers */
};

/* An operation that has not ended, or a message that has not been taken. */
struct weft_pending_stats {
    char peer[64]; /* its public name; empty for any */
    char route[WEFT_MAX_NAME];
    uint64_t length;
    uint64_t tag, ignore;
    uint32_t kind;     /* enum weft_kind */
    uint16_t obstacle; /* enum weft_obstacle */
    uint8_t incoming;  /* the peer started it */
    uint8_t padding;
};

/* What one hardware module counts for itself. An empty name ends them. */
struct weft_module_stats {
    char names[WEFT_MAX_COUNTERS][WEFT_MAX_NAME];
    uint64_t values[WEFT_MAX_COUNTERS];
};

/* A device or interface that carries rails. What peers move over it is counted when they tell. */
struct weft_rail_stats {
    char name[WEFT_MAX_NAME];
    uint32_t hardware; /* an index of hardware[] */
    uint32_t peers;    /* to which it is up now */
    uint64_t failures; /* times that it went silent, or broke under load */
    uint64_t bytes_sent, bytes_received;
};

struct weft_stats {
    uint64_t magic;
    char endpoint[64]; /* its public name */

    uint64_t messages_received;
    uint64_t bytes_received;
    uint64_t unexpected_messages; /* arrived before their receive */
    uint64_t announced_messages;  /* sent by header alone, as the receiver was over its limit */
    uint64_t retries;             /* packets that bounced */
    uint64_t dropped_packets;     /* malformed, stray or stale */
    uint64_t rejected_requests;
    uint64_t failed_operations;
    uint64_t failed_peers;
    uint64_t reconfigurations;

    /* Levels, refreshed every few milliseconds of progress, on sleep and by weft_ep_stats(). */
    uint64_t peers;
    uint64_t operations; /* started here and not yet ended */
    uint64_t posted_receives;
    uint64_t waiting_messages;
    uint64_t waiting_bytes;

    uint64_t reconnections;      /* broken links that were replaced */
    uint64_t replayed_packets;   /* sent again on the new link */
    uint64_t hardware_fallbacks; /* times that a peer's traffic moved to later hardware */
    uint64_t evictions;          /* idle links that were closed to save descriptors */
    uint64_t damaged_packets;    /* refused by a filter */
    uint64_t registrations;      /* that the context has made on hardware that pins memory */
    uint64_t size;               /* of this struct; 0 if it ends with fallbacks[] */
    uint64_t reserved[9];

    uint32_t hardware_count;
    uint32_t route_count;
    uint32_t fallback_count;
    uint32_t padding;
    struct weft_hardware_stats hardware[WEFT_MAX_HARDWARE];
    struct weft_route_stats routes[WEFT_MAX_ROUTES];
    struct weft_fallback_stats fallbacks[WEFT_MAX_FALLBACK_KINDS];

    char host[72];
    uint32_t pid;
    int32_t rank, ranks; /* as the launcher's variables give them, or -1 */

    /* The first few of each sort, refreshed with the levels. */
    uint32_t pending_count;
    uint64_t refreshed_ns; /* by CLOCK_MONOTONIC */
    struct weft_pending_stats pending[WEFT_MAX_PENDING];

    /* routes[] again, by the indexes of hardware[] and routes[]. */
    struct weft_traffic_stats carried[WEFT_MAX_HARDWARE][WEFT_MAX_ROUTES];

    struct weft_module_stats modules[WEFT_MAX_HARDWARE]; /* by the index of hardware[] */

    uint64_t rail_count; /* 0 until the first operation that could use them */
    struct weft_rail_stats rails[WEFT_MAX_RAIL_PORTS];
};

/* The live counters, valid until the endpoint closes. On the endpoint's thread. */
WEFT_API const struct weft_stats *weft_ep_stats(struct weft_ep *ep);

/* Writes the counters as one line of JSON, as WEFT_STATS does. `size` is the struct's sizeof.
 * Any thread. */
WEFT_API void weft_stats_print_sized(const struct weft_stats *stats, size_t size, FILE *out);

/* The same, without the fields that follow fallbacks[]. */
WEFT_API void weft_stats_print(const struct weft_stats *stats, FILE *out);

/* The name of the hardware that reaches the peer, or NULL if none does yet. It lives as long as
 * the context. On the endpoint's thread. */
WEFT_API const char *weft_peer_hardware(struct weft_ep *ep, weft_peer_t peer);

#endif
