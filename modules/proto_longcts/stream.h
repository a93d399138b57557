/* The stream's two ends. <weft/stream.h> describes them. */
#ifndef PROTO_LONGCTS_STREAM_H
#define PROTO_LONGCTS_STREAM_H

#include <weft/stream.h>

enum {
    CTS = 3,
    CTSDATA = 4,
};

int stream_source(struct weft_module *self, struct weft_op *op, uint64_t window);
int stream_source_then(struct weft_module *self, struct weft_op *op, uint64_t window, uint64_t end,
                       struct weft_continuation then);
int stream_receive_grant(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet);

int stream_sink(struct weft_module *self, struct weft_op *op, uint64_t window);
int stream_sink_then(struct weft_module *self, struct weft_op *op, uint64_t window, uint64_t end,
                     struct weft_continuation then);
int stream_deliver(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet);
uint64_t stream_window(struct weft_module *self, const struct weft_op *op);
bool stream_is_sink(struct weft_op *op);

#endif
