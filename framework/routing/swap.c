/* Putting a plan in force: the first, and each live swap. */
#include "plan.h"

#define FOLLOW_INTERVAL_NS (200 * MILLISECOND_NS)

int plan_adopt(struct weft_context *context, struct weft_config *config)
{
    struct plan *plan;
    int status = plan_open(context, config, context_plan(context), &plan);

    if (status)
        return status;
    if (config->file && stat(config->file, &context->applied) == 0)
        context->seen = context->applied;
    atomic_store_explicit(&context->plan, plan, memory_order_release);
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

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* A file counts only once it has stayed the same between two looks: an editor may be half way. */
static void follow_file(struct weft_context *context, const char *file)
{
    struct stat now, before = context->seen;

    if (stat(file, &now) != 0)
        return;
    context->seen = now;
    if (!same_file(&now, &before) || same_file(&now, &context->applied))
        return;
    if (plan_swap(context, NULL))
        log_write(context->log, WEFT_LOG_ERROR, "the routes stay as they were: %s",
                  weft_last_error());
    else
        log_write(context->log, WEFT_LOG_NOTICE, "applied the new routes of %s", file);
    context->applied = now;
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
