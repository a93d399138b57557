/* Memory registration. A key is a slot in the fabric's table under a count of that slot's uses. */
#include <linux/capability.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* Adds 0 to a word atomically, in the kernel, where a read-only page is an error, not a signal. */
static bool is_writable(uintptr_t address)
{
    uint32_t *word = (uint32_t *)(address & ~(uintptr_t)3), unwatched = 0;

    return syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

static int check_registration(const struct settings *settings, uintptr_t start, size_t length,
                              unsigned access)
{
    const unsigned supported = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_OPTIONAL_RANGE |
                               (settings->rdma_read ? IBV_ACCESS_REMOTE_READ : 0) |
                               (settings->rdma_write ? IBV_ACCESS_REMOTE_WRITE : 0);
    const bool writes = access & IBV_ACCESS_LOCAL_WRITE;

    if (((access & IBV_ACCESS_REMOTE_WRITE) && !writes) || start + length <= start)
        return EINVAL;
    if (access & ~supported)
        return EOPNOTSUPP;
    /* Where the kernel would fail to pin the pages. */
    if (!is_mapped(start, start + length))
        return EFAULT;
    if (writes && !(is_writable(start) && is_writable(start + length - 1)))
        return EFAULT;
    return 0;
}

static uint64_t pages_in(const void *address, size_t length)
{
    const uintptr_t page = getpagesize();

    return ((uintptr_t)address + length - 1) / page - (uintptr_t)address / page + 1;
}

static uint64_t lockable_bytes(const struct settings *settings)
{
    struct __user_cap_header_struct who = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit = {RLIM_INFINITY};

    if (settings->memlock_kib != NEVER)
        return (uint64_t)settings->memlock_kib << 10;
    if (syscall(SYS_capget, &who, rights) != 0 ||
        !(rights[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
        getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

/* As in the kernel, a page counts once for each registration that has it. */
static bool pin(const struct settings *settings, uint64_t pages)
{
    if (atomic_fetch_add(&self.pinned_pages, pages) + pages <=
        lockable_bytes(settings) / getpagesize())
        return true;
    self.pinned_pages -= pages;
    return false;
}

/* It spins, so that the cost shows in processor time as well. */
static void await_firmware(const struct settings *settings, uint64_t pages)
{
    const uint64_t end_ns = now_ns() + settings->register_us * 1000ULL + pages * settings->pin_ns;

    while (now_ns() < end_ns)
        continue;
}

static uint32_t next_key(uint32_t slot)
{
    const uint32_t use = 1U << REGION_SLOT_BITS;
    uint32_t key = (self.fabric->regions[slot].key | slot) + use;

    return key < use ? key + use : key;
}

/* Returns the key, or 0. */
static uint32_t claim_region(const struct context *context, struct fabric_region region)
{
    struct fabric *fabric = self.fabric;
    struct fabric_device *device = &fabric->devices[context->device];
    uint32_t slot;

    if (device->regions >= device->settings.max_mr)
        owners_reap();
    for (slot = fabric->first_free_region; slot < FABRIC_REGIONS; slot++)
        if (!fabric->regions[slot].owner)
            break;
    if (slot == FABRIC_REGIONS || device->regions >= device->settings.max_mr)
        return 0;

    if (slot >= fabric->regions_end)
        fabric->regions_end = slot + 1;
    region.key = next_key(slot);
    region.serial = ++fabric->last_serial;
    fabric->regions[slot] = region;
    fabric->regions[slot].owner = context->owner;
    fabric->first_free_region = slot + 1;
    device->regions++;
    device->registrations++;
    return region.key;
}

void region_release(uint32_t slot)
{
    struct fabric *fabric = self.fabric;
    struct fabric_device *device =
        &fabric->devices[fabric->contexts[fabric->regions[slot].owner].device];

    fabric->regions[slot].owner = 0;
    if (device->regions)
        device->regions--;
    if (slot < fabric->first_free_region)
        fabric->first_free_region = slot;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
                                       uint64_t iova, unsigned int access)
{
    const struct fabric_region region = {
        .pd = pd->handle,
        .access = access,
        .address = (uintptr_t)address,
        .iova = iova,
        .length = length,
    };
    const struct settings *settings = settings_of(pd->context);
    const uint64_t pages = pages_in(address, length);
    int error = check_registration(settings, region.address, length, access);
    if (error || !pin(settings, pages))
        return refuse(error ? error : ENOMEM);
    await_firmware(settings, pages);

    struct ibv_mr *mr = malloc(sizeof(*mr));
    lock();
    uint32_t key = mr ? claim_region(context_of(pd->context), region) : 0;
    unlock();
    if (!key) {
        self.pinned_pages -= pages;
        free(mr);
        return refuse(ENOMEM);
    }
    *mr = (struct ibv_mr){pd->context, pd, address, length, key % FABRIC_REGIONS, key, key};
    container_of(pd, struct pd, ibv)->users++;
    return mr;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length,
                                      uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, address, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    struct settings *settings = settings_of(mr->context);

    await_firmware(settings, 0);
    lock();
    bool fails = settings->fail_deregister;
    if (fails) {
        settings->fail_deregister--;
    } else if (is_ours(mr->context)) {
        region_release(mr->handle);
        self.pinned_pages -= pages_in(mr->addr, mr->length);
    }
    unlock();
    if (fails)
        return EIO;
    container_of(mr->pd, struct pd, ibv)->users--;
    free(mr);
    return 0;
}

const char *region_resolve(uint16_t pd, const struct fabric_sge *sge, unsigned access,
                           uint64_t *address)
{
    const struct fabric_region *region = &self.fabric->regions[sge->key % FABRIC_REGIONS];
    const uint64_t offset = sge->address - region->iova;

    if (!region->owner || region->key != sge->key)
        return "no region has this key";
    if (region->pd != pd)
        return "the key belongs to another protection domain";
    if (offset > region->length || sge->length > region->length - offset)
        return "the range is outside the region";
    if (access & ~region->access)
        return "the region does not allow this access";
    *address = region->address + offset;
    if (region->gone_end > *address && region->gone_start < *address + sge->length)
        return "the memory was unmapped after it was registered";
    return NULL;
}

void regions_lose(uintptr_t start, uintptr_t end, uint64_t last_serial)
{
    lock();
    for (uint32_t slot = 0; slot < self.fabric->regions_end; slot++) {
        struct fabric_region *region = &self.fabric->regions[slot];

        if (!self.contexts[region->owner] || region->serial > last_serial ||
            end <= region->address || start >= region->address + region->length)
            continue;
        if (!region->gone_end || start < region->gone_start)
            region->gone_start = start;
        if (end > region->gone_end)
            region->gone_end = end;
    }
    unlock();
}
