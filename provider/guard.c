/* A futex rather than a mutex, because a guard must send its waiters on when it is merged. */
#include "provider.h"
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOOKS_BEFORE_SLEEP 1000 /* about as long as one call holds a guard */

bool ward_init(struct ward *ward, bool shared)
{
    *ward = (struct ward){0};
    if (!shared)
        return true;
    ward->guard = ward->own = object_alloc(sizeof *ward->own);
    if (ward->own)
        ward->own->references = ward->own->wards = 1;
    return ward->own;
}

void ward_fini(struct ward *ward)
{
    for (struct guard *guard = ward->own, *heir; guard && !--guard->references; guard = heir) {
        heir = guard->heir;
        free(guard);
    }
}

void guard_wake(struct guard *guard, int count)
{
    syscall(SYS_futex, &guard->state, FUTEX_WAKE_PRIVATE, count);
}

static bool change(struct guard *guard, unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&guard->state, &from, to);
}

void ward_lock_slowly(struct ward *ward)
{
    struct guard *guard = ward->guard;
    unsigned taken = GUARD_HELD;

    for (unsigned looks = 0;; looks++) {
        unsigned state = guard->state;

        if (state == GUARD_MERGED) {
            guard = guard->heir;
        } else if (state == GUARD_FREE) {
            if (change(guard, GUARD_FREE, taken))
                break;
        } else if (looks >= LOOKS_BEFORE_SLEEP && change(guard, state, GUARD_AWAITED)) {
            syscall(SYS_futex, &guard->state, FUTEX_WAIT_PRIVATE, GUARD_AWAITED, NULL);
            taken = GUARD_AWAITED; /* others may still be asleep */
            looks = 0;
        }
    }
    ward->guard = guard;
}

static struct guard *last_heir(struct guard *guard)
{
    while (guard && guard->heir)
        guard = guard->heir;
    return guard;
}

void ward_join(struct ward *one, struct ward *other)
{
    struct guard *smaller = last_heir(one->own), *larger = last_heir(other->own);

    if (smaller == larger)
        return;
    /* The larger set keeps its guard, so lines of heirs stay short. */
    if (smaller->wards > larger->wards) {
        ward_join(other, one);
        return;
    }
    ward_lock(one);
    smaller->heir = larger;
    larger->references++;
    larger->wards += smaller->wards;
    smaller->state = GUARD_MERGED;
    guard_wake(smaller, INT_MAX);
}
