/* The receiving side: packets become messages in order, and messages meet receives. */
#ifndef FRAMEWORK_MATCH_H
#define FRAMEWORK_MATCH_H

#include "operation/op.h"
#include "views.h"

/* So few receives or messages are compared one by one, which is cheaper than to index them. */
#define SHORT_SEARCH 8

/* What any packet of a message says about it. */
struct envelope {
    uint64_t tag, data, length;
    uint32_t msg_id;
    uint32_t flags; /* WEFT_TAGGED and WEFT_DATA */
};

struct stored_packet {
    struct stored_packet *next;
    size_t size;
    uint8_t bytes[];
};

/* Files a message in matcher.index: under a view, or as one of these. */
enum entry_kind {
    BY_MSG_ID = MAX_VIEWS,
    AS_EARLY,
    AS_CLAIMED,
};

struct entry {
    struct keyed_node node;
    struct weft_message *message;
    struct entry *next;
    unsigned kind;
};

/* A message that cannot be delivered yet, as the packets that have come. Protocols see them only
 * once a receive has matched. */
struct weft_message {
    struct list arrival; /* in matcher.arrivals, while it waits for a receive */
    struct list sibling; /* in one of its sender's three lists */
    struct peer *peer;
    struct envelope envelope;
    struct entry *entries;
    struct stored_packet *later, **last;
    int status; /* set when no more of it will come */
    uint32_t size;
    uint16_t views;  /* those that it is filed under */
    bool whole;      /* `bytes` is all its payload, and needs no protocol */
    uint8_t bytes[]; /* otherwise, its first packet */
};

/* Receives that wait for messages, and messages that wait for receives. Most are taken in order, so
 * either is indexed only once a search has had to go past it. */
struct matcher {
    union { /* the one starts with the other */
        struct operations operations;
        struct station station;
    };
    struct list fresh; /* receives not yet indexed, oldest first; all are newer than the rest */
    size_t receives, indexed;
    size_t messages;
    struct list arrivals; /* messages, oldest first */
    size_t held_bytes;
    struct list restrained; /* senders that are throttled, or whose credit is withheld */
    uint64_t review_ns;     /* when to look at those again */
    bool peek_missed;       /* for any sender, since the last look */
    uint64_t bonuses;       /* the sum of the senders' */
    uint32_t bonus_count;

    uint32_t for_anyone;     /* indexed receives that name no sender */
    struct keyed posted;     /* indexed receives, each under its view */
    struct list viewless;    /* those for which no view was left, oldest first */
    struct keyed by_context; /* indexed receives, for cancelling */
    struct list unlisted;    /* those that are not in by_context yet */
    struct keyed open;       /* matched receives still under way, by sender and msg_id */
    struct keyed index;      /* the entries of messages */
    struct views receive_views, message_views;
};

/* What a peer may send us in this session. Amounts are of credit. */
struct flow {
    int64_t until_renewal;
    uint64_t renew_at, granted; /* totals */
    uint32_t bonus;             /* its share of the budget for large windows */
    uint32_t turn;              /* odd while we ask it only to announce its messages */
    uint8_t small_run;          /* its latest announcements that were of small messages */
    bool withheld;              /* a renewal is due, but too much of its is stored */
    bool taken;                 /* one of its messages was received since the last review */
    bool wanted;                /* something is known to wait for its next credit */
    uint32_t awaited;           /* indexed receives that name it; these outlast a session */
};

/* A peer, with the messages that it has sent. */
struct sender {
    struct queues queues;
    struct list waiting; /* for a receive, oldest first */
    struct list early;   /* they came before their turn */
    struct list claimed;
    size_t stored; /* the bytes that all those take */
    struct flow flow;
    struct list restrained;
};

static inline struct matcher *matcher_of(const struct peer *peer)
{
    return (struct matcher *)peer->station;
}

static inline struct matcher *matcher_over(const struct op *op)
{
    return (struct matcher *)op->owner;
}

static inline struct sender *sender_of(const struct peer *peer)
{
    return (struct sender *)peer;
}

static inline void set_pattern(struct op *op, uint32_t flags, uint64_t tag, uint64_t ignore)
{
    op->tag = flags & WEFT_TAGGED ? tag : 0;
    op->ignore = flags & WEFT_TAGGED ? ignore : 0;
}

static inline struct key id_key(const struct peer *peer, uint32_t msg_id, unsigned kind)
{
    return (struct key){msg_id, peer->sender_key | (uint64_t)kind << KIND_SHIFT};
}

static inline bool receive_takes(const struct op *op, const struct peer *peer, uint32_t flags,
                                 uint64_t tag)
{
    return !((op->tag ^ tag) & ~op->ignore) && !((op->public.flags ^ flags) & WEFT_TAGGED) &&
           (!op->peer || op->peer == peer);
}

/* The oldest receive, if it takes this message and so no search is needed. Else NULL. */
static inline struct op *matcher_next(const struct matcher *matcher, const struct peer *peer,
                                      uint32_t flags, uint64_t tag)
{
    struct op *op = container_of(matcher->fresh.next, struct op, queue);

    return !matcher->indexed && matcher->receives && receive_takes(op, peer, flags, tag) ? op
                                                                                         : NULL;
}

static inline void matcher_add(struct matcher *matcher, struct op *op)
{
    op->marks |= OP_POSTED;
    matcher->receives++;
    list_append(&matcher->fresh, &op->queue);
}

void matcher_unindex(struct matcher *matcher, struct op *op);

static inline void matcher_remove(struct matcher *matcher, struct op *op)
{
    if (unlikely(op->marks & OP_INDEXED))
        matcher_unindex(matcher, op);
    op->marks &= ~(uint32_t)OP_POSTED;
    matcher->receives--;
    list_remove(&op->queue);
}

/* ---- posted.c: finding a receive ---- */

/* The oldest receive that takes this message, or NULL. */
struct op *matcher_find(struct matcher *matcher, const struct peer *peer, uint32_t flags,
                        uint64_t tag);

void matcher_index_all(struct matcher *matcher);

/* Whether a posted receive could take a message from this peer. */
bool matcher_awaits(struct matcher *matcher, const struct peer *peer);

/* An unmatched receive with this context, or NULL. */
struct op *matcher_find_context(struct matcher *matcher, const void *context);

/* ---- waiting.c: finding a message ---- */

static inline void waiting_add(struct weft_message *message)
{
    struct matcher *matcher = matcher_of(message->peer);

    matcher->messages++;
    matcher->station.stats->unexpected_messages++;
    list_append(&matcher->arrivals, &message->arrival);
    list_append(&sender_of(message->peer)->waiting, &message->sibling);
}

/* Takes it out of every search. It may have left them already. */
void waiting_remove(struct weft_message *message);

/* The oldest waiting message that such a receive takes, or NULL. */
struct weft_message *waiting_find(struct matcher *matcher, const struct peer *peer, uint32_t flags,
                                  uint64_t tag, uint64_t ignore);

/* Files it as BY_MSG_ID, AS_EARLY or AS_CLAIMED. Returns false if memory ran out. */
bool message_file(struct weft_message *message, enum entry_kind kind);

/* Drops its entries whose kind is in the set. */
void message_unfile(struct weft_message *message, uint32_t kinds);

struct weft_message *message_by_id(const struct peer *peer, uint32_t msg_id, enum entry_kind kind);

/* `message` need not point at anything. */
bool message_is_claimed(const struct matcher *matcher, const struct weft_message *message);

static inline void message_forget_id(struct weft_message *message)
{
    message_unfile(message, 1U << BY_MSG_ID | 1U << AS_EARLY);
}

/* ---- match.c ---- */

bool matcher_init(struct matcher *matcher);
void matcher_fini(struct matcher *matcher);

/* Matches the packet that opens the peer's next message, or keeps it. WEFT_ERR_AGAIN, with nothing
 * changed, if it can do neither; `kept` says that the packet counts against the limit already. */
int match_arrival(struct peer *peer, const struct decoded *decoded, bool kept);

/* Matches a new receive, or adds it to the matcher. On error the operation is released. */
int match_receive(struct op *op);

/* Gives a claimed message to a new receive. On error the operation is released. */
int match_claimed(struct op *op, struct weft_message *message);

/* Drops a waiting message whose sender cancelled it, unless it is claimed. */
void match_withdraw(struct weft_message *message);

int match_peek(struct matcher *matcher, weft_peer_t handle, uint64_t tag, uint64_t ignore,
               uint32_t flags, struct weft_completion *found, struct weft_message **claimed);

void messages_orphan(struct peer *peer, int status);
void messages_drop_all(struct matcher *matcher);

/* ---- message.c: keeping messages ---- */

/* A message that is all in this payload, or NULL if memory ran out. */
struct weft_message *message_open_whole(struct peer *peer, const struct envelope *envelope,
                                        const void *payload);

/* The same for one that starts with this packet. It is filed as `kind`, for the rest to find. */
struct weft_message *message_open(struct peer *peer, const struct decoded *decoded,
                                  enum entry_kind kind);
bool message_append(struct weft_message *message, const struct decoded *decoded);
void message_close(struct weft_message *message);

/* Goes through the packets of a message that is not whole. */
struct reader {
    const struct weft_message *message;
    const struct stored_packet *next;
    bool begun;
};

/* WEFT_OK, WEFT_ERR_NOT_FOUND after the last, or WEFT_ERR_PROTOCOL. */
int message_read(struct reader *reader, struct decoded *decoded);

struct envelope envelope_of(const struct decoded *decoded);

/* ---- flow.c: giving credit, and holding senders back ---- */

void flow_start(struct peer *peer);
void flow_renew(struct peer *peer);

/* Counts a packet of a message or an atomic. */
static inline void flow_count(struct peer *peer, size_t packet_size)
{
    if (unlikely((sender_of(peer)->flow.until_renewal -= (int64_t)(packet_size + PACKET_COST)) < 0))
        flow_renew(peer);
}

/* The application has sought a message of this peer, or of any (NULL), and found none. It may be
 * behind those that are held back. */
static inline void flow_note_miss(struct matcher *matcher, const struct peer *peer)
{
    *(peer ? &sender_of(peer)->flow.wanted : &matcher->peek_missed) = true;
}

/* Takes a CREDIT packet. */
void flow_receive(struct peer *peer, const struct weft_packet *packet);

/* Whether the packet must stay with the hardware for now. Never, if its sender keeps to credit. */
bool flow_refuses(const struct peer *peer, const struct decoded *decoded);

/* Its handshake has come. */
void flow_welcome(struct peer *peer);

/* So many more bytes of the peer's are stored, past memory.max_unexpected. */
void flow_consider(struct peer *peer, size_t size);

/* It has announced a message that no receive takes yet. */
void flow_note_announcement(struct peer *peer, uint64_t length);

/* One of the peer's messages has been taken, while some sender is restrained. */
void flow_relieve(struct peer *peer);

/* Due at matcher.review_ns. */
void flow_review(struct matcher *matcher, uint64_t now_ns);

void sender_disconnect(struct peer *peer);

/* ---- upkeep.c ---- */

/* Cheap unless a burst has ended. */
void matcher_give_back(struct matcher *matcher);

/* ---- receive.c ---- */

int start_receive(struct matcher *matcher, struct peer *peer, const struct weft_request *request);

/* ---- order.c ---- */

void sender_init(struct peer *peer);

/* Works out again whether the peer's messages can be plain. */
void sender_refresh(struct peer *peer);

/* Takes a packet that has a msg_id. Returns WEFT_OK or WEFT_ERR_AGAIN. */
int order_receive(struct peer *peer, const struct decoded *decoded);

/* Whether the packet shows that a peer without sessions counts its msg_ids from 0 again. */
bool order_starts_over(struct peer *peer, const struct decoded *decoded);

#endif
