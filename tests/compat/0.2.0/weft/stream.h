/* The stream service: a source sends an operation's bytes as its sink grants room for them.
 *
 * Each function is a step: it takes over as the operation's driver and returns a step's result.
 * Both ends carry on from op->done. */
#ifndef WEFT_STREAM_H
#define WEFT_STREAM_H

#include <weft/continuation.h>

#define WEFT_STREAM_SERVICE "stream"
#define WEFT_STREAM_VERSION 1

struct weft_stream_service {
    /* `window` is what the sink has granted already and the caller has not used. */
    int (*source)(struct weft_module *provider, struct weft_op *op, uint64_t window);
    /* `window` is what the caller's own request has granted; with 0, the first grant leaves now. */
    int (*sink)(struct weft_module *provider, struct weft_op *op, uint64_t window);
    /* Gives a sink the payload of the caller's own packet, and charges it to the window. */
    int (*deliver)(struct weft_module *provider, struct weft_op *op,
                   const struct weft_packet *packet);
    /* The size of grant that suits the operation's peer: at least one full packet. */
    uint64_t (*window)(struct weft_module *provider, const struct weft_op *op);
};

/* The same stream, for a protocol that has more to do afterwards. It is a matter for one side
 * alone, so a route that uses it still names WEFT_STREAM_SERVICE as what it needs of a peer.
 *
 * The stream ends when op->done reaches `end`, which both ends must agree on. Then `then` becomes
 * the driver, with zeroed state, and runs. Keep what it needs in weft_op_scratch(). */
#define WEFT_STREAM_THEN_SERVICE "stream_then"
#define WEFT_STREAM_THEN_VERSION 1

struct weft_stream_then_service {
    int (*source)(struct weft_module *provider, struct weft_op *op, uint64_t window, uint64_t end,
                  struct weft_continuation then);
    int (*sink)(struct weft_module *provider, struct weft_op *op, uint64_t window, uint64_t end,
                struct weft_continuation then);
};

#endif
