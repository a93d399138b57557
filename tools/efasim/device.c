/* Finding, opening and querying devices. */
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "sim.h"

#undef ibv_query_port

#define PCI_VENDOR_AMAZON 0x1d0f
#define PORT 1

/* The devices that this process sees: its host's, then the ones that it plugged in. */
static struct device devices[256];
static size_t device_count;
static pthread_mutex_t devices_mutex = PTHREAD_MUTEX_INITIALIZER;

#define MAX_DEVICES (sizeof(devices) / sizeof(devices[0]))

static const char *list_device(int index)
{
    struct device *device = &devices[device_count++];

    device->index = index;
    device->ibv.node_type = IBV_NODE_UNSPECIFIED;
    device->ibv.transport_type = IBV_TRANSPORT_UNSPECIFIED;
    snprintf(device->ibv.name, sizeof(device->ibv.name), DEVICE_NAME_PREFIX "%d", index);
    snprintf(device->ibv.dev_name, sizeof(device->ibv.dev_name), "uverbs%d", index);
    snprintf(device->ibv.ibdev_path, sizeof(device->ibv.ibdev_path), "%s/" SYSFS_DEVICE_PATH "%d",
             self.directory, index);
    /* Each has a path of its own, to the one directory. */
    if (symlink(DEVICE_NAME_PREFIX, device->ibv.ibdev_path) != 0 && errno != EEXIST)
        complain("cannot make %s: %s", device->ibv.ibdev_path, strerror(errno));
    return device->ibv.name;
}

static void list_host_device(void)
{
    int index = process_join() ? fabric_device_named(self.fabric, getenv(ENV_DEVICE)) : -1;

    if (index >= 0)
        list_device(index);
}

static void discover(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, list_host_device);
}

EXPORT const char *efasim_plug(const char *list)
{
    struct settings settings;
    struct complaint why = {"no room for another device"};
    const char *name = NULL;

    discover();
    if (!self.fabric)
        return NULL;
    pthread_mutex_lock(&devices_mutex);
    if (settings_init(&settings, &why) && settings_apply(&settings, list, false, &why) &&
        device_count < MAX_DEVICES) {
        int index = fabric_add_device(self.fabric, &settings);
        name = index < 0 ? NULL : list_device(index);
    }
    pthread_mutex_unlock(&devices_mutex);
    if (!name)
        complain("%s", why.text);
    return name;
}

EXPORT int efasim_change(const char *name, const char *list)
{
    struct complaint why = {"no device has that name"};
    int device = process_join() ? fabric_device_named(self.fabric, name) : -1;

    if (device >= 0 && fabric_change_device(self.fabric, device, list, &why))
        return 0;
    complain("%s", why.text);
    return -1;
}

EXPORT long efasim_registrations(const char *name)
{
    int device = process_join() ? fabric_device_named(self.fabric, name) : -1;

    return device < 0 ? -1 : (long)self.fabric->devices[device].registrations;
}

EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
    struct ibv_device **list = calloc(MAX_DEVICES + 1, sizeof(*list));

    if (!list)
        return NULL;
    discover();
    pthread_mutex_lock(&devices_mutex);
    for (size_t i = 0; i < device_count; i++)
        list[i] = &devices[i].ibv;
    if (count)
        *count = (int)device_count;
    pthread_mutex_unlock(&devices_mutex);
    return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

EXPORT int ibv_get_device_index(struct ibv_device *device)
{
    return container_of(device, struct device, ibv)->index;
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
    union ibv_gid gid;

    fabric_device_gid(self.fabric, ibv_get_device_index(device), gid.raw);
    return gid.global.interface_id;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct context *context = calloc(1, sizeof(*context));

    if (!context)
        return NULL;
    context->device = ibv_get_device_index(device);
    context->verbs.sz = sizeof(context->verbs);
    context->verbs.create_cq_ex = cq_create_ex;
    context->verbs.context = (struct ibv_context){
        .device = device,
        .ops = {.poll_cq = cq_poll,
                .req_notify_cq = cq_arm,
                .post_send = qp_post_send,
                .post_recv = qp_post_recv},
        .cmd_fd = -1,
        .async_fd = -1,
        .num_comp_vectors = 1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .abi_compat = __VERBS_ABI_IS_EXTENDED,
    };

    int error = owner_open(context);
    if (error) {
        free(context);
        return refuse(error);
    }
    return &context->verbs.context;
}

EXPORT int ibv_close_device(struct ibv_context *ibv)
{
    if (is_ours(ibv))
        owner_close(context_of(ibv));
    free(context_of(ibv));
    return 0;
}

EXPORT int ibv_query_device(struct ibv_context *ibv, struct ibv_device_attr *attr)
{
    const struct settings *settings = settings_of(ibv);
    uint32_t sq = settings->max_sq_wr, rq = settings->max_rq_wr;

    *attr = (struct ibv_device_attr){
        .fw_ver = "0.0.0.0",
        .node_guid = ibv_get_device_guid(ibv->device),
        .max_mr_size = 96ULL << 30,
        .page_size_cap = ~0xfffULL,
        .vendor_id = PCI_VENDOR_AMAZON,
        .vendor_part_id = settings_part(settings),
        .max_qp = (int)settings->max_qp,
        .max_qp_wr = (int)(sq < rq ? sq : rq),
        .max_sge = MAX_SEND_SGE,
        .max_sge_rd = 1,
        .max_cq = FABRIC_CQS,
        .max_cqe = (int)settings->max_cqe,
        .max_mr = (int)settings->max_mr,
        .max_pd = FABRIC_PDS,
        .max_ah = (int)settings->max_ah,
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    return 0;
}

EXPORT int efadv_query_device(struct ibv_context *ibv, struct efadv_device_attr *attr,
                              uint32_t size)
{
    const struct settings *settings = settings_of(ibv);
    const bool unsolicited = takes_unsolicited_writes(settings);
    const struct efadv_device_attr full = {
        .max_sq_wr = settings->max_sq_wr,
        .max_rq_wr = settings->max_rq_wr,
        .max_sq_sge = MAX_SEND_SGE,
        .max_rq_sge = MAX_RECV_SGE,
        .inline_buf_size = settings->inline_size,
        .inline_buf_size_ex = settings->inline_size,
        .device_caps =
            (settings->rdma_read ? CAP_RDMA_READ : 0) | (settings->rnr_retry ? CAP_RNR_RETRY : 0) |
            (settings->sgid ? CAP_CQ_WITH_SGID : 0) | (settings->rdma_write ? CAP_RDMA_WRITE : 0) |
            (unsolicited ? CAP_UNSOLICITED_WRITE_RECV : 0),
        .max_rdma_size = settings->rdma_read || settings->rdma_write ? settings->max_rdma_size : 0,
    };

    if (size < offsetof(struct efadv_device_attr, inline_buf_size_ex))
        return EINVAL;
    memset(attr, 0, size);
    memcpy(attr, &full, size < sizeof(full) ? size : sizeof(full));
    return 0;
}

EXPORT int ibv_query_port(struct ibv_context *ibv, uint8_t port, struct _compat_ibv_port_attr *out)
{
    const struct ibv_port_attr attr = {
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .gid_tbl_len = 1,
        .max_msg_sz = settings_of(ibv)->mtu,
        .pkey_tbl_len = 1,
        .lmc = 1,
        .max_vl_num = 1,
        .active_width = 2,  /* four lanes */
        .active_speed = 32, /* of 25 Gb/s */
        .phys_state = 5,    /* link up */
    };

    if (port != PORT)
        return EINVAL;
    /* Only the members that every release has. */
    memcpy(out, &attr, offsetof(struct ibv_port_attr, flags));
    return 0;
}

EXPORT int ibv_query_gid(struct ibv_context *ibv, uint8_t port, int index, union ibv_gid *gid)
{
    if (port != PORT || index != 0) {
        errno = EINVAL;
        return -1;
    }
    fabric_device_gid(self.fabric, context_of(ibv)->device, gid->raw);
    return 0;
}

EXPORT int ibv_query_pkey(struct ibv_context *ibv, uint8_t port, int index, __be16 *pkey)
{
    if (port != PORT || index != 0) {
        errno = EINVAL;
        return -1;
    }
    *pkey = 0xffff;
    return 0;
}

/* Nothing is really pinned, so a fork is harmless whatever this says. */
EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    discover();
    for (size_t i = 0; i < device_count; i++)
        if (!device_settings(devices[i].index)->fork_safe)
            return IBV_FORK_DISABLED;
    return IBV_FORK_UNNEEDED;
}

EXPORT int ibv_fork_init(void)
{
    return 0;
}
