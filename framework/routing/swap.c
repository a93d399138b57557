/* Putting a plan in force, at first and at each live swap, and closing those left behind. */
#include "config/watch.h"
#include "plan.h"

#define FOLLOW_INTERVAL_NS (200 * MILLISECOND_NS)

const struct plan *plan_acquire(struct weft_context *context)
{
    pthread_mutex_lock(&context->plans_lock);

    struct plan *plan = context_plan(context);

    plan->users++;
    pthread_mutex_unlock(&context->plans_lock);
    return plan;
}

void plan_hold(const struct plan *plan)
{
    pthread_mutex_lock(&plan->context->plans_lock);
    ((struct plan *)plan)->users++;
    pthread_mutex_unlock(&plan->context->plans_lock);
}

void plan_release(const struct plan *held)
{
    struct plan *plan = (struct plan *)held;

    if (!plan)
        return;
    pthread_mutex_lock(&plan->context->plans_lock);

    /* A module stays loaded through the configuration that it started with. */
    bool ends = --plan->users == 0 && !plan->lent && plan->previous &&
                plan->module_count == plan->inherited;

    if (ends) {
        struct plan *newer = context_plan(plan->context);

        while (newer->previous != plan)
            newer = newer->previous;
        newer->previous = plan->previous;
    }
    pthread_mutex_unlock(&plan->context->plans_lock);
    if (ends)
        plan_close(plan);
}

const struct weft_config *plan_lend_config(struct weft_context *context)
{
    pthread_mutex_lock(&context->plans_lock);

    struct plan *plan = context_plan(context);

    plan->lent = true;
    pthread_mutex_unlock(&context->plans_lock);
    return plan->config;
}

int plan_adopt(struct weft_context *context, struct weft_config *config)
{
    bool follows = config->core.follow && config->file;
    struct config_watch *watch = follows ? config_watch_open(config->file) : NULL;
    struct plan *plan, *previous = context_plan(context);

    if (follows && !watch)
        return WEFT_ERR_NO_MEMORY;

    int status = plan_open(context, config, previous, &plan);

    config_watch_close(status ? watch : context->watch);
    if (status)
        return status;
    context->watch = watch;
    atomic_store_explicit(&context->plan, plan, memory_order_release);
    plan_release(previous);
    return WEFT_OK;
}

int plan_swap(struct weft_context *context, const struct weft_context_attr *attr)
{
    const struct weft_config *current = context_plan(context)->config;
    struct weft_config *config;
    int status = weft_config_open(attr ? attr : config_attr(current), &config);

    if (status)
        return status;

    const char *fixed = config_fixed_difference(current, config);

    if (fixed)
        status = weft_fail(
            WEFT_ERR_CONFIG,
            "%s cannot change while the context is open; only protocols and routes can", fixed);
    else
        status = plan_adopt(context, config);
    if (status)
        weft_config_close(config);
    return status;
}

static void follow_file(struct weft_context *context, const char *file)
{
    if (!config_watch_changed(context->watch, file))
        return;
    if (plan_swap(context, NULL))
        log_write(context->log, WEFT_LOG_ERROR, "the routes stay as they were: %s",
                  weft_last_error());
    else
        log_write(context->log, WEFT_LOG_NOTICE, "applied the new routes of %s",
                  context_plan(context)->config->file);
}

void plan_follow(struct weft_context *context)
{
    if (!context->settings.follow || pthread_mutex_trylock(&context->lock) != 0)
        return;

    const char *file = context_plan(context)->config->file;
    uint64_t now_ns = context_now_ns(context);

    if (file && now_ns - context->seen_at_ns >= FOLLOW_INTERVAL_NS) {
        context->seen_at_ns = now_ns;
        follow_file(context, file);
    }
    pthread_mutex_unlock(&context->lock);
}
