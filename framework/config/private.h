/* The steps of opening a configuration, in order. */
#ifndef CONFIG_PRIVATE_H
#define CONFIG_PRIVATE_H

#include "catalog.h"
#include "sources.h"

struct config_private {
    struct arena arena;
    struct weft_context_attr attr;
    struct entries entries;
    struct file_list files;
    struct catalog catalog;
    struct weft_setting *settings; /* sorted, once all are there */
    size_t setting_count, setting_room;
};

#define ROUTE_PREFIX "route."

/* The indexes of weft_route_options(). */
enum route_key {
    ROUTE_ENABLED,
    ROUTE_MIN_SIZE,
    ROUTE_MAX_SIZE,
    ROUTE_PRIORITY,
    ROUTE_FALLBACK,
    ROUTE_KEY_COUNT
};

/* validate.c: first, as a slip such as "modul_path" would otherwise show as a missing module. */
int validate_core_entries(struct weft_config *config);

/* lists.c: loads the modules that weft.hardware, weft.protocols and weft.filters name. */
int load_listed_modules(struct weft_config *config);

/* validate.c: refuses an entry with an unknown name or a bad value, even an overridden one. */
int validate_entries(struct weft_config *config);

/* options.c: makes the settings of the core and of the listed modules. */
int settle_options(struct weft_config *config);
void fill_core_settings(struct weft_config *config);

/* routes.c: makes the routes' settings, and checks that they work together. */
int settle_routes(struct weft_config *config);

/* settings.c: after this, settings can be found by name. */
void settings_sort(struct weft_config *config);

/* What those steps share. */

/* The value that `entry` gives the option or, with no entry, its default. */
struct weft_setting setting_from(const struct weft_option *option, const struct entry *entry);

/* Keeps a copy of the setting as "section.key", with the value in its usual spelling. */
int settings_add(struct weft_config *config, const char *section, const char *key,
                 struct weft_setting setting);

/* Copies the section of a core option, and returns its key. */
const char *split_core_name(const struct weft_option *option, char section[WEFT_MAX_NAME]);
bool is_core_section(const char *name);
/* Whether it is weft.hardware, weft.protocols or weft.filters. */
bool lists_modules(const char *section, const char *key);

/* "messages", "writes" and so on. */
const char *kind_plural(uint32_t kind);

#endif
