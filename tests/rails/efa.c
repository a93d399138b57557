/* Rails on software EFA devices. */
#include "../efasim/fabric.h"
#include "traffic.h"

SUITE(efa_rails);

#define MOST 32
/* Short queues, since each device's are filled at the start. */
#define SMALL "hw_efa.send_depth=32", "hw_efa.receive_depth=32"

struct host {
    const char *devices[MOST];
    struct node *node;
};

static struct host host_open(unsigned count, const char *keys, const char *setting)
{
    struct host host;
    char list[32 + MOST * 16] = "hw_efa.device=";

    for (unsigned i = 0; i < count; i++) {
        size_t used = strlen(list);

        host.devices[i] = plug(keys);
        snprintf(list + used, sizeof(list) - used, "%s%s", i ? "," : "", host.devices[i]);
    }
    host.node = node_open(SETTINGS("weft.hardware=hw_efa", list, SMALL, setting));
    return host;
}

static struct traffic between(const struct host *a, const struct host *b, unsigned rails)
{
    struct traffic traffic = traffic_open(a->node, b->node);

    await_rails(&traffic, rails);
    return traffic;
}

TEST(efa_rails, thirty_two_devices_all_carry_bytes_of_one_region)
{
    struct host a = host_open(MOST, "reorder=yes", NULL), b = host_open(MOST, "reorder=yes", NULL);
    struct traffic traffic = between(&a, &b, MOST);

    require_all_shared(&traffic, 64 * KIB);
    for (unsigned i = 0; i < MOST; i++) {
        require(rail_named(a.node, a.devices[i])->bytes_sent > 0);
        require(rail_named(b.node, b.devices[i])->bytes_sent > 0);
    }
    require_eq(weft_ep_stats(a.node->ep)->fallback_count, 0);

    uint64_t registered = device_registrations(b.devices[MOST - 1]);

    require(registered > 0);
    require_shared(&traffic, BY_WRITE, 64 * KIB);
    require_eq(device_registrations(b.devices[MOST - 1]), registered);
    traffic_close(&traffic);
}

TEST(efa_rails, share_the_first_transfer_of_a_region)
{
    struct host a = host_open(2, "", NULL), b = host_open(2, "", NULL);
    struct traffic traffic = between(&a, &b, 2);

    require_shared(&traffic, BY_WRITE, 4 * LONG);
    for (int i = 0; i < 8; i++) {
        uint64_t before = carried_by_rails(a.node);

        traffic.far = window_open(b.node, LONG, READ_WRITE);
        traffic_move(&traffic, BY_WRITE);
        require(carried_by_rails(a.node) > before);
    }
    traffic_close(&traffic);
}

TEST(efa_rails, share_packets_on_devices_that_neither_read_nor_write)
{
    const char *keys = "rdma_read=no,rdma_write=no,reorder=yes";
    struct host a = host_open(4, keys, NULL), b = host_open(4, keys, NULL);
    struct traffic traffic = between(&a, &b, 4);

    require_all_shared(&traffic, LONG / 2);
    traffic_close(&traffic);
}

TEST(efa_rails, four_talk_to_one)
{
    struct host a = host_open(4, "", NULL), b = host_open(1, "", NULL);
    struct traffic traffic = between(&a, &b, 4);

    require_all_shared(&traffic, LONG / 2);
    traffic_close(&traffic);
}

/* The first of a node's rails is on the device that the session's link uses too. */
static const char *device_of_rail(const struct host *host, unsigned rail)
{
    return weft_ep_stats(host->node->ep)->rails[rail].name;
}

static void check_outage(unsigned count, const char *keys, unsigned rail, const char *fault)
{
    struct host a = host_open(count, keys, NULL), b = host_open(count, keys, NULL);
    struct traffic traffic = between(&a, &b, count);
    const char *device = device_of_rail(&b, rail);
    const struct weft_rail_stats *stats = rail_named(b.node, device);

    for (enum way way = BY_SEND; way <= BY_READ; way++) {
        test_case("way %d", way);
        traffic_start(&traffic, way);
        change(device, fault);
        traffic_finish(&traffic);
        move_until(&traffic, way, stats->peers == 0);
        for (enum way each = 0; each < WAYS; each++)
            traffic_move(&traffic, each);
        change(device, "unresponsive=no,unreachable=no,unresponsive_after=0xffffffff");
        await_rails(&traffic, count);

        uint64_t before = stats->bytes_received;

        move_until(&traffic, BY_WRITE, stats->bytes_received > before);
    }
    require(stats->failures + rail_named(a.node, device_of_rail(&a, rail))->failures > 0);
    traffic_close(&traffic);
}

TEST(efa_rails, one_of_thirty_two_goes_silent_and_rejoins)
{
    check_outage(MOST, "timeout_ms=20", 17, "unresponsive=yes");
}

TEST(efa_rails, take_over_from_the_sessions_device)
{
    check_outage(3, "timeout_ms=20", 0, "unreachable=yes");
}

TEST(efa_rails, that_go_silent_lose_no_packet)
{
    check_outage(3, "timeout_ms=20,rdma_read=no,rdma_write=no", 1, "unresponsive_after=5");
}

TEST(efa_rails, a_device_that_fails_a_request_fails_no_operation)
{
    struct host a = host_open(3, "", NULL), b = host_open(3, "", NULL);
    struct traffic traffic = between(&a, &b, 3);
    const char *device = device_of_rail(&a, 1);
    const struct weft_rail_stats *stats = rail_named(a.node, device);

    for (enum way way = BY_WRITE; way < WAYS; way++) {
        uint64_t failures = stats->failures;

        test_case("way %d", way);
        /* The fault may strike a ping on an idle rail, which is not counted. */
        for (uint64_t end_ms = now_ms() + 20000; stats->failures == failures;) {
            require(now_ms() < end_ms);
            await_rails(&traffic, 3);
            traffic_start(&traffic, way);
            change(device, "fail_next=3");
            traffic_finish(&traffic);
            traffic_move(&traffic, way);
        }
    }
    traffic_close(&traffic);
}

TEST(efa_rails, a_device_that_cannot_register_is_left_out)
{
    struct host a = host_open(3, "", NULL), b = host_open(3, "", NULL);
    struct traffic traffic = between(&a, &b, 3);

    change(device_of_rail(&a, 1), "max_mr=1");
    change(device_of_rail(&b, 2), "max_mr=1");
    for (unsigned i = 0; i < 3 * WAYS; i++)
        traffic_move(&traffic, i % WAYS);
    require_eq(rails_up(a.node), 3);
    traffic_close(&traffic);
}
