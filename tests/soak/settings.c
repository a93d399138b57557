/* Each life has limits of its own, many of them tiny, and keeps changing its routes. */
#include "worker.h"
#include <stdlib.h>

/* One of a row is taken, or with NULL none. */
typedef const char *const choice[4];

static choice limits[] = {
    {"progress.thread=yes", "progress.thread=yes"},
    {"weft.plain_messages=no"},
    {"memory.max_unexpected=4M", "memory.max_unexpected=256K", "memory.max_unexpected=16K",
     "memory.max_unexpected=1M"},
    {"memory.max_registrations=0", "memory.max_registrations=2"},
    {"memory.registration_cache=no"},
    {"limits.operations=6", "limits.operations=16"},
    {"wait.spin=0"},
    {"peer.rails=2"},
    {"peer.stripe_min_size=8K", "peer.stripe_min_size=64K"},
    {"hw_shm.ring_size=8K", "hw_shm.growth_budget=0"},
    {"hw_shm.mtu=2K", "hw_shm.mtu=4K"},
    {"hw_shm.cross_memory=no"},
    {"hw_shm.inbox=no"},
    {"hw_tcp.mtu=2K", "hw_tcp.mtu=8K"},
    {"hw_tcp.send_buffer=16K"},
    {"hw_tcp.hold_bursts=yes"},
    {"hw_efa.send_depth=16", "hw_efa.send_depth=16", "hw_efa.send_depth=64",
     "hw_efa.send_depth=256"},
    {"hw_efa.receive_depth=16", "hw_efa.receive_depth=32", "hw_efa.receive_depth=64",
     "hw_efa.receive_depth=256"},
    {"hw_efa.rnr_retry=1"},
    {"hw_verbs.mtu=2K", "hw_verbs.mtu=4K"},
    {"hw_verbs.inline_size=0"},
    {"hw_verbs.send_depth=128", "hw_verbs.send_depth=128"},
    {"hw_verbs.receive_depth=16", "hw_verbs.receive_depth=32"},
    {"proto_longcts.window=2"},
    {"proto_runt.budget=8K"},
};

static choice routes[] = {
    {"route.medium.enabled=no"},
    {"route.longread.min_size=16K", "route.longread.min_size=100K", "route.longread.enabled=no"},
    {"route.runt.min_size=32K", "route.runt.min_size=200K"},
    {"route.runt.priority=65"},
    {"route.split.priority=62", "route.split.enabled=no"},
    {"route.longcts.priority=55"},
    {"route.write_direct.enabled=no", "route.write_direct.max_size=4K"},
    {"route.write_longread.min_size=8K"},
    {"route.read_direct.enabled=no"},
    {"route.write_blocks.enabled=no", "route.read_blocks.enabled=no"},
};

static const char *settings[COUNT(limits) + COUNT(routes) + 1];
static size_t limit_count;

static size_t choose(size_t count, choice *rows, size_t row_count)
{
    for (size_t row = 0; row < row_count; row++) {
        settings[count] = rows[row][(size_t)random() % COUNT(rows[row])];
        count += settings[count] != NULL;
    }
    settings[count] = NULL;
    return count;
}

const char *const *choose_routes(void)
{
    choose(limit_count, routes, COUNT(routes));
    return settings;
}

const char *const *choose_settings(void)
{
    limit_count = choose(0, limits, COUNT(limits));
    return choose_routes();
}
