/* Everything that two processes share: the greeting, the ring, the inbox and the table of
 * registrations. The other side can change any of it at any time, so each value is read once and
 * checked. */
#ifndef HW_SHM_LAYOUT_H
#define HW_SHM_LAYOUT_H

#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <weft/hardware.h>

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* ---- Meeting ---- */

#define GREETING_MAGIC 0x316d687374666577u /* "weftshm1" */

/* The first message each way on a connection whose caller cannot use the inbox. The caller's, the
 * hello, carries the files of its table and of the ring. The answer, the welcome, carries only the
 * table's. After that, any byte is a wake-up. */
struct greeting {
    uint64_t magic;
    uint64_t nonce; /* what the sender's memory holds at nonce_address */
    uint64_t nonce_address;
    int32_t table_fd; /* the sender's own number for its table */
    int32_t your_pid; /* the receiver as the sender sees it, or 0: the name to pin under */
    uint32_t offers_memory;
    /* Only in a hello. */
    uint32_t ring_capacity;
    uint32_t address_length;
    uint32_t reserved;
    uint8_t your_secret[WEFT_SECRET_SIZE];
    uint8_t address[WEFT_MAX_ADDRESS];
};

enum {
    TABLE_FILE,
    RING_FILE,
    WELCOME_FILES = 1,
    HELLO_FILES = 2
};

#define NAME_SIZE 16

/* The prefix and then an endpoint's public name in hexadecimal. Returns the end of the text. */
static inline char *write_name(char *text, const char *prefix, const uint8_t name[NAME_SIZE])
{
    text = stpcpy(text, prefix);
    for (int i = 0; i < 2 * NAME_SIZE; i++)
        *text++ = "0123456789abcdef"[name[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
    *text = '\0';
    return text;
}

#define LISTENER_PREFIX "weft-"
/* Any datagram wakes. One with a name says "look at that link". */
#define WAKE_PREFIX "weft-wake-"

struct socket_name {
    struct sockaddr_un address;
    socklen_t length;
};

/* An abstract name, so that nothing is left behind. */
static inline struct socket_name socket_name(const char *prefix, const uint8_t name[NAME_SIZE])
{
    struct socket_name result = {{.sun_family = AF_UNIX}};

    result.length = write_name(result.address.sun_path + 1, prefix, name) - (char *)&result.address;
    return result;
}

/* ---- Rings ---- */

#define GRANULE 64 /* frames start on multiples of this */
#define APART 128  /* processors fetch cache lines in pairs */
#define RING_HEADER_SIZE 4096
#define MIN_RING_CAPACITY (8u << 10)
#define MAX_RING_CAPACITY (16u << 20)

enum bell_state {
    BELL_MAY_SLEEP, /* the ringer must fence before it trusts this word */
    BELL_POLLING,   /* no fence: the waiter pays for a membarrier before it sleeps */
    BELL_ASLEEP,    /* nobody is looking: the ringer that changes this must tell the waiter */
};

/* How one side of a ring, the waiter, asks the other, the ringer, to wake it. */
struct bell {
    _Alignas(APART) _Atomic uint32_t state;
    _Atomic uint32_t ringer_takes_barriers;
};

/* What the sender of a lane says about itself, before its first frame. */
struct call {
    uint64_t link;            /* a number that no other link of the sender has had */
    _Atomic uint64_t answers; /* the receiver's link that it is paired with, or 0 */
    int32_t pid;
    uint32_t ring_capacity;
    uint32_t address_length;
    uint8_t name[NAME_SIZE];
    uint8_t your_secret[WEFT_SECRET_SIZE];
    uint8_t address[WEFT_MAX_ADDRESS];
};

/* The start of a ring. Frames follow at RING_HEADER_SIZE. A position only ever grows; its
 * remainder by the capacity is an offset. */
struct ring_header {
    struct bell packets;                   /* the consumer waits */
    struct bell room;                      /* the producer waits */
    _Alignas(APART) _Atomic uint64_t tail; /* the consumer is done with all before this position */
    _Alignas(APART) struct call call;      /* only in a lane */
};

enum frame_kind {
    FRAME_PACKET,
    FRAME_WRAP, /* the next frame is at offset 0 */
    FRAME_WRITTEN,
    FRAME_END, /* only in a lane: the sender has hung up */
};

/* A frame starts with one word, stored last: 32 bits of stamp, 8 of kind and 24 of length. */
typedef _Atomic uint64_t frame_word;
#define FRAME_LENGTH_BITS 24

/* The body of FRAME_WRITTEN. */
struct written {
    uint64_t length;
    uint32_t data;
    uint32_t refused;
};

/* Never 0, so fresh memory holds no frame. */
static inline uint32_t frame_stamp(uint64_t position)
{
    return (uint32_t)(position / (GRANULE / 2)) | 1;
}

static inline bool frame_is_at(uint64_t word, uint64_t position)
{
    return word >> 32 == frame_stamp(position);
}

static inline uint64_t frame_encode(uint64_t position, enum frame_kind kind, uint64_t length)
{
    return (uint64_t)frame_stamp(position) << 32 | (uint64_t)kind << FRAME_LENGTH_BITS | length;
}

static inline uint64_t frame_size(uint64_t length)
{
    return (sizeof(frame_word) + length + GRANULE - 1) & -(uint64_t)GRANULE;
}

/* ---- The inbox ----
 * One sparse file for each endpoint: this header, and then the lanes, each with room for a ring. A
 * sender opens it through /proc and takes a lane, with no help from the owner. */

#define INBOX_MAGIC 0x326d687374666577u /* "weftshm2" */
#define INBOX_PREFIX "weft-inbox-"
#define MAX_LANES 16384

enum lane_flag {
    LANE_TAKEN = 1 << 0,
    LANE_HUNG_UP = 1 << 1,  /* the sender sends no more */
    LANE_RELEASED = 1 << 2, /* and will never touch the lane again */
    LANE_ADMITTED = 1 << 3, /* the receiver has made it part of a link */
    LANE_REFUSED = 1 << 4,  /* the receiver takes no more */
    LANE_FOR_GOOD = 1 << 5, /* whoever left did so because its endpoint is closing */
};

struct lane_state {
    _Atomic uint32_t flags; /* only the owner clears them */
    _Atomic uint32_t below; /* as `doorbell`: the lane that rang before this one */
};

struct inbox {
    uint64_t magic;
    uint64_t pid_namespace;
    uint64_t nonce, nonce_address;
    uint64_t table_inode;
    int32_t table_fd; /* -1: it offers no memory */
    uint32_t lane_count, ring_capacity;
    _Atomic uint32_t closed;
    _Atomic uint32_t next_lane; /* where to look for a free one */

    /* The top of a stack of the lanes that want a look: an index plus 1, or 0. A lane is pushed
     * when it is new, and by the ringer that finds its bell asleep, so it is never there twice. */
    _Alignas(APART) _Atomic uint32_t doorbell;
    _Atomic uint32_t nap; /* not 0 while the owner may be asleep, and different each time */

    _Alignas(APART) struct lane_state lanes[MAX_LANES];
};

static inline uint64_t lane_offset(uint32_t ring_capacity, uint32_t lane)
{
    uint64_t page = getpagesize();

    return round_up(sizeof(struct inbox), page) +
           lane * round_up(RING_HEADER_SIZE + ring_capacity, page);
}

/* An address has no room for the number of the inbox's descriptor. The owner moves it to the first
 * of these places that is free, and callers try them in the same order: a few below 64, a few
 * below 128, and so on, so that the search stays short however many descriptors are open. */
#define PLACES_PER_DOUBLING 8
#define INBOX_PLACES (15 * PLACES_PER_DOUBLING)

static inline int inbox_place(const uint8_t name[NAME_SIZE], uint8_t attempt)
{
    unsigned lowest = 32u << attempt / PLACES_PER_DOUBLING;

    return (int)(lowest + weft_secret_hash(name, &attempt, 1) % lowest);
}

/* ---- Registrations ---- */

#define PINS_PER_ENTRY 4
/* Above the rights, visitors count in `access` the bytes of their cross-memory copies. */
#define CROSSED_ONE (1u << 10)
#define CROSSED_UNIT (16u << 10)

/* The owner writes the range and then the key, and changes neither while a pin is held. */
struct table_entry {
    _Atomic uint64_t key; /* 0: closed */
    _Atomic uint64_t start, length;
    _Atomic uint64_t fd_id, fd_offset;
    _Atomic int32_t fd;
    _Atomic uint32_t access;
    _Atomic int32_t pins[PINS_PER_ENTRY]; /* the processes inside the memory, or 0 */
};

#define TABLE_SIZE (WEFT_MAX_KEYS * sizeof(struct table_entry))

_Static_assert(sizeof(struct greeting) == 192, "the greeting has no hidden padding");
_Static_assert(sizeof(struct ring_header) <= RING_HEADER_SIZE, "the header fits");
_Static_assert(sizeof(struct table_entry) == 64, "an entry is one cache line");

#endif
