#include "sources.h"
#include "words.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INSTALLED_INI SYSCONFDIR "/weft.ini"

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

int entries_add(struct entries *entries, struct entry entry)
{
    if (entries->count == MAX_ENTRIES)
        return refuse(entry.origin, "more than %d sections and settings", MAX_ENTRIES);

    int status = copy_names(entries->arena, &entry);
    if (status != WEFT_OK)
        return status;

    /* In a list the last word wins, so that one can add to it. In a file it is a slip. */
    bool in_file = entry.source == WEFT_SOURCE_FILE || entry.source == WEFT_SOURCE_COMPILED_IN;
    const struct entry *twin =
        entry.key && in_file ? entries_find(entries, entry.section, entry.key) : NULL;
    if (twin && twin->source == entry.source)
        return refuse(entry.origin, "duplicate key %.80s.%.80s, already set at %s; keep one",
                      entry.section, entry.key, twin->origin);

    struct entry *copy = arena_zeroed(entries->arena, sizeof(*copy));
    if (!copy || (entry.key && !(entry.value = arena_copy(entries->arena, entry.value))))
        return WEFT_ERR_NO_MEMORY;
    *copy = entry;
    *(entries->last ? &entries->last->next : &entries->first) = copy;
    entries->last = copy;
    entries->count++;
    return WEFT_OK;
}

static int read_setting(struct entries *entries, enum weft_source source, const char *origin,
                        const char *setting)
{
    char *name = arena_copy(entries->arena, setting);

    if (!name)
        return WEFT_ERR_NO_MEMORY;

    char *equals = strchr(name, '=');
    if (!equals)
        return refuse(origin, "expected section.key=value, not \"%.80s\"", setting);
    *equals = '\0';
    return entries_add(entries, (struct entry){.key = name,
                                               .value = unquote(trim(equals + 1)),
                                               .origin = origin,
                                               .source = source});
}

static int read_list(struct entries *entries, enum weft_source source, const char *origin,
                     const char *const *list)
{
    int status = WEFT_OK;

    for (; list && *list && status == WEFT_OK; list++)
        status = read_setting(entries, source, origin, *list);
    return status;
}

static int read_environment(struct entries *entries)
{
    const char *variable = secure_getenv("WEFT_SET");
    char *rest = arena_copy(entries->arena, variable ? variable : "");
    int status = rest ? WEFT_OK : WEFT_ERR_NO_MEMORY;

    while (rest && status == WEFT_OK) {
        const char *setting = trim(strsep(&rest, ";"));

        if (*setting)
            status = read_setting(entries, WEFT_SOURCE_ENVIRONMENT, "WEFT_SET", setting);
    }
    return status;
}

static int read_stream(struct entries *entries, FILE *stream, const char *path)
{
    char *text = malloc(MAX_INI_SIZE + 1);
    int status;

    if (!text)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory while reading %s", path);

    size_t length = fread(text, 1, MAX_INI_SIZE + 1, stream);
    if (ferror(stream)) {
        status = refuse(path, "cannot read the file: %s", strerror(errno));
    } else if (length > MAX_INI_SIZE) {
        status = refuse(path, "the file is larger than 1 MiB; is it an ini?");
    } else {
        text[length] = '\0';
        status = ini_read(entries, WEFT_SOURCE_FILE, path, text, length);
    }
    free(text);
    return status;
}

static int read_file(struct entries *entries, const char *given)
{
    const char *named = given ? given : secure_getenv("WEFT_CONFIG");
    bool installed = !named || !*named;
    const char *path = installed ? INSTALLED_INI : named;
    FILE *stream = fopen(path, "re");

    if (!stream && installed && (errno == ENOENT || errno == ENOTDIR))
        return WEFT_OK;
    if (!stream)
        return refuse(path, "cannot open the configuration%s: %s",
                      given || installed ? "" : " that WEFT_CONFIG names", strerror(errno));
    entries->file = arena_copy(entries->arena, path);

    int status = entries->file ? read_stream(entries, stream, path) : WEFT_ERR_NO_MEMORY;
    fclose(stream);
    return status;
}

int entries_read(struct entries *entries, const struct weft_context_attr *attr)
{
    char *text = arena_copy(entries->arena, compiled_in_ini);

    if (!text)
        return WEFT_ERR_NO_MEMORY;

    int status =
        ini_read(entries, WEFT_SOURCE_COMPILED_IN, "compiled-in weft.ini", text, strlen(text));
    if (status == WEFT_OK)
        status = read_list(entries, WEFT_SOURCE_DEFAULTS, "the program's defaults", attr->defaults);
    if (status == WEFT_OK)
        status = read_file(entries, attr->config_file);
    if (status == WEFT_OK)
        status = read_environment(entries);
    if (status == WEFT_OK)
        status = read_list(entries, WEFT_SOURCE_SETTINGS, "--set or the API", attr->settings);
    return status;
}
