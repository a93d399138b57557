/* weft stat: reads a running process's counters from its memory files, without its help. */
#include "commands.h"
#include "table.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>
#include <weft/config.h>
#include <weft/stats.h>

#define SECOND 1000000000u
#define SHORTEST_INTERVAL_NS 1000000u

static const char help[] =
    "Usage: weft stat [--json] [--interval TIME] [--count N] PID\n\n"
    "Shows the counters of each endpoint in a running process of the same user.\n\n"
    "  --json           One line of JSON for each endpoint\n"
    "  --interval TIME  Refresh this often, with rates, until the process ends\n"
    "  --count N        Stop after N reports; the interval is 1s unless given\n\n"
    "Example:\n"
    "  weft stat --interval 1s \"$(pgrep -n my_solver)\"\n";

struct request {
    unsigned long pid, count; /* a count of 0 has no end */
    uint64_t interval_ns;
    bool json;
};

/* All of a process's endpoints at one moment. */
struct sample {
    struct weft_stats *endpoints;
    size_t count;
    double seconds;
};

/* The process is free to write anything there. */
static void make_safe(struct weft_stats *stats)
{
    stats->endpoint[sizeof(stats->endpoint) - 1] = '\0';
    stats->hardware_count = MIN(stats->hardware_count, WEFT_MAX_HARDWARE);
    stats->route_count = MIN(stats->route_count, WEFT_MAX_ROUTES);
    stats->fallback_count = MIN(stats->fallback_count, WEFT_MAX_FALLBACK_KINDS);
    for (unsigned i = 0; i < WEFT_MAX_HARDWARE; i++)
        stats->hardware[i].name[WEFT_MAX_NAME - 1] = '\0';
    for (unsigned i = 0; i < WEFT_MAX_ROUTES; i++)
        stats->routes[i].name[WEFT_MAX_NAME - 1] = '\0';
}

/* Returns 0, also for a descriptor that is something else or has closed meanwhile, or an errno. */
static int read_descriptor(int directory, const char *name, struct sample *sample)
{
    char target[64] = "";
    struct weft_stats stats;

    if (readlinkat(directory, name, target, sizeof(target) - 1) < 0)
        return errno == EACCES ? errno : 0;
    if (strcmp(target, "/memfd:" WEFT_STATS_FILE " (deleted)") != 0)
        return 0;

    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;

    bool whole = pread(fd, &stats, sizeof(stats), 0) == sizeof(stats);
    close(fd);
    if (!whole || stats.magic != WEFT_STATS_MAGIC)
        return 0;

    struct weft_stats *grown = reallocarray(sample->endpoints, sample->count + 1, sizeof(stats));
    if (!grown)
        return ENOMEM;
    make_safe(&stats);
    grown[sample->count++] = stats;
    sample->endpoints = grown;
    return 0;
}

static int take_sample(unsigned long pid, struct sample *sample)
{
    char path[48];
    struct timespec now;
    int error = 0;

    clock_gettime(CLOCK_MONOTONIC, &now);
    *sample = (struct sample){.seconds = (double)now.tv_sec + (double)now.tv_nsec / SECOND};
    snprintf(path, sizeof(path), "/proc/%lu/fd", pid);

    DIR *descriptors = opendir(path);
    if (!descriptors)
        return errno;
    for (const struct dirent *entry; !error && (entry = readdir(descriptors));)
        error = read_descriptor(dirfd(descriptors), entry->d_name, sample);
    closedir(descriptors);
    return error;
}

/* `before` is the same endpoint `seconds` ago, or NULL. */
static void print_routes(const struct weft_stats *stats, const struct weft_stats *before,
                         double seconds)
{
    struct table table = {"lrrrr", 2};

    for (unsigned i = 0; i < stats->route_count; i++) {
        const struct weft_route_stats *route = &stats->routes[i];
        char rates[80] = "";

        if (!route->operations)
            continue;
        if (!table.rows)
            table_row(&table, "ROUTE\tOPERATIONS\tBYTES%s",
                      before ? "\tOPERATIONS/S\tBYTES/S" : "");
        if (before)
            snprintf(rates, sizeof(rates), "\t%.0f\t%s",
                     (double)(route->operations - before->routes[i].operations) / seconds,
                     cli_rounded_size(
                         MIN((double)(route->bytes - before->routes[i].bytes) / seconds, 1e18))
                         .text);
        table_row(&table, "%s\t%" PRIu64 "\t%s%s", route->name, route->operations,
                  cli_rounded_size(route->bytes).text, rates);
    }
    if (!table.rows)
        table_row(&table, "No operation that it started has ended yet.");
    table_print(&table);
}

static const char *route_name(const struct weft_stats *stats, unsigned index)
{
    return index < stats->route_count ? stats->routes[index].name : "none";
}

static void print_fallbacks(const struct weft_stats *stats)
{
    struct table table = {"lllr", 2};

    if (!stats->fallback_count)
        return;
    putchar('\n');
    table_row(&table, "FALLBACK FROM\tTO\tREASON\tCOUNT");
    for (unsigned i = 0; i < stats->fallback_count; i++) {
        const struct weft_fallback_stats *fallback = &stats->fallbacks[i];

        table_row(&table, "%s\t%s\t%s\t%" PRIu64, route_name(stats, fallback->from),
                  route_name(stats, fallback->to), weft_status_name(fallback->reason),
                  fallback->count);
    }
    table_print(&table);
}

static void print_hardware(const struct weft_stats *stats)
{
    struct table table = {"lrr", 2};

    putchar('\n');
    table_row(&table, "HARDWARE\tPEERS\tPASSED OVER");
    for (unsigned i = 0; i < stats->hardware_count; i++)
        table_row(&table, "%s\t%" PRIu64 "\t%" PRIu64, stats->hardware[i].name,
                  stats->hardware[i].peers, stats->hardware[i].passed_over);
    table_print(&table);
}

static void print_counters(const struct weft_stats *stats)
{
    /* Queue depths, then traffic, then trouble. */
    const struct counter {
        const char *name;
        uint64_t value;
    } rows[][3] = {
        {{"peers", stats->peers},
         {"messages received", stats->messages_received},
         {"retries", stats->retries}},
        {{"operations in flight", stats->operations},
         {"bytes received", stats->bytes_received},
         {"dropped packets", stats->dropped_packets}},
        {{"posted receives", stats->posted_receives},
         {"unexpected messages", stats->unexpected_messages},
         {"rejected requests", stats->rejected_requests}},
        {{"waiting messages", stats->waiting_messages},
         {"announced messages", stats->announced_messages},
         {"failed operations", stats->failed_operations}},
        {{"waiting bytes", stats->waiting_bytes},
         {"reconfigurations", stats->reconfigurations},
         {"failed peers", stats->failed_peers}},
    };
    struct table table = {"lrlrlr", 2};

    putchar('\n');
    for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
        table_row(&table, "%s\t%" PRIu64 "\t  %s\t%" PRIu64 "\t  %s\t%" PRIu64, rows[i][0].name,
                  rows[i][0].value, rows[i][1].name, rows[i][1].value, rows[i][2].name,
                  rows[i][2].value);
    table_print(&table);
}

static const struct weft_stats *find_endpoint(const struct sample *sample, const char *name)
{
    for (size_t i = 0; i < sample->count; i++)
        if (strcmp(sample->endpoints[i].endpoint, name) == 0)
            return &sample->endpoints[i];
    return NULL;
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
            weft_stats_print(stats, stdout);
            continue;
        }
        printf("%sProcess %lu, endpoint ", i || (before->count && !redraw) ? "\n" : "",
               request->pid);
        cli_plain_string(stdout, stats->endpoint);
        puts("\n");
        print_routes(stats, find_endpoint(before, stats->endpoint), now->seconds - before->seconds);
        print_fallbacks(stats);
        print_hardware(stats);
        print_counters(stats);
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
        int error = take_sample(request->pid, &now);
        bool gone = error || !now.count;

        if (!gone)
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

static bool parse_positive(const char *text, unsigned long *number)
{
    char *end;

    *number = strtoul(text, &end, 10);
    return !*end && *number && *number <= INT_MAX;
}

int stat_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"interval", required_argument, NULL, 'i'},
        {"count", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {0};

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'j') {
            request.json = true;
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
    if (optind != argc - 1 || !parse_positive(argv[optind], &request.pid))
        return cli_usage_error("expected one process id");
    if (!request.interval_ns) {
        request.interval_ns = SECOND;
        request.count += !request.count;
    }
    return watch(&request);
}
