#include "internal.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_SETTINGS 64

static struct node *nodes; /* newest first, so that an endpoint closes before its context */
static struct node *volatile disowned;

const char *test_hardware(void)
{
    const char *name = getenv("WEFT_TEST_HARDWARE");
    return name && *name ? name : "hw_shm";
}

bool test_hardware_is(const char *name)
{
    return strcmp(test_hardware(), name) == 0;
}

/* ---- Recording ---- */

static void record_completion(void *arg, const struct weft_completion *completion)
{
    struct node *node = arg;
    if (node->completion_count == node->capacity) {
        node->capacity = node->capacity ? 2 * node->capacity : 64;
        node->completions = reallocarray(node->completions, node->capacity, sizeof(*completion));
        node->taken = reallocarray(node->taken, node->capacity, sizeof(bool));
        require(node->completions && node->taken);
    }
    node->taken[node->completion_count] = false;
    struct weft_completion *kept = &node->completions[node->completion_count++];
    *kept = *completion;
    kept->error = completion->error ? strdup(completion->error) : NULL;
}

static void record_line(void *arg, enum weft_log_level level, const char *text)
{
    struct node *node = arg;
    char *longer;
    require(asprintf(&longer, "%s%s\n", node->log, text) >= 0);
    free(node->log);
    node->log = longer;
}

void print_all_logs(void)
{
    for (const struct node *node = nodes; node; node = node->next)
        fputs(node->log, stderr);
}

/* ---- Opening and closing ---- */

static struct node *node_new(void)
{
    struct node *node = calloc(1, sizeof(*node));
    require(node);
    node->log = strdup("");
    node->next = nodes;
    return nodes = node;
}

static void open_ep(struct node *node)
{
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = record_completion, .sink_arg = node};
    require_ok(weft_ep_open(node->context, &attr, &node->ep));
    weft_ep_address(node->ep, &node->address);
}

/* A source may set a key only once, so the last setting of each wins here. */
static void put_setting(const char **list, const char *setting)
{
    size_t key_length = strcspn(setting, "=") + 1;
    size_t at = 0;
    while (list[at] && strncmp(list[at], setting, key_length) != 0)
        at++;
    require(at < MAX_SETTINGS);
    list[at] = setting;
}

struct node *node_open(const char *const *settings)
{
    char hardware[128];
    snprintf(hardware, sizeof(hardware), "weft.hardware=%s", test_hardware());
    const char *list[MAX_SETTINGS + 1] = {hardware, "hw_tcp.interface=lo"};
    for (; settings && *settings; settings++)
        put_setting(list, *settings);

    struct node *node = node_new();
    struct weft_context_attr attr = {
        .size = sizeof(attr), .settings = list, .log = record_line, .log_arg = node};
    require_ok(weft_context_open(&attr, &node->context));
    node->owns_context = true;
    open_ep(node);
    return node;
}

struct node *node_open_beside(struct node *owner)
{
    struct node *node = node_new();
    node->context = owner->context;
    open_ep(node);
    return node;
}

static int entered_network;

static void enter_network(int network)
{
    if (network && network != entered_network)
        require(setns(entered_network = network, CLONE_NEWNET) == 0);
}

void node_enter(const struct node *node)
{
    entered_network = 0; /* the test may have moved by itself */
    enter_network(node->network);
}

void node_close_ep(struct node *node)
{
    node_enter(node);

    int status = weft_ep_close(node->ep);

    /* A test may well end while a peer is paused or cut off. */
    if (status != WEFT_ERR_UNDELIVERED)
        require_ok(status);
    node->ep = NULL;
}

void node_close(struct node *node)
{
    node_close_ep(node);
    if (node->owns_context)
        require_ok(weft_context_close(node->context));

    struct node **link = &nodes;
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;

    for (size_t i = 0; i < node->completion_count; i++)
        free((char *)node->completions[i].error);
    free(node->completions);
    free(node->taken);
    free(node->log);
    free(node);
}

void close_all_nodes(void)
{
    while (nodes)
        node_close(nodes);
}

void disown_all_nodes(void)
{
    disowned = nodes; /* still reachable, and so no leak */
    nodes = NULL;
}

weft_peer_t node_connect(struct node *from, const struct node *to)
{
    weft_peer_t peer;
    require_ok(weft_peer_insert(from->ep, &to->address, NULL, &peer));
    return peer;
}

struct pair pair_open(const char *const *a_settings, const char *const *b_settings)
{
    struct pair pair;
    pair.a = node_open(a_settings);
    pair.b = node_open(b_settings);
    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    return pair;
}

static void greet(struct node *from, weft_peer_t to_peer, struct node *to, weft_peer_t from_peer)
{
    const uint64_t tag = 0x68656c6c6f;
    char context;
    require_ok(weft_recv(to->ep, from_peer, NULL, 0, tag, 0, WEFT_TAGGED, &context));
    require_ok(weft_send(from->ep, to_peer, NULL, 0, tag, 0, WEFT_TAGGED, &context));
    await_ok(to, &context);
    await_ok(from, &context);
}

void pair_greet(const struct pair *pair)
{
    greet(pair->a, pair->to_b, pair->b, pair->to_a);
    greet(pair->b, pair->to_a, pair->a, pair->to_b);
    settle();
}

void pair_close(const struct pair *pair)
{
    node_close(pair->b);
    node_close(pair->a);
}

/* ---- Counters ---- */

uint64_t route_count(struct node *node, const char *route)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);
    for (uint32_t i = 0; i < stats->route_count; i++)
        if (strcmp(stats->routes[i].name, route) == 0)
            return stats->routes[i].operations;
    return 0;
}

uint64_t fallback_count(struct node *node, const char *from, const char *to, int reason)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);
    uint64_t count = 0;
    for (uint32_t i = 0; i < stats->fallback_count; i++) {
        const struct weft_fallback_stats *kind = &stats->fallbacks[i];
        if ((!from || strcmp(stats->routes[kind->from].name, from) == 0) &&
            (!to || strcmp(stats->routes[kind->to].name, to) == 0) &&
            (!reason || kind->reason == reason))
            count += kind->count;
    }
    return count;
}

size_t log_count(const struct node *node, const char *text)
{
    size_t count = 0;
    for (const char *at = node->log; (at = strstr(at, text)); at += strlen(text))
        count++;
    return count;
}

/* ---- Progress ---- */

uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void need_no_thread(void)
{
    const char *settings = getenv("WEFT_SET");
    if (settings && strstr(settings, "progress.thread=yes"))
        cr_skip_test("the progress thread moves a node that is left alone");
}

void pump(void)
{
    static unsigned idle_rounds;
    int completed = 0, callers_network = entered_network;
    for (struct node *node = nodes; node; node = node->next) {
        enter_network(node->network);
        if (node->ep && !node->paused)
            completed += weft_ep_progress(node->ep);
        else if (node->ep)
            need_no_thread();
    }
    enter_network(callers_network);

    /* What we wait for may be a process that needs this core. */
    idle_rounds = completed > 0 ? 0 : idle_rounds + 1;
    if (idle_rounds % 1024 == 1023)
        sched_yield();
}

void settle(void)
{
    /* Several short spells, since the scheduler may take all of one long one from us. */
    for (int spell = 0; spell < 10; spell++) {
        uint64_t end = now_ms() + 2;
        for (int round = 0; round < 20 || now_ms() < end; round++)
            pump();
    }
}
