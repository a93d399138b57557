/* Checks each entry's section, key and value.
 *
 * An entry may be for a module that is not listed, so a name that the listed ones do not explain
 * loads the others. Only the compiled-in file is taken on trust. */
#include "private.h"
#include "value.h"
#include "words.h"
#include <string.h>

/* Beside the statuses: the entry is for something that is not here, and cannot be checked. */
#define ABSENT 1

static int check_value(const struct entry *entry, const struct weft_option *option)
{
    uint64_t number;

    if (value_parse(option, entry->value, &number) == WEFT_OK)
        return WEFT_OK;
    return refuse(entry->origin, "bad value \"%.80s\" for %s.%s: %s", entry->value, entry->section,
                  entry->key, weft_last_error());
}

/* The core's options carry their section in their name; the others are all of one section. */
static int check_key(const struct entry *entry, const struct weft_option *options)
{
    struct speller speller = {.wrong = entry->key};
    char section[WEFT_MAX_NAME];

    if (!entry->key)
        return WEFT_OK;
    for (const struct weft_option *option = options; option->name; option++) {
        bool core = options == weft_core_options();
        const char *key = core ? split_core_name(option, section) : option->name;

        if (core && strcmp(section, entry->section) != 0)
            continue;
        if (strcmp(key, entry->key) == 0)
            return check_value(entry, option);
        speller_offer(&speller, key);
    }
    if (strcmp(entry->key, INCLUDE_KEY) == 0)
        return refuse(entry->origin, "an include belongs at the top of a file, before any section");
    for (const struct weft_option *option = weft_core_options(); option->name; option++)
        if (speller.distance != 1 && strcmp(split_core_name(option, section), entry->key) == 0)
            return refuse(entry->origin, "unknown key \"%s\" in [%s]; it belongs in [%s]",
                          entry->key, entry->section, section);
    return refuse(entry->origin, "unknown key \"%.80s\" in [%s]%s", entry->key, entry->section,
                  options->name ? speller_advice(&speller) : ", which has no options");
}

/* Whether any source's list has this name, even a list that was overridden. */
static bool ever_listed(const struct entries *entries, const char *name)
{
    for (const struct entry *entry = entries->first; entry; entry = entry->next)
        if (entry->key && lists_modules(entry->section, entry->key) &&
            list_names(entry->value, name))
            return true;
    return false;
}

/* WEFT_OK, ABSENT, WEFT_ERR_NOT_FOUND or another error. */
static int find_module(struct config_private *rest, const struct entry *entry, const char *name,
                       const struct weft_module_info **info)
{
    const struct module_file *file = catalog_find(&rest->catalog, name);

    if (!file && entry->source == WEFT_SOURCE_COMPILED_IN)
        return ABSENT;
    if (!is_name(name))
        return WEFT_ERR_NOT_FOUND;
    file = catalog_load(&rest->catalog, name);
    if (!file)
        return WEFT_ERR_NO_MEMORY;
    *info = &file->module.info;
    if (!file->problem)
        return WEFT_OK;
    return file->module.path || ever_listed(&rest->entries, name) ? ABSENT : WEFT_ERR_NOT_FOUND;
}

/* Offers the other names to `speller`, unless that is NULL: spelling is too slow for valid ones. */
static const struct weft_route *known_route(const struct catalog *catalog, const char *name,
                                            struct speller *speller)
{
    for (const struct module_file *file = catalog->files; file; file = file->next) {
        for (unsigned i = 0; i < file->module.route_count; i++) {
            if (strcmp(file->module.routes[i].name, name) == 0)
                return &file->module.routes[i];
            if (speller)
                speller_offer(speller, file->module.routes[i].name);
        }
    }
    return NULL;
}

/* Whether a protocol that is listed with "?" did not load, so that its routes are unknown. */
static bool lacks_optional_protocol(const struct config_private *rest)
{
    const char *list = entries_find(&rest->entries, "weft", "protocols")->value;
    char word[MAX_WORD];

    while (next_word(&list, word)) {
        word[strcspn(word, "?")] = '\0';

        const struct module_file *file = catalog_find(&rest->catalog, word);
        if (file->problem && file->module.optional)
            return true;
    }
    return false;
}

static int find_route(struct config_private *rest, const struct entry *entry, const char *name,
                      const struct weft_route **route)
{
    struct speller speller = {.wrong = name};

    if ((*route = known_route(&rest->catalog, name, NULL)))
        return WEFT_OK;
    if (entry->source == WEFT_SOURCE_COMPILED_IN)
        return ABSENT;
    if (catalog_load_all(&rest->catalog) != WEFT_OK)
        return WEFT_ERR_NO_MEMORY;
    if ((*route = known_route(&rest->catalog, name, &speller)))
        return WEFT_OK;
    if (speller.distance > 1 && lacks_optional_protocol(rest))
        return ABSENT;
    return refuse(entry->origin, "unknown route \"%.80s\"%s", name, speller_advice(&speller));
}

static int check_fallbacks(struct config_private *rest, const struct entry *entry,
                           const struct weft_route *route)
{
    const char *list = entry->value;
    char name[MAX_WORD];
    bool none = false;

    for (unsigned count = 1; next_word(&list, name); count++) {
        const struct weft_route *fallback = NULL;

        none |= strcmp(name, "none") == 0;
        if (none && count > 1)
            return refuse(entry->origin, "the fallback \"none\" must stand alone");
        if (count > MAX_FALLBACKS)
            return refuse(entry->origin, "more than %d fallbacks", MAX_FALLBACKS);

        int status = none ? ABSENT : find_route(rest, entry, name, &fallback);
        if (status < 0)
            return status;
        if (fallback && fallback->kind != route->kind)
            return refuse(entry->origin, "%s carries %s, so it cannot fall back to %s, for %s",
                          route->name, kind_plural(route->kind), name, kind_plural(fallback->kind));
    }
    return WEFT_OK;
}

static int check_hardware_name(struct config_private *rest, const struct entry *entry,
                               const char *name)
{
    const struct weft_module_info *info = NULL;
    struct speller speller = {.wrong = name};
    int status = find_module(rest, entry, name, &info);

    if (status == WEFT_OK ? info->hardware != NULL : status != WEFT_ERR_NOT_FOUND)
        return status;
    if (catalog_load_all(&rest->catalog) != WEFT_OK)
        return WEFT_ERR_NO_MEMORY;
    for (const struct module_file *file = rest->catalog.files; file; file = file->next)
        if (file->module.info.hardware)
            speller_offer(&speller, file->name);
    return refuse(entry->origin, "unknown hardware \"%.80s\" in [%.120s]%s", name, entry->section,
                  speller_advice(&speller));
}

static int check_route_entry(struct config_private *rest, const struct entry *entry)
{
    const char *start = entry->section + strlen(ROUTE_PREFIX), *hardware = strchr(start, '.');
    const struct weft_route *route;
    char name[MAX_WORD];

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, "."), start);

    int status = find_route(rest, entry, name, &route);
    if (status >= 0 && hardware)
        status = check_hardware_name(rest, entry, hardware + 1);
    if (status >= 0)
        status = check_key(entry, weft_route_options());
    if (status >= 0 && route && entry->key && strcmp(entry->key, "fallback") == 0)
        status = check_fallbacks(rest, entry, route);
    return status;
}

static int refuse_section(struct catalog *catalog, const struct entry *entry)
{
    struct speller speller = {.wrong = entry->section};
    const char *dot = strrchr(entry->section, '.');
    const char *hardware = dot != strchr(entry->section, '.') ? dot : "";
    char section[MAX_WORD];

    if (catalog_load_all(catalog) != WEFT_OK)
        return WEFT_ERR_NO_MEMORY;
    for (const struct weft_option *option = weft_core_options(); option->name; option++) {
        split_core_name(option, section);
        speller_offer(&speller, section);
    }
    for (const struct module_file *file = catalog->files; file; file = file->next) {
        for (unsigned i = 0; i < file->module.route_count; i++) {
            snprintf(section, sizeof(section), ROUTE_PREFIX "%s%.32s", file->module.routes[i].name,
                     hardware);
            speller_offer(&speller, section);
        }
        if (file->module.path)
            speller_offer(&speller, file->name);
    }
    return refuse(entry->origin, "unknown section [%.80s]%s", entry->section,
                  speller_advice(&speller));
}

static int check_entry(struct config_private *rest, const struct entry *entry)
{
    const struct weft_module_info *info = NULL;

    if (is_core_section(entry->section))
        return check_key(entry, weft_core_options());
    if (strncmp(entry->section, ROUTE_PREFIX, strlen(ROUTE_PREFIX)) == 0)
        return check_route_entry(rest, entry);

    int status = find_module(rest, entry, entry->section, &info);
    if (status == WEFT_ERR_NOT_FOUND)
        return refuse_section(&rest->catalog, entry);
    return status == WEFT_OK ? check_key(entry, info->options) : status;
}

int validate_core_entries(struct weft_config *config)
{
    int status = WEFT_OK;

    for (struct entry *entry = config->rest->entries.first; entry && !status; entry = entry->next)
        if (is_core_section(entry->section))
            status = check_key(entry, weft_core_options());
    return status;
}

int validate_entries(struct weft_config *config)
{
    for (struct entry *entry = config->rest->entries.first; entry; entry = entry->next) {
        int status = check_entry(config->rest, entry);

        if (status < 0)
            return status;
    }
    return WEFT_OK;
}
