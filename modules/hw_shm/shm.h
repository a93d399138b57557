/* Processes on one host, with a ring in shared memory for each direction. A ring is a lane of the
 * receiver's inbox or, where the sender cannot open that, a file that is passed over a socket and
 * keeps the socket beside it. docs/shm.md has the picture. */
#ifndef HW_SHM_H
#define HW_SHM_H

#include "layout.h"
#include <sys/stat.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/keyed.h>
#include <weft/kit/listener.h>
#include <weft/kit/pool.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, length) 0
#endif

#define MILLISECOND_NS UINT64_C(1000000)
#define RETRY_NS (10 * MILLISECOND_NS)
#define MAX_MAPPINGS 64

/* The choices of hw_shm.bypass_cache. */
enum bypass {
    BYPASS_IF_FASTER,
    BYPASS_ALWAYS,
    BYPASS_NEVER,
};

/* The module's state: one for each context. */
struct shm {
    uint32_t mtu, ring_capacity;
    uint64_t growth_budget;
    enum bypass bypass;
    bool cross_memory, uses_inboxes;
    bool names_ptracer;  /* Yama wants to be told who may attach, and the user allows that */
    bool takes_barriers; /* other processes' membarrier calls reach this one */
    uint64_t *nonce;     /* random and never 0, on a page that a fork does not copy */
    struct table_entry *table;
    int table_fd;
    struct huge_pages *huge_pages; /* NULL: none are made */
};

/* One side's view of a ring. */
struct ring {
    uint8_t *frames;   /* NULL: there is no ring */
    uint64_t position; /* of the next frame to write or read */
    uint64_t mask;     /* the capacity less 1 */
    struct ring_header *header;
    uint32_t calm;       /* work done since this side last slept */
    uint64_t last_seen;  /* the position at the last search for idle rings */
    struct watch socket; /* a lane has none */
};

/* What it takes to reach into a peer's memory. */
struct peer_memory {
    bool known; /* its greeting or its inbox has been read */
    bool verified;
    struct table_entry *table; /* NULL: it offers none */
    size_t table_size;         /* how much of it is mapped */
    int table_fd;              /* its own number */
    dev_t table_device;
    ino_t table_inode;
    int32_t my_pid; /* as it sees this process */
    uint64_t nonce, nonce_address;
    int denied[2]; /* the errno that refused a read [0] or a write [1] */
    bool unmappable;
};

/* Of late, in cycles for each KiB. */
struct copy_costs {
    uint32_t cached, bypassing;
    uint32_t copies;
};

enum peer_state {
    PEER_ALIVE,
    PEER_GONE,   /* it hung up or died, and what it sent is still being delivered */
    PEER_FAILED, /* the core has been told */
};

/* A link's state. */
struct peer {
    struct list polled; /* in port->polled, unless `in` is parked or missing */
    struct ring in;
    bool held_back;       /* the core refused the next packet of `in` */
    unsigned idle_sweeps; /* for which `in` has not moved */
    struct lane *lane;    /* that `in` is, or NULL */

    struct ring out;
    uint64_t room_end;   /* frames may end up to this position with no second look */
    uint64_t limit;      /* the offset at which `out` wraps */
    uint64_t wanted;     /* the length that `out` last had no room for, plus 1 */
    bool crowded;        /* `out` was found full on this lap */
    struct inbox *inbox; /* the peer's, while `out` is a lane of it */
    uint32_t out_lane;
    struct list starved, grown;
    struct copy_costs costs;

    struct weft_link *link;
    struct port *port;
    uint64_t number; /* as in struct call */
    struct keyed_node by_name;
    enum peer_state state;
    bool connecting, awaits_welcome, owes_welcome;
    bool answered; /* it has shown that it knows of this link */
    bool dead;     /* its endpoint is known to be gone */
    struct timer errand;
    uint64_t short_since_ns;

    pid_t pid;               /* 0: in a PID namespace that cannot be seen from here */
    struct process *process; /* NULL: only the rounds notice its death */
    struct list of_process, round;

    struct peer_memory memory;
    struct list jobs;
};

/* A lane of this port's inbox that a sender has taken. */
struct lane {
    uint32_t index;
    struct keyed_node by_index;
    struct peer *peer; /* NULL before its admission, and after its link has closed */
    struct list node;  /* at those times, in port->calls or port->retired */
    uint64_t link;     /* the sender's number */
    pid_t pid;
    uint8_t name[NAME_SIZE];
    uint64_t short_since_ns;
};

/* One of a peer's buffers, mapped here. */
struct mapping {
    const struct peer *peer; /* NULL: unused */
    uint64_t fd_id, used_at;
    int fd; /* the peer's own number */
    uint8_t *bytes;
    size_t size;
};

/* What poll() has to do beside looking at rings. */
enum chore {
    CHORE_JOBS = 1 << 0,
    CHORE_PARKING = 1 << 1,
};

/* A stay inside a peer's registration. */
struct pin {
    struct table_entry *entry;
    _Atomic int32_t *slot;
    uint64_t key;
    int fd; /* the peer's number for a file that holds the range, or -1 */
    uint64_t fd_id, fd_offset;
};

struct port {
    struct list polled;         /* the peers whose rings every poll looks at */
    _Atomic uint32_t *doorbell; /* the inbox's, or one that never rings */
    uint32_t chores;
    unsigned polled_lanes, looks; /* at those, since the last sweep */
    struct list starved;          /* the peers that may be waiting for room */
    bool uses_barriers;

    struct weft_port *public;
    const struct shm *shm;
    struct events events;
    struct listener listener;
    int listener_fd;     /* the listener's to close */
    struct list callers; /* oldest first */
    struct watch wake;
    bool told_of_shortage, told_of_rounds;

    struct inbox *inbox; /* NULL: it has none */
    int inbox_fd;
    uint32_t lane_count, naps;
    uint64_t pid_namespace;
    struct keyed lanes;
    struct list calls, retired;
    struct timer admission;

    struct keyed peers, processes;
    uint64_t links_made;
    struct list round; /* all peers, in the order in which they are next checked */
    struct timer next_round, next_review;

    struct list grown_rings;
    uint64_t grown; /* bytes that those have grown by */
    uint64_t next_shrink_ns;

    struct list jobs;
    struct pool pool;
    struct mapping mappings[MAX_MAPPINGS];
    uint64_t mapping_clock;
    struct pin entered; /* between mapping_enter() and mapping_leave() */
};

static inline const struct weft_module *port_module(const struct port *port)
{
    return port->public->device->module;
}

/* ---- port.c ---- */

int port_open(struct weft_port *public);
void port_close(struct weft_port *public);
void port_service(struct weft_port *public);
/* Wakes the endpoint of that name. With `about_link`, it then checks its link to this one. */
void port_wake(struct port *port, const uint8_t name[NAME_SIZE], bool about_link);
/* Whether `error` is a shortage that is worth another try in RETRY_NS. *since_ns starts as 0. */
bool port_waits_out(struct port *port, int error, uint64_t *since_ns);
/* strerror(), or the limit that was hit and how to raise it. */
const char *shortage_explain(int error, char text[ERROR_TEXT_SIZE]);

/* ---- peer.c ---- */

struct peer *peer_of(struct weft_link *link);
struct peer *peer_named(const struct port *port, const uint8_t name[NAME_SIZE]);
int peer_connect(struct weft_link *link);
void peer_close(struct weft_link *link);
void peer_gone(struct peer *peer);
void peer_dead(struct peer *peer);
void peer_corrupt(struct peer *peer, const char *what);
/* Whether the peer has let go of the ring towards it. */
bool peer_refuses(const struct peer *peer);

/* ---- admit.c: what a lane and a socket have in common when they bring a new ring ---- */

bool knows_secret(const struct port *port, const uint8_t secret[WEFT_SECRET_SIZE]);
/* The peer at that address. Returns 0 or an errno. */
int admit_find(struct port *port, const void *address, size_t length, struct peer **found);
/* Whether a call must wait until the peer's present link has closed, which this brings about.
 * `over`: the caller has hung up or ended. Learn `refuses`, from peer_refuses(), before that. */
bool admit_later(struct peer *peer, bool refuses, bool over);
/* Tells the core that what this peer sent cannot be received, because of the shortage `error`. */
void admit_fail(struct port *port, const void *address, size_t length, int error);

/* ---- inbox.c: the receiver's side of lanes ---- */

int inbox_open(struct port *port);
void inbox_close(struct port *port);
/* Polls the lanes that have rung from now on, and makes links of the new ones. */
void inbox_answer(struct port *port);
bool inbox_has_calls(const struct port *port);
uint32_t lane_flags(const struct port *port, const struct lane *lane);
/* Tells the sender that no more is taken. With `wake`, it has no other way to hear of that. */
void lane_refuse(struct port *port, const struct lane *lane, bool wake);
/* Frees the lane as soon as its sender has let go too. */
void lane_retire(struct port *port, struct lane *lane);
/* Frees those of the next `count` retired lanes whose senders have let go or ended. */
void lanes_reclaim(struct port *port, unsigned count, int probe);

/* ---- visit.c: the sender's side of lanes ---- */

/* Makes `out` a lane. Returns 0, a shortage, ECONNREFUSED, or ENOENT if it must use the socket. */
int visit_begin(struct peer *peer, pid_t pid);
void visit_ring(struct peer *peer);
uint32_t visit_flags(const struct peer *peer);
void visit_end(struct peer *peer);

/* ---- socket.c: rings that come with a socket ---- */

int sockets_listen(struct port *port);
bool sockets_have_callers(const struct port *port);
/* Makes `out` a file of its own, and passes it on. Takes the socket. Returns 0 or an errno. */
int socket_say_hello(struct peer *peer, int socket);
void socket_welcome(struct peer *peer);
void socket_read_welcome(struct peer *peer);

/* ---- greeting.c: each returns 0 or an errno ---- */

int greeting_send(const struct peer *peer, int socket, int ring_fd);
/* Leaves the message on the socket. EAGAIN: none yet. EPIPE: none ever. ENOMSG: a wake-up byte.
 * EMFILE: only its files are missing. EPROTO: anything else that is no greeting with `count`. */
int greeting_peek(int socket, struct greeting *greeting, int *files, int count);
void greeting_consume(int socket);
int greeting_learn(struct peer *peer, const struct greeting *greeting, int table_file);

/* ---- liveness.c ---- */

void liveness_init(struct port *port);
/* Watches for the end of the peer's process. `socket` is a connection to it, or -1. */
void liveness_watch(struct peer *peer, pid_t pid, int socket);
void liveness_forget(struct peer *peer);
/* Looks at what the peer has said in its lanes' flags. */
void liveness_check(struct peer *peer);
void liveness_start_rounds(struct port *port);
/* Whether an endpoint that uses lanes is known to be gone. `probe` is a datagram socket, or -1. */
bool endpoint_has_ended(int probe, const uint8_t name[NAME_SIZE], pid_t pid);

/* ---- ring.c: setting up, and producing ---- */

bool ring_capacity_is_valid(uint32_t capacity);
/* Map the ring at that offset of the file. These two return 0 or an errno. */
int ring_open_out(struct peer *peer, int fd, uint64_t offset, uint32_t capacity);
int ring_open_in(struct ring *ring, const struct shm *shm, int fd, uint64_t offset,
                 uint32_t capacity);
void ring_close_out(struct peer *peer);
void ring_unmap(struct ring *ring);
void *ring_reserve(struct weft_link *link, size_t length);
int ring_commit(struct weft_link *link, size_t length, struct weft_op *ticket);
bool ring_send_written(struct peer *peer, const struct written *written);
void ring_send_end(struct peer *peer);
/* Whether the peer has taken all that was sent to it. */
bool ring_is_empty(const struct ring *out);
/* Whether the packet that `out` last had no room for fits by now. */
bool ring_has_room_again(struct peer *peer);

/* ---- copy.c ---- */

bool bypassing_may_help(void);
int ring_gather(struct weft_link *link, const void *header, size_t header_length,
                const void *payload, size_t payload_length, struct weft_op *ticket);

/* ---- poll.c: consuming, and sleeping ---- */

void poll_start(struct peer *peer);
void poll_stop(struct peer *peer);
/* Delivers what the peer has sent. Returns false if some is left. */
bool ring_drain(struct peer *peer);
int rings_poll(struct weft_port *public);
int rings_arm(struct weft_port *public);

/* ---- table.c ---- */

int table_open(struct shm *shm);
void table_close(struct shm *shm);
int table_publish(struct weft_device *device, struct weft_registration *registration);
int table_withdraw(struct weft_device *device, struct weft_registration *registration);

/* Maps a peer's table from `file`, which is `number` there. Returns 0 or an errno. */
int table_attach(struct peer_memory *memory, int file, int number);
void table_detach(struct peer_memory *memory);

/* A cheap first look: whether the key seems to be that of memory in a file. */
bool table_shows_file(struct peer_memory *memory, uint64_t key);
/* WEFT_OK, WEFT_ERR_ACCESS, WEFT_ERR_NO_MEMORY, or WEFT_ERR_AGAIN while other processes hold all
 * the pins. */
int table_pin(struct peer_memory *memory, const struct weft_remote *range, uint32_t access,
              struct pin *pin);
/* Tells the owner of a cross-memory copy. */
void table_note_crossing(const struct pin *pin, size_t length);
/* WEFT_ERR_ACCESS if the owner has begun to close the registration meanwhile. */
int table_unpin(const struct pin *pin);

/* ---- transfer.c ---- */

int transfer_start(struct weft_link *link, const struct weft_transfer *transfer,
                   struct weft_op *ticket);
/* Moves one chunk. Returns how many tickets went back. */
int transfers_advance(struct port *port);
bool transfers_can_advance(const struct port *port);
void transfers_abort(struct peer *peer);

/* ---- mapping.c ---- */

/* The pinned range in this process's memory, or NULL if it cannot be mapped. */
void *mapping_find(struct peer *peer, const struct pin *pin, uint64_t length);
void *mapping_enter(struct weft_link *link, const struct weft_remote *range, uint32_t access);
void mapping_leave(struct weft_link *link);
void mappings_drop(struct peer *peer);

/* ---- huge.c: `pages` may be NULL ---- */

bool huge_pages_allowed(void);
struct huge_pages *huge_pages_open(struct weft_module *module);
void huge_pages_close(struct huge_pages *pages);
/* For an entry that is about to open, so that no peer has its pages pinned. */
void huge_pages_prepare(struct huge_pages *pages, struct table_entry *entry);
/* For one that has closed. */
void huge_pages_count(struct huge_pages *pages, struct table_entry *entry);
/* Does both for those that stay open. The timer is a port's next_review. */
void huge_pages_review(struct timer *timer);

/* ---- yama.c ---- */

/* Yama's ptrace_scope, which is 0 without Yama. */
int yama_scope(void);
/* Lets that process attach to this one, as long as any context is between the other two calls. */
void yama_admit(pid_t pid);
void yama_join(void);
void yama_leave(void);

/* ---- system.c: those that fail leave errno set ---- */

/* The size that a file may have, by `ulimit -f`. */
uint64_t largest_file(void);
/* A sparse file in memory whose size can never change. -1 on failure. */
int sealed_file_create(const char *name, size_t size);
/* NULL unless the file holds the range for good, since touching a lost page raises SIGBUS. */
void *sealed_file_map(int fd, uint64_t offset, size_t size);
bool barrier_register(void);
/* A full fence on every running thread of every registered process. */
bool barrier_everywhere(void);
/* A Unix socket that never blocks. */
int socket_open(int type);
bool same_user(int socket);
pid_t socket_pid(int socket);
bool socket_is_hung_up(int socket);
/* A descriptor that turns readable when the process ends. -1 with ESRCH: it has ended. `socket`
 * is a connection to it, or -1. */
int process_open(pid_t pid, int socket);
bool process_is_dead(pid_t pid);
/* Whether the process has all of that range mapped, with the right to read or to write it. */
bool process_has_memory(pid_t pid, uint64_t address, uint64_t length, bool writable);
/* Reads a small file of /proc as a string. */
bool read_text(const char *path, char *text, size_t size);
bool is_readable(int fd);

#endif
