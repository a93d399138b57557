/* The completion queue: polling it, and sleeping on it. */
#include <errno.h>

#include "efa.h"

/* How long an endpoint sleeps on a device that cannot wake it. */
#define NAP_NS 1000000

static void read_arrival(const struct port *port, struct completion *arrival)
{
    struct ibv_cq_ex *cq = port->cq;

    arrival->is_write = ibv_wc_read_opcode(cq) == IBV_WC_RECV_RDMA_WITH_IMM;
    arrival->length = ibv_wc_read_byte_len(cq);
    arrival->ahn = ibv_wc_read_slid(cq);
    arrival->qpn = ibv_wc_read_src_qp(cq);
    if (arrival->is_write)
        arrival->data = ibv_wc_read_imm_data(cq);
    arrival->has_gid = arrival->ahn == AHN_UNKNOWN &&
                       device_can(port->device, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID) &&
                       efadv_wc_read_sgid(port->efa_cq, &arrival->gid) == 0;
}

/* The wr_id tells the kinds apart, not the opcode: a read completes as a send. And the vendor's
 * status says what happened, since libraries differ in how they map it to a verbs status. */
static void read_completion(const struct port *port, struct completion *completion)
{
    struct ibv_cq_ex *cq = port->cq;
    const bool unsolicited = port->device->unsolicited && efadv_wc_is_unsolicited(port->efa_cq);
    void *work = unsolicited ? NULL : (void *)(uintptr_t)(cq->wr_id & ~(uint64_t)WR_ID_SLOT);

    *completion = (struct completion){
        .status = cq->status == IBV_WC_SUCCESS ? STATUS_OK : ibv_wc_read_vendor_err(cq)};
    if (unsolicited || (cq->wr_id & WR_ID_SLOT)) {
        completion->slot = work;
        read_arrival(port, completion);
    } else {
        completion->request = work;
    }
}

static void collect(struct port *port)
{
    int error = ibv_start_poll(port->cq, &(struct ibv_poll_cq_attr){0});

    if (!error) {
        do
            read_completion(port, &port->completions[port->completion_count++]);
        while (port->completion_count < POLL_BATCH && !(error = ibv_next_poll(port->cq)));
        ibv_end_poll(port->cq);
    }
    if (error && error != ENOENT)
        weft_log(port->core->device->module, WEFT_LOG_ERROR,
                 "cannot poll the EFA device: %s. See the kernel's log", strerror(error));
}

static int end_unposted(struct port *port)
{
    struct request *request = port->unposted;
    int count = 0;

    port->unposted = NULL;
    for (struct request *next; request; request = next, count++) {
        next = request->next;
        transmit_complete(port, request, STATUS_NOT_POSTED);
    }
    return count;
}

int port_poll(struct weft_port *core)
{
    struct port *port = core->state;
    int count = 0;

    if (port->held)
        count += receive_offer_held(port);
    if (port->unposted)
        count += end_unposted(port);
    if (!port->completion_count)
        collect(port);

    for (uint32_t i = 0; i < port->completion_count; i++, count++) {
        const struct completion *completion = &port->completions[i];

        if (completion->request)
            transmit_complete(port, completion->request, completion->status);
        else
            receive_complete(port, completion);
    }
    port->completion_count = 0;

    int error = receive_refill(port);
    if (error)
        weft_log(core->device->module, WEFT_LOG_ERROR,
                 "the EFA device takes no receive buffers: %s. See the kernel's log",
                 strerror(error));
    return count;
}

void port_service(struct weft_port *core)
{
    struct port *port = core->state;
    struct ibv_cq *cq;
    void *unused;

    while (port->channel && ibv_get_cq_event(port->channel, &cq, &unused) == 0)
        ibv_ack_cq_events(cq, 1);
}

int port_arm(struct weft_port *core)
{
    struct port *port = core->state;

    transmit_flush(core);
    port_service(core);
    if (!port->channel || ibv_req_notify_cq(ibv_cq_ex_to_cq(port->cq), 0) != 0)
        core->service_at_ns = weft_now_ns(core->device->module) + NAP_NS;

    /* Only later completions raise the event. Any earlier ones are kept for the next poll. */
    if (!port->completion_count)
        collect(port);
    return port->completion_count || port->unposted ? WEFT_ERR_AGAIN : WEFT_OK;
}
