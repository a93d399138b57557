/* Questions about what loaded modules declare. */
#include "base/bytes.h"
#include "config.h"

const struct weft_service *module_service(const struct config_module *module, const char *name)
{
    for (unsigned i = 0; i < module->service_count; i++) {
        if (strcmp(module->services[i].name, name) == 0)
            return &module->services[i];
    }
    return NULL;
}

bool config_has_service(const struct weft_config *config, const char *name)
{
    for (unsigned i = 0; i < config->protocol_count; i++) {
        if (module_service(config->protocols[i], name))
            return true;
    }
    return false;
}

uint64_t route_largest(const struct weft_route *route, uint32_t mtu)
{
    uint64_t largest = route->largest ? route->largest : WEFT_UNLIMITED;

    return route->flags & WEFT_ROUTE_ONE_PACKET ? min_u64(largest, mtu - MAX_PACKET_HEADERS)
                                                : largest;
}
