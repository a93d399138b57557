/* Routes that are only declared, so that the tests do not depend on the bundled thresholds. */
#include <weft/protocol.h>

static int start(struct weft_module *self, struct weft_op *op)
{
    return weft_fail(WEFT_ERR_UNSUPPORTED, "a toy carries nothing");
}

static const struct weft_packet_type types[] = {
    {"TOY", 70, 8, WEFT_PACKET_MESSAGE, .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID}}},
    {0},
};

static const struct weft_route routes[] = {
    {"small", .flags = WEFT_ROUTE_ONE_PACKET, .priority = 70, .start = start},
    {"big", .priority = 10, .start = start},
    {"pull", .capabilities = WEFT_HW_READ, .priority = 50, .min_size = 64 << 10,
     .fallback = "spare, big", .start = start},
    {"unserved", .service = "absent", .start = start},
    {"put", .kind = WEFT_WRITE, .start = start},
    {"add", .kind = WEFT_ATOMIC, .max_size = WEFT_MAX_ATOMIC, .start = start},
    {0},
};

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_toy", .protocol = &protocol)
