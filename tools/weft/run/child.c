#include "child.h"
#include "cli.h"
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t awaited_signals(void)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < COUNT(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    return signals;
}

static _Noreturn void become(char **command, pid_t parent, const sigset_t *mask)
{
    /* SIGKILL cannot be passed on, so the job is asked to end once this program has gone. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(EXIT_FAILED);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);

    int error = errno;
    cli_error("cannot run %s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

/* The terminal has signalled the child too, and at a second ^C a launcher skips its clean-up. */
static bool is_from_keyboard(const siginfo_t *signal)
{
    return signal->si_code == SI_KERNEL &&
           (signal->si_signo == SIGINT || signal->si_signo == SIGQUIT);
}

bool child_run(char **command, int *wait_status)
{
    sigset_t awaited = awaited_signals(), original;
    pid_t parent = getpid();

    signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status */
    sigprocmask(SIG_BLOCK, &awaited, &original);

    pid_t child = fork();
    if (child < 0) {
        cli_error("cannot start a process: %s", strerror(errno));
        return false;
    }
    if (!child)
        become(command, parent, &original);
    while (waitpid(child, wait_status, WNOHANG) != child) {
        siginfo_t signal;

        if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD &&
            !is_from_keyboard(&signal))
            kill(child, signal.si_signo);
    }
    /* A reader of the summary that has gone must not change the status. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return true;
}

int child_imitate(int wait_status)
{
    sigset_t fatal;

    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    fflush(stdout);
    prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the job's */
    signal(WTERMSIG(wait_status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(wait_status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
}
