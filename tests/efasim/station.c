#include "station.h"

struct station alice, bob;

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

struct ibv_qp *create_qp(struct station *station, uint64_t operations, uint16_t flags)
{
    struct efadv_qp_init_attr efa = {.driver_qp_type = QP_TYPE_SRD, .flags = flags};
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = ibv_cq_ex_to_cq(station->cq),
        .recv_cq = ibv_cq_ex_to_cq(station->cq),
        .cap = {STATION_DEPTH, STATION_DEPTH, 2, 1, 32},
        .qp_type = IBV_QPT_DRIVER,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = station->pd,
        .send_ops_flags = operations,
    };

    return efadv_create_qp_ex(station->context, &attr, &efa, sizeof(efa));
}

/* Replaces the station's QP, if it has one. */
void start_qp(struct station *station, uint16_t flags, uint8_t rnr_retry)
{
    const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    const uint32_t caps = device_caps(station->context);
    struct ibv_qp_attr attr = {.port_num = 1, .qkey = STATION_QKEY, .rnr_retry = rnr_retry};

    if (station->qp)
        require(ibv_destroy_qp(&station->qp->qp_base) == 0);
    struct ibv_qp *qp =
        create_qp(station,
                  IBV_QP_EX_WITH_SEND | (caps & CAP_RDMA_READ ? IBV_QP_EX_WITH_RDMA_READ : 0) |
                      (caps & CAP_RDMA_WRITE ? writes : 0),
                  flags);
    require(qp);
    station->qp = ibv_qp_to_qp_ex(qp);

    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | (caps & CAP_RNR_RETRY ? IBV_QP_RNR_RETRY : 0),
    };
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]) == 0);
}

void station_start(struct station *station)
{
    station->context = open_device(station->device);
    station->pd = ibv_alloc_pd(station->context);
    station->channel = ibv_create_comp_channel(station->context);
    require(station->pd && station->channel);
    require(ibv_query_gid(station->context, 1, 0, &station->gid) == 0);

    const uint32_t caps = device_caps(station->context);
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 4 * STATION_DEPTH, .channel = station->channel, .wc_flags = IBV_WC_STANDARD_FLAGS};
    struct efadv_cq_init_attr efa = {
        .wc_flags = (caps & CAP_CQ_WITH_SGID ? WC_WITH_SGID : 0) |
                    (caps & CAP_UNSOLICITED_WRITE_RECV ? WC_WITH_IS_UNSOLICITED : 0)};
    station->cq = efadv_create_cq(station->context, &attr, &efa, sizeof(efa));
    station->mr =
        ibv_reg_mr(station->pd, station->memory, STATION_MEMORY,
                   IBV_ACCESS_LOCAL_WRITE | (caps & CAP_RDMA_READ ? IBV_ACCESS_REMOTE_READ : 0) |
                       (caps & CAP_RDMA_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0));
    require(station->cq && station->mr);
    start_qp(station, 0, 3);
}

void station_open(struct station *station, const char *settings)
{
    station->device = plug(settings);
    station_start(station);
}

void station_close(struct station *station)
{
    require(ibv_destroy_qp(&station->qp->qp_base) == 0);
    require(ibv_destroy_cq(ibv_cq_ex_to_cq(station->cq)) == 0);
    require(ibv_destroy_comp_channel(station->channel) == 0);
    require(!station->ah || ibv_destroy_ah(station->ah) == 0);
    require(ibv_dereg_mr(station->mr) == 0);
    require(ibv_dealloc_pd(station->pd) == 0);
    require(ibv_close_device(station->context) == 0);
    memset(station, 0, sizeof(*station));
}

struct ibv_ah *create_ah(struct station *station, const union ibv_gid *gid)
{
    return ibv_create_ah(station->pd,
                         &(struct ibv_ah_attr){.grh.dgid = *gid, .is_global = 1, .port_num = 1});
}

void meet(struct station *station, const struct station *peer)
{
    station->ah = create_ah(station, &peer->gid);
    require(station->ah);
}

void open_stations(const char *alice_settings, const char *bob_settings)
{
    station_open(&alice, alice_settings);
    station_open(&bob, bob_settings);
    meet(&alice, &bob);
    meet(&bob, &alice);
}

struct ibv_sge slice(const struct station *station, size_t offset, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)station->memory + offset, length, station->mr->lkey};
}

int post_receive(struct station *station, uint64_t wr_id, struct ibv_sge sge)
{
    struct ibv_recv_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1}, *bad;

    return ibv_post_recv(&station->qp->qp_base, &wr, &bad);
}

void build(struct station *station, struct work work)
{
    struct ibv_qp_ex *qp = station->qp;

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
    /* A station's only QP is the first on its device. */
    ibv_wr_set_ud_addr(qp, station->ah, 0, work.qkey ? work.qkey : STATION_QKEY);
}

int post(struct station *station, struct work work)
{
    ibv_wr_start(station->qp);
    build(station, work);
    return ibv_wr_complete(station->qp);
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

bool try_poll(struct station *station, struct completion *completion)
{
    struct ibv_cq_ex *cq = station->cq;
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

struct completion next_completion(struct station *station)
{
    struct completion completion;

    while (!try_poll(station, &completion))
        continue;
    return completion;
}

uint32_t status_of(struct work work)
{
    require(post(&alice, work) == 0);
    return next_completion(&alice).vendor;
}
