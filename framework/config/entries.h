/* What the sources say, word for word, before any of it is understood. */
#ifndef CONFIG_ENTRIES_H
#define CONFIG_ENTRIES_H

#include "arena.h"
#include <weft/config.h>

#define MAX_ENTRIES 8192
#define INCLUDE_KEY "include"

/* One "key = value", or a section's heading. Names are in lower case. */
struct entry {
    struct entry *next;
    const char *section;
    const char *key; /* NULL in a heading */
    const char *value;
    const char *origin;
    enum weft_source source;
    unsigned layer; /* higher in each source or file that overrides the one before */
};

struct entries {
    struct arena *arena;
    struct entry *first, *last; /* in the order read, so the lowest source first */
    unsigned count;
    unsigned layer; /* of the next entries */
};

/* The last to set the key, or NULL. */
const struct entry *entries_find(const struct entries *entries, const char *section,
                                 const char *key);

/* Appends a copy of `entry`. With no section, the key is "section.key". */
int entries_add(struct entries *entries, struct entry entry);

/* Appends the entry itself, which was in another list of the same arena. */
int entries_append(struct entries *entries, struct entry *entry);

/* Whether it is an "include = FILE", whose section is empty. */
bool is_include(const struct entry *entry);

/* Takes away the quotes around a whole value, in place. */
char *unquote(char *value);

/* Sets the error text to "origin: ..." and returns WEFT_ERR_CONFIG. */
int refuse(const char *origin, const char *format, ...) WEFT_PRINTF(2, 3);

#endif
