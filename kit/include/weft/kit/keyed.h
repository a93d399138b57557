/* A hash table of first-in, first-out queues, one for each key. Only the oldest node of a key is
 * in a bucket's chain, so a long queue never slows the search for another key. */
#ifndef WEFT_KIT_KEYED_H
#define WEFT_KIT_KEYED_H

#include <stdint.h>
#include <weft/kit/list.h>

/* A table with more buckets than this shrinks as it empties. */
#define KEYED_KEPT_BITS 13

struct key {
    uint64_t high, low;
};

struct keyed_node {
    struct key key;
    struct keyed_node *chain;
    struct list same; /* a ring of the nodes with this key */
};

struct keyed {
    struct keyed_node **buckets;
    size_t keys;
    unsigned bits;
};

bool keyed_init(struct keyed *table);
void keyed_fini(struct keyed *table);
void keyed_resize(struct keyed *table, unsigned bits);

static inline struct keyed_node **keyed_slot(const struct keyed *table, struct key key)
{
    uint64_t hash = (key.high + key.low * 0xc2b2ae3d27d4eb4fU) * 0x9e3779b97f4a7c15U;
    struct keyed_node **slot = &table->buckets[hash >> (64 - table->bits)];

    while (*slot && ((*slot)->key.high != key.high || (*slot)->key.low != key.low))
        slot = &(*slot)->chain;
    return slot;
}

static inline struct keyed_node *keyed_first(const struct keyed *table, struct key key)
{
    return table->keys ? *keyed_slot(table, key) : NULL;
}

static inline void keyed_append(struct keyed *table, struct keyed_node *node, struct key key)
{
    struct keyed_node **slot = keyed_slot(table, key);

    node->key = key;
    if (*slot) {
        list_append(&(*slot)->same, &node->same);
        return;
    }
    list_init(&node->same);
    node->chain = NULL;
    *slot = node;
    if (unlikely(++table->keys >> table->bits))
        keyed_resize(table, table->bits + 1);
}

static inline void keyed_remove(struct keyed *table, struct keyed_node *node)
{
    struct keyed_node **slot = keyed_slot(table, node->key);

    if (list_empty(&node->same)) {
        *slot = node->chain;
        if (unlikely(--table->keys << 4 >> table->bits == 0 && table->bits > KEYED_KEPT_BITS))
            keyed_resize(table, table->bits - 2);
        return;
    }
    if (*slot == node) {
        *slot = container_of(node->same.next, struct keyed_node, same);
        (*slot)->chain = node->chain;
    }
    list_remove(&node->same);
}

#endif
