/* A configuration: read from all its sources, checked, with its modules loaded but not started.
 * It never changes once loaded. */
#ifndef FRAMEWORK_CONFIG_H
#define FRAMEWORK_CONFIG_H

#include "env/settings.h"
#include <weft/config.h>
#include <weft/filter.h>
#include <weft/protocol.h>
#include <weft/stats.h>

#define MAX_MODULES 32
#define MAX_FALLBACKS 8

/* Where the packet numbers that a module does not fix come from, and the core's own. */
#define FIRST_ASSIGNED_TYPE 160
#define FIRST_PRIVATE_TYPE 240
/* The most that the headers of a one-packet route take. */
#define MAX_PACKET_HEADERS 192

/* A listed module's descriptor, checked and copied at this build's struct sizes. */
struct config_module {
    struct weft_module_info info;
    struct weft_hardware hardware; /* if info.hardware */
    struct weft_filter filter;     /* if info.filter */
    struct weft_packet_type *types;
    struct weft_route *routes;
    struct weft_feature *features;
    struct weft_service *services;
    unsigned type_count, route_count, feature_count, service_count;
    unsigned unnumbered_count; /* types that v4 does not have, whose numbers are assigned */
    const struct weft_module_info *origin; /* the same whenever the same code is loaded */
    const char *path;
    bool optional; /* listed with "?" */
};

/* One route on one hardware. */
struct route_settings {
    bool enabled;
    uint32_t priority;
    uint64_t min_size, max_size;
    unsigned fallback_count;
    uint8_t fallback[MAX_FALLBACKS]; /* indexes of weft_config.routes */
};

struct config_route {
    const struct config_module *module;
    const struct weft_route *route;
    struct route_settings on[WEFT_MAX_HARDWARE]; /* indexed as weft_config.hardware */
};

struct weft_config {
    struct core_settings core;
    const char *file; /* the one that was read, or NULL */
    /* In the ini's order. An optional module that is not installed is left out. */
    const struct config_module *hardware[WEFT_MAX_HARDWARE];
    const struct config_module *protocols[MAX_MODULES];
    const struct config_module *filters[WEFT_MAX_FILTERS];
    struct config_route routes[WEFT_MAX_ROUTES];
    unsigned hardware_count, protocol_count, filter_count, route_count;
    struct config_private *rest;
};

const struct weft_service *module_service(const struct config_module *module, const char *name);
/* Whether one of the protocols offers it. */
bool config_has_service(const struct weft_config *config, const char *name);
/* The longest operation that the route can carry with this MTU. */
uint64_t route_largest(const struct weft_route *route, uint32_t mtu);

/* A copy of the attributes that the configuration was loaded with. */
const struct weft_context_attr *config_attr(const struct weft_config *config);

/* The name of a setting, other than weft.protocols, weft.module_path and the routes', that both
 * have with different values; or NULL. */
const char *config_fixed_difference(const struct weft_config *a, const struct weft_config *b);

#endif
