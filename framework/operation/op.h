/* An operation, from posting or arrival to its one completion. */
#ifndef FRAMEWORK_OP_H
#define FRAMEWORK_OP_H

#include "peer/peer.h"

#define INLINE_IOV WEFT_MAX_REMOTE
/* A smaller payload is copied, even for hardware that can take it from where it is. */
#define SMALLEST_GATHER 8192

enum op_mark {
    OP_LIVE = 1 << 0,
    OP_POSTED = 1 << 1,     /* a receive in the matcher */
    OP_OPEN = 1 << 2,       /* a matched receive in matcher.open */
    OP_STARTING = 1 << 3,   /* its route's start() has yet to get through */
    OP_FINISHED = 1 << 4,   /* its protocol is done with it, or it has failed */
    OP_REPORTED = 1 << 5,   /* the application has its completion */
    OP_UNFINISHED = 1 << 6, /* counted in operations.unfinished */
    OP_RUNNING = 1 << 7,    /* counted in queues.one_sided_running */
    OP_AWAITS_RECEIPT = 1 << 8,
    OP_SENDS_RECEIPT = 1 << 9,
    OP_HAS_MSG_ID = 1 << 10,
    OP_HAS_REMOTE_ID = 1 << 11,
    OP_ROUTE_SENT = 1 << 12, /* a route has sent a packet for it */
    OP_ANNOUNCED = 1 << 13,
    OP_TRANSFERRING = 1 << 14,
    OP_PINNED = 1 << 15,     /* a transfer holds its regions open */
    OP_STRANDED = 1 << 16,   /* it lost its link, and ends when the peer fails */
    OP_ORPHANED = 1 << 17,   /* its sender is gone, so it may only use what has arrived */
    OP_PEER_KNOWS = 1 << 18, /* the peer need not be told of its failure */
    OP_ON_ARRIVAL = 1 << 19, /* its WEFT_DELIVERY is the core's, for a weaker wish */
    OP_RETIRED = 1 << 20,    /* a WEFT_MULTI buffer that takes no more messages */
    OP_TRANSFER_BEGUN = 1 << 21,
    OP_SIMPLE = 1 << 22,    /* a receive into one piece, which a plain message may complete */
    OP_INDEXED = 1 << 23,   /* a posted receive that is no longer in matcher.fresh */
    OP_CONFIRMED = 1 << 24, /* the peer has all of it, so a transfer under way no longer counts */
    OP_BATCH = 1 << 27,
    OP_PIECE = 1 << 28,     /* of the batch that is its parent */
    OP_OWES_DATA = 1 << 29, /* its write has landed, and the peer has yet to be told */
};

struct op {
    struct weft_op public;
    struct peer *peer; /* NULL while any may match, and for a flush of all */
    void *context;
    uint64_t tag, ignore, sequence;
    uint32_t marks;
    uint32_t iov_count;

    /* A plain receive leaves all this zero, so only op_release() has to clear it. */
    int status, vendor_code;
    char *cause;
    uint64_t data;
    uint32_t msg_id, remote_id;
    uint32_t traits;
    uint32_t tickets; /* packets and transfers that hardware holds */
    size_t awaited;   /* a WEFT_MULTI buffer's parts, a batch's pieces, receipts on arrival */
    size_t min_free;
    struct op *parent; /* the WEFT_MULTI buffer or the batch that it is part of */
    const struct table *table;
    const struct route *route;
    weft_driver_fn *driver;
    struct weft_module *driver_module;
    uint64_t wake_ns;
    uint64_t cursor, turn_start; /* of a transfer */
    unsigned borrowed_device;
    int transfer_status;
    uint16_t exposed_count;
    uint16_t exposed_for; /* the enum weft_access bits that the request has needed */
    void *copy;           /* of the application's bytes */
    void *scratch;
    struct weft_region **borrowed; /* one for each piece of the buffer */
    struct weft_region *gathered;  /* covers a buffer of one piece, for packets sent in place */

    /* From here on, nothing is cleared. */
    struct operations *owner;
    struct iovec *iov;
    uint32_t id;
    struct list queue;
    struct op *next_free;
    struct iovec inline_iov[INLINE_IOV];
    struct list sibling; /* in queues.tied */
    union {
        struct keyed_node key; /* of a receive */
        struct list place[2];  /* in scope.order: its peer's, and its endpoint's */
    };
    struct weft_region *exposed[WEFT_MAX_REMOTE]; /* that a peer's request names */
    uint64_t state[WEFT_OP_STATE_SIZE / sizeof(uint64_t)];
};

/* Operations live in chunks, so that an id from the wire finds one by index. */
struct op_store {
    struct op *free;
    struct op *resting; /* failed ones, reused last since late packets may still name them */
    struct op **chunks;
    uint32_t count, resting_count;
    uint32_t resident;   /* `count`, less the slots of chunks that were given back */
    uint32_t first_gap;  /* no chunk before this one was given back */
    uint32_t trim_below; /* operations in use */
    uint32_t generation; /* for new chunks */
};

/* What a flush can wait for: one peer's writes, reads and atomics, or all. */
struct scope {
    struct list order; /* those and the flushes, oldest first */
    struct list sound; /* the flushes that wait for nothing that has failed */
};

/* An endpoint's operations. */
struct operations {
    struct station station;
    weft_sink_fn *sink;
    void *sink_arg;
    uint64_t completions;
    uint64_t sequence;      /* numbers operations as they are posted */
    uint64_t unpolled_cost; /* of the sends since the last progress */
    bool expects_access;    /* a buffer has been opened to a peer, whose access this side serves */
    uint64_t stored_bytes;  /* by protocols, since the application's last progress */
    uint64_t copied_bytes;  /* that injects and WEFT_COPY hold */
    struct op_store store;
    size_t room;       /* how many more it may start, by limits.operations */
    size_t unfinished; /* operations under way that close should wait for */
    struct scope scope;
    struct list paused; /* the first is due first */
    struct list batches;
    uint64_t packets_sent; /* tells whether operations move */
    uint32_t told;         /* enum told */
    /* The two calls upwards. A receive that is OP_POSTED or OP_OPEN has ended: */
    void (*leave_matcher)(struct op *op);
    /* Every posted receive that names a peer must be in its queues.tied: */
    void (*tie_receives)(struct operations *operations);
};

/* Limits that have held a caller back, and have been logged. */
enum told {
    TOLD_OPERATIONS = 1 << 0,
    TOLD_RECEIVES = 1 << 1,
    TOLD_UNEXPECTED = 1 << 2,
    TOLD_OVERDRAFT = 1 << 3,
    TOLD_UNPACKED = 1 << 4,
    TOLD_COPIES = 1 << 5,
};

/* Part of the wire protocol: a packet of a message or an atomic costs its size and this much, for
 * keeping it, and a session starts with FIRST_CREDIT. */
#define PACKET_COST 192
#define FIRST_CREDIT (128U << 10)
#define CREDIT_PLEA 0x1 /* the flag of a CREDIT packet that asks for more */

struct credit {
    int64_t left;
    uint64_t granted;       /* in all */
    uint64_t after_atomics; /* above the sequence of every starved atomic */
};

/* A peer, with the operations that wait for it. */
struct queues {
    struct peer peer;
    /* A short message is plain if its flags, masked, are plain_flags. */
    uint32_t plain_mask, plain_flags;
    uint8_t plain_types[2];
    bool pleaded;     /* we have asked for more credit since the last grant */
    bool in_line : 1; /* all one-sided operations under way are writes that ordered hardware has */
    bool fence_stands : 1; /* one has followed them through a fence, which holds for the others */
    uint32_t their_turn;   /* odd while it asks us only to announce messages */
    struct weft_route_stats *plain_stats;
    struct weft_traffic_stats *plain_carried;
    struct credit credit;
    uint32_t one_sided_running;
    uint32_t settled_msg_id; /* the peer is known to have taken all before this one */
    struct scope scope;
    struct list tied;     /* its operations; a posted receive only after tie_receives() */
    struct list fenced;   /* behind a fence */
    struct list held;     /* until there is a link or a handshake */
    struct list runnable; /* until there is room */
    struct list starved;  /* until there is credit, oldest first */
};

/* A sender that never makes progress would never hear that its receiver is over its limit, so a
 * post makes some once this much has gone out. Small messages count as MESSAGE_COST. */
#define UNPOLLED_LIMIT (4U << 20)
#define MESSAGE_COST 1024

static inline struct operations *operations_of(const struct peer *peer)
{
    return (struct operations *)peer->station;
}

static inline struct queues *queues_of(const struct peer *peer)
{
    return (struct queues *)peer;
}

static inline void operations_complete(struct operations *operations,
                                       const struct weft_completion *completion)
{
    operations->completions++;
    operations->sink(operations->sink_arg, completion);
}

static inline bool first_time(struct operations *operations, enum told limit)
{
    bool first = !(operations->told & limit);

    operations->told |= limit;
    return first;
}

static inline struct op *op_of(struct weft_op *public)
{
    return (struct op *)public;
}

/* What an operation's flags tell the hardware. WEFT_NOW overrides WEFT_MORE. */
static inline uint32_t hints_of(uint32_t flags)
{
    _Static_assert(WEFT_MORE / WEFT_NOW * WEFT_HINT_NOW == WEFT_HINT_MORE,
                   "they differ by a shift");
    return (flags & ~(flags << 1 & WEFT_MORE)) / WEFT_NOW & (WEFT_HINT_NOW | WEFT_HINT_MORE);
}

static inline bool is_fallback_reason(int status)
{
    return status <= WEFT_ERR_NO_REGISTRATION && status > WEFT_ERR_NO_REGISTRATION - 32;
}

/* A piece that lists many small blocks, which only its own route can read. */
static inline bool op_is_packed(const struct op *op)
{
    return (op->marks & OP_PIECE) && op->copy;
}

static inline uint64_t op_copied_bytes(const struct op *op)
{
    return op->public.flags & (WEFT_COPY | WEFT_INJECT) ? op->public.length : 0;
}

static inline bool op_is_one_sided(const struct op *op)
{
    return !op->public.incoming && op->public.kind >= WEFT_WRITE && op->public.kind <= WEFT_ATOMIC;
}

/* ---- store.c: where operations live ---- */

/* A new operation with an empty buffer, when operations->store.free is known to have one. */
static inline struct op *op_take(struct operations *operations, struct peer *peer, uint32_t kind,
                                 bool incoming, uint32_t flags, void *context)
{
    struct op *op = operations->store.free;

    operations->store.free = op->next_free;
    op->public.kind = kind;
    op->public.flags = flags;
    op->public.incoming = incoming;
    op->public.capacity = 0;
    op->peer = peer;
    op->context = context;
    op->tag = 0;
    op->sequence = operations->sequence++;
    op->marks = OP_LIVE;
    op->iov_count = 0;
    if (peer)
        peer->ops++;
    return op;
}

static inline void op_tie(struct op *op)
{
    list_append(&queues_of(op->peer)->tied, &op->sibling);
}

/* The same, or NULL with the error text set. */
struct op *op_open(struct operations *operations, struct peer *peer, uint32_t kind, bool incoming,
                   uint32_t flags, void *context);

/* Frees a receive that was only ever posted and matched by a plain message. */
static inline void op_release_plain(struct operations *operations, struct op *op)
{
    if (op->peer)
        op->peer->ops--;
    op->marks = 0;
    op->next_free = operations->store.free;
    operations->store.free = op;
}

void op_release(struct op *op);

/* The live operation with this id that is tied to this peer, or NULL. */
struct op *op_find(const struct peer *peer, uint32_t id);

/* Slots 0 to operations->store.count - 1, live or not. */
struct op *op_at(const struct operations *operations, uint32_t index);

/* Frees unused chunks if few operations are in use. Returns the bytes that it freed. */
size_t ops_trim(struct operations *operations, size_t in_use);

void ops_init(struct operations *operations);
void ops_fini(struct operations *operations);

/* ---- op.c: steps and endings ---- */

/* From here on, closing the endpoint waits for it. */
void op_activate(struct op *op);

/* Acts on what a step returned. The operation may be gone afterwards, as after the next two. */
void op_advance(struct op *op, int result);

/* Fails it, for the reason in the error text. */
void op_fail(struct op *op, int status);

/* Ends it if nothing more is awaited. */
void op_settle(struct op *op);

/* Has its start() or driver run once there is room. */
void op_enqueue(struct op *op);

/* Gives back what its route holds. The second also takes it out of its queue. */
void op_forget_route(struct op *op);
void op_leave_route(struct op *op);

/* A copy from the endpoint's pool, or NULL. */
char *op_copy_text(struct op *op, const char *text);

/* Fails all operations, or those tied to `peer`, after adding `marks` to them. */
void ops_fail_all(struct operations *operations, struct peer *peer, int status, int vendor_code,
                  const char *cause, uint32_t marks);

/* Ends those that only wait for hardware, which has been closed. */
void ops_forget_tickets(struct operations *operations);

/* Returns when the next one that is still paused will be due. */
uint64_t ops_wake_paused(struct operations *operations);

/* ---- report.c: what the application and the peer are told ---- */

void op_report(struct op *op);
void op_tell_peer(struct op *op);
void reject_message(struct peer *peer, uint32_t msg_id);
void reject_op(struct peer *peer, uint32_t remote_id, int status);
void reject_receive(struct peer *peer, const struct decoded *decoded);

/* Sets the error text to what a peer wrote into a packet, and returns the status that it gave. */
int peer_complaint(const struct decoded *decoded);

/* ---- buffer.c: an operation's memory ---- */

int op_set_buffer(struct op *op, const struct iovec *iov, size_t count);

/* Makes the ranges of a peer's request the buffer, if their keys allow `access`. */
int op_expose(struct op *op, const void *ranges, size_t count, uint32_t access);

/* The contiguous piece at `offset`, which is below the capacity. */
struct iovec op_piece(const struct op *op, uint64_t offset, unsigned *index);

/* Registers the buffer with the peer's hardware, unless that is done. */
int op_borrow(struct op *op, uint32_t access);
/* What covers that piece on the link's device, or NULL. It registers nothing: a copy costs less. */
const struct weft_registration *op_registration(struct op *op, unsigned index);
void op_return_borrowed(struct op *op);
void op_release_buffer(struct op *op);

/* ---- start.c: from a checked request to an operation ---- */

uint32_t op_traits(const struct op *op);
int start_outgoing(struct peer *peer, const struct weft_request *request, uint64_t length);

/* The answer to a post while operations->room is 0. */
int start_refuse(struct operations *operations);

/* ---- flush.c ---- */

void scope_init(struct scope *scope);

/* A write, read or atomic starts. */
void scopes_enter(struct op *op);

/* It ends, or a flush does. */
void scopes_leave(struct op *op);

int start_flush(struct operations *operations, struct peer *peer,
                const struct weft_request *request);

/* ---- deliver.c: packets that arrive ---- */

/* The step of a message that is all in one payload. */
int op_store_whole(struct op *op, const void *bytes, size_t length);

/* Runs the packet's step on its operation. */
void receive_deliver(struct op *op, const struct decoded *decoded);

/* Opens the operation that a peer's write, read or atomic asks for, or returns WEFT_ERR_AGAIN. */
int receive_request(struct peer *peer, const struct decoded *decoded);

void send_receipt(struct peer *peer, uint32_t remote_id, uint32_t msg_id);
void receive_reply(struct peer *peer, const struct decoded *decoded);

/* ---- credit.c: what the peer lets us send ---- */

static inline void credit_spend(struct peer *peer, size_t packet_size)
{
    if (unlikely((queues_of(peer)->credit.left -= (int64_t)(packet_size + PACKET_COST)) <= 0))
        peer->plain_limit = 0;
}

void credit_start(struct peer *peer);

/* Lifts the limit once the handshake shows that the peer counts no credit. */
void credit_settle(struct peer *peer);
void credit_receive(struct peer *peer, uint64_t total);

/* If the credit is used up, tells the peer that something is stuck that it cannot know of. */
void credit_plead(struct peer *peer);

/* Whether a message or an atomic may start. If not, it has joined the starved. */
bool credit_admits(struct op *op);

/* Makes the oldest starved operation runnable, if there is one and there is credit. */
bool credit_release_one(struct peer *peer);

/* ---- ordered.c: what ordered hardware saves ---- */

/* Whether it is a write that may follow those under way at once, fence or no fence. */
bool ordered_may_follow(struct op *op);

/* Whether it is a write that ordered hardware has all of. */
bool ordered_is_in_line(const struct op *op);

/* ---- send.c: routing what this side starts ---- */

void queues_init(struct peer *peer);

/* Works out again whether messages can be plain, after anything they depend on has changed. */
void queues_refresh(struct peer *peer);

/* Takes over a new operation. */
void send_submit(struct op *op);

/* The same for a piece of a batch, which has passed the fence. `route` may be NULL. */
void send_piece(struct op *op, const struct route *route);

/* Runs the peer's waiting operations. Returns false if some still wait for room. */
bool send_resume(struct peer *peer);

/* Frees the route tables of earlier plans, unless a peer or an operation still has them. */
void send_forget_tables(struct operations *operations);

void send_throttle(struct peer *peer, uint32_t turn);
void send_matched(struct op *op);
void send_fall_back(struct op *op, int reason);

/* Whether the peer's link can take a packet or a transfer now: WEFT_OK, WEFT_ERR_AGAIN or an error.
 */
static inline int op_link_status(const struct op *op)
{
    if (unlikely(op->marks & OP_ORPHANED))
        return weft_fail(WEFT_ERR_PEER_LOST, "its sender is gone");
    return op->peer->link && list_empty(&op->peer->backlog) ? WEFT_OK : WEFT_ERR_AGAIN;
}

#endif
