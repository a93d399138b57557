/* The receiving side: packets become messages in order, and messages meet receives. */
#ifndef FRAMEWORK_MATCH_H
#define FRAMEWORK_MATCH_H

#include "op.h"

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

void messages_orphan(struct peer *peer, int status);
void messages_drop_all(struct weft_ep *ep);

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

/* ---- receive.c ---- */

/* Takes any packet. Returns WEFT_OK or WEFT_ERR_AGAIN. */
int receive_packet(struct link *link, const uint8_t *bytes, size_t size);

/* Runs the packet's step on its operation. */
void receive_deliver(struct op *op, const struct decoded *decoded);

/* Opens the operation that a peer's write, read or atomic asks for, or returns WEFT_ERR_AGAIN. */
int receive_request(struct peer *peer, const struct decoded *decoded);

/* ---- order.c ---- */

/* Takes a packet that has a msg_id. Returns WEFT_OK or WEFT_ERR_AGAIN. */
int order_receive(struct peer *peer, const struct decoded *decoded);

#endif
