/* proto_emul: writes, reads and atomics on any hardware, with the target's processor taking part.
 * This file has its packets and routes. */
#include "emul.h"

/* clang-format off */
#define RMA_IOV_COUNT(at) {"rma_iov_count", at, 4, WEFT_FIELD_REMOTE_COUNT}
#define MSG_LENGTH        {"msg_length", 8, 8, WEFT_FIELD_LENGTH}
#define SEND_ID(at)       {"send_id", at, 4, WEFT_FIELD_SENDER_OP}
#define RECV_ID(at)       {"recv_id", at, 4, WEFT_FIELD_SENDER_OP}
#define CONNID            {"connid", 4, 4, WEFT_FIELD_CONNID}
#define SEG_LENGTH        {"seg_length", 16, 8, WEFT_FIELD_PAYLOAD_LENGTH}

#define LONG_RTW(last) RMA_IOV_COUNT(4), MSG_LENGTH, SEND_ID(16), {last, 20, 4}
#define RTR            RMA_IOV_COUNT(4), MSG_LENGTH, RECV_ID(16), {"recv_length", 20, 4}
#define RTA            {"msg_id", 4, 4, WEFT_FIELD_MSG_ID}, RMA_IOV_COUNT(8), \
                       {"datatype", 12, 4}, {"op", 16, 4}

#define TYPE(name, header_size, class, flags, receive, ...) \
    {#name, name, header_size, WEFT_PACKET_##class, flags, receive, {__VA_ARGS__}}
#define DC WEFT_PACKET_RECEIPT

static const struct weft_packet_type types[] = {
    TYPE(EAGER_RTW,       8, WRITE,  0,  eager_rtw_receive,    RMA_IOV_COUNT(4)),
    TYPE(DC_EAGER_RTW,   16, WRITE,  DC, eager_rtw_receive,    RMA_IOV_COUNT(4), SEND_ID(8)),
    TYPE(LONGCTS_RTW,    24, WRITE,  0,  longcts_rtw_receive,  LONG_RTW("credit_request")),
    TYPE(DC_LONGCTS_RTW, 24, WRITE,  DC, longcts_rtw_receive,  LONG_RTW("credit_request")),
    TYPE(LONGREAD_RTW,   24, WRITE,  0,  longread_rtw_receive, LONG_RTW("read_iov_count")),

    TYPE(SHORT_RTR,      24, READ,   0,  rtr_receive,          RTR),
    TYPE(LONGCTS_RTR,    24, READ,   0,  rtr_receive,          RTR),
    TYPE(READRSP,        24, REPLY,  0,  readrsp_receive,
         CONNID, {"recv_id", 8, 4, WEFT_FIELD_RECEIVER_OP}, SEND_ID(12), SEG_LENGTH),

    TYPE(WRITE_RTA,      24, ATOMIC, 0,  rta_receive,          RTA),
    TYPE(DC_WRITE_RTA,   24, ATOMIC, DC, rta_receive,          RTA, SEND_ID(20)),
    TYPE(FETCH_RTA,      24, ATOMIC, 0,  rta_receive,          RTA, RECV_ID(20)),
    TYPE(COMPARE_RTA,    24, ATOMIC, 0,  rta_receive,          RTA, RECV_ID(20)),
    TYPE(ATOMRSP,        24, REPLY,  0,  atomrsp_receive,
         CONNID, {"recv_id", 12, 4, WEFT_FIELD_RECEIVER_OP}, SEG_LENGTH),
    {0},
};
/* clang-format on */

static const struct weft_route routes[] = {
    {
        .name = "write_eager",
        .help = "A write in one packet",
        .kind = WEFT_WRITE,
        .flags = WEFT_ROUTE_ONE_PACKET,
        .priority = 70,
        .start = write_eager_start,
    },
    {
        .name = "write_longcts",
        .help = "A write in as many packets as the target grants",
        .kind = WEFT_WRITE,
        .smallest = 1,
        .service = WEFT_STREAM_SERVICE,
        .priority = 10,
        .start = write_longcts_start,
    },
    {
        .name = "write_longread",
        .help = "A write that the target's hardware reads from the source",
        .kind = WEFT_WRITE,
        .smallest = 1,
        .refused_traits = WEFT_TRAIT_LONG_VECTOR,
        .capabilities = WEFT_HW_READ,
        .features = 1 << WEFT_FEATURE_RDMA_READ,
        .service = WEFT_PULL_SERVICE,
        .priority = 50,
        .min_size = 64 << 10,
        .fallback = "write_longcts",
        .start = write_longread_start,
    },
    {
        .name = "read_short",
        .help = "A read that is answered in one packet",
        .kind = WEFT_READ,
        .flags = WEFT_ROUTE_ONE_PACKET,
        .priority = 70,
        .start = read_short_start,
    },
    {
        .name = "read_longcts",
        .help = "A read that is answered in as many packets as the initiator grants",
        .kind = WEFT_READ,
        .service = WEFT_STREAM_SERVICE,
        .priority = 10,
        .start = read_longcts_start,
    },
    {
        .name = "atomic",
        .help = "Write, fetch and compare atomics, applied by the target's processor",
        .kind = WEFT_ATOMIC,
        .priority = 70,
        .start = atomic_start,
    },
    {0},
};

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_emul", .help = "Writes, reads and atomics on any hardware",
            .wire_version = 1, .protocol = &protocol)
