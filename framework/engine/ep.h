/* An endpoint, and the engine that moves it. */
#ifndef FRAMEWORK_EP_H
#define FRAMEWORK_EP_H

#include "match/match.h"
#include "observe/stats.h"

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
    union { /* each starts with the next */
        struct matcher matcher;
        struct operations operations;
        struct station station;
    };
    bool entered; /* read without the lock, so a shared endpoint never sets it */
    uint64_t idle_calls;
    /* Apart from `entered`: gcc would load both at once, which stalls behind the store to that. */
    bool shared;
    uint64_t called_at; /* in cycles */
    uint64_t confirmed; /* how many operations had succeeded when hardware last held nothing */
    uint64_t sweep_ns;
    struct sleeper sleeper;
    pthread_mutex_t lock;
    struct stats_store counters;
};

static inline struct weft_ep *ep_of(const struct peer *peer)
{
    return (struct weft_ep *)peer->station;
}

/* ---- enter.c ---- */

void ep_adopt_plan(struct weft_ep *ep);
int ep_enter_slowly(struct weft_ep *ep);
void ep_unlock(struct weft_ep *ep);

/* Every public call on an endpoint starts with this, and if it succeeds ends with ep_leave(). */
static inline int ep_enter(struct weft_ep *ep)
{
    if (unlikely(!ep)) {
        weft_fail(WEFT_ERR_INVALID, "the endpoint is NULL");
        return WEFT_ERR_INVALID;
    }
    if (unlikely(ep->shared || ep->entered ||
                 ep->station.plan != context_plan(ep->station.context)))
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

void peers_prepare(struct peer *peer, bool is_new);

/* Does what busy peers wait for. Returns whether anything moved. */
bool peers_attend(struct weft_ep *ep);

/* Time-outs and probes. The application has made no progress for absent_ns. */
void peers_sweep(struct weft_ep *ep, uint64_t now_ns, uint64_t absent_ns);

/* Ends all links, for closing. */
void peers_disconnect(struct weft_ep *ep);

/* ---- wait.c ---- */

/* Makes progress, or sleeps, until there have been more completions than `before`. */
void ep_wait(struct weft_ep *ep, uint64_t before, int timeout_ms);
int ep_arm_and_leave(struct weft_ep *ep);

int sleeper_open(struct weft_ep *ep);
void sleeper_close(struct weft_ep *ep);

/* Calls service() on the ports whose descriptor is readable. */
void sleeper_service_ports(struct weft_ep *ep);

/* Wakes the threads that sleep on a shared endpoint. */
void sleeper_kick(struct weft_ep *ep);

#endif
