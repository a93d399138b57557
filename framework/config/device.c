#include "device.h"
#include "base/bytes.h"
#include "filters.h"
#include <stdlib.h>

int device_start(struct device *device, struct weft_context *context,
                 const struct weft_config *config, unsigned listed)
{
    const struct config_module *loaded = config->hardware[listed];

    *device = (struct device){
        .public = {.module = &device->module.public,
                   .capabilities = loaded->hardware.capabilities,
                   .mtu = loaded->hardware.mtu},
        .hardware = &loaded->hardware,
        .index = context->device_count,
        .listed = listed,
    };
    return module_start(&device->module, context, config, loaded);
}

int device_open(struct device *device)
{
    const struct weft_hardware *hardware = device->hardware;
    int status = hardware->open_device ? hardware->open_device(&device->public) : WEFT_OK;

    if (status)
        return status;
    if (device->public.mtu < WEFT_MIN_MTU)
        return weft_fail(WEFT_ERR_NO_DEVICE, "its MTU of %u is below the %d that Weft needs",
                         device->public.mtu, WEFT_MIN_MTU);

    const struct weft_config *config = device->module.config;
    uint32_t overhead = filters_overhead(config, device->public.capabilities);

    if (device->public.mtu < WEFT_MIN_MTU + overhead)
        return weft_fail(WEFT_ERR_CONFIG,
                         "weft.filters take %u bytes of its MTU of %u, and Weft needs %d", overhead,
                         device->public.mtu, WEFT_MIN_MTU);
    device->public.capabilities = filters_capabilities(config, device->public.capabilities);
    if (!hardware->transfer)
        device->public.capabilities &= ~(uint32_t)(WEFT_HW_READ | WEFT_HW_WRITE);
    return WEFT_OK;
}

/* A port on a device that pins memory is costly, and one rank need not fill them all. */
static unsigned count_wanted(const struct device *first)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                            "LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE", NULL};
    uint64_t limit = first->module.public.context->settings.max_rails;
    int32_t ranks = launcher_number(variables);

    if (!limit && ranks > 1 && first->public.capabilities & WEFT_HW_PINS_MEMORY)
        limit = max_u64(first->public.rail_count / (uint32_t)ranks, 2);
    return (unsigned)min_u64(min_u64(first->public.rail_count, limit ? limit : UINT64_MAX),
                             WEFT_MAX_RAILS);
}

static int open_rail(struct device *rail, const struct device *first, unsigned number)
{
    int status =
        device_start(rail, first->module.public.context, first->module.config, first->listed);

    if (status)
        return status;
    rail->index = first->index;
    rail->public.first = &first->public;
    rail->public.rail = number;
    snprintf(rail->public.name, sizeof(rail->public.name), "rail%u", number);
    status = device_open(rail);
    if (!status && rail->public.capabilities != first->public.capabilities)
        status = weft_fail(WEFT_ERR_UNSUPPORTED, "it can do other things than the first device");
    if (status)
        module_stop(&rail->module);
    return status;
}

unsigned device_open_rails(struct device *first)
{
    struct weft_context *context = first->module.public.context;
    unsigned wanted = count_wanted(first);

    pthread_mutex_lock(&context->lock);
    if (!first->rails && wanted && (first->rails = calloc(wanted, sizeof(*first->rails)))) {
        for (unsigned i = 0; i < wanted; i++) {
            if (open_rail(&first->rails[first->open_rails], first, i) == WEFT_OK)
                first->open_rails++;
            else
                log_write(context->log, WEFT_LOG_NOTICE, "%s goes on without its rail %u: %s",
                          first->module.public.name, i, weft_last_error());
        }
    }

    unsigned count = first->open_rails;

    pthread_mutex_unlock(&context->lock);
    return count;
}

void device_close(struct device *first)
{
    while (first->open_rails)
        module_stop(&first->rails[--first->open_rails].module);
    free(first->rails);
    module_stop(&first->module);
}
