/* With ptrace_scope = 1, Yama lets only ancestors copy a process's memory, unless the process names
 * a ptracer: then that one and all its descendants may. There is one name for the whole process,
 * so the narrowest that serves is the nearest ancestor that it shares with all its peers. That is
 * the launcher of a job, which also keeps the job's other libraries working. */
#include "shm.h"
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define MAX_ANCESTORS 64

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned users;
static pid_t ptracer, named_by; /* a forked child starts with none */

int yama_scope(void)
{
    char text[8];

    return read_text("/proc/sys/kernel/yama/ptrace_scope", text, sizeof(text))
               ? (int)strtol(text, NULL, 10)
               : 0;
}

/* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. 0 if it has none. */
static pid_t parent_of(pid_t pid)
{
    char path[32], text[160];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);

    const char *end = read_text(path, text, sizeof(text)) ? strrchr(text, ')') : NULL;

    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

/* The process itself and then its ancestors. Returns how many. */
static int lineage(pid_t pid, pid_t line[MAX_ANCESTORS])
{
    int count = 0;

    for (; pid > 0 && count < MAX_ANCESTORS; pid = parent_of(pid))
        line[count++] = pid;
    return count;
}

static int index_in(const pid_t *line, int count, pid_t pid)
{
    while (--count >= 0 && line[count] != pid)
        continue;
    return count;
}

void yama_admit(pid_t pid)
{
    pid_t line[MAX_ANCESTORS] = {0};
    int count = lineage(getpid(), line), shared = -1;

    for (int i = 0; pid > 0 && i < MAX_ANCESTORS; i++, pid = parent_of(pid))
        if ((shared = index_in(line, count, pid)) >= 0)
            break;
    pthread_mutex_lock(&lock);
    if (shared > (named_by == getpid() ? index_in(line, count, ptracer) : -1) &&
        prctl(PR_SET_PTRACER, line[shared]) == 0) {
        ptracer = line[shared];
        named_by = getpid();
    }
    pthread_mutex_unlock(&lock);
}

void yama_join(void)
{
    pthread_mutex_lock(&lock);
    users++;
    pthread_mutex_unlock(&lock);
}

void yama_leave(void)
{
    pthread_mutex_lock(&lock);
    if (--users == 0 && named_by == getpid()) {
        prctl(PR_SET_PTRACER, 0);
        named_by = 0;
    }
    pthread_mutex_unlock(&lock);
}
