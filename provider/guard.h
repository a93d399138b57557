/* One lock for each set of objects that bindings connect.
 *
 * An endpoint's calls fill its queues, and reading a queue drives its endpoints, so they share a
 * guard. Objects that nothing connects keep their own, and their threads never meet. */
#ifndef PROVIDER_GUARD_H
#define PROVIDER_GUARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <weft/kit/list.h>
#include <weft/kit/lock.h>

#define CACHE_LINE 64

struct guard {
    struct guard *heir; /* once it has been merged: the one to lock instead */
    struct lock lock;
    unsigned references; /* its own ward's, and those of the guards that it is heir to */
    unsigned wards;
};

/* An object's tie to its guard. Both are NULL if the application does its own locking. */
struct ward {
    struct guard *_Atomic guard; /* `own`, or one of its line of heirs */
    struct guard *own;
};

bool ward_init(struct ward *ward, bool shared);

/* These two need the domain's lock, and no guard held. */
void ward_fini(struct ward *ward);
void ward_join(struct ward *one, struct ward *other);

void ward_follow_heirs(struct ward *ward, struct guard *held);

static inline void ward_lock(struct ward *ward)
{
    struct guard *guard = atomic_load_explicit(&ward->guard, memory_order_acquire);

    if (!guard)
        return;
    lock_acquire(&guard->lock);
    if (unlikely(guard->heir))
        ward_follow_heirs(ward, guard);
}

static inline void ward_unlock(struct ward *ward)
{
    struct guard *guard = atomic_load_explicit(&ward->guard, memory_order_relaxed);

    if (guard)
        lock_release(&guard->lock);
}

#endif
