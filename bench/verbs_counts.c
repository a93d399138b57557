/* Passes tagged messages between two endpoints of one thread, for bench/verbs-counts to run under
 * callgrind. It prints the work requests, doorbells and registrations of each size, and dumps the
 * instructions and system calls under the size's name.
 *
 *     verbs_counts weft|ucx|libfabric MESSAGES SIZE...
 */
#include "bench.h"
#include "fabric.h"
#include "native.h"
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/ioctl.h>
#include <linux/userfaultfd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <ucp/api/ucp.h>
#include <valgrind/callgrind.h>

#define TAG 7
#define WARM_UP 100

struct contender {
    const char *name;
    void (*open)(void);
    /* Posts the receive and the send. */
    void (*post)(const void *source, void *target, size_t length);
    /* One progress call at each end. Returns whether both ends have completed. */
    bool (*progress)(void);
};

/* ---- Listening in on rdma-core. The executable's symbols come before the libraries'. ---- */

static struct counts {
    size_t requests, doorbells, registrations;
} counts;
static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static int counting_post_send(struct ibv_qp *qp, struct ibv_send_wr *first,
                              struct ibv_send_wr **bad)
{
    counts.doorbells++;
    for (const struct ibv_send_wr *request = first; request; request = request->next)
        counts.requests++;
    return real_post_send(qp, first, bad);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(ibv_open_device) *real = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
    struct ibv_context *context = real(device);

    if (context) {
        real_post_send = context->ops.post_send;
        context->ops.post_send = counting_post_send;
    }
    return context;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    static __typeof__(ibv_reg_mr_iova2) *real;

    if (!real)
        real = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
    counts.registrations++;
    return real(pd, addr, length, iova, access);
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

/* Callgrind has no userfaultfd, without which a registration cache is off. Nothing is unmapped
 * here, so a descriptor that stays silent stands in for it. Its requests still cost a system call.
 */
static int silent_fd = -1;

long syscall(long number, ...)
{
    static __typeof__(syscall) *real;
    long words[6];
    va_list rest;

    if (number == SYS_userfaultfd)
        return silent_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(rest, long);
    va_end(rest);
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int ioctl(int fd, unsigned long request, void *argument)
{
    const long result = syscall(SYS_ioctl, (long)fd, request, argument, 0L, 0L, 0L);

    if (fd != silent_fd)
        return (int)result;
    if (request == UFFDIO_API)
        ((struct uffdio_api *)argument)->features |= UFFD_FEATURE_PAGEFAULT_FLAG_WP;
    errno = EINVAL;
    return request == UFFDIO_WRITEPROTECT ? -1 : 0;
}

/* Emulation stretches a message to milliseconds, and periodic work would be charged to each. */
static bool time_stands_still;

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static __typeof__(clock_gettime) *real;
    static struct timespec last[CLOCK_BOOTTIME + 1];

    if (!real)
        real = dlsym(RTLD_NEXT, "clock_gettime");
    if (clock < 0 || clock > CLOCK_BOOTTIME)
        return real(clock, now);
    if (!time_stands_still)
        real(clock, &last[clock]);
    *now = last[clock];
    return 0;
}

/* ---- Weft ---- */

static struct side sides[2];
static weft_peer_t to_receiver, to_sender;
static size_t posted;

static void weft_open(void)
{
    for (int i = 0; i < 2; i++) {
        struct weft_context *context;

        check(weft_context_open(NULL, &context));
        side_open(&sides[i], context, 0);
    }
    to_receiver = side_insert(&sides[0], &sides[1]);
    to_sender = side_insert(&sides[1], &sides[0]);
}

static void weft_post_both(const void *source, void *target, size_t length)
{
    check(weft_recv(sides[1].ep, to_sender, target, length, TAG, 0, WEFT_TAGGED, NULL));
    check(weft_send(sides[0].ep, to_receiver, source, length, TAG, 0, WEFT_TAGGED, NULL));
}

static bool weft_progress(void)
{
    progress_both(&sides[0], &sides[1]);
    return sides[0].done[WEFT_SEND] == posted && sides[1].done[WEFT_RECV] == posted;
}

/* ---- UCX ---- */

static ucp_worker_h workers[2];
static ucp_ep_h ucx_ep;
static void *ucx_requests[2];

static void check_ucx(ucs_status_t status)
{
    if (status != UCS_OK)
        errx(1, "UCX: %s", ucs_status_string(status));
}

static void ucx_open(void)
{
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_address_t *address;
    size_t length;

    for (int i = 0; i < 2; i++) {
        ucp_context_h context;

        check_ucx(ucp_init(&wanted, NULL, &context));
        check_ucx(ucp_worker_create(context, &(ucp_worker_params_t){0}, &workers[i]));
    }
    check_ucx(ucp_worker_get_address(workers[1], &address, &length));
    check_ucx(ucp_ep_create(
        workers[0],
        &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address},
        &ucx_ep));
}

static void ucx_post_both(const void *source, void *target, size_t length)
{
    static const ucp_request_param_t plain;

    ucx_requests[1] = ucp_tag_recv_nbx(workers[1], target, length, TAG, UINT64_MAX, &plain);
    ucx_requests[0] = ucp_tag_send_nbx(ucx_ep, source, length, TAG, &plain);
    if (UCS_PTR_IS_ERR(ucx_requests[0]) || UCS_PTR_IS_ERR(ucx_requests[1]))
        errx(1, "UCX refused a message");
}

static bool ucx_progress(void)
{
    for (int i = 0; i < 2; i++) {
        ucp_worker_progress(workers[i]);
        if (ucx_requests[i] && ucp_request_check_status(ucx_requests[i]) != UCS_INPROGRESS) {
            ucp_request_free(ucx_requests[i]);
            ucx_requests[i] = NULL;
        }
    }
    return !ucx_requests[0] && !ucx_requests[1];
}

/* ---- libfabric's verbs provider, under its layer for reliable datagrams ---- */

static struct fid_ep *fabric_eps[2];
static struct fid_cq *fabric_cqs[2];
static fi_addr_t fabric_peer;
static size_t fabric_completions, inject_size;

static void libfabric_open(void)
{
    static struct fabric fabrics[2];
    struct fi_info *hints = fi_allocinfo();

    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
    for (int i = 0; i < 2; i++) {
        struct fabric *fabric = &fabrics[i];

        CHECK_FI(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &fabric->info));
        CHECK_FI(fi_fabric(fabric->info->fabric_attr, &fabric->fabric, NULL));
        CHECK_FI(fi_domain(fabric->fabric, fabric->info, &fabric->domain, NULL));
        CHECK_FI(fi_av_open(fabric->domain, &(struct fi_av_attr){0}, &fabric->av, NULL));
        fabric_cqs[i] = fabric_queue(fabric);
        fabric_eps[i] = fabric_endpoint(fabric, fabric_cqs[i]);
    }
    fi_freeinfo(hints);
    inject_size = fabrics[0].info->tx_attr->inject_size;
    fabric_peer = fabric_insert(&fabrics[0], fabric_eps[1]);
    fabric_insert(&fabrics[1], fabric_eps[0]);
}

static bool libfabric_progress(void)
{
    fabric_completions += fabric_read(fabric_cqs[0]) + fabric_read(fabric_cqs[1]);
    return fabric_completions == 2 * posted;
}

/* Small messages are injected, as MPIs do. */
static void libfabric_post_both(const void *source, void *target, size_t length)
{
    const bool small = length <= inject_size;
    ssize_t status;

    CHECK_FI(fi_trecv(fabric_eps[1], target, length, NULL, FI_ADDR_UNSPEC, TAG, 0, NULL));
    while ((status = small ? fi_tinject(fabric_eps[0], source, length, fabric_peer, TAG)
                           : fi_tsend(fabric_eps[0], source, length, NULL, fabric_peer, TAG,
                                      NULL)) == -FI_EAGAIN)
        libfabric_progress();
    check_fi(status, "sending");
    fabric_completions += small;
}

/* ---- Counting ---- */

static void pass_messages(const struct contender *contender, uint8_t *source, uint8_t *target,
                          size_t length, size_t count)
{
    while (count--) {
        source[length - 1] = (uint8_t)++posted;
        contender->post(source, target, length);
        while (!contender->progress())
            continue;
        if (target[length - 1] != (uint8_t)posted)
            errx(1, "a message arrived damaged");
    }
}

static void measure(const struct contender *contender, const char *size, size_t messages)
{
    const size_t length = parse_count(size, 1 << 26);
    uint8_t *source = map_memory(length, MAP_PRIVATE), *target = map_memory(length, MAP_PRIVATE);

    pass_messages(contender, source, target, length, WARM_UP);
    CALLGRIND_START_INSTRUMENTATION;
    time_stands_still = true;
    counts = (struct counts){0};
    CALLGRIND_ZERO_STATS;
    pass_messages(contender, source, target, length, messages);
    CALLGRIND_DUMP_STATS_AT(size);
    time_stands_still = false;
    CALLGRIND_STOP_INSTRUMENTATION;
    printf("%zu %zu %zu %zu\n", length, counts.requests, counts.doorbells, counts.registrations);
}

int main(int argc, char **argv)
{
    static const struct contender contenders[] = {
        {"weft", weft_open, weft_post_both, weft_progress},
        {"ucx", ucx_open, ucx_post_both, ucx_progress},
        {"libfabric", libfabric_open, libfabric_post_both, libfabric_progress},
        {0},
    };
    const struct contender *contender = contenders;

    while (argc > 3 && contender->name && strcmp(contender->name, argv[1]) != 0)
        contender++;
    if (argc <= 3 || !contender->name)
        errx(2, "usage: verbs_counts weft|ucx|libfabric MESSAGES SIZE...");
    contender->open();
    for (char **size = argv + 3; *size; size++)
        measure(contender, *size, parse_count(argv[2], 1 << 24));
    return 0;
}
