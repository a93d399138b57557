/* hw_tcp: packets, reads and writes over one TCP connection for each pair of endpoints. */
#ifndef TCP_TCP_H
#define TCP_TCP_H

#include <weft/kit/greeting.h>
#include "interfaces.h"
#include "list.h"
#include "pool.h"
#include "stream.h"

#include <sys/types.h>

#define MILLISECOND 1000000ull
#define SECOND (1000 * MILLISECOND)

/* Connections that are read directly on each poll, at a system call apiece. */
#define MAX_HOT 2

/* The module's state in one context. Constant once the device is open. */
struct host {
    struct interfaces interfaces;
    struct locator locator;
    uint16_t first_port; /* 0: any */
    uint16_t last_port;
    uint32_t mtu;
    uint32_t batch_size;
    int send_buffer; /* 0: the kernel's choice */
    int receive_buffer;
    uint64_t connect_timeout_ns;
    uint64_t greeting_timeout_ns;
    uint64_t timeout_ns;
};

/* A descriptor in the port's epoll set, at the start of a block from malloc(). */
struct socket {
    int fd; /* -1 once closed */
    uint32_t watched;
    void (*ready)(struct socket *socket, uint32_t events);
    struct tcp_port *port;
    struct list node; /* in the port's list for its kind */
};

struct tcp_port {
    struct weft_port *core;
    const struct host *host;
    int epoll_fd;

    struct connection *hot[MAX_HOT];
    unsigned hot_count;
    unsigned connection_count;
    struct list busy;    /* connections with bytes to send or tickets to return */
    struct list stalled; /* connections whose next packet the core has put off */
    uint64_t round;      /* changes with each poll and flush */
    bool stirred;        /* bytes have moved since the last poll */
    int delivered;       /* in this poll */
    uint64_t sleeps;
    unsigned empty_polls;
    unsigned stride; /* a quiet port looks at its sockets once in this many polls */
    unsigned skips;
    uint64_t looked_ns;
    struct pool inboxes;
    struct pool outboxes;

    struct list listeners;
    struct list strangers; /* accepted and not yet proven, oldest first */
    struct list waiting;   /* proven, while their link still has another connection */
    struct list dials;
    struct list connections;
    struct list lingering; /* closed by us, with bytes that the kernel still has to deliver */
    struct list closed;    /* to be freed once no batch of events can point to them */
    unsigned stranger_count;
    unsigned max_strangers;
    bool told_of_limit;
    uint64_t listen_at_ns; /* when the listeners, if resting, go back to work */
    uint64_t check_at_ns;  /* when to look for silent peers */
    uint64_t tend_at_ns;   /* the earliest of all timers */
};

struct connection {
    struct socket socket;
    struct weft_link *link;
    struct inbox *inbox; /* both NULL while there is nothing to keep */
    struct outbox *outbox;
    struct landing landing;
    struct list busy_node;
    struct list stalled_node;
    uint64_t sent_round;
    uint64_t seen_sleeps;
    uint32_t reads_pending;
    unsigned streak;      /* arrivals since the port last slept */
    unsigned empty_polls; /* while hot */
    int send_error;
    unsigned silent_checks;
    bool hot;
    bool blocked;     /* the socket took less than it was offered */
    bool unconfirmed; /* the kernel may hold bytes that the peer has not acknowledged */
    bool local;
    bool failed;
    uint64_t linger_until_ns;
    char where[IP_TEXT_SIZE];
};

/* A link's state. It has a dial or a connection, or neither once dialling has failed. */
struct peer {
    struct connection *connection;
    struct connection *far_end; /* on the link to ourselves */
    struct dial *dial;
};

/* ---- socket.c ---- */

void socket_init(struct socket *socket, struct tcp_port *port, int fd,
                 void (*ready)(struct socket *socket, uint32_t events));
/* Sets the events that call ready(); with none, leaves the epoll set. False, with errno set. */
bool socket_watch(struct socket *socket, uint32_t events);
/* Takes the descriptor away, and frees the block once that is safe. */
int socket_release(struct socket *socket);
void socket_close(struct socket *socket);
void hang_up(int fd);

/* A non-blocking TCP socket with the configured options, or -1 with errno set. */
int socket_open(const struct host *host, int family);
void socket_favour_local(int fd);
void socket_prolong(int fd);
/* Receives more of a greeting's message. False if the connection has ended: errno is set, or 0. */
bool socket_collect(int fd, void *message, size_t size, size_t *received);
/* Sends a greeting's message, for which a new socket always has room. */
bool socket_say(int fd, const void *message, size_t size);
/* strerror(), or the limit that was hit. */
const char *socket_error(int error, char *text, size_t size);

/* ---- port.c ---- */

int port_open(struct weft_port *core);
void port_close(struct weft_port *core);
int port_poll(struct weft_port *core);
void port_service(struct weft_port *core);
int port_arm(struct weft_port *core);
int port_flush(struct weft_port *core);
uint64_t port_now_ns(const struct tcp_port *port);
void port_wake_at(struct tcp_port *port, uint64_t when_ns);
/* Something has happened, so more may follow: poll at full rate. */
void port_stir(struct tcp_port *port);

/* ---- accept.c ---- */

int listeners_open(struct tcp_port *port, struct locator *locator);
/* Turns away idle strangers, lets in those who waited, and wakes resting listeners. */
void listeners_tend(struct tcp_port *port, uint64_t now_ns);

/* ---- dial.c ---- */

int dial_start(struct weft_link *link);
void dial_end(struct dial *dial);
/* Whether the peer may be about to accept this dial. */
bool dial_introduced(const struct dial *dial);
void dials_tend(struct tcp_port *port, uint64_t now_ns);

/* ---- connection.c ---- */

int link_connect(struct weft_link *link);
void link_close(struct weft_link *link);
/* The link's state, made on first use. NULL if memory is out. */
struct peer *link_peer(struct weft_link *link);
/* Takes over a greeted socket; closes it and returns NULL on failure. */
struct connection *connection_open(struct weft_link *link, int fd, const struct ip *ip,
                                   uint16_t port_number);
void connection_fail(struct connection *connection, int status, int error, const char *cause);
/* Brings the epoll set in line with the connection's state. */
void connection_watch(struct connection *connection);
void connection_heat(struct connection *connection);
void connection_cool(struct connection *connection);
/* Whether closing the socket now could lose bytes that it has accepted. */
bool connection_undelivered(const struct connection *connection);
void connections_tend(struct tcp_port *port, uint64_t now_ns);

/* ---- send.c ---- */

size_t outbox_size(const struct host *host);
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
void outbox_mark_busy(struct connection *connection);
/* Returns every ticket, and the outbox to its pool. */
void outbox_abandon(struct connection *connection);

/* ---- receive.c ---- */

size_t inbox_size(const struct host *host);
/* Reads and delivers a bounded batch. */
void inbox_advance(struct connection *connection);

#endif
