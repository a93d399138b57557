/* proto_direct: writes and reads that the hardware makes by itself. No packet is sent. */
#include <weft/protocol.h>

enum {
    RDMA_READ = 0,
    RDMA_WRITE = 5,
    UNSOLICITED_WRITE_RECV = 8,
};

static int transfer(struct weft_module *self, struct weft_op *op)
{
    enum weft_transfer_verb verb = op->kind == WEFT_READ   ? WEFT_TRANSFER_READ
                                   : op->flags & WEFT_DATA ? WEFT_TRANSFER_WRITE_DATA
                                                           : WEFT_TRANSFER_WRITE;
    int status = weft_op_transfer(op, verb, 0, op->length);

    if (status == WEFT_DONE)
        op->done = op->length;
    return status;
}

static int start(struct weft_module *self, struct weft_op *op)
{
    weft_op_drive(op, self, transfer);
    return transfer(self, op);
}

static const struct weft_feature features[] = {
    {"rdma_read", RDMA_READ, WEFT_HW_READ},
    {"rdma_write", RDMA_WRITE, WEFT_HW_WRITE},
    {"unsolicited_write_recv", UNSOLICITED_WRITE_RECV, WEFT_HW_UNSOLICITED_WRITE},
    {0},
};

static const struct weft_route routes[] = {
    {
        .name = "write_direct",
        .help = "A write by the hardware, with any data as its immediate",
        .kind = WEFT_WRITE,
        .refused_traits = WEFT_TRAIT_WIDE_DATA | WEFT_TRAIT_VECTORED_DATA,
        .capabilities = WEFT_HW_WRITE,
        .features = 1 << RDMA_WRITE,
        /* A device fails an immediate whose two ends disagree on whether it takes a buffer. */
        .equal_features = 1 << UNSOLICITED_WRITE_RECV,
        .equal_for_traits = WEFT_TRAIT_DATA,
        .priority = 80,
        .fallback = "write_eager, write_longcts",
        .start = start,
    },
    {
        .name = "read_direct",
        .help = "A read by the hardware",
        .kind = WEFT_READ,
        .capabilities = WEFT_HW_READ,
        .features = 1 << RDMA_READ,
        .priority = 80,
        .fallback = "read_short, read_longcts",
        .start = start,
    },
    {0},
};

static const struct weft_protocol protocol = WEFT_PROTOCOL(.routes = routes, .features = features);

WEFT_MODULE(.name = "proto_direct", .help = "Writes and reads by the hardware", .wire_version = 1,
            .protocol = &protocol)
