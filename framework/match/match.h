/* The receiving side: packets become messages in order, and messages meet receives. */
#ifndef FRAMEWORK_MATCH_H
#define FRAMEWORK_MATCH_H

#include "operation/op.h"

#define ANY_SENDER 0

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

/* A message that cannot be delivered yet, as the packets that have come. Protocols see them only
 * once a receive has matched. */
struct weft_message {
    struct list queue; /* its peer's early ones, the arrivals, or the claimed */
    struct keyed_node by_sender, by_any, by_id;
    struct peer *peer;
    struct envelope envelope;
    struct stored_packet *packets, **last;
    int status; /* set when no more of it will come */
    bool has_id;
};

/* Receives that wait for messages, and messages that wait for receives. Most messages take the
 * oldest receive, so a receive is indexed only once a message has passed it by. */
struct matcher {
    union { /* the one starts with the other */
        struct operations operations;
        struct station station;
    };
    struct list fresh; /* receives not yet indexed, oldest first; all are newer than the rest */
    size_t receives, indexed;
    struct keyed exact;   /* indexed receives with no ignore mask, by tag and sender */
    struct list masked;   /* the other indexed receives, oldest first */
    struct list arrivals; /* messages, oldest first */
    struct keyed by_tag;  /* messages, each under its sender and under "any" */
    struct list claimed;
    size_t messages;
    uint32_t cancel_cursor;
    bool put_off; /* a message was left with the hardware, which will not wake us for it */
    uint8_t patience;
    struct keyed open; /* matched receives still under way, by sender and msg_id */
    struct keyed held; /* unmatched and early messages, the same */
    size_t held_bytes;
    size_t throttled_peers;
};

/* A peer, with the messages that it has sent. */
struct sender {
    struct queues queues;
    struct list early; /* messages that came before their turn */
    uint32_t our_turn; /* odd while we ask it only to announce its messages */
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

static inline struct key match_key(uint64_t sender_key, uint32_t flags, uint64_t tag)
{
    return (struct key){tag, sender_key | (flags & WEFT_TAGGED)};
}

static inline struct key id_key(const struct peer *peer, uint32_t msg_id, bool early)
{
    return (struct key){msg_id, peer->sender_key | early};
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

/* ---- match.c ---- */

bool matcher_init(struct matcher *matcher);
void matcher_fini(struct matcher *matcher);

/* The oldest receive that takes this message, or NULL. */
struct op *matcher_find(struct matcher *matcher, const struct peer *peer, uint32_t flags,
                        uint64_t tag);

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

/* An unmatched receive with this context, or NULL. */
struct op *matcher_find_context(struct matcher *matcher, const void *context);

void messages_orphan(struct peer *peer, int status);
void messages_drop_all(struct matcher *matcher);

/* ---- message.c: keeping messages, within the limit ---- */

/* NULL if memory ran out. */
struct weft_message *message_open(struct peer *peer, const struct decoded *decoded);
bool message_append(struct weft_message *message, const struct decoded *decoded);
void message_forget_id(struct weft_message *message);
void message_close(struct weft_message *message);

struct envelope envelope_of(const struct decoded *decoded);

/* Whether the packet must stay with the hardware for now. */
bool flow_refuses(const struct peer *peer, const struct decoded *decoded);

/* Asks the peer only to announce its messages, if too many are waiting here. */
void flow_consider(struct peer *peer);

void sender_disconnect(struct peer *peer);

/* ---- receive.c ---- */

int start_receive(struct matcher *matcher, struct peer *peer, const struct weft_request *request);

/* ---- order.c ---- */

void sender_init(struct peer *peer);

/* Works out again whether the peer's messages can be plain. */
void sender_refresh(struct peer *peer);

/* Takes a packet that has a msg_id. Returns WEFT_OK or WEFT_ERR_AGAIN. */
int order_receive(struct peer *peer, const struct decoded *decoded);

#endif
