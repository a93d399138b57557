/* The harness on hw_sim: a tap on the wire, virtual time, one-sided calls, and a libfabric peer. */
#ifndef TESTS_SIM_RIG_H
#define TESTS_SIM_RIG_H

#include "harness.h"
#include <string.h>
#include <weft/sim.h>

#define MS ((uint64_t)1000000)
#define SECOND (1000 * MS)

#define PREFER(route)                                                                              \
    "route." route ".enabled=yes", "route." route ".priority=99", "route." route ".min_size=0"
#define EMULATED "route.write_direct.enabled=no", "route.read_direct.enabled=no"
#define LIKE_EFA "hw_sim.raw_address=yes", "hw_sim.pins_memory=yes"
#define NO_REGISTRATIONS "memory.max_registrations=0"
#define READ_WRITE (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)

/* ---- Nodes ---- */

extern const struct weft_sim_service *sim;
extern struct weft_module *world; /* the device of the latest node that was opened */

struct node *sim_open(const char *const *settings);
struct pair strangers(const char *const *a_settings, const char *const *b_settings);
/* Past their handshake, with nothing on the tap. a has used one msg_id. */
struct pair friends(const char *const *a_settings, const char *const *b_settings);

weft_sim_node_t id_of(const struct node *node);
struct weft_module *device_of(const struct node *node);
const char *name_of(struct node *node);

/* Pumps for that much virtual time. */
void run_for(uint64_t ns);
/* Lets things settle, and requires that the node has no operation or unclaimed completion left. */
void require_idle(struct node *node);

size_t heap_in_use(void);

/* ---- The tap ---- */

/* v4's packet types, then what else the tap sees. */
enum traffic_kind {
    CTS = 3,
    CTSDATA = 4,
    READRSP = 5,
    EOR = 7,
    ATOMRSP = 8,
    HANDSHAKE = 9,
    RECEIPT = 10,
    READ_NACK = 11,
    EAGER_RTM = 64,
    MEDIUM_RTM = 66,
    LONGCTS_RTM = 68,
    EAGER_RTW = 70,
    LONGCTS_RTW = 71,
    SHORT_RTR = 72,
    LONGCTS_RTR = 73,
    WRITE_RTA = 74,
    FETCH_RTA = 75,
    COMPARE_RTA = 76,
    LONGREAD_RTM = 128,
    LONGREAD_RTW = 130,
    DC_LONGCTS_RTM = 137,
    DC_EAGER_RTW = 139,
    DC_LONGCTS_RTW = 140,
    DC_WRITE_RTA = 141,
    RUNTREAD_RTM = 145,
    ROSTER = 240,
    ABANDON = 242,
    CREDIT = 247,
    DEVICE_READ = 256,
    DEVICE_WRITE,
    DEVICE_WRITE_DATA,
    TRAFFIC_KINDS
};

#define CONTINUATION 0x2000
#define ALWAYS UINT32_MAX

struct sighting {
    unsigned kind;
    weft_sim_node_t from, to;
    uint16_t flags;
    size_t length;
    uint8_t bytes[128]; /* the first */
};

/* Forgets what was seen, and all meddling. */
void tap_clear(void);
size_t seen(unsigned kind);
/* Pumps until there is a sighting of that kind with that index, from 0. */
struct sighting sighting(unsigned kind, size_t index);
/* The next so many of that kind get the verdict. */
void meddle(unsigned kind, enum weft_sim_verdict verdict, uint32_t times);

uint32_t u32_at(struct sighting packet, size_t offset);
uint64_t u64_at(struct sighting packet, size_t offset);

/* ---- Operations. Each has its buffer as its context. ---- */

struct target {
    uint8_t *bytes;
    struct weft_region *region;
    struct weft_remote range;
};

/* Zeroed memory that the node's peers may reach. */
struct target target_open(struct node *node, size_t length, uint32_t access);

#define THE_DATA 0xa1b2c3d4 /* what goes with WEFT_DATA */

void *post_send(struct node *from, weft_peer_t to, size_t length, uint64_t seed, uint32_t flags);
void *post_recv(struct node *node, weft_peer_t from, size_t length);
void *post_write(struct node *from, weft_peer_t to, struct weft_remote range, uint64_t seed,
                 uint32_t flags);
void *post_read(struct node *from, weft_peer_t to, struct weft_remote range, uint32_t flags);
/* Adds to a uint64_t. The buffer of a fetch gets the previous value. */
void *post_add(struct node *from, weft_peer_t to, struct weft_remote range, uint64_t amount,
               uint32_t flags);
void *post_fetch_add(struct node *from, weft_peer_t to, struct weft_remote range, uint64_t amount);
void *post_flush(struct node *from, weft_peer_t to);

/* Sends a message from a to b, and requires that it arrives intact. */
void require_message(const struct pair *pair, size_t length, uint32_t flags);

/* ---- A peer that the test plays, packet by packet ---- */

struct puppet {
    weft_sim_node_t id;
    struct weft_address address;
    struct node *node; /* whom it talks to, which is LIKE_EFA */
    weft_peer_t peer;  /* its handle there */
};

#define V4_BASELINE 0x1a /* delivery complete, connid, runt */
#define V4_RDMA_READ 0x01
#define V4_READ_NACK 0x40

struct words {
    const uint32_t *at;
    size_t count;
};

#define WORDS(...)                                                                                 \
    ((struct words){(const uint32_t[]){__VA_ARGS__}, COUNT(((uint32_t[]){__VA_ARGS__}))})
#define WIDE(value) (uint32_t)(value), (uint32_t)((uint64_t)(value) >> 32)
#define RANGE(range) WIDE((range).address), WIDE((range).length), WIDE((range).key)

struct puppet puppet_open(struct node *node);
/* Sends libfabric's HANDSHAKE, and waits for the node's. */
void puppet_greet(const struct puppet *puppet, uint64_t features);
/* `header` follows the base header. A request also gets the raw address. */
void puppet_send(const struct puppet *puppet, uint8_t type, uint16_t flags, struct words header,
                 const void *payload, size_t length);

#endif
