#include "netns.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

/* The test's first process, which its children inherit. */
static pid_t owner(void)
{
    static pid_t pid;
    return pid ? pid : (pid = getpid());
}

void shell(const char *format, ...)
{
    char commands[1024], script[1200];
    va_list args;

    require(getenv("NETNS_DIR"), "run this through its script");
    va_start(args, format);
    vsnprintf(commands, sizeof(commands), format, args);
    va_end(args);
    snprintf(script, sizeof(script),
             "set -e; . \"$top_srcdir/tests/support/netns.sh\"; a=a%d; b=b%d; %s", owner(), owner(),
             commands);
    require(system(script) == 0, "%s", commands);
}

void move_to(char host)
{
    char path[256];

    snprintf(path, sizeof(path), "%s/%c%d", getenv("NETNS_DIR"), host, owner());
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    require(setns(fd, CLONE_NEWNET) == 0);
    close(fd);
}

struct node *node_at(char host, const char *const *settings)
{
    const char *all[8] = {"hw_tcp.interface=auto"};

    move_to(host);
    for (size_t i = 1; settings && *settings; i++)
        all[i] = *settings++;
    return node_open(all);
}
