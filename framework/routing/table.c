#include "table.h"
#include <stdlib.h>
#include <string.h>

/* Peers choose their own terms, so they must not be able to use up memory with them. */
#define MAX_TABLES_PER_PLAN 1024

static struct band *compile_bands(const struct weft_config *config, const struct terms *terms,
                                  uint32_t kind)
{
    size_t count = 1;

    for (uint64_t last = select_same_up_to(config, terms, kind, 0); last != WEFT_UNLIMITED; count++)
        last = select_same_up_to(config, terms, kind, last + 1);

    struct band *bands = calloc(count, sizeof(*bands));

    for (size_t i = 0; bands && i < count; i++) {
        uint64_t first = i ? bands[i - 1].last + 1 : 0;

        bands[i].last = select_same_up_to(config, terms, kind, first);
        bands[i].count = (uint8_t)select_rank(config, terms, kind, first, 0, bands[i].ranked);
    }
    return bands;
}

static void find_plain_route(struct table *table)
{
    const struct route *route = table_lookup(table, WEFT_SEND, 0, 0);
    uint64_t room = table->terms.mtu - MAX_PACKET_HEADERS;

    if (!route || (route->declared->refused_traits & WEFT_TRAIT_DATA) ||
        !(table->terms.peer_routes >> route->index & 1) || !route->baseline ||
        table->plan->types[route->declared->plain_types[0]].plain_size != PLAIN_HEADER_SIZE ||
        table->plan->types[route->declared->plain_types[1]].plain_size != PLAIN_HEADER_SIZE + 8)
        return;
    table->plain_route = route;
    for (const struct band *band = table->bands[WEFT_SEND];
         table->plain_limit <= room && band->count && band->ranked[0] == route->index; band++)
        table->plain_limit = (band->last < room ? band->last : room) + 1;
}

static struct table *compile(const struct plan *plan, const struct terms *terms)
{
    struct table *table = calloc(1, sizeof(*table));

    if (!table)
        return NULL;
    table->plan = plan;
    plan_hold(plan);
    table->terms = *terms;
    for (uint32_t kind = 0; kind < ROUTED_KINDS; kind++) {
        table->bands[kind] = compile_bands(plan->config, terms, kind);
        if (!table->bands[kind]) {
            tables_free(table);
            return NULL;
        }
    }
    find_plain_route(table);
    return table;
}

const struct table *table_get(struct table **list, const struct plan *plan,
                              const struct terms *terms, const uint8_t numbers[UINT8_MAX + 1])
{
    struct table *table = *list;
    unsigned count = 0;

    /* The newest plan's tables come first. */
    for (; table && table->plan == plan; table = table->next, count++) {
        if (memcmp(&table->terms, terms, sizeof(*terms)) == 0 &&
            memcmp(table->numbers, numbers, sizeof(table->numbers)) == 0)
            return table;
    }
    if (count == MAX_TABLES_PER_PLAN) {
        weft_fail(WEFT_ERR_LIMIT, "peers have more than %d different sets of modules and features",
                  MAX_TABLES_PER_PLAN);
        return NULL;
    }
    table = compile(plan, terms);
    if (!table) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a route table");
        return NULL;
    }
    memcpy(table->numbers, numbers, sizeof(table->numbers));
    table->next = *list;
    *list = table;
    return table;
}

void tables_free(struct table *list)
{
    for (struct table *next; list; list = next) {
        next = list->next;
        for (uint32_t kind = 0; kind < ROUTED_KINDS; kind++)
            free(list->bands[kind]);
        plan_release(list->plan);
        free(list);
    }
}

void tables_prune(struct table **list)
{
    for (struct table *table; (table = *list);) {
        if (table->kept) {
            table->kept = false;
            list = &table->next;
        } else {
            *list = table->next;
            table->next = NULL;
            tables_free(table);
        }
    }
}
