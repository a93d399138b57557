#include "fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>

static struct fabric *map(int fd)
{
    struct fabric *fabric =
        mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);

    if (fabric == MAP_FAILED)
        return NULL;
    madvise(fabric, sizeof(*fabric), MADV_DONTDUMP);
    return fabric;
}

static void init_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attr;

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(lock, &attr);
    pthread_mutexattr_destroy(&attr);
}

/* The directory only links to the memory, so even a killed launcher leaves none of it behind. */
struct fabric *fabric_create(const char *directory)
{
    char link[PATH_MAX], target[64];
    struct fabric *fabric = NULL;
    int fd = descriptor_lift(memfd_create("weft-efasim", MFD_CLOEXEC));

    if (fd < 0)
        return NULL;
    snprintf(link, sizeof(link), "%s/fabric", directory);
    snprintf(target, sizeof(target), "/proc/%d/fd/%d", getpid(), fd);
    if (ftruncate(fd, sizeof(*fabric)) == 0 && symlink(target, link) == 0)
        fabric = map(fd);
    if (!fabric) {
        close(fd);
        return NULL;
    }

    fabric->launcher = getpid();
    if (getrandom(&fabric->id, sizeof(fabric->id), 0) < 0)
        fabric->id = getpid();
    init_lock(&fabric->lock);
    return fabric;
}

struct fabric *fabric_attach(const char *directory, int *fd)
{
    char link[PATH_MAX];
    struct stat status;
    struct fabric *fabric = NULL;

    snprintf(link, sizeof(link), "%s/fabric", directory);
    *fd = descriptor_lift(open(link, O_RDWR | O_CLOEXEC));
    if (*fd < 0)
        return NULL;
    /* Another size means a launcher of another build. */
    if (fstat(*fd, &status) == 0 && status.st_size == sizeof(*fabric))
        fabric = map(*fd);
    else
        errno = EPROTO;
    if (!fabric)
        close(*fd);
    return fabric;
}

void fabric_lock(struct fabric *fabric)
{
    if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&fabric->lock);
}

void fabric_unlock(struct fabric *fabric)
{
    pthread_mutex_unlock(&fabric->lock);
}

int fabric_add_device(struct fabric *fabric, const struct settings *settings)
{
    int device = -1;

    fabric_lock(fabric);
    if (fabric->device_count < FABRIC_DEVICES) {
        fabric->devices[fabric->device_count].settings = *settings;
        device = (int)fabric->device_count++;
    }
    fabric_unlock(fabric);
    return device;
}

bool fabric_change_device(struct fabric *fabric, int device, const char *list,
                          struct complaint *why)
{
    fabric_lock(fabric);
    bool changed = settings_apply(&fabric->devices[device].settings, list, true, why);
    fabric_unlock(fabric);
    return changed;
}

int fabric_device_named(const struct fabric *fabric, const char *name)
{
    const size_t prefix = strlen(DEVICE_NAME_PREFIX);
    char *end;

    if (!name || strncmp(name, DEVICE_NAME_PREFIX, prefix) != 0 || !name[prefix])
        return -1;
    unsigned long device = strtoul(name + prefix, &end, 10);
    return !*end && device < fabric->device_count ? (int)device : -1;
}

/* A link-local address: fe80::, the fabric's id, 0x0efa and the device's index. */
void fabric_device_gid(const struct fabric *fabric, int device, uint8_t gid[GID_SIZE])
{
    const uint8_t pattern[GID_SIZE] = {0xfe, 0x80, [12] = 0x0e, 0xfa, device >> 8, device & 0xff};

    memcpy(gid, pattern, GID_SIZE);
    memcpy(gid + 8, &fabric->id, sizeof(fabric->id));
}

int fabric_device_at(const struct fabric *fabric, const uint8_t gid[GID_SIZE])
{
    uint8_t expected[GID_SIZE];
    int device = gid[14] << 8 | gid[15];

    fabric_device_gid(fabric, device, expected);
    return device < (int)fabric->device_count && memcmp(gid, expected, GID_SIZE) == 0 ? device : -1;
}
