/* An endpoint: its ports, peers, operations and queues. All of it belongs to one thread at a time.
 */
#ifndef FRAMEWORK_EP_H
#define FRAMEWORK_EP_H

#include "observe/trace.h"
#include "routing/table.h"
#include "wire/address.h"
#include <weft/kit/keyed.h>
#include <weft/kit/pool.h>

#define MILLISECOND_NS UINT64_C(1000000)
#define ERROR_SIZE 1536

struct port {
    struct weft_port public;
    const struct weft_hardware *hardware;
    struct device *device;
    struct weft_ep *ep;
};

/* Operations live in chunks, so that an id from the wire finds one by index. */
struct op_store {
    struct op *free;
    struct op *resting; /* failed ones, reused last since late packets may still name them */
    struct op **chunks;
    uint32_t count, resting_count;
};

struct peer_table {
    struct peer **slots;
    uint32_t *vacant; /* a stack of free slots */
    uint32_t size, used, vacant_count;
    uint32_t generation;
    struct keyed by_address;
};

/* Receives that wait for messages, and messages that wait for receives. Most messages take the
 * oldest receive, so a receive is indexed only once a message has passed it by. */
struct matcher {
    struct list fresh; /* receives not yet indexed, oldest first; all are newer than the rest */
    size_t receives, indexed;
    struct keyed exact;   /* indexed receives with no ignore mask, by tag and sender */
    struct list masked;   /* the other indexed receives, oldest first */
    struct list arrivals; /* messages, oldest first */
    struct keyed by_tag;  /* messages, each under its sender and under "any" */
    struct list claimed;
    size_t messages;
    uint32_t cancel_cursor;
};

struct sleeper {
    int epoll_fd, wake_fd, timer_fd;
    bool has_port_fds;
    bool armed;  /* the application may be asleep on epoll_fd */
    bool kicked; /* wake_fd has been written for those who sleep */
    unsigned count;
    uint64_t timer_ns;
    atomic_bool woken;
};

struct weft_ep {
    bool entered;  /* read without the lock, so a shared endpoint never sets it */
    bool restless; /* a busy peer has work that no hardware event will announce */
    bool put_off;  /* a message was left with the hardware, which will not wake us for it */
    uint8_t patience;
    uint8_t calls_to_clock;
    unsigned port_count;
    struct weft_context *context;
    const struct plan *plan;
    /* Apart from `entered`: gcc would load both at once, which stalls behind the store to that. */
    bool shared;
    weft_sink_fn *sink;
    void *sink_arg;
    struct weft_stats *stats;
    struct trace *trace;
    uint64_t completions;
    uint64_t sequence;      /* numbers operations as they are posted */
    uint64_t unpolled_cost; /* of the sends since the last progress */
    uint64_t stored_bytes;  /* by protocols, since the application's last progress */
    uint64_t idle_calls;
    struct list busy; /* peers with something to do on the next progress */
    struct op_store ops;
    struct peer_table peers;
    struct matcher matcher;
    struct port ports[WEFT_MAX_HARDWARE];

    size_t outgoing;   /* operations started here */
    size_t unfinished; /* operations under way that close should wait for */
    size_t one_sided;
    size_t backlog; /* packets that wait for room */
    struct list flushes;
    struct list paused;
    struct list active; /* peers in use */
    struct keyed open;  /* matched receives still under way, by sender and msg_id */
    struct keyed held;  /* unmatched and early messages, the same */
    size_t held_bytes;
    size_t throttled_peers;
    struct pool pool;
    struct table *tables;

    uint64_t packets_sent; /* by operations; tells whether they move */
    uint64_t ticks;
    uint64_t coarse_ns; /* the coarse clock at the last tick */
    uint64_t idle_since_ns;
    uint64_t sweep_ns;
    uint64_t peers_due_ns; /* the earliest time that a busy peer waits for */
    struct sleeper sleeper;
    pthread_mutex_t lock;
    int stats_fd;
    struct who who;
    struct weft_address address;
};

int ep_enter_slowly(struct weft_ep *ep);
void ep_unlock(struct weft_ep *ep);

/* Every public call on an endpoint starts with this, and if it succeeds ends with ep_leave(). */
static inline int ep_enter(struct weft_ep *ep)
{
    if (unlikely(!ep)) {
        weft_fail(WEFT_ERR_INVALID, "the endpoint is NULL");
        return WEFT_ERR_INVALID;
    }
    if (unlikely(ep->shared || ep->entered || ep->plan != context_plan(ep->context)))
        return ep_enter_slowly(ep);
    ep->entered = true;
    return WEFT_OK;
}

static inline void ep_leave(struct weft_ep *ep)
{
    if (unlikely(ep->shared))
        ep_unlock(ep);
    else
        ep->entered = false;
}

static inline void ep_complete(struct weft_ep *ep, const struct weft_completion *completion)
{
    ep->completions++;
    ep->sink(ep->sink_arg, completion);
}

/* Copies a struct that starts with its size, from a caller built against any release. */
int copy_sized(void *to, size_t size, const void *from, const char *name);

void ep_refresh_levels(struct weft_ep *ep);

/* Returns whether anything moved. */
bool ep_progress(struct weft_ep *ep);

/* Makes the next progress look at the clock and the descriptors. */
static inline void ep_tick_soon(struct weft_ep *ep)
{
    ep->calls_to_clock = 1;
    ep->coarse_ns = 0;
}

int sleeper_open(struct weft_ep *ep);
void sleeper_close(struct weft_ep *ep);

/* Calls service() on the ports whose descriptor is readable. */
void sleeper_service_ports(struct weft_ep *ep);

/* Wakes the threads that sleep on a shared endpoint. */
void sleeper_kick(struct weft_ep *ep);

#endif
