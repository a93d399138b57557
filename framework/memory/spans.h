/* Ranges of addresses, and a tree of them in which they may overlap. */
#ifndef FRAMEWORK_SPANS_H
#define FRAMEWORK_SPANS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uintptr_t start, end;
};

struct span_node {
    struct span span;
    struct span_node *child[2];
    uintptr_t last_end; /* in this subtree */
    uint64_t serial;
};

/* All zero when empty. */
struct spans {
    struct span_node *root;
    uint64_t last_serial;
};

static inline struct span span_at(const void *start, size_t length)
{
    return (struct span){(uintptr_t)start, (uintptr_t)start + length};
}

static inline size_t span_length(struct span span)
{
    return span.end - span.start;
}

static inline bool span_covers(struct span outer, struct span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline struct span span_union(struct span a, struct span b)
{
    return (struct span){a.start < b.start ? a.start : b.start, a.end > b.end ? a.end : b.end};
}

void spans_insert(struct spans *spans, struct span_node *node, struct span span);
void spans_remove(struct spans *spans, struct span_node *node);

typedef bool span_test_fn(struct span_node *node, void *arg);

/* The lowest such node that passes the test, which may be NULL. */
struct span_node *spans_covering(const struct spans *spans, struct span span, span_test_fn *test,
                                 void *arg);
struct span_node *spans_overlapping(const struct spans *spans, struct span span, span_test_fn *test,
                                    void *arg);

#endif
