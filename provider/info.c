/* fi_getinfo(): what the provider offers, and whether that meets an application's hints. */
#include "provider.h"
#include <limits.h>

#define TRANSFERS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define MESSAGE_ROLES (FI_SEND | FI_RECV)
#define MEMORY_ROLES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TRANSMIT_CAPS (TRANSFERS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE)
#define RECEIVE_CAPS                                                                               \
    (TRANSFERS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_SOURCE |       \
     FI_MULTI_RECV | FI_RMA_EVENT)
#define ALL_CAPS (TRANSMIT_CAPS | RECEIVE_CAPS | DOMAIN_CAPS)
/* They slow other operations, so they have to be asked for. */
#define COSTLY_CAPS (FI_FENCE | FI_RMA_EVENT)

#define TRANSMIT_FLAGS                                                                             \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                       \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define RECEIVE_FLAGS (FI_COMPLETION | FI_MULTI_RECV)
#define ORDER                                                                                      \
    (FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |              \
     FI_ORDER_ATOMIC_WAW)

#define MR_DIRECT (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY)
#define QUEUE_SIZE 65536
#define MANY 65536 /* of objects that only memory limits */
#define FULL_TAG 0xaaaaaaaaaaaaaaaau

static const struct fi_tx_attr transmit_offer = {
    .msg_order = ORDER,
    .inject_size = WEFT_MAX_INJECT,
    .size = QUEUE_SIZE,
    .iov_limit = WEFT_MAX_IOV,
    .rma_iov_limit = WEFT_MAX_REMOTE,
};

static const struct fi_rx_attr receive_offer = {
    .msg_order = ORDER,
    .size = QUEUE_SIZE,
    .iov_limit = WEFT_MAX_IOV,
};

static const struct fi_ep_attr endpoint_offer = {
    .type = FI_EP_RDM,
    .protocol = FI_PROTO_EFA,
    .protocol_version = 4,
    .max_msg_size = SSIZE_MAX,
    .max_order_raw_size = WEFT_MAX_ATOMIC,
    .max_order_war_size = WEFT_MAX_ATOMIC,
    .max_order_waw_size = WEFT_MAX_ATOMIC,
    .mem_tag_format = FULL_TAG,
    .tx_ctx_cnt = 1,
    .rx_ctx_cnt = 1,
};

static const struct fi_domain_attr domain_offer = {
    .threading = FI_THREAD_SAFE,
    .control_progress = FI_PROGRESS_AUTO,
    .data_progress = FI_PROGRESS_MANUAL,
    .resource_mgmt = FI_RM_ENABLED,
    .av_type = FI_AV_TABLE,
    .mr_key_size = sizeof(uint64_t),
    .cq_data_size = sizeof(uint64_t),
    .cq_cnt = MANY,
    .ep_cnt = MANY,
    .tx_ctx_cnt = MANY,
    .rx_ctx_cnt = MANY,
    .max_ep_tx_ctx = 1,
    .max_ep_rx_ctx = 1,
    .cntr_cnt = MANY,
    .mr_iov_limit = 1,
    .caps = DOMAIN_CAPS,
    .max_err_data = MAX_ERROR_TEXT,
    .mr_cnt = MANY,
};

/* Each check names the hint that it refuses, for FI_LOG_LEVEL=info. */
static bool holds(bool condition, const char *text)
{
    if (!condition)
        FI_INFO(&provider, FI_LOG_CORE, "the hints do not meet: %s\n", text);
    return condition;
}

#define NEED(condition) holds(condition, #condition)
#define AT_MOST(field) holds(hint->field <= offer->field, #field " within the limit")

static bool subset(uint64_t bits, uint64_t all)
{
    return !(bits & ~all);
}

static bool named_weft(const char *name)
{
    return !name || strcmp(name, PROVIDER_NAME) == 0;
}

static bool transmit_fits(const struct fi_tx_attr *hint)
{
    const struct fi_tx_attr *offer = &transmit_offer;

    return !hint ||
           (NEED(subset(hint->caps, ALL_CAPS)) && NEED(subset(hint->op_flags, TRANSMIT_FLAGS)) &&
            NEED(subset(hint->msg_order, ORDER)) && NEED(!hint->comp_order) &&
            AT_MOST(inject_size) && AT_MOST(size) && AT_MOST(iov_limit) && AT_MOST(rma_iov_limit));
}

static bool receive_fits(const struct fi_rx_attr *hint)
{
    const struct fi_rx_attr *offer = &receive_offer;

    return !hint ||
           (NEED(subset(hint->caps, ALL_CAPS)) && NEED(subset(hint->op_flags, RECEIVE_FLAGS)) &&
            NEED(subset(hint->msg_order, ORDER)) && NEED(!hint->comp_order) && AT_MOST(size) &&
            AT_MOST(iov_limit));
}

static bool endpoint_fits(const struct fi_ep_attr *hint)
{
    const struct fi_ep_attr *offer = &endpoint_offer;

    return !hint ||
           (NEED(hint->type == FI_EP_UNSPEC || hint->type == FI_EP_RDM) &&
            NEED(!hint->protocol || hint->protocol == FI_PROTO_EFA) && AT_MOST(protocol_version) &&
            AT_MOST(max_msg_size) && AT_MOST(max_order_raw_size) && AT_MOST(max_order_war_size) &&
            AT_MOST(max_order_waw_size) && AT_MOST(tx_ctx_cnt) && AT_MOST(rx_ctx_cnt) &&
            AT_MOST(auth_key_size));
}

static bool domain_fits(const struct fi_domain_attr *hint)
{
    const struct fi_domain_attr *offer = &domain_offer;

    return !hint ||
           (NEED(named_weft(hint->name)) && NEED(subset(hint->caps, DOMAIN_CAPS)) &&
            AT_MOST(cq_data_size) && AT_MOST(cq_cnt) && AT_MOST(ep_cnt) && AT_MOST(cntr_cnt) &&
            AT_MOST(max_ep_tx_ctx) && AT_MOST(max_ep_rx_ctx) && AT_MOST(max_ep_stx_ctx) &&
            AT_MOST(max_ep_srx_ctx) && AT_MOST(mr_iov_limit) && AT_MOST(auth_key_size));
}

static bool hints_fit(const struct fi_info *hints)
{
    return NEED(subset(hints->caps, ALL_CAPS)) &&
           NEED(hints->addr_format == FI_FORMAT_UNSPEC || hints->addr_format == FI_ADDR_EFA) &&
           NEED(!hints->fabric_attr || named_weft(hints->fabric_attr->name)) &&
           endpoint_fits(hints->ep_attr) && transmit_fits(hints->tx_attr) &&
           receive_fits(hints->rx_attr) && domain_fits(hints->domain_attr);
}

/* The mr_mode under which hardware can serve one-sided operations, or 0 if the application cannot
 * live with it. */
static int direct_mode(uint32_t version, const struct fi_domain_attr *hint)
{
    if (version < FI_VERSION(1, 5))
        return !hint || hint->mr_mode <= MR_BASIC ? MR_BASIC : 0;
    if (!hint)
        return MR_DIRECT | FI_MR_ALLOCATED;
    if (hint->mr_mode == MR_BASIC)
        return MR_BASIC;
    /* A device pins what it registers, so an application that can is asked for real memory. */
    return subset(MR_DIRECT, hint->mr_mode) ? MR_DIRECT | (hint->mr_mode & FI_MR_ALLOCATED) : 0;
}

/* What was asked for and what that implies; everything that works at full speed if nothing was. */
static uint64_t granted_caps(uint64_t asked, bool one_sided)
{
    uint64_t caps =
        asked ? asked | DOMAIN_CAPS : ALL_CAPS & ~(TRANSFERS | MEMORY_ROLES | COSTLY_CAPS);

    if (!(caps & TRANSFERS))
        caps |= one_sided ? TRANSFERS : FI_MSG | FI_TAGGED;
    if (caps & (FI_MSG | FI_TAGGED) && !(caps & MESSAGE_ROLES))
        caps |= MESSAGE_ROLES;
    if (caps & (FI_RMA | FI_ATOMIC) && !(caps & MEMORY_ROLES))
        caps |= MEMORY_ROLES;
    return caps;
}

/* Where the provider can do either, the application chooses. */
static void follow_hints(struct fi_info *info, const struct fi_info *hints)
{
#define FOLLOW(part, field)                                                                        \
    if (hints->part && hints->part->field)                                                         \
    info->part->field = hints->part->field

    FOLLOW(tx_attr, op_flags);
    FOLLOW(tx_attr, tclass);
    FOLLOW(rx_attr, op_flags);
    FOLLOW(ep_attr, mem_tag_format);
    FOLLOW(domain_attr, threading);
    FOLLOW(domain_attr, control_progress);
    FOLLOW(domain_attr, data_progress);
    FOLLOW(domain_attr, resource_mgmt);
    FOLLOW(domain_attr, av_type);
    FOLLOW(domain_attr, tclass);
    info->addr_format = hints->addr_format;
#undef FOLLOW
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **result)
{
    static const struct fi_info no_hints;

    if (!hints)
        hints = &no_hints;
    int mr_mode = direct_mode(version, hints->domain_attr);
    uint64_t caps = granted_caps(hints->caps, mr_mode);
    bool one_sided = caps & (FI_RMA | FI_ATOMIC);
    if (!hints_fit(hints))
        return -FI_ENODATA;

    /* The library allocates, since its structures may be longer than those compiled in here. */
    struct fi_info *info = fi_allocinfo();
    if (!info)
        return -FI_ENOMEM;
    *info->tx_attr = transmit_offer;
    *info->rx_attr = receive_offer;
    *info->ep_attr = endpoint_offer;
    *info->domain_attr = domain_offer;
    info->caps = caps;
    info->tx_attr->caps = caps & TRANSMIT_CAPS;
    info->rx_attr->caps = caps & RECEIVE_CAPS;
    info->domain_attr->mr_mode = one_sided || mr_mode == MR_BASIC ? mr_mode : 0;
    if (one_sided && !mr_mode) {
        info->domain_attr->mr_key_size = sizeof(uint32_t);
        if (version < FI_VERSION(1, 5) || hints->domain_attr->mr_mode == MR_SCALABLE)
            info->domain_attr->mr_mode = MR_SCALABLE;
    }
    follow_hints(info, hints);

    info->domain_attr->name = strdup(PROVIDER_NAME);
    info->fabric_attr->name = strdup(PROVIDER_NAME);
    int error = info->domain_attr->name && info->fabric_attr->name
                    ? hosts_fill(info, node, service, flags, hints)
                    : -FI_ENOMEM;
    if (error) {
        fi_freeinfo(info);
        return error;
    }
    *result = info;
    return 0;
}
