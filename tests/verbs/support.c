#include "support.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t counter(struct node *node, const char *name)
{
    const struct weft_module_stats *own = &weft_ep_stats(node->ep)->modules[0];

    for (size_t i = 0; i < WEFT_MAX_COUNTERS; i++)
        if (strcmp(own->names[i], name) == 0)
            return own->values[i];
    test_fail(__FILE__, __LINE__, name, " is no counter");
}

uint64_t key_of(struct node *node, void *memory, size_t length)
{
    struct weft_region *region;

    require_ok(weft_region_open(node->context, memory, length, BOTH_WAYS, &region));
    return weft_region_key(region);
}

void reach(const struct pair *pair, uint32_t kind, uint32_t flags, void *local,
           struct weft_remote remote)
{
    require_ok(weft_post(pair->a->ep, &(struct weft_request){
                                          .size = sizeof(struct weft_request),
                                          .kind = kind,
                                          .flags = flags,
                                          .peer = pair->to_b,
                                          .context = local,
                                          .iov = &(struct iovec){local, remote.length},
                                          .iov_count = 1,
                                          .remote = &remote,
                                          .remote_count = 1,
                                          .datatype = WEFT_UINT64,
                                          .atomic_op = WEFT_ATOMIC_SUM,
                                      }));
}

void carry(const struct pair *pair, const void *source, size_t length, uint64_t seed)
{
    void *target = test_alloc(length);

    require_ok(weft_recv(pair->b->ep, pair->to_a, target, length, 0, 0, 0, target));
    require_ok(weft_send(pair->a->ep, pair->to_b, source, length, 0, 0, 0, target));
    await_ok(pair->a, target);
    await_ok(pair->b, target);
    require_pattern(target, length, seed);
}

void set_cable(int number, const char *state)
{
    char command[64];

    require(getenv("WEFT_IN_GUEST"), "only the guest's network may be changed");
    snprintf(command, sizeof(command), "ip link set cable%d %s", number, state);
    require_eq(system(command), 0); /* NOLINT(cert-env33-c): the words are our own */
}
