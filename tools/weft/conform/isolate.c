/* A module under test may crash or spin, so each trial is a child process with a pulse. */
#include "conform.h"
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define DRAIN_MS 2000 /* that closing an endpoint may rightly take */
#define EXIT_KEPT 42  /* not 0, which a module that calls exit() might give */

uint64_t random_below(struct trial *trial, uint64_t limit)
{
    uint64_t mixed = trial->random_state += 0x9e3779b97f4a7c15u;

    mixed = (mixed ^ mixed >> 32) * 0xd1342543de82ef95u;
    return (mixed ^ mixed >> 29) % limit;
}

void doing(struct trial *trial, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(trial->report->doing, sizeof(trial->report->doing), format, args);
    va_end(args);
    trial->report->pulse++;
}

void broken(struct trial *trial, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (!*trial->report->failure)
        vsnprintf(trial->report->failure, sizeof(trial->report->failure), format, args);
    va_end(args);
    if (trial->in_debugger) {
        cli_error("%s", trial->report->failure);
        raise(SIGTRAP);
    }
    _exit(EXIT_FAILED);
}

void must(struct trial *trial, int status, const char *what)
{
    if (status < 0)
        broken(trial, "%s failed with %s: %s", what, weft_status_name(status), weft_last_error());
}

/* Returns false if the child's pulse stopped, and it had to be killed. */
static bool await_child(const struct trial *trial, pid_t child, int *status)
{
    const uint64_t limit_ms = trial->patience_ms + (trial->subject->is_hardware ? DRAIN_MS : 0);
    unsigned long pulse = 0;
    uint64_t last_beat_ms = now_ms();

    while (waitpid(child, status, WNOHANG) == 0) {
        if (pulse != trial->report->pulse) {
            pulse = trial->report->pulse;
            last_beat_ms = now_ms();
        } else if (now_ms() - last_beat_ms > limit_ms) {
            kill(child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
        poll(NULL, 0, 1);
    }
    return true;
}

bool run_isolated(struct trial *trial, trial_fn *body)
{
    char *failure = trial->report->failure;
    const size_t size = sizeof(trial->report->failure);
    int status = 0;

    *failure = *trial->report->doing = '\0';
    trial->random_state = trial->seed;
    if (trial->in_debugger) {
        body(trial);
        return true;
    }
    signal(SIGCHLD, SIG_DFL); /* if our parent ignored it, there would be no status to wait for */

    pid_t child = cli_fork_dependent();

    if (child == 0) {
        body(trial);
        fflush(NULL);
        _exit(EXIT_KEPT);
    }
    if (child < 0)
        snprintf(failure, size, "cannot start a process: %s", strerror(errno));
    else if (!await_child(trial, child, &status))
        snprintf(failure, size, "it hung: a call did not return within the time-out");
    else if (WIFSIGNALED(status))
        snprintf(failure, size, "it crashed: %s", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != EXIT_KEPT && !*failure)
        snprintf(failure, size, "it crashed or ended the process, with status %d",
                 WEXITSTATUS(status));
    return !*failure;
}
