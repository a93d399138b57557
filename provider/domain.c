/* A domain is a Weft context. */
#include "endpoint.h"
#include <stdio.h>

static int domain_close(struct fid *fid)
{
    struct domain *domain = OBJECT(domain, fid);

    if (domain->users)
        return -FI_EBUSY;
    int status = weft_context_close(domain->context);
    if (status)
        return call_failed(status);
    eq_detach(domain->eq);
    domain->fabric->users--;
    pthread_mutex_destroy(&domain->lock);
    pthread_mutex_destroy(&domain->counted_lock);
    keyed_fini(&domain->counted);
    free(domain);
    return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct domain *domain = OBJECT(domain, fid);

    if (flags)
        return -FI_EBADFLAGS;
    domain_lock(domain);
    int result = eq_attach(&domain->eq, other);
    domain_unlock(domain);
    return result;
}

static int no_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **handle,
                          void *context)
{
    return -FI_ENOSYS;
}

static int no_poll_set(struct fid_domain *domain, struct fi_poll_attr *attr,
                       struct fid_poll **handle)
{
    return -FI_ENOSYS;
}

static int no_shared_transmit(struct fid_domain *domain, struct fi_tx_attr *attr,
                              struct fid_stx **handle, void *context)
{
    return -FI_ENOSYS;
}

static int no_shared_receive(struct fid_domain *domain, struct fi_rx_attr *attr,
                             struct fid_ep **handle, void *context)
{
    return -FI_ENOSYS;
}

static int no_collective(struct fid_domain *domain, enum fi_collective_op collective,
                         struct fi_collective_attr *attr, uint64_t flags)
{
    return -FI_ENOSYS;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, no_control);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = av_open,
    .cq_open = cq_open,
    .endpoint = endpoint_open,
    .scalable_ep = no_scalable_ep,
    .cntr_open = counter_open,
    .poll_open = no_poll_set,
    .stx_ctx = no_shared_transmit,
    .srx_ctx = no_shared_receive,
    .query_atomic = atomic_query,
    .query_collective = no_collective,
};

static int open_context(const struct fi_info *info, struct weft_context **context)
{
    static const char *const with_thread[] = {"progress.thread=yes", NULL};
    char interface[64];
    struct efa_settings efa;
    int result = efa_settings_init(&efa);

    if (!result) {
        const char *defaults[1 + MAX_EFA_SETTINGS + 1] = {interface};
        struct weft_context_attr attr = {.size = sizeof attr, .defaults = defaults + 1};

        /* A program that is promised automatic progress may hang without it. */
        if (info->domain_attr->data_progress == FI_PROGRESS_AUTO)
            attr.settings = with_thread;
        memcpy(defaults + 1, efa.list, sizeof efa.list);
        if (host_interface(info)) {
            snprintf(interface, sizeof interface, "hw_tcp.interface=%s", host_interface(info));
            attr.defaults = defaults;
        }
        int status = weft_context_open(&attr, context);
        if (status) {
            complain("%s", weft_last_error());
            result = -error_code(status);
        }
    }
    efa_settings_fini(&efa);
    return result;
}

static int start(struct domain *domain, const struct fi_info *info)
{
    int result = open_context(info, &domain->context);

    if (result)
        return result;
    bool raw = weft_context_has_raw_addresses(domain->context);
    if (info->addr_format == FI_ADDR_EFA && !raw) {
        complain("the application asks for EFA addresses; set weft.hardware = hw_efa");
        weft_context_close(domain->context);
        return -FI_EINVAL;
    }
    domain->address_size = raw ? RAW_ADDRESS_SIZE : ADDRESS_SIZE;
    return 0;
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **handle,
                void *context)
{
    if (!info || !info->domain_attr ||
        (info->domain_attr->name && strcmp(info->domain_attr->name, PROVIDER_NAME) != 0))
        return -FI_EINVAL;
    struct domain *domain = calloc(1, sizeof *domain);
    if (!domain)
        return -FI_ENOMEM;
    int result = keyed_init(&domain->counted) ? start(domain, info) : -FI_ENOMEM;
    if (result) {
        keyed_fini(&domain->counted);
        free(domain);
        return result;
    }
    domain->handle.fid = (struct fid){FI_CLASS_DOMAIN, context, &domain_fid_ops};
    domain->handle.ops = &domain_ops;
    domain->handle.mr = &region_ops;
    domain->shared = info->domain_attr->threading != FI_THREAD_DOMAIN;
    pthread_mutex_init(&domain->lock, NULL);
    pthread_mutex_init(&domain->counted_lock, NULL);
    list_init(&domain->endpoints);
    list_init(&domain->targets);
    list_init(&domain->region_counters);
    domain->counts_accesses = info->caps & FI_RMA_EVENT;
    domain->chosen_keys = info->caps & (FI_RMA | FI_ATOMIC) &&
                          !(info->domain_attr->mr_mode & (MR_BASIC | FI_MR_PROV_KEY));
    domain->fabric = OBJECT(fabric, fabric);
    domain->fabric->users++;
    *handle = &domain->handle;
    return 0;
}
