/* Everything that two processes share: the greeting, the ring and the table of registrations.
 * The other side can change any of it at any time, so each value is read once and checked. */
#ifndef HW_SHM_LAYOUT_H
#define HW_SHM_LAYOUT_H

#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <weft/hardware.h>

/* ---- Meeting ---- */

#define GREETING_MAGIC 0x316d687374666577u /* "weftshm1" */

/* The first message each way on a connection. The caller's, the hello, carries the files of its
 * table and of the ring. The answer, the welcome, carries only the table's. After that, any byte
 * is a wake-up. */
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

/* An abstract name, so that nothing is left behind. Returns the address's length. */
static inline socklen_t listener_address(const uint8_t name[16], struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX, .sun_path = "\0weft-"};
    char *end = address->sun_path + sizeof("weft-");

    for (int i = 0; i < 16; i++)
        end += snprintf(end, 3, "%02x", name[i]);
    return end - (char *)address;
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
    BELL_ASLEEP,    /* send a byte */
};

/* How one side of a ring, the waiter, asks the other, the ringer, to wake it. */
struct bell {
    _Alignas(APART) _Atomic uint32_t state;
    _Atomic uint32_t ringer_takes_barriers;
};

/* The start of a ring's file. Frames follow at RING_HEADER_SIZE. A position only ever grows; its
 * remainder by the capacity is an offset. */
struct ring_header {
    struct bell packets;                   /* the consumer waits */
    struct bell room;                      /* the producer waits */
    _Alignas(APART) _Atomic uint64_t tail; /* the consumer is done with all before this position */
};

enum frame_kind {
    FRAME_PACKET,
    FRAME_WRAP, /* the next frame is at offset 0 */
    FRAME_WRITTEN,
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

/* ---- Registrations ---- */

#define PINS_PER_ENTRY 4

/* The owner writes the range and then the key, and changes nothing while a pin is held. */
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
