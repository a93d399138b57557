#include "steps.h"

#define TAG 0x1122334455667788
#define DATA 0x0a0b0c0d

static uint64_t seed, routed_before;

const char *name_of(const struct side *side)
{
    return side->library == WEFT ? "Weft" : "libfabric";
}

bool is_old_libfabric(const struct side *side)
{
    return side->library != WEFT && side->self.major_version < 2;
}

void begin(struct direction way, const struct route *route, const struct order *order)
{
    test_case("%s from %s to %s: verb %d, tagged %d, data %d, delivery %d", route->name,
              name_of(way.from), name_of(way.to), order->verb, order->tagged, order->has_data,
              order->delivery);
    routed_before = way.from->node ? route_count(way.from->node, route->name) : 0;
    seed++;
    wire_mark();
}

struct answer await_success(struct side *side)
{
    struct answer answer = side_await(side);

    require_eq(answer.error, 0);
    return answer;
}

void require_route(struct direction way, const struct route *route, const struct order *order)
{
    /* Weft has every write and atomic acknowledged, or a flush could not tell their end. */
    const bool acknowledged =
        order->delivery || (way.from->node && (order->verb == WRITE || order->verb == ATOMIC));
    const unsigned request =
        (acknowledged ? route->delivery_request : route->request) + order->tagged;
    const unsigned abandoned = route->abandoned + order->tagged;

    /* The device logs a packet only after it has delivered it. */
    pump_until(request < FIRST_REQUEST || wire_traffic(way.from).packets[request]);

    const struct traffic sent = wire_traffic(way.from);

    for (unsigned type = FIRST_REQUEST; type < COUNT(sent.packets); type++)
        require((sent.packets[type] > 0) == (type == request || type == abandoned),
                "%u packets of type %u", sent.packets[type], type);
    require_eq(sent.failures + wire_traffic(way.to).failures, 0);
    if (way.from->node)
        require_eq(route_count(way.from->node, route->name), routed_before + 1);
}

void send_message(struct direction way, const struct route *route, struct order send,
                  uint64_t receive_at)
{
    struct order receive = {RECEIVE, send.tagged, .offset = receive_at, route->length + 3, TAG};
    /* libfabric 1.17 loses the data of a message that comes before its receive. */
    const bool is_expected = seed % 3 || (send.has_data && is_old_libfabric(way.to));

    send = (struct order){SEND,       send.tagged,   send.has_data, send.delivery,
                          PAYLOAD_AT, route->length, TAG,           DATA};
    begin(way, route, &send);
    pattern_fill(way.from->arena + PAYLOAD_AT, send.length, seed);
    if (is_expected) {
        side_order(way.to, &receive);
        side_catch_up(way.to);
    }
    side_order(way.from, &send);
    if (!is_expected) {
        settle();
        side_order(way.to, &receive);
    }

    struct answer got = await_success(way.to);
    await_success(way.from);
    require_eq(got.length, send.length);
    require_eq(got.has_data, send.has_data);
    require(!send.has_data || got.data == DATA);
    require(!send.tagged || got.tag == TAG);
    require_pattern(way.to->arena + receive_at, send.length, seed);
    require_route(way, route, &send);
}

void send_every_variant(struct direction way, const struct route *route)
{
    for (unsigned variant = 0; variant < 8; variant++) {
        struct order send = {SEND, variant & 1, variant & 2, variant & 4};

        send_message(way, route, send, PAYLOAD_AT);
        if (send.delivery && route->delivery_request != route->request)
            pump_until(wire_traffic(way.to).packets[RECEIPT] == 1);
    }
}

struct order one_sided(struct direction way, enum verb verb, uint64_t length)
{
    return (struct order){verb,
                          .offset = PAYLOAD_AT,
                          length,
                          .data = DATA,
                          way.to->self.arena + PAYLOAD_AT,
                          way.to->self.key};
}

void write_once(struct direction way, const struct route *route, bool has_data, bool delivery)
{
    struct order write = one_sided(way, WRITE, route->length);
    const uint8_t *target = way.to->arena + PAYLOAD_AT;

    write.has_data = has_data;
    write.delivery = delivery;
    begin(way, route, &write);
    pattern_fill(way.from->arena + PAYLOAD_AT, write.length, seed);
    side_order(way.from, &write);
    await_success(way.from);
    if (delivery)
        require_pattern(target, write.length, seed);
    if (has_data) {
        struct answer landed = await_success(way.to);

        require(landed.has_data && landed.data == DATA);
        require_pattern(target, write.length, seed);
    }
    pump_until(pattern_mismatch(target, write.length, seed) == write.length);
    require_route(way, route, &write);
}

void write_every_variant(struct direction way, const struct route *route)
{
    for (unsigned variant = 0; variant < 4; variant++)
        write_once(way, route, variant & 1, variant & 2);
}

void read_once(struct direction way, const struct route *route)
{
    const struct order read = one_sided(way, READ, route->length);

    begin(way, route, &read);
    pattern_fill(way.to->arena + PAYLOAD_AT, read.length, seed);
    side_order(way.from, &read);
    await_success(way.from);
    require_pattern(way.from->arena + PAYLOAD_AT, read.length, seed);
    require_route(way, route, &read);
}
