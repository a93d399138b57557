/* A plain libfabric program on provider efa, which does as it is told: see orders.h.
 *
 * It binds no event queue, so libfabric aborts it on any packet that it objects to.
 * With an argument, it asks for exactly what makes libfabric 1.x receive without a copy. */
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "orders.h"

#define must(call) check(call, #call)

#define IDLE_ROUNDS_BEFORE_NAPS 200

static struct fid_ep *ep;
static struct fid_cq *cq;
static struct fid_av *av;
static struct fid_mr *mr;
static fi_addr_t peer;
static uint8_t *arena;
static size_t prefix;

static void check(long result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "fabric-peer: %s: %s\n", what, fi_strerror((int)-result));
        _exit(EXIT_FAILURE);
    }
}

static struct fi_info *find_provider(bool zero_copy)
{
    struct fi_info *hints = fi_allocinfo(), *info;

    hints->fabric_attr->prov_name = strdup("efa");
    hints->fabric_attr->name = strdup("efa");
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (zero_copy) {
        hints->caps = FI_MSG;
        hints->mode = FI_MSG_PREFIX;
        hints->domain_attr->mr_mode |= FI_MR_LOCAL;
    } else {
        hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
        hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    }
    must(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    fi_freeinfo(hints);
    if (zero_copy) {
        info->caps &= ~FI_DIRECTED_RECV;
        info->ep_attr->max_msg_size = 4096;
        info->tx_attr->msg_order = info->rx_attr->msg_order = 0;
        prefix = info->ep_attr->msg_prefix_size;
    }
    return info;
}

static void open_endpoint(struct fi_info *info)
{
    const uint64_t access =
        FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    struct fid_fabric *fabric;
    struct fid_domain *domain;

    must(fi_fabric(info->fabric_attr, &fabric, NULL));
    must(fi_domain(fabric, info, &domain, NULL));
    must(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &cq, NULL));
    must(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
    must(fi_endpoint(domain, info, &ep, NULL));
    must(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    must(fi_ep_bind(ep, &av->fid, 0));
    must(fi_enable(ep));
    must(fi_mr_reg(domain, arena, UNREGISTERED_AT, access, 0, 0, 0, &mr, NULL));
}

static void tell(const void *bytes, size_t length)
{
    if (send(PEER_SOCKET_FD, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
        _exit(EXIT_FAILURE);
}

static void greet(void)
{
    struct greeting greeting = {
        .arena = (uintptr_t)arena, .key = fi_mr_key(mr), .major_version = FI_MAJOR(fi_version())};

    must(fi_getname(&ep->fid, greeting.address, &(size_t){sizeof(greeting.address)}));
    snprintf(greeting.device, sizeof(greeting.device), "%s", getenv("WEFT_EFASIM_DEVICE"));
    tell(&greeting, sizeof(greeting));
}

static uint64_t flags_of(const struct order *order)
{
    return FI_COMPLETION | (order->has_data ? FI_REMOTE_CQ_DATA : 0) |
           (order->delivery ? FI_DELIVERY_COMPLETE : 0);
}

static ssize_t post_message(const struct order *order, void *descriptor)
{
    const struct iovec iov = {arena + order->offset - prefix, order->length + prefix};
    const fi_addr_t other = order->verb == SEND ? peer : FI_ADDR_UNSPEC;
    const struct fi_msg plain = {&iov, &descriptor, 1, other, .data = order->data};
    const struct fi_msg_tagged tagged = {&iov,  &descriptor, 1,
                                         other, order->tag,  .data = order->data};

    if (order->verb == RECEIVE)
        return order->tagged ? fi_trecvmsg(ep, &tagged, FI_COMPLETION)
                             : fi_recvmsg(ep, &plain, FI_COMPLETION);
    return order->tagged ? fi_tsendmsg(ep, &tagged, flags_of(order))
                         : fi_sendmsg(ep, &plain, flags_of(order));
}

static ssize_t post_transfer(const struct order *order, void *descriptor)
{
    const struct iovec iov = {arena + order->offset, order->length};
    const struct fi_rma_iov remote = {order->remote_address, order->length, order->key};
    const struct fi_msg_rma message = {&iov, &descriptor, 1, peer, &remote, 1, NULL, order->data};

    return order->verb == WRITE ? fi_writemsg(ep, &message, flags_of(order))
                                : fi_readmsg(ep, &message, FI_COMPLETION);
}

static ssize_t post_atomic(const struct order *order, void *descriptor)
{
    const size_t count = order->element_count;
    const struct fi_ioc operands = {arena + order->offset, count};
    const struct fi_ioc compare = {arena + COMPARE_AT, count};
    struct fi_ioc result = {arena + RESULT_AT, count};
    const struct fi_rma_ioc remote = {order->remote_address, count, order->key};
    const struct fi_msg_atomic message = {
        &operands, &descriptor, 1, peer, &remote, 1, order->datatype, order->atomic_op,
    };

    if (order->verb == ATOMIC)
        return fi_atomicmsg(ep, &message, flags_of(order));
    if (order->verb == FETCH_ATOMIC)
        return fi_fetch_atomicmsg(ep, &message, &result, &descriptor, 1, FI_COMPLETION);
    return fi_compare_atomicmsg(ep, &message, &compare, &descriptor, 1, &result, &descriptor, 1,
                                FI_COMPLETION);
}

/* Returns false if libfabric wants progress first. */
static bool obey(const struct order *order)
{
    void *descriptor = order->offset < UNREGISTERED_AT ? fi_mr_desc(mr) : NULL;
    ssize_t result;

    if (order->verb == NOTHING)
        result = 0;
    else if (order->verb == REMOVE)
        result = fi_av_remove(av, &peer, 1, 0);
    else if (order->verb == INSERT)
        result = fi_av_insert(av, order->address, 1, &peer, 0, NULL) == 1 ? 0 : -FI_EINVAL;
    else if (order->verb <= RECEIVE)
        result = post_message(order, descriptor);
    else if (order->verb <= READ)
        result = post_transfer(order, descriptor);
    else
        result = post_atomic(order, descriptor);

    if (result == -FI_EAGAIN)
        return false;
    if (result != 0 || order->verb <= INSERT)
        tell(&(struct answer){.error = (int)-result}, sizeof(struct answer));
    return true;
}

static bool answer_a_completion(void)
{
    struct fi_cq_err_entry entry = {0}; /* starts as a tagged entry does */
    ssize_t count = fi_cq_read(cq, &entry, 1);

    if (count == -FI_EAGAIN)
        return false;
    must(count == -FI_EAVAIL ? fi_cq_readerr(cq, &entry, 0) : count);
    tell(&(struct answer){entry.err, entry.flags & FI_REMOTE_CQ_DATA, entry.len, entry.tag,
                          entry.data},
         sizeof(struct answer));
    return true;
}

/* Until the test closes the socket. */
static void serve(void)
{
    struct order order;
    bool has_order = false;

    for (unsigned idle = 0;; idle++) {
        ssize_t heard = has_order ? -1 : recv(PEER_SOCKET_FD, &order, sizeof(order), MSG_DONTWAIT);

        if (heard == 0)
            return;
        if (answer_a_completion() || heard > 0)
            idle = 0;
        if (has_order || heard > 0)
            has_order = !obey(&order);
        if (idle > IDLE_ROUNDS_BEFORE_NAPS)
            usleep(20);
    }
}

int main(int argc, char **argv)
{
    arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, PEER_ARENA_FD, 0);
    must(arena == MAP_FAILED ? -FI_ENOMEM : 0);
    open_endpoint(find_provider(argc > 1));
    greet();
    serve();
    must(fi_close(&ep->fid));
    /* What libfabric leaves allocated is not under test. */
    _exit(EXIT_SUCCESS);
}
