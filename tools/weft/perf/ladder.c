#include "ladder.h"
#include <string.h>

#define PRICE_OF_CHANGE 1.05

/* The best way up so far, among those that have used a given set of routes and end on one. */
struct path {
    double merit;
    uint8_t rivals[MAX_SIZES];
};

typedef struct path paths_t[1 << MAX_RIVALS][MAX_RIVALS];

static void extend(const struct ladder *ladder, unsigned step, const struct path *path,
                   unsigned used, paths_t next)
{
    for (unsigned rival = 0; rival < ladder->rivals; rival++) {
        bool changes = step && rival != path->rivals[step - 1];
        double merit = path->merit * ladder->merit[step][rival] / (changes ? PRICE_OF_CHANGE : 1);
        struct path *best = &next[used | 1u << rival][rival];

        if ((changes && (used >> rival & 1 || ladder->must_lead[rival])) || merit <= best->merit)
            continue;
        *best = *path;
        best->merit = merit;
        best->rivals[step] = (uint8_t)rival;
    }
}

bool ladder_climb(const struct ladder *ladder, unsigned winners[MAX_SIZES])
{
    paths_t paths = {{{.merit = 1}}};
    const struct path *best = &paths[0][0];

    for (unsigned step = 0; step < ladder->steps; step++) {
        paths_t next = {0};

        for (unsigned used = 0; used < 1u << ladder->rivals; used++)
            for (unsigned last = 0; last < ladder->rivals; last++)
                extend(ladder, step, &paths[used][last], used, next);
        memcpy(paths, next, sizeof(paths));
    }
    for (unsigned used = 0; used < 1u << ladder->rivals; used++)
        for (unsigned last = 0; last < ladder->rivals; last++)
            if (paths[used][last].merit > best->merit)
                best = &paths[used][last];
    for (unsigned step = 0; step < ladder->steps; step++)
        winners[step] = best->rivals[step];
    return best->merit > 0;
}
