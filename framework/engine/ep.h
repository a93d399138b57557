/* An endpoint, and the engine that moves it. */
#ifndef FRAMEWORK_EP_H
#define FRAMEWORK_EP_H

#include "cycles.h"
#include "mailbox.h"
#include "match/match.h"
#include "observe/stats.h"
#include "pending.h"
#include <weft/kit/lock.h>

struct sleeper {
    int epoll_fd, wake_fd, timer_fd;
    bool has_port_fds;
    bool armed;  /* the application may be asleep on epoll_fd */
    bool kicked; /* wake_fd has been written for those who sleep */
    unsigned count;
    uint64_t timer_ns;
    atomic_bool woken;
};

/* The progress thread's part in an endpoint. */
struct stand_in {
    struct progress_thread *thread; /* NULL if the endpoint has none */
    struct list node;               /* among the thread's endpoints */
    int alarm_fd;
    uint64_t put_off_at;     /* in cycles */
    uint64_t awaited_at;     /* when a peer began to need this side, with no progress since; or 0 */
    unsigned prompt_returns; /* how often in a row the application was soon back after that */
    bool has_barrier;
    pthread_mutex_t turn; /* held by the thread while it is here, and for what follows */
    bool has_come;        /* since the application last took the endpoint back */
    bool was_kept_out;    /* when it last came */
    bool is_serving, watches_ports, has_stood_down;
    struct mailbox mailbox;
};

struct weft_ep {
    union { /* each starts with the next */
        struct matcher matcher;
        struct operations operations;
        struct station station;
    };
    atomic_bool entered; /* by the application */
    /* The plan in use, while a call has nothing else to do on its way in. Otherwise NULL. */
    _Atomic(const struct plan *) gate;
    uint64_t idle_calls;
    /* Apart from `entered`: gcc would load both at once, which stalls behind the store to that. */
    bool shared;
    bool is_untimed, may_spin;
    uint64_t called_at, reviewed_at; /* in cycles */
    uint64_t reviewed_completions;
    uint64_t confirmed; /* how many operations had succeeded when hardware last held nothing */
    uint64_t sweep_ns;
    struct sleeper sleeper;
    struct stand_in stand_in;
    struct lock lock; /* among the application's threads, if it is shared */
    struct stats_store counters;
    struct pending pending;
};

static inline struct weft_ep *ep_of(const struct peer *peer)
{
    return (struct weft_ep *)peer->station;
}

/* ---- enter.c ---- */

/* Takes up the context's newest plan, unless that is done. */
void ep_follow_plan(struct weft_ep *ep);

/* Returns how many of the progress thread's completions it gave to the sink, or an error. */
int ep_enter_slowly(struct weft_ep *ep);
void ep_leave_shared(struct weft_ep *ep);

/* Lets the progress thread in again. */
static inline void gate_leave(struct weft_ep *ep)
{
    atomic_store_explicit(&ep->entered, false, memory_order_release);
}

/* Keeps the progress thread out, if the gate is open. The thread pays for the fence. */
static inline bool gate_pass(struct weft_ep *ep)
{
    if (unlikely(atomic_load_explicit(&ep->entered, memory_order_relaxed)))
        return false;
    atomic_store_explicit(&ep->entered, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (likely(atomic_load_explicit(&ep->gate, memory_order_relaxed) ==
               context_plan(ep->station.context)))
        return true;
    gate_leave(ep);
    return false;
}

/* Enters, if that takes no waiting and no work. */
static inline __attribute__((always_inline)) bool ep_enter_quickly(struct weft_ep *ep)
{
    if (unlikely(!ep))
        return false;
    if (likely(!ep->shared))
        return gate_pass(ep);
    if (!lock_acquire_if_favoured(&ep->lock))
        return false;
    if (likely(gate_pass(ep)))
        return true;
    lock_release_favoured(&ep->lock);
    return false;
}

/* Every public call on an endpoint starts with this, and if it succeeds ends with ep_leave(). */
static inline int ep_enter(struct weft_ep *ep)
{
    if (likely(ep_enter_quickly(ep)))
        return WEFT_OK;

    int delivered = ep_enter_slowly(ep);

    return ep && delivered >= 0 ? WEFT_OK : WEFT_ERR_INVALID;
}

static inline void ep_leave(struct weft_ep *ep)
{
    if (unlikely(ep->shared))
        ep_leave_shared(ep);
    else
        gate_leave(ep);
}

/* ---- stand_in.c ---- */

/* Has the context's thread serve the endpoint. On an error, the text gives only the cause. */
int stand_in_open(struct weft_ep *ep);

/* The endpoint must be entered. */
void stand_in_close(struct weft_ep *ep);

/* The thread watches them anew before it next sleeps. */
void stand_in_unwatch_ports(struct weft_ep *ep);

/* Runs on the thread, when the alarm or a watched port is readable. */
void stand_in_serve(struct weft_ep *ep);

/* On the thread, as the process exits: sends what hardware has held back. */
void stand_in_serve_last(struct weft_ep *ep);

/* Waits for the thread to leave, opens the gate and delivers the completions.
 * Returns how many. */
int stand_in_take_back(struct weft_ep *ep);

/* The application is making progress, so the thread need not come yet. */
void stand_in_note_progress(struct weft_ep *ep);

/* A peer is about to need this side, so the thread comes soon unless the application progresses. */
void stand_in_hurry(struct weft_ep *ep);

/* ---- progress.c ---- */

void ep_refresh_levels(struct weft_ep *ep);

/* Returns whether anything moved. */
bool ep_progress(struct weft_ep *ep);

/* ---- drain.c ---- */

/* Notes whether all that has succeeded so far has arrived. */
void drain_confirm(struct weft_ep *ep);

/* Sends what is pending, for a limited time. WEFT_ERR_UNDELIVERED, with its text in `text`, once
 * the application has been told that some of it may be lost. */
int ep_drain(struct weft_ep *ep, char text[ERROR_SIZE]);

/* ---- peers.c ---- */

/* Does what busy peers wait for. Returns whether anything moved. */
bool peers_attend(struct weft_ep *ep);

/* ---- sweep.c ---- */

/* Time-outs and probes. The application has made no progress for absent_ns. */
void peers_sweep(struct weft_ep *ep, uint64_t now_ns, uint64_t absent_ns);

/* ---- ending.c ---- */

void peers_prepare(struct peer *peer, bool is_new);

/* The peer is lost, and has had its last words. */
void session_fail(struct peer *peer);

/* The peer has started afresh, so this side does too. */
void session_follow(struct peer *peer);

/* The two have said goodbye. */
void session_part(struct peer *peer);

/* Ends all links, for closing. */
void peers_disconnect(struct weft_ep *ep);

/* ---- wait.c ---- */

/* Makes progress, or sleeps, until there have been more completions than `before`. */
void ep_wait(struct weft_ep *ep, uint64_t before, int timeout_ms);
int ep_arm_and_leave(struct weft_ep *ep);

/* Returns whether the ports' descriptors and ep_next_deadline_ns() will announce all work. */
bool ports_arm(struct weft_ep *ep);
uint64_t ep_next_deadline_ns(struct weft_ep *ep);

/* Sets a timerfd to a time of the monotonic clock, or WEFT_UNLIMITED. That clears an expiry. */
void timer_set_at(int fd, uint64_t due_ns);

int sleeper_open(struct weft_ep *ep);
int sleeper_watch(const struct port *port, unsigned number);
void sleeper_close(struct weft_ep *ep);

/* Calls service() on the ports whose descriptor is readable. */
void sleeper_service_ports(struct weft_ep *ep);

/* Wakes the threads that sleep on the endpoint. */
void sleeper_kick(struct weft_ep *ep);

/* ---- dispatch.c ---- */

/* As weft_link_receive(), for a packet that has passed the filters. */
int dispatch_packet(struct link *link, const uint8_t *packet, size_t length);

#endif
