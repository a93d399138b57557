#include "host.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The build tree and the installed directory, in a build that has the device library. */
#ifndef EFASIM_INSTALLED
#define EFASIM_BUILT ""
#define EFASIM_INSTALLED ""
#endif

#define LIBRARY "libweft-efasim.so"
#define PCI_DEVICE "0000:00:06.0"

bool report(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("weft efasim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

/* A program in the build tree takes the library built with it, and any other the installed one. */
static const char *find_library(void)
{
    static const char built[] = EFASIM_BUILT "/tools/efasim/.libs/" LIBRARY;
    char program[PATH_MAX], tree[PATH_MAX];

    if (realpath("/proc/self/exe", program) && realpath(EFASIM_BUILT, tree) &&
        strncmp(program, tree, strlen(tree)) == 0 && program[strlen(tree)] == '/' &&
        access(built, R_OK) == 0)
        return built;
    return EFASIM_INSTALLED "/" LIBRARY;
}

/* The little of sysfs that libfabric reads. */
static bool make_sysfs(int root)
{
    static const char *const directories[] = {
        "class", "class/infiniband", "class/infiniband_verbs", SYSFS_DEVICE_PATH, PCI_DEVICE, "efa",
    };

    for (size_t i = 0; i < sizeof(directories) / sizeof(directories[0]); i++)
        if (mkdirat(root, directories[i], 0700) != 0)
            return false;

    int fd = openat(root, "class/infiniband_verbs/abi_version", O_WRONLY | O_CREAT, 0600);
    bool written = fd >= 0 && write(fd, "6\n", 2) == 2;
    if (fd >= 0)
        close(fd);
    return written && symlinkat("../efa", root, PCI_DEVICE "/driver") == 0 &&
           symlinkat("../../../" PCI_DEVICE, root, SYSFS_DEVICE_PATH "/device") == 0;
}

/* The directory goes into LD_PRELOAD, which cannot quote, and into verbs' short sysfs paths. */
static bool make_directory(struct host *host)
{
    const char *parent = getenv("TMPDIR");

    if (!parent || parent[0] != '/' || strpbrk(parent, " :") ||
        strlen(parent) > sizeof(host->directory) - 32)
        parent = "/tmp";
    snprintf(host->directory, sizeof(host->directory), "%s/weft-efasim-XXXXXX", parent);
    host->founder = mkdtemp(host->directory) != NULL;
    return host->founder || report("cannot make a directory in %s: %s", parent, strerror(errno));
}

static bool found_fabric(struct host *host)
{
    if (!EFASIM_INSTALLED[0])
        return report("this build has no software device, since configure found no rdma-core. "
                      "Install it (Debian: libibverbs-dev) and build Weft again");

    const char *library = find_library();
    if (access(library, R_OK) != 0)
        return report("cannot read the device library %s: %s", library, strerror(errno));
    if (!make_directory(host))
        return false;

    int root = open(host->directory, O_DIRECTORY | O_CLOEXEC);
    if (root >= 0 && make_sysfs(root) && symlinkat(library, root, LIBRARY) == 0)
        host->fabric = fabric_create(host->directory);
    if (!host->fabric)
        report("cannot set up a fabric in %s: %s", host->directory, strerror(errno));
    if (root >= 0)
        close(root);
    return host->fabric != NULL;
}

static bool join_fabric(struct host *host, const char *directory)
{
    int fd;

    snprintf(host->directory, sizeof(host->directory), "%s", directory);
    host->fabric = fabric_attach(directory, &fd);
    if (!host->fabric)
        report("cannot join the fabric in %s: %s. If it has ended, unset " ENV_FABRIC, directory,
               strerror(errno));
    else
        close(fd);
    return host->fabric != NULL;
}

static bool start_log(struct fabric *fabric, const char *path)
{
    char absolute[PATH_MAX];
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

    if (fd >= 0)
        close(fd);
    if (fd < 0 || !realpath(path, absolute))
        return report("cannot log to %s: %s", path, strerror(errno));
    fabric_lock(fabric);
    memcpy(fabric->log_path, absolute, strlen(absolute) + 1);
    fabric_unlock(fabric);
    return true;
}

static bool append_to_variable(const char *name, const char *item)
{
    const char *old = getenv(name);
    char *joined;

    if (!old || !*old)
        return setenv(name, item, 1) == 0;
    if (strstr(old, item))
        return true;
    if (asprintf(&joined, "%s:%s", old, item) < 0)
        return false;

    bool set = setenv(name, joined, 1) == 0;
    free(joined);
    return set;
}

static bool export_host(const struct host *host)
{
    char name[32], library[PATH_MAX];

    snprintf(name, sizeof(name), DEVICE_NAME_PREFIX "%d", host->device);
    snprintf(library, sizeof(library), "%s/" LIBRARY, host->directory);
    return setenv(ENV_FABRIC, host->directory, 1) == 0 && setenv(ENV_DEVICE, name, 1) == 0 &&
           setenv("SYSFS_PATH", host->directory, 1) == 0 &&
           append_to_variable("LD_PRELOAD", library) &&
           /* AddressSanitizer otherwise refuses to come second to a preloaded library. */
           append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0") &&
           /* libfabric otherwise bypasses the device between processes of one host. */
           setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0) == 0;
}

static bool set_up(struct host *host, const struct settings *settings, const char *log_path)
{
    const char *enclosing = getenv(ENV_FABRIC);

    if (!(enclosing ? join_fabric(host, enclosing) : found_fabric(host)) || !host->fabric)
        return false;
    if (log_path && !start_log(host->fabric, log_path))
        return false;
    host->device = fabric_add_device(host->fabric, settings);
    if (host->device < 0)
        return report("this fabric has had its %d devices", FABRIC_DEVICES);
    return export_host(host) || report("cannot set the environment: %s", strerror(errno));
}

bool host_open(struct host *host, const struct settings *settings, const char *log_path)
{
    *host = (struct host){.device = -1};
    if (set_up(host, settings, log_path))
        return true;
    host_close(host);
    return false;
}

bool host_find(struct host *host)
{
    const char *directory = getenv(ENV_FABRIC);

    *host = (struct host){.device = -1};
    if (!directory)
        return report("there is no device to change: this is not running under `weft efasim`");
    if (!join_fabric(host, directory))
        return false;
    host->device = fabric_device_named(host->fabric, getenv(ENV_DEVICE));
    return host->device >= 0 || report(ENV_DEVICE " names no device of this fabric");
}

/* libfabric names shared memory after an endpoint's GID, and a killed process leaves it there. */
static void remove_shared_memory(const struct fabric *fabric, int device)
{
    uint8_t gid[GID_SIZE];
    char text[INET6_ADDRSTRLEN], pattern[128];
    glob_t found;

    fabric_device_gid(fabric, device, gid);
    snprintf(pattern, sizeof(pattern), "/dev/shm/%s_*",
             inet_ntop(AF_INET6, gid, text, sizeof(text)));
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

void host_close(struct host *host)
{
    if (!host->founder)
        return;
    for (uint32_t device = 0; host->fabric && device < host->fabric->device_count; device++)
        remove_shared_memory(host->fabric, (int)device);
    nftw(host->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
