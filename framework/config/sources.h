/* What the sources say, word for word, before any of it is understood. */
#ifndef CONFIG_SOURCES_H
#define CONFIG_SOURCES_H

#include "arena.h"
#include <weft/config.h>

#define MAX_INI_SIZE (1 << 20)
#define MAX_ENTRIES 8192

/* One "key = value", or a section's heading. Names are in lower case. */
struct entry {
    struct entry *next;
    const char *section;
    const char *key; /* NULL in a heading */
    const char *value;
    const char *origin;
    enum weft_source source;
};

struct entries {
    struct arena *arena;
    struct entry *first, *last; /* in the order read, so the lowest source first */
    unsigned count;
    const char *file;
};

extern const char compiled_in_ini[];

int entries_read(struct entries *entries, const struct weft_context_attr *attr);

/* The last to set the key, or NULL. */
const struct entry *entries_find(const struct entries *entries, const char *section,
                                 const char *key);

/* Appends a copy of `entry`. With no section, the key is "section.key". */
int entries_add(struct entries *entries, struct entry entry);

/* Adds the entries of an ini. `text` is followed by a NUL, and is changed. */
int ini_read(struct entries *entries, enum weft_source source, const char *file, char *text,
             size_t length);

/* Takes away the quotes around a whole value, in place. */
char *unquote(char *value);

/* Sets the error text to "origin: ..." and returns WEFT_ERR_CONFIG. */
int refuse(const char *origin, const char *format, ...) WEFT_PRINTF(2, 3);

#endif
