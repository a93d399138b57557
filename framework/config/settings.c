/* The values that options end up with, by name. */
#include "private.h"
#include "value.h"
#include "words.h"
#include <stdlib.h>
#include <string.h>

struct weft_setting setting_from(const struct weft_option *option, const struct entry *entry)
{
    struct weft_setting setting = {
        .text = option->default_text ? option->default_text : "",
        .origin = "default",
        .source = WEFT_SOURCE_DECLARATION,
        .option = option,
    };

    if (entry) {
        setting.text = entry->value;
        setting.origin = entry->origin;
        setting.source = entry->source;
    }
    /* Entries and defaults have both been checked by now. */
    value_parse(option, setting.text, &setting.number);
    return setting;
}

bool lists_modules(const char *section, const char *key)
{
    return strcmp(section, "weft") == 0 &&
           (strcmp(key, "hardware") == 0 || strcmp(key, "protocols") == 0 ||
            strcmp(key, "filters") == 0);
}

static const char *usual_spelling(struct arena *arena, const struct weft_setting *setting,
                                  bool is_list)
{
    char word[MAX_WORD], *list;

    if (setting->option->type != WEFT_OPTION_TEXT)
        return arena_copy(arena, weft_format_value(setting->option, setting->number, word));
    if (!is_list)
        return setting->text;
    list = arena_zeroed(arena, 2 * strlen(setting->text) + 1);

    char *end = list;
    for (const char *rest = setting->text; list && next_word(&rest, word);)
        end += sprintf(end, "%s%s", end == list ? "" : ", ", word);
    return list;
}

int settings_add(struct weft_config *config, const char *section, const char *key,
                 struct weft_setting setting)
{
    struct config_private *rest = config->rest;
    bool is_list =
        lists_modules(section, key) ||
        (strncmp(section, ROUTE_PREFIX, strlen(ROUTE_PREFIX)) == 0 && strcmp(key, "fallback") == 0);

    if (rest->setting_count == rest->setting_room) {
        size_t room = 2 * rest->setting_room + 128;
        struct weft_setting *grown = arena_zeroed(&rest->arena, room * sizeof(*grown));

        if (!grown)
            return WEFT_ERR_NO_MEMORY;
        if (rest->settings)
            memcpy(grown, rest->settings, rest->setting_count * sizeof(*grown));
        rest->settings = grown;
        rest->setting_room = room;
    }
    setting.name = arena_print(&rest->arena, "%s.%s", section, key);
    setting.text = setting.name ? usual_spelling(&rest->arena, &setting, is_list) : NULL;
    if (!setting.text)
        return WEFT_ERR_NO_MEMORY;
    rest->settings[rest->setting_count++] = setting;
    return WEFT_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct weft_setting *)a)->name, ((const struct weft_setting *)b)->name);
}

void settings_sort(struct weft_config *config)
{
    struct config_private *rest = config->rest;

    qsort(rest->settings, rest->setting_count, sizeof(*rest->settings), by_name);
}

const struct weft_setting *weft_config_setting(const struct weft_config *config, size_t index)
{
    return index < config->rest->setting_count ? &config->rest->settings[index] : NULL;
}

const struct weft_setting *weft_config_find(const struct weft_config *config, const char *name)
{
    const struct weft_setting wanted = {.name = name};

    return bsearch(&wanted, config->rest->settings, config->rest->setting_count, sizeof(wanted),
                   by_name);
}
