/* Opening, reconfiguring and closing contexts. */
#include "context.h"
#include "memory/registry.h"
#include "routing/plan.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>
#include <weft/config.h>

#define FOLLOW_INTERVAL_NS 200000000U

bool context_is_inherited(const struct weft_context *context)
{
    return context->pid != getpid();
}

uint64_t context_now_ns(struct weft_context *context)
{
    struct timespec now;

    if (context->simulator)
        return context->simulator->hardware->now_ns(&context->simulator->public);
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

int context_random(struct weft_context *context, void *bytes, size_t length)
{
    if (context->simulator && context->simulator->hardware->random) {
        context->simulator->hardware->random(&context->simulator->public, bytes, length);
        return WEFT_OK;
    }
    for (size_t filled = 0; filled < length;) {
        ssize_t got = getrandom((char *)bytes + filled, length - filled, 0);

        if (got < 0 && errno != EINTR)
            return weft_fail(WEFT_ERR_SYSTEM, "getrandom() failed: %s", strerror(errno));
        filled += got > 0 ? (size_t)got : 0;
    }
    return WEFT_OK;
}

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
    return context;
}

void context_free(struct weft_context *context)
{
    if (context->registry)
        registry_close(context->registry);
    /* Devices go before the first plan, whose configuration keeps their code loaded. */
    devices_close(context);
    for (struct plan *plan = context_plan(context), *previous; plan; plan = previous) {
        previous = plan->previous;
        plan_close(plan);
    }
    log_close(context->log);
    pthread_mutex_destroy(&context->lock);
    free(context);
}

static int adopt(struct weft_context *context, struct weft_config *config)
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
        status = adopt(context, config);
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
    return context_plan(context)->config;
}

static int reconfigure(struct weft_context *context, const struct weft_context_attr *attr)
{
    const struct weft_config *current = weft_context_config(context);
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
        status = adopt(context, config);
    if (status)
        weft_config_close(config);
    return status;
}

int weft_context_reconfigure(struct weft_context *context, const struct weft_context_attr *attr)
{
    if (!context)
        return weft_fail(WEFT_ERR_INVALID, "weft_context_reconfigure() was given no context");
    pthread_mutex_lock(&context->lock);
    int status = reconfigure(context, attr);
    pthread_mutex_unlock(&context->lock);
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
    if (reconfigure(context, NULL))
        log_write(context->log, WEFT_LOG_ERROR, "the routes stay as they were: %s",
                  weft_last_error());
    else
        log_write(context->log, WEFT_LOG_NOTICE, "applied the new routes of %s", file);
    context->applied = now;
}

void context_follow(struct weft_context *context)
{
    if (!context->settings.follow || pthread_mutex_trylock(&context->lock) != 0)
        return;

    const char *file = weft_context_config(context)->file;
    uint64_t now_ns = context_now_ns(context);

    if (file && now_ns - context->seen_at_ns >= FOLLOW_INTERVAL_NS) {
        context->seen_at_ns = now_ns;
        follow_file(context, file);
    }
    pthread_mutex_unlock(&context->lock);
}
