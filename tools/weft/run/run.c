/* weft run: runs a job on Weft, and says what happened. */
#include "child.h"
#include "commands.h"
#include "stat/stat.h"
#include "variables.h"
#include <errno.h>
#include <ftw.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: weft run [--stats DIR] [--all-traffic] [--dry-run] -- COMMAND...\n\n"
    "Runs a line of Open MPI, MPICH, Intel MPI or Slurm, a script or a plain program on\n"
    "Weft. Then sums up what Weft carried, on standard error. --config and --set reach\n"
    "every rank.\n\n"
    "  --stats DIR    Keep the counters there. All hosts should share it. The default is\n"
    "                 WEFT_STATS, or else a temporary directory within the working one\n"
    "  --all-traffic  Also take over what the MPI would carry itself within a host\n"
    "  --dry-run      Only print the settings, as lines for a shell\n\n"
    "The exit status is the job's, or 1 if it succeeded without opening a Weft endpoint.\n\n"
    "Example:\n"
    "  weft run -- mpirun -n 64 ./app\n";

static int make_directory(const char *directory)
{
    char path[PATH_MAX];

    /* Whatever goes wrong here shows in the last step. */
    snprintf(path, sizeof(path), "%s/", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    if (access(path, R_OK | W_OK | X_OK) != 0)
        return cli_error("cannot keep counters in %s: %s", directory, strerror(errno));
    return EXIT_OK;
}

/* The working directory is the likeliest to be shared by all hosts. */
static int make_temporary(char directory[PATH_MAX])
{
    const char *places[] = {".", getenv("TMPDIR"), "/tmp"};

    for (size_t i = 0; i < COUNT(places); i++)
        if (places[i] && snprintf(directory, PATH_MAX, "%s/.weft-run-XXXXXX", places[i]) > 0 &&
            mkdtemp(directory))
            return EXIT_OK;
    return cli_error("cannot make a directory for counters: %s; name one with --stats",
                     strerror(errno));
}

static int remove_one(const char *path, const struct stat *file, int type, struct FTW *position)
{
    remove(path);
    return 0;
}

static int explain_bypass(void)
{
    if (!provider_is_installed())
        return cli_error("the job opened no Weft endpoint. No MPI can: this Weft was built without "
                         "libfabric");
    return cli_error(
        "the job succeeded, but opened no Weft endpoint. Its MPI may lack libfabric, or "
        "its own options may choose another transport.\nIf every rank ran on another "
        "host, give --stats a directory that this one shares.");
}

/* Returns how many endpoints the job opened. */
static size_t report(const struct job *job, const json_t *earlier_files)
{
    json_t *endpoints = json_array();

    /* Standard output is the job's alone. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    counters_load(job->stats, earlier_files, endpoints);

    size_t count = json_array_size(endpoints);
    if (count && !summary_print(endpoints) && !job->all_traffic)
        puts("MPICH and Intel MPI keep a host's own traffic to themselves, unless --all-traffic.");
    fflush(stdout);
    clearerr(stdout);
    json_decref(endpoints);
    return count;
}

static int run(const struct job *job, int *wait_status)
{
    json_t *earlier_files = counters_list(job->stats);
    int status = variables_set(job);

    if (status == EXIT_OK && !child_run(job->command, wait_status))
        status = EXIT_FAILED;
    if (status == EXIT_OK && !report(job, earlier_files) && *wait_status == 0)
        status = explain_bypass();
    json_decref(earlier_files);
    return status;
}

static int run_in_directory(struct job job)
{
    char temporary[PATH_MAX];
    int status = job.stats ? make_directory(job.stats) : make_temporary(temporary);
    int wait_status = 0;

    if (status != EXIT_OK)
        return status;
    if (!job.stats)
        job.stats = temporary;
    status = run(&job, &wait_status);
    if (job.stats == temporary)
        nftw(temporary, remove_one, 1, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return status == EXIT_OK ? child_imitate(wait_status) : status;
}

int run_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"stats", required_argument, NULL, 's'},
        {"all-traffic", no_argument, NULL, 'a'},
        {"dry-run", no_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *inherited = getenv("WEFT_STATS");
    struct job job = {cli, .stats = inherited && *inherited ? inherited : NULL};

    for (int option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;) {
        if (option == 's' && !*optarg)
            return cli_usage_error("--stats needs a value");
        if (option == 's')
            job.stats = optarg;
        else if (option == 'a')
            job.all_traffic = true;
        else if (option == 'd')
            job.dry_run = true;
        else
            return cli_other_option(option, argv, help);
    }
    job.command = argv + optind;
    /* Without it, the job's own --config or --set would have been taken for ours. */
    if (*job.command ? strcmp(argv[optind - 1], "--") != 0 : !job.dry_run)
        return cli_usage_error("expected \"--\" and then the command");

    int status = cli_check_configuration(cli);
    if (status != EXIT_OK)
        return status;
    if (job.all_traffic)
        cli_error("warning: under MPICH, --all-traffic sets MPIR_CVAR_NOLOCAL=1, with which "
                  "MPI_Dist_graph_create can build wrong graphs");
    return job.dry_run ? variables_set(&job) : run_in_directory(job);
}
