/* Reading a configuration without starting it. Any thread may call. */
#ifndef WEFT_CONFIG_H
#define WEFT_CONFIG_H

#include <weft/hardware.h>

struct weft_config;

/* Reads and checks every source, as weft_context_open() does. attr may be NULL. The caller closes
 * the configuration, once no other thread uses it. */
WEFT_API int weft_config_open(const struct weft_context_attr *attr, struct weft_config **config);
WEFT_API void weft_config_close(struct weft_config *config);

/* The file that was read, or NULL. It lasts as long as the configuration. */
WEFT_API const char *weft_config_file(const struct weft_config *config);

/* The configuration in force. It is the context's, and lasts until that closes. */
WEFT_API const struct weft_config *weft_context_config(struct weft_context *context);

/* Starts the listed hardware module by itself, tries to open its device, and stops it again.
 * Fills in *found (from `capabilities` to `version`) with the device's values, or else with the
 * descriptor's, and passes on the module's findings if `report` is not NULL. Returns what opening
 * returned. */
WEFT_API int weft_config_probe(const struct weft_config *config, const char *hardware,
                               struct weft_device *found, weft_report_fn *report, void *arg);
/* The same, with the later fields too. `size` is the struct's sizeof. */
WEFT_API int weft_config_probe_sized(const struct weft_config *config, const char *hardware,
                                     struct weft_device *found, size_t size, weft_report_fn *report,
                                     void *arg);

/* ---- Settings ---- */

/* Each overrides the ones before it. */
enum weft_source {
    WEFT_SOURCE_DECLARATION,
    WEFT_SOURCE_COMPILED_IN,
    WEFT_SOURCE_DEFAULTS, /* weft_context_attr.defaults */
    WEFT_SOURCE_FILE,
    WEFT_SOURCE_ENVIRONMENT,
    WEFT_SOURCE_SETTINGS, /* weft_context_attr.settings */
};

/* An effective setting. It lasts as long as its configuration. */
struct weft_setting {
    const char *name;   /* "section.key" */
    const char *text;   /* the value, in its usual spelling */
    uint64_t number;    /* the value, unless it is text */
    const char *origin; /* such as "site.ini:12" */
    enum weft_source source;
    const struct weft_option *option;
};

/* The settings in order of name; NULL after the last. A route has a setting of its own for one
 * hardware only where a source gives one. */
WEFT_API const struct weft_setting *weft_config_setting(const struct weft_config *config,
                                                        size_t index);

/* The setting with this name, in lower case, or NULL. */
WEFT_API const struct weft_setting *weft_config_find(const struct weft_config *config,
                                                     const char *name);

/* Static declarations, ending with a zeroed entry: the core's, whose names are "section.key", and
 * the keys of a route's section, whose defaults are each route's own. */
WEFT_API const struct weft_option *weft_core_options(void);
WEFT_API const struct weft_option *weft_route_options(void);

/* Read "4K", "1.5 MiB", "50us" or "unlimited" as the ini does, or return WEFT_ERR_INVALID. */
WEFT_API int weft_parse_size(const char *text, uint64_t *bytes);
WEFT_API int weft_parse_time(const char *text, uint64_t *ns);

/* Spells a value of any type but text as the ini does. Returns `text`. */
#define WEFT_MAX_VALUE_TEXT 32
WEFT_API const char *weft_format_value(const struct weft_option *option, uint64_t number,
                                       char text[WEFT_MAX_VALUE_TEXT]);

/* ---- Modules ---- */

/* Valid during the callback. */
struct weft_module_file {
    const char *name;
    const char *path;                    /* NULL if it is not installed */
    const struct weft_module_info *info; /* at the library's struct sizes; NULL if it cannot load */
    const char *problem;                 /* why it cannot */
    bool listed;
    bool optional; /* listed with "?" */
};

/* Calls `each` for the listed hardware and protocols, in order, and then for the other modules on
 * the path, which it loads for the moment. */
WEFT_API int weft_config_modules(const struct weft_config *config,
                                 void (*each)(void *arg, const struct weft_module_file *module),
                                 void *arg);

/* Reports whether registrations would be cached in this process, and if not, why. */
WEFT_API void weft_config_probe_cache(const struct weft_config *config, weft_report_fn *report,
                                      void *arg);

#endif
