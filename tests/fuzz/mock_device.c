/* The mock's devices. Requests take effect when any completion queue is polled. */
#include "mock_verbs.h"

#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define DEVICES 3
#define DEPTH 512 /* of every queue */
#define WAITING (-1)

struct ring {
    unsigned first, next;
};

struct registration {
    struct list node;
    struct ibv_mr mr;
    unsigned access;
};

struct completions {
    struct ibv_cq cq;
    struct ring ring;
    struct ibv_wc entries[DEPTH];
};

struct receives {
    struct ibv_srq srq;
    struct ring ring;
    struct ibv_recv_wr *entries[DEPTH];
};

struct pair {
    struct list node;
    struct ibv_qp qp;
    uint32_t far_number;
    bool owes_introduction, heard_forgery;
    struct ring ring;
    struct ibv_send_wr *entries[DEPTH];
};

struct mock mock;
static struct list registrations = {&registrations, &registrations}, pairs = {&pairs, &pairs};
static uint32_t last_number;

static struct ibv_device devices[DEVICES] = {
    {.name = "mock0", .ibdev_path = "mock0"},
    {.name = "mock1", .ibdev_path = "mock1"},
    {.name = "mock2", .ibdev_path = "mock2"},
};

bool mock_fails(void)
{
    if (!mock.calls_until_failure || --mock.calls_until_failure)
        return false;
    errno = mock.failure;
    return true;
}

static unsigned push(struct ring *ring)
{
    insist(ring->next - ring->first < DEPTH);
    return ring->next++ % DEPTH;
}

/* ---- Addresses ---- */

/* 127.0.0.1/24, 127.0.1.1/24 and ::1 */
static struct sockaddr_in v4[] = {{AF_INET, 0, {0x0100007f}}, {AF_INET, 0, {0x0101007f}}};
static struct sockaddr_in netmask = {AF_INET, 0, {0x00ffffff}};
static struct sockaddr_in6 v6 = {AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
static struct ifaddrs interfaces[DEVICES] = {
    {&interfaces[1], "mock0", IFF_UP, (struct sockaddr *)&v4[0], (struct sockaddr *)&netmask},
    {&interfaces[2], "mock1", IFF_UP, (struct sockaddr *)&v4[1], (struct sockaddr *)&netmask},
    {NULL, "mock2", IFF_UP, (struct sockaddr *)&v6},
};

int getifaddrs(struct ifaddrs **list)
{
    *list = interfaces;
    return mock.present ? 0 : ((__typeof__(getifaddrs) *)dlsym(RTLD_NEXT, __func__))(list);
}

void freeifaddrs(struct ifaddrs *list)
{
    if (list != interfaces)
        ((__typeof__(freeifaddrs) *)dlsym(RTLD_NEXT, __func__))(list);
}

struct ibv_context *mock_device_at(const struct sockaddr *address)
{
    static struct ibv_context opened[DEVICES] = {{&devices[0]}, {&devices[1]}, {&devices[2]}};

    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((struct sockaddr_in6 *)address)->sin6_addr) ? &opened[2]
                                                                                  : NULL;
    for (int i = 0; i < 2; i++)
        if (((struct sockaddr_in *)address)->sin_addr.s_addr == v4[i].sin_addr.s_addr)
            return &opened[i];
    return NULL;
}

/* ---- Memory ---- */

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t iova,
                                unsigned access)
{
    struct registration *new = malloc(sizeof(*new));
    uint32_t key = ++last_number;

    *new = (struct registration){.mr = {pd->context, pd, start, length, 0, key, key}, access};
    list_append(&registrations, &new->node);
    return &new->mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, start, length, (uintptr_t)start, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    struct registration *old = container_of(mr, struct registration, mr);

    list_remove(&old->node);
    free(old);
    return 0;
}

static bool allows(const struct pair *pair, struct ibv_sge piece, unsigned access)
{
    weft_list_each (node, &registrations) {
        const struct registration *with = container_of(node, struct registration, node);
        uint64_t offset = piece.addr - (uintptr_t)with->mr.addr;

        if (with->mr.lkey == piece.lkey)
            return with->mr.pd == pair->qp.pd && !(access & ~with->access) &&
                   offset <= with->mr.length && piece.length <= with->mr.length - offset;
    }
    return false;
}

/* ---- Carrying requests out ---- */

static struct pair *pair_numbered(uint32_t number)
{
    weft_list_each (node, &pairs)
        if (container_of(node, struct pair, node)->qp.qp_num == number)
            return container_of(node, struct pair, node);
    return NULL;
}

void mock_mark_caller(uint32_t qp_number)
{
    pair_numbered(qp_number)->owes_introduction = true;
}

static void complete(const struct pair *pair, struct ibv_wc completion)
{
    struct completions *queue = (struct completions *)pair->qp.send_cq;

    completion.qp_num = pair->qp.qp_num;
    queue->entries[push(&queue->ring)] = completion;
}

static int deliver(struct pair *from, struct pair *to, const struct ibv_send_wr *request,
                   const struct ibv_recv_wr *inbox)
{
    struct ibv_sge pieces[2] = {{0}};
    struct message message = {INTRODUCTION};
    uint8_t *place = (uint8_t *)inbox->sg_list->addr;

    memcpy(pieces, request->sg_list, (size_t)request->num_sge * sizeof(*pieces));
    if (from->owes_introduction) {
        insist(pieces[0].length < sizeof(message.bytes));
        memcpy(message.bytes, (void *)pieces[0].addr, message.length = pieces[0].length);
        mock.tamper(&message);
        mock.introductions++;
        pieces[0] = (struct ibv_sge){(uintptr_t)message.bytes, (uint32_t)message.length};
        from->owes_introduction = false;
        to->heard_forgery = message.is_forged;
    }

    uint32_t length = pieces[0].length + pieces[1].length;

    if (length > inbox->sg_list->length) {
        mock.oversized_packets++;
        to->qp.state = IBV_QPS_ERR;
        complete(to, (struct ibv_wc){inbox->wr_id, IBV_WC_LOC_LEN_ERR});
        return IBV_WC_REM_INV_REQ_ERR;
    }
    for (int i = 0; i < request->num_sge; i++)
        place = mempcpy(place, (void *)pieces[i].addr, pieces[i].length);
    complete(to, (struct ibv_wc){inbox->wr_id, .opcode = IBV_WC_RECV, .byte_len = length});
    return IBV_WC_SUCCESS;
}

static bool transfer(const struct pair *to, const struct ibv_send_wr *request)
{
    const struct ibv_sge *local = request->sg_list;
    struct ibv_sge remote = {request->wr.rdma.remote_addr, local->length, request->wr.rdma.rkey};
    bool reads = request->opcode == IBV_WR_RDMA_READ;

    if (!request->num_sge)
        return true;
    if (!allows(to, remote, reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE))
        return false;
    memmove((void *)(reads ? local->addr : remote.addr),
            (void *)(reads ? remote.addr : local->addr), local->length);
    return true;
}

/* Returns the status of its completion, or WAITING. */
static int carry_out(struct pair *from, const struct ibv_send_wr *request)
{
    struct pair *to = pair_numbered(from->far_number);
    bool has_data = request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;

    if (from->qp.state == IBV_QPS_ERR)
        return IBV_WC_WR_FLUSH_ERR;
    for (int i = 0; i < request->num_sge; i++)
        insist(allows(from, request->sg_list[i],
                      request->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0));
    if (!to || to->qp.state == IBV_QPS_ERR)
        return IBV_WC_RETRY_EXC_ERR;

    struct receives *inboxes = (struct receives *)to->qp.srq;

    if (to->qp.state < IBV_QPS_RTR ||
        ((has_data || request->opcode == IBV_WR_SEND) && inboxes->ring.first == inboxes->ring.next))
        return WAITING;
    if (request->opcode == IBV_WR_SEND)
        return deliver(from, to, request, inboxes->entries[inboxes->ring.first++ % DEPTH]);
    if (!transfer(to, request))
        return IBV_WC_REM_ACCESS_ERR;
    if (has_data)
        complete(to, (struct ibv_wc){inboxes->entries[inboxes->ring.first++ % DEPTH]->wr_id,
                                     .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                                     .byte_len = request->sg_list->length,
                                     .imm_data = request->imm_data});
    return IBV_WC_SUCCESS;
}

static void advance(struct pair *pair)
{
    for (; pair->ring.first != pair->ring.next; pair->ring.first++) {
        const struct ibv_send_wr *request = pair->entries[pair->ring.first % DEPTH];
        int status = carry_out(pair, request);

        if (status == WAITING)
            return;
        if (status != IBV_WC_SUCCESS)
            pair->qp.state = IBV_QPS_ERR;
        if (status != IBV_WC_SUCCESS || (request->send_flags & IBV_SEND_SIGNALED))
            complete(pair, (struct ibv_wc){request->wr_id, (enum ibv_wc_status)status});
    }
}

/* ---- Queues. hw_verbs keeps each request until it has completed, so they hold no copies. ---- */

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *found)
{
    struct completions *queue = (struct completions *)cq;
    int count = 0;

    weft_list_each (node, &pairs)
        advance(container_of(node, struct pair, node));
    while (count < most && queue->ring.first != queue->ring.next)
        found[count++] = queue->entries[queue->ring.first++ % DEPTH];
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    struct pair *pair = container_of(qp, struct pair, qp);

    insist(!pair->heard_forgery && qp->state >= IBV_QPS_RTS);
    for (; request; request = request->next)
        pair->entries[push(&pair->ring)] = request;
    return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    struct receives *queue = (struct receives *)srq;

    for (; request; request = request->next)
        queue->entries[push(&queue->ring)] = request;
    return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = malloc(sizeof(*channel));

    *channel = (struct ibv_comp_channel){context, eventfd(0, EFD_CLOEXEC)};
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd);
    free(channel);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *arg,
                             struct ibv_comp_channel *channel, int vector)
{
    struct completions *queue = malloc(sizeof(*queue));

    queue->cq = (struct ibv_cq){context, .cqe = entries};
    queue->ring = (struct ring){0};
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    free(cq);
    return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct receives *queue = calloc(1, sizeof(*queue));

    queue->srq.context = pd->context;
    return &queue->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    free(srq);
    return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    if (mock_fails())
        return NULL;

    struct pair *pair = calloc(1, sizeof(*pair));

    pair->qp = (struct ibv_qp){pd->context, .pd = pd, .send_cq = attr->send_cq, .srq = attr->srq,
                               .qp_num = ++last_number};
    list_append(&pairs, &pair->node);
    mock.open_objects++;
    return &pair->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_DEST_QPN)
        container_of(qp, struct pair, qp)->far_number = attr->dest_qp_num;
    qp->state = attr->qp_state;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct pair *pair = container_of(qp, struct pair, qp);

    list_remove(&pair->node);
    free(pair);
    mock.open_objects--;
    return 0;
}

/* ---- Devices ---- */

struct ibv_device **ibv_get_device_list(int *count)
{
    static struct ibv_device *list[] = {&devices[0], &devices[1], &devices[2], NULL};

    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = malloc(sizeof(*context));

    *context = (struct ibv_context){device,
                                    {.poll_cq = poll_cq,
                                     .req_notify_cq = req_notify_cq,
                                     .post_send = post_send,
                                     .post_srq_recv = post_srq_recv},
                                    .async_fd = eventfd(0, EFD_CLOEXEC)};
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    free(context);
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    *limits = (struct ibv_device_attr){
        .max_cqe = DEPTH, .max_srq = 1, .max_srq_wr = DEPTH, .phys_port_cnt = 1};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *port)
{
    ((struct ibv_port_attr *)port)->state = IBV_PORT_ACTIVE;
    ((struct ibv_port_attr *)port)->max_msg_sz = 4096;
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = malloc(sizeof(*pd));

    *pd = (struct ibv_pd){context};
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    free(pd);
    return 0;
}
