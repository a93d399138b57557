/* SRD queue pairs: creation, and the walk from RESET to RTS. */
#include <stdlib.h>

#include "sim.h"

#define MIN_SEND_DEPTH 16
#define QKEY_PRIVILEGED 0x80000000U

static uint64_t supported_operations(const struct settings *settings)
{
    const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;

    return IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
           (settings->rdma_read ? IBV_QP_EX_WITH_RDMA_READ : 0) |
           (settings->rdma_write ? writes : 0);
}

static uint64_t wanted_operations(const struct ibv_qp_init_attr_ex *attr)
{
    return attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;
}

static int check_attributes(const struct settings *settings, const struct ibv_qp_init_attr_ex *attr,
                            uint16_t flags)
{
    const bool unsolicited = takes_unsolicited_writes(settings);
    const struct ibv_qp_cap *cap = &attr->cap;

    if ((attr->comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) ||
        (wanted_operations(attr) & ~supported_operations(settings)) ||
        (flags & ~(unsolicited ? QP_UNSOLICITED_WRITE_RECV : 0)))
        return EOPNOTSUPP;
    if (attr->qp_type != IBV_QPT_DRIVER || !(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd ||
        !attr->send_cq || !attr->recv_cq || attr->srq)
        return EINVAL;
    if (cap->max_send_sge > MAX_SEND_SGE || cap->max_recv_sge > MAX_RECV_SGE ||
        cap->max_send_wr > settings->max_sq_wr || cap->max_inline_data > settings->inline_size ||
        (uint64_t)cap->max_recv_wr * cap->max_recv_sge > settings->max_rq_wr)
        return EINVAL;
    /* Its completions could not be told from those of posted receives. */
    if (flags && !((struct cq *)attr->recv_cq)->efa.wc_is_unsolicited)
        return EINVAL;
    return 0;
}

static struct ibv_qp_cap round_depths(struct ibv_qp_cap cap)
{
    uint32_t descriptors = cap.max_recv_wr * cap.max_recv_sge;

    cap.max_send_wr = round_up_to_power_of_two(cap.max_send_wr > MIN_SEND_DEPTH ? cap.max_send_wr
                                                                                : MIN_SEND_DEPTH);
    cap.max_recv_wr = descriptors ? round_up_to_power_of_two(descriptors) / cap.max_recv_sge : 0;
    return cap;
}

/* The lowest, so that a number is soon used again, as on hardware. */
static int free_number(int device)
{
    bool taken[FABRIC_QPS] = {false};

    for (const struct fabric_qp *qp = self.fabric->qps; qp < self.fabric->qps + FABRIC_QPS; qp++)
        if (qp->owner && qp->device == device)
            taken[qp->number] = true;
    for (uint32_t number = 0; number < device_settings(device)->max_qp; number++)
        if (!taken[number])
            return (int)number;
    return -1;
}

static bool claim_qp(struct qp *qp, bool unsolicited)
{
    struct ibv_qp *ibv = &qp->ibv.qp_base;
    const struct context *context = context_of(ibv->context);
    int slot = 0;

    owners_reap();
    int number = free_number(context->device);
    while (slot < FABRIC_QPS && self.fabric->qps[slot].owner)
        slot++;
    if (number < 0 || slot == FABRIC_QPS)
        return false;

    self.fabric->qps[slot] = (struct fabric_qp){
        .device = context->device,
        .number = number,
        .pd = ibv->pd->handle,
        .recv_cq = ibv->recv_cq->handle,
        .unsolicited = unsolicited,
        .serial = ++self.fabric->last_serial,
        .depth = qp->cap.max_recv_wr,
    };
    self.fabric->qps[slot].owner = context->owner;
    self.qps[slot] = qp;
    ibv->handle = slot;
    ibv->qp_num = number;
    qp->random = (uint64_t)device_settings(context->device)->seed << 32 | number;
    return true;
}

static void count_users(struct ibv_qp *ibv, int change)
{
    container_of(ibv->pd, struct pd, ibv)->users += change;
    ((struct cq *)ibv->send_cq)->users += change;
    ((struct cq *)ibv->recv_cq)->users += change;
}

/* One block: the QP, its batch and its requests in flight. */
static struct qp *allocate(struct ibv_context *ibv, const struct ibv_qp_init_attr_ex *attr)
{
    const struct ibv_qp_cap cap = round_depths(attr->cap);
    struct qp *qp = calloc(1, sizeof(*qp) + 2 * cap.max_send_wr * sizeof(struct request));

    if (!qp)
        return NULL;
    qp->ibv.qp_base = (struct ibv_qp){
        .context = ibv,
        .qp_context = attr->qp_context,
        .pd = attr->pd,
        .send_cq = attr->send_cq,
        .recv_cq = attr->recv_cq,
        .state = IBV_QPS_RESET,
        .qp_type = IBV_QPT_DRIVER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    qp->cap = cap;
    qp->operations = wanted_operations(attr);
    qp->signal_all = attr->sq_sig_all;
    qp->rnr_retry = RNR_RETRY_FOREVER;
    qp->batch = (struct request *)(qp + 1);
    qp->flight = qp->batch + cap.max_send_wr;
    qp_init_builders(qp);
    return qp;
}

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr,
                                         struct efadv_qp_init_attr *efa_attr, uint32_t size)
{
    if (size < sizeof(*efa_attr) || efa_attr->comp_mask ||
        !tail_is_zero(efa_attr, offsetof(struct efadv_qp_init_attr, reserved), size))
        return refuse(EINVAL);
    if (efa_attr->driver_qp_type != QP_TYPE_SRD)
        return refuse(EOPNOTSUPP);

    int error = check_attributes(settings_of(ibv), attr, efa_attr->flags);
    if (!error)
        error = engine_start();
    if (error)
        return refuse(error);

    struct qp *qp = allocate(ibv, attr);
    if (!qp)
        return NULL;
    lock();
    bool claimed = claim_qp(qp, efa_attr->flags & QP_UNSOLICITED_WRITE_RECV);
    unlock();
    if (!claimed) {
        free(qp);
        return refuse(ENOMEM);
    }
    count_users(&qp->ibv.qp_base, 1);
    attr->cap = qp->cap;
    return &qp->ibv.qp_base;
}

EXPORT struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
                                             uint32_t type)
{
    struct efadv_qp_init_attr efa_attr = {.driver_qp_type = type};
    struct ibv_qp_init_attr_ex extended = {
        attr->qp_context, attr->send_cq,    attr->recv_cq,       attr->srq, attr->cap,
        attr->qp_type,    attr->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd,
    };
    struct ibv_qp *qp = efadv_create_qp_ex(pd->context, &extended, &efa_attr, sizeof(efa_attr));

    attr->cap = extended.cap;
    return qp;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *ibv)
{
    struct qp *qp = (struct qp *)ibv;

    return qp->operations ? &qp->ibv : NULL;
}

/* Its requests vanish with no completion: libfabric aborts on one that comes after this. */
EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
    struct qp *qp = (struct qp *)ibv;

    lock();
    if (is_ours(ibv->context)) {
        shared_qp(qp)->owner = 0;
        engine_cancel(qp);
        self.qps[ibv->handle] = NULL;
    }
    unlock();
    count_users(ibv, -1);
    free(qp);
    return 0;
}

static const struct transition {
    enum ibv_qp_state from, to;
    int required, optional;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
    {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_RNR_RETRY},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
};

static bool may_move(enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
    for (size_t i = 0; i < sizeof(transitions) / sizeof(transitions[0]); i++) {
        const struct transition *move = &transitions[i];

        if (move->from == from && move->to == to)
            return (mask & ~(IBV_QP_STATE | move->optional)) == move->required;
    }
    return false;
}

static int check_values(const struct settings *settings, const struct ibv_qp_attr *attr, int mask)
{
    if ((mask & IBV_QP_RNR_RETRY) && !settings->rnr_retry)
        return EOPNOTSUPP;
    if ((mask & IBV_QP_QKEY) && (attr->qkey & QKEY_PRIVILEGED))
        return EPERM;
    if (((mask & IBV_QP_PORT) && attr->port_num != 1) ||
        ((mask & IBV_QP_PKEY_INDEX) && attr->pkey_index != 0) ||
        ((mask & IBV_QP_RNR_RETRY) && attr->rnr_retry > RNR_RETRY_FOREVER))
        return EINVAL;
    return 0;
}

EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
    struct qp *qp = (struct qp *)ibv;
    enum ibv_qp_state state = mask & IBV_QP_STATE ? attr->qp_state : ibv->state;
    int error = may_move(ibv->state, state, mask)
                    ? check_values(settings_of(ibv->context), attr, mask)
                    : EINVAL;

    if (error)
        return error;
    lock();
    if (mask & IBV_QP_QKEY)
        shared_qp(qp)->qkey = attr->qkey;
    if (mask & IBV_QP_RNR_RETRY)
        qp->rnr_retry = attr->rnr_retry;
    shared_qp(qp)->receiving = state >= IBV_QPS_RTR;
    ibv->state = state;
    unlock();
    return 0;
}

EXPORT int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
                        struct ibv_qp_init_attr *init)
{
    const struct qp *qp = (struct qp *)ibv;

    *attr = (struct ibv_qp_attr){
        .qp_state = ibv->state,
        .cur_qp_state = ibv->state,
        .qkey = shared_qp(qp)->qkey,
        .cap = qp->cap,
        .port_num = 1,
        .rnr_retry = qp->rnr_retry,
    };
    *init = (struct ibv_qp_init_attr){
        ibv->qp_context, ibv->send_cq, ibv->recv_cq, NULL, qp->cap, ibv->qp_type, qp->signal_all,
    };
    return 0;
}
