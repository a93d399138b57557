/* Opening, reconfiguring and closing contexts. */
#include "assembly.h"
#include "config/watch.h"
#include "engine/thread.h"
#include "memory/registry.h"
#include "routing/plan.h"
#include "wire/describe.h"
#include <stdlib.h>
#include <unistd.h>
#include <weft/inspect.h>

struct weft_context *context_new(const struct weft_config *config)
{
    struct weft_context *context = calloc(1, sizeof(*context));

    if (context)
        context->log = log_open(config_attr(config), config->core.log_level);
    if (!context || !context->log) {
        free(context);
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a context");
        return NULL;
    }
    context->settings = config->core;
    context->pid = getpid();
    pthread_mutex_init(&context->lock, NULL);
    pthread_mutex_init(&context->plans_lock, NULL);
    return context;
}

void context_free(struct weft_context *context)
{
    if (context->thread)
        thread_close(context->thread);
    registry_close(context->registry);
    /* Devices go before the first plan, whose configuration keeps their code loaded. */
    devices_close(context);
    for (struct plan *plan = context_plan(context), *previous; plan; plan = previous) {
        previous = plan->previous;
        plan_close(plan);
    }
    config_watch_close(context->watch);
    log_close(context->log);
    pthread_mutex_destroy(&context->plans_lock);
    pthread_mutex_destroy(&context->lock);
    free(context);
}

int weft_context_open(const struct weft_context_attr *attr, struct weft_context **opened)
{
    struct weft_config *config;

    if (!opened)
        return weft_fail(WEFT_ERR_INVALID, "weft_context_open() has nowhere to put the context");

    int status = weft_config_open(attr, &config);

    if (status)
        return status;

    struct weft_context *context = context_new(config);

    status = context ? devices_open(context, config) : WEFT_ERR_NO_MEMORY;
    if (!status)
        status = registry_open(context, &context->registry);
    if (!status)
        status = plan_adopt(context, config);
    if (status) {
        if (context)
            context_free(context);
        weft_config_close(config);
        return status;
    }
    *opened = context;
    return WEFT_OK;
}

int weft_context_close(struct weft_context *context)
{
    if (!context || context_is_inherited(context))
        return WEFT_OK;
    pthread_mutex_lock(&context->lock);
    unsigned endpoints = context->endpoint_count;
    pthread_mutex_unlock(&context->lock);

    if (endpoints)
        return weft_fail(WEFT_ERR_INVALID, "the context still has %u endpoints: close them first",
                         endpoints);
    context_free(context);
    return WEFT_OK;
}

bool weft_context_has_raw_addresses(const struct weft_context *context)
{
    return context->device_count == 1 &&
           context->devices[0].public.capabilities & WEFT_HW_RAW_ADDRESS;
}

const struct weft_config *weft_context_config(struct weft_context *context)
{
    return plan_lend_config(context);
}

int weft_context_reconfigure(struct weft_context *context, const struct weft_context_attr *attr)
{
    if (!context)
        return weft_fail(WEFT_ERR_INVALID, "weft_context_reconfigure() was given no context");
    pthread_mutex_lock(&context->lock);
    int status = plan_swap(context, attr);
    pthread_mutex_unlock(&context->lock);
    return status;
}

int weft_packet_describe(struct weft_context *context, const void *packet, size_t captured,
                         size_t length, char *text, size_t text_size)
{
    if (!context || !packet || !text || !text_size)
        return weft_fail(WEFT_ERR_INVALID, "weft_packet_describe() was given NULL");

    const struct plan *plan = plan_acquire(context);
    int result = wire_describe(plan->types, packet, captured, length, text, text_size);

    plan_release(plan);
    return result;
}
