/* Weft's application interface.
 *
 * Calls return WEFT_OK or a negative weft_status, with the text in weft_last_error().
 * A struct that starts with `size` is zeroed by the caller, who sets size to its sizeof. One that
 * uses fields of a newer release is WEFT_ERR_UNSUPPORTED. Exceeding a WEFT_MAX_* is WEFT_ERR_LIMIT.
 *
 * Ownership: the caller closes what it opens and frees what it allocates. Weft copies attributes,
 * requests and addresses, and holds an operation's buffers until its completion.
 *
 * Threads: any thread may call on a context or a region. One thread at a time calls on an
 * endpoint, unless it was opened with WEFT_EP_SHARED. Calls that take none of these are safe on any
 * thread. Nothing may be closed while another thread uses it.
 *
 * A forked child opens a context of its own. Closing what it inherited does nothing. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>
#include <weft/status.h>

#define WEFT_MAX_IOV 16      /* local buffers in one operation */
#define WEFT_MAX_REMOTE 4    /* remote ranges in one operation */
#define WEFT_MAX_INJECT 4096 /* bytes, with WEFT_INJECT or WEFT_COPY */
#define WEFT_MAX_ATOMIC 256  /* operand bytes in one atomic */
#define WEFT_MAX_ADDRESS 128
#define WEFT_MAX_ADDRESS_TEXT (2 * WEFT_MAX_ADDRESS + 8)

/* The library's version, as a static string such as "0.1.0". */
WEFT_API const char *weft_version(void);

/* ---- Contexts: a configuration with its modules, devices and registrations ---- */

struct weft_context;

enum weft_log_level {
    WEFT_LOG_ERROR = 1,
    WEFT_LOG_NOTICE,
    WEFT_LOG_INFO,
    WEFT_LOG_DEBUG
};

/* Strings are copied. Lists hold "section.key=value" and end with NULL. */
struct weft_context_attr {
    size_t size;
    const char *config_file;     /* NULL: WEFT_CONFIG, else the installed weft.ini */
    const char *const *settings; /* override every other source */
    const char *const *defaults; /* override only the compiled-in defaults */
    /* Takes the log in place of standard error. Runs on any thread and must not call Weft. */
    void (*log)(void *log_arg, enum weft_log_level level, const char *text);
    void *log_arg;
};

/* attr may be NULL. */
WEFT_API int weft_context_open(const struct weft_context_attr *attr, struct weft_context **context);

/* Close its endpoints first, or this is WEFT_ERR_INVALID. Regions and buffers go with it. */
WEFT_API int weft_context_close(struct weft_context *context);

/* Reads the configuration anew, from attr or (NULL) from the same sources as before, and applies
 * its protocols and routes. Operations in flight keep their route. On error nothing changes. */
WEFT_API int weft_context_reconfigure(struct weft_context *context,
                                      const struct weft_context_attr *attr);

/* ---- Operations and their completions ---- */

/* Names a peer on one endpoint. A handle that outlives its peer is refused, never reused. */
typedef uint64_t weft_peer_t;
#define WEFT_ANY_PEER UINT64_MAX

enum weft_kind {
    WEFT_SEND,
    WEFT_WRITE,
    WEFT_READ,
    WEFT_ATOMIC,
    WEFT_RECV,
    WEFT_FLUSH,        /* ends when the earlier writes, reads and atomics have taken effect */
    WEFT_REMOTE_WRITE, /* completion only: a peer's write with data arrived */
    WEFT_EVENT,        /* completion only: a failure with no operation left to carry it */
    /* Completion only: a peer has used a WEFT_REPORTED region. `tag` is its key, and `data` has the
     * enum weft_access bits that were needed. */
    WEFT_REMOTE_ACCESS,
};

enum weft_flag {
    WEFT_TAGGED = 1 << 0,   /* tagged and untagged messages never match each other */
    WEFT_DATA = 1 << 1,     /* `data` goes to the peer's completion */
    WEFT_DELIVERY = 1 << 2, /* complete when the bytes are in the peer's buffer, not on transmit */
    WEFT_COPY = 1 << 3,     /* the source buffer is free when the call returns */
    WEFT_INJECT = 1 << 4,   /* as WEFT_COPY, with no completion; a failure is an event */
    WEFT_FENCE = 1 << 5,    /* it and later operations await earlier one-sided ones to the peer */
    WEFT_MULTI = 1 << 6,    /* receive many messages, one after another, into one buffer */
    WEFT_PART = 1 << 7,     /* completion only: one message of a WEFT_MULTI buffer */
    WEFT_DISCARD = 1 << 8,  /* receive: drop the bytes, without a truncation error */
    /* With WEFT_COPY or WEFT_INJECT: now or not at all. After WEFT_OK it reaches the peer with no
     * further call. WEFT_ERR_AGAIN if it cannot leave yet. */
    WEFT_NOW = 1 << 9,
    WEFT_MORE = 1 << 10,     /* another follows: it may wait for that one, or for progress */
    WEFT_HANDOVER = 1 << 11, /* complete when it no longer depends on this process or the network */
    WEFT_ARRIVAL = 1 << 12,  /* complete when the peer's endpoint has it, matched or not */
};
/* Flag bits that Weft only hands back in the completion. */
#define WEFT_USER_FLAGS 0xff000000u

struct weft_completion {
    uint32_t kind;  /* enum weft_kind */
    uint32_t flags; /* the operation's; on a receive, WEFT_DATA says that `data` came */
    int32_t status;
    int32_t vendor_code; /* the hardware's own code behind a failure, or 0 */
    void *context;
    weft_peer_t peer;   /* valid for a sender that was never inserted too, while it lives */
    void *peer_context; /* from weft_peer_insert(), else NULL */
    uint64_t tag;
    uint64_t data;
    uint64_t length;      /* bytes moved */
    uint64_t full_length; /* the message's length: above `length` after truncation */
    void *buffer;         /* a receive: where the message starts */
    const char *error;    /* NULL on success: the operation, peer, cause and what to try */
};

/* Gets each accepted operation's one completion, and events. It runs inside any call on the
 * endpoint, the posting call included, and must not call on that endpoint. The completion and
 * its text are valid until it returns. Endpoints may share a sink. */
typedef void weft_sink_fn(void *sink_arg, const struct weft_completion *completion);

/* ---- Endpoints ---- */

struct weft_ep;

enum weft_ep_flag {
    WEFT_EP_SHARED = 1 << 0,          /* calls take a lock, so threads may share the endpoint */
    WEFT_EP_PROGRESS_THREAD = 1 << 1, /* `progress.thread = auto` means yes for this endpoint */
};

struct weft_ep_attr {
    size_t size;
    weft_sink_fn *sink;
    void *sink_arg;
    uint64_t flags;
};

WEFT_API int weft_ep_open(struct weft_context *context, const struct weft_ep_attr *attr,
                          struct weft_ep **ep);

/* Sends what is pending for at most `peer.drain_timeout`, then cancels the rest through the sink.
 * Afterwards no buffer is touched. WEFT_ERR_UNDELIVERED if a send that had succeeded may not
 * arrive; the endpoint is closed all the same. */
WEFT_API int weft_ep_close(struct weft_ep *ep);

/* Moves traffic without blocking. Returns how many completions went to the sink. */
WEFT_API int weft_ep_progress(struct weft_ep *ep);

/* As weft_ep_progress(), but waits for a completion or weft_ep_wake(), in the way that
 * `wait.mode` says. Returns 0 after timeout_ms; a negative time never ends. */
WEFT_API int weft_ep_wait(struct weft_ep *ep, int timeout_ms);

/* Ends the current or next wait. Any thread, also from the sink. */
WEFT_API void weft_ep_wake(struct weft_ep *ep);

/* One descriptor for all of the endpoint's hardware, owned by Weft. Before each sleep on it, make
 * progress and call weft_ep_arm(); WEFT_ERR_AGAIN from that means make progress again instead.
 * While a thread sleeps on it, others may post and make progress, but must not arm or wait. */
WEFT_API int weft_ep_fd(struct weft_ep *ep);
WEFT_API int weft_ep_arm(struct weft_ep *ep);

/* ---- Addresses and peers ---- */

/* Holds a secret: whoever has the address can talk to the endpoint. It may be padded with zeros,
 * unless it is 32 bytes long, which makes it a v4 raw address. */
struct weft_address {
    size_t length;
    uint8_t bytes[WEFT_MAX_ADDRESS];
};

WEFT_API void weft_ep_address(const struct weft_ep *ep, struct weft_address *address);
WEFT_API void weft_address_format(const struct weft_address *address,
                                  char text[WEFT_MAX_ADDRESS_TEXT]);
WEFT_API int weft_address_parse(const char *text, struct weft_address *address);

/* WEFT_ERR_INVALID if the bytes are not an address. It needs no endpoint and reaches no peer. */
WEFT_API int weft_address_check(const struct weft_address *address);

/* Whether the context's endpoints have v4 raw addresses, as they do when its only hardware has. */
WEFT_API bool weft_context_has_raw_addresses(const struct weft_context *context);

/* Sends nothing, and adopts what the peer has already sent. Inserting an address again gives the
 * same handle, and a fresh start if the peer had failed. */
WEFT_API int weft_peer_insert(struct weft_ep *ep, const struct weft_address *address,
                              void *peer_context, weft_peer_t *peer);

/* Cancels the operations tied to the peer and ends the handle. What it held is freed once the peer
 * has agreed, which it does unless it is still sending here or waiting for a message. */
WEFT_API int weft_peer_remove(struct weft_ep *ep, weft_peer_t peer);

/* For tests: breaks the peer's link, if it has one, as a network fault would. Where the session
 * cannot outlive its link, as on lossless hardware, that loses the peer. */
WEFT_API int weft_peer_break_link(struct weft_ep *ep, weft_peer_t peer);

/* ---- Messages ----
 * After WEFT_OK, Weft holds the buffers until the completion. After an error nothing changed. */

WEFT_API int weft_send(struct weft_ep *ep, weft_peer_t peer, const void *buffer, size_t length,
                       uint64_t tag, uint64_t data, uint32_t flags, void *context);

/* Takes the first message whose tag equals `tag` outside the bits of `ignore`. Messages from one
 * peer match in the order they were sent. */
WEFT_API int weft_recv(struct weft_ep *ep, weft_peer_t peer, void *buffer, size_t length,
                       uint64_t tag, uint64_t ignore, uint32_t flags, void *context);

struct weft_message;

/* Describes, without making progress, the waiting message that such a receive would take, or
 * returns WEFT_ERR_NOT_FOUND. If `claimed` is not NULL, the message is set aside for a later
 * weft_post() that names it, which ends the claim. `found` is filled up to found_size, its
 * sizeof. */
WEFT_API int weft_peek(struct weft_ep *ep, weft_peer_t peer, uint64_t tag, uint64_t ignore,
                       uint32_t flags, struct weft_completion *found, size_t found_size,
                       struct weft_message **claimed);

/* Cancels an unmatched receive or a batch with this context, or returns WEFT_ERR_NOT_FOUND. */
WEFT_API int weft_cancel(struct weft_ep *ep, void *context);

/* ---- Memory that peers may reach ---- */

struct weft_region;

enum weft_access {
    WEFT_REMOTE_READABLE = 1 << 0,
    WEFT_REMOTE_WRITABLE = 1 << 1, /* a fetching atomic that changes memory needs both */
    WEFT_REPORTED = 1 << 8, /* of a named region: each range that a peer uses gets a completion */
};

/* Opens memory to peers of all the context's endpoints, by its virtual address and the key. The
 * memory stays the caller's, who keeps it mapped until the region is closed. Memory that does not
 * allow `access` is WEFT_ERR_INVALID. Transfers from and to a region, even one with no access, need
 * no registration of their own. */
WEFT_API int weft_region_open(struct weft_context *context, void *start, size_t length,
                              uint32_t access, struct weft_region **region);
WEFT_API uint64_t weft_region_key(const struct weft_region *region);

#define WEFT_NAMED_KEY(name) (UINT64_C(1) << 63 | (name))

/* As weft_region_open(), but the key is WEFT_NAMED_KEY(name), and peers know the first byte as
 * `address`. Hardware cannot reach it: an endpoint of this context serves each access.
 * WEFT_ERR_AGAIN while another open region has that name. */
WEFT_API int weft_region_open_named(struct weft_context *context, void *start, size_t length,
                                    uint32_t access, uint32_t name, uint64_t address,
                                    struct weft_region **region);

/* New accesses fail from the first call on. After WEFT_OK no peer touches the memory again.
 * WEFT_ERR_AGAIN: hardware still holds a piece; make progress and call again. After any other
 * error a device still has the memory, and the call may be repeated. */
WEFT_API int weft_region_close(struct weft_region *region);

/* Page-aligned, zeroed memory that peers on this host can map, which makes large transfers one
 * plain copy. It works wherever ordinary memory does, but is shared with a forked child.
 * Free it only when no operation or region uses it. */
WEFT_API int weft_buffer_alloc(struct weft_context *context, size_t length, void **buffer);
WEFT_API int weft_buffer_free(struct weft_context *context, void *buffer);

/* ---- The general form of every operation ---- */

struct weft_remote {
    uint64_t address;
    uint64_t length;
    uint64_t key;
};

/* Both enumerations have v4's numbers. */
enum weft_datatype {
    WEFT_INT8,
    WEFT_UINT8,
    WEFT_INT16,
    WEFT_UINT16,
    WEFT_INT32,
    WEFT_UINT32,
    WEFT_INT64,
    WEFT_UINT64,
    WEFT_FLOAT,
    WEFT_DOUBLE,
    WEFT_FLOAT_COMPLEX,
    WEFT_DOUBLE_COMPLEX,
    WEFT_LONG_DOUBLE,
    WEFT_LONG_DOUBLE_COMPLEX,
    WEFT_INT128,
    WEFT_UINT128,
};

enum weft_atomic_op {
    WEFT_ATOMIC_MIN,
    WEFT_ATOMIC_MAX,
    WEFT_ATOMIC_SUM,
    WEFT_ATOMIC_PROD,
    WEFT_ATOMIC_LOR,
    WEFT_ATOMIC_LAND,
    WEFT_ATOMIC_BOR,
    WEFT_ATOMIC_BAND,
    WEFT_ATOMIC_LXOR,
    WEFT_ATOMIC_BXOR,
    WEFT_ATOMIC_READ,
    WEFT_ATOMIC_WRITE,
    /* From here on they take `compare`, and swap if "compare OP target" holds. */
    WEFT_ATOMIC_SWAP_EQ,
    WEFT_ATOMIC_SWAP_NE,
    WEFT_ATOMIC_SWAP_LE,
    WEFT_ATOMIC_SWAP_LT,
    WEFT_ATOMIC_SWAP_GE,
    WEFT_ATOMIC_SWAP_GT,
    WEFT_ATOMIC_SWAP_MASKED, /* the bits set in `compare` come from the operand */
};

/* The size of one element, or 0 if the operation is not defined on the datatype. */
WEFT_API size_t weft_atomic_size(uint32_t datatype, uint32_t atomic_op);

struct weft_request {
    size_t size;
    uint32_t kind; /* WEFT_SEND to WEFT_FLUSH */
    uint32_t flags;
    weft_peer_t peer; /* a receive or flush may say WEFT_ANY_PEER */
    void *context;
    const struct iovec *iov; /* source, destination or operands */
    size_t iov_count;
    uint64_t tag;
    uint64_t ignore;
    uint64_t data;
    struct weft_message *message; /* receive this claimed message instead of matching */
    /* WEFT_MULTI: the buffer ends, with a completion of its own after those of its messages, once
     * less than this is left or the next message does not fit. */
    size_t min_free;
    const struct weft_remote *remote; /* as long in total as iov */
    size_t remote_count;
    /* Operands and compare values are copied at once. WEFT_ATOMIC_READ has none. */
    uint32_t datatype;
    uint32_t atomic_op;
    const void *compare;
    void *result; /* gets the previous values; NULL for an atomic that fetches nothing */
};

/* The request and its arrays are copied. Writes and reads are unordered; atomics and messages to
 * one peer take effect in the order they were posted. */
WEFT_API int weft_post(struct weft_ep *ep, const struct weft_request *request);

/* ---- Batches: any number of scattered blocks, as one write or read ---- */

struct weft_block {
    uint64_t local;  /* offset in the buffer */
    uint64_t remote; /* offset in the remote range */
    uint64_t length;
};

struct weft_batch {
    size_t size;
    uint32_t kind;  /* WEFT_WRITE or WEFT_READ */
    uint32_t flags; /* WEFT_FENCE; WEFT_TAGGED for a notice, and with it WEFT_DATA */
    weft_peer_t peer;
    void *context;
    void *buffer;
    size_t length;
    struct weft_remote remote; /* within one region */
    const struct weft_block *blocks;
    size_t block_count;
    /* The notice is an empty message, injected once all blocks are in place. */
    uint64_t tag;
    uint64_t data;
};

/* The batch and its list are copied. Blocks move in any order, and the one completion comes when
 * all are in place. After a failure or weft_cancel(), any of them may have moved, and no notice is
 * sent. */
WEFT_API int weft_post_batch(struct weft_ep *ep, const struct weft_batch *batch);

#endif
