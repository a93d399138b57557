/* A plan is the protocols and routes of one configuration, started. It never changes: a live swap
 * makes a new one. An old one lasts while it has users, or for good if it started a module. */
#ifndef FRAMEWORK_PLAN_H
#define FRAMEWORK_PLAN_H

#include "config/module.h"
#include "wire/wire.h"

/* Fits the smallest packet. */
#define MAX_ROSTER_SIZE (WEFT_MIN_MTU - 24)

struct route {
    const struct weft_route *declared;
    struct weft_module *module;
    unsigned index;   /* in its plan and configuration */
    unsigned counter; /* in weft_stats.routes: the same in every plan */
    bool baseline;    /* needs nothing that a handshake tells */
};

struct plan {
    struct packet_type types[UINT8_MAX + 1];
    struct weft_context *context;
    struct plan *previous; /* the latest older one that is still open */
    unsigned users;        /* this, `previous` and `lent` need the context's plans_lock */
    bool lent;             /* the application has seen its configuration */
    struct weft_config *config;
    uint32_t epoch;
    struct route routes[WEFT_MAX_ROUTES];

    /* These two lists include all that earlier plans had. */
    struct module *modules[MAX_MODULES];
    unsigned module_count, inherited;
    const char *counters[WEFT_MAX_ROUTES];
    unsigned counter_count;
    unsigned assigned_types;

    /* The modules and services, as Weft peers are told of them. */
    uint8_t roster[MAX_ROSTER_SIZE];
    size_t roster_size;
};

/* Takes over the configuration on success. */
int plan_open(struct weft_context *context, struct weft_config *config, struct plan *previous,
              struct plan **plan);

/* Closes this plan alone, and stops the modules that it added. */
void plan_close(struct plan *plan);

/* The plan in force, which lasts until plan_release(). */
const struct plan *plan_acquire(struct weft_context *context);

/* One more use of a plan that the caller holds. */
void plan_hold(const struct plan *plan);
void plan_release(const struct plan *plan);

/* The configuration in force, which then lasts as long as the context. */
const struct weft_config *plan_lend_config(struct weft_context *context);

/* Starts the configuration and puts it in force. Takes it over on success. */
int plan_adopt(struct weft_context *context, struct weft_config *config);

/* The same for one that is read anew. Needs the context's lock. */
int plan_swap(struct weft_context *context, const struct weft_context_attr *attr);

/* With weft.follow, applies the configuration file again if it has changed. */
void plan_follow(struct weft_context *context);

static inline struct plan *context_plan(struct weft_context *context)
{
    return atomic_load_explicit(&context->plan, memory_order_acquire);
}

/* Builds plan->roster. */
int roster_write(struct plan *plan, const struct weft_context *context);

bool roster_valid(const uint8_t *roster, size_t size);

/* Compares a peer's valid roster with the plan. Returns the routes that the peer can serve, as
 * bits, and writes its numbers for the types that modules were assigned into numbers[]. */
uint64_t roster_compare(const struct plan *plan, const uint8_t *roster, size_t size,
                        uint8_t numbers[UINT8_MAX + 1]);

/* An error if the peer has another wire version of the device's module. */
int roster_check_hardware(const uint8_t *roster, size_t size, const struct device *device);

/* Whether a module has packets that v4 does not. */
static inline bool module_is_private(const struct config_module *module)
{
    return module->unnumbered_count;
}

#endif
