#include "node.h"

#include <stdio.h>
#include <stdlib.h>

/* In place of Criterion's assertions, which a forked child cannot use. */
#define require(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

struct node alice, bob;

static _Noreturn void give_up(int line, const char *condition)
{
    fprintf(stderr, __FILE__ ":%d: expected %s\n", line, condition);
    abort();
}

struct ibv_context *open_device(const char *name)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;

    for (struct ibv_device **device = list; *device; device++)
        if (strcmp(ibv_get_device_name(*device), name) == 0)
            context = ibv_open_device(*device);
    ibv_free_device_list(list);
    require(context);
    return context;
}

uint32_t device_caps(struct ibv_context *context)
{
    struct efadv_device_attr attr;

    require(efadv_query_device(context, &attr, sizeof(attr)) == 0);
    return attr.device_caps;
}

struct ibv_qp *create_qp(struct node *node, uint64_t operations, uint16_t flags)
{
    struct efadv_qp_init_attr efa = {.driver_qp_type = QP_TYPE_SRD, .flags = flags};
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = ibv_cq_ex_to_cq(node->cq),
        .recv_cq = ibv_cq_ex_to_cq(node->cq),
        .cap = {NODE_DEPTH, NODE_DEPTH, 2, 1, 32},
        .qp_type = IBV_QPT_DRIVER,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = node->pd,
        .send_ops_flags = operations,
    };

    return efadv_create_qp_ex(node->context, &attr, &efa, sizeof(efa));
}

/* Replaces the node's QP, if it has one. */
void start_qp(struct node *node, uint16_t flags, uint8_t rnr_retry)
{
    const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    const uint32_t caps = device_caps(node->context);
    struct ibv_qp_attr attr = {.port_num = 1, .qkey = NODE_QKEY, .rnr_retry = rnr_retry};

    if (node->qp)
        require(ibv_destroy_qp(&node->qp->qp_base) == 0);
    struct ibv_qp *qp =
        create_qp(node,
                  IBV_QP_EX_WITH_SEND | (caps & CAP_RDMA_READ ? IBV_QP_EX_WITH_RDMA_READ : 0) |
                      (caps & CAP_RDMA_WRITE ? writes : 0),
                  flags);
    require(qp);
    node->qp = ibv_qp_to_qp_ex(qp);

    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | (caps & CAP_RNR_RETRY ? IBV_QP_RNR_RETRY : 0),
    };
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]) == 0);
}

void node_start(struct node *node)
{
    node->context = open_device(node->device);
    node->pd = ibv_alloc_pd(node->context);
    node->channel = ibv_create_comp_channel(node->context);
    require(node->pd && node->channel);
    require(ibv_query_gid(node->context, 1, 0, &node->gid) == 0);

    const uint32_t caps = device_caps(node->context);
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 4 * NODE_DEPTH, .channel = node->channel, .wc_flags = IBV_WC_STANDARD_FLAGS};
    struct efadv_cq_init_attr efa = {
        .wc_flags = (caps & CAP_CQ_WITH_SGID ? WC_WITH_SGID : 0) |
                    (caps & CAP_UNSOLICITED_WRITE_RECV ? WC_WITH_IS_UNSOLICITED : 0)};
    node->cq = efadv_create_cq(node->context, &attr, &efa, sizeof(efa));
    node->mr =
        ibv_reg_mr(node->pd, node->memory, NODE_MEMORY,
                   IBV_ACCESS_LOCAL_WRITE | (caps & CAP_RDMA_READ ? IBV_ACCESS_REMOTE_READ : 0) |
                       (caps & CAP_RDMA_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0));
    require(node->cq && node->mr);
    start_qp(node, 0, 3);
}

void node_open(struct node *node, const char *settings)
{
    node->device = plug(settings);
    node_start(node);
}

void node_close(struct node *node)
{
    require(ibv_destroy_qp(&node->qp->qp_base) == 0);
    require(ibv_destroy_cq(ibv_cq_ex_to_cq(node->cq)) == 0);
    require(ibv_destroy_comp_channel(node->channel) == 0);
    require(!node->ah || ibv_destroy_ah(node->ah) == 0);
    require(ibv_dereg_mr(node->mr) == 0);
    require(ibv_dealloc_pd(node->pd) == 0);
    require(ibv_close_device(node->context) == 0);
    memset(node, 0, sizeof(*node));
}

struct ibv_ah *create_ah(struct node *node, const union ibv_gid *gid)
{
    return ibv_create_ah(node->pd,
                         &(struct ibv_ah_attr){.grh.dgid = *gid, .is_global = 1, .port_num = 1});
}

void meet(struct node *node, const struct node *peer)
{
    node->ah = create_ah(node, &peer->gid);
    require(node->ah);
}

void open_pair(const char *alice_settings, const char *bob_settings)
{
    node_open(&alice, alice_settings);
    node_open(&bob, bob_settings);
    meet(&alice, &bob);
    meet(&bob, &alice);
}

struct ibv_sge slice(const struct node *node, size_t offset, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)node->memory + offset, length, node->mr->lkey};
}

int post_receive(struct node *node, uint64_t wr_id, struct ibv_sge sge)
{
    struct ibv_recv_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1}, *bad;

    return ibv_post_recv(&node->qp->qp_base, &wr, &bad);
}

void build(struct node *node, struct work work)
{
    struct ibv_qp_ex *qp = node->qp;

    qp->wr_id = work.wr_id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    if (work.opcode == IBV_WR_SEND)
        ibv_wr_send(qp);
    else if (work.opcode == IBV_WR_RDMA_READ)
        ibv_wr_rdma_read(qp, work.rkey, work.remote);
    else if (work.opcode == IBV_WR_RDMA_WRITE)
        ibv_wr_rdma_write(qp, work.rkey, work.remote);
    else
        ibv_wr_rdma_write_imm(qp, work.rkey, work.remote, work.immediate);
    ibv_wr_set_sge_list(qp, 1, &work.local);
    /* A node's only QP is the first on its device. */
    ibv_wr_set_ud_addr(qp, node->ah, 0, work.qkey ? work.qkey : NODE_QKEY);
}

int post(struct node *node, struct work work)
{
    ibv_wr_start(node->qp);
    build(node, work);
    return ibv_wr_complete(node->qp);
}

struct work sending(uint32_t length)
{
    return (struct work){.opcode = IBV_WR_SEND, .local = slice(&alice, 0, length)};
}

struct work rdma(enum ibv_wr_opcode opcode, uint32_t length)
{
    return (struct work){.opcode = opcode,
                         .local = slice(&alice, 0, length),
                         .remote = (uintptr_t)bob.memory,
                         .rkey = bob.mr->rkey};
}

bool try_poll(struct node *node, struct completion *completion)
{
    struct ibv_cq_ex *cq = node->cq;
    struct efadv_cq *efa = efadv_cq_from_ibv_cq_ex(cq);
    int error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});

    if (error == ENOENT)
        return false;
    require(error == 0);
    *completion = (struct completion){
        .wr_id = cq->wr_id,
        .status = cq->status,
        .opcode = ibv_wc_read_opcode(cq),
        .vendor = ibv_wc_read_vendor_err(cq),
        .length = ibv_wc_read_byte_len(cq),
        .immediate = ibv_wc_read_imm_data(cq),
        .flags = ibv_wc_read_wc_flags(cq),
        .source_qp = ibv_wc_read_src_qp(cq),
        .slid = ibv_wc_read_slid(cq),
        .unsolicited = efa->wc_is_unsolicited && efa->wc_is_unsolicited(efa),
    };
    if (efa->wc_read_sgid)
        completion->sgid_result = efa->wc_read_sgid(efa, &completion->sgid);
    ibv_end_poll(cq);
    return true;
}

struct completion await(struct node *node)
{
    struct completion completion;

    while (!try_poll(node, &completion))
        continue;
    return completion;
}

uint32_t status_of(struct work work)
{
    require(post(&alice, work) == 0);
    return await(&alice).vendor;
}
