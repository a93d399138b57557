/* Looking for a waiting message, and taking back a receive or a batch. */
#include "base/bytes.h"
#include "engine/ep.h"
#include "operation/batch.h"

int weft_peek(struct weft_ep *ep, weft_peer_t peer, uint64_t tag, uint64_t ignore, uint32_t flags,
              struct weft_completion *found, size_t found_size, struct weft_message **claimed)
{
    struct weft_completion completion;
    bool fits = found && found_size == sizeof(completion);
    int status = ep_enter(ep);

    if (status)
        return status;
    status =
        match_peek(&ep->matcher, peer, tag, ignore, flags, fits ? found : &completion, claimed);
    ep_leave(ep);
    if (status == WEFT_OK && found && !fits) {
        memset(found, 0, found_size);
        memcpy(found, &completion, min_u64(found_size, sizeof(completion)));
    }
    return status;
}

int weft_cancel(struct weft_ep *ep, void *context)
{
    int status = ep_enter(ep);

    if (status)
        return status;

    struct op *op = matcher_find_context(&ep->matcher, context);

    if (op) {
        flow_note_miss(&ep->matcher, op->peer);
        op_fail(op, weft_fail(WEFT_ERR_CANCELED, "it was canceled"));
    } else if (!batch_cancel(&ep->operations, context)) {
        status = weft_fail(WEFT_ERR_NOT_FOUND, "no unmatched receive or batch has that context");
    }
    ep_leave(ep);
    return status;
}
