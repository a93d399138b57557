#include <stdlib.h>
#include <weft/kit/keyed.h>

#define FIRST_BITS 6

bool keyed_init(struct keyed *table)
{
    *table = (struct keyed){.bits = FIRST_BITS};
    table->buckets = calloc((size_t)1 << FIRST_BITS, sizeof(*table->buckets));
    return table->buckets;
}

void keyed_fini(struct keyed *table)
{
    free(table->buckets);
}

void keyed_resize(struct keyed *table, unsigned bits)
{
    struct keyed resized = {.keys = table->keys, .bits = bits};

    resized.buckets = calloc((size_t)1 << resized.bits, sizeof(*resized.buckets));
    if (!resized.buckets)
        return; /* any size works */
    for (size_t i = 0; i < (size_t)1 << table->bits; i++) {
        for (struct keyed_node *node = table->buckets[i], *next; node; node = next) {
            next = node->chain;
            node->chain = NULL;
            *keyed_slot(&resized, node->key) = node;
        }
    }
    free(table->buckets);
    *table = resized;
}
