/* The command: which promises there are, and what is said about them. */
#include "conform.h"
#include "commands.h"
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <weft/config.h>

static const char help[] =
    "Usage: weft conform MODULE [OPTION]...\n\n"
    "Tries the promises that every module makes, and stops at the first that is broken.\n"
    "MODULE is an installed module's name, or the path of a module or of its directory.\n"
    "A protocol runs on the simulator, and hardware under every route that it can carry.\n\n"
    "  --promise NAME  Try only this promise\n"
    "  --route NAME    Try only this route\n"
    "  --seed N        Try only this seed\n"
    "  --seeds N       Try N seeds, and ten times as many for faults and garbage (default 2)\n"
    "  --timeout TIME  How long a step may take (default 10s)\n"
    "  --debug         Stay in this process, show the log, and trap on a failure, for a "
    "debugger\n\n"
    "Example:\n"
    "  weft conform ./proto_lab.so --set proto_lab.window=4K\n";

enum scope {
    MESSAGES = 1 << 0,
    ONE_SIDED = 1 << 1,
    ANY_KIND = MESSAGES | ONE_SIDED,
    PROTOCOLS_ONLY = 1 << 2,
    REAL_HARDWARE_ONLY = 1 << 3,
    MANY_SEEDS = 1 << 4,
    SLOW = 1 << 5, /* so on hardware, each seed takes one route */
};

static const struct promise {
    const char *name;
    trial_fn *try;
    unsigned scope;
    const char *text;
} promises[] = {
    {"sizes", try_sizes, ANY_KIND, "Every length arrives intact, with its tag and data"},
    {"order", try_order, ANY_KIND, "Operations in flight together keep their order and bytes"},
    {"truncation", try_truncation, MESSAGES, "A short receive gets the prefix and one error"},
    {"delivery", try_delivery, MESSAGES, "WEFT_DELIVERY completes only once the bytes are there"},
    {"cancel", try_cancel, MESSAGES, "A cancelled receive leaves its message for the next"},
    {"refusal", try_refusal, ONE_SIDED, "A bad key is an error and changes no memory"},
    {"pressure", try_pressure, ANY_KIND, "A stalled or full receiver loses nothing"},
    {"fallback", try_fallback, ANY_KIND, "Without a registration or the module, nothing hangs"},
    {"close", try_close, ANY_KIND | SLOW, "Closing ends each operation once and frees its buffer"},
    {"faults", try_faults, ANY_KIND | PROTOCOLS_ONLY | MANY_SEEDS,
     "It survives reordering, bounces, full queues and a lost peer"},
    {"garbage", try_garbage, ANY_KIND | PROTOCOLS_ONLY | MANY_SEEDS,
     "A corrupt packet does no harm to the process"},
    {"processes", try_processes, MESSAGES | REAL_HARDWARE_ONLY | SLOW,
     "It wakes a sleeping process, and notices a dead one"},
    {"leaks", try_leaks, ANY_KIND | SLOW, "Memory and descriptors are given back"},
};

struct request {
    const struct cli *cli;
    const char *module;
    const char *promise, *route; /* NULL: all */
    uint64_t seed, seeds;        /* seed 0: all */
    struct trial trial;
    char module_path[2 * PATH_MAX];
    const char *settings[MAX_USER_SETTINGS + 2];
};

/* ---- Trying ---- */

static bool applies(const struct request *request, const struct promise *promise,
                    const struct route *route)
{
    const struct subject *subject = request->trial.subject;

    if (promise->scope & PROTOCOLS_ONLY && subject->is_hardware)
        return false;
    if (promise->scope & REAL_HARDWARE_ONLY && (!subject->is_hardware || subject->simulated))
        return false;
    return promise->scope & (route->kind == WEFT_SEND ? MESSAGES : ONE_SIDED) &&
           (!request->promise || strcmp(request->promise, promise->name) == 0) &&
           (!request->route || strcmp(request->route, route->name) == 0);
}

static int report_failure(const struct request *request, const char *promise)
{
    const struct trial *trial = &request->trial;
    const struct report *report = trial->report;

    if (report->misconfigured) {
        cli_error("%s", report->failure);
        return EXIT_USAGE;
    }
    if (!trial->route)
        return cli_error("%s broke the promise \"%s\": %s", report->subject.name, promise,
                         report->failure);
    cli_error("%s broke the promise \"%s\" with seed %" PRIu64 ", on route %s.\nWhile %s: %s",
              report->subject.name, promise, trial->seed, trial->route->name, report->doing,
              report->failure);
    fputs("To see it again:\n  weft", stderr);
    for (const char *const *word = request->cli->words; *word; word++)
        fprintf(stderr, **word == '-' ? " %s" : " '%s'", *word);
    fprintf(stderr, " conform %s --promise %s --route %s --seed %" PRIu64 "\n", request->module,
            promise, trial->route->name, trial->seed);
    return EXIT_FAILED;
}

/* Adds to *trials. Returns whether the promise was kept. */
static bool try_promise(struct request *request, const struct promise *promise, unsigned *trials)
{
    struct trial *trial = &request->trial;
    const struct subject *subject = trial->subject;
    const struct route *routes[WEFT_MAX_ROUTES];
    const bool one_route = promise->scope & SLOW && subject->is_hardware;
    uint64_t seeds = request->seed ? 1 : request->seeds * (promise->scope & MANY_SEEDS ? 10 : 1);
    unsigned count = 0;

    for (unsigned i = 0; i < subject->route_count; i++)
        if (applies(request, promise, &subject->routes[i]))
            routes[count++] = &subject->routes[i];
    if (count == 0)
        return true;
    for (trial->seed = request->seed ? request->seed : 1; seeds--; trial->seed++)
        for (unsigned i = 0; i < (one_route ? 1 : count); i++, ++*trials) {
            trial->route = routes[one_route ? (trial->seed + 1) % count : i];
            if (!run_isolated(trial, promise->try)) {
                printf("  BROKEN  %-11s %s\n", promise->name, promise->text);
                return false;
            }
        }
    printf("  kept    %-11s %s\n", promise->name, promise->text);
    fflush(stdout);
    return true;
}

static int try_all(struct request *request)
{
    const struct subject *subject = request->trial.subject;
    unsigned trials = 0;

    if (!run_isolated(&request->trial, describe_subject))
        return report_failure(request, "loads");
    printf("%s (%s), on", subject->name, subject->path);
    for (unsigned i = 0; i < subject->route_count; i++)
        printf("%s %s",
               i                          ? ","
               : subject->route_count > 1 ? " routes"
                                          : " route",
               subject->routes[i].name);
    putchar('\n');
    for (const struct promise *promise = promises; promise < promises + COUNT(promises); promise++)
        if (!try_promise(request, promise, &trials))
            return report_failure(request, promise->name);
    if (trials == 0)
        return cli_usage_error("%s has no such promise or route", subject->name);
    printf("%s kept every promise that was tried, in %u trial%s.\n", subject->name, trials,
           trials > 1 ? "s" : "");
    return EXIT_OK;
}

/* ---- The module's name and directory ---- */

static bool cut_suffix(char *name)
{
    char *dot = strrchr(name, '.');

    if (!dot || strcmp(dot, ".so") != 0)
        return false;
    *dot = '\0';
    return true;
}

/* Puts `directory` before the configured ones. */
static void search_first(struct request *request, const char *directory)
{
    static const char key[] = "weft.module_path=";
    const char **setting = request->settings, *rest = "";
    struct weft_config *config = NULL;

    while (*setting && strncasecmp(*setting, key, sizeof(key) - 1) != 0)
        setting++;
    if (*setting)
        rest = *setting + sizeof(key) - 1;
    else if (weft_config_open(&(struct weft_context_attr){.size = sizeof(request->cli->attr),
                                                          request->cli->attr.config_file},
                              &config) == WEFT_OK)
        rest = weft_config_find(config, "weft.module_path")->text;
    snprintf(request->module_path, sizeof(request->module_path), "%s%s:%s", key, directory, rest);
    *setting = request->module_path;
    if (config)
        weft_config_close(config);
}

static int locate(struct request *request, struct subject *subject)
{
    char path[PATH_MAX], given[PATH_MAX], file[2 * PATH_MAX + 8];
    struct stat info;

    snprintf(given, sizeof(given), "%s", request->module);
    if (!cut_suffix(given) && !strchr(given, '/')) {
        snprintf(file, sizeof(file), "%s/%s.so", given, given);
        if (stat(file, &info) != 0) {
            snprintf(subject->name, sizeof(subject->name), "%.*s", WEFT_MAX_NAME - 1, given);
            return EXIT_OK;
        }
    }
    if (!realpath(request->module, path) || stat(path, &info) != 0)
        return cli_usage_error("%s: %s", request->module, strerror(errno));

    char *name = strrchr(path, '/') + 1;

    if (!S_ISDIR(info.st_mode) && !cut_suffix(name))
        return cli_usage_error("%s is no module: its name does not end in .so", request->module);
    snprintf(subject->name, sizeof(subject->name), "%.*s", WEFT_MAX_NAME - 1, name);
    if (!S_ISDIR(info.st_mode))
        name[-1] = '\0';
    snprintf(file, sizeof(file), "%s/%s.so", path, subject->name);
    if (stat(file, &info) != 0)
        return cli_usage_error("%s: %s; is it built?", file, strerror(errno));
    /* A file that is no module at all is not listed, and loading it will say why. */
    snprintf(subject->path, sizeof(subject->path), "%.*s", PATH_MAX - 1, file);
    search_first(request, *path ? path : "/");
    return EXIT_OK;
}

static int conform(struct request *request)
{
    /* Both endpoints are on this host, so no trial needs to listen beyond it. */
    static const char *const defaults[] = {"hw_tcp.interface=lo", NULL};
    struct trial *trial = &request->trial;
    const char *const *settings = request->cli->attr.settings;

    for (size_t i = 0; settings[i]; i++) {
        if (i == MAX_USER_SETTINGS)
            return cli_usage_error("more than %d settings; put them in a file", MAX_USER_SETTINGS);
        request->settings[i] = settings[i];
    }
    trial->attr = request->cli->attr;
    trial->attr.settings = request->settings;
    trial->attr.defaults = defaults;
    trial->report = mmap(NULL, sizeof(*trial->report), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial->report == MAP_FAILED)
        return cli_error("out of memory");
    trial->subject = &trial->report->subject;

    int status = locate(request, &trial->report->subject);

    if (status == EXIT_OK)
        status = try_all(request);
    munmap(trial->report, sizeof(*trial->report));
    return status;
}

/* ---- Options ---- */

static int parse_count(const char *option, uint64_t *count)
{
    char *end;

    *count = strtoull(optarg, &end, 10);
    if (*end || *count < 1 || *count > UINT32_MAX)
        return cli_usage_error("%s takes a number from 1 to %" PRIu32 ", not \"%s\"", option,
                               UINT32_MAX, optarg);
    return EXIT_OK;
}

static int parse_timeout(uint64_t *ms)
{
    uint64_t ns;

    if (weft_parse_time(optarg, &ns) != WEFT_OK || ns < 1000000)
        return cli_usage_error("--timeout takes a time such as 30s, not \"%s\"", optarg);
    *ms = ns / 1000000 < INT_MAX ? ns / 1000000 : INT_MAX;
    return EXIT_OK;
}

static int take_option(struct request *request, int option, char **argv)
{
    switch (option) {
    case 'p':
        request->promise = optarg;
        return EXIT_OK;
    case 'r':
        request->route = optarg;
        return EXIT_OK;
    case 's':
        return parse_count("--seed", &request->seed);
    case 'n':
        return parse_count("--seeds", &request->seeds);
    case 't':
        return parse_timeout(&request->trial.patience_ms);
    case 'd':
        request->trial.in_debugger = true;
        request->trial.patience_ms = INT_MAX;
        return EXIT_OK;
    default:
        return cli_option_error(option, argv);
    }
}

int conform_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"promise", required_argument, NULL, 'p'}, {"route", required_argument, NULL, 'r'},
        {"seed", required_argument, NULL, 's'},    {"seeds", required_argument, NULL, 'n'},
        {"timeout", required_argument, NULL, 't'}, {"debug", no_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    struct request request = {.cli = cli, .seeds = 2, .trial.patience_ms = 10000};

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(help, stdout);
            return EXIT_OK;
        }
        if (take_option(&request, option, argv) != EXIT_OK)
            return EXIT_USAGE;
    }
    if (argc - optind != 1)
        return cli_usage_error("give one module, by name or by path");
    request.module = argv[optind];
    return conform(&request);
}
