/* Posting work requests. Nothing leaves before its doorbell, and one error voids a whole batch. */
#include <string.h>

#include "sim.h"

static struct qp *qp_of(struct ibv_qp_ex *ibv)
{
    return container_of(ibv, struct qp, ibv);
}

static void spoil(struct qp *qp, int error)
{
    if (!qp->batch_error)
        qp->batch_error = error;
}

/* The request being built, or NULL once the batch is spoilt. */
static struct request *building(struct qp *qp)
{
    if (!qp->batch_count)
        spoil(qp, EINVAL);
    return qp->batch_error ? NULL : &qp->batch[qp->batch_count - 1];
}

static void begin(struct qp *qp, struct request request, unsigned flags)
{
    if (qp->ibv.qp_base.state != IBV_QPS_RTS || (flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE)) ||
        !(qp->signal_all || (flags & IBV_SEND_SIGNALED)))
        spoil(qp, EINVAL);
    if (qp->sends + qp->batch_count == qp->cap.max_send_wr)
        spoil(qp, ENOMEM);
    if (!qp->batch_error)
        qp->batch[qp->batch_count++] = request;
}

static void begin_extended(struct ibv_qp_ex *ibv, struct request request)
{
    request.wr_id = ibv->wr_id;
    begin(qp_of(ibv), request, ibv->wr_flags);
}

static void wr_send(struct ibv_qp_ex *ibv)
{
    begin_extended(ibv, (struct request){.operation = OP_SEND});
}

static void wr_send_imm(struct ibv_qp_ex *ibv, __be32 immediate)
{
    begin_extended(
        ibv, (struct request){.operation = OP_SEND, .has_immediate = true, .immediate = immediate});
}

static void wr_rdma_read(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t address)
{
    begin_extended(ibv,
                   (struct request){.operation = OP_READ, .rkey = rkey, .remote_address = address});
}

static void wr_rdma_write(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t address)
{
    begin_extended(
        ibv, (struct request){.operation = OP_WRITE, .rkey = rkey, .remote_address = address});
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t address,
                              __be32 immediate)
{
    begin_extended(ibv, (struct request){.operation = OP_WRITE,
                                         .has_immediate = true,
                                         .immediate = immediate,
                                         .rkey = rkey,
                                         .remote_address = address});
}

static void wr_set_sge_list(struct ibv_qp_ex *ibv, size_t count, const struct ibv_sge *sges)
{
    struct qp *qp = qp_of(ibv);
    struct request *request = building(qp);

    if (!request)
        return;
    if (request->has_data ||
        (request->operation == OP_SEND ? count > qp->cap.max_send_sge : count != 1)) {
        spoil(qp, EINVAL);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        request->sges[i] = (struct fabric_sge){sges[i].addr, sges[i].length, sges[i].lkey};
        request->length += sges[i].length;
    }
    request->sge_count = count;
    request->has_data = true;
}

static void wr_set_sge(struct ibv_qp_ex *ibv, uint32_t lkey, uint64_t address, uint32_t length)
{
    wr_set_sge_list(ibv, 1, &(struct ibv_sge){address, length, lkey});
}

static void append_inline(struct qp *qp, const void *data, size_t length)
{
    struct request *request = building(qp);

    if (!request)
        return;
    if (request->operation != OP_SEND || length > qp->cap.max_inline_data - request->length) {
        spoil(qp, EINVAL);
        return;
    }
    if (length)
        memcpy(request->inline_data + request->length, data, length);
    request->length += length;
    request->is_inline = request->has_data = true;
}

static void wr_set_inline_data(struct ibv_qp_ex *ibv, void *data, size_t length)
{
    const struct request *request = building(qp_of(ibv));

    if (request && request->has_data)
        spoil(qp_of(ibv), EINVAL);
    append_inline(qp_of(ibv), data, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ibv, size_t count,
                                    const struct ibv_data_buf *buffers)
{
    wr_set_inline_data(ibv, NULL, 0);
    for (size_t i = 0; i < count; i++)
        append_inline(qp_of(ibv), buffers[i].addr, buffers[i].length);
}

static void wr_set_ud_addr(struct ibv_qp_ex *ibv, struct ibv_ah *ah, uint32_t qp_number,
                           uint32_t qkey)
{
    struct request *request = building(qp_of(ibv));

    if (!request)
        return;
    request->ah_pd = ah->pd->handle;
    request->device = ah->handle;
    request->qp_number = qp_number;
    request->qkey = qkey;
    request->has_address = true;
}

static void wr_start(struct ibv_qp_ex *ibv)
{
    pthread_mutex_lock(&ibv->qp_base.mutex);
}

static void wr_abort(struct ibv_qp_ex *ibv)
{
    qp_of(ibv)->batch_count = 0;
    qp_of(ibv)->batch_error = 0;
    pthread_mutex_unlock(&ibv->qp_base.mutex);
}

static int wr_complete(struct ibv_qp_ex *ibv)
{
    struct qp *qp = qp_of(ibv);

    for (uint32_t i = 0; i < qp->batch_count; i++)
        if (!qp->batch[i].has_data || !qp->batch[i].has_address)
            spoil(qp, EINVAL);

    int error = qp->batch_error;
    if (!error) {
        lock();
        engine_doorbell(qp);
        unlock();
    }
    wr_abort(ibv);
    return error;
}

/* As in libefa, an operation that the QP was not created for has no builder. */
void qp_init_builders(struct qp *qp)
{
    struct ibv_qp_ex *ibv = &qp->ibv;
    const uint64_t with = qp->operations;

    ibv->wr_start = wr_start;
    ibv->wr_complete = wr_complete;
    ibv->wr_abort = wr_abort;
    ibv->wr_send = with & IBV_QP_EX_WITH_SEND ? wr_send : NULL;
    ibv->wr_send_imm = with & IBV_QP_EX_WITH_SEND_WITH_IMM ? wr_send_imm : NULL;
    ibv->wr_rdma_read = with & IBV_QP_EX_WITH_RDMA_READ ? wr_rdma_read : NULL;
    ibv->wr_rdma_write = with & IBV_QP_EX_WITH_RDMA_WRITE ? wr_rdma_write : NULL;
    ibv->wr_rdma_write_imm = with & IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM ? wr_rdma_write_imm : NULL;
    ibv->wr_set_sge = wr_set_sge;
    ibv->wr_set_sge_list = wr_set_sge_list;
    ibv->wr_set_inline_data = wr_set_inline_data;
    ibv->wr_set_inline_data_list = wr_set_inline_data_list;
    ibv->wr_set_ud_addr = wr_set_ud_addr;
}

static void build_classic(struct qp *qp, const struct ibv_send_wr *wr)
{
    const struct request request = {
        .wr_id = wr->wr_id,
        .operation = OP_SEND,
        .has_immediate = wr->opcode == IBV_WR_SEND_WITH_IMM,
        .immediate = wr->imm_data,
    };

    if (wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM)
        spoil(qp, EINVAL);
    begin(qp, request, wr->send_flags);
    if (wr->send_flags & IBV_SEND_INLINE) {
        append_inline(qp, NULL, 0);
        for (int i = 0; i < wr->num_sge; i++)
            append_inline(qp, (void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
    } else {
        wr_set_sge_list(&qp->ibv, wr->num_sge, wr->sg_list);
    }
    wr_set_ud_addr(&qp->ibv, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
}

/* Unlike a batch, a list keeps the requests that came before the bad one. */
int qp_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;

    for (; wr; wr = wr->next) {
        wr_start(&qp->ibv);
        build_classic(qp, wr);

        int error = wr_complete(&qp->ibv);
        if (error) {
            *bad = wr;
            return error;
        }
    }
    return 0;
}

static int post_one_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
    struct fabric_qp *shared = shared_qp(qp);

    if (qp->ibv.qp_base.state == IBV_QPS_RESET || wr->num_sge < 1 ||
        (uint32_t)wr->num_sge > qp->cap.max_recv_sge)
        return EINVAL;
    if (qp->receives == qp->cap.max_recv_wr)
        return ENOMEM;

    struct fabric_receive *receive =
        &self.fabric->receives[qp->ibv.qp_base.handle][shared->tail % shared->depth];
    receive->wr_id = wr->wr_id;
    receive->sge_count = wr->num_sge;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *sge = &wr->sg_list[i];

        receive->sges[i] = (struct fabric_sge){sge->addr, sge->length, sge->lkey};
    }
    shared->tail++;
    qp->receives++;
    return 0;
}

int qp_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    int error = 0;

    lock();
    while (wr && !(error = post_one_receive((struct qp *)ibv, wr)))
        wr = wr->next;
    unlock();
    if (error)
        *bad = wr;
    return error;
}
