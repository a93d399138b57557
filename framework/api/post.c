/* Posting. Every way to do it tries the plain case, and then the general one. */
#include "check.h"
#include "engine/ep.h"
#include "match/plain.h"
#include "sized.h"

static int post(struct weft_ep *ep, const struct weft_request *request)
{
    bool claims = request->kind == WEFT_RECV && request->message;
    struct peer *peer = claims ? NULL : peer_find(&ep->station, request->peer);
    uint64_t length = 0;
    int status = request_check(request, &length);

    if (status)
        return status;
    if (!peer && !claims && (request->peer != WEFT_ANY_PEER || request->kind < WEFT_RECV))
        return peer_unknown(request->peer);
    if (request->kind == WEFT_RECV)
        return start_receive(&ep->matcher, peer, request);
    if (peer && peer->state == PEER_FAILED)
        return peer_error(peer);
    if (!ep->operations.room)
        return start_refuse(&ep->operations);
    if (request->kind == WEFT_FLUSH)
        return start_flush(&ep->operations, peer, request);
    ep->operations.expects_access = false;
    status = start_outgoing(peer, request, length);
    if (ep->operations.expects_access && ep->stand_in.thread)
        stand_in_hurry(ep);
    return status;
}

/* `word` is a send's data, or a receive's ignore mask. */
static __attribute__((noinline)) int post_message(struct weft_ep *ep, uint32_t kind,
                                                  weft_peer_t peer, const void *buffer,
                                                  size_t length, uint64_t tag, uint64_t word,
                                                  uint32_t flags, void *context)
{
    struct iovec piece = {(void *)buffer, length};

    return post(ep, &(struct weft_request){.kind = kind,
                                           .flags = flags,
                                           .peer = peer,
                                           .context = context,
                                           .iov = &piece,
                                           .iov_count = 1,
                                           .tag = tag,
                                           .ignore = word,
                                           .data = word});
}

static inline int leave_after_post(struct weft_ep *ep, int status)
{
    if (unlikely(ep->operations.unpolled_cost > UNPOLLED_LIMIT) && status == WEFT_OK)
        ep_progress(ep);
    ep_leave(ep);
    return status;
}

FOR_EACH_FORM int send_in_form(uint32_t form, struct weft_ep *ep, weft_peer_t peer,
                               const void *buffer, size_t length, uint64_t tag, uint64_t data,
                               uint32_t flags, void *context)
{
    if (likely(plain_send(form, &ep->operations, peer, buffer, length, tag, data, flags, context)))
        return WEFT_OK;
    return post_message(ep, WEFT_SEND, peer, buffer, length, tag, data, flags, context);
}

int weft_send(struct weft_ep *ep, weft_peer_t peer, const void *buffer, size_t length, uint64_t tag,
              uint64_t data, uint32_t flags, void *context)
{
    int status = ep_enter(ep);

    if (unlikely(status))
        return status;
    if ((flags & FORM_FLAGS) == WEFT_TAGGED)
        status = send_in_form(WEFT_TAGGED, ep, peer, buffer, length, tag, 0, flags, context);
    else if (flags & WEFT_TAGGED)
        status = send_in_form(FORM_FLAGS, ep, peer, buffer, length, tag, data, flags, context);
    else if (flags & WEFT_DATA)
        status = send_in_form(WEFT_DATA, ep, peer, buffer, length, 0, data, flags, context);
    else
        status = send_in_form(0, ep, peer, buffer, length, 0, 0, flags, context);
    return leave_after_post(ep, status);
}

static __attribute__((noinline)) int enter_and_receive(struct weft_ep *ep, weft_peer_t peer,
                                                       void *buffer, size_t length, uint64_t tag,
                                                       uint64_t ignore, uint32_t flags,
                                                       void *context)
{
    int status = ep_enter(ep);

    if (status)
        return status;
    if (!plain_post(&ep->matcher, peer, buffer, length, tag, ignore, flags, context) &&
        !plain_take(&ep->matcher, peer, buffer, length, tag, ignore, flags, context))
        status = post_message(ep, WEFT_RECV, peer, buffer, length, tag, ignore, flags, context);
    ep_leave(ep);
    return status;
}

int weft_recv(struct weft_ep *ep, weft_peer_t peer, void *buffer, size_t length, uint64_t tag,
              uint64_t ignore, uint32_t flags, void *context)
{
    /* With no call in the plain case, there are no registers to save. */
    if (likely(ep && !ep->shared && gate_pass(ep))) {
        bool posted = plain_post(&ep->matcher, peer, buffer, length, tag, ignore, flags, context);

        gate_leave(ep);
        if (likely(posted))
            return WEFT_OK;
    }
    return enter_and_receive(ep, peer, buffer, length, tag, ignore, flags, context);
}

int weft_post(struct weft_ep *ep, const struct weft_request *request)
{
    struct weft_request upgraded;
    int status;

    if (!request || request->size != sizeof(upgraded)) {
        status = take_sized(&upgraded, sizeof(upgraded), SIZE_THROUGH(struct weft_request, result),
                            request, "weft_request");
        if (status)
            return status;
        request = &upgraded;
    }
    if (request->iov_count == 1 && request->iov) {
        struct iovec piece = request->iov[0];

        if (request->kind == WEFT_SEND)
            return weft_send(ep, request->peer, piece.iov_base, piece.iov_len, request->tag,
                             request->data, request->flags, request->context);
        if (request->kind == WEFT_RECV && !request->message && !(request->flags & WEFT_MULTI))
            return weft_recv(ep, request->peer, piece.iov_base, piece.iov_len, request->tag,
                             request->ignore, request->flags, request->context);
    }
    status = ep_enter(ep);
    return status ? status : leave_after_post(ep, post(ep, request));
}
