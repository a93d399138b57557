/* An endpoint's share of the device: its buffers, completion queue and queue pair. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <weft/kit/descriptor.h>

#include "efa.h"

#define CACHE_LINE 64

static uint32_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static int refused(const char *what, int error)
{
    if (error == ENOMEM)
        return weft_fail(WEFT_ERR_LIMIT,
                         "the EFA device has no room for %s. Close other endpoints or regions, "
                         "raise `ulimit -l`, or lower hw_efa.send_depth and hw_efa.receive_depth",
                         what);
    if (is_shortage(error))
        return weft_fail(WEFT_ERR_LIMIT, "cannot have %s: %s", what,
                         error_explain(error, (char[ERROR_TEXT_SIZE]){0}));
    return weft_fail(WEFT_ERR_HARDWARE, "the EFA device refused %s: %s. See the kernel's log", what,
                     strerror(error));
}

static void choose_depths(struct port *port)
{
    const struct weft_module *self = port->core->device->module;
    const struct device *device = port->device;
    /* The two queues share one completion queue. */
    const uint32_t half = device->limits.max_cqe / 2;

    port->send_depth =
        smaller(weft_option_number(self, "send_depth"), smaller(device->efa.max_sq_wr, half));
    port->receive_depth =
        smaller(weft_option_number(self, "receive_depth"), smaller(device->efa.max_rq_wr, half));
    port->completion_limit = device->unsolicited ? device->limits.max_cqe : POLL_BATCH;
}

static void deal_out_buffers(struct port *port, size_t stride)
{
    uint8_t *buffer = port->memory;

    for (uint32_t i = 0; i < port->send_depth; i++, buffer += stride) {
        port->requests[i].buffer = buffer;
        list_append(&port->free_requests, &port->requests[i].node);
    }
    port->free_count = port->send_depth;

    for (uint32_t i = 0; i < port->receive_depth; i++, buffer += stride) {
        struct slot *slot = &port->slots[i];

        slot->sge = (struct ibv_sge){(uintptr_t)buffer, port->device->mtu, port->mr->lkey};
        slot->wr = (struct ibv_recv_wr){(uintptr_t)slot | WR_ID_SLOT, NULL, &slot->sge, 1};
        receive_recycle(port, slot);
    }
}

/* Returns 0 or an errno. */
static int register_buffers(struct port *port, size_t stride)
{
    const size_t size = (port->send_depth + port->receive_depth) * stride;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return errno;
    /* A fork would otherwise copy these pinned pages or, on an old kernel, take them away. */
    madvise(memory, size, MADV_DONTFORK);
    port->mr = ibv_reg_mr(port->device->pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
    if (!port->mr) {
        int error = errno;

        munmap(memory, size);
        return error;
    }
    port->memory = memory;
    port->memory_size = size;
    return 0;
}

static bool halve(uint32_t *depth)
{
    if (*depth < 2 * MIN_DEPTH)
        return false;
    *depth /= 2;
    return true;
}

static bool halve_depths(struct port *port)
{
    bool shortened = halve(&port->send_depth);

    return halve(&port->receive_depth) || shortened;
}

static int open_buffers(struct port *port)
{
    const size_t stride = (port->device->mtu + CACHE_LINE - 1) & ~(size_t)(CACHE_LINE - 1);
    const uint32_t wanted = port->send_depth + port->receive_depth;
    int error;

    do
        error = register_buffers(port, stride);
    while (error == ENOMEM && halve_depths(port));
    if (error)
        return refused("an endpoint's packet buffers", error);
    if (port->send_depth + port->receive_depth < wanted)
        weft_log(port->core->device->module, WEFT_LOG_NOTICE,
                 "locked memory is short, so an endpoint has %u packet buffers in place of %u; "
                 "raise `ulimit -l`",
                 port->send_depth + port->receive_depth, wanted);

    port->requests = calloc(port->send_depth, sizeof(*port->requests));
    port->slots = calloc(port->receive_depth, sizeof(*port->slots));
    port->completions = calloc(port->completion_limit, sizeof(*port->completions));
    if (!port->requests || !port->slots || !port->completions ||
        !keyed_init(&port->by_queue_pair) || !keyed_init(&port->lost_by_address))
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA endpoint");
    deal_out_buffers(port, stride);
    return WEFT_OK;
}

static void create_cq(struct port *port)
{
    const struct device *device = port->device;
    struct efadv_cq_init_attr efa_attr = {0};
    struct ibv_cq_init_attr_ex attr = {
        /* Each completion uses up a place in a work queue, unless it is an unsolicited write's. */
        .cqe = device->unsolicited ? (uint32_t)device->limits.max_cqe
                                   : port->send_depth + port->receive_depth,
        .channel = port->channel,
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_SRC_QP |
                    IBV_WC_EX_WITH_SLID,
    };

    if (device_can(device, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID))
        efa_attr.wc_flags |= EFADV_WC_EX_WITH_SGID;
    if (device->unsolicited)
        efa_attr.wc_flags |= EFADV_WC_EX_WITH_IS_UNSOLICITED;
    port->cq = efa_attr.wc_flags
                   ? efadv_create_cq(device->verbs, &attr, &efa_attr, sizeof(efa_attr))
                   : ibv_create_cq_ex(device->verbs, &attr);
    if (port->cq && efa_attr.wc_flags)
        port->efa_cq = efadv_cq_from_ibv_cq_ex(port->cq);
}

static int open_cq(struct port *port)
{
    port->channel = ibv_create_comp_channel(port->device->verbs);
    if (port->channel)
        port->channel->fd = descriptor_lift(port->channel->fd);
    if (!port->channel || port->channel->fd < 0 ||
        fcntl(port->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return refused("a completion channel", errno);

    create_cq(port);
    if (!port->cq && errno == EOPNOTSUPP) {
        weft_log(port->core->device->module, WEFT_LOG_INFO,
                 "this EFA device raises no interrupts, so a waiting endpoint wakes to look");
        ibv_destroy_comp_channel(port->channel);
        port->channel = NULL;
        create_cq(port);
    }
    return port->cq ? WEFT_OK : refused("a completion queue", errno);
}

static int create_qp(struct port *port)
{
    const struct device *device = port->device;
    struct efadv_qp_init_attr efa_attr = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = ibv_cq_ex_to_cq(port->cq),
        .recv_cq = ibv_cq_ex_to_cq(port->cq),
        .cap = {.max_send_wr = port->send_depth,
                .max_recv_wr = port->receive_depth,
                .max_send_sge = 1,
                .max_recv_sge = 1,
                .max_inline_data = device->efa.inline_buf_size},
        .qp_type = IBV_QPT_DRIVER,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = device->pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND,
    };

    if (device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_READ))
        attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
    if (device_can(device, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
        attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    if (device->unsolicited)
        ask_for_unsolicited_writes(&efa_attr);

    struct ibv_qp *qp = efadv_create_qp_ex(device->verbs, &attr, &efa_attr, sizeof(efa_attr));
    if (!qp)
        return refused("a queue pair", errno);
    port->qp = ibv_qp_to_qp_ex(qp);
    port->inline_size = device->efa.inline_buf_size;
    return WEFT_OK;
}

static int move_qp(struct port *port, enum ibv_qp_state state, int mask)
{
    struct ibv_qp_attr attr = {
        .qp_state = state,
        .port_num = DEVICE_PORT,
        .qkey = port->core->identity->connid,
        .rnr_retry = weft_option_number(port->core->device->module, "rnr_retry"),
    };

    return ibv_modify_qp(&port->qp->qp_base, &attr, IBV_QP_STATE | mask);
}

static int start_qp(struct port *port)
{
    const bool limits_retries = device_can(port->device, EFADV_DEVICE_ATTR_CAPS_RNR_RETRY);
    int error = move_qp(port, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

    if (!error)
        error = move_qp(port, IBV_QPS_RTR, 0);
    if (!error)
        error = move_qp(port, IBV_QPS_RTS, IBV_QP_SQ_PSN | (limits_retries ? IBV_QP_RNR_RETRY : 0));
    if (!error)
        error = receive_refill(port);
    return error ? refused("starting a queue pair", error) : WEFT_OK;
}

static void publish(const struct port *port, struct weft_port *core)
{
    struct raw_address address = {.qpn = port->qp->qp_base.qp_num};

    memcpy(address.gid, port->device->gid.raw, sizeof(address.gid));
    memcpy(core->locator, &address, LOCATOR_LENGTH);
    core->locator_length = LOCATOR_LENGTH;
    core->fd = port->channel ? port->channel->fd : -1;
}

static void warn_of_fork(const struct port *port)
{
    if (!atomic_exchange(&port->device->has_had_port, true) &&
        ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        weft_log(port->core->device->module, WEFT_LOG_NOTICE, FORK_FINDING "; " FORK_REMEDY);
}

int port_open(struct weft_port *core)
{
    static int (*const steps[])(struct port *) = {open_buffers, open_cq, create_qp, start_qp};
    struct port *port = calloc(1, sizeof(*port));

    if (!port)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for an EFA endpoint");
    core->state = port;
    port->core = core;
    port->device = core->device->module->state;
    list_init(&port->free_requests);
    list_init(&port->unposted);
    list_init(&port->holding);
    list_init(&port->peers);
    list_init(&port->lost);
    choose_depths(port);

    for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
        int status = steps[i](port);

        if (status != WEFT_OK) {
            port_close(core);
            return status;
        }
    }
    publish(port, core);
    warn_of_fork(port);
    return WEFT_OK;
}

/* With the queue pair gone, the peers' devices tell them, and no request will complete. */
void port_shut_down(struct port *port, const char *why)
{
    weft_log(port->core->device->module, WEFT_LOG_ERROR, "%s", why);
    ibv_destroy_qp(&port->qp->qp_base);
    port->qp = NULL;
    port->batch_count = 0;
    list_init(&port->unposted);
    weft_list_each (node, &port->peers)
        peer_fail(port, container_of(node, struct peer, node), WEFT_ERR_HARDWARE, 0, why);
    for (uint32_t i = 0; i < port->send_depth; i++)
        if (port->requests[i].peer)
            transmit_complete(port, &port->requests[i], STATUS_FLUSHED);
}

/* The peers that are left are closed ones, kept by requests that now never complete. */
static void forget_requests(struct port *port)
{
    for (uint32_t i = 0; port->requests && i < port->send_depth; i++) {
        struct peer *peer = port->requests[i].peer;

        if (peer) {
            peer->request_count--;
            peer_retire(port, peer);
        }
    }
}

void port_close(struct weft_port *core)
{
    struct port *port = core->state;

    /* The queue pair goes first: that is what stops the device from touching any buffer. */
    if (port->qp)
        ibv_destroy_qp(&port->qp->qp_base);
    forget_requests(port);
    if (port->cq)
        ibv_destroy_cq(ibv_cq_ex_to_cq(port->cq));
    if (port->channel)
        ibv_destroy_comp_channel(port->channel);
    if (port->mr)
        ibv_dereg_mr(port->mr);
    if (port->memory)
        munmap(port->memory, port->memory_size);
    peers_forget_lost(port);
    keyed_fini(&port->lost_by_address);
    keyed_fini(&port->by_queue_pair);
    free(port->completions);
    free(port->slots);
    free(port->requests);
    free(port);
    core->state = NULL;
}
