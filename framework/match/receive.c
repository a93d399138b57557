/* Turning a checked request into a receive. */
#include "match.h"

static int refuse(struct matcher *matcher)
{
    int status = weft_fail(WEFT_ERR_LIMIT, "%zu receives are posted already: raise limits.receives",
                           matcher->receives);

    /* Not every caller shows the error's text. */
    if (first_time(&matcher->operations, TOLD_RECEIVES))
        log_write(matcher->station.context->log, WEFT_LOG_NOTICE, "endpoint %s: %s",
                  matcher->station.who.name, weft_last_error());
    return status;
}

int start_receive(struct matcher *matcher, struct peer *peer, const struct weft_request *request)
{
    if (matcher->receives >= matcher->station.context->settings.max_receives && !request->message)
        return refuse(matcher);

    struct op *op =
        op_open(&matcher->operations, peer, WEFT_SEND, true, request->flags, request->context);
    bool discards = request->flags & WEFT_DISCARD;
    int status = op ? op_set_buffer(op, request->iov, discards ? 0 : request->iov_count)
                    : WEFT_ERR_NO_MEMORY;

    if (status) {
        if (op)
            op_release(op);
        return status;
    }
    set_pattern(op, request->flags, request->tag, request->ignore);
    if (request->flags & WEFT_MULTI)
        op->min_free = request->min_free;
    else if (op->iov_count == 1 && op->iov == op->inline_iov)
        op->marks |= OP_SIMPLE;
    return request->message ? match_claimed(op, request->message) : match_receive(op);
}
