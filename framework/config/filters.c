#include "filters.h"

static bool is_shared(const struct config_module *module)
{
    return !(module->filter.flags & WEFT_FILTER_LOCAL);
}

const char *filters_find(const struct weft_config *config, uint32_t flags)
{
    for (unsigned i = 0; i < config->filter_count; i++)
        if (config->filters[i]->filter.flags & flags)
            return config->filters[i]->info.name;
    return NULL;
}

uint32_t filters_capabilities(const struct weft_config *config, uint32_t capabilities)
{
    return filters_find(config, WEFT_FILTER_EVERY_BYTE)
               ? capabilities & ~(uint32_t)TRANSFER_CAPABILITIES
               : capabilities;
}

uint32_t filters_envelope_size(const struct weft_config *config, uint32_t capabilities)
{
    for (unsigned i = 0; i < config->filter_count; i++)
        if (is_shared(config->filters[i]))
            return ENVELOPE_SIZE + (capabilities & WEFT_HW_RAW_ADDRESS ? ENVELOPE_SENDER_SIZE : 0);
    return 0;
}

uint32_t filters_overhead(const struct weft_config *config, uint32_t capabilities)
{
    uint32_t overhead = filters_envelope_size(config, capabilities);

    for (unsigned i = 0; i < config->filter_count; i++)
        overhead += config->filters[i]->filter.overhead;
    return overhead;
}

void filters_list(const struct weft_config *config, char text[FILTER_LIST_SIZE])
{
    size_t used = 0;

    snprintf(text, FILTER_LIST_SIZE, "none");
    for (unsigned i = 0; i < config->filter_count; i++) {
        const struct weft_module_info *info = &config->filters[i]->info;

        if (is_shared(config->filters[i]))
            used += (size_t)snprintf(text + used, FILTER_LIST_SIZE - used, "%s%s (version %u)",
                                     used ? ", " : "", info->name, info->wire_version);
    }
}
