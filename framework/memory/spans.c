/* A treap: a search tree by start, and a heap by a hash of each node's serial, which keeps it
 * shallow whatever the order of insertion. */
#include "spans.h"

// NOLINTBEGIN(misc-no-recursion): as deep as the tree

static uint64_t priority(const struct span_node *node)
{
    uint64_t bits = node->serial * UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return bits ^ bits >> 32;
}

static int side_for(const struct span_node *node, const struct span_node *parent)
{
    return node->span.start != parent->span.start ? node->span.start > parent->span.start
                                                  : node->serial > parent->serial;
}

static struct span_node *adopt(struct span_node *parent, int side, struct span_node *child)
{
    parent->child[side] = child;
    parent->last_end = parent->span.end;
    for (int i = 0; i < 2; i++)
        if (parent->child[i] && parent->child[i]->last_end > parent->last_end)
            parent->last_end = parent->child[i]->last_end;
    return parent;
}

static struct span_node *with(struct span_node *root, struct span_node *node)
{
    if (!root)
        return node;

    int side = side_for(node, root);
    struct span_node *child = with(root->child[side], node);

    if (priority(child) < priority(root))
        return adopt(root, side, child);
    return adopt(child, !side, adopt(root, side, child->child[!side]));
}

static struct span_node *join(struct span_node *low, struct span_node *high)
{
    if (!low || !high)
        return low ? low : high;
    return priority(low) > priority(high) ? adopt(low, 1, join(low->child[1], high))
                                          : adopt(high, 0, join(low, high->child[0]));
}

static struct span_node *without(struct span_node *root, const struct span_node *node)
{
    if (root == node)
        return join(root->child[0], root->child[1]);

    int side = side_for(node, root);

    return adopt(root, side, without(root->child[side], node));
}

/* Among the nodes that start by reach.start and end no sooner than reach.end. */
static struct span_node *search(struct span_node *root, struct span reach, span_test_fn *test,
                                void *arg)
{
    if (!root || root->last_end < reach.end)
        return NULL;

    struct span_node *found = search(root->child[0], reach, test, arg);

    if (found || root->span.start > reach.start)
        return found;
    if (root->span.end >= reach.end && (!test || test(root, arg)))
        return root;
    return search(root->child[1], reach, test, arg);
}

// NOLINTEND(misc-no-recursion)

void spans_insert(struct spans *spans, struct span_node *node, struct span span)
{
    *node = (struct span_node){span, .last_end = span.end, .serial = ++spans->last_serial};
    spans->root = with(spans->root, node);
}

void spans_remove(struct spans *spans, struct span_node *node)
{
    spans->root = without(spans->root, node);
}

struct span_node *spans_covering(const struct spans *spans, struct span span, span_test_fn *test,
                                 void *arg)
{
    return search(spans->root, span, test, arg);
}

struct span_node *spans_overlapping(const struct spans *spans, struct span span, span_test_fn *test,
                                    void *arg)
{
    return search(spans->root, (struct span){span.end - 1, span.start + 1}, test, arg);
}
