#include "provider.h"

bool ward_init(struct ward *ward, bool shared)
{
    *ward = (struct ward){.own = NULL};
    if (!shared)
        return true;
    ward->guard = ward->own = object_alloc(sizeof *ward->own);
    if (!ward->own)
        return false;
    lock_init(&ward->own->lock);
    ward->own->references = ward->own->wards = 1;
    return true;
}

void ward_fini(struct ward *ward)
{
    for (struct guard *guard = ward->own, *heir; guard && !--guard->references; guard = heir) {
        heir = guard->heir;
        lock_fini(&guard->lock);
        free(guard);
    }
}

void ward_follow_heirs(struct ward *ward, struct guard *held)
{
    for (struct guard *heir; (heir = held->heir); held = heir) {
        lock_release(&held->lock);
        lock_acquire(&heir->lock);
    }
    ward->guard = held;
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
    lock_acquire(&smaller->lock);
    smaller->heir = larger;
    larger->references++;
    larger->wards += smaller->wards;
    lock_release(&smaller->lock);
}
