/* Turning a checked request into an operation that this side starts. */
#include "base/bytes.h"
#include "memory/registry.h"
#include "op.h"
#include <inttypes.h>

#define MAX_COPIED_MIB 256

static void gather(uint8_t *to, const struct weft_request *request)
{
    for (size_t i = 0; i < request->iov_count; to += request->iov[i++].iov_len)
        copy_bytes(to, request->iov[i].iov_base, request->iov[i].iov_len);
}

/* An atomic's buffer is where its result goes. */
static int take_atomic(struct op *op, const struct weft_request *request, uint64_t length)
{
    uint8_t *operands = op->copy = pool_get(&op->owner->station.pool, 2 * length);

    if (!operands)
        return WEFT_ERR_NO_MEMORY;
    memset(operands, 0, 2 * length);
    if (request->atomic_op != WEFT_ATOMIC_READ)
        gather(operands, request);
    if (request->atomic_op >= WEFT_ATOMIC_SWAP_EQ)
        copy_bytes(operands + length, request->compare, length);
    op->public.operands = operands;
    op->public.datatype = (uint16_t)request->datatype;
    op->public.atomic_op = (uint16_t)request->atomic_op;
    op->public.fetching = request->result;
    return op_set_buffer(op, &(struct iovec){request->result ? request->result : operands, length},
                         1);
}

static int take_buffer(struct op *op, const struct weft_request *request, uint64_t length)
{
    if (request->kind == WEFT_ATOMIC)
        return take_atomic(op, request, length);
    if (!(request->flags & (WEFT_COPY | WEFT_INJECT)))
        return op_set_buffer(op, request->iov, request->iov_count);
    op->copy = pool_get(&op->owner->station.pool, length);
    if (!op->copy)
        return WEFT_ERR_NO_MEMORY;
    gather(op->copy, request);
    return op_set_buffer(op, &(struct iovec){op->copy, length}, 1);
}

uint32_t op_traits(const struct op *op)
{
    uint32_t traits = op->public.flags & WEFT_DELIVERY ? WEFT_TRAIT_DELIVERY : 0;

    if (op->iov_count > WEFT_MAX_REMOTE)
        traits |= WEFT_TRAIT_LONG_VECTOR;
    if (op->public.flags & WEFT_DATA)
        traits |= WEFT_TRAIT_DATA | (op->data > UINT32_MAX ? WEFT_TRAIT_WIDE_DATA : 0) |
                  (op->iov_count > 1 || op->public.remote_count > 1 ? WEFT_TRAIT_VECTORED_DATA : 0);
    for (unsigned i = 0; op->public.kind != WEFT_SEND && i < op->public.remote_count; i++)
        traits |= key_is_named(op->public.remote[i].key) ? TRAIT_NAMED_REGION : 0;
    return traits;
}

/* Whether a packet of this length could leave now. If not, sets about making that so. */
static bool way_is_clear(struct peer *peer, uint32_t kind, uint64_t length)
{
    if (peer->state == PEER_IDLE)
        peer_connect(peer);
    if (peer->link && outbox_flush(peer) && send_resume(peer))
        queues_refresh(peer);
    if (!peer->link || !list_empty(&peer->backlog) || !list_empty(&queues_of(peer)->runnable))
        return false;
    if (kind != WEFT_WRITE && queues_of(peer)->credit.left <= 0) {
        credit_plead(peer);
        return false;
    }
    peer->link->public.hints = WEFT_HINT_NOW;
    return peer->hardware->reserve(&peer->link->public,
                                   min_u64(length + MAX_PACKET_HEADERS, link_mtu(peer)));
}

/* Takes the operation back, as if it had never been posted, unless it has left. */
static int submit_now(struct op *op)
{
    uint32_t id = op->id;

    send_submit(op);
    if (op->id != id || list_empty(&op->queue) || (op->marks & (OP_ROUTE_SENT | OP_TRANSFER_BEGUN)))
        return WEFT_OK;
    op->peer->session.next_msg_id -= (op->marks & OP_HAS_MSG_ID) != 0;
    op->marks |= OP_REPORTED;
    op_fail(op, WEFT_ERR_CANCELED);
    return WEFT_ERR_AGAIN;
}

static bool may_copy(struct operations *operations)
{
    if (operations->copied_bytes < (uint64_t)MAX_COPIED_MIB << 20)
        return true;
    if (first_time(operations, TOLD_COPIES))
        log_write(operations->station.context->log, WEFT_LOG_NOTICE,
                  "endpoint %s holds %d MiB of injects and copies, and takes no more until some "
                  "end. If the program hangs, send without WEFT_INJECT and WEFT_COPY",
                  operations->station.who.name, MAX_COPIED_MIB);
    return false;
}

int start_outgoing(struct peer *peer, const struct weft_request *request, uint64_t length)
{
    if (request->flags & WEFT_NOW
            ? !way_is_clear(peer, request->kind, length)
            : (request->flags & (WEFT_COPY | WEFT_INJECT)) && !may_copy(operations_of(peer)))
        return WEFT_ERR_AGAIN;

    struct op *op =
        op_open(operations_of(peer), peer, request->kind, false, request->flags, request->context);
    int status = op ? take_buffer(op, request, length) : WEFT_ERR_NO_MEMORY;

    if (status) {
        if (op)
            op_release(op);
        return status;
    }
    op->public.length = length;
    op->tag = request->flags & WEFT_TAGGED ? request->tag : 0;
    op->data = request->flags & WEFT_DATA ? request->data : 0;
    if (request->kind != WEFT_SEND) {
        op->public.remote_count = (uint8_t)request->remote_count;
        for (size_t i = 0; i < request->remote_count; i++)
            op->public.remote[i] = request->remote[i];
    }
    op->traits = op_traits(op);
    /* There, data would follow a hardware write on a later call. A packet takes it along. */
    if (peer_is_numbered(peer) && (~request->flags & (WEFT_NOW | WEFT_DATA)) == 0 &&
        request->kind == WEFT_WRITE)
        op->traits |= WEFT_TRAIT_WIDE_DATA;
    operations_of(peer)->unpolled_cost += MESSAGE_COST + min_u64(length, UNPOLLED_LIMIT / 16);
    if (request->flags & WEFT_NOW)
        return submit_now(op);
    send_submit(op);
    /* An application that only injects makes no progress, so its queue would never shrink. */
    if ((request->flags & WEFT_INJECT) && !list_empty(&queues_of(peer)->runnable) && peer->link &&
        send_resume(peer))
        queues_refresh(peer);
    return WEFT_OK;
}

int start_refuse(struct operations *operations)
{
    const struct station *station = &operations->station;

    if (first_time(operations, TOLD_OPERATIONS))
        log_write(station->context->log, WEFT_LOG_NOTICE,
                  "endpoint %s has %" PRIu64 " operations under way, and takes no more until some "
                  "end. If the program hangs, raise limits.operations",
                  station->who.name, station->context->settings.max_operations);
    return WEFT_ERR_AGAIN;
}
