#include "routes.h"
#include <string.h>
#include <weft/config.h>
#include <weft/inspect.h>

static void note_verdict(void *arg, const struct weft_verdict *verdict)
{
    struct route_list *list = arg;

    if (list->count == WEFT_MAX_ROUTES)
        return;
    struct route_verdict *route = &list->routes[list->count++];

    snprintf(route->name, sizeof(route->name), "%s", verdict->route);
    snprintf(route->reason, sizeof(route->reason), "%s", verdict->reason ? verdict->reason : "");
    route->able = verdict->able;
}

static uint32_t traits_of(const struct job *job)
{
    if (job->op == OP_WRITE_DATA)
        return WEFT_TRAIT_DATA;
    return job->op == OP_WRITE && job->test == TEST_LATENCY ? WEFT_TRAIT_DELIVERY : 0;
}

int routes_list(struct lane *lane, const char *hardware, const struct job *job,
                struct route_list *list)
{
    struct weft_question question = {
        .size = sizeof(question),
        .config = weft_context_config(lane->context),
        .hardware = hardware ? hardware : weft_ep_stats(lane->ep)->hardware[0].name,
        .kind = job_kind(job),
        .traits = traits_of(job),
        .length = job->size,
    };
    struct weft_device device = {0};

    /* A device that does not open is described all the same. */
    weft_config_probe(question.config, question.hardware, &device, NULL, NULL);
    question.capabilities = question.peer_capabilities = device.capabilities;
    question.mtu = device.mtu;
    list->count = 0;
    int status = weft_explain(&question, note_verdict, list, &list->same_up_to);

    return status ? cli_weft_error(status) : EXIT_OK;
}

const struct route_verdict *routes_find(const struct route_list *list, const char *name)
{
    for (unsigned i = 0; i < list->count; i++)
        if (strcmp(list->routes[i].name, name) == 0)
            return &list->routes[i];
    return NULL;
}

bool routes_able(const struct route_list *list, const char *name)
{
    const struct route_verdict *verdict = routes_find(list, name);

    return verdict && verdict->able;
}

uint64_t routes_finished(const struct result *result, const char *name)
{
    for (unsigned i = 0; i < result->stats->route_count; i++)
        if (strcmp(result->stats->routes[i].name, name) == 0)
            return result->routes[i];
    return 0;
}

uint64_t routes_handed_on(const struct result *result, const char *name)
{
    const struct weft_stats *stats = result->stats;
    uint64_t count = 0;

    for (unsigned i = 0; i < stats->fallback_count; i++)
        if (strcmp(stats->routes[stats->fallbacks[i].from].name, name) == 0)
            count += result->fallbacks[i];
    return count;
}

const char *routes_busiest(const struct result *result)
{
    unsigned busiest = 0;

    for (unsigned i = 1; i < result->stats->route_count; i++)
        if (result->routes[i] > result->routes[busiest])
            busiest = i;
    return result->stats->routes[busiest].name;
}
