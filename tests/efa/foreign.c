/* libfabric peers that need special care: old ones, ones that receive without a copy, dead ones. */
#include <string.h>

#include "../efasim/station.h"
#include "side.h"

SUITE(foreign);

struct couple {
    struct side *weft, *other;
};

static void pass_message(struct side *from, struct side *to, uint64_t length, uint64_t room)
{
    pattern_fill(from->arena + PAYLOAD_AT, length, length);
    side_order(to, &(struct order){RECEIVE, .offset = PAYLOAD_AT, room});
    side_order(from, &(struct order){SEND, .offset = PAYLOAD_AT, length});
    require_eq(side_await(from).error, 0);
    require_eq(side_await(to).error, 0);
    require_pattern(to->arena + PAYLOAD_AT, length, length);
}

static struct couple open_couple(enum library library, const struct side_options *options)
{
    struct couple couple = {.other = side_open(library, options)};

    couple.weft = side_open(WEFT, options);
    side_insert(couple.weft, couple.other);
    side_insert(couple.other, couple.weft);
    pass_message(couple.weft, couple.other, 10, 4000);
    pass_message(couple.other, couple.weft, 11, 4000);
    pump_until(wire_traffic(couple.other).packets[HANDSHAKE]);
    settle();
    return couple;
}

static void needs_old_libfabric(const struct side *side)
{
    if (side->self.major_version >= 2)
        cr_skip_test("this needs libfabric 1.x on the system");
}

TEST(foreign, a_receiver_that_wants_constant_headers_is_refused_and_unharmed)
{
    const struct side_options options = {"", .zero_copy = true};
    struct side *other = side_open(SYSTEM_LIBFABRIC, &options), *weft = side_open(WEFT, &options);

    needs_old_libfabric(other);
    side_insert(weft, other);
    side_insert(other, weft);
    require_ok(weft_send(weft->node->ep, weft->peer, "first", 6, 0, 0, WEFT_INJECT, NULL));

    struct weft_completion event = await_kind(weft->node, WEFT_EVENT);
    require_status(event.status, WEFT_ERR_UNSUPPORTED);
    require_text(event.error, "FI_EFA_USE_ZCPY_RX=0");
    /* The message went to libfabric's one buffer of its own, which only a later receive finds. */
    side_order(other, &(struct order){RECEIVE, .offset = PAYLOAD_AT, 4000});
    require_eq(side_await(other).error, 0);
    require_text((char *)other->arena + PAYLOAD_AT, "first");
    side_close(other);
}

TEST(foreign, that_receiver_is_served_once_the_remedy_is_applied)
{
    struct couple couple =
        open_couple(SYSTEM_LIBFABRIC,
                    &(struct side_options){"", .environment = SETTINGS("FI_EFA_USE_ZCPY_RX=0"),
                                           .zero_copy = true});

    pass_message(couple.weft, couple.other, 3001, 4000);
    side_close(couple.other);
}

/* 1.17 aborts on a READ_NACK. */
TEST(foreign, a_receiver_that_cannot_register_tries_again_for_a_peer_with_no_read_nack)
{
    const uint64_t length = 2000001;
    struct couple couple = open_couple(
        SYSTEM_LIBFABRIC,
        &(struct side_options){"", .environment = SETTINGS("FI_EFA_USE_DEVICE_RDMA=1")});

    needs_old_libfabric(couple.other);
    change(couple.weft->self.device, "max_mr=0");
    pattern_fill(couple.other->arena + PAYLOAD_AT, length, 1);
    side_order(couple.weft, &(struct order){RECEIVE, .offset = UNREGISTERED_AT, length});
    side_order(couple.other, &(struct order){SEND, .offset = PAYLOAD_AT, length});
    pump_until(wire_traffic(couple.other).packets[LONGREAD_RTM]);
    settle();
    require_eq(untaken(couple.weft->node), 0);

    change(couple.weft->self.device, "max_mr=100");
    require_eq(side_await(couple.weft).length, length);
    require_eq(side_await(couple.other).error, 0);
    require_pattern(couple.weft->arena + UNREGISTERED_AT, length, 1);
    require_eq(wire_traffic(couple.weft).packets[READ_NACK], 0);
    side_close(couple.other);
}

#define FLOOD 100
#define FLOOD_LENGTH 4000

/* Sends until Weft, which posts no receive, has kept every buffer of its device. */
static struct couple flood(void)
{
    struct couple couple = open_couple(
        SYSTEM_LIBFABRIC,
        &(struct side_options){"max_rq_wr=64", .settings = SETTINGS("memory.max_unexpected=32K")});

    wire_mark();
    for (uint64_t i = 0; i < FLOOD; i++) {
        pattern_fill(couple.other->arena + PAYLOAD_AT + i * FLOOD_LENGTH, FLOOD_LENGTH, i);
        side_order(couple.other,
                   &(struct order){SEND, .offset = PAYLOAD_AT + i * FLOOD_LENGTH, FLOOD_LENGTH});
    }
    pump_until(wire_traffic(couple.other).bounces);
    require(weft_ep_stats(couple.weft->node->ep)->waiting_bytes < 48 * KIB);
    return couple;
}

TEST(foreign, a_flood_meets_the_devices_back_pressure_and_then_arrives_in_order)
{
    struct couple couple = flood();

    for (uint64_t i = 0; i < FLOOD; i++) {
        side_order(couple.weft, &(struct order){RECEIVE, .offset = PAYLOAD_AT, FLOOD_LENGTH});
        require_eq(side_await(couple.weft).length, FLOOD_LENGTH);
        require_pattern(couple.weft->arena + PAYLOAD_AT, FLOOD_LENGTH, i);
    }
    for (uint64_t i = 0; i < FLOOD; i++)
        require_eq(side_await(couple.other).error, 0);
    side_close(couple.other);
}

TEST(foreign, a_flooder_that_dies_gives_the_devices_buffers_back)
{
    struct couple couple = flood();
    struct pair pair = {node_on(plug(""), NULL), couple.weft->node};
    char got;

    require_ok(weft_recv(pair.b->ep, couple.weft->peer, &got, 1, 1, 0, WEFT_TAGGED, &got));
    child_kill(&couple.other->process);
    await_status(pair.b, &got, WEFT_ERR_PEER_LOST);

    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    exchange(&pair, 100);
}

/* Whatever Weft sends to check on a quiet peer must be harmless to libfabric. */
static void outlive(enum library library)
{
    struct couple couple = open_couple(library, &(struct side_options){""});
    struct node *node = couple.weft->node;
    char got;

    wire_mark();
    require_ok(weft_recv(node->ep, couple.weft->peer, &got, 1, 1, 0, WEFT_TAGGED, &got));
    pump_until(wire_traffic(couple.weft).total > 0);
    pass_message(couple.weft, couple.other, 100, 100);

    child_kill(&couple.other->process);
    pump_within(3000, untaken(node));
    require_eq(await_status(node, &got, WEFT_ERR_PEER_LOST).vendor_code, 9);
}

TEST(foreign, a_quiet_system_libfabric_is_let_be_and_a_killed_one_is_noticed)
{
    outlive(SYSTEM_LIBFABRIC);
}

TEST(foreign, a_quiet_conda_libfabric_is_let_be_and_a_killed_one_is_noticed)
{
    outlive(CONDA_LIBFABRIC);
}

/* Only releases 1.22 to 2.5 ask for this, so a plain verbs program plays their part. */
TEST(foreign, a_receiver_that_wants_a_second_queue_pair_is_refused_with_the_remedy)
{
    const struct {
        uint8_t type, version;
        uint16_t flags;
        uint32_t words_plus_3;
        uint64_t features, connid, device_version;
        uint32_t second_qpn, second_qkey;
    } handshake = {HANDSHAKE, 4, 0x8006, 4, 1 << 7 | 1 << 3 | 1 << 1, STATION_QKEY, 0xefa2, 1, 7};
    struct node *node = node_on(plug(""), NULL);
    struct weft_address address = {RAW_ADDRESS_SIZE};
    struct work greeting = {.opcode = IBV_WR_SEND};
    weft_peer_t peer;
    char context;

    station_open(&alice, "");
    memcpy(address.bytes, alice.gid.raw, sizeof(alice.gid.raw));
    memcpy(address.bytes + 20, &(uint32_t){STATION_QKEY}, sizeof(uint32_t));
    memcpy(bob.gid.raw, node->address.bytes, sizeof(bob.gid.raw));
    memcpy(&greeting.qkey, node->address.bytes + 20, sizeof(greeting.qkey));
    meet(&alice, &bob);
    for (int i = 0; i < 4; i++)
        post_receive(&alice, 0, slice(&alice, 1024, 8928));

    require_ok(weft_peer_insert(node->ep, &address, NULL, &peer));
    require_ok(weft_send(node->ep, peer, "", 1, 0, 0, WEFT_DELIVERY, &context));
    settle();
    memcpy(alice.memory, &handshake, sizeof(handshake));
    greeting.local = slice(&alice, 0, sizeof(handshake));
    require_eq(post(&alice, greeting), 0);

    struct weft_completion done = await(node, &context);
    require_status(done.status, WEFT_ERR_UNSUPPORTED);
    require_text(done.error, "FI_EFA_USE_ZCPY_RX=0");
}
