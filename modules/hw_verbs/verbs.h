/* hw_verbs: InfiniBand and RoCE, through one reliable connection for each link.
 *
 * The kernel's connection manager finds paths and GIDs, and answers for a process that is busy or
 * gone. Nothing is replayed here: a connection that stops is reported, and the core does the rest.
 */
#ifndef HW_VERBS_H
#define HW_VERBS_H

#include <rdma/rdma_cma.h>
#include <weft/kit/events.h>
#include <weft/kit/greeting.h>
#include <weft/kit/keyed.h>

#define MILLISECOND 1000000ull
#define LINK_DEPTH 128 /* requests in one connection's send queue */
#define SLOTS_PER_SLAB 64
#define POLL_BATCH 16

union ip {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* A port of an adapter, and its addresses. */
struct outlet {
    struct ibv_device *adapter;
    uint8_t port_number;
    union ip ip, netmask;
    union ibv_gid gid;
};

/* The module's state: one outlet. */
struct device {
    struct ibv_context *verbs;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    struct ibv_port_attr attributes;
    struct outlet outlet;

    /* Only in the first device: all that will do, the nearest first. They are its rails. */
    struct ibv_device **adapters;
    struct outlet usable[WEFT_MAX_RAILS];
    uint32_t usable_count;
    int seat_fd;

    uint32_t send_depth, receive_depth, inline_size;
    uint8_t ack_exponent, traffic_class;
};

/* Packet buffers under one registration. */
struct buffers {
    uint8_t *start;
    struct ibv_mr *mr;
};

/* A place in a send queue, with a packet buffer. */
struct slot {
    struct ibv_send_wr request;
    struct ibv_sge pieces[2];
    struct slot *next;
    struct connection *connection; /* NULL unless it is in a send queue */
    struct weft_op *ticket;
    void *destination; /* of a read or an atomic that lands in the buffer */
    uint8_t *buffer;
    uint32_t lkey;
    bool retained; /* the core may have to send its packet again */
};

struct slab {
    struct slab *next;
    struct buffers buffers;
    struct slot slots[SLOTS_PER_SLAB];
};

/* A place in the shared receive queue. */
struct inbox {
    struct ibv_recv_wr request;
    struct ibv_sge piece;
    struct list node; /* among the held, while the core has no room for its packet */
    struct connection *connection;
    uint32_t length;
};

enum connection_state {
    PAUSED,   /* it will call again */
    CALLING,  /* it resolves the address and the route, and then waits for an answer */
    ANSWERED, /* it waits for the caller's introduction */
    UP,
    BROKEN, /* the core has been told */
    CLOSED, /* it waits for the device to let go of its buffers */
};

struct connection {
    struct port *port;
    struct weft_link *link; /* NULL for a caller that has not introduced itself, and once closed */
    struct ibv_qp *qp;
    enum connection_state state;
    bool introduced; /* it has been up */
    bool resolving;

    struct slot *oldest, *newest;
    uint32_t queued;
    uint32_t unsignalled; /* the newest requests, for which no completion will come */
    uint32_t next_flags;  /* IBV_SEND_FENCE after an atomic, which later requests could overtake */

    struct rdma_cm_id *id;
    struct list node;
    struct keyed_node by_qp, by_name;
    struct connection *far_end; /* of a link from the endpoint to itself */
    struct timer timer;
    uint64_t pause_ns, called_ns;
    uint64_t knock_proof;
    uint32_t mtu;
    struct greeting greeting;
};

enum counter {
    COUNT_REQUESTS,
    COUNT_DOORBELLS,
    COUNT_SIGNALS,
    COUNT_GATHERS,
    COUNT_CONNECTIONS,
    COUNT_RETAINED,
};

struct port {
    struct weft_port *core;
    const struct device *device;
    struct ibv_cq *cq;
    struct ibv_srq *srq;

    struct slot *free_slots, *reserved;
    uint32_t free_count, slot_count, slot_limit, slot_ceiling;
    uint32_t unsignalled; /* of all connections */
    uint32_t retained;
    uint32_t inline_size;
    struct slab *slabs;
    /* Requests of one connection that wait to share a doorbell. */
    struct slot *batch;
    uint32_t batch_count;
    bool batch_needs_signal;

    struct inbox *inboxes;
    struct buffers received;
    struct ibv_recv_wr *spent; /* to be posted again */
    uint32_t spent_count;
    struct list held;
    struct ibv_wc found[POLL_BATCH];
    int found_count;
    bool armed;

    struct list connections;
    struct keyed by_qp, by_name;
    unsigned resolving; /* connections whose next event needs no peer, and so comes soon */
    struct rdma_event_channel *manager;
    struct rdma_cm_id *listener;
    struct ibv_comp_channel *completions;
    struct events events;
    struct watch manager_watch, completions_watch, device_watch;
};

/* ---- locator.c ---- */

uint32_t locator_encode(const union ip *ip, uint8_t *bytes);
bool locator_decode(const uint8_t *bytes, uint32_t length, union ip *ip);
uint32_t locator_nearness(const struct weft_device *core, const uint8_t *bytes, uint32_t length);
const char *ip_text(const union ip *ip, char text[INET6_ADDRSTRLEN]);

/* ---- choose.c ---- */

/* Fills in the usable outlets, of which there is then at least one. */
int device_choose(struct device *device, const char *wanted);
const char *device_list_check(const char *text);

/* ---- device.c ---- */

int device_open(struct weft_device *core);
void device_close(struct weft_module *self);
void device_inspect(struct weft_module *self, weft_report_fn *report, void *arg);
int device_register(struct weft_device *core, struct weft_registration *registration);
int device_deregister(struct weft_device *core, struct weft_registration *registration);
uint32_t device_capabilities_with(const struct weft_device *core, uint32_t peer_version);
bool device_is_active(const struct device *device);
void device_hear_events(struct weft_device *core);
/* For a call that has set errno. */
int verbs_failed(const char *call);

/* Most adapters' atomics exclude only each other, and Weft's other atomics are the processor's. */
static inline bool device_has_atomics(const struct device *device)
{
    return device->limits.atomic_cap == IBV_ATOMIC_GLOB;
}

/* ---- port.c ---- */

int port_open(struct weft_port *core);
void port_close(struct weft_port *core);
void port_service(struct weft_port *core);
int buffers_init(struct buffers *buffers, const struct port *port, size_t count);
void buffers_fini(struct buffers *buffers);

static inline size_t buffer_stride(const struct port *port)
{
    return (port->core->device->mtu + 63) & ~(size_t)63;
}

/* ---- connection.c ---- */

/* NULL, with the error text set, if memory ran out. */
struct connection *connection_open(struct port *port, const uint8_t peer_name[16]);
int connection_create_qp(struct connection *connection);
/* Makes the queue pair ready, once the manager knows the other end. */
int connection_join(struct connection *connection);
/* Abandons an attempt that has carried nothing. */
void connection_reset(struct connection *connection);
/* Tells the core, with the error text as the cause. Without a link, it closes. */
void connection_break(struct connection *connection, int status, int vendor_code);
void connection_close(struct connection *connection);
void connection_free(struct connection *connection);
struct connection *connection_named(const struct port *port, const uint8_t name[16]);
void link_close(struct weft_link *link);

static inline struct connection *connection_of_qp(const struct port *port, uint32_t number)
{
    struct keyed_node *node = keyed_first(&port->by_qp, (struct key){number});

    return node ? container_of(node, struct connection, by_qp) : NULL;
}

/* ---- call.c ---- */

int link_connect(struct weft_link *link);
void calls_hear_events(struct port *port);
void call_hear_introduction(struct connection *connection, const void *bytes, size_t length);

/* ---- send.c ---- */

int slots_grow(struct port *port);
void slots_fini(struct port *port);
void *send_reserve(struct weft_link *link, size_t length);
int send_commit(struct weft_link *link, size_t length, struct weft_op *ticket);
void *send_retain(struct weft_port *core);
void send_release(struct weft_port *core, void *retained);
int send_gather(struct weft_link *link, const void *header, size_t header_length,
                const void *payload, size_t payload_length, struct weft_op *ticket);
int send_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                  struct weft_op *ticket);
bool send_atomic(struct weft_link *link, const struct weft_atomic *atomic, struct weft_op *ticket);
/* A packet of the module's own. False if there is no room. */
bool send_bytes(struct connection *connection, const void *bytes, size_t length);
/* Posts what was held back. */
void send_ring(struct port *port);
int send_flush(struct weft_port *core);
void send_complete(struct port *port, const struct ibv_wc *completion);
/* Ends the requests of a connection whose queue pair is gone. */
void send_abandon(struct connection *connection);

/* ---- receive.c ---- */

int inboxes_init(struct port *port);
void inboxes_fini(struct port *port);
void inboxes_drop_held(struct connection *connection);
int port_poll(struct weft_port *core);
/* Takes every completion that is there now. */
void port_drain(struct port *port);
int port_arm(struct weft_port *core);

#endif
