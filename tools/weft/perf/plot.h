/* Results against size as an SVG picture, with a panel for each test. */
#ifndef PERF_PLOT_H
#define PERF_PLOT_H

#include "session.h"

struct curve {
    unsigned count;
    struct point {
        uint64_t size;
        double figure;
        const char *route;
    } points[MAX_SIZES]; /* by ascending size */
};

struct plot {
    const char *op;
    const char *names[2]; /* the second is NULL unless two configurations are compared */
    struct curve curves[TEST_COUNT][2];
};

void plot_add(struct plot *plot, unsigned side, const struct result *result);

/* Returns an exit status. */
int plot_save(const struct plot *plot, const char *path);

#endif
