#include "plan.h"
#include <stdlib.h>
#include <string.h>
#include <weft/config.h>

static int add_types(struct plan *plan, struct module *module, const struct config_module *loaded)
{
    for (unsigned i = 0; i < loaded->type_count; i++) {
        unsigned number = loaded->types[i].number;

        if (!number)
            number = FIRST_ASSIGNED_TYPE + plan->assigned_types++;
        if (number >= FIRST_PRIVATE_TYPE)
            return weft_fail(WEFT_ERR_LIMIT,
                             "%s: modules have more than %d packet types of their own",
                             loaded->path, FIRST_PRIVATE_TYPE - FIRST_ASSIGNED_TYPE);
        if (plan->types[number].module)
            return weft_fail(WEFT_ERR_CONFIG,
                             "%s: packet type %u is taken by %s, which stays loaded", loaded->path,
                             number, plan->types[number].module->name);
        wire_type_init(&plan->types[number], &loaded->types[i], &module->public);
        module->numbers[i] = (uint8_t)number;
    }
    return WEFT_OK;
}

static struct module *find_module(const struct plan *plan, const char *name)
{
    for (unsigned i = 0; i < plan->module_count; i++) {
        if (strcmp(plan->modules[i]->public.name, name) == 0)
            return plan->modules[i];
    }
    return NULL;
}

static int add_module(struct weft_context *context, struct plan *plan,
                      const struct config_module *loaded)
{
    struct module *module = find_module(plan, loaded->info.name);

    if (module && module->loaded->origin != loaded->origin)
        return weft_fail(WEFT_ERR_CONFIG, "%s: %s is running already, from %s; use another name",
                         loaded->path, loaded->info.name, module->loaded->path);
    if (module)
        return WEFT_OK;
    if (plan->module_count == MAX_MODULES)
        return weft_fail(WEFT_ERR_LIMIT, "%s: a context holds at most %d protocol modules",
                         loaded->path, MAX_MODULES);
    module = calloc(1, sizeof(*module) + loaded->type_count);
    if (!module)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory to start %s", loaded->path);
    module->numbers = (uint8_t *)(module + 1);
    module->index = plan->module_count;

    int status = add_types(plan, module, loaded);

    if (!status)
        status = module_start(module, context, plan->config, loaded);
    if (status) {
        free(module);
        return status;
    }
    plan->modules[plan->module_count++] = module;
    return WEFT_OK;
}

static int add_route(struct plan *plan, unsigned index)
{
    const struct config_route *configured = &plan->config->routes[index];
    const struct weft_route *declared = configured->route;
    unsigned counter = 0;

    while (counter < plan->counter_count && strcmp(plan->counters[counter], declared->name) != 0)
        counter++;
    if (counter == WEFT_MAX_ROUTES)
        return weft_fail(WEFT_ERR_LIMIT, "route %s: a context holds at most %d routes",
                         declared->name, WEFT_MAX_ROUTES);
    if (counter == plan->counter_count)
        plan->counters[plan->counter_count++] = declared->name;
    plan->routes[index] = (struct route){
        .declared = declared,
        .module = &find_module(plan, configured->module->info.name)->public,
        .index = index,
        .counter = counter,
        .baseline = declared->kind == WEFT_SEND && !declared->features && !declared->capabilities &&
                    !declared->equal_features && !module_is_private(configured->module),
    };
    return WEFT_OK;
}

int plan_open(struct weft_context *context, struct weft_config *config, struct plan *previous,
              struct plan **opened)
{
    struct plan *plan = calloc(1, sizeof(*plan));
    int status = WEFT_OK;

    if (!plan)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the route plan");
    pthread_mutex_lock(&context->plans_lock);
    if (previous)
        *plan = *previous;
    else
        wire_core_types(plan->types);
    pthread_mutex_unlock(&context->plans_lock);
    plan->context = context;
    plan->previous = previous;
    plan->users = 1;
    plan->lent = false;
    plan->inherited = plan->module_count;
    plan->config = config;
    plan->epoch++;

    for (unsigned i = 0; i < config->protocol_count && !status; i++)
        status = add_module(context, plan, config->protocols[i]);
    for (unsigned i = 0; i < config->route_count && !status; i++)
        status = add_route(plan, i);
    if (!status)
        status = roster_write(plan, context);
    if (status) {
        plan->config = NULL;
        plan_close(plan);
        return status;
    }
    *opened = plan;
    return WEFT_OK;
}

void plan_close(struct plan *plan)
{
    while (plan->module_count > plan->inherited) {
        struct module *module = plan->modules[--plan->module_count];

        module_stop(module);
        free(module);
    }
    weft_config_close(plan->config);
    free(plan);
}

uint8_t weft_packet_number(const struct weft_module *self, unsigned index)
{
    const struct module *module = (const struct module *)self;

    return index < module->loaded->type_count ? module->numbers[index] : 0;
}
