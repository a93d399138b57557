/* Atomics on the wire: one request, and for those that fetch, one ATOMRSP. Where the target's
 * memory is mapped here, or the hardware has atomics of its own, neither is needed. */
#include "element.h"
#include "emul.h"
#include <inttypes.h>

#define FLAG_ATOMIC 0x20
#define LARGEST_IN_PLACE 8 /* bytes in an element that every processor updates without a lock */

static uint8_t request_type(uint64_t atomic_op, bool fetching)
{
    if (atomic_op >= WEFT_ATOMIC_SWAP_EQ)
        return COMPARE_RTA;
    return fetching || atomic_op == WEFT_ATOMIC_READ ? FETCH_RTA : DC_WRITE_RTA;
}

static uint64_t operand_length(const struct weft_op *op, uint64_t atomic_op)
{
    if (atomic_op == WEFT_ATOMIC_READ)
        return 0;
    return atomic_op >= WEFT_ATOMIC_SWAP_EQ ? 2 * op->length : op->length;
}

/* ---- The initiator ---- */

static int await_atomrsp(struct weft_module *self, struct weft_op *op)
{
    return WEFT_POSTED;
}

static uint32_t access_for(uint64_t atomic_op, bool fetching)
{
    return (atomic_op != WEFT_ATOMIC_READ ? WEFT_REMOTE_WRITABLE : 0) |
           (fetching ? WEFT_REMOTE_READABLE : 0);
}

/* Returns false if it takes a packet. */
static bool apply_in_place(struct weft_op *op, int *status)
{
    struct element_op element = {op->datatype, op->atomic_op,
                                 weft_atomic_size(op->datatype, op->atomic_op)};
    bool fetching = request_type(op->atomic_op, op->fetching) != DC_WRITE_RTA;
    const uint8_t *operands = op->operands;
    uint8_t previous[LARGEST_IN_PLACE], *target = NULL;

    if (element.size <= LARGEST_IN_PLACE && !(op->remote->address & (element.size - 1)))
        target = weft_op_enter(op, access_for(op->atomic_op, fetching));
    if (!target)
        return false;
    for (size_t at = 0; at < op->length && !*status; at += element.size) {
        if (op->atomic_op != WEFT_ATOMIC_READ)
            element.operand = operands + at;
        if (op->atomic_op >= WEFT_ATOMIC_SWAP_EQ)
            element.compare = operands + op->length + at;
        element_update(&element, target + at, previous);
        if (fetching)
            *status = weft_op_store(op, at, previous, element.size);
    }
    weft_op_leave(op);
    op->done = op->length;
    return true;
}

int atomic_start(struct weft_module *self, struct weft_op *op)
{
    int status = WEFT_DONE;

    if (apply_in_place(op, &status))
        return status;
    if (weft_op_atomic(op))
        return WEFT_DONE;

    struct weft_outgoing request = {
        .type = request_type(op->atomic_op, op->fetching),
        .flags = FLAG_ATOMIC,
        .own = {op->datatype, op->atomic_op},
        .extra = op->operands,
        .extra_length = operand_length(op, op->atomic_op),
    };

    if (request.type == COMPARE_RTA && op->remote_count > 1 && !weft_op_peer_is_weft(op))
        return weft_fail(WEFT_ERR_UNSUPPORTED, "libfabric would apply a swap's first operands to "
                                               "all of its ranges: post one swap for each range");

    int64_t sent = weft_op_send(op, &request);

    if (sent < 0)
        return (int)sent;
    if (request.type == DC_WRITE_RTA) {
        op->done = op->length;
        return WEFT_DONE;
    }
    weft_op_drive(op, self, await_atomrsp);
    return WEFT_POSTED;
}

int atomrsp_receive(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    if (!weft_op_state(op, await_atomrsp))
        return WEFT_STRAY;
    if (packet->payload_length != op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "an atomic on %" PRIu64 " bytes was answered with %zu",
                         op->length, packet->payload_length);
    return weft_op_store(op, 0, packet->payload, packet->payload_length);
}

/* ---- The target ---- */

static int respond(struct weft_module *self, struct weft_op *op);

/* Where the previous values wait for room to send them. */
static uint8_t *previous_values(struct weft_op *op)
{
    if (op->length <= WEFT_OP_STATE_SIZE)
        return weft_op_state(op, respond);
    return weft_op_scratch(op, op->length);
}

static int respond(struct weft_module *self, struct weft_op *op)
{
    struct weft_outgoing response = {
        .type = ATOMRSP, .extra = previous_values(op), .extra_length = op->length};
    int64_t sent = weft_op_send(op, &response);

    return sent < 0 ? (int)sent : WEFT_DONE;
}

static int check_request(const struct weft_op *op, const struct weft_packet *packet, bool fetching)
{
    uint64_t datatype = packet->own[0], atomic_op = packet->own[1];
    size_t size = weft_atomic_size(datatype, atomic_op);

    if (!size || request_type(atomic_op, fetching) != (fetching ? packet->type : DC_WRITE_RTA))
        return weft_fail(WEFT_ERR_PROTOCOL,
                         "packet type %u has no atomic operation %" PRIu64 " on datatype %" PRIu64,
                         packet->type, atomic_op, datatype);
    for (unsigned i = 0; i < op->remote_count; i++)
        if (op->remote[i].length % size)
            return weft_fail(WEFT_ERR_PROTOCOL, "an atomic's range splits an element");
    if (fetching && op->length > weft_op_room(op, ATOMRSP))
        return weft_fail(WEFT_ERR_PROTOCOL, "an atomic on %" PRIu64 " bytes exceeds one packet",
                         op->length);
    /* libfabric pads a read with operands that mean nothing. */
    if (atomic_op != WEFT_ATOMIC_READ && packet->payload_length != operand_length(op, atomic_op))
        return weft_fail(WEFT_ERR_PROTOCOL, "an atomic on %" PRIu64 " bytes came with %zu",
                         op->length, packet->payload_length);
    return WEFT_OK;
}

/* `previous` is NULL for an atomic that fetches nothing. */
static int apply(struct weft_op *op, const struct weft_packet *packet, uint8_t *previous)
{
    struct element_op element = {.datatype = packet->own[0], .atomic_op = packet->own[1]};
    bool writes = element.atomic_op != WEFT_ATOMIC_READ;
    const struct iovec *iov;
    int count = weft_op_pin(op, access_for(element.atomic_op, previous), &iov);
    size_t at = 0;

    if (count < 0)
        return count;
    element.size = weft_atomic_size(element.datatype, element.atomic_op);
    for (int i = 0; i < count; i++) {
        for (size_t offset = 0; offset < iov[i].iov_len; offset += element.size) {
            if (writes)
                element.operand = packet->payload + at;
            if (packet->type == COMPARE_RTA)
                element.compare = packet->payload + op->length + at;
            element_update(&element, (uint8_t *)iov[i].iov_base + offset,
                           previous ? previous + at : NULL);
            at += element.size;
        }
    }
    weft_op_unpin(op);
    op->done = op->length;
    return WEFT_OK;
}

int rta_receive(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    bool fetching = packet->type == FETCH_RTA || packet->type == COMPARE_RTA;
    int status = check_request(op, packet, fetching);

    if (status < 0)
        return status;
    if (!fetching)
        return apply(op, packet, NULL);
    weft_op_drive(op, self, respond);

    uint8_t *previous = previous_values(op);

    status = previous ? apply(op, packet, previous) : WEFT_ERR_NO_MEMORY;
    return status < 0 ? status : respond(self, op);
}
