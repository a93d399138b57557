/* The less common system calls, each behind a name that says what it is for. */
#include "shm.h"
#include <linux/membarrier.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* Linux 5.3 */
#endif

uint64_t largest_file(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int sealed_file_create(const char *name, size_t size)
{
    /* Growing a file past this limit would raise SIGXFSZ. */
    if (size > largest_file()) {
        errno = EFBIG;
        return -1;
    }
    int fd = descriptor_lift(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd < 0)
        return -1;
    if (ftruncate(fd, size) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
        close(fd);
        return -1;
    }
    return fd;
}

void *sealed_file_map(int fd, uint64_t offset, size_t size)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) ||
        (uint64_t)file.st_size < offset + size) {
        errno = EPROTO;
        return NULL;
    }
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (bytes == MAP_FAILED)
        return NULL;
    /* A core dump or a huge page would fill in the holes. */
    madvise(bytes, size, MADV_DONTDUMP);
    madvise(bytes, size, MADV_NOHUGEPAGE);
    return bytes;
}

bool barrier_register(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
}

bool barrier_everywhere(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0;
}

int socket_open(int type)
{
    return descriptor_lift(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

static struct ucred credentials(int socket)
{
    struct ucred other = {.uid = (uid_t)-1};
    socklen_t length = sizeof(other);

    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &length);
    return other;
}

bool same_user(int socket)
{
    return credentials(socket).uid == geteuid();
}

pid_t socket_pid(int socket)
{
    return credentials(socket).pid;
}

static bool has_event(int fd, short event)
{
    return fd >= 0 && poll(&(struct pollfd){.fd = fd, .events = event}, 1, 0) > 0;
}

bool socket_is_hung_up(int socket)
{
    return has_event(socket, POLLRDHUP);
}

bool is_readable(int fd)
{
    return has_event(fd, POLLIN);
}

int process_open(pid_t pid, int socket)
{
    int fd;
    socklen_t length = sizeof(fd);

    if (socket >= 0 && getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &fd, &length) == 0)
        return descriptor_lift(fd);
    errno = EINVAL;
    if (pid <= 0 || RUNNING_ON_VALGRIND) /* which may not know the call, and complains each time */
        return -1;
    return descriptor_lift((int)syscall(SYS_pidfd_open, pid, 0));
}

bool process_is_dead(pid_t pid)
{
    int fd = process_open(pid, -1);

    /* Only the descriptor tells a zombie from the living. */
    if (fd < 0)
        return pid > 0 && kill(pid, 0) < 0 && errno == ESRCH;
    bool dead = is_readable(fd);
    close(fd);
    return dead;
}

static FILE *open_text(const char *path)
{
    int fd = descriptor_lift(open(path, O_RDONLY | O_CLOEXEC));
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    if (fd >= 0 && !file)
        close(fd);
    return file;
}

bool read_text(const char *path, char *text, size_t size)
{
    FILE *file = open_text(path);

    if (!file)
        return false;
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
    return true;
}

/* Lines are in order of address, and start like "7f00-7f80 rw-p". */
bool process_has_memory(pid_t pid, uint64_t address, uint64_t length, bool writable)
{
    uint64_t end = address + length;
    char path[32], *line = NULL, *rest;
    size_t size = 0;

    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    FILE *maps = open_text(path);
    if (!maps)
        return false;
    while (address < end && getline(&line, &size, maps) > 0) {
        uint64_t from = strtoull(line, &rest, 16), to = strtoull(rest + 1, &rest, 16);

        if (to <= address)
            continue;
        if (from > address || rest[writable ? 2 : 1] == '-')
            break;
        address = to;
    }
    free(line);
    fclose(maps);
    return address >= end;
}
