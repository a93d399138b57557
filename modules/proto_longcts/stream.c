/* A grant replaces the window instead of adding to it, so the sink grants again only when the
 * whole of the last grant has come, and the source fills each grant exactly. */
#include "stream.h"

#define CTS_FOR_READ 0x80

struct end {
    uint64_t window; /* granted, and not yet sent or received */
};

static uint64_t at_most(uint64_t value, uint64_t limit)
{
    return value < limit ? value : limit;
}

static int drive_source(struct weft_module *self, struct weft_op *op)
{
    struct end *source = weft_op_state(op, drive_source);
    struct weft_outgoing out = {.type = CTSDATA};

    while (source->window) {
        out.offset = op->done;
        out.length = source->window;

        int64_t sent = weft_op_send(op, &out);

        if (sent < 0)
            return (int)sent;
        op->done += (uint64_t)sent;
        source->window -= (uint64_t)sent;
    }
    return op->done == op->length ? WEFT_DONE : WEFT_POSTED;
}

int stream_source(struct weft_module *self, struct weft_op *op, uint64_t window)
{
    struct end *source = weft_op_drive(op, self, drive_source);

    source->window = at_most(window, op->length - op->done);
    return drive_source(self, op);
}

int stream_receive_grant(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    struct end *source = weft_op_state(op, drive_source);

    if (!source)
        return WEFT_STRAY;
    if (!packet->own[0])
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer granted no room at all");
    source->window = at_most(packet->own[0], op->length - op->done);
    return drive_source(self, op);
}

uint64_t stream_window(struct weft_module *self, const struct weft_op *op)
{
    return (uintptr_t)self->state * weft_op_room(op, CTSDATA);
}

static int drive_sink(struct weft_module *self, struct weft_op *op)
{
    struct end *sink = weft_op_state(op, drive_sink);

    if (op->done == op->length)
        return WEFT_DONE;
    if (sink->window)
        return WEFT_POSTED;

    struct weft_outgoing out = {.type = CTS,
                                .flags = op->kind == WEFT_READ ? CTS_FOR_READ : 0,
                                .own = {at_most(stream_window(self, op), op->length - op->done)}};
    int64_t sent = weft_op_send(op, &out);

    if (sent < 0)
        return (int)sent;
    sink->window = out.own[0];
    return WEFT_POSTED;
}

int stream_sink(struct weft_module *self, struct weft_op *op, uint64_t window)
{
    struct end *sink = weft_op_drive(op, self, drive_sink);

    sink->window = window;
    return drive_sink(self, op);
}

bool stream_is_sink(struct weft_op *op)
{
    return weft_op_state(op, drive_sink);
}

int stream_deliver(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    struct end *sink = weft_op_state(op, drive_sink);

    if (!sink)
        return WEFT_STRAY;
    if (packet->payload_length > sink->window)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer sent more than it was granted");

    int status = weft_op_store(op, packet->offset, packet->payload, packet->payload_length);

    sink->window -= packet->payload_length;
    return status ? status : drive_sink(self, op);
}
