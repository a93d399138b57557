/* Opening a configuration, and asking it questions. */
#include "base/sized.h"
#include "private.h"
#include <stdlib.h>

#define MAX_ATTR_SIZE 4096

static int copy_list(struct arena *arena, const char *const **list)
{
    size_t count = 0;

    if (!*list)
        return WEFT_OK;
    while ((*list)[count])
        count++;

    const char **copy = arena_zeroed(arena, (count + 1) * sizeof(*copy));
    if (!copy)
        return WEFT_ERR_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        if (!(copy[i] = arena_copy(arena, (*list)[i])))
            return WEFT_ERR_NO_MEMORY;
    *list = copy;
    return WEFT_OK;
}

static int copy_attr(struct config_private *rest, const struct weft_context_attr *given)
{
    struct weft_context_attr *attr = &rest->attr;

    if (given && (given->size < sizeof(given->size) || given->size > MAX_ATTR_SIZE))
        return weft_fail(WEFT_ERR_INVALID, "set weft_context_attr.size to the struct's sizeof");
    if (given && !copy_sized(attr, sizeof(*attr), given, given->size))
        return weft_fail(WEFT_ERR_INVALID,
                         "weft_context_attr has fields that Weft %s does not know; upgrade Weft",
                         weft_version());
    attr->size = sizeof(*attr);
    if (attr->config_file && !(attr->config_file = arena_copy(&rest->arena, attr->config_file)))
        return WEFT_ERR_NO_MEMORY;

    int status = copy_list(&rest->arena, &attr->settings);
    return status == WEFT_OK ? copy_list(&rest->arena, &attr->defaults) : status;
}

static int load(struct weft_config *config, const struct weft_context_attr *attr)
{
    static int (*const steps[])(struct weft_config *) = {
        validate_core_entries, load_listed_modules, validate_entries, settle_options, settle_routes,
    };
    struct config_private *rest = config->rest;
    int status = copy_attr(rest, attr);

    rest->entries.arena = &rest->arena;
    if (status == WEFT_OK)
        status = sources_read(&rest->entries, &rest->files, &rest->attr);
    for (size_t i = 0; i < sizeof(steps) / sizeof(*steps) && status == WEFT_OK; i++)
        status = steps[i](config);
    if (status != WEFT_OK)
        return status;
    settings_sort(config);
    fill_core_settings(config);
    config->file = rest->files.count ? rest->files.paths[0] : NULL;
    return WEFT_OK;
}

int weft_config_open(const struct weft_context_attr *attr, struct weft_config **config)
{
    struct {
        struct weft_config config;
        struct config_private rest;
    } *both = calloc(1, sizeof(*both));

    *config = NULL;
    if (!both)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory for a configuration");
    both->config.rest = &both->rest;

    int status = load(&both->config, attr);
    if (status == WEFT_OK)
        *config = &both->config;
    else
        weft_config_close(&both->config);
    return status;
}

void weft_config_close(struct weft_config *config)
{
    if (!config)
        return;
    catalog_fini(&config->rest->catalog);
    arena_fini(&config->rest->arena);
    free(config);
}

const char *weft_config_file(const struct weft_config *config)
{
    return config->file;
}

const struct weft_context_attr *config_attr(const struct weft_config *config)
{
    return &config->rest->attr;
}

static bool can_change(const char *name)
{
    return strcmp(name, "weft.protocols") == 0 || strcmp(name, "weft.module_path") == 0 ||
           strncmp(name, "route.", strlen("route.")) == 0;
}

const char *config_fixed_difference(const struct weft_config *a, const struct weft_config *b)
{
    const struct weft_setting *setting;

    for (size_t i = 0; (setting = weft_config_setting(a, i)); i++) {
        const struct weft_setting *other = weft_config_find(b, setting->name);

        if (other && !can_change(setting->name) && strcmp(setting->text, other->text) != 0)
            return setting->name;
    }
    return NULL;
}

static struct weft_module_file describe(const struct module_file *file)
{
    return (struct weft_module_file){
        .name = file->name,
        .path = file->module.path,
        .info = file->problem ? NULL : &file->module.info,
        .problem = file->problem,
        .listed = file->listed,
        .optional = file->module.optional,
    };
}

int weft_config_modules(const struct weft_config *config,
                        void (*each)(void *arg, const struct weft_module_file *module), void *arg)
{
    const struct catalog *own = &config->rest->catalog;
    /* Other threads may be reading the configuration, so load the rest into another catalog. */
    struct arena arena = {0};
    struct catalog all;
    int status = catalog_init(&all, &arena, weft_config_find(config, "weft.module_path")->text);
    struct weft_module_file module;

    if (status == WEFT_OK)
        status = catalog_load_all(&all);
    for (const struct module_file *file = own->files; file && status == WEFT_OK;
         file = file->next) {
        module = describe(file);
        if (file->listed)
            each(arg, &module);
    }
    for (const struct module_file *file = all.files; file && status == WEFT_OK; file = file->next) {
        const struct module_file *known = catalog_find(own, file->name);

        module = describe(file);
        if (!known || !known->listed)
            each(arg, &module);
    }
    catalog_fini(&all);
    arena_fini(&arena);
    return status;
}
