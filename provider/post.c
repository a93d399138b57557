/* From libfabric's flags and addresses to Weft's. */
#include "endpoint.h"

static uint32_t quiet_flag(const struct lane *lane, uint64_t flags)
{
    return !lane->cq || (lane->selective && !(flags & FI_COMPLETION)) ? OP_QUIET : 0;
}

/* fi_cq(3) lets a delivered message wait in the provider for its receive. */
static uint32_t level_flag(unsigned lane, uint64_t flags)
{
    if (flags & FI_MATCH_COMPLETE)
        return WEFT_DELIVERY;
    if (flags & FI_DELIVERY_COMPLETE)
        return lane == WEFT_SEND ? WEFT_ARRIVAL : WEFT_DELIVERY;
    return flags & FI_TRANSMIT_COMPLETE ? WEFT_HANDOVER : 0;
}

uint32_t lane_flags(const struct endpoint *ep, unsigned lane, uint64_t flags)
{
    uint32_t result = quiet_flag(&ep->lanes[lane], flags);

    if (lane == WEFT_RECV)
        return result;
    result |= (flags & FI_FENCE ? WEFT_FENCE : 0) | (flags & FI_MORE ? WEFT_MORE : 0);
    if (lane == WEFT_READ)
        return result;
    if (lane == LANE_FETCH)
        return result | OP_FETCH;
    result |= level_flag(lane, flags) | (flags & FI_REMOTE_CQ_DATA ? WEFT_DATA : 0);
    if (!(flags & FI_INJECT))
        return result;
    /* With no entry to wait for, the program is done with it, unless it says that more follow. */
    return result | WEFT_COPY | ((result & (OP_QUIET | WEFT_MORE)) == OP_QUIET ? WEFT_NOW : 0);
}

static uint64_t entry_flags(unsigned lane, uint32_t flags)
{
    uint64_t message = flags & WEFT_TAGGED ? FI_TAGGED : FI_MSG;

    switch (lane) {
    case WEFT_SEND:
        return message | FI_SEND;
    case WEFT_RECV:
        return message | FI_RECV | (flags & WEFT_DATA ? FI_REMOTE_CQ_DATA : 0);
    case WEFT_WRITE:
        return FI_RMA | FI_WRITE;
    case WEFT_READ:
        return FI_RMA | FI_READ;
    case WEFT_ATOMIC:
        return FI_ATOMIC | FI_WRITE;
    default:
        return FI_ATOMIC | FI_READ;
    }
}

void lanes_prepare(struct endpoint *ep)
{
    for (unsigned i = 0; i < LANE_COUNT; i++) {
        struct lane *lane = &ep->lanes[i];
        uint64_t op_flags = i == WEFT_RECV ? ep->receive_flags : ep->transmit_flags;

        lane->plain = lane_flags(ep, i, op_flags & ~(FI_REMOTE_CQ_DATA | FI_MORE));
        /* A counter counts injects too, so then Weft has to complete them. */
        lane->inject =
            WEFT_NOW | (lane->counter ? lane->plain | WEFT_COPY | OP_QUIET : WEFT_INJECT);
        for (uint32_t flags = 0; flags <= (WEFT_TAGGED | WEFT_DATA); flags++)
            lane->entry_flags[flags] = entry_flags(i, flags);
    }
}

static bool too_long_to_copy(const struct weft_request *request)
{
    size_t length = 0;

    for (size_t i = 0; i < request->iov_count; i++)
        length += request->iov[i].iov_len;
    return length > WEFT_MAX_INJECT;
}

/* Weft's fence waits only for writes, reads and atomics. So on an endpoint that may fence, sends
 * are followed to their arrival, and a fence is refused until they are there. */
static int post_fencing(struct endpoint *ep, struct contact *contact, struct weft_request *request)
{
    if (request->flags & WEFT_FENCE && contact->awaited_sends)
        return WEFT_ERR_AGAIN;
    if (request->kind != WEFT_SEND)
        return weft_post(ep->weft, request);
    if (request->flags & WEFT_INJECT)
        request->flags ^= WEFT_INJECT | WEFT_COPY | OP_QUIET;
    if (!(request->flags & WEFT_DELIVERY))
        request->flags = (request->flags & ~WEFT_HANDOVER) | WEFT_ARRIVAL;
    request->flags |= OP_AWAITED;
    contact->awaited_sends++;
    int status = weft_post(ep->weft, request);
    if (status)
        contact->awaited_sends--;
    return status;
}

ssize_t post(struct endpoint *ep, fi_addr_t index, struct weft_request *request)
{
    if (request->iov_count > WEFT_MAX_IOV || (request->iov_count && !request->iov))
        return -FI_EINVAL;
    if (request->flags & (WEFT_COPY | WEFT_INJECT) && too_long_to_copy(request))
        return -FI_EMSGSIZE;
    if (request->flags & WEFT_FENCE && !ep->fences)
        return -FI_EBADFLAGS;
    request->size = sizeof *request;
    endpoint_enter(ep);
    int result = peer_find(ep, request->kind, request->flags, index, &request->peer);
    if (!result) {
        int status = ep->fences && request->kind != WEFT_RECV
                         ? post_fencing(ep, ep->peers[index].contact, request)
                         : weft_post(ep->weft, request);
        result = peer_result(ep, index, status);
    }
    endpoint_leave(ep);
    return result;
}
