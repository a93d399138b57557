/* A view is a kind of receive: an ignore mask, and whether it names a sender. Within one view a
 * receive and a message match exactly when their keys are equal, so a hash table finds one for the
 * other. An MPI uses about six. */
#ifndef FRAMEWORK_VIEWS_H
#define FRAMEWORK_VIEWS_H

#include "peer/peer.h"

#define MAX_VIEWS 16
#define NO_VIEW MAX_VIEWS
/* A key's low word has WEFT_TAGGED, the sender's key, and from this bit on what kind it is. */
#define KIND_SHIFT 40

struct views {
    uint32_t used, directed; /* a bit for each view */
    uint64_t ignore[MAX_VIEWS];
    uint32_t users[MAX_VIEWS];
};

/* The view for such a receive, or NO_VIEW. A new one lasts only if view_hold() follows. */
static inline unsigned view_for(struct views *views, const struct peer *peer, uint64_t ignore)
{
    uint32_t alike = views->used & (peer ? views->directed : ~views->directed);

    for (; alike; alike &= alike - 1) {
        if (views->ignore[__builtin_ctz(alike)] == ignore)
            return (unsigned)__builtin_ctz(alike);
    }

    unsigned view = (unsigned)__builtin_ctz(~views->used);

    if (view != NO_VIEW) {
        views->ignore[view] = ignore;
        views->directed = (views->directed & ~(1U << view)) | (uint32_t)(peer != NULL) << view;
    }
    return view;
}

static inline void view_hold(struct views *views, unsigned view)
{
    views->users[view]++;
    views->used |= 1U << view;
}

static inline void view_release(struct views *views, unsigned view)
{
    if (--views->users[view] == 0)
        views->used &= ~(1U << view);
}

static inline struct key view_key(const struct views *views, unsigned view, const struct peer *peer,
                                  uint32_t flags, uint64_t tag)
{
    uint64_t sender_key = peer && (views->directed >> view & 1) ? peer->sender_key : 0;

    return (struct key){tag & ~views->ignore[view],
                        (uint64_t)view << KIND_SHIFT | sender_key | (flags & WEFT_TAGGED)};
}

#endif
