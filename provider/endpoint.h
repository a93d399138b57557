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
};

/* Where one kind of operation reports. The first five are indexed by enum weft_kind. */
enum {
    LANE_FETCH = WEFT_RECV + 1,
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

struct endpoint {
    struct fid_ep handle;
    struct domain *domain;
    struct weft_ep *weft;
    weft_peer_t *peers; /* by fi_addr_t; WEFT_ANY_PEER until first used */
    size_t peer_count;
    bool enabled, closing;
    bool unlocked;     /* enabled, in a domain that takes no lock */
    bool directed;     /* FI_DIRECTED_RECV */
    bool needs_source; /* FI_SOURCE: Weft must know each peer before it is heard from */
    struct lane lanes[LANE_COUNT];
    uint64_t transmit_flags, receive_flags; /* the op_flags */
    size_t min_multi_recv;
    struct av *av;
    struct eq *eq;
};

#define UNSUPPORTED_FLAGS (FI_TRIGGER | FI_FENCE | FI_COMMIT_COMPLETE | FI_MULTICAST)

extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
extern struct fi_ops_cm naming_ops;

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **handle,
                  void *context);

static inline void endpoints_progress(const struct endpoints *set)
{
    for (size_t i = 0; i < set->count; i++)
        weft_ep_progress(set->items[i]->weft);
}

/* ---- peers.c ---- */

/* Inserts the address at that index into Weft. */
int peer_learn(struct endpoint *ep, fi_addr_t index);
int peers_learn_all(struct endpoint *ep);
void peer_forget(struct endpoint *ep, fi_addr_t index);

static inline bool peer_known(const struct endpoint *ep, fi_addr_t index)
{
    return index < ep->peer_count && ep->peers[index] != WEFT_ANY_PEER;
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

/* The peer for a request of this kind: WEFT_ANY_PEER for a receive that is not directed. */
int find_peer(struct endpoint *ep, uint32_t kind, fi_addr_t index, weft_peer_t *peer);

/* Takes the lock, fills in the request's size and peer, and posts it. */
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
