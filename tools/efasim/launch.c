/* `weft efasim`: runs a command on the software EFA device. */
#include "launch.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"

enum {
    EXIT_USAGE = 2,
    /* As a shell reports them. */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

struct invocation {
    struct settings settings;
    const char *log_path;
    char changes[1024];
    bool shapes_device, wants_help;
    char **command;
};

static void print_help(void)
{
    puts("Usage: weft efasim [--device KEY=VALUE]... [--log FILE] -- COMMAND [ARGUMENT]...\n"
         "       weft efasim --change KEY=VALUE...\n"
         "\n"
         "Runs COMMAND on a software EFA device. A call inside another joins the same fabric as\n"
         "a new host, with a device of its own.\n"
         "\n"
         "  --device KEY=VALUE  shape the device; repeat it, or separate the pairs by commas\n"
         "  --log FILE          write a line for each request on the fabric\n"
         "  --change KEY=VALUE  from inside COMMAND: change a key marked * on this host\n"
         "\n"
         "Keys, with their defaults:");
    settings_print_help(stdout);
    puts("\n"
         "Example:\n"
         "  weft efasim --device reorder=yes --device rnr_percent=10 -- \\\n"
         "      weft perf --set weft.hardware=hw_efa --verify");
}

/* Checks the change now, so that a bad one among several changes nothing. */
static bool add_change(struct invocation *invocation, const char *change)
{
    const size_t used = strlen(invocation->changes), room = sizeof(invocation->changes) - used;
    struct settings scratch = invocation->settings;
    struct complaint why;

    if (!settings_apply(&scratch, change, true, &why))
        return report("%s", why.text);
    return (size_t)snprintf(invocation->changes + used, room, "%s,", change) < room ||
           report("too many changes at once");
}

static bool take_option(struct invocation *invocation, int option, const char *word)
{
    struct complaint why;

    switch (option) {
    case 'd':
        invocation->shapes_device = true;
        return settings_apply(&invocation->settings, optarg, false, &why) || report("%s", why.text);
    case 'c':
        return add_change(invocation, optarg);
    case 'l':
        invocation->log_path = optarg;
        return true;
    case 'h':
        invocation->wants_help = true;
        return true;
    case ':':
        return report("%s needs a value", word);
    default:
        return report("unknown option %s", word);
    }
}

static bool parse(int argc, char **argv, struct invocation *invocation)
{
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},
        {"change", required_argument, NULL, 'c'},
        {"log", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct complaint why;
    int option;

    if (!settings_init(&invocation->settings, &why))
        return report(ENV_KEYS ": %s", why.text);
    optind = 0;
    for (int at = 1; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1; at = optind)
        if (!take_option(invocation, option, argv[at]))
            return false;
    invocation->command = optind < argc ? argv + optind : NULL;

    if (invocation->wants_help)
        return true;
    if (!invocation->changes[0])
        return invocation->command || report("no command to run");
    return !(invocation->command || invocation->shapes_device || invocation->log_path) ||
           report("--change takes no command and no other option");
}

static int change_host(const char *changes)
{
    struct host host;
    struct complaint why;

    if (!host_find(&host))
        return EXIT_FAILURE;
    if (fabric_change_device(host.fabric, host.device, changes, &why))
        return EXIT_SUCCESS;
    report("%s", why.text);
    return EXIT_USAGE;
}

static _Noreturn void become(char **command, pid_t launcher, const sigset_t *mask)
{
    /* A killed launcher takes its host down with it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);

    int error = errno;
    report("cannot run %s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int supervise(pid_t child, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int status, number = sigwaitinfo(signals, &info);

        /* What the terminal sends has reached the command already. */
        if (number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL)
            kill(child, number);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return WIFEXITED(status) ? WEXITSTATUS(status)
                                         : EXIT_SIGNAL_BASE + WTERMSIG(status);
    }
}

static int run(const struct invocation *invocation)
{
    static const int taken[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    const pid_t launcher = getpid();
    sigset_t signals, saved;
    struct host host;
    int status = EXIT_FAILURE;

    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof(taken) / sizeof(taken[0]); i++)
        sigaddset(&signals, taken[i]);
    sigprocmask(SIG_BLOCK, &signals, &saved);
    signal(SIGCHLD, SIG_DFL);
    if (!host_open(&host, &invocation->settings, invocation->log_path))
        return EXIT_FAILURE;

    /* Under Yama, processes reach one another only while they descend from this one. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child == 0)
        become(invocation->command, launcher, &saved);
    if (child > 0)
        status = supervise(child, &signals);
    else
        report("cannot start a process: %s", strerror(errno));
    host_close(&host);
    return status;
}

int efasim_command(int argc, char **argv)
{
    struct invocation invocation = {0};

    if (!parse(argc, argv, &invocation)) {
        fputs("`weft efasim --help` lists the options and keys.\n", stderr);
        return EXIT_USAGE;
    }
    if (invocation.wants_help) {
        print_help();
        return EXIT_SUCCESS;
    }
    return invocation.command ? run(&invocation) : change_host(invocation.changes);
}
