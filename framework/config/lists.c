/* Loads the modules that weft.hardware, weft.protocols and weft.filters name. */
#include "private.h"
#include "words.h"
#include <string.h>

static const char *list_for(const struct weft_module_info *info)
{
    return info->hardware ? "hardware" : info->filter ? "filters" : "protocols";
}

static bool belongs_in(const struct entry *list, const struct module_file *file)
{
    return !file->problem && strcmp(list->key, list_for(&file->module.info)) == 0;
}

static int refuse_unknown(struct catalog *catalog, const struct entry *list, const char *name,
                          const char *problem, bool optional)
{
    struct speller speller = {.wrong = name};
    int status = catalog_load_all(catalog);

    if (status != WEFT_OK)
        return status;
    for (const struct module_file *file = catalog->files; file; file = file->next)
        if (belongs_in(list, file))
            speller_offer(&speller, file->name);
    /* A "?" excuses a module that is absent, but not one wrong letter in one that is here. */
    if (optional && speller.distance != 1)
        return WEFT_OK;
    return refuse(list->origin, "unknown module \"%s\" (%s)%s", name, problem,
                  speller_advice(&speller));
}

static int refuse_broken(const struct entry *list, const struct module_file *file,
                         const char *problem)
{
    return refuse(list->origin, "cannot load %s: %s", file->module.path, problem);
}

static int add_hardware(struct weft_config *config, const struct entry *list,
                        const struct module_file *file)
{
    if (config->hardware_count == WEFT_MAX_HARDWARE)
        return refuse(list->origin, "more than %d hardware modules", WEFT_MAX_HARDWARE);
    config->hardware[config->hardware_count++] = &file->module;
    return WEFT_OK;
}

static int add_protocol(struct weft_config *config, const struct entry *list,
                        const struct module_file *file)
{
    const struct config_module *module = &file->module;
    unsigned assigned = module->unnumbered_count;

    if (config->protocol_count == MAX_MODULES)
        return refuse(list->origin, "more than %d protocol modules", MAX_MODULES);
    if (config->route_count + module->route_count > WEFT_MAX_ROUTES)
        return refuse(list->origin, "%s makes more than %d routes", file->name, WEFT_MAX_ROUTES);
    for (unsigned i = 0; i < config->protocol_count; i++) {
        if (descriptors_agree(config->protocols[i], module) != WEFT_OK)
            return refuse_broken(list, file, weft_last_error());
        assigned += config->protocols[i]->unnumbered_count;
    }
    if (assigned > FIRST_PRIVATE_TYPE - FIRST_ASSIGNED_TYPE)
        return refuse(list->origin, "%s makes more than %d packet types without a fixed number",
                      file->name, FIRST_PRIVATE_TYPE - FIRST_ASSIGNED_TYPE);
    config->protocols[config->protocol_count++] = module;
    for (unsigned i = 0; i < module->route_count; i++)
        config->routes[config->route_count++] = (struct config_route){module, &module->routes[i]};
    return WEFT_OK;
}

static int add_filter(struct weft_config *config, const struct entry *list,
                      const struct module_file *file)
{
    if (config->filter_count == WEFT_MAX_FILTERS)
        return refuse(list->origin, "more than %d filters", WEFT_MAX_FILTERS);
    config->filters[config->filter_count++] = &file->module;
    return WEFT_OK;
}

static int add_module(struct weft_config *config, const struct entry *list,
                      const struct module_file *file)
{
    const struct weft_module_info *info = &file->module.info;

    if (!belongs_in(list, file))
        return refuse(list->origin, "%s is %s; list it in weft.%s", file->name,
                      info->hardware ? "hardware"
                      : info->filter ? "a filter"
                                     : "a protocol",
                      list_for(info));
    if (info->filter)
        return add_filter(config, list, file);
    return (info->hardware ? add_hardware : add_protocol)(config, list, file);
}

static int load_one(struct weft_config *config, const struct entry *list, char *name)
{
    struct catalog *catalog = &config->rest->catalog;
    char *last = name + strlen(name) - 1;
    bool optional = *last == '?';

    if (optional)
        *last = '\0';
    if (!is_name(name) || is_core_section(name))
        return refuse_unknown(catalog, list, name,
                              "give a name without \".so\", and its directory in weft.module_path",
                              false);

    struct module_file *file = catalog_load(catalog, name);
    if (!file)
        return WEFT_ERR_NO_MEMORY;
    if (file->listed && belongs_in(list, file))
        return refuse(list->origin, "%s is listed twice", name);
    catalog_list(catalog, file);
    file->module.optional = optional;
    if (!file->problem)
        return add_module(config, list, file);
    if (file->module.path)
        return optional ? WEFT_OK : refuse_broken(list, file, file->problem);
    return refuse_unknown(catalog, list, name, file->problem, optional);
}

static int load_list(struct weft_config *config, const struct entry *list)
{
    const char *rest = list->value;
    char name[MAX_WORD];
    int status = WEFT_OK;

    for (unsigned count = 0; status == WEFT_OK && next_word(&rest, name); count++) {
        if (count == 2 * MAX_MODULES)
            return refuse(list->origin, "weft.%s has more than %u names", list->key, count);
        status = load_one(config, list, name);
    }
    return status;
}

static int refuse_empty(const struct catalog *catalog, const struct entry *list)
{
    const char *rest = list->value;
    char name[MAX_WORD];

    if (!next_word(&rest, name))
        return refuse(list->origin, "weft.%s is empty; list at least one module", list->key);
    name[strcspn(name, "?")] = '\0';
    return refuse(list->origin, "no module in weft.%s can be loaded; %s: %s", list->key, name,
                  catalog_find(catalog, name)->problem);
}

int load_listed_modules(struct weft_config *config)
{
    struct config_private *rest = config->rest;
    /* The compiled-in file sets both lists. */
    const struct entry *hardware = entries_find(&rest->entries, "weft", "hardware");
    const struct entry *protocols = entries_find(&rest->entries, "weft", "protocols");
    const struct entry *filters = entries_find(&rest->entries, "weft", "filters");
    const struct entry *path = entries_find(&rest->entries, "weft", "module_path");
    int status = catalog_init(&rest->catalog, &rest->arena, path ? path->value : "");

    if (status == WEFT_ERR_CONFIG && path)
        return refuse(path->origin, "%s", weft_last_error());
    if (status == WEFT_OK)
        status = load_list(config, hardware);
    if (status == WEFT_OK)
        status = load_list(config, protocols);
    if (status == WEFT_OK && filters)
        status = load_list(config, filters);
    if (status == WEFT_OK && !config->hardware_count)
        return refuse_empty(&rest->catalog, hardware);
    if (status == WEFT_OK && !config->protocol_count)
        return refuse_empty(&rest->catalog, protocols);
    return status;
}
