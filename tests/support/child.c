#include "internal.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static unsigned running_threads(void)
{
    glob_t found;
    unsigned count = 0;
    require(glob("/proc/self/task/*/stat", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");
        char line[128];
        count += file && fgets(line, sizeof(line), file) && !strstr(line, ") S ");
        if (file)
            fclose(file);
    }
    globfree(&found);
    return count;
}

/* A sanitizer's allocator is not made ready for a fork, and a thread that is starting locks it. */
static void let_threads_start(void)
{
    for (uint64_t end_ms = now_ms() + 2000; running_threads() > 1 && now_ms() < end_ms;)
        usleep(200);
}

struct child child_start(void (*body)(struct child *parent, void *arg), void *arg)
{
    int line[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) == 0);
    pid_t parent = getpid();
    if (under_sanitizer())
        let_threads_start();
    pid_t pid = fork();
    require(pid >= 0);
    if (pid > 0) {
        close(line[1]);
        return (struct child){.pid = pid, .fd = line[0]};
    }

    in_forked_child = true;
    disown_all_nodes();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    require(getppid() == parent);
    close(line[0]);
    body(&(struct child){.fd = line[1]}, arg);
    close_all_nodes();
    _exit(0);
}

void child_join(struct child *child)
{
    int status = 0;
    pump_until(waitpid(child->pid, &status, WNOHANG) == child->pid);
    close(child->fd);
    require(WIFEXITED(status) && WEXITSTATUS(status) == 0, "the child's status is %#x", status);
}

void child_kill(struct child *child)
{
    require(child->pid > 0 && kill(child->pid, SIGKILL) == 0);
    require(waitpid(child->pid, NULL, 0) == child->pid);
    close(child->fd);
}

void child_tell(struct child *other, const void *bytes, size_t length)
{
    require(send(other->fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length);
}

static bool heard_all(int fd, char *bytes, size_t length, size_t *heard)
{
    ssize_t count = recv(fd, bytes + *heard, length - *heard, MSG_DONTWAIT);
    require(count > 0 || (count < 0 && errno == EAGAIN), "the other process has ended");
    *heard += count > 0 ? (size_t)count : 0;
    return *heard == length;
}

void child_hear(struct child *other, void *bytes, size_t length)
{
    size_t heard = 0;
    pump_until(heard_all(other->fd, bytes, length, &heard));
}

void child_barrier(struct child *other)
{
    char token = 0;
    child_tell(other, &token, 1);
    child_hear(other, &token, 1);
}

weft_peer_t child_connect(struct child *other, struct node *node)
{
    struct weft_address address;
    child_tell(other, &node->address, sizeof(address));
    child_hear(other, &address, sizeof(address));
    weft_peer_t peer;
    require_ok(weft_peer_insert(node->ep, &address, NULL, &peer));
    return peer;
}

size_t descriptor_count(void)
{
    DIR *directory = opendir("/proc/self/fd");
    require(directory);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count - 1; /* the directory's own */
}
