/* Listening sockets of any family, and the callers that have connected but are not links yet.
 *
 * A caller is a stranger until the module trusts it. Strangers get a quarter of the process's
 * descriptors, and at most 1024. When more are waiting, the older half keep their seats, since a
 * true peer may be computing, and the others give way after 200 ms.
 *
 * When descriptors run out, the listener asks the core to shed a link, and callers wait in the
 * kernel's backlog. If nothing comes free for LISTENER_SHORTAGE_NS, they are refused. */
#ifndef WEFT_KIT_LISTENER_H
#define WEFT_KIT_LISTENER_H

#include <weft/kit/events.h>

#define LISTENER_SHORTAGE_NS 5000000000ull

/* The start of the module's own struct, which the listener allocates, zeroes and frees. */
struct caller {
    struct watch watch;
    struct listener *listener;
    struct list node;
    struct timer timer;
    uint64_t since_ns;
    struct seats *seats; /* that it sits in */
};

struct listener_rules {
    size_t caller_size;
    /* Called when a caller is accepted, whenever it is readable, after caller_pause(), and once
     * more before it is turned out. Returns false when it is done with the caller, whose socket is
     * then closed, unless watch_release() has taken it. */
    bool (*hear)(struct caller *caller);
    /* Optional: the caller is about to be freed. `overdue` if it took too long. */
    void (*leave)(struct caller *caller, bool overdue);
    /* Optional: tells a caller that this process has no descriptor for it. Do not close fd. */
    void (*refuse)(int fd);
};

struct seats {
    struct list callers; /* oldest first */
    unsigned count;
};

struct listener {
    struct events *events;
    const struct listener_rules *rules;
    uint64_t timeout_ns;
    struct list sockets;
    struct seats patient, hurried, trusted;
    unsigned max_strangers;
    struct timer rest;
    int spare_fd;            /* given up for a moment, to refuse a caller with */
    uint64_t short_since_ns; /* 0 while there is no shortage */
    bool told_of_shortage;
};

/* A stranger is turned out after timeout_ns, which may be WEFT_UNLIMITED. */
void listener_init(struct listener *listener, struct events *events,
                   const struct listener_rules *rules, uint64_t timeout_ns);
/* Takes over a bound, non-blocking socket, even if it fails. Returns 0 or an errno. */
int listener_add(struct listener *listener, int fd);
/* Closes all sockets and callers. listener_add() may follow. */
void listener_clear(struct listener *listener);
/* Accepts and hears the whole backlog, as far as there is room. Not from inside hear(). */
void listener_drain(struct listener *listener);

static inline unsigned listener_callers(const struct listener *listener)
{
    return listener->patient.count + listener->hurried.count + listener->trusted.count;
}

/* It has proved itself: it no longer counts as a stranger, and is never turned out. */
void caller_trust(struct caller *caller);
/* Trusts it, and ignores its socket until hear() is called again in delay_ns. */
void caller_pause(struct caller *caller, uint64_t delay_ns);

#endif
