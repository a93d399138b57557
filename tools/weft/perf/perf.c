/* weft perf: latency and throughput between two processes. */
#include "commands.h"
#include "peer.h"
#include "plot.h"
#include "progress.h"
#include "report.h"
#include "routes.h"

static const char help[] =
    "Usage: weft perf [OPTION]...\n\n"
    "Measures latency and throughput between this process and a peer that it starts on another\n"
    "core, or one on another host. Each result shows the route that carried it.\n\n"
    "What to measure:\n"
    "  --test latency|stream   Half a round trip, or a one-way stream (default: both)\n"
    "  --op OP                 send (default), write, write-data, read or atomic\n"
    "  --size LIST             Sizes, such as 8,4K,1M\n"
    "  --count N               Operations in each measurement, after the warm-up\n"
    "  --time TIME             Or how long each takes (default: 150ms; 20ms in a comparison)\n"
    "  --window N              Operations in flight in a stream (default: 64)\n"
    "  --route NAME            Prefer this route at every size that it can carry\n"
    "  --verify                Put fresh bytes in every message, and check them all\n"
    "  --touch                 The sender rewrites its buffer, and the receiver reads it\n"
    "  --memory plain|weft     Ordinary buffers (default), or those of weft_buffer_alloc()\n"
    "  --compare A.ini B.ini   Measure two configurations in turns\n"
    "  --rounds N              Turns for each of them (default: 11)\n\n"
    "The peer:\n"
    "  --peer-config FILE      Its ini, if that differs\n"
    "  --peer-set SECTION.KEY=VALUE\n"
    "                          One setting for it alone\n"
    "  --listen                Be the peer: print an address, serve one client and exit\n"
    "  --connect ADDRESS       Measure against that listener\n\n"
    "Output:\n"
    "  --json                  One line of JSON for each result\n"
    "  --plot FILE.svg         Also draw the curves, marking where the route changes\n\n"
    "Example:\n"
    "  weft perf --test stream --size 64K,1M --route longcts --verify\n";

/* A route that does not exist is a configuration error, but these two cases are not. */
static int check_route(struct lane *lane, const struct options *options)
{
    struct route_list list;
    struct job job = options->job;
    int status = routes_list(lane, NULL, &job, &list);

    if (status || routes_find(&list, options->route))
        return status;
    for (job.op = 0; job.op < OP_COUNT; job.op++)
        if (!routes_list(lane, NULL, &job, &list) && routes_find(&list, options->route))
            return cli_usage_error("route %s is for --op %s, not %s", options->route,
                                   op_names[job.op], op_names[options->job.op]);
    return cli_usage_error("the module of route %s is not in weft.protocols", options->route);
}

/* Says so if the preferred route was passed over. A fallback shows in the result itself. */
static void mind_route(struct lane *lane, const struct result *result, const char *route)
{
    struct route_list list;

    if (!route || routes_finished(result, route) || routes_handed_on(result, route) ||
        routes_list(lane, result->hardware, &result->job, &list))
        return;
    const struct route_verdict *verdict = routes_find(&list, route);

    cli_error("route %s cannot carry size %s on %s, so that result is for %s: %s", route,
              cli_size(result->job.size).text, result->hardware, routes_busiest(result),
              verdict && *verdict->reason ? verdict->reason : "the peer lacks what it needs");
}

/* Without a count, a short first part shows how many more operations fit the time. */
static int run_timed(struct session *session, struct job job, struct result *result)
{
    double pace_ns;

    if (session->options->job.count)
        return session_measure(session, session->lanes, &job, result, NULL);
    job.count = job.count / 16 + 1;
    int status = session_take_turn(session, session->lanes, &job, result, NULL, &pace_ns);

    if (status || job.count <= result->job.count)
        return status;
    job.count -= result->job.count;
    return session_measure(session, session->lanes, &job, result, NULL);
}

static int measure_one(struct session *session, struct job job, bool first, struct plot *plot)
{
    const struct options *options = session->options;
    struct result result = {0};
    int status = session_warm_up(session, session->lanes, &job);

    if (status || (status = run_timed(session, job, &result)) ||
        (status = session_await_rail_news(session, &job, &result)))
        return status;
    progress_clear();
    if (first && !options->json)
        report_heading(&result);
    (options->json ? report_json : report_row)(&result);
    mind_route(session->lanes, &result, options->route);
    plot_add(plot, 0, &result);
    return EXIT_OK;
}

static int measure_two(struct session *session, struct job job, bool first, struct plot *plot)
{
    const struct options *options = session->options;
    struct comparison comparison;
    int status = compare_lanes(session, &job, &comparison);

    if (status)
        return status;
    progress_clear();
    if (first && !options->json)
        report_comparison_heading(&comparison, options->compared);
    (options->json ? report_comparison_json : report_comparison_row)(&comparison);
    for (unsigned side = 0; side < 2; side++) {
        mind_route(&session->lanes[side], &comparison.results[side], options->route);
        plot_add(plot, side, &comparison.results[side]);
    }
    return EXIT_OK;
}

static int open_lanes(struct session *session)
{
    const struct options *options = session->options;
    int status = EXIT_OK;

    for (unsigned side = 0; side < (options->compared[0] ? 2 : 1) && !status; side++) {
        status = session_add_lane(session, side, options->route);
        if (!status && options->route)
            status = check_route(&session->lanes[side], options);
    }
    return status;
}

static int sweep(struct session *session)
{
    const struct options *options = session->options;
    struct plot plot = {.names = {options->compared[0], options->compared[1]}};
    struct job job = options->job;
    unsigned tests = options->tests[TEST_LATENCY] + options->tests[TEST_STREAM], done = 0;
    int status = open_lanes(session);

    for (job.test = 0; job.test < TEST_COUNT && !status; job.test++) {
        if (!options->tests[job.test])
            continue;
        if (done && !options->json)
            putchar('\n');
        for (unsigned i = 0; i < options->size_count && !status; i++) {
            job.size = options->sizes[i];
            fflush(stdout);
            progress_show(done++, tests * options->size_count, &job);
            status = (options->compared[0] ? measure_two : measure_one)(session, job, !i, &plot);
        }
    }
    fflush(stdout);
    return status || !options->plot ? status : plot_save(&plot, options->plot);
}

static void fill_defaults(struct options *options)
{
    static const uint64_t sizes[] = {8,        64,       256,       1 << 10, 4 << 10,
                                     16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20};
    uint64_t largest = options->job.op == OP_ATOMIC ? WEFT_MAX_ATOMIC : MAX_SIZE;

    if (!options->size_count)
        for (size_t i = 0; i < COUNT(sizes) && sizes[i] <= largest; i++)
            options->sizes[options->size_count++] = sizes[i];
    if (!options->time_ns)
        options->time_ns = (options->compared[0] ? 20 : 150) * MILLISECOND;
    if (!options->rounds)
        options->rounds = 11;
}

int perf_command(const struct cli *cli, int argc, char **argv)
{
    struct options options;

    if (options_parse(&options, cli, NULL, argc, argv) != EXIT_OK)
        return EXIT_USAGE;
    if (options.help) {
        fputs(help, stdout);
        return EXIT_OK;
    }
    if (options.rounds && !options.compared[0])
        return cli_usage_error("--rounds goes with --compare");
    if (options.listen)
        return peer_listen(&options);
    fill_defaults(&options);
    return session_conduct(&options, sweep);
}
