/* A hash table of entries that are embedded in their owners. */
#ifndef HW_SIM_TABLE_H
#define HW_SIM_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct entry {
    struct entry *next;
    uint64_t key;
};

/* Empty when zeroed. */
struct table {
    struct entry **buckets;
    size_t bucket_count;
    size_t count;
};

/* False if memory ran out. */
bool table_add(struct table *table, struct entry *entry, uint64_t key);
void table_remove(struct table *table, struct entry *entry);
struct entry *table_find(const struct table *table, uint64_t key);

/* Frees the entries too, so each must be the start of an allocation. */
void table_fini(struct table *table);

/* The next number of the sequence that *state stands in (SplitMix64). */
uint64_t next_random(uint64_t *state);

#endif
