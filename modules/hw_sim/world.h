/* The simulated world: nodes, the paths between them, and the trips that are made on those.
 *
 * It is the one piece of state that contexts share. It begins with the first device and ends with
 * the last, so that a run starts from the same point each time. One lock guards all of it, and is
 * never held while the core or a watcher is called. */
#ifndef HW_SIM_WORLD_H
#define HW_SIM_WORLD_H

#include <pthread.h>
#include <stdatomic.h>
#include <weft/kit/keyed.h>
#include <weft/sim.h>

#define RAW_ADDRESS_SIZE 32
#define RAW_LOCATOR_SIZE 18
#define RAW_CONNID_OFFSET 20

/* What a node inherits from its device. The options in hw_sim.c explain them. */
struct behaviour {
    uint32_t device_id;
    uint32_t capabilities;
    uint64_t delay_ns;
    uint64_t reorder_ns;
    uint64_t bandwidth;
    uint64_t rnr_percent;
    uint64_t queue_depth;
    uint64_t patience_ns;
    uint64_t idle_step_ns;
};

struct sim_device {
    struct behaviour behaviour;
    uint64_t random_state;
    uint64_t registrations;
    uint64_t max_registrations;
};

/* A trip can wait at both of its ends at once. */
enum end {
    SENDER,
    RECEIVER
};

struct queue {
    struct trip *head, *tail;
    size_t count;
};

/* Nodes and paths last as long as the world, so a late trip always finds its ends. */
struct node {
    struct keyed_node entry;
    weft_sim_node_t id;
    uint32_t connid;
    struct behaviour behaviour;
    struct weft_address address; /* known once it is needed: see node_address() */
    struct weft_port *port;      /* NULL for a puppet, and once closed */
    struct node *next_rail;      /* an endpoint's first node leads to those of its rails */
    bool silent;
    bool dead;
    struct path *paths;
    struct queue arrived;
    struct queue refused; /* packets that the core had no room for */
    struct queue returned;
    size_t unconfirmed; /* packets that may still bounce */
    uint8_t *reserved;  /* one MTU */
};

/* One direction between two nodes. Only the thread of `from` changes `link`. */
struct path {
    struct keyed_node entry;
    struct node *from, *to;
    struct path *reverse;
    struct path *next; /* of the same sender */
    struct weft_link *link;
    uint32_t generation;           /* counts the links, so that a trip knows when its own is gone */
    uint32_t ignored_generation;   /* the receiver hung up on links up to this one */
    uint32_t abandoned_generation; /* its sender wants nothing of that link to be tried again */
    bool answered;
    bool hung_up;        /* by the other end, which need not be told in turn */
    uint64_t unread;     /* trips that count against queue_depth */
    uint64_t free_at_ns; /* when the last byte has left */
    uint64_t last_arrival_ns;
};

enum cargo {
    CARGO_PACKET,
    CARGO_TRANSFER,
    CARGO_PROBE,     /* of a link that connects */
    CARGO_HANGUP,    /* the sender is gone */
    CARGO_KEEPALIVE, /* a hangup, unless the sender has found its voice again */
};

enum outcome {
    UNDER_WAY,
    DELIVERED,
    BOUNCED,
    UNANSWERED,
    REFUSED, /* the key, range or access right */
    DENIED,
    FAULTED,
    DISAGREED, /* on unsolicited write receive */
};

/* Something that goes from one node to another, and whose outcome comes back. */
struct trip {
    struct trip *left, *right; /* in the timetable */
    struct trip *next[2];      /* by enum end */
    uint64_t due_ns;
    uint64_t serial;
    uint64_t give_up_ns;
    struct path *path;
    uint32_t generation;
    unsigned holders;
    enum cargo cargo;
    enum outcome outcome;
    enum weft_sim_verdict verdict;
    bool one_way; /* no port sent it, so nothing comes back */
    bool muted;   /* its sender was silent when it left */
    struct weft_op *ticket;
    struct weft_transfer transfer;
    const void *payload; /* of a gather send: the packet's last bytes are read from here */
    size_t payload_length;
    size_t length;
    uint8_t packet[];
};

struct world {
    _Atomic uint64_t now_ns;
    uint64_t busy_at_ns; /* when something last happened */
    uint64_t random_state;
    uint64_t serial;
    uint32_t devices, last_device_id;
    weft_sim_node_t last_node_id;
    struct keyed nodes, paths, keys;
    struct trip *timetable;
    struct queue held;
    size_t scheduled, unpolled;
    weft_sim_watch_fn *watcher;
    void *watcher_arg;
    pthread_t poller;
    bool polled, threaded;
    uint64_t real_ns; /* at the last idle poll, if threaded */
};

extern struct world world;

void world_lock(void);
void world_unlock(void);

/* The next number of the sequence that *state stands in (SplitMix64). */
uint64_t next_random(uint64_t *state);

/* For the world's tables, which get their buckets on first use. False if memory ran out. */
static inline bool table_add(struct keyed *table, struct keyed_node *entry, uint64_t key)
{
    if (!table->buckets && !keyed_init(table))
        return false;
    keyed_append(table, entry, (struct key){key});
    return true;
}

static inline struct keyed_node *table_find(const struct keyed *table, uint64_t key)
{
    return keyed_first(table, (struct key){key});
}

/* Everything below needs the lock, up to the next heading. Allocators set the error text. */

void world_join(struct sim_device *device, uint64_t seed);
void world_leave(void);
uint64_t world_chance(uint64_t bound);

struct node *node_open(const struct sim_device *device);
struct node *node_find(weft_sim_node_t id);
const struct weft_address *node_address(struct node *node);
struct path *path_between(struct node *from, struct node *to);

static inline bool node_has(const struct node *node, enum weft_capability capability)
{
    return node->behaviour.capabilities & capability;
}

void queue_push(struct queue *queue, struct trip *trip, enum end end);
struct trip *queue_pop(struct queue *queue, enum end end);

void timetable_add(struct trip *trip, uint64_t due_ns);
struct trip *timetable_take_due(void);
/* Lets time pass, because a poll on this node found nothing. */
void world_idle(const struct node *node);

/* trip.c */
void trip_depart(struct trip *trip);
void trip_drop(struct trip *trip);
/* The receiver is done with a trip that had arrived. */
void trip_consume(struct trip *trip);
void trips_run(void);
/* Lets go of the trips held on a path, or with NULL on all. Returns how many. */
size_t trips_release(const struct path *path);
void path_hang_up(struct path *path, enum cargo cargo);
void node_kill(struct node *node);

/* memory.c */
bool memory_allows(const struct node *node, const struct weft_remote *range, uint32_t access);

/* ---- Without the lock ---- */

struct trip *trip_open(struct path *path, enum cargo cargo, size_t length);

int sim_register(struct weft_device *device, struct weft_registration *registration);
int sim_deregister(struct weft_device *device, struct weft_registration *registration);

int sim_open_port(struct weft_port *port);
void sim_close_port(struct weft_port *port);
int sim_flush(struct weft_port *port);
int sim_connect(struct weft_link *link);
void sim_close_link(struct weft_link *link);
void link_attach(struct weft_link *link, struct path *path);
void *sim_reserve(struct weft_link *link, size_t length);
int sim_commit(struct weft_link *link, size_t length, struct weft_op *ticket);
int sim_send_gather(struct weft_link *link, const void *header, size_t header_length,
                    const void *payload, size_t payload_length, struct weft_op *ticket);
int sim_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                 struct weft_op *ticket);
int sim_poll(struct weft_port *port);

extern const struct weft_sim_service sim_controls;

#endif
