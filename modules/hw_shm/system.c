/* The less common system calls, each behind a name that says what it is for. */
#include "shm.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

int sealed_file_create(const char *name, size_t size)
{
    struct rlimit limit;

    /* Growing a file past this limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    if (ftruncate(fd, size) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
        close(fd);
        return -1;
    }
    return fd;
}

void *sealed_file_map(int fd, size_t size)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) || (size_t)file.st_size < size) {
        errno = EPROTO;
        return NULL;
    }
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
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

int socket_process(int socket, pid_t pid)
{
    int fd;
    socklen_t length = sizeof(fd);

    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &fd, &length) == 0)
        return fd;
    return pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

bool process_is_dead(pid_t pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);

    /* Only the descriptor tells a zombie from the living. */
    if (fd < 0)
        return kill(pid, 0) < 0 && errno == ESRCH;
    bool dead = is_readable(fd);
    close(fd);
    return dead;
}

bool is_readable(int fd)
{
    struct pollfd request = {.fd = fd, .events = POLLIN};

    return poll(&request, 1, 0) > 0;
}
