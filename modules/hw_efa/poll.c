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

/* Unsolicited writes can fill the queue, and the device then drops completions without a word. So
 * with those, all entries are taken at once: finding it full is the only sign. */
static void collect(struct port *port)
{
    if (port->next_completion < port->completion_count || !port->qp)
        return;
    port->next_completion = port->completion_count = 0;

    int error = ibv_start_poll(port->cq, &(struct ibv_poll_cq_attr){0});

    if (!error) {
        do
            read_completion(port, &port->completions[port->completion_count++]);
        while (port->completion_count < port->completion_limit &&
               !(error = ibv_next_poll(port->cq)));
        ibv_end_poll(port->cq);
        port->overflowed =
            port->device->unsolicited && port->completion_count == port->completion_limit;
    }
    if (error && error != ENOENT)
        weft_log(port->core->device->module, WEFT_LOG_ERROR,
                 "cannot poll the EFA device: %s. See the kernel's log", strerror(error));
}

static int end_unposted(struct port *port)
{
    struct list unposted;
    int count = 0;

    list_init(&unposted);
    list_splice(&unposted, &port->unposted);
    for (struct list *node; (node = list_pop(&unposted)); count++)
        transmit_complete(port, container_of(node, struct request, unposted), STATUS_NOT_POSTED);
    return count;
}

static int deliver(struct port *port)
{
    int count = 0;

    for (; count < POLL_BATCH && port->next_completion < port->completion_count; count++) {
        const struct completion *completion = &port->completions[port->next_completion++];

        if (completion->request)
            transmit_complete(port, completion->request, completion->status);
        else
            receive_complete(port, completion);
    }
    if (port->overflowed && port->next_completion == port->completion_count) {
        port->overflowed = false;
        port_shut_down(port, "peers' writes with data filled the EFA completion queue, and the "
                             "device drops what does not fit. Make progress more often, or set "
                             "hw_efa.unsolicited_write_recv = no");
    }
    return count;
}

int port_poll(struct weft_port *core)
{
    struct port *port = core->state;
    int count = 0;

    if (!list_empty(&port->holding))
        count += receive_offer_held(port);
    if (!list_empty(&port->unposted))
        count += end_unposted(port);
    collect(port);
    count += deliver(port);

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
    collect(port);
    return port->next_completion < port->completion_count || !list_empty(&port->unposted)
               ? WEFT_ERR_AGAIN
               : WEFT_OK;
}
