#include "suite.h"

#include <weft/config.h>

op_t new_op(void)
{
    static uintptr_t count;
    return (op_t)++count;
}

op_t start(struct node *node, struct weft_request request)
{
    request.size = sizeof(request);
    request.context = new_op();
    int status;
    pump_until((status = weft_post(node->ep, &request)) != WEFT_ERR_AGAIN);
    require_ok(status);
    return request.context;
}

op_t start_send(struct node *node, weft_peer_t peer, const void *buffer, size_t length,
                uint64_t tag, uint32_t flags)
{
    op_t op = new_op();
    int status;
    pump_until((status = weft_send(node->ep, peer, buffer, length, tag, 0, flags, op)) !=
               WEFT_ERR_AGAIN);
    require_ok(status);
    return op;
}

op_t start_recv(struct node *node, weft_peer_t peer, void *buffer, size_t length, uint64_t tag,
                uint32_t flags)
{
    op_t op = new_op();
    require_ok(weft_recv(node->ep, peer, buffer, length, tag, 0, flags, op));
    return op;
}

op_t start_access(const struct pair *pair, enum weft_kind kind, void *local,
                  struct weft_remote remote, uint32_t flags)
{
    return start(pair->a, (struct weft_request){.kind = kind,
                                                .flags = flags,
                                                .peer = pair->to_b,
                                                IOV(local, remote.length),
                                                REMOTE(remote)});
}

void await_arrival(struct node *node, uint64_t tag)
{
    struct weft_completion found;
    pump_until(weft_peek(node->ep, WEFT_ANY_PEER, tag, 0, WEFT_TAGGED, &found, sizeof(found),
                         NULL) == WEFT_OK);
}

void exchange(const struct pair *pair, size_t length)
{
    const uint64_t tag = 0xe8c4a9;
    void *source = pattern_alloc(length, tag), *target = test_alloc(length);
    op_t recv = start_recv(pair->b, pair->to_a, target, length, tag, WEFT_TAGGED);
    await_ok(pair->a, start_send(pair->a, pair->to_b, source, length, tag, WEFT_TAGGED));
    require_eq(await_ok(pair->b, recv).length, length);
    require_pattern(target, length, tag);
}

void require_quiet(const struct pair *pair)
{
    settle();
    require_eq(untaken(pair->a), 0);
    require_eq(untaken(pair->b), 0);
}

/* ---- Windows ---- */

struct window window_open(struct node *node, size_t length, uint32_t access)
{
    struct window window = {.bytes = test_alloc(length)};
    require_ok(weft_region_open(node->context, window.bytes, length, access, &window.region));
    window.whole =
        (struct weft_remote){(uintptr_t)window.bytes, length, weft_region_key(window.region)};
    return window;
}

struct weft_remote window_part(const struct window *window, size_t offset, size_t length)
{
    return (struct weft_remote){window->whole.address + offset, length, window->whole.key};
}

void window_close(struct window *window)
{
    int status;
    pump_until((status = weft_region_close(window->region)) != WEFT_ERR_AGAIN);
    require_ok(status);
}

/* ---- Routes ---- */

/* One packet is no larger than the smallest MTU here; the long sizes span several grants. */
static const struct route routes[] = {
    {"eager", WEFT_SEND, 0, {1, 7, 8, 63, 777}, 777},
    {"medium", WEFT_SEND, 0, {1, 777, 8929, 65537, 200003}, 100003},
    {"longcts", WEFT_SEND, 0, {777, 8929, 65537, 3 * MIB + 1}, MIB + 3},
    {"longread", WEFT_SEND, WEFT_HW_READ, {1, 777, 65537, 3 * MIB + 1}, MIB + 3},
    {"runt", WEFT_SEND, WEFT_HW_READ, {777, 65537, 3 * MIB + 1}, MIB + 3},
    {"split", WEFT_SEND, WEFT_HW_READ | WEFT_HW_WRITE, {1, 777, 65537, 3 * MIB + 1}, MIB + 3},
    {"write_eager", WEFT_WRITE, 0, {1, 7, 777}, 777},
    {"write_longcts", WEFT_WRITE, 0, {777, 65537, 3 * MIB + 1}, MIB + 3},
    {"write_longread", WEFT_WRITE, WEFT_HW_READ, {1, 65537, 3 * MIB + 1}, MIB + 3},
    {"write_direct", WEFT_WRITE, WEFT_HW_WRITE, {1, 777, 65537, 3 * MIB + 1}, MIB + 3},
    {"read_short", WEFT_READ, 0, {1, 7, 777}, 777},
    {"read_longcts", WEFT_READ, 0, {1, 777, 65537, 3 * MIB + 1}, MIB + 3},
    {"read_direct", WEFT_READ, WEFT_HW_READ, {1, 777, 65537, 3 * MIB + 1}, MIB + 3},
};

static const struct weft_device *device_under_test(void)
{
    static struct weft_device device;
    if (!device.mtu) {
        struct node *node = node_open(NULL);
        require_ok(weft_config_probe(weft_context_config(node->context), test_hardware(), &device,
                                     NULL, NULL));
        node_close(node);
    }
    return &device;
}

bool hardware_has(uint32_t capabilities)
{
    return (device_under_test()->capabilities & capabilities) == capabilities;
}

size_t hardware_mtu(void)
{
    return device_under_test()->mtu;
}

const struct route *route_named(const char *name)
{
    size_t i = 0;
    while (strcmp(routes[i].name, name) != 0)
        require(++i < COUNT(routes));
    return &routes[i];
}

const struct route *next_route(const struct route *previous, enum weft_kind kind)
{
    const struct route *route = previous ? previous + 1 : routes;
    for (; route < routes + COUNT(routes); route++)
        if (route->kind == kind && hardware_has(route->capabilities)) {
            test_case("route %s", route->name);
            return route;
        }
    return NULL;
}

struct node *node_on(const struct route *route, const char *const *extra)
{
    static const char *const keys[] = {"enabled=yes", "priority=1000", "min_size=0",
                                       "max_size=unlimited"};
    char text[COUNT(keys)][64];
    const char *settings[16] = {NULL};
    size_t count = 0;
    for (; count < COUNT(keys); count++) {
        snprintf(text[count], sizeof(text[count]), "route.%s.%s", route->name, keys[count]);
        settings[count] = text[count];
    }
    while (extra && *extra && count < COUNT(settings) - 1)
        settings[count++] = *extra++;
    return node_open(settings);
}

struct pair pair_on(const struct route *route, const char *const *a_settings,
                    const char *const *b_settings)
{
    struct pair pair;
    pair.a = node_on(route, a_settings);
    pair.b = node_on(route, b_settings);
    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    pair_greet(&pair);
    return pair;
}
