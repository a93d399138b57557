/* hw_efa: packets, reads and writes over one SRD queue pair for each endpoint. */
#ifndef HW_EFA_H
#define HW_EFA_H

#include <pthread.h>
#include <stdatomic.h>
#include <weft/hardware.h>
#include <weft/kit/keyed.h>

#include "compat.h"

enum {
    DEVICE_PORT = 1,
    AHN_UNKNOWN = 0xffff,
    MIN_DEPTH = 16,
    DOORBELL_BATCH = 16,
    POLL_BATCH = 32,
};

/* A v4 raw address. Its GID and QPN are this module's locator, and its connid is the qkey. */
struct raw_address {
    uint8_t gid[16];
    uint16_t qpn;
    uint16_t padding;
    uint32_t connid;
    uint64_t reserved;
};

#define LOCATOR_LENGTH offsetof(struct raw_address, padding)

#define FORK_FINDING "this kernel does not protect registered memory across a fork"
#define FORK_REMEDY "if the program forks, set RDMAV_FORK_SAFE=1 or use Linux 5.13 or later"

/* An address handle. All peers behind one GID share it, on every endpoint of the context. */
struct host {
    struct keyed_node by_gid, by_ahn;
    struct ibv_ah *ah;
    union ibv_gid gid;
    uint16_t ahn;
    uint32_t users;
};

struct device {
    struct ibv_context *verbs;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    struct efadv_device_attr efa;
    union ibv_gid gid;
    uint32_t mtu;
    bool unsolicited;
    int seat; /* shows other processes that this one uses the device, or -1 */
    atomic_bool has_had_port;
    /* In the first device: all that will do, with those that rails have taken in front. */
    struct ibv_device **list;
    struct nearby *usable;
    size_t usable_count;

    pthread_mutex_t hosts_lock;
    struct keyed hosts_by_gid, hosts_by_ahn;
};

/* The state of a link. It outlives the link until the device has let go of its requests. */
struct peer {
    struct keyed_node by_queue_pair;
    struct list node;       /* in the port's list of open peers */
    struct weft_link *link; /* NULL once closed */
    struct host *host;
    uint32_t connid;
    uint16_t qpn;
    bool answered;
    bool failed;
    bool may_live; /* though it has failed */
    struct list requests;
    uint32_t request_count;
    struct list held;    /* slots whose packets the core has no room for */
    struct list holding; /* in the port's list while there are any */
};

enum request_kind {
    REQUEST_PACKET,
    REQUEST_READ,
    REQUEST_WRITE,
    REQUEST_WRITE_DATA,
};

/* One place in the send queue, with its packet buffer. */
struct request {
    struct list node; /* free, or its peer's */
    uint8_t *buffer;
    struct peer *peer; /* NULL while it is free */
    struct weft_op *ticket;
    enum request_kind kind;
    struct ibv_sge local;
    void *destination; /* of a read into `buffer` */
    uint64_t remote_address;
    uint32_t rkey;
    uint32_t data;
    int post_error;
    struct list unposted;
};

/* One place in the receive queue, with its packet buffer. */
struct slot {
    struct ibv_recv_wr wr;
    struct ibv_sge sge;
    struct list held;
    uint32_t length;
};

/* A completion, copied out so that its place in the work queue is free before the core sees it. */
struct completion {
    struct request *request; /* NULL for what arrived */
    struct slot *slot;       /* NULL also for an unsolicited write */
    uint32_t status;
    bool is_write;
    bool has_gid;
    uint16_t ahn, qpn;
    uint32_t length;
    uint32_t data;
    union ibv_gid gid;
};

struct port {
    struct weft_port *core;
    struct device *device;
    struct ibv_comp_channel *channel; /* NULL on a device with no interrupts */
    struct ibv_cq_ex *cq;
    struct efadv_cq *efa_cq; /* NULL if neither the GID nor unsolicited writes are reported */
    struct ibv_qp_ex *qp;    /* NULL after port_shut_down() */
    uint32_t inline_size;

    struct request *requests, *reserved;
    struct list free_requests, unposted;
    uint32_t send_depth, free_count;
    struct request *batch[DOORBELL_BATCH];
    uint32_t batch_count;
    uint32_t unfinished; /* requests to peers that have not failed */

    struct slot *slots;
    struct list holding;
    struct ibv_recv_wr *spare; /* to be posted again */
    uint32_t receive_depth, spare_count, posted_count;

    struct completion *completions;
    uint32_t completion_limit, completion_count, next_completion;
    bool overflowed;

    struct keyed by_queue_pair;
    struct list peers;
    struct keyed lost_by_address;
    struct list lost;

    uint8_t *memory;
    size_t memory_size;
    struct ibv_mr *mr;
};

/* choice.c */
int device_choose(struct device *device, const char *wanted);
int device_choose_rail(struct device *device, struct device *first, uint32_t rail);
void device_forget_others(struct device *device);

/* device.c */
int device_open(struct weft_device *core);
void device_close(struct weft_module *self);
uint32_t device_capabilities_with(const struct weft_device *core, uint32_t peer_version);
int device_register(struct weft_device *core, struct weft_registration *registration);
int device_deregister(struct weft_device *core, struct weft_registration *registration);

static inline bool device_can(const struct device *device, uint32_t capability)
{
    return device->efa.device_caps & capability;
}

/* host.c. Any thread. */
int host_acquire(struct device *device, const uint8_t gid[16], struct host **host);
void host_release(struct device *device, struct host *host);
bool host_gid(struct device *device, uint16_t ahn, union ibv_gid *gid);

/* port.c */
int port_open(struct weft_port *core);
void port_close(struct weft_port *core);
/* Ends all traffic for good, and has both sides of every link told. */
void port_shut_down(struct port *port, const char *why);

/* peer.c */
int peer_connect(struct weft_link *link);
void peer_close(struct weft_link *link);
void peer_fail(struct port *port, struct peer *peer, int status, int vendor_code, const char *why);
void peers_forget_lost(struct port *port);
/* Frees a closed peer that has no requests left. */
void peer_retire(struct port *port, struct peer *peer);
/* Who sent this, or NULL if that cannot be told. */
struct peer *peer_of(struct port *port, const struct completion *arrival, const void *packet);

/* transmit.c */
void *transmit_reserve(struct weft_link *link, size_t length);
int transmit_commit(struct weft_link *link, size_t length, struct weft_op *ticket);
int transmit_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                      struct weft_op *ticket);
int transmit_flush(struct weft_port *core);
void transmit_complete(struct port *port, struct request *request, uint32_t status);
/* The peer's link is closed. */
void transmit_abandon(struct peer *peer);

/* receive.c */
void receive_complete(struct port *port, const struct completion *arrival);
int receive_offer_held(struct port *port);
void receive_drop_held(struct port *port, struct peer *peer);
void receive_recycle(struct port *port, struct slot *slot);
int receive_refill(struct port *port);

/* poll.c */
int port_poll(struct weft_port *core);
int port_arm(struct weft_port *core);
void port_service(struct weft_port *core);

/* status.c: what the device's completion statuses mean. */

enum {
    STATUS_OK = 0,
    STATUS_FLUSHED = 1,
    STATUS_RNR = 10,
    STATUS_NOT_POSTED = 256, /* this module's own */
};

/* Fails the request's peer if the status calls for that. Returns the status for its ticket. */
int status_apply(struct port *port, const struct request *request, uint32_t status);
const char *status_text(uint32_t status);

/* A slot's wr_id is its address with this bit set, and a request's is just its address. */
#define WR_ID_SLOT 1

#endif
