/* The interface of protocol modules.
 *
 * A protocol declares its packets field by field, and the core encodes, decodes, checks, orders
 * and matches them. What is left is a few step functions, each called with an operation on that
 * endpoint's thread. Endpoints run in parallel, so the module's own state is read-only there.
 *
 * A step returns
 *   WEFT_DONE       the protocol is finished with the operation; the core completes it once the
 *                   hardware is too, and sends or awaits any RECEIPT
 *   WEFT_POSTED     it waits for a packet, a transfer or a pause
 *   WEFT_ERR_AGAIN  there was no room to send: the core calls start(), or else the driver, again
 *   a fallback reason, on the initiator: the next route carries on, a message from op->done
 *   another error   the operation fails, on both sides if the peer is Weft
 * and sets the text of a reason or error with weft_fail().
 *
 * The core owns every operation, so keep no pointer to one, or into it, beyond the step. */
#ifndef WEFT_PROTOCOL_H
#define WEFT_PROTOCOL_H

#include <weft/hardware.h>

/* Two more results of a step. */
enum {
    WEFT_STRAY = 2,       /* the packet does not fit the operation: count it and drop it */
    WEFT_HANDED_BACK = 3, /* on the receiving side: the initiator was asked to fall back */
};

/* The part of an operation that protocols see. Only `done`, `remote` and `route_word` are theirs
 * to change. On the receiving side it describes what arrives. */
struct weft_op {
    uint32_t kind;  /* WEFT_SEND, WEFT_WRITE, WEFT_READ or WEFT_ATOMIC */
    uint32_t flags; /* enum weft_flag */
    uint64_t length;
    uint64_t done;       /* bytes sent or received so far */
    uint64_t capacity;   /* of the local buffer: below `length` if the receive is too short */
    uint64_t route_word; /* for the initiator's route; 0 when it first starts */
    bool incoming;       /* the peer started it */
    bool resumed;        /* the peer has seen an earlier route start this message */
    bool fetching;       /* an atomic that wants the previous values */
    uint8_t remote_count;
    uint16_t datatype;
    uint16_t atomic_op;
    const void *operands; /* an initiator's atomic: the operands, then any compare values */
    struct weft_remote remote[WEFT_MAX_REMOTE];
};

/* ---- Packets ---- */

/* What a header field means. The core fills in and acts on all but the protocol's own. */
enum weft_role {
    WEFT_FIELD_OWN, /* the next element of own[], in the order declared */
    WEFT_FIELD_MSG_ID,
    WEFT_FIELD_LENGTH, /* op->length; a message without it is all in the payload */
    WEFT_FIELD_TAG,
    WEFT_FIELD_SENDER_OP,   /* the id that the packet's sender has for the operation */
    WEFT_FIELD_RECEIVER_OP, /* the id that its receiver has: finds the operation there */
    WEFT_FIELD_OFFSET,      /* of the payload in the operation */
    WEFT_FIELD_PAYLOAD_LENGTH,
    WEFT_FIELD_REMOTE_COUNT, /* op->remote[] follows the fixed header */
    WEFT_FIELD_CONNID,
};

struct weft_field {
    const char *name;
    uint8_t offset; /* from the start of the packet, whose first 4 bytes are the core's */
    uint8_t size;   /* 4 or 8 */
    uint8_t role;
};

#define WEFT_MAX_FIELDS 10
#define WEFT_MAX_OWN 4

/* How a packet finds its operation. All but the first are v4 requests, with optional headers. */
enum weft_packet_class {
    WEFT_PACKET_REPLY,   /* by WEFT_FIELD_RECEIVER_OP */
    WEFT_PACKET_MESSAGE, /* by msg_id, in order, once a receive has matched */
    /* These three open an operation on the memory that they name, if its key allows. */
    WEFT_PACKET_WRITE,
    WEFT_PACKET_READ,
    WEFT_PACKET_ATOMIC, /* in msg_id order; the rights are checked by weft_op_pin() */
};

enum weft_packet_flag {
    WEFT_PACKET_RECEIPT = 1 << 0,     /* its receiver sends a RECEIPT when the operation is done */
    WEFT_PACKET_CONNID_TAIL = 1 << 1, /* a reply whose connid, if any, follows in 8 more bytes */
    WEFT_PACKET_MAY_BE_LATE = 1 << 2, /* a reply that is no fault after its operation has ended */
};

/* An arrived packet, valid during the step. Everything that has a role is already checked. */
struct weft_packet {
    uint8_t type;
    uint16_t flags;
    uint64_t offset;
    uint64_t own[WEFT_MAX_OWN];
    const uint8_t *payload; /* all that follows the headers; not aligned */
    size_t payload_length;
};

struct weft_packet_type {
    const char *name;
    /* The v4 number, or 0 to have one assigned: see weft_packet_number(). */
    uint8_t number;
    uint8_t header_size;
    uint8_t packet_class;
    uint8_t flags;
    /* NULL for a message with no length field: the core copies the payload and completes. */
    int (*receive)(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet);
    struct weft_field fields[WEFT_MAX_FIELDS];
};

/* Two entries for a table of types: a message, and its tagged form, which has the next number (or
 * an assigned one too) and the tag behind the same fields. */
// clang-format off
#define WEFT_MESSAGE_TYPES(name, number, size, flags, receive, ...)                                \
    {name, number, size, WEFT_PACKET_MESSAGE, flags, receive, {__VA_ARGS__}},                      \
    {name "_TAGGED", (number) ? (number) + 1 : 0, (size) + 8, WEFT_PACKET_MESSAGE, flags, receive, \
     {__VA_ARGS__, {"tag", size, 8, WEFT_FIELD_TAG}}}
// clang-format on

/* The number that types[index] has in this context. Peers may differ; the core translates.
 * Any thread. */
WEFT_API uint8_t weft_packet_number(const struct weft_module *self, unsigned index);

/* A packet to send: headers, `extra`, then up to `length` bytes of the buffer from `offset`. */
struct weft_outgoing {
    uint8_t type;
    uint16_t flags;
    uint64_t offset;
    uint64_t length;
    uint64_t own[WEFT_MAX_OWN];
    const void *extra;
    size_t extra_length;
    /* If this packet stops short of that offset, the step sends the next at once, so hardware may
     * take them together. 0 promises nothing. */
    uint64_t burst_end;
};

/* ---- Routes ---- */

/* Properties of an operation that a route may be unable to carry. */
enum weft_trait {
    WEFT_TRAIT_DELIVERY = 1 << 0,
    WEFT_TRAIT_DATA = 1 << 1,
    WEFT_TRAIT_WIDE_DATA = 1 << 2,     /* more than 32 bits of it */
    WEFT_TRAIT_VECTORED_DATA = 1 << 3, /* data, and more than one local or remote piece */
    WEFT_TRAIT_LONG_VECTOR = 1 << 4,   /* more than WEFT_MAX_REMOTE local pieces */
};

enum weft_route_flag {
    WEFT_ROUTE_ONE_PACKET = 1 << 0,        /* carries no more than fits one packet */
    WEFT_ROUTE_RESUMES = 1 << 1,           /* can carry on a message that another route began */
    WEFT_ROUTE_RESUMES_WITH_WEFT = 1 << 2, /* the same, but only to a Weft peer */
    WEFT_ROUTE_INSISTS = 1 << 3, /* a peer without the module is a counted fallback, not a quiet
                                    choice of another route */
    WEFT_ROUTE_TAKES_BLOCKS = 1 << 4, /* gets the small blocks of batches: see weft_op_blocks() */
};

struct weft_route {
    const char *name;
    const char *help;
    uint32_t kind;
    uint32_t flags;
    /* What it can carry. */
    uint64_t smallest;
    uint64_t largest; /* 0: no limit */
    uint32_t refused_traits;
    /* What it needs. A Weft peer must also have the module and the service. */
    uint32_t capabilities;
    uint64_t features; /* on both sides */
    const char *service;
    /* Features that must be equal on both sides for operations with one of these traits. */
    uint64_t equal_features;
    uint32_t equal_for_traits;
    /* Defaults for its ini section. */
    uint32_t priority;
    uint64_t min_size;
    uint64_t max_size;    /* 0: unlimited */
    const char *fallback; /* names, separated by commas */

    /* The first step. When called again, op->done and op->route_word are as it left them. */
    int (*start)(struct weft_module *self, struct weft_op *op);
    /* Optional: the operation leaves the route, however that came about. */
    void (*end)(struct weft_module *self, struct weft_op *op);
    /* Optional: v4 types, untagged and tagged, that carry a whole message behind only a msg_id and
     * the tag. The core may then send a plain message as one of them without calling start(). */
    uint8_t plain_types[2];
};

/* A bit in word 0 of the handshake, set when the module is loaded and the hardware is able. */
struct weft_feature {
    const char *name; /* as the user would change it */
    uint8_t bit;
    uint32_t capabilities;
};

struct weft_protocol {
    uint32_t size;
    uint32_t type_size;
    uint32_t route_size;
    uint32_t feature_size;
    const struct weft_packet_type *types;
    const struct weft_route *routes;
    const struct weft_feature *features;
};

/* static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes); */
#define WEFT_PROTOCOL(...)                                                                         \
    {                                                                                              \
        .size = sizeof(struct weft_protocol), .type_size = sizeof(struct weft_packet_type),        \
        .route_size = sizeof(struct weft_route), .feature_size = sizeof(struct weft_feature),      \
        __VA_ARGS__                                                                                \
    }

/* ---- What a step can do with its operation. The core owns all memory that these return. ---- */

/* Sends one packet, with as much of out->length as fits. Returns the number of buffer bytes sent,
 * which the caller adds to op->done if it needs to; WEFT_ERR_AGAIN; or an error. For WEFT_DELIVERY,
 * send a type with WEFT_PACKET_RECEIPT or await an answer of the protocol's own. */
WEFT_API int64_t weft_op_send(struct weft_op *op, const struct weft_outgoing *out);

/* Modules say how large their weft_outgoing is, so that it can grow. */
WEFT_API int64_t weft_op_send_sized(struct weft_op *op, size_t size,
                                    const struct weft_outgoing *out);
#define weft_op_send(op, ...) weft_op_send_sized(op, sizeof(struct weft_outgoing), __VA_ARGS__)

/* How many bytes of `extra` and buffer fit one packet of this type. */
WEFT_API size_t weft_op_room(const struct weft_op *op, uint8_t type);

/* Stores arrived bytes, dropping those past a short receive, and adds them to op->done.
 * WEFT_ERR_PROTOCOL if they lie outside the operation, WEFT_ERR_ACCESS if its region closed. */
WEFT_API int weft_op_store(struct weft_op *op, uint64_t offset, const void *bytes, size_t length);

/* Copies bytes out of the operation's buffer. */
WEFT_API int weft_op_load(struct weft_op *op, uint64_t offset, void *bytes, size_t length);

/* The local buffer itself, to be used until weft_op_unpin() within the same step. `access` is
 * checked against the regions of a peer's request. Returns the number of pieces or an error. */
WEFT_API int weft_op_pin(struct weft_op *op, uint32_t access, const struct iovec **iov);
WEFT_API void weft_op_unpin(struct weft_op *op);

/* Bytes of a packet that the core allows for describing each block. */
#define WEFT_BLOCK_OVERHEAD 12

/* For a route that takes blocks: those that the operation moves, which fit one packet and add up to
 * its length. Their offsets are into its buffer and its one remote range. Returns their number,
 * which is 0 for an ordinary operation. */
WEFT_API size_t weft_op_blocks(const struct weft_op *op, const struct weft_block **blocks);

/* Opens the local buffer to the peer's hardware until the operation leaves its route, and
 * describes it in ranges[]. Returns their number, or WEFT_ERR_NO_REGISTRATION. */
WEFT_API int weft_op_register(struct weft_op *op, uint32_t access,
                              struct weft_remote ranges[WEFT_MAX_REMOTE]);

/* Closes that buffer to the peer's hardware again; this side may still transfer. WEFT_ERR_AGAIN
 * while the peer is inside: no new access starts, and it is to be called again. Not with
 * WEFT_HW_PINS_MEMORY, where a refused access may break the link. */
WEFT_API int weft_op_withdraw(struct weft_op *op);

enum weft_transfer_verb {
    WEFT_TRANSFER_READ,
    WEFT_TRANSFER_WRITE,
    WEFT_TRANSFER_WRITE_DATA, /* with the operation's data as the immediate */
};

/* Moves bytes `from` to `to` between the local buffer and the same offsets of op->remote[], by
 * hardware. The driver repeats the call, and returns its result, while that is WEFT_POSTED or
 * WEFT_ERR_AGAIN. WEFT_DONE or an error comes once the hardware has let go. op->done is not
 * changed. If a reply says that the peer has everything, its step may return WEFT_DONE at once: the
 * initiator's operation then succeeds when the hardware lets go, however the transfer ends. */
WEFT_API int weft_op_transfer(struct weft_op *op, enum weft_transfer_verb verb, uint64_t from,
                              uint64_t to);

/* For start(): the operation's one remote range as memory of this process, if the hardware can map
 * it and nothing posted earlier is still on its way; else NULL. Do all of the operation there, call
 * weft_op_leave() and send nothing. */
WEFT_API void *weft_op_enter(struct weft_op *op, uint32_t access);
WEFT_API void weft_op_leave(struct weft_op *op);

/* For the start() of an atomic: returns whether the hardware has taken all of it. Then send nothing
 * and return WEFT_DONE. The core declines wherever that could break the order or happen twice. */
WEFT_API bool weft_op_atomic(struct weft_op *op);

/* A driver is the step that runs after WEFT_ERR_AGAIN, a transfer or a pause. */
typedef int weft_driver_fn(struct weft_module *self, struct weft_op *op);

#define WEFT_OP_STATE_SIZE 48

/* Makes `driver` the operation's. Returns WEFT_OP_STATE_SIZE zeroed bytes for its state. */
WEFT_API void *weft_op_drive(struct weft_op *op, struct weft_module *self, weft_driver_fn *driver);

/* That state, or NULL if the operation has another driver. A peer can name any operation in any
 * packet, so a receive step that gets NULL returns WEFT_STRAY. */
WEFT_API void *weft_op_state(struct weft_op *op, weft_driver_fn *driver);

/* Runs the driver again after a while. Returns WEFT_POSTED, for the step to return. */
WEFT_API int weft_op_pause(struct weft_op *op, uint64_t delay_ns);

/* Memory that lasts until the operation leaves its route. Later calls return the same block, and
 * may not ask for more. NULL, with the error text set, if there is none. */
WEFT_API void *weft_op_scratch(struct weft_op *op, size_t size);

/* The functions of a service, and its provider. NULL, with the error text set, if there is none. */
WEFT_API const void *weft_op_service(const struct weft_op *op, const char *name, uint32_t version,
                                     struct weft_module **provider);

/* One word for this module and the operation's peer, 0 at first. NULL if memory ran out. */
WEFT_API uint64_t *weft_op_peer_word(struct weft_op *op, const struct weft_module *self);

/* The enum weft_capability of the hardware that sends to the peer, or 0 while there is none. */
WEFT_API uint32_t weft_op_capabilities(const struct weft_op *op);

/* Whether the peer's handshake has come and shows Weft, or that feature bit. */
WEFT_API bool weft_op_peer_is_weft(const struct weft_op *op);
WEFT_API bool weft_op_peer_has(const struct weft_op *op, unsigned feature_bit);

#endif
