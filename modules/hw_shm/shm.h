/* Processes on one host: a ring in shared memory for each direction, and a Unix socket beside each
 * ring to hand it over, to wake a sleeper and to notice the end. docs/shm.md has the picture. */
#ifndef HW_SHM_H
#define HW_SHM_H

#include "layout.h"
#include <sys/queue.h>
#include <sys/types.h>

#define MILLISECOND_NS UINT64_C(1000000)
#define RETRY_NS (10 * MILLISECOND_NS)
#define MAX_MAPPINGS 64

/* The module's state: one for each context. */
struct shm {
    uint32_t mtu, ring_capacity;
    uint64_t growth_budget;
    bool cross_memory;
    bool takes_barriers; /* other processes' membarrier calls reach this one */
    uint64_t *nonce;     /* random and never 0, on a page that a fork does not copy */
    struct table_entry *table;
    int table_fd;
};

/* A descriptor in the port's epoll set. */
struct watch {
    int fd; /* -1: none */
    enum {
        WATCH_LISTENER,
        WATCH_CALLER,
        WATCH_SOCKET,
        WATCH_PROCESS
    } kind;
    void *owner;
};

/* One side's view of a ring. */
struct ring {
    uint8_t *frames;   /* NULL: there is no ring */
    uint64_t position; /* of the next frame to write or read */
    uint64_t mask;     /* the capacity less 1 */
    struct ring_header *header;
    struct watch socket;
    uint32_t calm; /* work done since this side last slept */
};

/* What it takes to reach into a peer's memory. */
struct peer_memory {
    bool known; /* its greeting has come */
    bool verified;
    struct table_entry *table; /* NULL: it offers none */
    int table_fd;              /* its own number */
    dev_t table_device;
    ino_t table_inode;
    int32_t my_pid; /* as it sees this process */
    uint64_t nonce, nonce_address;
    int denied[2]; /* the errno that refused a read [0] or a write [1] */
    bool unmappable;
};

enum peer_state {
    PEER_ALIVE,
    PEER_GONE,   /* it hung up or died, and what it sent is still being delivered */
    PEER_FAILED, /* the core has been told */
};

/* A link's state. */
struct peer {
    struct ring out;
    uint64_t room_end;   /* frames may end up to this position with no second look */
    uint64_t limit;      /* the offset at which `out` wraps */
    uint64_t wanted;     /* the length that `out` last had no room for, plus 1 */
    uint64_t idle_since; /* out.position at the last search for idle rings */
    bool crowded;        /* `out` was found full on this lap */

    struct ring in;
    bool held_back; /* the core refused the next packet of `in` */

    struct weft_link *link;
    struct port *port;
    enum peer_state state;
    bool connecting, awaits_welcome, owes_welcome;
    pid_t pid; /* 0: in a PID namespace that cannot be seen from here */
    struct watch process;
    struct peer_memory memory;
    LIST_ENTRY(peer) entry;
};

/* One of a peer's buffers, mapped here. */
struct mapping {
    const struct peer *peer; /* NULL: unused */
    uint64_t fd_id, used_at;
    int fd; /* the peer's own number */
    uint8_t *bytes;
    size_t size;
};

TAILQ_HEAD(jobs, job);

struct port {
    struct peer **senders; /* the peers with a ring towards this port */
    unsigned sender_count, sender_capacity;
    struct jobs jobs, spare_jobs;

    struct weft_port *public;
    const struct shm *shm;
    LIST_HEAD(, peer) peers;
    bool uses_barriers;
    uint64_t grown; /* bytes that the rings have grown by */
    uint64_t next_shrink_ns;

    struct watch listener;
    bool listener_paused, short_of_descriptors;
    TAILQ_HEAD(, caller) callers;
    unsigned caller_count;

    struct mapping mappings[MAX_MAPPINGS];
    uint64_t mapping_clock;
};

static inline const struct weft_module *port_module(const struct port *port)
{
    return port->public->device->module;
}

/* ---- port.c ---- */

int port_open(struct weft_port *public);
void port_close(struct weft_port *public);
void port_service(struct weft_port *public);
void port_service_in(struct port *port, uint64_t delay_ns);
/* Takes the descriptor, and closes it on failure. */
bool port_watch(struct port *port, struct watch *watch, int fd, int kind, void *owner);
void port_unwatch(struct port *port, struct watch *watch);
/* Whether `error` is a shortage that may pass. If so it is logged, and service() comes again. */
bool port_retries(struct port *port, int error);

/* ---- accept.c ---- */

int listener_open(struct port *port);
void listener_close(struct port *port);
/* Takes new connections, and turns those that have said hello into peers. */
void listener_serve(struct port *port);
bool listener_has_callers(const struct port *port);

/* ---- peer.c ---- */

struct peer *peer_of(struct weft_link *link);
int peer_connect(struct weft_link *link);
void peer_close(struct weft_link *link);
/* Learns which process is at the other end of the socket, and watches for its death. */
void peer_identify(struct peer *peer, int socket);
void peer_read_socket(struct peer *peer, struct watch *socket);
void peer_gone(struct peer *peer);
void peer_corrupt(struct peer *peer, const char *what);
void peer_serve(struct peer *peer);

/* ---- greeting.c: each returns 0 or an errno ---- */

int greeting_send(const struct peer *peer, int socket, int ring_fd);
/* Leaves the message on the socket. EAGAIN: none yet. EPIPE: none ever. ENOMSG: a wake-up byte.
 * EPROTO: anything else that is no greeting with `count` files. */
int greeting_peek(int socket, struct greeting *greeting, int *files, int count);
void greeting_consume(int socket);
int greeting_learn(struct peer *peer, const struct greeting *greeting, int table_file);

/* ---- ring.c ---- */

/* These two return 0 or an errno. */
int ring_create(struct peer *peer, int *fd);
int ring_attach(struct ring *ring, const struct shm *shm, int fd, uint32_t capacity);
void ring_unmap(struct ring *ring);
void *ring_reserve(struct weft_link *link, size_t length);
int ring_commit(struct weft_link *link, size_t length, struct weft_op *ticket);
bool ring_send_written(struct peer *peer, const struct written *written);
/* Delivers what the peer has sent. Returns false if some is left. */
bool ring_drain(struct peer *peer);
void ring_shrink(struct peer *peer);
int rings_poll(struct weft_port *public);
int rings_arm(struct weft_port *public);

/* ---- table.c ---- */

int table_open(struct shm *shm);
void table_close(struct shm *shm);
int table_publish(struct weft_device *device, struct weft_registration *registration);
int table_withdraw(struct weft_device *device, struct weft_registration *registration);

/* A stay inside a peer's registration. */
struct pin {
    struct table_entry *entry;
    _Atomic int32_t *slot;
    uint64_t key;
    int fd; /* the peer's number for a file that holds the range, or -1 */
    uint64_t fd_id, fd_offset;
};

/* WEFT_OK, WEFT_ERR_ACCESS, or WEFT_ERR_AGAIN while other processes hold all the pins. */
int table_pin(const struct peer *peer, const struct weft_remote *range, uint32_t access,
              struct pin *pin);
/* WEFT_ERR_ACCESS if the owner has begun to close the registration meanwhile. */
int table_unpin(const struct pin *pin);

/* ---- transfer.c ---- */

int transfer_start(struct weft_link *link, const struct weft_transfer *transfer,
                   struct weft_op *ticket);
/* Moves one chunk. Returns how many tickets went back. */
int transfers_advance(struct port *port);
bool transfers_can_advance(const struct port *port);
void transfers_abort(struct peer *peer);
void transfers_free(struct port *port);

/* ---- mapping.c ---- */

/* The pinned range in this process's memory, or NULL if it cannot be mapped. */
void *mapping_find(struct peer *peer, const struct pin *pin, uint64_t length);
void mappings_drop(struct peer *peer);

/* ---- system.c: those that fail leave errno set ---- */

/* A sparse file in memory whose size can never change. -1 on failure. */
int sealed_file_create(const char *name, size_t size);
/* NULL unless the file holds `size` bytes for good, since touching a lost page raises SIGBUS. */
void *sealed_file_map(int fd, size_t size);
bool barrier_register(void);
/* A full fence on every running thread of every registered process. */
bool barrier_everywhere(void);
bool same_user(int socket);
pid_t socket_pid(int socket);
/* A descriptor that turns readable when the process ends. -1 with ESRCH: it has ended. */
int socket_process(int socket, pid_t pid);
bool process_is_dead(pid_t pid);
bool is_readable(int fd);

#endif
