/* Opening hardware just to look at it. */
#include "assembly.h"
#include "base/sized.h"

static int probe(struct weft_context *context, const struct weft_config *config, unsigned listed,
                 struct weft_device *found, weft_report_fn *report, void *arg)
{
    struct device *device = &context->devices[0];
    char cause[1024];
    int status = device_start(device, context, config, listed);

    *found = device->public;
    if (status)
        return status;
    status = device_open(device);
    snprintf(cause, sizeof(cause), "%s", weft_last_error());
    if (!status)
        *found = device->public;
    if (report && device->hardware->inspect)
        device->hardware->inspect(&device->module.public, report, arg);
    module_stop(&device->module);
    return status ? weft_fail(status, "%s", cause) : WEFT_OK;
}

int weft_config_probe_sized(const struct weft_config *config, const char *hardware,
                            struct weft_device *found, size_t size, weft_report_fn *report,
                            void *arg)
{
    unsigned listed = 0;

    if (!config || !hardware || !found)
        return weft_fail(WEFT_ERR_INVALID, "weft_config_probe() was given NULL");
    while (listed < config->hardware_count &&
           strcmp(config->hardware[listed]->info.name, hardware) != 0)
        listed++;
    if (listed == config->hardware_count)
        return weft_fail(WEFT_ERR_NOT_FOUND, "%s is not in weft.hardware", hardware);

    struct weft_context *context = context_new(config);

    if (!context)
        return WEFT_ERR_NO_MEMORY;

    struct weft_device device;
    int status = probe(context, config, listed, &device, report, arg);

    device.module = NULL;
    memcpy(memset(found, 0, size), &device, size < sizeof(device) ? size : sizeof(device));
    context_free(context);
    return status;
}

int weft_config_probe(const struct weft_config *config, const char *hardware,
                      struct weft_device *found, weft_report_fn *report, void *arg)
{
    return weft_config_probe_sized(config, hardware, found,
                                   SIZE_THROUGH(struct weft_device, version), report, arg);
}
