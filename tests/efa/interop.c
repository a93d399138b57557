/* Weft against libfabric's own EFA provider, under reordering and receiver-not-ready.
 *
 * Each scenario runs from Weft to libfabric, back, and between two libfabric processes, which shows
 * that the device and the expectations are right whatever Weft does. The route is read from the
 * fabric's log, so the same check serves both libraries. */
#include <string.h>

#include "steps.h"

#define ROUGH "reorder=yes,rnr_percent=10,"
#define NO_RDMA ROUGH "rdma_read=no,rdma_write=no"
#define READ_ONLY ROUGH "rdma_write=no"
#define WITH_RDMA "FI_EFA_USE_DEVICE_RDMA=1"

static const struct route eager = {"eager", 1001, EAGER_RTM, DC_EAGER_RTM};
static const struct route medium = {"medium", 40001, MEDIUM_RTM, DC_MEDIUM_RTM};
static const struct route longcts = {"longcts", 700001, LONGCTS_RTM, DC_LONGCTS_RTM};
static const struct route longread = {"longread", 2000001, LONGREAD_RTM, LONGREAD_RTM};
static const struct route write_eager = {"write_eager", 1001, EAGER_RTW, DC_EAGER_RTW};
static const struct route write_longcts = {"write_longcts", 700001, LONGCTS_RTW, DC_LONGCTS_RTW};
static const struct route write_direct = {"write_direct", 700001};

/* Weft is given libfabric's thresholds, so that one size means one route to both. */
#define THRESHOLDS "route.medium.max_size=64K", BY_READ

/* ---- Scenarios ---- */

static void messages_in_packets(struct direction way)
{
    send_every_variant(way, &(struct route){"eager", 0, EAGER_RTM, DC_EAGER_RTM});
    send_every_variant(way, &eager);
    send_every_variant(way, &medium);
    send_every_variant(way, &longcts);
}

static void messages_by_read(struct direction way)
{
    send_every_variant(way, &longread);
    require(wire_traffic(way.to).reads > 0 && wire_traffic(way.to).packets[EOR] == 1);
}

static void messages_by_runt(struct direction way)
{
    const struct route runt = {"runt", longread.length, RUNTREAD_RTM};

    for (unsigned variant = 0; variant < 4; variant++) {
        send_message(way, &runt, (struct order){SEND, variant & 1, variant & 2}, PAYLOAD_AT);
        require(wire_traffic(way.to).reads > 0);
    }
}

/* Untagged, so that only their order can bring each to its own receive. */
static void a_burst_of_messages(struct direction way)
{
    static const uint64_t lengths[] = {8, 20001, 3, 70001, 8000};
    struct order order = {.offset = PAYLOAD_AT};
    const unsigned count = 150;

    memset(way.to->arena, 0, UNREGISTERED_AT);
    wire_mark();
    for (unsigned i = 0; i < count; i++, order.offset += order.length) {
        order.length = lengths[i % COUNT(lengths)];
        pattern_fill(way.from->arena + order.offset, order.length, i);
        order.verb = RECEIVE;
        side_order(way.to, &order);
        order.verb = SEND;
        side_order(way.from, &order);
    }
    for (unsigned i = 0; i < count; i++) {
        await_success(way.from);
        await_success(way.to);
    }
    require_eq(
        memcmp(way.from->arena + PAYLOAD_AT, way.to->arena + PAYLOAD_AT, order.offset - PAYLOAD_AT),
        0);
    require(wire_traffic(way.from).bounces > 0);
}

static void transfers_in_packets(struct direction way)
{
    write_every_variant(way, &write_eager);
    write_every_variant(way, &write_longcts);
    read_once(way, &(struct route){"read_short", 1001, SHORT_RTR});
    read_once(way, &(struct route){"read_longcts", 700001, LONGCTS_RTR});
}

static void transfers_by_read(struct direction way)
{
    write_every_variant(way, &(struct route){"write_longread", 700001, LONGREAD_RTW, LONGREAD_RTW});
    require(wire_traffic(way.to).reads > 0);
    read_once(way, &(struct route){"read_direct", 700001});
    require(wire_traffic(way.from).reads > 0);
}

static void writes_by_the_device(struct direction way)
{
    if (is_old_libfabric(way.from) || is_old_libfabric(way.to)) {
        write_every_variant(way, &write_eager);
        return;
    }
    write_once(way, &write_direct, false, true);
    require_eq(wire_traffic(way.from).writes, 1);
    write_once(way, &write_direct, true, true);
    require_eq(wire_traffic(way.from).immediate_writes, 1);
}

static void writes_when_unsolicited_differs(struct direction way)
{
    write_once(way, &write_eager, true, true);
    require_eq(wire_traffic(way.from).immediate_writes, 0);
    if (way.from->node)
        require_eq(fallback_count(way.from->node, "write_direct", "write_eager",
                                  WEFT_ERR_FEATURE_MISMATCH),
                   1);
    write_once(way, &write_direct, false, true);
    require_eq(wire_traffic(way.from).writes, 1);
}

static void a_receiver_that_cannot_register(struct direction way)
{
    const struct route resumed = {"longcts", longread.length, LONGCTS_RTM, DC_LONGCTS_RTM,
                                  LONGREAD_RTM};

    /* libfabric registers its pools as it first needs them. */
    send_every_variant(way, &longcts);
    change(way.to->self.device, "max_mr=0");
    for (unsigned variant = 0; variant < 8; variant++) {
        struct order send = {SEND, variant & 1, variant & 2, variant & 4};

        send_message(way, &resumed, send, UNREGISTERED_AT);
        require_eq(wire_traffic(way.to).packets[READ_NACK], 1);
        require_eq(wire_traffic(way.to).reads, 0);
        require(wire_traffic(way.from)
                    .flags[(send.delivery ? DC_LONGCTS_RTM : LONGCTS_RTM) + send.tagged] &
                FLAG_CONTINUES);
    }
    if (way.from->node)
        require_eq(fallback_count(way.from->node, "longread", "longcts", WEFT_OK), 8);
    change(way.to->self.device, "max_mr=1000");
}

/* ---- Running them ---- */

struct scenario {
    void (*play)(struct direction way);
    const char *device;
    const char *second_device; /* for the libfabric process that everyone talks to, if it differs */
    const char *const *settings;
    const char *const *environment;
};

/* Makes the handshake, so that no route depends on timing. */
static struct direction introduce(struct side *from, struct side *to)
{
    const struct order hello = {SEND, .offset = PAYLOAD_AT, 1};
    const struct order listen = {RECEIVE, .offset = PAYLOAD_AT, 1};
    struct side *both[] = {from, to};

    wire_mark();
    side_insert(from, to);
    side_insert(to, from);
    for (int round = 0; round < 4; round++) {
        side_order(both[round % 2], &hello);
        side_order(both[!(round % 2)], &listen);
        await_success(from);
        await_success(to);
    }
    pump_until(wire_traffic(from).packets[HANDSHAKE] && wire_traffic(to).packets[HANDSHAKE]);
    settle();
    return (struct direction){from, to};
}

static void play(enum library library, const struct scenario *scenario)
{
    struct side_options options = {scenario->device, scenario->settings, scenario->environment};
    struct side *first = side_open(library, &options), *weft = side_open(WEFT, &options);

    if (scenario->second_device)
        options.device = scenario->second_device;
    struct side *second = side_open(library, &options);

    scenario->play(introduce(first, second));
    side_close(first);
    scenario->play(introduce(weft, second));
    scenario->play((struct direction){second, weft});
    side_close(second);
    side_close(weft);
}

SUITE(libfabric_system);
SUITE(libfabric_conda);

#define WITH_CONDA(name, ...)                                                                      \
    TEST(libfabric_conda, name)                                                                    \
    {                                                                                              \
        play(CONDA_LIBFABRIC, &(struct scenario){name, __VA_ARGS__});                              \
    }

#define WITH_BOTH(name, ...)                                                                       \
    WITH_CONDA(name, __VA_ARGS__)                                                                  \
    TEST(libfabric_system, name)                                                                   \
    {                                                                                              \
        play(SYSTEM_LIBFABRIC, &(struct scenario){name, __VA_ARGS__});                             \
    }

WITH_BOTH(messages_in_packets, NO_RDMA, .settings = SETTINGS(THRESHOLDS))
WITH_BOTH(a_burst_of_messages, NO_RDMA, .settings = SETTINGS(BOUNCING))
WITH_BOTH(transfers_in_packets, NO_RDMA)
WITH_BOTH(atomics, NO_RDMA)
WITH_BOTH(messages_by_read, ROUGH, .settings = SETTINGS(THRESHOLDS), SETTINGS(WITH_RDMA))
WITH_BOTH(messages_by_runt, ROUGH, .settings = SETTINGS(BY_RUNT),
          SETTINGS(WITH_RDMA, "FI_EFA_RUNT_SIZE=65536"))
WITH_BOTH(transfers_by_read, READ_ONLY, .environment = SETTINGS(WITH_RDMA))
WITH_BOTH(writes_by_the_device, ROUGH, .settings = SETTINGS(UNSOLICITED), SETTINGS(WITH_RDMA))
WITH_CONDA(a_receiver_that_cannot_register, ROUGH, .settings = SETTINGS(THRESHOLDS),
           SETTINGS(WITH_RDMA))
WITH_CONDA(writes_when_unsolicited_differs, ROUGH, ROUGH "unsolicited_write_recv=no",
           SETTINGS(UNSOLICITED), SETTINGS(WITH_RDMA))
