/* Reads, answered in packets: a READRSP with the first bytes, and a stream with any others.
 *
 * A short read has no need of the stream, unless the way back has a smaller MTU. */
#include "emul.h"
#include <inttypes.h>

/* The initiator's route_word. */
enum {
    AWAITING_READRSP = 1
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* ---- The initiator ---- */

static int await_lone_readrsp(struct weft_module *self, struct weft_op *op)
{
    return WEFT_POSTED;
}

static int request(struct weft_module *self, struct weft_op *op, uint8_t type)
{
    struct weft_module *provider;
    const struct weft_stream_service *stream = op->length ? find_stream(op, &provider) : NULL;
    uint64_t window = op->length;

    if (stream && type == LONGCTS_RTR)
        window = smaller(window, smaller(stream->window(provider, op), UINT32_MAX));

    int64_t sent = weft_op_send(op, &(struct weft_outgoing){.type = type, .own = {window}});

    if (sent < 0)
        return (int)sent;
    op->route_word = AWAITING_READRSP;
    if (stream)
        return stream->sink(provider, op, window);
    weft_op_drive(op, self, await_lone_readrsp);
    return WEFT_POSTED;
}

int read_short_start(struct weft_module *self, struct weft_op *op)
{
    const void *bytes = weft_op_enter(op, WEFT_REMOTE_READABLE);

    if (!bytes)
        return request(self, op, SHORT_RTR);

    int status = weft_op_store(op, 0, bytes, op->length);

    weft_op_leave(op);
    return status;
}

int read_longcts_start(struct weft_module *self, struct weft_op *op)
{
    return request(self, op, LONGCTS_RTR);
}

int readrsp_receive(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    if (op->incoming || op->kind != WEFT_READ || op->route_word != AWAITING_READRSP)
        return WEFT_STRAY;
    op->route_word = 0;
    if (!weft_op_state(op, await_lone_readrsp)) {
        struct weft_module *provider;
        const struct weft_stream_service *stream = find_stream(op, &provider);

        return stream ? stream->deliver(provider, op, packet) : WEFT_STRAY;
    }
    if (packet->payload_length != op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "a read of %" PRIu64 " bytes was answered with %zu",
                         op->length, packet->payload_length);
    return weft_op_store(op, 0, packet->payload, packet->payload_length);
}

/* ---- The target ---- */

static int respond(struct weft_module *self, struct weft_op *op)
{
    uint64_t window = *(uint64_t *)weft_op_state(op, respond);
    struct weft_module *provider = NULL;
    const struct weft_stream_service *stream = NULL;

    if (smaller(window, weft_op_room(op, READRSP)) < op->length) {
        stream = find_stream(op, &provider);
        if (!stream)
            return reject_without(WEFT_STREAM_SERVICE);
    }

    int64_t sent = weft_op_send(op, &(struct weft_outgoing){.type = READRSP, .length = window});

    if (sent < 0)
        return (int)sent;
    op->done = sent;
    return stream ? stream->source(provider, op, window - sent) : WEFT_DONE;
}

int rtr_receive(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    uint64_t *window = weft_op_drive(op, self, respond);

    *window = smaller(packet->own[0], op->length);
    return respond(self, op);
}
