/* Starting and stopping modules, and the options that they ask for. */
#include "module.h"

int module_start(struct module *module, struct weft_context *context,
                 const struct weft_config *config, const struct config_module *loaded)
{
    module->public = (struct weft_module){.context = context, .name = loaded->info.name};
    module->loaded = loaded;
    module->config = config;
    if (!loaded->info.start)
        return WEFT_OK;

    weft_fail(WEFT_OK, "it gave no reason");

    int status = loaded->info.start(&module->public);

    if (!status)
        return WEFT_OK;
    return weft_fail(status < 0 ? status : WEFT_ERR_INVALID, "%s did not start: %s", loaded->path,
                     weft_last_error());
}

void module_stop(struct module *module)
{
    if (module->loaded->info.stop)
        module->loaded->info.stop(&module->public);
}

static const struct weft_setting *find_option(const struct weft_module *self, const char *option)
{
    static const struct weft_setting undeclared = {.text = ""};
    const struct module *module = (const struct module *)self;
    char name[2 * WEFT_MAX_NAME + 1];

    snprintf(name, sizeof(name), "%s.%s", module->loaded->info.name, option);
    const struct weft_setting *setting = weft_config_find(module->config, name);
    return setting ? setting : &undeclared;
}

uint64_t weft_option_number(const struct weft_module *self, const char *name)
{
    return find_option(self, name)->number;
}

const char *weft_option_text(const struct weft_module *self, const char *name)
{
    return find_option(self, name)->text;
}
