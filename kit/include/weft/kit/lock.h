/* A lock that costs its usual owner no atomic instruction.
 *
 * It favours a thread that has taken it many times in a row. That thread only marks its seat, and
 * any other must first end the favour, with a barrier on all of the process's threads. Threads that
 * take turns use a plain mutex. */
#ifndef WEFT_KIT_LOCK_H
#define WEFT_KIT_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Only so many threads are ever favoured. */
#define LOCK_SEATS 16

/* A seat is one thread's for good, since it may still be about to mark it when its favour ends. */
struct lock_seat {
    _Atomic(void *) thread;
    atomic_bool inside;
};

struct lock {
    _Atomic(struct lock_seat *) favoured; /* `nobody`, if none is */
    struct lock_seat *seat;               /* the holder's, or NULL if it holds the mutex */
    atomic_uint wanted;
    struct lock_seat nobody, seats[LOCK_SEATS];

    pthread_mutex_t mutex;
    _Atomic(void *) holder; /* of the mutex */
    void *last_holder;
    unsigned streak;
    bool may_favour;
};

void lock_init(struct lock *lock);
void lock_fini(struct lock *lock);

bool lock_acquire_slowly(struct lock *lock);
void lock_release_slowly(struct lock *lock);

/* Tells threads apart without a call. GCC has the builtin on x86-64 only from version 11. */
static inline void *lock_this_thread(void)
{
#ifdef __x86_64__
    void *self;

    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
#else
    return __builtin_thread_pointer();
#endif
}

/* Takes the lock only if it favours this thread, and is free. */
static inline bool lock_acquire_if_favoured(struct lock *lock)
{
    struct lock_seat *seat = atomic_load_explicit(&lock->favoured, memory_order_relaxed);

    if (atomic_load_explicit(&seat->thread, memory_order_relaxed) != lock_this_thread() ||
        atomic_load_explicit(&seat->inside, memory_order_relaxed))
        return false;
    atomic_store_explicit(&seat->inside, true, memory_order_relaxed);
    /* With the other side's barrier, either it sees the mark or this sees the favour gone. */
    atomic_signal_fence(memory_order_seq_cst);
    if (__builtin_expect(atomic_load_explicit(&lock->favoured, memory_order_acquire) == seat, 1))
        return true;
    atomic_store_explicit(&seat->inside, false, memory_order_release);
    return false;
}

/* Returns false, and changes nothing, if this thread holds the lock already. */
static inline bool lock_acquire(struct lock *lock)
{
    return __builtin_expect(lock_acquire_if_favoured(lock), 1) || lock_acquire_slowly(lock);
}

/* After lock_acquire_if_favoured(). */
static inline void lock_release_favoured(struct lock *lock)
{
    atomic_store_explicit(&lock->seat->inside, false, memory_order_release);
}

static inline void lock_release(struct lock *lock)
{
    if (__builtin_expect(lock->seat != NULL, 1))
        lock_release_favoured(lock);
    else
        lock_release_slowly(lock);
}

/* Whether another thread waits for it. A holder that spins should then let go. */
static inline bool lock_is_wanted(struct lock *lock)
{
    return atomic_load_explicit(&lock->wanted, memory_order_relaxed);
}

/* ---- The barrier: a full fence on each thread of this process, paid for by the caller ---- */

bool lock_has_barrier(void);

/* The first in a process can take milliseconds. */
void lock_barrier(void);

#endif
