/* Compiled route tables, each shared by all of an endpoint's peers that have the same terms. */
#ifndef FRAMEWORK_TABLE_H
#define FRAMEWORK_TABLE_H

#include "plan.h"
#include "select.h"

/* The ranking for a range of lengths. */
struct band {
    uint64_t last;
    uint8_t count;
    uint8_t ranked[WEFT_MAX_ROUTES];
};

struct table {
    struct table *next;
    const struct plan *plan;
    struct terms terms;
    uint8_t numbers[UINT8_MAX + 1]; /* the peer's for each of our packet types; 0: it has none */
    struct band *bands[ROUTED_KINDS];
    /* Messages shorter than plain_limit all take this route, which has plain types. */
    const struct route *plain_route;
    uint64_t plain_limit;
    bool kept;
};

/* Finds the table in the list, or compiles and adds it. NULL, with the error text set, on failure.
 * A table holds its plan. */
const struct table *table_get(struct table **list, const struct plan *plan,
                              const struct terms *terms, const uint8_t numbers[UINT8_MAX + 1]);
void tables_free(struct table *list);

/* Frees the tables that table_keep() has not named since the last time. */
void tables_prune(struct table **list);

static inline void table_keep(const struct table *table)
{
    if (table)
        ((struct table *)table)->kept = true;
}

/* NULL if no route carries the operation. */
static inline const struct route *table_lookup(const struct table *table, uint32_t kind,
                                               uint64_t length, uint32_t traits)
{
    const struct band *band = table->bands[kind];

    while (length > band->last)
        band++;
    for (unsigned i = 0; i < band->count; i++) {
        const struct route *route = &table->plan->routes[band->ranked[i]];

        if (!(route->declared->refused_traits & traits) &&
            !select_bypasses_named(route->declared, traits))
            return route;
    }
    return NULL;
}

#endif
