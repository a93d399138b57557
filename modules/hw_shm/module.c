/* hw_shm's options, its state for one context, and what it tells `weft info`. */
#include "shm.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>

#define DEFAULT_MTU 33024 /* 32 KiB of payload and any header */
#define TRANSFERS (WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_UNSOLICITED_WRITE)
#define TEXT(number) TEXT_OF(number)
#define TEXT_OF(number) #number

static const struct weft_option options[] = {
    {"mtu", WEFT_OPTION_SIZE, TEXT(DEFAULT_MTU), "The largest packet", WEFT_MIN_MTU, 1u << 20},
    {"ring_size", WEFT_OPTION_SIZE, "256K",
     "What the ring to a busy peer grows to; rounded up to a power of two that holds a packet",
     MIN_RING_CAPACITY, MAX_RING_CAPACITY},
    {"growth_budget", WEFT_OPTION_SIZE, "1M", "What all of an endpoint's rings may grow by"},
    {"bypass_cache", WEFT_OPTION_CHOICE, "auto",
     "On x86-64, copy large payloads into rings past the cache; auto does where it is faster",
     .choices = "auto|yes|no"},
    {"cross_memory", WEFT_OPTION_BOOL, "yes", "Read and write peers' memory directly"},
    {"huge_pages", WEFT_OPTION_BOOL, "yes",
     "Have the kernel put huge pages under buffers that peers keep reading or writing"},
    {"ptracer", WEFT_OPTION_BOOL, "yes",
     "Under Yama, let the process that this one and its peers descend from, and its other "
     "descendants, attach to this one"},
    {"inbox", WEFT_OPTION_BOOL, "yes",
     "Keep rings in a file that peers open through /proc; with no, each peer takes two sockets"},
    {0},
};

static int start(struct weft_module *self)
{
    struct shm *shm = calloc(1, sizeof(*shm));

    if (!shm)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory to start");
    shm->table_fd = -1;
    shm->mtu = weft_option_number(self, "mtu");
    shm->growth_budget = weft_option_number(self, "growth_budget");
    shm->bypass = weft_option_number(self, "bypass_cache");
    if (shm->bypass == BYPASS_IF_FASTER && !bypassing_may_help())
        shm->bypass = BYPASS_NEVER;
    shm->cross_memory = weft_option_number(self, "cross_memory");
    shm->uses_inboxes = weft_option_number(self, "inbox");
    shm->ring_capacity = MIN_RING_CAPACITY;
    while (shm->ring_capacity < weft_option_number(self, "ring_size") ||
           shm->ring_capacity < frame_size(shm->mtu) + GRANULE)
        shm->ring_capacity *= 2;
    self->state = shm;
    return WEFT_OK;
}

static void stop(struct weft_module *self)
{
    struct shm *shm = self->state;

    if (shm->names_ptracer)
        yama_leave();
    table_close(shm);
    huge_pages_close(shm->huge_pages);
    if (shm->nonce)
        munmap(shm->nonce, sizeof(*shm->nonce));
    free(shm);
}

static int make_nonce(struct shm *shm)
{
    size_t size = sizeof(*shm->nonce);
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (page == MAP_FAILED)
        return weft_fail(WEFT_ERR_NO_MEMORY, "cannot map a page: %s", strerror(errno));
    shm->nonce = page;
    if (madvise(page, size, MADV_WIPEONFORK) || getrandom(page, size, 0) < 0)
        return weft_fail(WEFT_ERR_NO_DEVICE, "needs Linux 4.14 or later: %s", strerror(errno));
    *shm->nonce |= 1;
    return WEFT_OK;
}

static int open_device(struct weft_device *device)
{
    struct shm *shm = device->module->state;
    int status = make_nonce(shm);

    device->mtu = shm->mtu;
    if (!shm->cross_memory)
        device->capabilities &= ~TRANSFERS;
    shm->takes_barriers = barrier_register();
    shm->names_ptracer =
        shm->cross_memory && weft_option_number(device->module, "ptracer") && yama_scope() == 1;
    if (shm->names_ptracer)
        yama_join();
    if (!status && shm->cross_memory && weft_option_number(device->module, "huge_pages") &&
        huge_pages_allowed() && !(shm->huge_pages = huge_pages_open(device->module)))
        status = weft_fail(WEFT_ERR_NO_MEMORY, "no memory to start");
    return status ? status : table_open(shm);
}

static void inspect_attach(const struct shm *shm, weft_report_fn *report, void *arg)
{
    static const char subject[] = "cross-memory attach";
    char from = 0, to;
    struct iovec here = {&to, 1}, there = {&from, 1};

    if (!shm->cross_memory)
        report(arg, subject, "turned off", "set hw_shm.cross_memory = yes");
    else if (process_vm_readv(getpid(), &here, 1, &there, 1, 0) < 0 ||
             process_vm_writev(getpid(), &here, 1, &there, 1, 0) < 0)
        report(arg, subject, "denied, so large messages take two copies",
               "allow process_vm_readv and process_vm_writev in the seccomp profile");
    else if (shm->names_ptracer)
        report(arg, subject, "available: Yama is told which processes may attach", NULL);
    else if (yama_scope() > 0)
        report(arg, subject, "restricted by Yama, so large messages may take two copies",
               "set kernel.yama.ptrace_scope to 0, or to 1 with hw_shm.ptracer = yes");
    else
        report(arg, subject, "available", NULL);
}

static void inspect_huge_pages(const struct shm *shm, weft_report_fn *report, void *arg)
{
    static const char subject[] = "huge pages";

    if (shm->huge_pages)
        report(arg, subject, "made for buffers that peers keep copying", NULL);
    else if (huge_pages_allowed())
        report(arg, subject, "turned off", "set hw_shm.huge_pages and cross_memory to yes");
    else
        report(arg, subject, "cannot be made, so long messages are slower",
               "use Linux 6.1 or later, with transparent_hugepage=madvise or always");
}

static void inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    inspect_attach(self->state, report, arg);
    inspect_huge_pages(self->state, report, arg);
    if (barrier_register())
        report(arg, "membarrier", "available", NULL);
    else
        report(arg, "membarrier", "unavailable, so each packet costs a fence",
               "allow membarrier in the seccomp profile");
}

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities =
        TRANSFERS | WEFT_HW_INSTANT | WEFT_HW_REPORTS_DEATH | WEFT_HW_LOSSLESS | WEFT_HW_HANDS_OVER,
    .mtu = DEFAULT_MTU,
    .open_device = open_device,
    .inspect = inspect,
    .register_memory = table_publish,
    .deregister_memory = table_withdraw,
    .open_port = port_open,
    .close_port = port_close,
    .poll = rings_poll,
    .service = port_service,
    .arm = rings_arm,
    .connect = peer_connect,
    .close_link = peer_close,
    .reserve = ring_reserve,
    .commit = ring_commit,
    .send_gather = ring_gather,
    .transfer = transfer_start,
    .enter = mapping_enter,
    .leave = mapping_leave,
};

WEFT_MODULE(.name = "hw_shm", .help = "Shared memory between the processes of one user on one host",
            .wire_version = 1, .options = options, .start = start, .stop = stop,
            .hardware = &hardware)
