/* weft stat: the counters of a running process, or of a job. */
#include "stat.h"
#include "clock.h"
#include "commands.h"
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <weft/config.h>

#define SHORTEST_INTERVAL_NS 1000000u

static const char help[] =
    "Usage: weft stat [--json | --prometheus] [--interval TIME] [--count N] PID\n"
    "       weft stat [--json | --prometheus] DIR\n\n"
    "Shows the counters of each endpoint in a running process of the same user, and what\n"
    "is pending there. Or sums up a job, running or ended, from the directory that\n"
    "WEFT_STATS or `weft run --stats` named.\n\n"
    "  --json           One line of JSON for each endpoint\n"
    "  --prometheus     Prometheus text, with the series of each process\n"
    "  --interval TIME  Refresh this often, with rates, until the process ends\n"
    "  --count N        Stop after N reports; the interval is 1s unless given\n\n"
    "Example:\n"
    "  weft stat --interval 1s \"$(pgrep -n my_solver)\"\n";

struct request {
    unsigned long pid, count; /* a count of 0 has no end */
    uint64_t interval_ns;
    bool json, prometheus;
};

static const struct weft_stats *find_endpoint(const struct sample *sample, const char *name)
{
    for (size_t i = 0; i < sample->count; i++)
        if (strcmp(sample->endpoints[i].endpoint, name) == 0)
            return &sample->endpoints[i];
    return NULL;
}

static void print_series(const struct sample *sample)
{
    json_t *endpoints = json_array();

    for (size_t i = 0; i < sample->count; i++)
        json_array_append_new(endpoints, counters_as_json(&sample->endpoints[i]));
    prometheus_print(endpoints);
    json_decref(endpoints);
}

static void print_sample(const struct request *request, const struct sample *now,
                         const struct sample *before)
{
    bool redraw = request->count != 1 && !request->json && isatty(STDOUT_FILENO);

    if (redraw)
        fputs("\033[H\033[J", stdout);
    for (size_t i = 0; i < now->count; i++) {
        const struct weft_stats *stats = &now->endpoints[i];

        if (request->json) {
            weft_stats_print_sized(stats, sizeof(*stats), stdout);
            continue;
        }
        printf("%sProcess %lu, endpoint ", i || (before->count && !redraw) ? "\n" : "",
               request->pid);
        cli_plain_string(stdout, stats->endpoint);
        if (stats->size && stats->rank >= 0)
            printf(", rank %d", stats->rank);
        puts("\n");
        endpoint_print(stats, now->seconds, find_endpoint(before, stats->endpoint),
                       before->seconds);
    }
}

static int explain_failure(unsigned long pid, int error)
{
    if (error == ENOENT)
        return cli_error("there is no process %lu", pid);
    if (error)
        return cli_error("cannot read process %lu: %s%s", pid, strerror(error),
                         error == EACCES ? "; run this as the user who owns it" : "");
    return cli_error("process %lu has no open Weft endpoint", pid);
}

static int watch(const struct request *request)
{
    const struct timespec pause = {request->interval_ns / SECOND, request->interval_ns % SECOND};
    struct sample before = {0}, now;
    int status = EXIT_OK;

    for (unsigned long reports = 1;; reports++) {
        int error = sample_take(request->pid, &now);
        bool gone = error || !now.count;

        if (!gone && request->prometheus)
            print_series(&now);
        else if (!gone)
            print_sample(request, &now, &before);
        else if (reports == 1)
            status = explain_failure(request->pid, error);
        free(before.endpoints);
        before = now;
        if (gone || reports == request->count || fflush(stdout) != 0)
            break;
        nanosleep(&pause, NULL);
    }
    free(before.endpoints);
    return status;
}

static void print_lines(const json_t *endpoints)
{
    const json_t *endpoint;
    size_t i;

    json_array_foreach (endpoints, i, endpoint) {
        json_dumpf(endpoint, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    }
}

static int show_job(const struct request *request, const char *directory)
{
    json_t *endpoints = json_array();
    int status = counters_load(directory, NULL, endpoints);

    if (!json_array_size(endpoints))
        status = status ? status : cli_error("%s has no counters of Weft", directory);
    else if (request->json)
        print_lines(endpoints);
    else if (request->prometheus)
        prometheus_print(endpoints);
    else
        summary_print(endpoints);
    json_decref(endpoints);
    return status;
}

static bool parse_positive(const char *text, unsigned long *number)
{
    char *end;

    *number = strtoul(text, &end, 10);
    return !*end && *number && *number <= INT_MAX;
}

int stat_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},           {"prometheus", no_argument, NULL, 'p'},
        {"interval", required_argument, NULL, 'i'}, {"count", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},           {0},
    };
    struct request request = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'j') {
            request.json = true;
        } else if (option == 'p') {
            request.prometheus = true;
        } else if (option == 'i') {
            if (weft_parse_time(optarg, &request.interval_ns) != WEFT_OK ||
                request.interval_ns < SHORTEST_INTERVAL_NS)
                return cli_usage_error("--interval takes a time from 1ms, such as 2s");
        } else if (option == 'c') {
            if (!parse_positive(optarg, &request.count))
                return cli_usage_error("--count takes a number from 1, not \"%s\"", optarg);
        } else {
            return cli_other_option(option, argv, help);
        }
    }
    if (request.json && request.prometheus)
        return cli_usage_error("choose one of --json and --prometheus");
    if (optind != argc - 1)
        return cli_usage_error("expected one process id or directory");
    if (!parse_positive(argv[optind], &request.pid)) {
        if (access(argv[optind], F_OK) != 0)
            return cli_usage_error("\"%s\" is neither a process id nor a directory", argv[optind]);
        if (request.interval_ns || request.count)
            return cli_usage_error("--interval and --count are for a process");
        return show_job(&request, argv[optind]);
    }
    if (!request.interval_ns) {
        request.interval_ns = SECOND;
        request.count += !request.count;
    }
    return watch(&request);
}
