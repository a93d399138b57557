/* The objects of the libfabric provider. Each begins with the handle that the application holds.
 *
 *   domain    a Weft context             endpoint  a Weft endpoint
 *   av        addresses, by fi_addr_t    cq, counter, eq  where an endpoint's sink reports
 *
 * There are three levels of lock, taken in this order:
 *
 *   the domain's   for binding, closing, and changing an address vector
 *   a guard        for transfers and completions; see guard.h
 *   a table's own  held only while an address vector, an event queue or the like is read or changed
 *
 * Entry points take the first two. The functions declared here expect the object's guard, unless
 * they say otherwise. */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include "guard.h"
#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <weft/kit/keyed.h>
#include <weft/weft.h>

#define PROVIDER_NAME "weft"
#define ADDRESS_SIZE 64 /* the most that MPI takes */
#define RAW_ADDRESS_SIZE 32
#define MAX_ERROR_TEXT 2048

/* Before API 1.5, mr_mode was one of these two. */
#define MR_BASIC 1    /* FI_MR_VIRT_ADDR, FI_MR_PROV_KEY and FI_MR_ALLOCATED */
#define MR_SCALABLE 2 /* none of them */

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* For fields that were stored a moment ago. It keeps the compiler from merging their loads: a load
 * that spans two stores waits until all earlier ones, a peer's ring included, reach the cache. */
#define FRESH volatile

/* The object behind a handle of any kind. */
#define OBJECT(type, handle) ((struct type *)(handle))

/* ---- provider.c ---- */

extern struct fi_provider provider;

struct fabric {
    struct fid_fabric handle;
    atomic_uint users;
};

/* Zeroed, and in cache lines of its own, since the next object may be another thread's. */
void *object_alloc(size_t size);

/* The positive FI_E* code for a Weft status. */
int error_code(int status);

/* For a Weft call that has just failed: logs its text, and returns the negative FI_E* code. */
int call_failed(int status);

static inline int call_result(int status)
{
    return likely(status == WEFT_OK) ? 0 : call_failed(status);
}

/* Tells the user what an error code cannot. libfabric's own log is off by default. */
void complain(const char *format, ...) WEFT_PRINTF(1, 2);

/* Copies text, cut to fit, if there is a buffer. Returns whichever holds it. */
const char *give_text(const char *text, char *buffer, size_t size);

/* Fills the err_data and err_data_size of an error entry. `kept` is the queue's own copy. */
void give_error_data(const struct fabric *fabric, const char *text, char kept[MAX_ERROR_TEXT],
                     void **data, size_t *size);

/* ---- info.c ---- */

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **info);

/* ---- hosts.c ---- */

/* Sets the source and destination addresses. */
int hosts_fill(struct fi_info *info, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints);
bool is_host_address(const void *address);
const char *host_interface(const struct fi_info *info); /* NULL if the source names none */

/* ---- efa_variables.c ---- */

#define MAX_EFA_SETTINGS 16

struct efa_settings {
    char *list[MAX_EFA_SETTINGS + 1]; /* "section.key=value", up to a NULL */
};

/* Turns the FI_EFA_* variables into settings. Call fini whatever init returns. */
int efa_settings_init(struct efa_settings *settings);
void efa_settings_fini(struct efa_settings *settings);

/* ---- domain.c, region.c ---- */

struct endpoint;

struct domain {
    struct fid_domain handle;
    bool shared; /* threads share its objects, so they have guards */
    pthread_mutex_t lock;
    struct fabric *fabric;
    struct weft_context *context;
    size_t address_size;
    struct list endpoints;
    struct eq *_Atomic eq;
    atomic_uint users;

    bool chosen_keys;     /* and offsets in place of virtual addresses */
    bool counts_accesses; /* FI_RMA_EVENT */
    struct list targets;  /* the enabled endpoints that have it too */
    struct list region_counters;
    pthread_mutex_t counted_lock;
    struct keyed counted; /* the regions that have a counter, by Weft's key */
};

extern struct fi_ops_mr region_ops;

static inline uint64_t remote_key(const struct domain *domain, uint64_t key)
{
    return domain->chosen_keys ? WEFT_NAMED_KEY(key) : key;
}

int regions_add_target(struct endpoint *ep); /* needs the domain's lock, and no guard held */
void regions_count_write(struct domain *domain, uint64_t key); /* from a target's sink */

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **handle,
                void *context);

static inline void domain_lock(struct domain *domain)
{
    pthread_mutex_lock(&domain->lock);
}

static inline void domain_unlock(struct domain *domain)
{
    pthread_mutex_unlock(&domain->lock);
}

/* ---- av.c ---- */

struct av {
    struct fid_av handle;
    struct domain *domain;
    size_t endpoint_count;
    struct list listeners; /* its enabled endpoints with FI_SOURCE */
    pthread_mutex_t lock;  /* for the rest; changing it takes the domain's lock too */
    struct keyed contacts; /* by fi_addr_t, one for each endpoint that knows the peer */
    struct av_slot *slots; /* by fi_addr_t */
    uint32_t *buckets;     /* by the hash of an address: the first slot of its chain */
    size_t capacity;       /* of both; a power of two */
    size_t first_free;     /* no slot below it is free */
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **handle,
            void *context);

/* False if nothing is inserted at that index. Needs the vector's lock or the domain's. */
bool av_address(const struct av *av, fi_addr_t index, struct weft_address *address);

/* ---- watch.c, wait.c: what queues and counters share, which is progress and sleep ---- */

struct watch {
    struct ward ward;
    struct weft_ep *only; /* if it has one endpoint, which is awake */
    struct domain *domain;
    struct list awake;
    size_t count, awake_count; /* of endpoints */
    bool armed;                /* somebody may be asleep on the descriptor */
    enum fi_wait_obj kind;
    int bell;       /* an eventfd, for news that no endpoint's descriptor shows */
    int descriptor; /* an epoll set of the bell and the endpoints, made when first needed */
    unsigned sleepers;
};

/* Whether a wait is over. Runs under the guard. */
typedef bool watch_test_fn(void *arg);

/* These take the locks that they need. */
int watch_init(struct watch *watch, struct domain *domain, enum fi_wait_obj kind);
int watch_fini(struct watch *watch); /* -FI_EBUSY while an endpoint is bound */

/* These need the domain's lock, and no guard held. Each add takes a remove of its own. */
int watch_add(struct watch *watch, struct endpoint *ep);
void watch_remove(struct watch *watch, struct endpoint *ep);
void watches_leave(struct endpoint *ep);

int watch_open_descriptor(struct watch *watch);
int watch_park_all(struct watch *watch); /* -FI_EAGAIN if an endpoint has work */
void watch_progress_many(struct watch *watch);

static inline void watch_progress(struct watch *watch)
{
    if (likely(watch->only))
        weft_ep_progress(watch->only);
    else
        watch_progress_many(watch);
}

bool wait_kind_offered(enum fi_wait_obj kind);
int watch_control(const struct watch *watch, int command, void *arg);

/* Makes the descriptor readable. Any thread, without the guard. */
void watch_ring(struct watch *watch);
void watch_wake(struct watch *watch); /* rings if it is armed */

/* fi_trywait(): takes the guard and prepares for a sleep on the descriptor, or says -FI_EAGAIN. */
int watch_try(struct watch *watch, watch_test_fn *over, void *arg);

/* Makes progress until over(arg), or -FI_ETIMEDOUT. It gives up the guard while it waits. */
int watch_wait(struct watch *watch, watch_test_fn *over, void *arg, int timeout_ms);

/* A time limit as libfabric gives it: a negative one never ends. */
struct deadline {
    int64_t start_ns;
    int timeout_ms;
};

int64_t now_ns(void);
struct deadline deadline_after(int timeout_ms);
int deadline_left_ms(struct deadline deadline); /* for poll() */

/* ---- cq.c ---- */

struct cq_entry {
    struct fi_cq_tagged_entry public; /* every format is a prefix of this one */
    fi_addr_t source;
    int status; /* enum weft_status; the rest is set only for an error */
    size_t overflow;
    char *text;
};

struct cq {
    struct fid_cq handle;
    struct cq_entry *ring;
    size_t head, tail, mask;
    size_t entry_size; /* of the application's format */
    struct watch watch;
    bool overrun; /* the ring could not grow */
    unsigned reads_without_progress;
    atomic_bool signaled;
    char last_text[MAX_ERROR_TEXT]; /* of the error that was read last */
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **handle,
            void *context);
int cq_trywait(struct cq *cq);
bool cq_grow(struct cq *cq);

static inline bool cq_empty(const struct cq *cq)
{
    return cq->head == cq->tail;
}

/* ---- counter.c ---- */

struct counter {
    struct fid_cntr handle;
    uint64_t successes, errors;
    uint64_t seen;         /* their sum when the application last looked */
    uint64_t errors_known; /* as the application last read or set them */
    size_t regions;        /* that it is bound to */
    struct list in_domain; /* while there are any */
    struct watch watch;
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **handle,
                 void *context);
int counter_trywait(struct counter *counter);

/* ---- eq.c: it belongs to the fabric, and has a lock of its own ---- */

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **handle,
            void *context);
int eq_trywait(struct eq *eq);
int eq_attach(struct eq *_Atomic *slot, struct fid *handle);
void eq_detach(struct eq *eq); /* may be NULL */
void eq_report(struct eq *eq, struct fid *origin, fi_addr_t peer, int status, const char *text);

/* ---- What every handle answers ---- */

int no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int no_control(struct fid *fid, int command, void *arg);
int no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

#define FID_OPS(close_fn, bind_fn, control_fn)                                                     \
    {                                                                                              \
        .size = sizeof(struct fi_ops), .close = (close_fn), .bind = (bind_fn),                     \
        .control = (control_fn), .ops_open = no_ops_open,                                          \
    }

#endif
