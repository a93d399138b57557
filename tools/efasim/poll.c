/* Completion queues: the program's side of the ring. */
#include <sys/syscall.h>
#include <unistd.h>

#include "sim.h"

/* A program that spins would keep its peers off the processor on a small machine. */
#define EMPTY_POLLS_PER_YIELD 64

static enum ibv_wc_status verbs_status(enum status status)
{
    switch (status) {
    case STATUS_OK:
        return IBV_WC_SUCCESS;
    case STATUS_FLUSHED:
        return IBV_WC_WR_FLUSH_ERR;
    case STATUS_QP_FAULT:
    case STATUS_UNSUPPORTED:
    case STATUS_BAD_AH:
        return IBV_WC_LOC_QP_OP_ERR;
    case STATUS_BAD_LKEY:
        return IBV_WC_LOC_PROT_ERR;
    case STATUS_BAD_LENGTH:
        return IBV_WC_LOC_LEN_ERR;
    case STATUS_BAD_RKEY:
        return IBV_WC_REM_ACCESS_ERR;
    case STATUS_REMOTE_ABORT:
        return IBV_WC_REM_ABORT_ERR;
    case STATUS_NO_SUCH_QP:
        return IBV_WC_REM_INV_RD_REQ_ERR;
    case STATUS_RNR:
        return IBV_WC_RNR_RETRY_EXC_ERR;
    case STATUS_RECEIVE_TOO_SMALL:
    case STATUS_FEATURE_MISMATCH:
        return IBV_WC_REM_INV_REQ_ERR;
    case STATUS_BAD_RESPONSE:
        return IBV_WC_BAD_RESP_ERR;
    case STATUS_UNRESPONSIVE:
    case STATUS_UNREACHABLE:
        return IBV_WC_RESP_TIMEOUT_ERR;
    case STATUS_UNKNOWN_PEER:
        return IBV_WC_REM_OP_ERR;
    }
    return IBV_WC_GENERAL_ERR;
}

static struct cq *cq_of(struct ibv_cq_ex *ibv)
{
    return container_of(ibv, struct cq, ibv);
}

/* NULL once that QP is destroyed. */
static struct qp *current_qp(const struct cq *cq)
{
    struct qp *qp = self.qps[cq->current.qp];

    return qp && shared_qp(qp)->serial == cq->current.qp_serial ? qp : NULL;
}

static void leave_current(struct cq *cq)
{
    struct qp *qp = cq->has_current ? current_qp(cq) : NULL;

    if (qp && !(cq->current.opcode & IBV_WC_RECV))
        qp->sends--;
    else if (qp && !cq->current.unsolicited)
        qp->receives--;
    cq->has_current = false;
}

static int take_next(struct cq *cq)
{
    struct fabric_cq *shared = &self.fabric->cqs[cq->ibv.handle];

    leave_current(cq);
    if (shared->head == shared->tail)
        return ENOENT;
    cq->current = self.fabric->completions[cq->ibv.handle][shared->head++ % shared->depth];
    if (!current_qp(cq))
        return EINVAL;
    cq->has_current = true;
    cq->ibv.wr_id = cq->current.wr_id;
    cq->ibv.status = verbs_status(cq->current.status);
    return 0;
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
    const struct fabric_cq *shared = &self.fabric->cqs[ibv->handle];
    struct cq *cq = cq_of(ibv);
    int error = ENOENT;

    if (attr->comp_mask)
        return EINVAL;
    pthread_mutex_lock(&ibv->mutex);
    if (shared->head != shared->tail || engine_is_busy()) {
        lock();
        engine_turn();
        error = take_next(cq);
        unlock();
    }
    cq->empty_polls = error ? cq->empty_polls + 1 : 0;
    if (!error)
        return 0;

    bool spinning = cq->empty_polls % EMPTY_POLLS_PER_YIELD == 0;
    pthread_mutex_unlock(&ibv->mutex);
    if (spinning)
        syscall(SYS_sched_yield); /* not by name: a test may be counting the program's own */
    return error;
}

static int next_poll(struct ibv_cq_ex *ibv)
{
    lock();
    int error = take_next(cq_of(ibv));
    unlock();
    return error;
}

static void end_poll(struct ibv_cq_ex *ibv)
{
    lock();
    leave_current(cq_of(ibv));
    unlock();
    pthread_mutex_unlock(&ibv->mutex);
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.status;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.has_immediate ? IBV_WC_WITH_IMM : 0;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.length;
}

static __be32 read_imm_data(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.immediate;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ibv)
{
    return self.fabric->qps[cq_of(ibv)->current.qp].number;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.source_qp;
}

static uint32_t read_slid(struct ibv_cq_ex *ibv)
{
    return cq_of(ibv)->current.source_ahn;
}

static uint8_t read_zero(struct ibv_cq_ex *ibv)
{
    return 0;
}

static int read_sgid(struct efadv_cq *efa, union ibv_gid *gid)
{
    const struct fabric_completion *current = &container_of(efa, struct cq, efa)->current;

    if (current->source_ahn != AHN_UNKNOWN)
        return -ENOENT;
    fabric_device_gid(self.fabric, current->source_device, gid->raw);
    return 0;
}

static bool is_unsolicited(struct efadv_cq *efa)
{
    return container_of(efa, struct cq, efa)->current.unsolicited;
}

/* As in libefa, a field that the program did not ask for has no reader. */
void cq_init_polling(struct cq *cq, uint64_t fields, uint64_t efa_fields)
{
    struct ibv_cq_ex *ibv = &cq->ibv;

    ibv->start_poll = start_poll;
    ibv->next_poll = next_poll;
    ibv->end_poll = end_poll;
    ibv->read_opcode = read_opcode;
    ibv->read_vendor_err = read_vendor_err;
    ibv->read_wc_flags = read_wc_flags;
    ibv->read_byte_len = fields & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL;
    ibv->read_imm_data = fields & IBV_WC_EX_WITH_IMM ? read_imm_data : NULL;
    ibv->read_qp_num = fields & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL;
    ibv->read_src_qp = fields & IBV_WC_EX_WITH_SRC_QP ? read_src_qp : NULL;
    ibv->read_slid = fields & IBV_WC_EX_WITH_SLID ? read_slid : NULL;
    ibv->read_sl = fields & IBV_WC_EX_WITH_SL ? read_zero : NULL;
    ibv->read_dlid_path_bits = fields & IBV_WC_EX_WITH_DLID_PATH_BITS ? read_zero : NULL;
    cq->efa.wc_read_sgid = efa_fields & WC_WITH_SGID ? read_sgid : NULL;
    cq->efa.wc_is_unsolicited = efa_fields & WC_WITH_IS_UNSOLICITED ? is_unsolicited : NULL;
}

static struct ibv_wc read_all(struct ibv_cq_ex *ibv)
{
    return (struct ibv_wc){
        .wr_id = ibv->wr_id,
        .status = ibv->status,
        .opcode = read_opcode(ibv),
        .vendor_err = read_vendor_err(ibv),
        .byte_len = read_byte_len(ibv),
        .imm_data = read_imm_data(ibv),
        .qp_num = read_qp_num(ibv),
        .src_qp = read_src_qp(ibv),
        .wc_flags = read_wc_flags(ibv),
        .slid = read_slid(ibv),
    };
}

int cq_poll(struct ibv_cq *plain, int count, struct ibv_wc *wcs)
{
    struct ibv_cq_ex *ibv = (struct ibv_cq_ex *)plain;
    int taken = 0;
    int error = count > 0 ? start_poll(ibv, &(struct ibv_poll_cq_attr){0}) : ENOENT;

    if (error)
        return error == ENOENT ? 0 : -error;
    do
        wcs[taken++] = read_all(ibv);
    while (taken < count && next_poll(ibv) == 0);
    end_poll(ibv);
    return taken;
}
