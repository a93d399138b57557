#include "select.h"
#include "base/bytes.h"
#include "config/filters.h"
#include <inttypes.h>
#include <stdarg.h>

uint64_t select_module_features(const struct config_module *module, uint32_t capabilities)
{
    uint64_t features = 0;

    for (unsigned i = 0; i < module->feature_count; i++) {
        if (!(module->features[i].capabilities & ~capabilities))
            features |= (uint64_t)1 << module->features[i].bit;
    }
    return features;
}

uint64_t select_features(const struct weft_config *config, uint32_t capabilities)
{
    uint64_t features = 0;

    for (unsigned i = 0; i < config->protocol_count; i++)
        features |= select_module_features(config->protocols[i], capabilities);
    return features;
}

/* The name of the lowest of these bits. */
static const char *feature_name(const struct weft_config *config, uint64_t features)
{
    for (unsigned i = 0; i < config->protocol_count; i++) {
        const struct config_module *module = config->protocols[i];

        for (unsigned j = 0; j < module->feature_count; j++) {
            if (module->features[j].bit == __builtin_ctzll(features))
                return module->features[j].name;
        }
    }
    return "a feature that no loaded module offers";
}

static const char *trait_name(uint32_t traits)
{
    static const char *const names[] = {"delivery complete", "completion data",
                                        "completion data wider than 32 bits",
                                        "completion data with a vector", "so long a vector"};
    unsigned lowest = (unsigned)__builtin_ctz(traits);

    return lowest < sizeof(names) / sizeof(*names) ? names[lowest] : "such an operation";
}

static const char *capability_name(uint32_t capabilities)
{
    if (capabilities & WEFT_HW_READ)
        return "read";
    return capabilities & WEFT_HW_WRITE ? "write" : "do what it needs";
}

WEFT_PRINTF(2, 3) static bool unable(char *reason, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (reason)
        vsnprintf(reason, REASON_SIZE, format, args);
    va_end(args);
    return false;
}

static bool peer_serves(const struct terms *terms, unsigned route)
{
    return terms->peer_routes >> route & 1;
}

bool select_able(const struct weft_config *config, const struct terms *terms, unsigned index,
                 uint64_t length, uint32_t traits, char *reason)
{
    const struct weft_route *route = config->routes[index].route;
    uint64_t missing_here = route->features & ~terms->features;
    uint64_t missing_there = route->features & ~terms->peer_features;

    if (length < route->smallest)
        return unable(reason, "it carries nothing below %" PRIu64 " bytes", route->smallest);
    if (length > route_largest(route, terms->mtu))
        return unable(reason, "it carries at most %" PRIu64 " bytes",
                      route_largest(route, terms->mtu));
    if (traits & route->refused_traits)
        return unable(reason, "it does not carry %s", trait_name(traits & route->refused_traits));
    if (select_bypasses_named(route, traits))
        return unable(reason, "hardware cannot reach a named region");
    if (route->capabilities & ~filters_capabilities(config, route->capabilities))
        return unable(reason, "%s must see every byte, so the hardware's reads and writes are off",
                      filters_find(config, WEFT_FILTER_EVERY_BYTE));
    if (route->capabilities & ~terms->capabilities)
        return unable(reason, "the hardware cannot %s",
                      capability_name(route->capabilities & ~terms->capabilities));
    if (route->service && !config_has_service(config, route->service))
        return unable(reason, "no module in weft.protocols offers the service \"%s\"",
                      route->service);
    if (missing_here)
        return unable(reason, "this side lacks %s", feature_name(config, missing_here));
    if (route->flags & WEFT_ROUTE_INSISTS)
        return true;
    if (!peer_serves(terms, index))
        return unable(reason, "the peer lacks %s%s", config->routes[index].module->info.name,
                      route->service ? " or its service" : "");
    if (missing_there)
        return unable(reason, "the peer lacks %s", feature_name(config, missing_there));
    return true;
}

int select_objection(const struct weft_config *config, const struct terms *terms, unsigned index,
                     uint32_t traits)
{
    const struct weft_route *route = config->routes[index].route;
    uint64_t unequal = (terms->features ^ terms->peer_features) & route->equal_features;

    if (!peer_serves(terms, index) || (route->features & ~terms->peer_features))
        return weft_fail(WEFT_ERR_PEER_LACKS,
                         "the peer lacks %s, or has another version of it: add it to the peer's "
                         "weft.protocols",
                         config->routes[index].module->info.name);
    if (unequal && (traits & route->equal_for_traits)) {
        const char *name = feature_name(config, unequal);
        bool here = terms->features >> __builtin_ctzll(unequal) & 1;

        return weft_fail(WEFT_ERR_FEATURE_MISMATCH,
                         "%s is %s here and %s at the peer: set %s the same on both sides", name,
                         here ? "on" : "off", here ? "off" : "on", name);
    }
    return WEFT_OK;
}

static bool is_preferred(const struct weft_config *config, const struct terms *terms,
                         unsigned route, uint64_t length)
{
    const struct route_settings *settings = &config->routes[route].on[terms->hardware];

    return settings->min_size <= length && length <= settings->max_size;
}

unsigned select_rank(const struct weft_config *config, const struct terms *terms, uint32_t kind,
                     uint64_t length, uint32_t traits, uint8_t ranked[WEFT_MAX_ROUTES])
{
    uint64_t scores[WEFT_MAX_ROUTES];
    unsigned count = 0;

    for (unsigned i = 0; i < config->route_count; i++) {
        const struct route_settings *settings = &config->routes[i].on[terms->hardware];

        if (config->routes[i].route->kind != kind || !settings->enabled ||
            !select_able(config, terms, i, length, traits, NULL))
            continue;

        uint64_t score =
            (uint64_t)is_preferred(config, terms, i, length) << 32 | settings->priority;
        unsigned at = count++;

        for (; at > 0 && scores[at - 1] < score; at--) {
            scores[at] = scores[at - 1];
            ranked[at] = ranked[at - 1];
        }
        scores[at] = score;
        ranked[at] = (uint8_t)i;
    }
    return count;
}

uint64_t select_same_up_to(const struct weft_config *config, const struct terms *terms,
                           uint32_t kind, uint64_t length)
{
    uint64_t last = WEFT_UNLIMITED;

    for (unsigned i = 0; i < config->route_count; i++) {
        const struct weft_route *route = config->routes[i].route;
        const struct route_settings *settings = &config->routes[i].on[terms->hardware];
        /* A lower bound of 0 wraps around to no edge at all. */
        uint64_t edges[] = {route->smallest - 1, route_largest(route, terms->mtu),
                            settings->min_size - 1, settings->max_size};

        for (unsigned j = 0; route->kind == kind && j < 4; j++) {
            if (edges[j] >= length)
                last = min_u64(last, edges[j]);
        }
    }
    return last;
}
