#include "support.h"

const struct ground grounds[GROUND_COUNT] = {
    {SIMULATED, "hw_sim.loses_packets=no"},     {SIMULATED, "hw_sim.loses_packets=yes"},
    {SIMULATED, "hw_sim.raw_address=yes"},      {SIMULATED, "hw_sim.rnr_percent=20"},
    {"weft.hardware=hw_shm", "weft.follow=no"}, {"weft.hardware=hw_tcp", "weft.follow=no"},
};

struct pair pair_on(const struct ground *ground, const char *a, const char *b, const char *common)
{
    test_case("%s, %s; %s and %s", ground->hardware, ground->option, a, b);
    return pair_open(SETTINGS(ground->hardware, ground->option, a, common),
                     SETTINGS(ground->hardware, ground->option, b, common));
}

void carry(const struct pair *pair, size_t length, uint32_t flags)
{
    void *sent = pattern_alloc(length + 1, length), *got = test_alloc(length + 1);

    require_ok(weft_recv(pair->b->ep, pair->to_a, got, length, 0, 0, 0, got));
    require_ok(weft_send(pair->a->ep, pair->to_b, sent, length, 0, 0, flags, sent));
    require_eq(await_ok(pair->b, got).length, length);
    if (!(flags & WEFT_INJECT))
        await_ok(pair->a, sent);
    require_pattern(got, length, length);
}

void reach(const struct pair *pair, uint32_t kind, size_t length)
{
    void *source = pattern_alloc(length, kind), *target = test_alloc(length);
    void *theirs = kind == WEFT_READ ? source : target;
    struct iovec ours = {kind == WEFT_READ ? target : source, length};
    struct weft_region *region;

    require_ok(weft_region_open(pair->b->context, theirs, length,
                                WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &region));

    struct weft_remote remote = {(uintptr_t)theirs, length, weft_region_key(region)};
    struct weft_request request = {.size = sizeof(request),
                                   .kind = kind,
                                   .flags = kind == WEFT_WRITE ? WEFT_DELIVERY : 0,
                                   .peer = pair->to_b,
                                   .context = target,
                                   .iov = &ours,
                                   .iov_count = 1,
                                   .remote = &remote,
                                   .remote_count = 1};

    require_ok(weft_post(pair->a->ep, &request));
    await_ok(pair->a, target);
    require_pattern(target, length, kind);
    require_ok(weft_region_close(region));
}

const struct weft_sim_service *sim_of(const struct node *node, struct weft_module **provider)
{
    return weft_hardware_service(node->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, provider);
}
