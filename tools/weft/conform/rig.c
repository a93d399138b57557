#include "conform.h"
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>

/* ---- Settings ---- */

static void put(struct settings *settings, const char *setting)
{
    size_t key_length = strcspn(setting, "=") + 1;
    unsigned at = 0;

    while (at < settings->count && strncasecmp(settings->list[at], setting, key_length) != 0)
        at++;
    if (at == settings->count)
        settings->list[++settings->count] = NULL;
    settings->list[at] = setting;
}

void settings_from_user(struct settings *settings, const struct trial *trial)
{
    settings->list[0] = NULL;
    settings->count = settings->used = 0;
    for (const char *const *setting = trial->attr.settings; *setting; setting++)
        put(settings, *setting);
}

void settings_add(struct settings *settings, const char *format, ...)
{
    char *text = settings->text + settings->used;
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(settings->text) - settings->used, format, args);
    va_end(args);
    settings->used += strlen(text) + 1;
    put(settings, text);
}

void settings_for_side(struct settings *settings, const struct trial *trial, bool with_module)
{
    const struct subject *subject = trial->subject;

    settings_from_user(settings, trial);
    if (subject->is_hardware) {
        settings_add(settings, "weft.hardware=%s", subject->name);
    } else {
        settings_add(settings, "weft.hardware=" SIMULATOR);
        settings_add(settings, SIMULATOR ".seed=%" PRIu64, trial->seed);
        settings_add(settings, "weft.protocols=%s%s%s", subject->other_protocols,
                     with_module && *subject->other_protocols ? "," : "",
                     with_module ? subject->name : "");
    }
    if (trial->route && with_module) {
        settings_add(settings, "route.%s.enabled=yes", trial->route->name);
        settings_add(settings, "route.%s.priority=%" PRIu32, trial->route->name, UINT32_MAX);
        settings_add(settings, "route.%s.min_size=0", trial->route->name);
        settings_add(settings, "route.%s.max_size=unlimited", trial->route->name);
    }
}

/* ---- Sides ---- */

static void drop_line(void *arg, enum weft_log_level level, const char *text)
{
}

void side_open(struct side *side, struct trial *trial, const struct settings *settings,
               weft_sink_fn *sink, void *sink_arg)
{
    struct weft_context_attr attr = trial->attr;
    struct weft_ep_attr ep_attr = {.size = sizeof(ep_attr), .sink = sink, .sink_arg = sink_arg};
    struct settings usual;

    if (!settings) {
        settings_for_side(&usual, trial, true);
        settings = &usual;
    }
    attr.settings = settings->list;
    attr.log = trial->in_debugger ? NULL : drop_line; /* trials provoke notices on purpose */
    *side = (struct side){0};
    doing(trial, "opening an endpoint");
    must(trial, weft_context_open(&attr, &side->context), "opening a context");
    must(trial, weft_ep_open(side->context, &ep_attr, &side->ep), "opening an endpoint");
}

void side_close(struct side *side, struct trial *trial)
{
    doing(trial, "closing an endpoint");
    if (side->ep)
        must(trial, weft_ep_close(side->ep), "closing an endpoint");
    if (side->context)
        must(trial, weft_context_close(side->context), "closing a context");
    *side = (struct side){0};
}

/* ---- The pair ---- */

static void introduce(struct trial *trial, struct side *side, const struct side *other)
{
    struct weft_address address;

    weft_ep_address(other->ep, &address);
    must(trial, weft_peer_insert(side->ep, &address, NULL, &side->peer), "inserting a peer");
}

void rig_open(struct rig *rig, struct trial *trial, const struct settings *a,
              const struct settings *b)
{
    *rig = (struct rig){.trial = trial};
    side_open(&rig->a, trial, a, job_sink, rig);
    side_open(&rig->b, trial, b, job_sink, rig);
    introduce(trial, &rig->a, &rig->b);
    introduce(trial, &rig->b, &rig->a);
}

void rig_close(struct rig *rig)
{
    rig_pump(rig, 100); /* time for a second completion to show */
    rig->turbulent = true;
    side_close(&rig->a, rig->trial);
    side_close(&rig->b, rig->trial);
    jobs_free(rig);
}

void rig_pump(struct rig *rig, unsigned rounds)
{
    while (rounds--) {
        if (rig->a.ep && !rig->a.stalled)
            weft_ep_progress(rig->a.ep);
        if (rig->b.ep && !rig->b.stalled)
            weft_ep_progress(rig->b.ep);
        rig->trial->report->pulse++;
    }
}

void rig_wait(struct rig *rig, bool (*is_over)(const void *arg), const void *arg, const char *what)
{
    uint64_t deadline_ms = clock_ms() + rig->trial->patience_ms;

    for (unsigned round = 1; !is_over(arg); round++) {
        rig_pump(rig, 1);
        if (round % 256)
            continue;
        if (clock_ms() > deadline_ms)
            broken(rig->trial, "%s", what);
        if (rig->trial->subject->is_hardware)
            sched_yield(); /* a device in software may need this core */
    }
}

const struct weft_sim_service *rig_sim(struct rig *rig, struct weft_module **provider)
{
    const struct weft_sim_service *sim =
        weft_hardware_service(rig->a.context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, provider);

    if (!sim)
        broken(rig->trial, "%s", weft_last_error());
    return sim;
}
