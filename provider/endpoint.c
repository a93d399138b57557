/* An endpoint's life: open, bind, enable, options, close. */
#include "endpoint.h"

#define DEFAULT_MIN_MULTI_RECV 16384

/* The flag that binds a counter to each lane. */
static const uint64_t counted_as[LANE_COUNT] = {
    [WEFT_SEND] = FI_SEND,
    [WEFT_RECV] = FI_RECV,
    [WEFT_WRITE] = FI_WRITE,
    [WEFT_ATOMIC] = FI_WRITE,
    [WEFT_READ] = FI_READ,
    [LANE_FETCH] = FI_READ,
    [LANE_REMOTE_WRITE] = FI_REMOTE_WRITE,
    [LANE_REMOTE_READ] = FI_REMOTE_READ,
};

static uint64_t queued_as(unsigned lane)
{
    return lane > LANE_FETCH ? 0 : lane == WEFT_RECV ? FI_RECV : FI_TRANSMIT;
}

static int bind_cq(struct endpoint *ep, struct cq *cq, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
        !(flags & (FI_TRANSMIT | FI_RECV)))
        return -FI_EBADFLAGS;
    for (unsigned i = 0; i < LANE_COUNT; i++)
        if (flags & queued_as(i) && ep->lanes[i].cq)
            return -FI_EINVAL;
    int result = watch_add(&cq->watch, ep);
    if (result)
        return result;
    endpoint_enter(ep);
    for (unsigned i = 0; i < LANE_COUNT; i++) {
        if (flags & queued_as(i)) {
            ep->lanes[i].cq = cq;
            ep->lanes[i].selective = flags & FI_SELECTIVE_COMPLETION;
        }
    }
    endpoint_leave(ep);
    return 0;
}

static int bind_counter(struct endpoint *ep, struct counter *counter, uint64_t flags)
{
    uint64_t remote = ep->is_target ? FI_REMOTE_READ | FI_REMOTE_WRITE : 0;

    if (!flags || flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | remote))
        return -FI_EBADFLAGS;
    for (unsigned i = 0; i < LANE_COUNT; i++)
        if (flags & counted_as[i] && ep->lanes[i].counter)
            return -FI_EINVAL;
    int result = watch_add(&counter->watch, ep);
    if (result)
        return result;
    endpoint_enter(ep);
    for (unsigned i = 0; i < LANE_COUNT; i++)
        if (flags & counted_as[i])
            ep->lanes[i].counter = counter;
    lanes_prepare(ep);
    endpoint_leave(ep);
    return 0;
}

static int bind_av(struct endpoint *ep, struct av *av)
{
    if (av->domain != ep->domain)
        return -FI_EDOMAIN;
    if (ep->av)
        return -FI_EINVAL;
    ep->av = av;
    av->endpoint_count++;
    return 0;
}

static int bind_any(struct endpoint *ep, struct fid *other, uint64_t flags)
{
    switch (other->fclass) {
    case FI_CLASS_CQ:
        return bind_cq(ep, OBJECT(cq, other), flags);
    case FI_CLASS_CNTR:
        return bind_counter(ep, OBJECT(counter, other), flags);
    case FI_CLASS_AV:
        return bind_av(ep, OBJECT(av, other));
    default:
        return eq_attach(&ep->eq, other);
    }
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct endpoint *ep = OBJECT(endpoint, fid);

    if (!other)
        return -FI_EINVAL;
    domain_lock(ep->domain);
    /* Sandia OpenSHMEM binds its counters once the endpoint is enabled. */
    int result = ep->enabled && other->fclass != FI_CLASS_CNTR ? -FI_EOPBADSTATE
                                                               : bind_any(ep, other, flags);
    domain_unlock(ep->domain);
    return result;
}

static int enable(struct endpoint *ep)
{
    bool reports = false;

    for (unsigned i = 0; i < LANE_COUNT; i++)
        reports |= ep->lanes[i].cq || ep->lanes[i].counter;
    if (!ep->av)
        return -FI_ENOAV;
    if (!reports)
        return -FI_ENOCQ; /* nothing would ever make progress */
    int result = ep->needs_source ? peers_learn_all(ep) : 0;
    if (result)
        return result;
    lanes_prepare(ep);
    ep->enabled = true;
    endpoint_choose_way(ep);
    if (ep->needs_source)
        list_move(&ep->av->listeners, &ep->in_listeners);
    endpoint_park_if_crowded(ep);
    return 0;
}

/* *flags names the side, and holds or gets its op_flags. */
static int exchange_op_flags(struct endpoint *ep, int command, uint64_t *flags)
{
    uint64_t side = *flags & (FI_TRANSMIT | FI_RECV);
    uint64_t *op_flags = side == FI_RECV ? &ep->receive_flags : &ep->transmit_flags;

    if (side != FI_TRANSMIT && side != FI_RECV)
        return -FI_EINVAL;
    if (command == FI_GETOPSFLAG) {
        *flags = *op_flags;
        return 0;
    }
    if (*flags & (UNSUPPORTED_FLAGS | FI_FENCE))
        return -FI_EBADFLAGS;
    *op_flags = *flags & ~side;
    lanes_prepare(ep);
    return 0;
}

static int endpoint_control(struct fid *fid, int command, void *arg)
{
    struct endpoint *ep = OBJECT(endpoint, fid);
    int result = -FI_ENOSYS;

    domain_lock(ep->domain);
    endpoint_enter(ep);
    if (command == FI_ENABLE)
        result = enable(ep);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        result = exchange_op_flags(ep, command, arg);
    endpoint_leave(ep);
    if (command == FI_ENABLE && !result && ep->is_target && list_empty(&ep->in_targets))
        result = regions_add_target(ep);
    domain_unlock(ep->domain);
    return result;
}

static void unbind(struct endpoint *ep)
{
    watches_leave(ep);
    peers_fini(ep);
    if (ep->av)
        ep->av->endpoint_count--;
    list_remove(&ep->in_listeners);
    list_remove(&ep->in_targets);
    list_remove(&ep->in_domain);
    ward_fini(&ep->ward);
}

static int endpoint_close(struct fid *fid)
{
    struct endpoint *ep = OBJECT(endpoint, fid);

    domain_lock(ep->domain);
    unbind(ep);
    domain_unlock(ep->domain);
    /* Nothing leads to the endpoint any more, so it drains without holding up other threads. */
    ep->closing = true;
    int status = weft_ep_close(ep->weft);
    if (status)
        complain("%s", weft_last_error()); /* few programs look at what a close returns */
    eq_detach(ep->eq);
    ep->domain->users--;
    free(ep);
    return status ? -error_code(status) : 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
    struct endpoint *ep = OBJECT(endpoint, fid);

    endpoint_enter(ep);
    int status = weft_cancel(ep->weft, context);
    endpoint_leave(ep);
    /* An operation that is past cancelling simply completes. */
    return status == WEFT_ERR_NOT_FOUND ? 0 : call_result(status);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
    size_t room = *size;

    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    *size = sizeof(size_t);
    if (room < *size)
        return -FI_ETOOSMALL;
    memcpy(value, &OBJECT(endpoint, fid)->min_multi_recv, *size);
    return 0;
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t size)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (size != sizeof(size_t))
        return -FI_EINVAL;
    memcpy(&OBJECT(endpoint, fid)->min_multi_recv, value, size);
    return 0;
}

static int no_transmit_context(struct fid_ep *ep, int index, struct fi_tx_attr *attr,
                               struct fid_ep **handle, void *context)
{
    return -FI_ENOSYS;
}

static int no_receive_context(struct fid_ep *ep, int index, struct fi_rx_attr *attr,
                              struct fid_ep **handle, void *context)
{
    return -FI_ENOSYS;
}

static ssize_t no_size_left(struct fid_ep *ep)
{
    return -FI_ENOSYS;
}

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_ops = {
    .size = sizeof endpoint_ops,
    .cancel = cancel,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = no_transmit_context,
    .rx_ctx = no_receive_context,
    .rx_size_left = no_size_left,
    .tx_size_left = no_size_left,
};

static int start(struct endpoint *ep)
{
    struct domain *domain = ep->domain;
    struct weft_ep_attr attr = {
        .size = sizeof attr, .sink = sink, .sink_arg = ep, .flags = WEFT_EP_PROGRESS_THREAD};
    struct weft_address address;
    int status = weft_ep_open(domain->context, &attr, &ep->weft);
    int result = -FI_EOVERFLOW;

    if (status) {
        complain("%s", weft_last_error());
        return -error_code(status);
    }
    weft_ep_address(ep->weft, &address);
    if (address.length > domain->address_size) {
        complain("the address takes %zu bytes, and libfabric's users have room for %zu; "
                 "list fewer modules in weft.hardware",
                 address.length, domain->address_size);
    } else if (address.length == RAW_ADDRESS_SIZE && domain->address_size != RAW_ADDRESS_SIZE) {
        complain("only hardware with raw addresses has opened; list it alone in weft.hardware");
    } else if (!ward_init(&ep->ward, domain->shared)) {
        result = -FI_ENOMEM;
    } else {
        domain_lock(domain);
        list_append(&domain->endpoints, &ep->in_domain);
        domain_unlock(domain);
        result = 0;
    }
    if (result)
        weft_ep_close(ep->weft);
    return result;
}

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **handle,
                  void *context)
{
    if (!info || !info->ep_attr || info->ep_attr->type != FI_EP_RDM)
        return -FI_EINVAL;
    struct endpoint *ep = object_alloc(sizeof *ep);
    if (!ep)
        return -FI_ENOMEM;
    ep->handle = (struct fid_ep){
        .fid = {FI_CLASS_EP, context, &endpoint_fid_ops},
        .ops = &endpoint_ops,
        .cm = &naming_ops,
        .msg = &message_ops,
        .rma = &rma_ops,
        .tagged = &tagged_ops,
        .atomic = &atomic_ops,
    };
    ep->domain = OBJECT(domain, domain);
    ep->directed = info->caps & FI_DIRECTED_RECV;
    list_init(&ep->bindings);
    list_init(&ep->in_listeners);
    list_init(&ep->in_targets);
    ep->is_target = info->caps & FI_RMA_EVENT && ep->domain->counts_accesses;
    ep->fences = info->caps & FI_FENCE;
    ep->needs_source = info->caps & FI_SOURCE;
    ep->transmit_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
    ep->receive_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
    ep->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
    int result = start(ep);
    if (result) {
        free(ep);
        return result;
    }
    ep->domain->users++;
    *handle = &ep->handle;
    return 0;
}
