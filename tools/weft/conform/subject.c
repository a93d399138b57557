/* Finds out what the module is. That runs its code, so it is a trial too. */
#include "conform.h"
#include <string.h>
#include <weft/config.h>
#include <weft/filter.h>
#include <weft/protocol.h>

static void add_routes(struct subject *subject, const struct weft_protocol *protocol, bool own)
{
    for (const struct weft_route *declared = protocol->routes; declared->name; declared++) {
        if (subject->route_count == WEFT_MAX_ROUTES)
            return;

        struct route *route = &subject->routes[subject->route_count++];

        *route = (struct route){.kind = declared->kind,
                                .capabilities = declared->capabilities,
                                .smallest = declared->smallest,
                                .largest = declared->largest,
                                .own = own};
        snprintf(route->name, sizeof(route->name), "%s", declared->name);
    }
}

static bool has_nearness(const struct weft_hardware *hardware)
{
    return hardware->size > offsetof(struct weft_hardware, nearness) && hardware->nearness;
}

static void note_module(void *arg, const struct weft_module_file *module)
{
    struct trial *trial = arg;
    struct subject *subject = &trial->report->subject;
    bool is_subject = strcmp(module->name, subject->name) == 0;
    size_t used = strlen(subject->other_protocols);

    if (is_subject && module->path) {
        snprintf(subject->path, sizeof(subject->path), "%s", module->path);
        if (!module->info)
            broken(trial, "%s", module->problem);
        subject->is_hardware = module->info->hardware;
        subject->is_filter = module->info->filter;
        subject->is_local = subject->is_filter && module->info->filter->flags & WEFT_FILTER_LOCAL;
        subject->simulated = subject->is_hardware && module->info->hardware->now_ns;
        subject->chooses_partners = subject->is_hardware && has_nearness(module->info->hardware);
    }
    if (!module->info || !module->info->protocol || !(is_subject || module->listed))
        return;
    add_routes(subject, module->info->protocol, is_subject);
    if (!is_subject)
        snprintf(subject->other_protocols + used, sizeof(subject->other_protocols) - used, "%s%s",
                 used ? "," : "", module->name);
}

/* A protocol is tried on its own routes, and other modules on all that they can carry. */
static void keep_routes(struct subject *subject, uint32_t capabilities)
{
    bool has_own = false;
    unsigned kept = 0;

    for (unsigned i = 0; i < subject->route_count; i++)
        has_own |= subject->routes[i].own;
    for (unsigned i = 0; i < subject->route_count; i++)
        if (has_own ? subject->routes[i].own : !(subject->routes[i].capabilities & ~capabilities))
            subject->routes[kept++] = subject->routes[i];
    subject->route_count = kept;
}

static struct weft_device probe(struct trial *trial)
{
    const struct subject *subject = trial->subject;
    struct weft_context_attr attr = trial->attr;
    struct weft_config *config;
    struct weft_device device;
    struct settings settings;

    settings_for_side(&settings, trial, true);
    attr.settings = settings.list;
    must(trial, weft_config_open(&attr, &config), "loading it");

    int status = weft_config_probe_sized(config, subject->is_hardware ? subject->name : SIMULATOR,
                                         &device, sizeof(device), NULL, NULL);

    if (status == WEFT_ERR_NO_DEVICE) {
        trial->report->misconfigured = true;
        broken(trial, "%s cannot be tried on this host: %s", subject->name, weft_last_error());
    }
    must(trial, status, "opening the device");
    weft_config_close(config);
    return device;
}

static void check_peer_settings(struct trial *trial)
{
    struct weft_context_attr attr = trial->attr;
    struct weft_config *config;
    struct settings settings;

    settings_for_side(&settings, trial, true);
    settings_add_peers(&settings, trial);
    attr.settings = settings.list;
    if (weft_config_open(&attr, &config) != WEFT_OK) {
        trial->report->misconfigured = true;
        broken(trial, "--peer-set: %s", weft_last_error());
    }
    weft_config_close(config);
}

/* The user's settings may name the module's own section, so the module has to be on the path. */
void describe_subject(struct trial *trial)
{
    struct subject *subject = &trial->report->subject;
    struct weft_config *config;

    trial->report->misconfigured = true;
    if (weft_config_open(&trial->attr, &config) != WEFT_OK)
        broken(trial, "%s", weft_last_error());
    trial->report->misconfigured = false;
    must(trial, weft_config_modules(config, note_module, trial), "listing the modules");
    weft_config_close(config);
    if (!*subject->path) {
        trial->report->misconfigured = true;
        broken(trial,
               "no module named %s is installed; for one of your own, give its path, such "
               "as ./%s.so",
               subject->name, subject->name);
    }

    struct weft_device device = probe(trial);

    check_peer_settings(trial);
    subject->capabilities = device.capabilities;
    subject->mtu = device.mtu;
    subject->has_rails = device.rail_count > 1 && !(device.capabilities & WEFT_HW_LOSSLESS);
    keep_routes(subject, device.capabilities);
}
