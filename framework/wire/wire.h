/* The v4 packet codec, driven by the declared packet types. docs/wire.md has the format. */
#ifndef FRAMEWORK_WIRE_H
#define FRAMEWORK_WIRE_H

#include <weft/protocol.h>

#define WIRE_VERSION 4
#define BASE_HEADER_SIZE 4
#define WIRE_ROLES (WEFT_FIELD_CONNID + 1)
#define ROLE_BIT(role) (1U << (role))

/* Enough for the largest fixed header, four ranges, a raw address and data. */
#define WIRE_MAX_HEADERS (UINT8_MAX + 1 + 160)

enum wire_flag {
    WIRE_RAW_ADDRESS = 0x0001,
    WIRE_DATA = 0x0002,
    WIRE_MESSAGE = 0x0004,
    WIRE_TAGGED = 0x0008,
    WIRE_ATOMIC = 0x0020,
    WIRE_ON_ARRIVAL = 0x1000, /* send a RECEIPT for this packet at once, and none at the end */
    WIRE_CONTINUED = 0x2000,
    WIRE_CONNID = 0x8000,
};

/* A plain message is a base header, a msg_id, the tag if it has one, any data, and the bytes. */
#define PLAIN_HEADER_SIZE 8

/* The packets that the core sends and handles itself. */
enum core_type {
    TYPE_HANDSHAKE = 9,
    TYPE_RECEIPT = 10,
    TYPE_EMPTY_WRITE = 70, /* only with no ranges */
    TYPE_ROSTER = 240,
    TYPE_REJECT,
    TYPE_ABANDON,
    TYPE_THROTTLE,
    TYPE_ANNOUNCE,
    TYPE_ANNOUNCE_TAGGED,
    TYPE_MATCHED,
    TYPE_CREDIT,
    TYPE_FRAME,
    TYPE_SYNC,
    TYPE_GOODBYE,
    TYPE_WRITTEN,
    TYPE_RAIL,
    TYPE_KEYS,
    TYPE_ENVELOPE, /* around a packet that filters have changed */
    TYPE_PING,
};

/* A frame's offsets. A piece has two more fields. */
enum {
    FRAME_NUMBER = 4,
    FRAME_RECEIVED = 8,
    FRAME_EPOCH = 12,
    FRAME_SIZE = 16,
    PIECE_OFFSET = 16,
    PIECE_TOTAL = 20,
    PIECE_SIZE = 24,
};

#define FRAME_PIECE 0x0001

enum sync_flag {
    SYNC_ASK = 0x0001, /* answer, and send again what I lack */
    SYNC_NEW_LINK = 0x0002,
    SYNC_FENCE = 0x0004,     /* I have left other hardware: close my links there */
    SYNC_PARK = 0x0008,      /* I close this link: replace it only if you need to */
    SYNC_NONE_BARE = 0x0010, /* I have sent nothing without a frame in this session */
    SYNC_DEAF = 0x0020,      /* I take nothing without a frame, as we have met before */
};

/* The flags of a RAIL packet. */
enum rail_verb {
    RAIL_WISH = 1, /* offer me your ports */
    RAIL_OFFER,
    RAIL_OPEN,
    RAIL_CLOSED,
};

#define RAIL_VERBS 0x0007
#define KEYS_ANSWER 0x0001
#define PING_ANSWER 0x0001

enum goodbye_flag {
    GOODBYE_ACCEPTED = 0x0001,
    GOODBYE_DECLINED = 0x0002,
    GOODBYE_CLOSING = 0x0004, /* its endpoint ends, and wants no answer */
};

/* The first four bytes of any packet. */
static inline uint32_t wire_base_header(uint8_t type, uint16_t flags)
{
    return type | WIRE_VERSION << 8 | (uint32_t)flags << 16;
}

static inline bool wire_is_frame(const uint8_t *bytes, size_t size)
{
    return size >= FRAME_SIZE && bytes[0] == TYPE_FRAME && bytes[1] == WIRE_VERSION;
}

enum handshake_flag {
    HANDSHAKE_HOST_ID = 0x0001,
    HANDSHAKE_DEVICE_VERSION = 0x0002,
};

/* Bits of the handshake's second word: what the core of a Weft peer has beyond 0.1. */
enum extension {
    EXTENSION_ARRIVAL = 1 << 0,
    EXTENSION_CREDITS = 1 << 1,
    EXTENSION_GOODBYE = 1 << 2,
    EXTENSION_SESSIONS = 1 << 3, /* unless peer.reconnect_timeout is 0 */
    /* These speak of the hardware that the handshake came on. */
    EXTENSION_RAILS = 1 << 8,
    EXTENSION_SEVERAL_RAILS = 1 << 9,
    EXTENSION_OTHER_KEYS = 1 << 10, /* a region's key does not work on it as it is */
};

#define OWN_EXTENSIONS (EXTENSION_ARRIVAL | EXTENSION_CREDITS | EXTENSION_GOODBYE)

struct handshake {
    uint64_t features;
    uint32_t extensions;
    bool weft;
    bool has_connid;
    uint32_t connid;
    uint32_t device_version;
    uint64_t host_id;
};

#define HANDSHAKE_SIZE 40

struct packet_type {
    const struct weft_packet_type *declared; /* NULL: unknown */
    struct weft_module *module;              /* NULL: the core's, or an orphan */
    uint16_t roles;
    uint8_t field_count;
    uint8_t plain_size; /* of its header, if the core alone can deliver it; else 0 */
    bool orphan;        /* a v4 request whose module is not loaded */
};

/* What a packet's headers hold, on the way in or out. */
struct headers {
    uint64_t field[WIRE_ROLES];
    uint64_t data;
    const void *remote; /* field[WEFT_FIELD_REMOTE_COUNT] ranges; not aligned */
    const uint8_t *raw_address;
    struct weft_packet packet;
};

/* A checked packet. It points into the bytes it came from. */
struct decoded {
    struct headers headers;
    const struct packet_type *type;
    const uint8_t *bytes;
    size_t size;
};

static inline bool type_has(const struct packet_type *type, enum weft_role role)
{
    return type->roles & ROLE_BIT(role);
}

/* Whether it is part of a message or an atomic, which take their turn by msg_id. */
static inline bool type_is_numbered(const struct packet_type *type)
{
    return type->declared->packet_class == WEFT_PACKET_MESSAGE ||
           type->declared->packet_class == WEFT_PACKET_ATOMIC;
}

static inline bool wire_on_arrival(const struct decoded *decoded)
{
    return (decoded->headers.packet.flags & WIRE_ON_ARRIVAL) &&
           decoded->type->declared->packet_class == WEFT_PACKET_MESSAGE &&
           (decoded->type->declared->flags & WEFT_PACKET_RECEIPT);
}

/* A handshake, or the empty write that asks for one. */
static inline bool wire_is_greeting(const struct decoded *decoded)
{
    uint8_t type = decoded->headers.packet.type;

    return type == TYPE_HANDSHAKE ||
           (type == TYPE_EMPTY_WRITE && !decoded->headers.field[WEFT_FIELD_REMOTE_COUNT]);
}

void wire_type_init(struct packet_type *type, const struct weft_packet_type *declared,
                    struct weft_module *module);

/* Fills types[] with the core's own, and with orphans for modules to replace. */
void wire_core_types(struct packet_type types[UINT8_MAX + 1]);

/* Reads each byte of the headers once, since a peer may share the memory. The headers must lie
 * within the first `readable` of `size` bytes. Returns NULL, or what is wrong. */
const char *wire_decode(const struct packet_type *types, const uint8_t *bytes, size_t readable,
                        size_t size, struct decoded *decoded);

/* Both go by headers->packet.flags for the optional headers. */
size_t wire_size(const struct packet_type *type, const struct headers *headers);
void wire_encode(const struct packet_type *type, const struct headers *headers, uint8_t *to);

/* Returns false if the packet is malformed. */
bool handshake_decode(const uint8_t *bytes, size_t size, struct handshake *handshake);
void handshake_encode(const struct handshake *handshake, uint8_t to[HANDSHAKE_SIZE]);

#endif
