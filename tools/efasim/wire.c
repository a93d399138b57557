/* Carries out one request: every check that the two devices make, then the copy.
 *
 * The initiator does it all by cross-memory attach, so a target need not be running. */
#include <string.h>
#include <sys/uio.h>

#include "sim.h"

struct buffers {
    struct iovec parts[MAX_RECV_SGE];
    unsigned count;
    size_t length;
};

struct transfer {
    const struct request *request;
    const struct fabric_qp *source;
    struct fabric_qp *target;
    struct buffers local, remote;
    bool unready;
};

static const struct outcome success = {STATUS_OK};

static struct outcome failure(enum status status, const char *reason)
{
    return (struct outcome){status, reason};
}

/* Returns what is wrong, or NULL. */
static const char *resolve(uint16_t pd, const struct fabric_sge *sges, unsigned count,
                           unsigned access, struct buffers *buffers)
{
    for (unsigned i = 0; i < count; i++) {
        uint64_t address = 0;
        const char *fault = sges[i].length ? region_resolve(pd, &sges[i], access, &address) : NULL;

        if (fault)
            return fault;
        buffers->parts[buffers->count++] = (struct iovec){(void *)address, sges[i].length};
        buffers->length += sges[i].length;
    }
    return NULL;
}

static struct outcome check_source(struct transfer *transfer)
{
    const struct request *request = transfer->request;
    const struct fabric_qp *source = transfer->source;
    struct settings *settings = device_settings(source->device);
    const enum status forced = settings->fail_next;

    settings->fail_next = 0;
    if (forced)
        return (struct outcome){forced, "fail_next asked for it", .forced = true};
    if (request->ah_pd != source->pd || !self.fabric->pds[source->pd].handles[request->device])
        return failure(STATUS_BAD_AH, "the address handle is destroyed or of another domain");
    if (request->length > (request->operation == OP_SEND ? settings->mtu : settings->max_rdma_size))
        return failure(STATUS_BAD_LENGTH, "longer than the device allows");

    if (request->is_inline) {
        transfer->local =
            (struct buffers){{{(void *)request->inline_data, request->length}}, 1, request->length};
        return success;
    }
    const char *fault =
        resolve(source->pd, request->sges, request->sge_count,
                request->operation == OP_READ ? IBV_ACCESS_LOCAL_WRITE : 0, &transfer->local);
    return fault ? failure(STATUS_BAD_LKEY, fault) : success;
}

static bool is_unresponsive(const struct settings *settings)
{
    return settings->unresponsive || settings->unresponsive_after == 0;
}

static struct fabric_qp *find_qp(uint16_t device, uint32_t number)
{
    for (struct fabric_qp *qp = self.fabric->qps; qp < self.fabric->qps + FABRIC_QPS; qp++) {
        if (!qp->owner || qp->device != device || qp->number != number)
            continue;
        if (owner_is_alive(qp->owner))
            return qp;
        owner_release(qp->owner);
    }
    return NULL;
}

static struct outcome reach_target(struct transfer *transfer)
{
    const struct request *request = transfer->request;
    const struct settings *here = device_settings(transfer->source->device);
    const struct settings *there = device_settings(request->device);

    if (here->unreachable || there->unreachable)
        return failure(STATUS_UNREACHABLE, "a device is unreachable");
    if (is_unresponsive(here) || is_unresponsive(there))
        return failure(STATUS_UNRESPONSIVE, "a device is unresponsive");

    transfer->target = find_qp(request->device, request->qp_number);
    if (!transfer->target || !transfer->target->receiving)
        return failure(STATUS_NO_SUCH_QP, "no such QP is ready to receive");
    if (transfer->target->qkey != request->qkey)
        return failure(STATUS_NO_SUCH_QP, "the QP has another qkey");
    return success;
}

static bool is_all_mapped(const struct buffers *buffers)
{
    for (const struct iovec *part = buffers->parts; part < buffers->parts + buffers->count; part++)
        if (part->iov_len &&
            !is_mapped((uintptr_t)part->iov_base, (uintptr_t)part->iov_base + part->iov_len))
            return false;
    return true;
}

static struct outcome copy(const struct transfer *transfer)
{
    const struct buffers *local = &transfer->local, *remote = &transfer->remote;
    const pid_t pid = self.fabric->contexts[transfer->target->owner].pid;
    const bool reads = transfer->request->operation == OP_READ;
    ssize_t copied = (reads ? process_vm_readv : process_vm_writev)(
        pid, local->parts, local->count, remote->parts, remote->count, 0);

    if (copied == (ssize_t)local->length)
        return success;
    if (copied < 0 && errno == ESRCH)
        return failure(STATUS_NO_SUCH_QP, "the QP's process has ended");
    if (copied < 0 && errno != EFAULT) {
        complain("cannot copy to or from process %d: %s. The device needs cross-memory attach: one "
                 "user, kernel.yama.ptrace_scope at most 1, and no seccomp filter against it",
                 pid, strerror(errno));
        return failure(STATUS_QP_FAULT, "cross-memory attach is denied");
    }
    return failure(is_all_mapped(local) ? STATUS_BAD_RKEY : STATUS_BAD_LKEY,
                   "the memory is no longer mapped");
}

static uint16_t target_slot(const struct transfer *transfer)
{
    return transfer->target - self.fabric->qps;
}

static bool target_knows_source(const struct transfer *transfer)
{
    return self.fabric->pds[transfer->target->pd].handles[transfer->source->device];
}

static struct outcome check_ready(const struct transfer *transfer, bool needs_receive)
{
    const struct fabric_qp *target = transfer->target;

    if (transfer->unready)
        return failure(STATUS_RNR, "rnr_percent asked for it");
    if (needs_receive && target->head == target->tail)
        return failure(STATUS_RNR, "no receive is posted");
    return success;
}

static const struct fabric_receive *next_receive(const struct transfer *transfer)
{
    const struct fabric_qp *target = transfer->target;

    return &self.fabric->receives[target_slot(transfer)][target->head % target->depth];
}

static void complete_at_target(const struct transfer *transfer, enum status status)
{
    const struct request *request = transfer->request;
    const struct fabric_qp *source = transfer->source;
    struct fabric_qp *target = transfer->target;
    const bool unsolicited = request->operation == OP_WRITE && target->unsolicited;
    const struct fabric_completion completion = {
        .wr_id = unsolicited ? 0 : next_receive(transfer)->wr_id,
        .qp = target_slot(transfer),
        .qp_serial = target->serial,
        .opcode = request->operation == OP_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
        .status = status,
        .length = request->length,
        .has_immediate = request->has_immediate,
        .immediate = request->immediate,
        .unsolicited = unsolicited,
        .source_device = source->device,
        .source_qp = source->number,
        .source_ahn =
            target_knows_source(transfer) ? ah_number(target->pd, source->device) : AHN_UNKNOWN,
    };

    target->head += !unsolicited;
    cq_push(target->recv_cq, &completion);
}

/* Success if the target can take a packet or an immediate now. */
static struct outcome admit(const struct transfer *transfer, bool needs_receive)
{
    uint32_t *forced = &device_settings(transfer->target->device)->fail_arrival;
    struct outcome outcome = check_ready(transfer, needs_receive);

    if (outcome.status || !*forced)
        return outcome;
    complete_at_target(transfer, *forced);
    *forced = 0;
    return failure(STATUS_REMOTE_ABORT, "fail_arrival asked for it");
}

static struct outcome deliver_packet(struct transfer *transfer)
{
    struct outcome outcome = admit(transfer, true);
    if (outcome.status)
        return outcome;

    const struct fabric_receive *receive = next_receive(transfer);
    const char *fault = resolve(transfer->target->pd, receive->sges, receive->sge_count,
                                IBV_ACCESS_LOCAL_WRITE, &transfer->remote);
    if (!fault && transfer->remote.length < transfer->local.length) {
        complete_at_target(transfer, STATUS_BAD_LENGTH);
        return failure(STATUS_RECEIVE_TOO_SMALL, "the receive buffer is too small");
    }

    outcome = fault ? failure(STATUS_BAD_RKEY, fault) : copy(transfer);
    if (outcome.status == STATUS_BAD_RKEY) {
        complete_at_target(transfer, STATUS_BAD_LKEY);
        return failure(STATUS_REMOTE_ABORT, outcome.reason);
    }
    if (outcome.status == STATUS_OK)
        complete_at_target(transfer, STATUS_OK);
    return outcome;
}

static bool is_first_generation(const struct fabric_qp *qp)
{
    return settings_part(device_settings(qp->device)) == PART_FIRST_GENERATION;
}

static struct outcome check_rdma(struct transfer *transfer)
{
    const struct request *request = transfer->request;
    const struct fabric_qp *source = transfer->source, *target = transfer->target;
    const struct fabric_sge range = {request->remote_address, request->length, request->rkey};
    const bool reads = request->operation == OP_READ;
    uint64_t address;

    if (!target_knows_source(transfer))
        return failure(STATUS_UNKNOWN_PEER, "the target has no address handle for the initiator");
    if (reads && is_first_generation(source) != is_first_generation(target))
        return failure(STATUS_UNSUPPORTED, "part 0xefa0 shares reads only with its own kind");
    if (request->has_immediate && source->unsolicited != target->unsolicited)
        return failure(STATUS_FEATURE_MISMATCH, "only one QP has unsolicited write receive");

    const char *fault = region_resolve(
        target->pd, &range, reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE, &address);
    if (fault)
        return failure(STATUS_BAD_RKEY, fault);
    transfer->remote = (struct buffers){{{(void *)address, range.length}}, 1, range.length};
    return request->has_immediate ? admit(transfer, !target->unsolicited) : success;
}

static struct outcome deliver_rdma(struct transfer *transfer)
{
    struct outcome outcome = check_rdma(transfer);

    if (!outcome.status)
        outcome = copy(transfer);
    if (!outcome.status && transfer->request->has_immediate)
        complete_at_target(transfer, STATUS_OK);
    return outcome;
}

struct outcome wire_transmit(struct qp *qp, const struct request *request, bool unready)
{
    struct transfer transfer = {.request = request, .source = shared_qp(qp), .unready = unready};
    uint32_t *arrivals_left = &device_settings(request->device)->unresponsive_after;
    struct outcome outcome = check_source(&transfer);

    if (!outcome.status)
        outcome = reach_target(&transfer);
    if (!outcome.status)
        outcome =
            request->operation == OP_SEND ? deliver_packet(&transfer) : deliver_rdma(&transfer);
    if (!outcome.status && *arrivals_left != NEVER)
        --*arrivals_left;
    return outcome;
}
