/* A step of the caller's, which a service runs when its own work on an operation is done. */
#ifndef WEFT_CONTINUATION_H
#define WEFT_CONTINUATION_H

#include <weft/protocol.h>

struct weft_continuation {
    struct weft_module *module;
    weft_driver_fn *step; /* NULL: the operation is done too */
};

/* For providers. `then` is by value, since it comes out of the state that is zeroed here. */
static inline int weft_op_continue(struct weft_op *op, struct weft_continuation then)
{
    if (!then.step)
        return WEFT_DONE;
    weft_op_drive(op, then.module, then.step);
    return then.step(then.module, op);
}

#endif
