/* Choosing a route for each step of a ladder of sizes, such that each route gets one range. */
#ifndef PERF_LADDER_H
#define PERF_LADDER_H

#include "options.h"

#define MAX_RIVALS 8

struct ladder {
    unsigned steps, rivals;
    double merit[MAX_SIZES][MAX_RIVALS]; /* a speed-up, or 0 where the route cannot serve */
    bool must_lead[MAX_RIVALS];          /* it gets the first range, or none */
};

/* Finds the choice with the greatest product of merits, where each change of route has a small
 * price, so that one lucky measurement earns no range. False if there is no choice. */
bool ladder_climb(const struct ladder *ladder, unsigned winners[MAX_SIZES]);

#endif
