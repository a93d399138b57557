#include "compare.h"
#include <stdlib.h>

#define SAMPLES_PER_ROUND 4096

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static double percentile(const double *sorted, size_t count, double percent)
{
    double position = (double)(count - 1) * percent / 100;
    size_t below = (size_t)position, above = below + 1 < count ? below + 1 : below;

    return sorted[below] + (sorted[above] - sorted[below]) * (position - (double)below);
}

struct spread spread_of(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), ascending);
    return (struct spread){.min = values[0],
                           .p10 = percentile(values, count, 10),
                           .median = percentile(values, count, 50),
                           .p90 = percentile(values, count, 90),
                           .p99 = percentile(values, count, 99),
                           .max = values[count - 1]};
}

struct contender {
    struct lane *lane;
    struct job job;
    struct samples samples;
    double pace_ns; /* in the latest round */
};

static int take_turn(struct session *session, struct contender *contender, struct result *result)
{
    struct samples *samples = &contender->samples;
    size_t sampled = samples->count;

    samples->room = sampled + SAMPLES_PER_ROUND;
    int status = session_take_turn(session, contender->lane, &contender->job, result, samples,
                                   &contender->pace_ns);

    if (samples->count == sampled) /* a lone operation has no neighbour to be timed against */
        samples->values[samples->count++] = contender->pace_ns;
    return status ? status : session_await_rail_news(session, &contender->job, result);
}

static int run_rounds(struct session *session, struct contender pair[2],
                      struct comparison *comparison)
{
    double speedups[MAX_ROUNDS];
    int status = EXIT_OK;

    for (unsigned side = 0; side < 2 && !status; side++)
        status = session_warm_up(session, pair[side].lane, &pair[side].job);
    for (unsigned round = 0; round < comparison->rounds && !status; round++) {
        for (unsigned turn = 0; turn < 2 && !status; turn++) {
            unsigned side = (round + turn) % 2;

            status = take_turn(session, &pair[side], &comparison->results[side]);
        }
        speedups[round] = pair[0].pace_ns / pair[1].pace_ns;
    }
    if (status)
        return status;
    comparison->speedup = spread_of(speedups, comparison->rounds);
    for (unsigned side = 0; side < 2; side++)
        comparison->round_trip_ns[side] =
            spread_of(pair[side].samples.values, pair[side].samples.count);
    return EXIT_OK;
}

int compare_lanes(struct session *session, const struct job *job, struct comparison *comparison)
{
    size_t room = (size_t)session->options->rounds * SAMPLES_PER_ROUND;
    double *values = calloc(2 * room, sizeof(*values));

    if (!values)
        return cli_error("out of memory");
    struct contender pair[2] = {
        {.lane = &session->lanes[0], .job = *job, .samples.values = values},
        {.lane = &session->lanes[1], .job = *job, .samples.values = values + room},
    };

    *comparison = (struct comparison){.rounds = session->options->rounds};
    int status = run_rounds(session, pair, comparison);

    free(values);
    return status;
}
