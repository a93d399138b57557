/* Endpoints with random configurations. */
#include "model.h"
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

struct settings {
    char text[56][160];
    const char *list[57];
    unsigned count;
};

/* What cannot change while a context is open. */
static struct settings fixed[MAX_ACTORS];

static void set(struct settings *settings, const char *format, ...) WEFT_PRINTF(2, 3);
static void set(struct settings *settings, const char *format, ...)
{
    va_list args;

    require(settings->count < COUNT(settings->text));
    va_start(args, format);
    vsnprintf(settings->text[settings->count++], sizeof settings->text[0], format, args);
    va_end(args);
}

static const char *yes_by(struct run *run, unsigned likelihood)
{
    return percent(run, likelihood) ? "yes" : "no";
}

static void choose_shared(struct run *run, struct settings *settings)
{
    bool raw = !run->chatters && percent(run, 50);

    set(settings, "weft.hardware=hw_sim");
    set(settings, "hw_sim.seed=%" PRIu64, run->seed);
    set(settings, "hw_sim.idle_step=20ms");
    set(settings, "hw_sim.raw_address=%s", raw ? "yes" : "no");
    set(settings, "hw_sim.reports_death=%s", yes_by(run, raw ? 0 : 50));
    set(settings, "peer.handshake_timeout=60s");
    set(settings, "weft.plain_messages=%s", run->no_plain_messages ? "no" : "yes");
    set(settings, "peer.first_msg_id=%" PRIu64, ONE_OF(run, 0, INT32_MAX - 3, UINT32_MAX - 3));
}

static void choose_device(struct actor *actor, struct settings *settings)
{
    struct run *run = actor->run;

    set(settings, "hw_sim.mtu=%" PRIu64, ONE_OF(run, 1024, 1500, 4096, 8928));
    set(settings, "hw_sim.reorder=%" PRIu64 "us", ONE_OF(run, 0, 3, 50, 1000));
    set(settings, "hw_sim.rnr_percent=%" PRIu64, run->bounces ? ONE_OF(run, 0, 5, 30) : 0);
    set(settings, "hw_sim.queue_depth=%" PRIu64, ONE_OF(run, 1, 3, 16, 256));
    set(settings, "hw_sim.max_transfer=%" PRIu64, ONE_OF(run, SHORT_TRANSFER, 1 << 30));
    set(settings, "hw_sim.read=%s", yes_by(run, 85));
    set(settings, "hw_sim.write=%s", yes_by(run, 70));
    set(settings, "hw_sim.unsolicited_write_recv=%s", yes_by(run, 70));
    set(settings, "hw_sim.instant=%s", yes_by(run, run->chatters ? 80 : 30));
    set(settings, "hw_sim.device_keys=%s", yes_by(run, 50));
    set(settings, "hw_sim.pins_memory=%s", yes_by(run, 50));

    actor->caches_registrations = percent(run, 20);
    set(settings, "memory.registration_cache=%s", actor->caches_registrations ? "yes" : "no");
    set(settings, "memory.max_registrations=%" PRIu64, ONE_OF(run, 0, 1, 3, 1000, 1000, 1000));
    set(settings, "memory.max_unexpected=%" PRIu64, ONE_OF(run, 4 * KIB, 32 * KIB, 64 * MIB));
}

/* The routes that end each chain of fallbacks stay as they are, so that everything has a way. */
static const struct protocol {
    const char *name;
    unsigned likelihood;
    const char *varied_routes[2];
} protocols[] = {
    {"proto_eager", 100, {"medium"}},
    {"proto_longcts", 100},
    {"proto_emul", 100, {"write_longread"}},
    {"proto_longread", 85, {"longread"}},
    {"proto_runt", 70, {"runt"}},
    {"proto_split", 70, {"split"}},
    {"proto_direct", 70, {"write_direct", "read_direct"}},
};

static void vary_route(struct run *run, struct settings *settings, const char *route)
{
    set(settings, "route.%s.enabled=%s", route, yes_by(run, 85));
    set(settings, "route.%s.min_size=%" PRIu64, route, ONE_OF(run, 1, 900, 6000));
    set(settings, "route.%s.priority=%" PRIu64, route, 20 + below(run, 70));
}

static void choose_routes(struct run *run, struct settings *settings)
{
    const struct protocol *left[COUNT(protocols)];
    char list[128] = "";

    for (size_t i = 0; i < COUNT(left); i++)
        left[i] = &protocols[i];
    for (size_t count = COUNT(left), used = 0; count > 0; count--) {
        uint64_t pick = below(run, count);
        const struct protocol *protocol = left[pick];

        left[pick] = left[count - 1];
        if (!percent(run, protocol->likelihood))
            continue;
        used += snprintf(list + used, sizeof list - used, "%s%s", used ? "," : "", protocol->name);
        for (size_t i = 0; i < 2 && protocol->varied_routes[i]; i++)
            vary_route(run, settings, protocol->varied_routes[i]);
    }
    set(settings, "weft.protocols=%s", list);
}

static void print_line(void *arg, enum weft_log_level level, const char *text)
{
    const struct actor *actor = arg;

    if (actor->run->verbose)
        fprintf(stderr, "%td logs: %s\n", actor - actor->run->actors, text);
}

/* Opens the actor's context, or gives an open one other routes. */
static void configure(struct actor *actor)
{
    struct settings settings = fixed[actor - actor->run->actors];
    struct weft_context_attr attr = {
        .size = sizeof attr, .settings = settings.list, .log = print_line, .log_arg = actor};

    choose_routes(actor->run, &settings);
    for (unsigned i = 0; i < settings.count; i++) {
        settings.list[i] = settings.text[i];
        print_line(actor, WEFT_LOG_DEBUG, settings.text[i]);
    }
    if (actor->context)
        require_ok(weft_context_reconfigure(actor->context, &attr));
    else
        require_ok(weft_context_open(&attr, &actor->context));
}

void actor_reconfigure(struct actor *actor)
{
    if (actor->owns_context)
        configure(actor);
}

static void actor_open(struct run *run, unsigned index, const struct settings *shared)
{
    struct actor *actor = &run->actors[index];
    struct weft_ep_attr attr = {.size = sizeof attr, .sink = on_completion, .sink_arg = actor};

    enum way way = below(run, WAYS);

    actor->run = run;
    actor->way = run->way == ANY_WAY ? way : run->way;
    attr.flags = actor->way & UNDER_LOCK ? WEFT_EP_SHARED : 0;
    actor->owns_context = index == 0 || percent(run, 85);
    if (actor->owns_context) {
        fixed[index] = *shared;
        choose_device(actor, &fixed[index]);
        configure(actor);
    } else {
        actor->context = actor[-1].context;
    }
    run->sim =
        weft_hardware_service(actor->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &actor->device);
    require(run->sim);
    require_ok(weft_ep_open(actor->context, &attr, &actor->ep));
    weft_ep_address(actor->ep, &actor->address);
    for (unsigned i = 0; i < MAX_ACTORS; i++)
        actor->peers[i] = actor->former[i] = WEFT_ANY_PEER;
    actor->cell_region = actor_open_region(actor, actor->cells, sizeof actor->cells,
                                           WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE);
}

void actors_open(struct run *run)
{
    struct settings shared = {0};

    run->chatters = percent(run, 25);
    run->bounces = percent(run, 60);
    choose_shared(run, &shared);
    run->actor_count = 2 + below(run, MAX_ACTORS - 1);
    for (unsigned i = 0; i < run->actor_count; i++)
        actor_open(run, i, &shared);
    run->world = run->actors[0].device;
}

weft_peer_t actor_peer(struct actor *actor, const struct actor *other)
{
    weft_peer_t *peer = &actor->peers[other - actor->run->actors];

    if (*peer == WEFT_ANY_PEER)
        require_ok(weft_peer_insert(actor->ep, &other->address, NULL, peer));
    return *peer;
}

void actor_replace_peer(struct actor *actor, const struct actor *other)
{
    ptrdiff_t index = other - actor->run->actors;

    actor->former[index] = actor->peers[index];
    require_ok(weft_peer_remove(actor->ep, actor->peers[index]));
    actor->peers[index] = WEFT_ANY_PEER;
    require(actor_peer(actor, other) != actor->former[index]);
}

bool actor_knows_as(const struct actor *actor, const struct actor *other, weft_peer_t handle)
{
    ptrdiff_t index = other - actor->run->actors;

    return handle == actor->peers[index] || handle == actor->former[index];
}

/* The application always gets its region. Often the device has little room left afterwards. */
struct weft_region *actor_open_region(struct actor *actor, void *start, size_t length,
                                      uint32_t access)
{
    const struct weft_sim_service *sim = actor->run->sim;
    struct weft_region *region;

    sim->limit_registrations(actor->device, WEFT_UNLIMITED);
    require_ok(weft_region_open(actor->context, start, length, access, &region));
    if (percent(actor->run, 30))
        sim->limit_registrations(actor->device,
                                 sim->registrations(actor->device) + below(actor->run, 3));
    return region;
}

void actors_close(struct run *run)
{
    for (unsigned i = 0; i < run->actor_count; i++) {
        int status = weft_ep_close(run->actors[i].ep);

        if (status != WEFT_ERR_UNDELIVERED || &run->actors[i] != run->victim)
            require_ok(status);
        require_ok(weft_region_close(run->actors[i].cell_region));
    }
    for (unsigned i = 0; i < run->deed_count; i++)
        if (run->deeds[i].region)
            require_ok(weft_region_close(run->deeds[i].region));
    for (unsigned i = run->actor_count; i-- > 0;) {
        struct actor *actor = &run->actors[i];

        if (!actor->owns_context)
            continue;
        if (!actor->caches_registrations)
            require_eq(run->sim->registrations(actor->device), 0);
        require_ok(weft_context_close(actor->context));
    }
}
