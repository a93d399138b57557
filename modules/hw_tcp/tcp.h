/* hw_tcp: packets, reads and writes over one TCP connection for each pair of endpoints. */
#ifndef TCP_TCP_H
#define TCP_TCP_H

#include "locator.h"
#include "stream.h"
#include "tls.h"

#include <stdlib.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/keyed.h>
#include <weft/kit/listener.h>

#define MILLISECOND 1000000ull
#define SECOND (1000 * MILLISECOND)

/* Connections that are read directly on each poll, at a system call apiece. */
#define MAX_HOT 2

/* The module's state in one context. Constant once the device is open. */
struct host {
    struct interfaces interfaces;
    struct tls_context *tls; /* NULL for plain TCP */
    uint16_t first_port;     /* 0: any */
    uint16_t last_port;
    uint32_t mtu;
    uint32_t batch_size;
    bool hold_bursts;
    int send_buffer; /* 0: the kernel's choice */
    int receive_buffer;
    uint64_t connect_timeout_ns;
    uint64_t greeting_timeout_ns;
    uint64_t timeout_ns;
    const struct interface *rail; /* NULL in the first device, which uses them all */
    bool keeps_to_interface;
};

struct tcp_port {
    struct events events;
    struct weft_port *core;
    const struct host *host;

    struct connection *hot[MAX_HOT];
    unsigned hot_count;
    unsigned socket_count; /* of connections and dials */
    unsigned call_count;   /* those of dials */
    uint64_t answered_ns;  /* when one was last answered, or the first began */
    struct list busy;      /* connections with bytes to send or tickets to return */
    struct list stalled;   /* connections whose next packet the core has put off */
    uint64_t round;        /* changes with each poll and flush */
    bool stirred;          /* bytes have moved since the last poll */
    int delivered;         /* in this poll */
    uint64_t sleeps;
    unsigned empty_polls;
    uint64_t looked_ns; /* at the epoll set, on a poll that might have skipped it */
    struct pool pool;
    struct timer trim;

    struct listener listener;
    struct list unconfirmed; /* connections, closed ones too, whose bytes may not have arrived */
    struct keyed trails;     /* by peer */
    struct list all_trails;
    uint64_t short_since_ns; /* since when no dial has got a descriptor, or 0 */
    unsigned misses;         /* of a rail: dials that have failed */
};

/* What a connection knows of its packets with WEFT_HINT_LAZY. */
struct lazy {
    uint64_t since_ns; /* when the oldest that is held was given, or else the latest */
    uint32_t held;     /* bytes in the outbox */
    uint32_t run;      /* how many in a row were answered promptly */
    uint16_t sleeps;   /* the port's count at since_ns */
    uint16_t saved;    /* system calls, since the last miss */
    uint8_t doublings;
    bool unanswered;
};

struct connection {
    struct watch socket;
    struct tcp_port *port;
    struct weft_link *link; /* NULL once it is closed and only lingers */
    struct tls *tls;
    struct inbox *inbox; /* both NULL while there is nothing to keep */
    struct outbox *outbox;
    struct landing landing;
    struct lazy lazy;
    struct list busy_node;
    struct list stalled_node;
    struct list unconfirmed_node;
    uint64_t sent_round;
    uint64_t seen_sleeps;
    uint64_t blocked_ns;
    int64_t credit; /* of the socket's send buffer, at least this much is free */
    uint32_t segment_size;
    uint32_t reads_pending;
    unsigned streak;      /* arrivals since the port last slept */
    unsigned empty_polls; /* while hot */
    int send_error;
    unsigned silent_checks;
    bool hot;
    bool blocked;    /* the socket took less than it was offered */
    bool wants_room; /* a packet that could not have left at once was refused */
    bool delivering; /* what it has read, to the core */
    bool takes_gaps; /* the peer has said so */
    bool local;
    bool failed;
    struct timer check; /* set while it is unconfirmed */
    uint64_t opened_ns;
    uint64_t linger_until_ns;
    struct ip ip; /* of length 0 on the link to ourselves */
    uint16_t port_number;
};

/* A link's state. It has a dial or a connection, or neither once dialling has failed. */
struct peer {
    struct connection *connection;
    struct connection *far_end; /* on the link to ourselves */
    struct dial *dial;
};

/* A socket from its first byte until it is a connection. */
struct opening {
    struct greeter greeter;
    struct tls *tls;
    struct ip ip;
    uint16_t port_number;
    bool secured;
};

/* ---- lazy.c ---- */

/* A lazy packet of this length has been queued, from within a poll. */
void lazy_offer(struct connection *connection, size_t length);
/* Whether it may still wait for an answer. */
bool lazy_is_fresh(const struct connection *connection);
/* The application sends, while one is unanswered. */
void lazy_answer(struct connection *connection);
/* Those that were held are leaving. */
void lazy_release(struct connection *connection);

/* ---- socket.c ---- */

/* A non-blocking TCP socket with the configured options, or -1 with errno set. */
int socket_open(const struct host *host, int family);
bool socket_is_connected(int fd);
/* Whether calls are waiting to be accepted on that port of this host. */
bool socket_has_backlog(uint16_t port_number);
void socket_favour_local(int fd);
void socket_prolong(int fd);
/* Makes closing drop what is still unsent. */
void socket_abort(int fd);
/* Whether the kernel is sure to take that many bytes in one call. */
bool socket_has_room(struct connection *connection, size_t length);

/* The most that so many bytes take of the send buffer: each segment may need a buffer's head. */
static inline int64_t socket_charge(const struct connection *connection, size_t length)
{
    const size_t head_size = 1280;
    size_t heads = length < connection->segment_size ? 1 : 2 + length / connection->segment_size;
    return (int64_t)(length + heads * head_size);
}

/* ---- rail.c ---- */

/* The interface for that rail of the first device's module, or NULL after the last. */
const struct interface *rail_interface(const struct weft_module *module, uint32_t rail);
void rail_open(struct weft_device *device);
/* For a new socket, and for one that is about to call. Both set errno if they return false. */
bool rail_confine(const struct host *host, int fd);
bool rail_bind(const struct host *host, int fd);
uint32_t rail_nearness(const struct weft_device *device, const uint8_t *bytes, uint32_t length);
void rail_note_miss(struct tcp_port *port);
void rails_inspect(struct weft_module *self, weft_report_fn *report, void *arg);

/* ---- port.c ---- */

int port_open(struct weft_port *core);
void port_close(struct weft_port *core);
int port_poll(struct weft_port *core);
void port_service(struct weft_port *core);
int port_arm(struct weft_port *core);
int port_flush(struct weft_port *core);
/* Something has happened, so more may follow: poll at full rate. */
void port_stir(struct tcp_port *port);

/* ---- opening.c: as the greeter's functions, inside TLS if that is configured ---- */

enum greeter_result opening_call(struct opening *opening, const struct weft_link *link);
enum greeter_result opening_answer(struct opening *opening, struct weft_port *core,
                                   struct weft_address *caller);
/* Whether the listener has shown itself to be Weft. */
bool opening_answered(const struct opening *opening);

/* ---- accept.c ---- */

extern const struct listener_rules caller_rules;
/* Listens where the locator says, and fills in its port. */
int listeners_open(struct tcp_port *port, struct locator *locator);

/* ---- dial.c ---- */

int dial_start(struct weft_link *link);
void dial_end(struct dial *dial);
/* Whether the peer may be about to accept this dial. */
bool dial_introduced(const struct dial *dial);

/* ---- trail.c: where a peer was last reached, for a while after its link has closed ---- */

void trail_leave(struct tcp_port *port, const struct weft_identity *peer, const struct ip *ip);
const struct ip *trail_find(const struct tcp_port *port, const struct weft_identity *peer);
void trails_forget(struct tcp_port *port);

/* ---- connection.c ---- */

int link_connect(struct weft_link *link);
void link_close(struct weft_link *link);
/* The link's state, made on first use. NULL if memory is out. */
struct peer *link_peer(struct weft_link *link);
/* Takes over a greeted socket and its TLS, or fails the link. */
void connection_open(struct weft_link *link, struct watch *socket, struct opening *opening);
void connection_fail(struct connection *connection, int status, int error, const char *cause);
/* Brings the epoll set in line with the connection's state. */
void connection_watch(struct connection *connection);
void connection_heat(struct connection *connection);
void connection_cool(struct connection *connection);
void connection_free(struct connection *connection);

/* ---- delivery.c ---- */

void delivery_init(struct connection *connection);
/* The connection has bytes to send or in the kernel: follow them until they have arrived. */
void delivery_follow(struct connection *connection);
/* Frees a connection that has lost its link, once the kernel has delivered what it holds. */
void delivery_finish(struct connection *connection);
/* Whether closing the port now could lose bytes that were committed. */
bool deliveries_pending(struct tcp_port *port);
void deliveries_abandon(struct tcp_port *port);

/* ---- outbox.c ---- */

struct outbox *outbox_borrow(struct connection *connection);
/* Makes room for that many more bytes and a piece. False if it may not grow. */
bool outbox_grow(struct connection *connection, size_t bytes);
/* Gives back what an empty outbox has grown by. */
void outbox_shrink(struct connection *connection);
void outbox_give_back(struct connection *connection);

static inline void outbox_mark_busy(struct connection *connection)
{
    if (list_empty(&connection->busy_node) && !connection->failed)
        list_append(&connection->port->busy, &connection->busy_node);
}

/* ---- send.c ---- */

void *link_reserve(struct weft_link *link, size_t length);
int link_commit(struct weft_link *link, size_t length, struct weft_op *ticket);
int link_send_gather(struct weft_link *link, const void *header, size_t header_length,
                     const void *payload, size_t payload_length, struct weft_op *ticket);
int link_transfer(struct weft_link *link, const struct weft_transfer *transfer,
                  struct weft_op *ticket);
/* Notes down an answer. If that is impossible, fails the connection. */
void outbox_answer(struct connection *connection, const struct answer *answer);
/* Gives the socket as much as it will take. */
void outbox_send(struct connection *connection);
/* Sends, and returns the tickets of what has left. Returns how many. */
int outbox_advance(struct connection *connection);
/* Returns every ticket, and gives the outbox back. */
void outbox_abandon(struct connection *connection);

/* ---- receive.c ---- */

/* Reads and delivers a bounded batch. Returns whether the socket gave anything. */
bool inbox_advance(struct connection *connection);

#endif
