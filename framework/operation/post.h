/* What the general way to post and the short way for plain messages share. */
#ifndef FRAMEWORK_POST_H
#define FRAMEWORK_POST_H

#include "match.h"

/* A sender that never makes progress would never hear that its receiver is over its limit, so a
 * post makes some once this much has gone out. Small messages count as MESSAGE_COST. */
#define UNPOLLED_LIMIT (4U << 20)
#define MESSAGE_COST 1024

static inline int leave_after_post(struct weft_ep *ep, int status)
{
    if (unlikely(ep->unpolled_cost > UNPOLLED_LIMIT) && status == WEFT_OK)
        ep_progress(ep);
    ep_leave(ep);
    return status;
}

static inline void set_pattern(struct op *op, uint32_t flags, uint64_t tag, uint64_t ignore)
{
    op->tag = flags & WEFT_TAGGED ? tag : 0;
    op->ignore = flags & WEFT_TAGGED ? ignore : 0;
}

/* Posts a send or receive of one piece. `word` is a send's data, or a receive's ignore mask. */
int post_message(struct weft_ep *ep, uint32_t kind, weft_peer_t peer, const void *buffer,
                 size_t length, uint64_t tag, uint64_t word, uint32_t flags, void *context);

#endif
