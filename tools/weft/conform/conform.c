/* The command: which promises there are, and what is said about them. */
#include "conform.h"
#include "commands.h"
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <weft/config.h>

#define MAX_SILENCE_MS 5000
#define USUAL_PAUSE_MS 200
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./="

static const char help[] =
    "Usage: weft conform MODULE [OPTION]...\n\n"
    "Tries the promises that every module makes, and stops at the first that is broken.\n"
    "MODULE is an installed module's name, or the path of a module or of its directory.\n"
    "A protocol runs on the simulator, and hardware under every route that it can carry.\n"
    "A filter runs on the simulator, under every route.\n\n"
    "  --promise NAME        Try only this promise\n"
    "  --route NAME          Try only this route\n"
    "  --seed N              Try only this seed\n"
    "  --seeds N             Try N seeds, and 10 times as many for faults and garbage (default 2)\n"
    "  --quick               Try one seed, and most promises on one route\n"
    "  --peer-set KEY=VALUE  A setting for the second endpoint alone, such as another device\n"
    "  --timeout TIME        How long a step may take (default 10s)\n"
    "  --pause TIME          How long an application makes no calls on hardware (default 200ms)\n"
    "  --debug               Stay in this process, show the log, and trap on a failure\n\n"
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
    HARDWARE_ONLY = 1 << 6,
    LOSSY_ONLY = 1 << 7,  /* a lossless link ends only with its peer */
    EVERY_ROUTE = 1 << 8, /* even with --quick */
    FILTERS_ONLY = 1 << 9,
    LOCAL_FILTERS_ONLY = 1 << 10,
    NO_ATOMICS = 1 << 11,
    RAILS_ONLY = 1 << 12,
};

static const struct promise {
    const char *name;
    trial_fn *try;
    unsigned scope;
    const char *text;
} promises[] = {
    {"sizes", try_sizes, ANY_KIND | EVERY_ROUTE,
     "Every length arrives intact, with its tag and data"},
    {"order", try_order, ANY_KIND, "Operations in flight together keep their order and bytes"},
    {"truncation", try_truncation, MESSAGES, "A short receive gets the prefix and one error"},
    {"delivery", try_delivery, MESSAGES, "WEFT_DELIVERY completes only once the bytes are there"},
    {"cancel", try_cancel, MESSAGES, "A cancelled receive leaves its message for the next"},
    {"refusal", try_refusal, ONE_SIDED, "A bad key is an error and changes no memory"},
    {"batches", try_batches, ONE_SIDED | NO_ATOMICS | EVERY_ROUTE,
     "Each block of a batch lands in its place"},
    {"pressure", try_pressure, ANY_KIND, "A stalled or full receiver loses nothing"},
    {"sent", try_sent, MESSAGES, "Sent means sent: it arrives with no further call by the sender"},
    {"deadlock", try_deadlock, MESSAGES, "No deadlock, however many messages wait for a receive"},
    {"pauses", try_pauses, ANY_KIND | SLOW, "A busy peer is not a dead one"},
    {"company", try_company, ANY_KIND, "It serves several peers at once, and the endpoint itself"},
    {"absence", try_absence, MESSAGES | HARDWARE_ONLY | SLOW,
     "A peer that is not there is an error, and harms no other"},
    {"links", try_links, ANY_KIND | LOSSY_ONLY,
     "A peer outlives its links, and all takes effect exactly once"},
    {"rails", try_rails, ANY_KIND | NO_ATOMICS | HARDWARE_ONLY | RAILS_ONLY,
     "Long operations are spread over its rails, and arrive intact"},
    {"restart", try_restart, MESSAGES | HARDWARE_ONLY | SLOW,
     "A fresh start on one side loses nothing in silence"},
    {"fallback", try_fallback, ANY_KIND, "Without a registration or the module, nothing hangs"},
    {"close", try_close, ANY_KIND | SLOW, "Closing ends each operation once and frees its buffer"},
    {"faults", try_faults, ANY_KIND | PROTOCOLS_ONLY | MANY_SEEDS,
     "It survives reordering, bounces, full queues and a lost peer"},
    {"garbage", try_garbage, ANY_KIND | PROTOCOLS_ONLY | MANY_SEEDS,
     "A corrupt packet does no harm to the process"},
    {"stumps", try_stumps, MESSAGES | FILTERS_ONLY, "A packet that is cut short does no harm"},
    {"alone", try_alone, MESSAGES | LOCAL_FILTERS_ONLY,
     "A local filter works with a peer that lacks it"},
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
    bool quick;
    unsigned peer_setting_count;
    uint64_t spoke_ms;
    const char *settings[MAX_USER_SETTINGS + 2];
};

/* ---- Trying ---- */

static bool applies(const struct request *request, const struct promise *promise,
                    const struct route *route)
{
    const struct subject *subject = request->trial.subject;

    if (promise->scope & (subject->is_hardware ? PROTOCOLS_ONLY : HARDWARE_ONLY))
        return false;
    if (promise->scope & NO_ATOMICS && route->kind == WEFT_ATOMIC)
        return false;
    if (promise->scope & LOSSY_ONLY && subject->is_hardware &&
        subject->capabilities & WEFT_HW_LOSSLESS && !subject->simulated)
        return false;
    if (promise->scope & RAILS_ONLY && !subject->has_rails)
        return false;
    if ((promise->scope & FILTERS_ONLY && !subject->is_filter) ||
        (promise->scope & LOCAL_FILTERS_ONLY && !subject->is_local))
        return false;
    if (promise->scope & REAL_HARDWARE_ONLY && (!subject->is_hardware || subject->simulated))
        return false;
    return promise->scope & (route->kind == WEFT_SEND ? MESSAGES : ONE_SIDED) &&
           (!request->promise || strcmp(request->promise, promise->name) == 0) &&
           (!request->route || strcmp(request->route, route->name) == 0);
}

/* As a shell reads it back. */
static void print_word(const char *word)
{
    if (*word && !word[strspn(word, PLAIN_CHARACTERS)]) {
        fprintf(stderr, " %s", word);
        return;
    }
    fputs(" '", stderr);
    for (; *word; word++)
        fprintf(stderr, *word == '\'' ? "'\\''" : "%c", *word);
    fputc('\'', stderr);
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
        print_word(*word);
    fputs(" conform", stderr);
    print_word(request->module);
    for (const char *const *setting = trial->peer_settings; *setting; setting++) {
        fputs(" --peer-set", stderr);
        print_word(*setting);
    }
    if (trial->pause_ms != USUAL_PAUSE_MS)
        fprintf(stderr, " --pause %" PRIu64 "ms", trial->pause_ms);
    fprintf(stderr, " --promise %s --route %s --seed %" PRIu64 "\n", promise, trial->route->name,
            trial->seed);
    return EXIT_FAILED;
}

static void say(struct request *request, const char *verdict, const struct promise *promise,
                const char *text)
{
    printf("  %-7s %-11s %s\n", verdict, promise->name, text);
    fflush(stdout);
    request->spoke_ms = now_ms();
}

static void show_life(struct request *request, const struct promise *promise)
{
    char text[WEFT_MAX_NAME + 64];

    if (now_ms() - request->spoke_ms < MAX_SILENCE_MS)
        return;
    snprintf(text, sizeof(text), "with seed %" PRIu64 ", on route %s", request->trial.seed,
             request->trial.route->name);
    say(request, "trying", promise, text);
}

/* Adds to *trials. Returns whether the promise was kept. */
static bool try_promise(struct request *request, const struct promise *promise, unsigned *trials)
{
    struct trial *trial = &request->trial;
    const struct subject *subject = trial->subject;
    const struct route *routes[WEFT_MAX_ROUTES];
    const bool one_route = request->quick ? !(promise->scope & EVERY_ROUTE)
                                          : promise->scope & SLOW && subject->is_hardware;
    /* With one route for each promise, they had better not all take the same. */
    const uint64_t turn = request->quick ? promise - promises : 1;
    uint64_t seeds = request->seed ? 1 : request->seeds * (promise->scope & MANY_SEEDS ? 10 : 1);
    unsigned count = 0;

    for (unsigned i = 0; i < subject->route_count; i++)
        if (applies(request, promise, &subject->routes[i]))
            routes[count++] = &subject->routes[i];
    if (count == 0)
        return true;
    for (trial->seed = request->seed ? request->seed : 1; seeds--; trial->seed++)
        for (unsigned i = 0; i < (one_route ? 1 : count); i++, ++*trials) {
            trial->route = routes[one_route ? (trial->seed + turn) % count : i];
            show_life(request, promise);
            if (!run_isolated(trial, promise->try)) {
                say(request, "BROKEN", promise, promise->text);
                return false;
            }
            if (trial->report->untried) {
                say(request, "untried", promise, trial->report->untried);
                trial->report->untried = NULL;
                ++*trials;
                return true;
            }
        }
    say(request, "kept", promise, promise->text);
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
    request->spoke_ms = now_ms();
    for (const struct promise *promise = promises; promise < promises + COUNT(promises); promise++)
        if (!try_promise(request, promise, &trials))
            return report_failure(request, promise->name);
    if (trials == 0)
        return cli_usage_error("%s has no such promise or route", subject->name);
    printf("%s kept every promise that was tried, in %u trial%s.\n", subject->name, trials,
           trials > 1 ? "s" : "");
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

    int status =
        locate_subject(request->cli, request->module, &trial->report->subject, request->settings);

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

static int parse_time(const char *option, uint64_t *ms)
{
    uint64_t ns;

    if (weft_parse_time(optarg, &ns) != WEFT_OK || ns < 1000000)
        return cli_usage_error("%s takes a time such as 30s, not \"%s\"", option, optarg);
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
        return parse_time("--timeout", &request->trial.patience_ms);
    case 'w':
        return parse_time("--pause", &request->trial.pause_ms);
    case 'q':
        request->quick = true;
        request->seeds = 1;
        return EXIT_OK;
    case 'P':
        if (request->peer_setting_count == MAX_USER_SETTINGS)
            return cli_usage_error("more than %d of --peer-set", MAX_USER_SETTINGS);
        request->trial.peer_settings[request->peer_setting_count++] = optarg;
        return EXIT_OK;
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
        {"promise", required_argument, NULL, 'p'},
        {"route", required_argument, NULL, 'r'},
        {"seed", required_argument, NULL, 's'},
        {"seeds", required_argument, NULL, 'n'},
        {"timeout", required_argument, NULL, 't'},
        {"debug", no_argument, NULL, 'd'},
        {"pause", required_argument, NULL, 'w'},
        {"quick", no_argument, NULL, 'q'},
        {"peer-set", required_argument, NULL, 'P'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {
        .cli = cli, .seeds = 2, .trial.patience_ms = 10000, .trial.pause_ms = USUAL_PAUSE_MS};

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
