#include "host.h"

struct node *node_on(const char *device, const char *const *settings)
{
    char choice[64];
    const char *list[16] = {"weft.hardware=hw_efa", choice};

    snprintf(choice, sizeof(choice), "hw_efa.device=%s", device);
    for (size_t i = 0; settings && settings[i]; i++) {
        require(i + 3 < COUNT(list));
        list[i + 2] = settings[i];
    }
    return node_open(list);
}

struct hosts hosts_open(const char *a_keys, const char *b_keys, const char *const *a_settings,
                        const char *const *b_settings)
{
    struct hosts hosts = {.a = plug(a_keys), .b = plug(b_keys)};
    struct pair *pair = &hosts.pair;

    pair->a = node_on(hosts.a, a_settings);
    pair->b = node_on(hosts.b, b_settings);
    pair->to_b = node_connect(pair->a, pair->b);
    pair->to_a = node_connect(pair->b, pair->a);
    return hosts;
}

void exchange(const struct pair *pair, size_t length)
{
    void *sent = pattern_alloc(length, length), *got = test_alloc(length);

    require_ok(weft_recv(pair->b->ep, pair->to_a, got, length, 0, 0, 0, got));
    require_ok(weft_send(pair->a->ep, pair->to_b, sent, length, 0, 0, 0, sent));
    await_ok(pair->a, sent);
    require_eq(await_ok(pair->b, got).length, length);
    require_pattern(got, length, length);
}

struct weft_completion write_across(const struct pair *pair, size_t length, uint32_t flags)
{
    const uint32_t data = 0x01020304;
    void *source = pattern_alloc(length, length), *target = test_alloc(length);
    struct weft_region *region;

    require_ok(weft_region_open(pair->b->context, target, length, WEFT_REMOTE_WRITABLE, &region));
    const struct weft_request request = {
        .size = sizeof(request),
        .kind = WEFT_WRITE,
        .flags = flags | WEFT_DELIVERY,
        .peer = pair->to_b,
        .context = source,
        .iov = &(struct iovec){source, length},
        .iov_count = 1,
        .data = data,
        .remote = &(struct weft_remote){(uintptr_t)target, length, weft_region_key(region)},
        .remote_count = 1,
    };
    require_ok(weft_post(pair->a->ep, &request));

    struct weft_completion done = await(pair->a, source);
    if (done.status == WEFT_OK)
        require_pattern(target, length, length);
    if (done.status == WEFT_OK && (flags & WEFT_DATA)) {
        struct weft_completion landed = await_kind(pair->b, WEFT_REMOTE_WRITE);
        require(landed.status == WEFT_OK && landed.data == data && landed.length == length);
    }
    return done;
}
