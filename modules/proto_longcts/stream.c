/* A grant replaces the window instead of adding to it, so the sink grants again only when the
 * whole of the last grant has come, and the source fills each grant exactly. */
#include "stream.h"

#define CTS_FOR_READ 0x80

struct side {
    uint64_t window; /* granted, and not yet sent or received */
    uint64_t end;    /* the op->done at which the stream is over */
    struct weft_continuation then;
};

static uint64_t at_most(uint64_t value, uint64_t limit)
{
    return value < limit ? value : limit;
}

static int drive_source(struct weft_module *self, struct weft_op *op)
{
    struct side *source = weft_op_state(op, drive_source);
    struct weft_outgoing out = {.type = CTSDATA, .burst_end = op->done + source->window};

    while (source->window) {
        out.offset = op->done;
        out.length = source->window;

        int64_t sent = weft_op_send(op, &out);

        if (sent < 0)
            return (int)sent;
        op->done += (uint64_t)sent;
        source->window -= (uint64_t)sent;
    }
    return op->done == source->end ? weft_op_continue(op, source->then) : WEFT_POSTED;
}

static int begin(struct weft_module *self, struct weft_op *op, weft_driver_fn *driver,
                 struct side side)
{
    if (side.end < op->done || side.end > op->length)
        return weft_fail(WEFT_ERR_INVALID, "a module's stream ends outside its operation");
    side.window = at_most(side.window, side.end - op->done);
    *(struct side *)weft_op_drive(op, self, driver) = side;
    return driver(self, op);
}

int stream_source_then(struct weft_module *self, struct weft_op *op, uint64_t window, uint64_t end,
                       struct weft_continuation then)
{
    return begin(self, op, drive_source, (struct side){window, end, then});
}

int stream_source(struct weft_module *self, struct weft_op *op, uint64_t window)
{
    return begin(self, op, drive_source, (struct side){window, op->length});
}

int stream_receive_grant(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    struct side *source = weft_op_state(op, drive_source);

    if (!source)
        return WEFT_STRAY;
    if (!packet->own[0])
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer granted no room at all");
    source->window = at_most(packet->own[0], source->end - op->done);
    return drive_source(self, op);
}

uint64_t stream_window(struct weft_module *self, const struct weft_op *op)
{
    return (uintptr_t)self->state * weft_op_room(op, CTSDATA);
}

static int drive_sink(struct weft_module *self, struct weft_op *op)
{
    struct side *sink = weft_op_state(op, drive_sink);

    if (op->done == sink->end)
        return weft_op_continue(op, sink->then);
    if (sink->window)
        return WEFT_POSTED;

    struct weft_outgoing out = {.type = CTS,
                                .flags = op->kind == WEFT_READ ? CTS_FOR_READ : 0,
                                .own = {at_most(stream_window(self, op), sink->end - op->done)}};
    int64_t sent = weft_op_send(op, &out);

    if (sent < 0)
        return (int)sent;
    sink->window = out.own[0];
    return WEFT_POSTED;
}

int stream_sink_then(struct weft_module *self, struct weft_op *op, uint64_t window, uint64_t end,
                     struct weft_continuation then)
{
    return begin(self, op, drive_sink, (struct side){window, end, then});
}

int stream_sink(struct weft_module *self, struct weft_op *op, uint64_t window)
{
    return begin(self, op, drive_sink, (struct side){window, op->length});
}

bool stream_is_sink(struct weft_op *op)
{
    return weft_op_state(op, drive_sink);
}

int stream_deliver(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    struct side *sink = weft_op_state(op, drive_sink);

    if (!sink)
        return WEFT_STRAY;
    if (packet->payload_length > sink->window)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer sent more than it was granted");

    int status = weft_op_store(op, packet->offset, packet->payload, packet->payload_length);

    sink->window -= packet->payload_length;
    return status ? status : drive_sink(self, op);
}
