/* Whether an item costs the same at ten times the load. See --help. */
#include "growth.h"
#include <fnmatch.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define OPEN_MPI_IGNORE 0x100000000u
#define MPICH_IGNORE 0xc0000000000000u
#define PATIENCE_S 120
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// clang-format off
#define ORDERS(name, ...)                                                                          \
    {name "-receives-first", receives_first, 2000, {__VA_ARGS__}},                                 \
    {name "-messages-first", messages_first, 2000, {__VA_ARGS__}},                                 \
    {name "-probe", probes, 2000, {__VA_ARGS__}}
#define MATCHING(mpi, ignore)                                                                      \
    ORDERS(mpi "-exact", ignore, false, false),                                                    \
    ORDERS(mpi "-any-source", ignore, true, false),                                                \
    ORDERS(mpi "-any-tag", ignore, false, true),                                                   \
    {mpi "-beside-backlog", beside_backlog, 2000, {ignore, false, true}}
// clang-format on

static const struct row {
    const char *name;
    row_fn *run;
    size_t load;
    struct matching matching;
} rows[] = {
    MATCHING("openmpi", OPEN_MPI_IGNORE), MATCHING("mpich", MPICH_IGNORE),
    {"flush", flushes, 2000, {0}},        {"cancel", cancels, 2000, {0}},
    {"claim", claims, 2000, {0}},         {"remove", removals, 100, {0}},
    {"death", deaths, 100, {0}},          {"idle-progress", idle_progress, 100, {0}},
    {"wake", wake_ups, 100, {0}},         {"idle-cq-read", idle_queue_reads, 100, {0}},
};

static void print_usage(void)
{
    puts("Usage: bench/growth [--load N] [--rounds N] [ROW]...\n\n"
         "Prints the CPU time for one item at a load and at ten times that, on hw_shm, as the\n"
         "least of 3 rounds. A ROW may have wildcards, as in 'mpich-*-probe'. WEFT_SET, if set, "
         "must\n"
         "name the hardware. The rows, with their loads:\n");
    for (size_t i = 0; i < COUNT(rows); i++)
        printf("  %-36s %zu\n", rows[i].name, rows[i].load);
}

/* Returns 0 if a round fails. */
static double least_ns(const struct row *row, size_t load, size_t rounds)
{
    double *result = map_memory(sizeof(*result), MAP_SHARED), least = 0;

    while (rounds--) {
        pid_t child = start_child();
        int status;

        if (child == 0) {
            alarm(PATIENCE_S);
            *result = row->run(load, &row->matching);
            _exit(0);
        }
        if (waitpid(child, &status, 0) < 0 || status != 0)
            return 0;
        if (least == 0 || *result < least)
            least = *result;
    }
    return least;
}

static bool print_row(const struct row *row, size_t load, size_t rounds)
{
    double few = least_ns(row, load, rounds), many = few ? least_ns(row, 10 * load, rounds) : 0;

    if (many)
        printf("| %-34s | %6zu | %10.3f | %15.3f | %6.2f |\n", row->name, load, few / 1e3,
               many / 1e3, many / few);
    else
        warnx("%s failed, or took over %d s", row->name, PATIENCE_S);
    fflush(stdout);
    return many != 0;
}

static void select_rows(const char *pattern, bool selected[COUNT(rows)])
{
    bool any = false;

    for (size_t i = 0; i < COUNT(rows); i++)
        if (fnmatch(pattern, rows[i].name, 0) == 0)
            any = selected[i] = true;
    if (!any)
        errx(2, "there is no row \"%s\"; try --help", pattern);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"load", required_argument, NULL, 'l'},
                                            {"rounds", required_argument, NULL, 'r'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool selected[COUNT(rows)] = {0}, good = true;
    size_t load = 0, rounds = 3;
    struct rlimit files;
    char provider[PATH_MAX];

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'l') {
            load = parse_count(optarg, 25000);
        } else if (option == 'r') {
            rounds = parse_count(optarg, 100);
        } else {
            print_usage();
            return option == 'h' ? 0 : 2;
        }
    }
    if (optind == argc)
        select_rows("*", selected);
    while (optind < argc)
        select_rows(argv[optind++], selected);

    /* One process stands in for all of an endpoint's peers. */
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    setenv("WEFT_SET", "weft.hardware=hw_shm", 0);
    snprintf(provider, sizeof(provider), "%s/../provider/.libs", dirname(argv[0]));
    setenv("FI_PROVIDER_PATH", provider, 0);
    setenv("FI_PROVIDER", "weft", 1);

    printf("| %-34s |   Load | us an item | At ten times it |  Ratio |\n", "Row");
    printf("| %-34s |   ---: |       ---: |            ---: |   ---: |\n", "---");
    fflush(stdout);
    for (size_t i = 0; i < COUNT(rows); i++)
        if (selected[i])
            good &= print_row(&rows[i], load ? load : rows[i].load, rounds);
    return !good;
}
