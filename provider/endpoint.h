/* An endpoint, and the few steps that every transfer takes on its way to Weft. */
#ifndef PROVIDER_ENDPOINT_H
#define PROVIDER_ENDPOINT_H

#include "provider.h"

/* All that the sink must know about an operation rides in its WEFT_USER_FLAGS. */
enum {
    OP_QUIET = 1 << 24,     /* success is counted, but gets no entry */
    OP_FETCH = 1 << 25,     /* an atomic that counts as a read */
    OP_SCATTERED = 1 << 26, /* the context is a struct scattered_result */
    OP_UNSEEN = 1 << 27,    /* the provider's own: neither counted nor reported */
    OP_AWAITED = 1 << 28,   /* a send that a fence has to wait for */
};

/* Where one kind of operation reports. The first five are indexed by enum weft_kind. */
enum {
    LANE_FETCH = WEFT_RECV + 1,
    LANE_REMOTE_WRITE, /* these two have only a counter */
    LANE_REMOTE_READ,
    LANE_COUNT
};

struct lane {
    struct cq *cq;
    struct counter *counter;
    uint64_t entry_flags[(WEFT_TAGGED | WEFT_DATA) + 1]; /* by those two flags of a completion */
    bool selective;
    uint32_t plain;  /* Weft's flags for a call that takes none */
    uint32_t inject; /* and for fi_inject() and its like */
};

/* How much the application knows of the loss of a peer. */
enum loss {
    LOSS_NONE,
    LOSS_UNTOLD,
    LOSS_IN_EVENT,
    LOSS_TOLD, /* by a call's result or a completion */
};

/* What one endpoint knows of one entry of its address vector. */
struct contact {
    struct keyed_node in_av;
    struct endpoint *ep;
    weft_peer_t handle;
    enum loss loss;
    size_t awaited_sends;
};

struct peer {
    weft_peer_t handle; /* the contact's, or WEFT_ANY_PEER until first used and after a loss */
    struct contact *contact;
};

struct endpoint {
    struct fid_ep handle;
    struct ward ward;
    struct weft_ep *weft;
    struct peer *peers; /* by fi_addr_t */
    size_t peer_count;
    bool short_way; /* a message needs nothing but a known peer */
    bool open_way;  /* nor a guard; never written if there is one, so it is read without */
    bool enabled, closing, parked;
    bool fences;             /* FI_FENCE */
    bool is_target;          /* FI_RMA_EVENT */
    bool counts_for_regions; /* it shares a guard with their counters */
    bool directed;           /* FI_DIRECTED_RECV */
    bool needs_source;       /* FI_SOURCE: Weft must know each peer before it is heard from */
    struct lane lanes[LANE_COUNT];
    uint64_t transmit_flags, receive_flags; /* the op_flags */
    size_t min_multi_recv;
    size_t idleness;
    struct list bindings;
    struct list in_domain, in_listeners, in_targets;
    struct domain *domain;
    struct av *av;
    struct eq *_Atomic eq;
};

#define UNSUPPORTED_FLAGS (FI_TRIGGER | FI_COMMIT_COMPLETE | FI_MULTICAST)

extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
extern struct fi_ops_cm naming_ops;

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **handle,
                  void *context);

static inline void endpoint_choose_way(struct endpoint *ep)
{
    ep->short_way = ep->enabled && !ep->parked && !ep->fences;
    if (!ep->ward.own)
        ep->open_way = ep->short_way;
}

void endpoint_set_parked(struct endpoint *ep, bool parked);
void endpoint_park_if_crowded(struct endpoint *ep);

/* Comes before every call on ep->weft. */
static inline void endpoint_rouse(struct endpoint *ep)
{
    if (unlikely(ep->parked))
        endpoint_set_parked(ep, false);
}

/* Takes the guard, for calls on ep->weft. */
static inline void endpoint_enter(struct endpoint *ep)
{
    ward_lock(&ep->ward);
    endpoint_rouse(ep);
}

static inline void endpoint_leave(struct endpoint *ep)
{
    ward_unlock(&ep->ward);
}

/* ---- peers.c ---- */

/* Inserts the address at that index into Weft, which gives a lost peer a fresh start. */
int peer_learn(struct endpoint *ep, fi_addr_t index);
int peers_learn_all(struct endpoint *ep); /* needs the domain's lock too */
void peer_forget(struct endpoint *ep, fi_addr_t index);
void peers_fini(struct endpoint *ep); /* needs only the domain's lock */

/* The peer for a request of this kind, with these flags: WEFT_ANY_PEER for a receive that is not
 * directed. */
int peer_find(struct endpoint *ep, uint32_t kind, uint32_t flags, fi_addr_t index,
              weft_peer_t *peer);

/* The contact that a completion names, or NULL. */
struct contact *contact_of(const struct endpoint *ep, const struct weft_completion *done);
void contact_lose(struct contact *contact, enum loss loss);

/* As call_failed(), for a transfer to a peer. */
int peer_refused(struct endpoint *ep, fi_addr_t index, int status);

static inline int peer_result(struct endpoint *ep, fi_addr_t index, int status)
{
    return likely(status == WEFT_OK) ? 0 : peer_refused(ep, index, status);
}

static inline bool peer_known(const struct endpoint *ep, fi_addr_t index)
{
    return index < ep->peer_count && ep->peers[index].handle != WEFT_ANY_PEER;
}

static inline bool is_loss(int status)
{
    return status == WEFT_ERR_UNREACHABLE || status == WEFT_ERR_NO_HANDSHAKE ||
           status == WEFT_ERR_PEER_LOST;
}

static inline struct key contact_key(fi_addr_t index)
{
    return (struct key){.high = index};
}

/* A peer's context in Weft is its index plus one, so a stranger's NULL is FI_ADDR_NOTAVAIL. */
static inline fi_addr_t peer_index(const void *peer_context)
{
    return (uintptr_t)peer_context - 1;
}

/* ---- post.c ---- */

/* Weft's flags for an operation on that lane with these libfabric flags. */
uint32_t lane_flags(const struct endpoint *ep, unsigned lane, uint64_t flags);

/* Works out each lane's `plain` and `inject` from the bindings and op_flags. */
void lanes_prepare(struct endpoint *ep);

/* Takes the guard, fills in the request's size and peer, and posts it. */
ssize_t post(struct endpoint *ep, fi_addr_t index, struct weft_request *request);

/* ---- sink.c ---- */

/* A fetching atomic whose previous values go to several buffers. The sink frees it. */
struct scattered_result {
    void *context;
    size_t count;
    struct iovec iov[WEFT_MAX_IOV];
    _Alignas(16) uint8_t bytes[WEFT_MAX_ATOMIC];
};

weft_sink_fn sink;

/* Writes the entry for a completion, successful or not, to the lane's queue. */
void lane_report(const struct lane *lane, const struct weft_completion *done);

/* ---- atomic.c ---- */

int atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                 struct fi_atomic_attr *attr, uint64_t flags);

#endif
