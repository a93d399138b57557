/* The rules that choose a route. They depend on nothing but a configuration and the terms. */
#ifndef FRAMEWORK_SELECT_H
#define FRAMEWORK_SELECT_H

#include "config/config.h"

#define ROUTED_KINDS (WEFT_ATOMIC + 1)
#define REASON_SIZE 320

/* Beside enum weft_trait: the peer's memory is a named region, which its hardware does not know. */
#define TRAIT_NAMED_REGION (UINT32_C(1) << 31)

static inline bool select_bypasses_named(const struct weft_route *route, uint32_t traits)
{
    return traits & TRAIT_NAMED_REGION &&
           route->capabilities & (route->kind == WEFT_READ ? WEFT_HW_READ : WEFT_HW_WRITE);
}

/* What two endpoints have to work with. It has no padding, so that terms compare as bytes. */
struct terms {
    uint64_t features, peer_features;
    uint64_t peer_routes; /* bits: those whose module and service the peer has */
    uint32_t hardware;    /* index of weft_config.hardware */
    uint32_t capabilities;
    uint32_t mtu;
    uint32_t peer_is_weft;
};

/* The feature bits that the protocols offer on hardware with these capabilities. */
uint64_t select_module_features(const struct config_module *module, uint32_t capabilities);
uint64_t select_features(const struct weft_config *config, uint32_t capabilities);

/* Whether the route can carry the operation at all. If not, says why in `reason` (or NULL). */
bool select_able(const struct weft_config *config, const struct terms *terms, unsigned route,
                 uint64_t length, uint32_t traits, char *reason);

/* Whether an able route must hand the operation on at once: WEFT_OK, or the fallback reason with
 * the error text set. */
int select_objection(const struct weft_config *config, const struct terms *terms, unsigned route,
                     uint32_t traits);

/* Lists the enabled, able routes, best first: by priority, those that prefer the length before
 * those that do not. Returns how many. */
unsigned select_rank(const struct weft_config *config, const struct terms *terms, uint32_t kind,
                     uint64_t length, uint32_t traits, uint8_t ranked[WEFT_MAX_ROUTES]);

/* The largest length up to which nothing changes for any route of this kind. */
uint64_t select_same_up_to(const struct weft_config *config, const struct terms *terms,
                           uint32_t kind, uint64_t length);

#endif
