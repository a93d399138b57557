/* Writes, carried in packets or pulled by the target.
 *
 * The initiator always asks for a RECEIPT, whether or not the application waits for it. That is
 * how a flush works with any peer, and how a late rejection still finds its operation. */
#include "emul.h"
#include <inttypes.h>

/* No receiver reads the field, but libfabric's debug builds insist that it is not 0. */
#define CREDIT_REQUEST 32

static int write_in_place(struct weft_op *op, void *bytes)
{
    int status = weft_op_load(op, 0, bytes, op->length);

    weft_op_leave(op);
    op->done = op->length;
    return status;
}

int write_eager_start(struct weft_module *self, struct weft_op *op)
{
    void *bytes = op->flags & WEFT_DATA ? NULL : weft_op_enter(op, WEFT_REMOTE_WRITABLE);

    if (bytes)
        return write_in_place(op, bytes);

    int64_t sent =
        weft_op_send(op, &(struct weft_outgoing){.type = DC_EAGER_RTW, .length = op->length});

    if (sent < 0)
        return (int)sent;
    op->done = sent;
    return WEFT_DONE;
}

int eager_rtw_receive(struct weft_module *self, struct weft_op *op,
                      const struct weft_packet *packet)
{
    if (packet->payload_length != op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "a write of %" PRIu64 " bytes came with %zu",
                         op->length, packet->payload_length);
    return weft_op_store(op, 0, packet->payload, packet->payload_length);
}

int write_longcts_start(struct weft_module *self, struct weft_op *op)
{
    struct weft_module *provider;
    const struct weft_stream_service *stream = find_stream(op, &provider);

    if (!stream)
        return WEFT_ERR_UNSUPPORTED;

    /* A libfabric target always answers with a CTS, so a byte has to be left for it. */
    struct weft_outgoing request = {
        .type = DC_LONGCTS_RTW, .length = op->length - 1, .own = {CREDIT_REQUEST}};
    int64_t sent = weft_op_send(op, &request);

    if (sent < 0)
        return (int)sent;
    op->done = sent;
    return stream->source(provider, op, 0);
}

int longcts_rtw_receive(struct weft_module *self, struct weft_op *op,
                        const struct weft_packet *packet)
{
    struct weft_module *provider;
    const struct weft_stream_service *stream = find_stream(op, &provider);

    if (!stream)
        return reject_without(WEFT_STREAM_SERVICE);

    int status = weft_op_store(op, 0, packet->payload, packet->payload_length);

    if (status < 0 || op->done == op->length)
        return status;
    return stream->sink(provider, op, 0);
}

int write_longread_start(struct weft_module *self, struct weft_op *op)
{
    struct weft_module *provider;
    const struct weft_pull_service *pull =
        weft_op_service(op, WEFT_PULL_SERVICE, WEFT_PULL_VERSION, &provider);
    struct weft_remote ranges[WEFT_MAX_REMOTE];
    int count = pull ? pull->offer(provider, op, ranges) : WEFT_ERR_UNSUPPORTED;

    if (count < 0)
        return count;

    struct weft_outgoing request = {.type = LONGREAD_RTW,
                                    .own = {count},
                                    .extra = ranges,
                                    .extra_length = count * sizeof *ranges};
    int64_t sent = weft_op_send(op, &request);

    return sent < 0 ? (int)sent : WEFT_POSTED;
}

int longread_rtw_receive(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    struct weft_module *provider;
    const struct weft_pull_service *pull =
        weft_op_service(op, WEFT_PULL_SERVICE, WEFT_PULL_VERSION, &provider);

    if (!pull)
        return reject_without(WEFT_PULL_SERVICE);
    return pull->fetch(provider, op, packet, packet->own[0], 0);
}
