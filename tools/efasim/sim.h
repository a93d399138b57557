/* The inside of the preloaded library: each verbs object, as its own process sees it.
 *
 * The fabric's lock also guards these. It is the innermost lock: nothing allocates, frees or
 * unmaps under it, since both this library and libfabric hook those calls. */
#ifndef EFASIM_SIM_H
#define EFASIM_SIM_H

#include <errno.h>
#include <weft/kit/descriptor.h>

#include "abi.h"
#include "fabric.h"

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct device {
    struct ibv_device ibv;
    int index;
};

struct context {
    owner_t owner;
    int device;
    struct verbs_context verbs;
};

struct pd {
    struct ibv_pd ibv; /* handle: its slot */
    atomic_uint users;
};

struct channel {
    struct ibv_comp_channel ibv;
    uint64_t serial;
};

struct cq {
    struct ibv_cq_ex ibv; /* handle: its slot */
    struct efadv_cq efa;
    atomic_uint users;
    atomic_uint events;
    unsigned empty_polls;
    bool has_current; /* `current` still takes up its place in a work queue */
    struct fabric_completion current;
};

enum operation {
    OP_SEND,
    OP_READ,
    OP_WRITE,
};

/* A work request, from its doorbell to its completion. */
struct request {
    uint64_t wr_id;
    enum operation operation;
    bool has_immediate, has_data, has_address, is_inline;
    uint32_t immediate;
    uint32_t sge_count;
    struct fabric_sge sges[MAX_SEND_SGE];
    uint8_t inline_data[MAX_INLINE];
    uint64_t length;
    uint64_t remote_address;
    uint32_t rkey, qkey, qp_number;
    uint16_t ah_pd, device;

    bool finished; /* only its completion is left to write */
    enum status status;
    uint8_t bounces, pauses;
    uint8_t turns_held;
    uint64_t due_ns;
};

struct qp {
    struct ibv_qp_ex ibv;    /* handle: its slot */
    void *later_builders[8]; /* newer headers make ibv_qp_ex longer */
    struct ibv_qp_cap cap;
    uint64_t operations; /* IBV_QP_EX_WITH_* */
    bool signal_all;
    uint8_t rnr_retry;
    uint64_t random;
    /* Places taken in the work queues. One is free again when the poll moves past its entry. */
    atomic_uint sends, receives;

    struct request *batch; /* being built, under the QP's mutex */
    uint32_t batch_count;
    int batch_error;

    struct request *flight;
    uint32_t flight_count;
};

/* process.c: this process's place on the fabric. */

extern struct process {
    struct fabric *fabric;
    const char *directory;
    atomic_uint context_count;
    _Atomic uint64_t pinned_pages;
    struct context *contexts[FABRIC_CONTEXTS];
    struct cq *cqs[FABRIC_CQS];
    struct qp *qps[FABRIC_QPS];
} self;

bool process_join(void);
int owner_open(struct context *context);
void owner_close(struct context *context);
/* Under the lock. A context dies with its process, and these free what it left. */
bool owner_is_alive(owner_t owner);
void owner_release(owner_t owner);
void owners_reap(void);

void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* memory.c and mappings.c */

/* Under the lock. Gives the address behind `sge`, or returns what is wrong with it. */
const char *region_resolve(uint16_t pd, const struct fabric_sge *sge, unsigned access,
                           uint64_t *address);
void region_release(uint32_t slot);
/* Marks a range as unmapped in this process's regions, up to the one with that serial. */
void regions_lose(uintptr_t start, uintptr_t end, uint64_t last_serial);
bool is_mapped(uintptr_t start, uintptr_t end);

/* domain.c */

uint16_t ah_number(uint16_t pd, uint16_t device);

/* cq.c, poll.c and channel.c */

struct ibv_cq_ex *cq_create_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr);
int cq_poll(struct ibv_cq *ibv, int count, struct ibv_wc *wcs);
void cq_init_polling(struct cq *cq, uint64_t fields, uint64_t efa_fields);
int cq_arm(struct ibv_cq *ibv, int solicited_only);
/* Under the lock. */
void cq_push(uint16_t slot, const struct fabric_completion *completion);
void channel_signal(uint64_t channel, uint16_t cq);

/* post.c */

void qp_init_builders(struct qp *qp);
int qp_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int qp_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* engine.c: when requests run. */

int engine_start(void);
void engine_forget(void);
uint64_t now_ns(void);
bool engine_is_busy(void);
/* Under the lock. */
void engine_doorbell(struct qp *qp);
void engine_cancel(struct qp *qp);
void engine_turn(void);
void engine_flush(void);

/* wire.c: what a request does. Under the lock. */

struct outcome {
    enum status status;
    const char *reason;
    bool forced; /* by fail_next */
};

/* With `unready`, the target acts as if it had no receive posted. */
struct outcome wire_transmit(struct qp *qp, const struct request *request, bool unready);

/* log.c */

void log_request(const struct qp *qp, const struct request *request, struct outcome outcome);

static inline void lock(void)
{
    fabric_lock(self.fabric);
}

static inline void unlock(void)
{
    fabric_unlock(self.fabric);
}

static inline struct context *context_of(struct ibv_context *ibv)
{
    return container_of(ibv, struct context, verbs.context);
}

/* False in a forked child, whose clean-up must leave its parent's objects alone. */
static inline bool is_ours(struct ibv_context *ibv)
{
    return self.contexts[context_of(ibv)->owner] == context_of(ibv);
}

static inline struct settings *device_settings(int device)
{
    return &self.fabric->devices[device].settings;
}

static inline struct settings *settings_of(struct ibv_context *ibv)
{
    return device_settings(context_of(ibv)->device);
}

static inline bool takes_unsolicited_writes(const struct settings *settings)
{
    return settings->rdma_write && settings->unsolicited_write_recv;
}

static inline struct fabric_qp *shared_qp(const struct qp *qp)
{
    return &self.fabric->qps[qp->ibv.qp_base.handle];
}

/* How a verb that returns an object fails. */
static inline void *refuse(int error)
{
    errno = error;
    return NULL;
}

/* libefa's rule for sized structures: the part that it does not know must be zero. */
static inline bool tail_is_zero(const void *attr, size_t known, size_t size)
{
    while (known < size)
        if (((const char *)attr)[known++])
            return false;
    return true;
}

static inline uint32_t round_up_to_power_of_two(uint32_t n)
{
    return n <= 1 ? 1 : 1U << (32 - __builtin_clz(n - 1));
}

#endif
