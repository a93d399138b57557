/* Each route's settings on each hardware, and whether together they carry everything. */
#include "private.h"
#include "words.h"
#include <string.h>
#include <sys/param.h>

#define SECTION_SIZE (sizeof("route..") + 2 * WEFT_MAX_NAME)

static const struct weft_option route_options[ROUTE_KEY_COUNT + 1] = {
    [ROUTE_ENABLED] = {"enabled", WEFT_OPTION_BOOL, "yes",
                       "Whether the route is used at all, as a choice or as a fallback."},
    [ROUTE_MIN_SIZE] = {"min_size", WEFT_OPTION_SIZE, "0",
                        "The smallest operation that it is chosen for."},
    [ROUTE_MAX_SIZE] = {"max_size", WEFT_OPTION_SIZE, "unlimited",
                        "The largest operation that it is chosen for."},
    [ROUTE_PRIORITY] = {"priority", WEFT_OPTION_NUMBER, "0",
                        "Among the routes that fit an operation, the highest wins.", 0, UINT32_MAX},
    [ROUTE_FALLBACK] = {"fallback", WEFT_OPTION_TEXT, "none",
                        "The routes that take over, whatever their sizes, when it cannot start or "
                        "go on. With \"none\" that is an error."},
};

const struct weft_option *weft_route_options(void)
{
    return route_options;
}

const char *kind_plural(uint32_t kind)
{
    static const char *const words[] = {"messages", "writes", "reads", "atomics"};

    return words[kind];
}

static struct weft_setting declared(const struct config_route *route, enum route_key key)
{
    const struct weft_route *declaration = route->route;
    struct weft_setting setting = setting_from(&route_options[key], NULL);

    if (key == ROUTE_MIN_SIZE)
        setting.number = declaration->min_size;
    else if (key == ROUTE_MAX_SIZE && declaration->max_size)
        setting.number = declaration->max_size;
    else if (key == ROUTE_PRIORITY)
        setting.number = declaration->priority;
    else if (key == ROUTE_FALLBACK && declaration->fallback && *declaration->fallback)
        setting.text = declaration->fallback;
    return setting;
}

/* `hardware` is NULL for the route's general section. */
static const char *section_name(const struct config_route *route,
                                const struct config_module *hardware, char section[SECTION_SIZE])
{
    snprintf(section, SECTION_SIZE, "route.%s%s%s", route->route->name, hardware ? "." : "",
             hardware ? hardware->info.name : "");
    return section;
}

static const struct entry *find_entry(const struct weft_config *config,
                                      const struct config_route *route,
                                      const struct config_module *hardware, enum route_key key)
{
    char section[SECTION_SIZE];

    return entries_find(&config->rest->entries, section_name(route, hardware, section),
                        route_options[key].name);
}

/* Within one layer the hardware's section beats the general one; a later layer beats both. */
static const struct entry *winning_entry(const struct weft_config *config,
                                         const struct config_route *route,
                                         const struct config_module *hardware, enum route_key key)
{
    const struct entry *entry = find_entry(config, route, NULL, key);
    const struct entry *specific = hardware ? find_entry(config, route, hardware, key) : NULL;

    return specific && (!entry || specific->layer >= entry->layer) ? specific : entry;
}

static struct weft_setting effective(const struct weft_config *config,
                                     const struct config_route *route,
                                     const struct config_module *hardware, enum route_key key)
{
    const struct entry *entry = winning_entry(config, route, hardware, key);
    struct weft_setting setting =
        entry ? setting_from(&route_options[key], entry) : declared(route, key);
    if (key == ROUTE_FALLBACK && !*setting.text)
        setting.text = "none";
    return setting;
}

static int publish(struct weft_config *config, const struct config_route *route,
                   const struct config_module *hardware)
{
    char section[SECTION_SIZE];
    int status = WEFT_OK;

    for (enum route_key key = 0; key < ROUTE_KEY_COUNT && status == WEFT_OK; key++)
        if (!hardware || find_entry(config, route, hardware, key))
            status = settings_add(config, section_name(route, hardware, section),
                                  route_options[key].name, effective(config, route, hardware, key));
    return status;
}

/* A name that no listed module has is skipped. */
static int link_fallbacks(const struct weft_config *config, const struct config_route *route,
                          const char *list, struct route_settings *on)
{
    char name[MAX_WORD];

    while (next_word(&list, name)) {
        for (unsigned i = 0; i < config->route_count; i++) {
            const struct weft_route *fallback = config->routes[i].route;

            if (strcmp(fallback->name, name) != 0 ||
                memchr(on->fallback, (int)i, on->fallback_count))
                continue;
            /* An entry that does this was refused earlier, so it is the module's own default. */
            if (fallback->kind != route->route->kind || on->fallback_count == MAX_FALLBACKS)
                return refuse(route->module->path,
                              "%s cannot fall back to %s: a route has at most %d fallbacks, all "
                              "for its own kind of operation",
                              route->route->name, name, MAX_FALLBACKS);
            on->fallback[on->fallback_count++] = i;
        }
    }
    return WEFT_OK;
}

static int settle(struct weft_config *config, struct config_route *route, unsigned index)
{
    const struct config_module *hardware = config->hardware[index];
    struct weft_setting min = effective(config, route, hardware, ROUTE_MIN_SIZE);
    struct weft_setting max = effective(config, route, hardware, ROUTE_MAX_SIZE);

    route->on[index] = (struct route_settings){
        .enabled = effective(config, route, hardware, ROUTE_ENABLED).number,
        .priority = effective(config, route, hardware, ROUTE_PRIORITY).number,
        .min_size = min.number,
        .max_size = max.number,
    };
    /* Moving one end past the other's default just leaves a route that is only a fallback. */
    if (min.number > max.number && min.source == max.source &&
        min.source > WEFT_SOURCE_COMPILED_IN &&
        winning_entry(config, route, hardware, ROUTE_MIN_SIZE)->layer ==
            winning_entry(config, route, hardware, ROUTE_MAX_SIZE)->layer)
        return refuse(min.origin, "route %s has a min_size of %s, above its max_size of %s (%s)",
                      route->route->name, min.text, max.text, max.origin);

    int status = link_fallbacks(
        config, route, effective(config, route, hardware, ROUTE_FALLBACK).text, &route->on[index]);
    return status == WEFT_OK ? publish(config, route, hardware) : status;
}

/* A depth-first walk along the fallbacks on one hardware. */
struct walk {
    const struct weft_config *config;
    unsigned hardware;
    uint8_t path[WEFT_MAX_ROUTES];
    bool cleared[WEFT_MAX_ROUTES];
};

static int refuse_cycle(const struct walk *walk, const uint8_t *first, const uint8_t *end)
{
    const struct weft_config *config = walk->config;
    const struct config_module *hardware = config->hardware[walk->hardware];
    struct weft_setting culprit = {.origin = config->routes[*first].module->path};
    struct phrase cycle = {""};

    for (const uint8_t *at = first; at < end; at++) {
        struct weft_setting link =
            effective(config, &config->routes[*at], hardware, ROUTE_FALLBACK);

        if (link.source > culprit.source)
            culprit = link;
        phrase_add(&cycle, "%s -> ", config->routes[*at].route->name);
    }
    return refuse(culprit.origin,
                  "the fallbacks form a cycle on %s: %s%s; end it with fallback = none",
                  hardware->info.name, cycle.text, config->routes[*first].route->name);
}

static int check_cycles(struct walk *walk, uint8_t route, unsigned depth)
{
    const struct route_settings *on = &walk->config->routes[route].on[walk->hardware];
    const uint8_t *seen = memchr(walk->path, route, depth);
    int status = WEFT_OK;

    if (seen)
        return refuse_cycle(walk, seen, walk->path + depth);
    if (walk->cleared[route])
        return WEFT_OK;
    walk->path[depth] = route;
    for (unsigned i = 0; i < on->fallback_count && status == WEFT_OK; i++)
        status = check_cycles(walk, on->fallback[i], depth + 1);
    walk->cleared[route] = true;
    return status;
}

static bool can_run(const struct weft_config *config, const struct weft_route *route,
                    const struct config_module *hardware)
{
    bool served = !route->service || module_service(hardware, route->service) ||
                  config_has_service(config, route->service);

    return served && !(route->capabilities & ~hardware->hardware.capabilities);
}

/* The routes of one kind that can run on one hardware. */
struct candidates {
    const struct weft_config *config;
    unsigned hardware;
    uint32_t kind;
    const struct config_route *routes[WEFT_MAX_ROUTES];
    unsigned count;
};

/* Names the settings that keep able routes from the size, and blames the one set last. */
static int refuse_gap(const struct candidates *all, uint64_t from, uint64_t to)
{
    const struct config_module *hardware = all->config->hardware[all->hardware];
    const struct entry *protocols = entries_find(&all->config->rest->entries, "weft", "protocols");
    struct weft_setting culprit = {.origin = protocols->origin, .source = protocols->source};
    const struct weft_option *size = &route_options[ROUTE_MIN_SIZE];
    char low[WEFT_MAX_VALUE_TEXT], high[WEFT_MAX_VALUE_TEXT];
    struct phrase remedy = {""};

    for (unsigned i = 0; i < all->count; i++) {
        const struct config_route *route = all->routes[i];
        const struct route_settings *on = &route->on[all->hardware];
        enum route_key key = !on->enabled          ? ROUTE_ENABLED
                             : on->min_size > from ? ROUTE_MIN_SIZE
                                                   : ROUTE_MAX_SIZE;
        struct weft_setting obstacle = effective(all->config, route, hardware, key);

        if (from < route->route->smallest ||
            from > route_largest(route->route, hardware->hardware.mtu))
            continue;
        if (obstacle.source >= culprit.source)
            culprit = obstacle;
        phrase_add(&remedy, "%s route.%s.%s (%s)", remedy.text[0] ? " or" : "change",
                   route->route->name, obstacle.option->name,
                   weft_format_value(obstacle.option, obstacle.number, low));
    }
    if (!culprit.option)
        phrase_list(&remedy, ", or ", "add a protocol that does to weft.protocols");
    return refuse(culprit.origin, "no route carries %s of size %s to %s on %s; %s",
                  kind_plural(all->kind), weft_format_value(size, from, low),
                  weft_format_value(size, to, high), hardware->info.name, remedy.text);
}

static int check_sizes(const struct candidates *all)
{
    const struct config_module *hardware = all->config->hardware[all->hardware];
    uint64_t last = all->kind == WEFT_ATOMIC ? WEFT_MAX_ATOMIC : WEFT_UNLIMITED;

    for (uint64_t size = all->kind == WEFT_ATOMIC;;) {
        uint64_t carried_to = 0, gap_to = last;
        bool carried = false;

        for (unsigned i = 0; i < all->count; i++) {
            const struct route_settings *on = &all->routes[i]->on[all->hardware];
            uint64_t low = MAX(on->min_size, all->routes[i]->route->smallest);
            uint64_t high =
                MIN(on->max_size, route_largest(all->routes[i]->route, hardware->hardware.mtu));

            if (!on->enabled || low > high || high < size)
                continue;
            if (low > size) {
                gap_to = MIN(gap_to, low - 1);
            } else {
                carried = true;
                carried_to = MAX(carried_to, high);
            }
        }
        if (!carried)
            return refuse_gap(all, size, gap_to);
        if (carried_to >= last)
            return WEFT_OK;
        size = carried_to + 1;
    }
}

/* Messages must be carried. A one-sided kind is carried at every size, or not at all. */
static int check_kind(const struct weft_config *config, unsigned hardware, uint32_t kind)
{
    struct candidates all = {config, hardware, kind};
    bool wanted = kind == WEFT_SEND;

    for (unsigned i = 0; i < config->route_count; i++) {
        const struct config_route *route = &config->routes[i];

        if (route->route->kind == kind &&
            can_run(config, route->route, config->hardware[hardware])) {
            all.routes[all.count++] = route;
            wanted |= route->on[hardware].enabled;
        }
    }
    return wanted ? check_sizes(&all) : WEFT_OK;
}

int settle_routes(struct weft_config *config)
{
    int status = WEFT_OK;

    for (unsigned i = 0; i < config->route_count && status == WEFT_OK; i++)
        status = publish(config, &config->routes[i], NULL);
    for (unsigned hardware = 0; hardware < config->hardware_count; hardware++) {
        struct walk walk = {config, hardware};

        for (unsigned i = 0; i < config->route_count && status == WEFT_OK; i++)
            status = settle(config, &config->routes[i], hardware);
        for (unsigned i = 0; i < config->route_count && status == WEFT_OK; i++)
            status = check_cycles(&walk, i, 0);
        for (uint32_t kind = WEFT_SEND; kind <= WEFT_ATOMIC && status == WEFT_OK; kind++)
            status = check_kind(config, hardware, kind);
    }
    return status;
}
