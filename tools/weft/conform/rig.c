#include "conform.h"
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>

#define SIMULATED_PAUSE_S 120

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

static void settings_from_user(struct settings *settings, const struct trial *trial)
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

void settings_add_peers(struct settings *settings, const struct trial *trial)
{
    for (const char *const *setting = trial->peer_settings; *setting; setting++)
        put(settings, *setting);
}

void settings_for_side(struct settings *settings, const struct trial *trial, bool with_module)
{
    const struct subject *subject = trial->subject;

    settings_from_user(settings, trial);
    if (subject->is_hardware) {
        settings_add(settings, "weft.hardware=%s", subject->name);
    } else if (subject->is_filter) {
        settings_add(settings, "weft.hardware=" SIMULATOR);
        settings_add(settings, SIMULATOR ".seed=%" PRIu64, trial->seed);
        settings_add(settings, "weft.filters=%s", subject->name);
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

void side_open(struct side *side, enum role role, struct trial *trial,
               const struct settings *settings, weft_sink_fn *sink, void *sink_arg)
{
    struct weft_context_attr attr = trial->attr;
    struct weft_ep_attr ep_attr = {.size = sizeof(ep_attr), .sink = sink, .sink_arg = sink_arg};
    struct settings own;

    if (settings)
        own = *settings;
    else
        settings_for_side(&own, trial, true);
    if (role == SIDE_B)
        settings_add_peers(&own, trial);
    attr.settings = own.list;
    attr.log = trial->in_debugger ? NULL : drop_line; /* trials provoke notices on purpose */
    *side = (struct side){.role = role};
    doing(trial, "opening an endpoint");
    must(trial, weft_context_open(&attr, &side->context), "opening a context");
    must(trial, weft_ep_open(side->context, &ep_attr, &side->ep), "opening an endpoint");
}

void side_meet(struct side *side, const struct side *other, struct trial *trial)
{
    struct weft_address address;

    weft_ep_address(other->ep, &address);
    must(trial, weft_peer_insert(side->ep, &address, NULL, &side->peers[other->role]),
         "inserting a peer");
}

bool side_close_endpoint(struct side *side, struct trial *trial)
{
    doing(trial, "closing an endpoint");

    int status = weft_ep_close(side->ep);

    side->ep = NULL;
    if (status != WEFT_ERR_UNDELIVERED)
        must(trial, status, "closing an endpoint");
    return status == WEFT_OK;
}

void side_close(struct side *side, struct trial *trial)
{
    if (side->ep)
        side_close_endpoint(side, trial);
    if (side->context)
        must(trial, weft_context_close(side->context), "closing a context");
    side->context = NULL;
}

/* ---- The rig ---- */

void rig_open(struct rig *rig, struct trial *trial, const struct settings *a,
              const struct settings *b)
{
    *rig = (struct rig){.trial = trial};
    side_open(&rig->a, SIDE_A, trial, a, job_sink, rig);
    side_open(&rig->b, SIDE_B, trial, b, job_sink, rig);
    side_meet(&rig->a, &rig->b, trial);
    side_meet(&rig->b, &rig->a, trial);
}

void rig_close(struct rig *rig)
{
    rig_pump(rig, 100); /* time for a second completion to show */
    rig->turbulent = true;
    side_close(&rig->a, rig->trial);
    side_close(&rig->b, rig->trial);
    side_close(&rig->c, rig->trial);
    jobs_free(rig);
}

void rig_pump(struct rig *rig, unsigned rounds)
{
    const struct side *const sides[] = {&rig->a, &rig->b, &rig->c};

    while (rounds--) {
        for (size_t i = 0; i < COUNT(sides); i++)
            if (sides[i]->ep && !sides[i]->stalled)
                weft_ep_progress(sides[i]->ep);
        rig->trial->report->pulse++;
    }
}

void rig_wait(struct rig *rig, bool (*is_over)(const void *arg), const void *arg, const char *what)
{
    uint64_t deadline_ms = now_ms() + rig->trial->patience_ms;

    for (unsigned round = 1; !is_over(arg); round++) {
        rig_pump(rig, 1);
        if (round % 256)
            continue;
        if (now_ms() > deadline_ms)
            broken(rig->trial, "%s", what);
        if (rig->trial->subject->is_hardware)
            sched_yield(); /* a device in software may need this core */
    }
}

void rig_pause(struct rig *rig, struct side *side)
{
    struct weft_module *provider;
    const struct weft_sim_service *sim =
        weft_hardware_service(side->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &provider);
    const uint64_t end_ms = now_ms() + rig->trial->pause_ms;

    doing(rig->trial, "one application made no calls");
    side->stalled = true;
    for (unsigned step = 0; sim ? step < SIMULATED_PAUSE_S : now_ms() < end_ms; step++) {
        rig_pump(rig, 20);
        if (sim)
            sim->advance(provider, 1000000000);
        else
            poll(NULL, 0, 2);
    }
    side->stalled = false;
}

const struct weft_sim_service *rig_sim(struct rig *rig, struct weft_module **provider)
{
    const struct weft_sim_service *sim =
        weft_hardware_service(rig->a.context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, provider);

    if (!sim)
        broken(rig->trial, "%s", weft_last_error());
    return sim;
}
