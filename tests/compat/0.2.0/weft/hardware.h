/* The interface of hardware modules: reliable, possibly unordered packets, and optionally remote
 * reads and writes.
 *
 * A device is the hardware in one context, a port is the device in one endpoint, and a link is a
 * port's way to one peer. The core owns all three structs. Device functions run on any thread.
 * Port and link functions, and the calls back into the core, run on the endpoint's thread.
 * None of them blocks. */
#ifndef WEFT_HARDWARE_H
#define WEFT_HARDWARE_H

#include <weft/module.h>

#define WEFT_MIN_MTU 1024
#define WEFT_SECRET_SIZE 16
#define WEFT_MAX_RAILS 32 /* to one peer */

enum weft_capability {
    WEFT_HW_READ = 1 << 0,
    WEFT_HW_WRITE = 1 << 1,             /* also with 32 bits of immediate data */
    WEFT_HW_UNSOLICITED_WRITE = 1 << 2, /* an arriving immediate uses up no receive buffer */
    WEFT_HW_INSTANT = 1 << 3,           /* commit() never returns WEFT_POSTED */
    WEFT_HW_REPORTS_DEATH = 1 << 4,     /* notices a lost peer with nothing being sent to it */
    /* No connections. The locator is the GID and QPN of a v4 raw address, packets carry the
     * sender's address or connid, and a peer need not be Weft. */
    WEFT_HW_RAW_ADDRESS = 1 << 5,
    WEFT_HW_DEVICE_KEYS = 1 << 6, /* registering chooses the low half of the key */
    WEFT_HW_PINS_MEMORY = 1 << 7, /* registering is costly, and local buffers need it too */
    /* A link ends only when one side closes it or dies, so packets need no numbers or copies. */
    WEFT_HW_LOSSLESS = 1 << 8,
    /* A transmitted packet is at the peer, and depends on neither this process nor the network. */
    WEFT_HW_HANDS_OVER = 1 << 9,
    /* With WEFT_HW_PINS_MEMORY: a transfer of at most the MTU may come with a registration whose
     * state is NULL, and the module copies it through memory of its own. */
    WEFT_HW_STAGES_TRANSFERS = 1 << 10,
    /* With WEFT_HW_PINS_MEMORY: send_gather() is only for payloads that are registered already. */
    WEFT_HW_GATHERS_REGISTERED = 1 << 11,
    /* A link's packets, writes and atomics take effect in the order in which it was given them, and
     * the tickets of its writes come back in that order. The core relies on this and the next only
     * where a broken link loses the peer: neither order nor "once" would survive a repetition. */
    WEFT_HW_ORDERED = 1 << 12,
    /* With WEFT_HW_ORDERED: has atomic(), which is atomic against the target's processors too. */
    WEFT_HW_ATOMIC = 1 << 13,
};

/* What the core knows about the packet or transfer that it is handing over. */
enum weft_hint {
    WEFT_HINT_NOW = 1 << 0,  /* give room only if it will leave with no further call */
    WEFT_HINT_MORE = 1 << 1, /* another follows, so it may be held back until then or flush() */
    /* The application may be about to answer, so it may wait some microseconds for the link's next
     * packet, even past flush(). Polls go on until arm() succeeds, on a thread if need be. */
    WEFT_HINT_LAZY = 1 << 2,
};

struct weft_device {
    struct weft_module *module;
    /* Preset from the descriptor; open_device() sets what it finds. */
    uint32_t capabilities;
    uint32_t mtu;
    uint64_t max_transfer; /* bytes in one read or write; 0: no limit */
    uint32_t version;      /* the handshake's device_version */
    /* To have rails, open_device() says how many devices or interfaces it could open, its own
     * among them. For each that the core wants, it later starts the module once more, and opens a
     * device with `first` set, one at a time. Each must be able to do what the first does. */
    const struct weft_device *first; /* NULL in the first itself; it outlives the others */
    uint32_t rail_count;
    uint32_t rail;            /* with `first`: which one to open, the best first */
    char name[WEFT_MAX_NAME]; /* of a rail, for people; set by open_device() */
};

/* What an endpoint is known by. */
struct weft_identity {
    uint8_t secret[WEFT_SECRET_SIZE]; /* never show it; all zero if only a raw address is known */
    uint8_t name[16];                 /* public: derived one way from the secret */
    uint32_t connid;                  /* public too; bit 31 is clear */
};

struct weft_port {
    void *state; /* the module's own */
    struct weft_device *device;
    const struct weft_identity *identity;
    const struct weft_address *address; /* complete once all ports are open; holds the secret */
    /* Set by open_port(). */
    uint8_t locator[48]; /* what peers need to find this port; MPI allows about 24 bytes */
    uint32_t locator_length;
    int fd; /* readable when service() has work, or after arm() when poll() has; preset to -1 */
    /* The module may change these at any time. */
    bool polled;            /* call poll() on every progress; preset to true */
    uint64_t service_at_ns; /* call service() by then, and reset this; preset to WEFT_UNLIMITED */
    /* Set by the core while the endpoint drains. Until then nobody needs flush()'s result. */
    bool closing;
    /* More for the address, set by open_port(). It goes in if there is room after all locators, and
     * peers of 0.1.0 skip it. */
    size_t annex_length;
    uint8_t annex[48];
    /* For open_port(): about how many bytes are left for the locator. An annex takes 2 more. */
    uint32_t locator_room;
    uint64_t *counters; /* one for each name in weft_hardware.counters, for the module to add to */
};

struct weft_link {
    void *state; /* the module's own; NULL at first */
    struct weft_port *port;
    const struct weft_identity *identity; /* the peer's */
    const uint8_t *locator;               /* the peer's, from the wire: check it */
    uint32_t locator_length;
    const char *peer_name; /* safe to log */
    uint32_t hints;        /* enum weft_hint; valid in reserve, commit, send_gather and transfer */
    /* The core can replace this link and lose nothing, so silence need not be borne for long. */
    bool replaceable;
    /* For close_link(): all that it still holds is sent another way, and had better not arrive. */
    bool abandoned;
    uint32_t mtu; /* where the peer takes less than the device: set before the link is ready */
    /* With WEFT_HW_GATHERS_REGISTERED, in send_gather(): covers the payload. */
    const struct weft_registration *registration;
};

/* Beside enum weft_access: the hardware will write to this memory for a local read. */
#define WEFT_LOCAL_WRITABLE (1 << 2)

/* Every key holds a small number that no other registration of the context has while this one
 * lasts, so hardware can keep its registrations in an array. No key is 0. */
#define WEFT_MAX_KEYS (1u << 18)
#define WEFT_KEY_INDEX(key) ((uint32_t)((key) >> 32) % WEFT_MAX_KEYS)

/* One range of memory on one device. */
struct weft_registration {
    void *state; /* the module's own */
    void *start;
    size_t length;
    uint32_t access;
    int fd;             /* a file that holds the memory and may be mapped by peers, or -1 */
    uint64_t fd_offset; /* of `start` in that file */
    uint64_t fd_id;     /* tells that file from all others the process has had */
    uint64_t key;       /* with WEFT_HW_DEVICE_KEYS, register_memory() sets the low half */
};

/* To hardware, an operation is only a ticket for weft_op_transmitted(). */
struct weft_op;

struct weft_transfer {
    void *local;
    const struct weft_registration *registration; /* covers `local`, with WEFT_HW_PINS_MEMORY */
    struct weft_remote remote;
    bool write;
    bool has_data; /* a write that the peer's core is told of, after its bytes have landed */
    uint32_t data;
};

/* On one aligned element of at most 8 bytes, whose key has to allow both reading and writing. */
struct weft_atomic {
    struct weft_remote remote;
    uint32_t datatype;
    uint32_t atomic_op;
    uint64_t operand, compare; /* in their low bytes */
    void *previous;            /* gets the old value; neither registered nor aligned */
};

/* One finding for `weft info`, valid during the call. `remedy` is NULL when all is well. */
typedef void weft_report_fn(void *arg, const char *subject, const char *finding,
                            const char *remedy);

/* Functions that fail return weft_fail(...). */
struct weft_hardware {
    uint32_t size;
    /* At best and typically: what `weft check` and `weft explain` assume without a device. */
    uint32_t capabilities;
    uint32_t mtu;

    /* Optional. WEFT_ERR_NO_DEVICE if there is none. The module's stop() closes it. */
    int (*open_device)(struct weft_device *device);
    /* Optional: reports devices, limits and problems. Called whether or not the device opened. */
    void (*inspect)(struct weft_module *self, weft_report_fn *report, void *arg);
    /* Optional: the capabilities that hold towards a peer with that device version. */
    uint32_t (*capabilities_with)(const struct weft_device *device, uint32_t peer_version);
    /* Optional: replaces the context's clock. Endpoints then never sleep. */
    uint64_t (*now_ns)(struct weft_device *device);
    /* Optional: replaces the kernel's random bytes, so that a simulation replays. */
    void (*random)(struct weft_device *device, void *bytes, size_t length);

    /* Optional pair. Exhaustion is WEFT_ERR_NO_REGISTRATION. Deregistering returns WEFT_ERR_AGAIN
     * while a peer is still inside the memory; no new access starts, and it is called again.
     * After any other error the registration still stands, and may be offered again. */
    int (*register_memory)(struct weft_device *device, struct weft_registration *registration);
    int (*deregister_memory)(struct weft_device *device, struct weft_registration *registration);

    int (*open_port)(struct weft_port *port);
    /* All links are closed by now. Tickets still out are forgotten, and their buffers let be. */
    void (*close_port)(struct weft_port *port);
    /* Delivers a bounded batch of packets and tickets. Returns how many. */
    int (*poll)(struct weft_port *port);
    /* Optional: the slow work, when fd is readable or service_at_ns has come. While the endpoint
     * spins, the core looks at fd every few milliseconds. */
    void (*service)(struct weft_port *port);
    /* Optional: the endpoint is about to sleep. From now on make fd readable when a packet, a
     * ticket or room that was lacking turns up. WEFT_ERR_AGAIN if one already has. */
    int (*arm)(struct weft_port *port);
    /* Optional: sends what was held back. Ends each progress while `polled` is set. Returns
     * WEFT_POSTED while closing the port would lose a committed packet, else WEFT_DONE. */
    int (*flush)(struct weft_port *port);

    /* The core wants to send on the link. WEFT_DONE: the peer is reached. WEFT_POSTED: either
     * weft_link_ready() or weft_link_fail() follows. An error: the next hardware is tried. */
    int (*connect)(struct weft_link *link);
    /* Ends any link that the module was handed, connected or not. Never called from inside one of
     * the module's own functions. Every ticket still comes back, now or later. */
    void (*close_link)(struct weft_link *link);

    /* Room for a packet of up to `length` bytes, at most the MTU, or NULL for now. A reservation
     * that is not committed is replaced by the next. */
    void *(*reserve)(struct weft_link *link, size_t length);
    /* Sends the reserved packet. WEFT_DONE: it is transmitted. WEFT_POSTED: the ticket comes back
     * once it is. Hold a packet back only on WEFT_HINT_MORE, if the user has configured that, or
     * while the device is busy. Trouble goes through weft_link_fail(). */
    int (*commit)(struct weft_link *link, size_t length, struct weft_op *ticket);
    /* Optional: as reserve and commit, for a large payload that stays in place until the ticket
     * is back. The header is copied. WEFT_ERR_AGAIN: no room. */
    int (*send_gather)(struct weft_link *link, const void *header, size_t header_length,
                       const void *payload, size_t payload_length, struct weft_op *ticket);
    /* A read or write, possibly empty. It is done when the bytes are in place at the other end.
     * Returns WEFT_DONE, WEFT_POSTED, WEFT_ERR_AGAIN, or an error as the ticket would. */
    int (*transfer)(struct weft_link *link, const struct weft_transfer *transfer,
                    struct weft_op *ticket);

    /* Optional pair, for memory that can be mapped: the peer's range in this process, with its
     * region kept open until leave(), which follows within the same call. NULL if it is not mapped,
     * is refused, or the peer has yet to take a packet that was sent: packets then do the job. */
    void *(*enter)(struct weft_link *link, const struct weft_remote *range, uint32_t access);
    void (*leave)(struct weft_link *link);

    /* Optional: up to WEFT_MAX_COUNTERS names, and NULL. They join the endpoint's counters. */
    const char *const *counters;

    /* Optional, for rails: how well this device suits a peer's port with that locator, which has to
     * be checked. Only the highest are tried, and 0 never is. */
    uint32_t (*nearness)(const struct weft_device *device, const uint8_t *locator, uint32_t length);

    /* With WEFT_HW_ATOMIC. Returns false, and changes nothing, if it has no room or lacks this
     * operation: a packet then does the job. Otherwise the ticket comes back as a transfer's does.
     */
    bool (*atomic)(struct weft_link *link, const struct weft_atomic *atomic,
                   struct weft_op *ticket);

    /* Optional pair, which saves the core its copy of a packet that may have to be sent again.
     * Right before commit(): keep the room as it is until release(), whatever becomes of the link.
     * Returns a handle for that, or NULL to decline. A peer may be silent for long, so keep enough
     * back. */
    void *(*retain)(struct weft_port *port);
    void (*release)(struct weft_port *port, void *retained);
};

/* ---- Calls into the core. Those that deliver may send, so keep the port consistent. ---- */

/* The link for a peer that has connected and given its address, or a raw address. NULL, with the
 * error text set, if the address is bad or the peer is refused. It lasts until close_link(). */
WEFT_API struct weft_link *weft_port_link(struct weft_port *port, const void *address,
                                          size_t length);

/* The annex of the peer's port, which lasts as long as the link, or NULL. Check it. */
WEFT_API const uint8_t *weft_link_annex(const struct weft_link *link, uint32_t *length);

/* For WEFT_HW_RAW_ADDRESS: reads who a packet says it is from. Returns false if it does not say.
 * *raw_address points at the 32 bytes in the packet, or is NULL if there is only the connid. */
WEFT_API bool weft_port_sender(struct weft_port *port, const void *packet, size_t length,
                               uint32_t *connid, const void **raw_address);

/* SipHash-2-4 of the bytes, keyed by a secret: proves knowledge of it without showing it. */
WEFT_API uint64_t weft_secret_hash(const uint8_t secret[WEFT_SECRET_SIZE], const void *bytes,
                                   size_t length);

/* The port is short of descriptors, or of something else that links hold. Asks the core to close an
 * idle link on a later progress. Returns false if it has none to spare. */
WEFT_API bool weft_port_shed(struct weft_port *port);

/* Counts input that was dropped before it could be tied to a link. */
WEFT_API void weft_port_drop(struct weft_port *port);

/* Delivers a packet, which the core checks and is done with on return. WEFT_ERR_AGAIN is
 * back-pressure: keep the packet and offer it again on a later poll; arm() may ignore it. */
WEFT_API int weft_link_receive(struct weft_link *link, const void *packet, size_t length);

/* The peer's write with data has landed, or has failed with a status from weft_fail(). */
WEFT_API void weft_link_written(struct weft_link *link, uint32_t data, uint64_t length, int status);

WEFT_API void weft_link_ready(struct weft_link *link);

/* The link is broken. status is WEFT_ERR_PEER_DEAD or WEFT_ERR_LINK_DOWN if the hardware can tell
 * which. Otherwise it is WEFT_ERR_UNREACHABLE if the peer never answered on it, WEFT_ERR_PEER_LOST
 * if it stopped, or another error. The core may then connect a new link; with
 * WEFT_HW_REPORTS_DEATH, a peer that is unreachable on that one is dead. The text gives the likely
 * cause. Deliver what the peer had sent first, if possible. close_link() follows on a later
 * progress. */
WEFT_API void weft_link_fail(struct weft_link *link, int status, int vendor_code,
                             const char *format, ...) WEFT_PRINTF(4, 5);

/* The device, or its way out, has failed. Within a quarter of a second every endpoint breaks its
 * links on it, as by WEFT_ERR_LINK_DOWN. While the failure lasts, have connect() return that.
 * Any thread. Each port may watch one descriptor of the device's events, and the first to read an
 * event tells the others by this call. */
WEFT_API void weft_device_fail(struct weft_device *device, const char *format, ...)
    WEFT_PRINTF(2, 3);

/* The receiver was not ready. The core copies the packet, takes the ticket (which may be NULL),
 * backs off and sends it again. */
WEFT_API void weft_link_bounce(struct weft_link *link, const void *packet, size_t length,
                               struct weft_op *ticket);

/* Returns a ticket, on a later call than the one that took it. status is WEFT_OK;
 * WEFT_ERR_PEER_LOST after weft_link_fail() or close_link(); for a transfer WEFT_ERR_ACCESS,
 * WEFT_ERR_READ_DENIED or WEFT_ERR_WRITE_DENIED (the system forbids it), or WEFT_ERR_AGAIN (an
 * immediate bounced); or WEFT_ERR_HARDWARE. Set the text of an error with weft_fail() first. */
WEFT_API void weft_op_transmitted(struct weft_op *ticket, int status, int vendor_code);

/* For hardware that serves transfers in software: checks the key, range and access, and keeps the
 * region open until weft_region_unpin(). Pin for one copy or system call, never across polls.
 * Any thread. WEFT_ERR_ACCESS on refusal. */
WEFT_API int weft_region_pin(struct weft_device *device, const struct weft_remote *range,
                             uint32_t access, struct weft_region **region);
WEFT_API void weft_region_unpin(struct weft_region *region);

#endif
