/* The endpoint's sink. It runs without the GIL, so it only notes completions for Python to take. */
#ifndef WEFT_PYTHON_SINK_H
#define WEFT_PYTHON_SINK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

/* An operation's context. An event gets one of its own, with no request. */
struct slot {
    void *request;
    struct weft_completion completion; /* owns its text */
    atomic_bool done;
    _Atomic(pthread_t) waiter;
    struct slot *next;
};

struct inbox {
    struct weft_ep *ep;
    _Atomic(struct slot *) newest;
};

static inline void inbox_sink(void *arg, const struct weft_completion *completion)
{
    struct inbox *inbox = arg;
    bool is_event = completion->kind == WEFT_EVENT;

    if (completion->kind == WEFT_REMOTE_WRITE)
        return;

    struct slot *slot = is_event ? calloc(1, sizeof(*slot)) : completion->context;

    if (!slot)
        return;
    slot->completion = *completion;
    slot->completion.error = completion->error ? strdup(completion->error) : NULL;
    slot->done = true;

    pthread_t waiter = slot->waiter;

    /* From here on another thread may free the slot. */
    slot->next = inbox->newest;
    while (!atomic_compare_exchange_weak(&inbox->newest, &slot->next, slot))
        ;
    if (waiter && !pthread_equal(waiter, pthread_self()))
        weft_ep_wake(inbox->ep);
}

/* Takes all that have completed, oldest first. */
static inline struct slot *inbox_take(struct inbox *inbox)
{
    struct slot *oldest = NULL;

    for (struct slot *slot = inbox->newest ? atomic_exchange(&inbox->newest, NULL) : NULL, *next;
         slot; slot = next) {
        next = slot->next;
        slot->next = oldest;
        oldest = slot;
    }
    return oldest;
}

static inline bool slot_is_done(struct slot *slot)
{
    return slot->done;
}

static inline void slot_wait(struct slot *slot, struct weft_ep *ep, int timeout_ms)
{
    slot->waiter = pthread_self();
    if (!slot->done)
        weft_ep_wait(ep, timeout_ms);
    atomic_store_explicit(&slot->waiter, 0, memory_order_relaxed);
}

#endif
