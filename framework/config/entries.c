#include "entries.h"
#include "words.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int refuse(const char *origin, const char *format, ...)
{
    char text[1280];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    return weft_fail(WEFT_ERR_CONFIG, "%s: %s", origin, text);
}

char *unquote(char *value)
{
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;

    if (!closing || closing[1])
        return value;
    *closing = '\0';
    return trim(value + 1);
}

const struct entry *entries_find(const struct entries *entries, const char *section,
                                 const char *key)
{
    const struct entry *found = NULL;

    for (const struct entry *entry = entries->first; entry; entry = entry->next)
        if (entry->key && strcmp(entry->key, key) == 0 && strcmp(entry->section, section) == 0)
            found = entry;
    return found;
}

bool is_include(const struct entry *entry)
{
    return entry->key && !*entry->section && strcmp(entry->key, INCLUDE_KEY) == 0;
}

static int copy_names(struct arena *arena, struct entry *entry)
{
    char *section = arena_copy(arena, entry->section ? entry->section : entry->key);
    char *key = NULL;

    if (!section)
        return WEFT_ERR_NO_MEMORY;
    if (!entry->section) {
        key = strrchr(section, '.');
        if (!key)
            return refuse(entry->origin, "\"%.80s\" has no section; expected section.key", section);
        *key++ = '\0';
    } else if (entry->key && !(key = arena_copy(arena, entry->key))) {
        return WEFT_ERR_NO_MEMORY;
    }
    entry->section = lower_case(trim(section));
    entry->key = key ? lower_case(trim(key)) : NULL;
    return WEFT_OK;
}

int entries_append(struct entries *entries, struct entry *entry)
{
    if (entries->count == MAX_ENTRIES)
        return refuse(entry->origin, "more than %d sections and settings", MAX_ENTRIES);
    entry->next = NULL;
    entry->layer = entries->layer;
    *(entries->last ? &entries->last->next : &entries->first) = entry;
    entries->last = entry;
    entries->count++;
    return WEFT_OK;
}

int entries_add(struct entries *entries, struct entry entry)
{
    int status = copy_names(entries->arena, &entry);
    if (status != WEFT_OK)
        return status;

    /* In a list the last word wins, so that one can add to it. In a file it is a slip. */
    bool in_file = entry.source == WEFT_SOURCE_FILE || entry.source == WEFT_SOURCE_COMPILED_IN;
    const struct entry *twin =
        entry.key && in_file ? entries_find(entries, entry.section, entry.key) : NULL;
    if (twin && !is_include(twin))
        return refuse(entry.origin, "duplicate key %.80s.%.80s, already set at %s; keep one",
                      entry.section, entry.key, twin->origin);

    struct entry *copy = arena_zeroed(entries->arena, sizeof(*copy));
    if (!copy || (entry.key && !(entry.value = arena_copy(entries->arena, entry.value))))
        return WEFT_ERR_NO_MEMORY;
    *copy = entry;
    return entries_append(entries, copy);
}
