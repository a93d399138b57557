/* The tree of ranges, against a search of them all. */
#include "../../framework/memory/spans.h"
#include "suite.h"

#include <stdlib.h>

SUITE(spans);

static struct span_node nodes[300];
static bool present[COUNT(nodes)];

static bool count_node(struct span_node *node, void *count)
{
    require(present[node - nodes]);
    ++*(unsigned *)count;
    return false;
}

static struct span random_span(void)
{
    uintptr_t start = random() % 500;

    return (struct span){start, start + 1 + random() % 60};
}

TEST(spans, finds_exactly_those_that_cover_or_overlap)
{
    struct spans spans = {0};

    for (int step = 0; step < 20000; step++) {
        const size_t chosen = random() % COUNT(nodes);
        const struct span query = random_span();
        unsigned covering = 0, overlapping = 0, found_covering = 0, found_overlapping = 0;

        if ((present[chosen] = !present[chosen]))
            spans_insert(&spans, &nodes[chosen], random_span());
        else
            spans_remove(&spans, &nodes[chosen]);
        for (size_t i = 0; i < COUNT(nodes); i++) {
            const struct span span = nodes[i].span;

            covering += present[i] && span.start <= query.start && query.end <= span.end;
            overlapping += present[i] && span.start < query.end && query.start < span.end;
        }
        spans_covering(&spans, query, count_node, &found_covering);
        spans_overlapping(&spans, query, count_node, &found_overlapping);
        require_eq(found_covering, covering);
        require_eq(found_overlapping, overlapping);
    }
}

TEST(spans, stays_shallow_when_filled_in_order)
{
    const size_t count = 100000;
    struct span_node *many = test_alloc(count * sizeof(*many));
    struct spans spans = {0};

    for (size_t i = 0; i < count; i++)
        spans_insert(&spans, &many[i], (struct span){i, i + 1});
    for (size_t i = 0; i < count; i++) {
        unsigned depth = 0;

        for (struct span_node *at = spans.root; at != &many[i]; at = at->child[i > at->span.start])
            require(++depth < 64);
    }
}
