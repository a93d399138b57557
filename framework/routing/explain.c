/* weft_explain(): the choice of a route, in words. */
#include "config/filters.h"
#include "select.h"
#include <inttypes.h>
#include <string.h>
#include <weft/inspect.h>

struct answer {
    const struct weft_question *question;
    struct terms terms;
    void (*each)(void *arg, const struct weft_verdict *verdict);
    void *arg;
    int chosen;
    uint64_t told; /* bits of routes */
};

static bool has_module(const struct weft_config *config, const struct config_module *wanted)
{
    for (unsigned i = 0; i < config->protocol_count; i++) {
        const struct weft_module_info *info = &config->protocols[i]->info;

        if (strcmp(info->name, wanted->info.name) == 0)
            return info->wire_version == wanted->info.wire_version;
    }
    return false;
}

static int agree(const struct weft_question *question, struct terms *terms)
{
    const struct weft_config *config = question->config;
    const struct weft_config *peer = question->peer_config ? question->peer_config : config;
    uint32_t capabilities = filters_capabilities(config, question->capabilities);
    uint32_t overhead = filters_overhead(config, capabilities);
    char ours[FILTER_LIST_SIZE], theirs[FILTER_LIST_SIZE];

    filters_list(config, ours);
    filters_list(peer, theirs);
    if (strcmp(ours, theirs) != 0)
        return weft_fail(WEFT_ERR_UNSUPPORTED,
                         "the two cannot talk: one has the filters %s, and the other %s", ours,
                         theirs);
    if (question->mtu < WEFT_MIN_MTU + overhead)
        return weft_fail(WEFT_ERR_CONFIG, "weft.filters leave too little of an MTU of %u",
                         question->mtu);
    *terms = (struct terms){
        .features = select_features(config, capabilities),
        .peer_features =
            select_features(peer, filters_capabilities(peer, question->peer_capabilities)),
        .capabilities = capabilities,
        .mtu = question->mtu - overhead,
        .peer_is_weft = true,
    };
    for (unsigned i = 0; i < config->route_count; i++) {
        const char *service = config->routes[i].route->service;

        if (has_module(peer, config->routes[i].module) &&
            (!service || config_has_service(peer, service)))
            terms->peer_routes |= (uint64_t)1 << i;
    }
    for (; terms->hardware < config->hardware_count; terms->hardware++) {
        if (strcmp(config->hardware[terms->hardware]->info.name, question->hardware) == 0)
            return WEFT_OK;
    }
    return weft_fail(WEFT_ERR_NOT_FOUND, "%s is not in weft.hardware", question->hardware);
}

/* Why a route that is able did not win. */
static void say_why_not(const struct answer *answer, unsigned index, char *reason)
{
    const struct weft_config *config = answer->question->config;
    const struct route_settings *settings = &config->routes[index].on[answer->terms.hardware];
    uint64_t length = answer->question->length;

    if (!settings->enabled) {
        snprintf(reason, REASON_SIZE, "it is not enabled");
    } else if (length < settings->min_size) {
        snprintf(reason, REASON_SIZE, "below its min_size of %" PRIu64, settings->min_size);
    } else if (length > settings->max_size) {
        snprintf(reason, REASON_SIZE, "above its max_size of %" PRIu64, settings->max_size);
    } else {
        const struct config_route *winner = &config->routes[answer->chosen];
        uint32_t best = winner->on[answer->terms.hardware].priority;

        snprintf(reason, REASON_SIZE, "its priority of %u %s %s's %u", settings->priority,
                 best == settings->priority ? "is listed after" : "is below", winner->route->name,
                 best);
    }
}

static void tell(struct answer *answer, unsigned index, enum weft_outcome outcome)
{
    const struct weft_question *question = answer->question;
    const struct weft_config *config = question->config;
    char reason[REASON_SIZE];
    struct weft_verdict verdict = {config->routes[index].route->name, outcome, reason};

    verdict.able =
        select_able(config, &answer->terms, index, question->length, question->traits, reason);
    if (outcome == WEFT_FALLBACK &&
        !(verdict.able && config->routes[index].on[answer->terms.hardware].enabled))
        return;
    if (answer->told >> index & 1)
        return;
    answer->told |= (uint64_t)1 << index;

    if (outcome != WEFT_CHOSEN && verdict.able)
        say_why_not(answer, index, reason);
    else if (outcome == WEFT_CHOSEN &&
             select_objection(config, &answer->terms, index, question->traits))
        snprintf(reason, sizeof(reason), "%s", weft_last_error());
    else if (outcome == WEFT_CHOSEN)
        verdict.reason = NULL;
    answer->each(answer->arg, &verdict);
}

int weft_explain(const struct weft_question *question,
                 void (*each)(void *arg, const struct weft_verdict *verdict), void *arg,
                 uint64_t *same_up_to)
{
    struct answer answer = {.question = question, .each = each, .arg = arg};
    uint8_t ranked[WEFT_MAX_ROUTES];

    if (!question || question->size < sizeof(*question) || !question->config ||
        !question->hardware || question->kind >= ROUTED_KINDS || question->mtu < WEFT_MIN_MTU ||
        !each)
        return weft_fail(WEFT_ERR_INVALID, "weft_explain() needs a size, a configuration, hardware "
                                           "with its MTU, a kind that is routed, and a callback");

    const struct weft_config *config = question->config;
    int status = agree(question, &answer.terms);

    if (status)
        return status;
    if (select_rank(config, &answer.terms, question->kind, question->length, question->traits,
                    ranked)) {
        const struct route_settings *settings =
            &config->routes[ranked[0]].on[answer.terms.hardware];

        answer.chosen = ranked[0];
        tell(&answer, ranked[0], WEFT_CHOSEN);
        for (unsigned i = 0; i < settings->fallback_count; i++)
            tell(&answer, settings->fallback[i], WEFT_FALLBACK);
    }
    for (unsigned i = 0; i < config->route_count; i++) {
        if (config->routes[i].route->kind == question->kind)
            tell(&answer, i, WEFT_LOST);
    }
    if (same_up_to)
        *same_up_to = select_same_up_to(config, &answer.terms, question->kind, question->length);
    return WEFT_OK;
}
