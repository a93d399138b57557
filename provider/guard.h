/* One lock for each set of objects that bindings connect.
 *
 * An endpoint's calls fill its queues, and reading a queue drives its endpoints, so they share a
 * guard. Objects that nothing connects keep their own, and their threads never meet. */
#ifndef PROVIDER_GUARD_H
#define PROVIDER_GUARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <weft/kit/list.h>

#define CACHE_LINE 64

enum guard_state {
    GUARD_FREE,
    GUARD_HELD,
    GUARD_AWAITED, /* held, and somebody may be asleep on it */
    GUARD_MERGED,  /* for good: lock its heir */
};

struct guard {
    _Alignas(CACHE_LINE) atomic_uint state;
    struct guard *heir;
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

void ward_lock_slowly(struct ward *ward);
void guard_wake(struct guard *guard, int count);

static inline void ward_lock(struct ward *ward)
{
    struct guard *guard = atomic_load_explicit(&ward->guard, memory_order_acquire);
    unsigned expected = GUARD_FREE;

    if (guard && unlikely(!atomic_compare_exchange_strong(&guard->state, &expected, GUARD_HELD)))
        ward_lock_slowly(ward);
}

static inline void ward_unlock(struct ward *ward)
{
    struct guard *guard = atomic_load_explicit(&ward->guard, memory_order_relaxed);

    if (guard && unlikely(atomic_exchange(&guard->state, GUARD_FREE) == GUARD_AWAITED))
        guard_wake(guard, 1);
}

#endif
