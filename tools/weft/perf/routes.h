/* What a lane's routes can do, and what they did. */
#ifndef PERF_ROUTES_H
#define PERF_ROUTES_H

#include "session.h"

struct route_list {
    uint64_t same_up_to; /* the largest size with the same verdicts */
    unsigned count;
    struct route_verdict {
        char name[WEFT_MAX_NAME];
        char reason[256]; /* why it is not the choice */
        bool able;
    } routes[WEFT_MAX_ROUTES];
};

/* Lists every route for the job's kind of operation, judged for its size. `hardware` may be NULL
 * for the lane's first. Returns an exit status. */
int routes_list(struct lane *lane, const char *hardware, const struct job *job,
                struct route_list *list);

/* NULL if the route is not in the list. */
const struct route_verdict *routes_find(const struct route_list *list, const char *name);

/* Whether the route is in the list, and could carry the operation. */
bool routes_able(const struct route_list *list, const char *name);

/* How many of the result's operations the route finished, or handed to a fallback. */
uint64_t routes_finished(const struct result *result, const char *name);
uint64_t routes_handed_on(const struct result *result, const char *name);

/* The route that finished the most. */
const char *routes_busiest(const struct result *result);

#endif
