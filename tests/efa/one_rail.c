/* Weft with several devices, and a peer that knows nothing of rails. */
#include <stdlib.h>

#include "steps.h"

#define LONG (2 * MIB)

static void send_long(struct direction way, uint64_t seed)
{
    pattern_fill(way.from->arena + PAYLOAD_AT, LONG, seed);
    side_order(way.to, &(struct order){RECEIVE, .offset = PAYLOAD_AT, LONG});
    side_order(way.from, &(struct order){SEND, .offset = PAYLOAD_AT, LONG});
    await_success(way.from);
    require_eq(await_success(way.to).length, LONG);
    require_pattern(way.to->arena + PAYLOAD_AT, LONG, seed);
}

static void read_long(struct direction way, uint64_t seed)
{
    struct order read = one_sided(way, READ, LONG);

    pattern_fill(way.to->arena + PAYLOAD_AT, LONG, seed);
    side_order(way.from, &read);
    await_success(way.from);
    require_pattern(way.from->arena + PAYLOAD_AT, LONG, seed);
}

static uint64_t rails_opened_for(enum library library)
{
    char devices[128];

    snprintf(devices, sizeof(devices), "hw_efa.device=%s,%s,%s", plug(""), plug(""), plug(""));

    struct side *other = side_open(
        library, &(struct side_options){"", .environment = SETTINGS("FI_EFA_USE_DEVICE_RDMA=1")});
    struct side *weft = side_open(WEFT, &(struct side_options){"", SETTINGS(devices)});

    side_insert(weft, other);
    side_insert(other, weft);
    for (uint64_t turn = 0; turn < 4; turn++) {
        struct direction way = {turn % 2 ? weft : other, turn % 2 ? other : weft};

        send_long(way, 2 * turn);
        if (library != RELEASED_WEFT) /* whose program knows only messages */
            read_long(way, 2 * turn + 1);
    }

    uint64_t count = weft_ep_stats(weft->node->ep)->rail_count;

    side_close(weft);
    side_close(other);
    return count;
}

SUITE(one_rail);
SUITE(one_rail_released);

TEST(one_rail, is_all_that_libfabric_gets)
{
    require_eq(rails_opened_for(getenv("WEFT_CONDA_PREFIX") ? CONDA_LIBFABRIC : SYSTEM_LIBFABRIC),
               0);
    require_eq(rails_opened_for(WEFT), 3);
}

TEST(one_rail_released, is_all_that_it_gets)
{
    require_eq(rails_opened_for(RELEASED_WEFT), 0);
}
