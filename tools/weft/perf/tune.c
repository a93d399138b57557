/* weft tune: races the routes against one another, and writes the winners' ranges as an ini. */
#include "commands.h"
#include "compare.h"
#include "ladder.h"
#include "progress.h"
#include "routes.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_MARGIN 1.05 /* by which a route must beat the configured one to replace it */
#define NOISY_MARGIN 1.5
#define FIRST_PRIORITY 1000

static const char help[] =
    "Usage: weft tune [OPTION]...\n\n"
    "Measures every route that can reach the peer, and prints an ini with the best one for each\n"
    "range of sizes, on the hardware that carried the measurements. It takes about half a "
    "minute.\n\n"
    "  --op send|write|read    Tune one kind of operation (default: all three)\n"
    "  --test latency|stream   Judge by one test (default: both, equally)\n"
    "  --size LIST             The sizes to try (default: 14, from 64 to 4M)\n"
    "  --time TIME             Of each measurement (default: 6ms)\n"
    "  --rounds N              Measurements of each route and size (default: 5)\n"
    "  --window N              Operations in flight in a stream (default: 64)\n"
    "  --touch                 The sender rewrites its buffer, and the receiver reads it\n"
    "  --memory plain|weft     Ordinary buffers (default), or those of weft_buffer_alloc()\n"
    "  --connect ADDRESS       Measure against `weft perf --listen` on another host\n"
    "  --peer-config FILE, --peer-set SECTION.KEY=VALUE\n"
    "                          Configure the peer that is started otherwise\n\n"
    "Example:\n"
    "  weft tune > tuned.ini && weft perf --config tuned.ini\n";

static const char accepted[] = "--op --test --size --time --rounds --window --touch --memory "
                               "--connect --peer-config --peer-set --help";

/* The routes of one kind of operation. Lane 0 has the configuration as it was given. */
struct race {
    struct session *session;
    struct job job;
    const char *hardware;
    struct lane *lanes[MAX_RIVALS];
    char names[MAX_RIVALS][WEFT_MAX_NAME];
    double speedups[MAX_SIZES][MAX_RIVALS]; /* over the given configuration; 0 if unable */
    const char *incumbents[MAX_SIZES];      /* the routes that it chooses */
    double margin;
    struct ladder ladder;
};

/* ---- Measuring ---- */

static int enter_routes(struct race *race, const struct route_list *list)
{
    struct session *session = race->session;

    for (unsigned i = 0; i < list->count && race->ladder.rivals < MAX_RIVALS; i++) {
        const struct route_verdict *route = &list->routes[i];
        unsigned rival = 0;

        while (rival < race->ladder.rivals && strcmp(race->names[rival], route->name) != 0)
            rival++;
        if (!route->able || rival < race->ladder.rivals)
            continue;
        int status = session_add_lane(session, 0, route->name);

        if (status)
            return status;
        race->lanes[race->ladder.rivals++] = session->lane;
        memcpy(race->names[rival], route->name, WEFT_MAX_NAME);
    }
    return EXIT_OK;
}

/* One lane in one test at one size. */
struct runner {
    struct lane *lane; /* NULL if it sits this size out */
    struct job job;
    struct result result;
    double pace_ns[MAX_ROUNDS];
};

static int run_heat(struct session *session, struct runner *runners, unsigned count)
{
    const struct options *options = session->options;
    int status = EXIT_OK;

    for (struct runner *runner = runners; runner < runners + count && !status; runner++)
        if (runner->lane)
            status = session_warm_up(session, runner->lane, &runner->job);
    for (unsigned turn = 0; turn < options->rounds * count && !status; turn++) {
        unsigned round = turn / count;
        struct runner *runner = &runners[(turn + round) % count];

        if (runner->lane)
            status = session_take_turn(session, runner->lane, &runner->job, &runner->result, NULL,
                                       &runner->pace_ns[round]);
    }
    return status;
}

static double median_speedup(const struct runner *runner, const struct runner *given,
                             unsigned rounds)
{
    double ratios[MAX_ROUNDS];

    for (unsigned round = 0; round < rounds; round++)
        ratios[round] = given->pace_ns[round] / runner->pace_ns[round];
    return spread_of(ratios, rounds).median;
}

/* Multiplies this test's speed-ups into the step's, and notes the route that the ini chose. */
static int run_test(struct race *race, unsigned step, const struct route_list *list)
{
    const struct options *options = race->session->options;
    unsigned rivals = race->ladder.rivals;
    double weight = 1.0 / (options->tests[TEST_LATENCY] + options->tests[TEST_STREAM]);
    struct runner runners[MAX_RIVALS + 1] = {0}, *given = &runners[rivals];

    for (unsigned i = 0; i < rivals; i++) {
        runners[i].lane = routes_able(list, race->names[i]) ? race->lanes[i] : NULL;
        runners[i].job = race->job;
    }
    given->lane = race->session->lanes;
    given->job = race->job;
    int status = run_heat(race->session, runners, rivals + 1);

    if (status)
        return status;
    race->incumbents[step] = routes_busiest(&given->result);
    for (unsigned i = 0; i < rivals; i++) {
        const struct result *result = &runners[i].result;

        if (runners[i].lane && routes_finished(result, race->names[i]) == result->job.count)
            race->speedups[step][i] *=
                pow(median_speedup(&runners[i], given, options->rounds), weight);
        else
            race->speedups[step][i] = 0;
    }
    return EXIT_OK;
}

static int run_step(struct race *race, unsigned step)
{
    const struct options *options = race->session->options;
    struct route_list list;

    race->job.size = options->sizes[step];
    race->job.test = TEST_STREAM;
    int status = routes_list(race->session->lanes, race->hardware, &race->job, &list);

    if (status || (status = enter_routes(race, &list)))
        return status;
    for (unsigned i = 0; i < race->ladder.rivals; i++)
        race->speedups[step][i] = 1;
    for (race->job.test = 0; race->job.test < TEST_COUNT && !status; race->job.test++) {
        progress_show(step, options->size_count, &race->job);
        if (options->tests[race->job.test])
            status = run_test(race, step, &list);
    }
    race->ladder.steps++;
    return status;
}

static bool is_incumbent(const struct race *race, unsigned step, unsigned rival)
{
    return race->speedups[step][rival] > 0 &&
           strcmp(race->names[rival], race->incumbents[step]) == 0;
}

/* At each size the configured route has also run against itself, which measures the noise. Others
 * must beat it by three times as much. */
static void weigh_merits(struct race *race)
{
    struct ladder *ladder = &race->ladder;
    double errors[MAX_SIZES] = {0};

    for (unsigned step = 0; step < ladder->steps; step++)
        for (unsigned i = 0; i < ladder->rivals; i++)
            if (is_incumbent(race, step, i))
                errors[step] = fabs(log(race->speedups[step][i]));
    race->margin = fmax(LEAST_MARGIN, exp(3 * spread_of(errors, ladder->steps).median));
    for (unsigned step = 0; step < ladder->steps; step++)
        for (unsigned i = 0; i < ladder->rivals; i++)
            ladder->merit[step][i] =
                is_incumbent(race, step, i) ? race->margin : race->speedups[step][i];
    if (race->margin > NOISY_MARGIN)
        cli_error("the measurements of %s are noisy, so little will change; try an idle machine, "
                  "or more --rounds",
                  op_names[race->job.op]);
}

/* A route for short operations may be the only one for empty ones, and an ini that raises its
 * min_size would then be refused. */
static int keep_short_routes_first(struct race *race)
{
    struct lane *given = race->session->lanes;
    struct job empty = {.op = race->job.op}, huge = {.op = race->job.op, .size = MAX_SIZE};
    struct route_list for_empty, for_huge;
    int status = routes_list(given, race->hardware, &empty, &for_empty);

    if (status || (status = routes_list(given, race->hardware, &huge, &for_huge)))
        return status;
    for (unsigned i = 0; i < race->ladder.rivals; i++)
        race->ladder.must_lead[i] =
            routes_able(&for_empty, race->names[i]) && !routes_able(&for_huge, race->names[i]);
    return EXIT_OK;
}

/* ---- Writing the ini ---- */

static void print_table(const struct race *race, const unsigned *winners)
{
    printf("\n; Speed of %s on %s, as a multiple of the configuration's own. * is chosen.\n"
           "; Given the noise, a route had to reach %.2f to replace the configured one.\n; %8s",
           op_names[race->job.op], race->hardware, race->margin, "size");
    for (unsigned i = 0; i < race->ladder.rivals; i++)
        printf(" %7s ", race->names[i]);
    for (unsigned step = 0; step < race->ladder.steps; step++) {
        printf("\n; %8s", cli_size(race->session->options->sizes[step]).text);
        for (unsigned i = 0; i < race->ladder.rivals; i++) {
            int width = (int)fmax(7, (double)strlen(race->names[i]));

            if (race->speedups[step][i] > 0)
                printf(" %*.2f%c", width, race->speedups[step][i], i == winners[step] ? '*' : ' ');
            else
                printf(" %*s ", width, "-");
        }
    }
    putchar('\n');
}

/* Where the route that won at `step` takes over: there, or where the one before it gives out. */
static uint64_t threshold(struct race *race, unsigned step, const char *previous)
{
    const uint64_t *sizes = race->session->options->sizes;
    struct job job = {.test = TEST_STREAM, .op = race->job.op, .size = sizes[step - 1]};
    struct route_list list;

    while (!routes_list(race->session->lanes, race->hardware, &job, &list)) {
        if (!routes_able(&list, previous))
            return job.size;
        if (list.same_up_to >= sizes[step])
            break;
        job.size = list.same_up_to + 1;
    }
    return sizes[step];
}

/* Each route outranks those for smaller sizes, and has no upper limit. So for a peer that lacks
 * one of them, the route below it carries on. */
static void print_sections(struct race *race, const unsigned *winners)
{
    unsigned priority = FIRST_PRIORITY;

    for (unsigned step = 0; step < race->ladder.steps; step++) {
        if (step && winners[step] == winners[step - 1])
            continue;
        uint64_t from = step ? threshold(race, step, race->names[winners[step - 1]]) : 0;

        printf("\n[route.%s.%s]\nenabled = yes\nmin_size = %s\nmax_size = unlimited\n"
               "priority = %u\n",
               race->names[winners[step]], race->hardware, cli_size(from).text, priority);
        priority += 10;
    }
}

static int run_race(struct session *session, enum operation op, const char *hardware)
{
    struct race race = {.session = session, .job = session->options->job, .hardware = hardware};
    unsigned winners[MAX_SIZES];

    race.job.op = op;
    for (unsigned step = 0; step < session->options->size_count; step++) {
        int status = run_step(&race, step);

        if (status)
            return status;
    }
    progress_clear();
    weigh_merits(&race);
    int status = keep_short_routes_first(&race);

    if (status)
        return status;
    if (!ladder_climb(&race.ladder, winners))
        return cli_error("at some size, no route carried %s without falling back; "
                         "`weft perf --op %s` shows why",
                         op_names[op], op_names[op]);
    print_table(&race, winners);
    print_sections(&race, winners);
    fflush(stdout);
    return EXIT_OK;
}

static int tune(struct session *session)
{
    static const enum operation all[] = {OP_SEND, OP_WRITE, OP_READ};
    const struct options *options = session->options;
    struct job job = options->job;
    struct result contact = {0};
    struct route_list list;

    job.count = 1;
    job.size = 8;
    int status = session_add_lane(session, 0, NULL);

    if (status || (status = session_measure(session, session->lanes, &job, &contact, NULL)))
        return status;
    printf(
        "; Written by `weft tune` for %s, from the median of %u rounds. Use it as it is, or add\n"
        "; its sections to your own file.\n",
        contact.hardware, options->rounds);
    if (options->op_given)
        return run_race(session, job.op, contact.hardware);
    for (size_t i = 0; i < COUNT(all) && !status; i++) {
        job.op = all[i];
        status = routes_list(session->lanes, contact.hardware, &job, &list);
        if (!status && list.count && list.routes[0].able)
            status = run_race(session, all[i], contact.hardware);
    }
    return status;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

int tune_command(const struct cli *cli, int argc, char **argv)
{
    struct options options;

    if (options_parse(&options, cli, accepted, argc, argv) != EXIT_OK)
        return EXIT_USAGE;
    if (options.help) {
        fputs(help, stdout);
        return EXIT_OK;
    }
    if (options.job.op == OP_ATOMIC || options.job.op == OP_WRITE_DATA)
        return cli_usage_error("--op takes send, write or read here");
    if (!options.size_count)
        for (uint64_t size = 64; size <= 4 << 20; size *= size < 1 << 10 ? 16 : 2)
            options.sizes[options.size_count++] = size;
    qsort(options.sizes, options.size_count, sizeof(*options.sizes), ascending);
    options.time_ns = options.time_ns ? options.time_ns : 6 * MILLISECOND;
    options.rounds = options.rounds ? options.rounds : 5;
    return session_conduct(&options, tune);
}
