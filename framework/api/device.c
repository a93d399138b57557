/* Opening a context's hardware, and the filters above it. */
#include "assembly.h"
#include "config/announce.h"
#include <weft/config.h>

static int add_device(struct weft_context *context, const struct weft_config *config,
                      unsigned listed)
{
    struct device *device = &context->devices[context->device_count];
    const struct config_module *loaded = config->hardware[listed];
    int status = device_start(device, context, config, listed);

    if (status)
        return status;
    status = device_open(device);
    if (status) {
        weft_fail(status, "%s cannot open: %s", loaded->info.name, weft_last_error());
        module_stop(&device->module);
        return status;
    }
    if (device->hardware->now_ns && !context->simulator)
        context->simulator = device;
    context->device_count++;
    return WEFT_OK;
}

static int start_filters(struct weft_context *context, const struct weft_config *config)
{
    for (unsigned i = 0; i < config->filter_count; i++) {
        int status = module_start(&context->filters[i], context, config, config->filters[i]);

        if (status)
            return status;
        context->filter_count++;
    }
    return WEFT_OK;
}

int devices_open(struct weft_context *context, const struct weft_config *config)
{
    for (unsigned i = 0; i < config->hardware_count; i++) {
        int status = add_device(context, config, i);

        if (status && !config->hardware[i]->optional)
            return weft_fail(status,
                             "%s (to go on without it, list it as \"%s?\" in weft.hardware)",
                             weft_last_error(), config->hardware[i]->info.name);
        if (status)
            announce_no_device(context, config, config->hardware[i], status);
    }
    if (!context->device_count)
        return weft_fail(WEFT_ERR_NO_DEVICE,
                         "nothing in weft.hardware could be opened; `weft info` says why");
    announce_start(context, config);
    return start_filters(context, config);
}

void devices_close(struct weft_context *context)
{
    while (context->filter_count)
        module_stop(&context->filters[--context->filter_count]);
    context->simulator = NULL;
    while (context->device_count)
        device_close(&context->devices[--context->device_count]);
}

const void *weft_hardware_service(struct weft_context *context, const char *name, uint32_t version,
                                  struct weft_module **provider)
{
    if (!context || !name || !provider) {
        weft_fail(WEFT_ERR_INVALID, "weft_hardware_service() was given NULL");
        return NULL;
    }
    for (unsigned i = 0; i < context->device_count; i++) {
        struct module *module = &context->devices[i].module;
        const struct weft_service *service = module_service(module->loaded, name);

        if (service && service->version == version) {
            *provider = &module->public;
            return service->functions;
        }
    }
    weft_fail(WEFT_ERR_NOT_FOUND,
              "nothing in weft.hardware offers version %u of the service \"%s\"", version, name);
    return NULL;
}
