#include "table.h"
#include <stdlib.h>

uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static struct entry **bucket_of(const struct table *table, uint64_t key)
{
    return &table->buckets[next_random(&key) & (table->bucket_count - 1)];
}

static void link_in(struct table *table, struct entry *entry)
{
    struct entry **bucket = bucket_of(table, entry->key);

    entry->next = *bucket;
    *bucket = entry;
}

static bool grow(struct table *table)
{
    struct table old = *table;
    size_t bucket_count = old.bucket_count ? 2 * old.bucket_count : 16;
    struct entry **buckets = calloc(bucket_count, sizeof *buckets);

    if (!buckets)
        return false;
    table->buckets = buckets;
    table->bucket_count = bucket_count;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_in(table, entry);
        }
    }
    free(old.buckets);
    return true;
}

bool table_add(struct table *table, struct entry *entry, uint64_t key)
{
    if (table->count == table->bucket_count && !grow(table))
        return false;
    entry->key = key;
    link_in(table, entry);
    table->count++;
    return true;
}

void table_remove(struct table *table, struct entry *entry)
{
    struct entry **at = bucket_of(table, entry->key);

    while (*at != entry)
        at = &(*at)->next;
    *at = entry->next;
    table->count--;
}

struct entry *table_find(const struct table *table, uint64_t key)
{
    struct entry *entry = table->count ? *bucket_of(table, key) : NULL;

    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

void table_fini(struct table *table)
{
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    free(table->buckets);
    *table = (struct table){0};
}
