/* A batch: any number of blocks, as one operation that moves them a window of pieces at a time.
 * Each piece is a write or read of its own that the application never hears of. */
#ifndef FRAMEWORK_BATCH_H
#define FRAMEWORK_BATCH_H

#include "op.h"

/* Takes a checked batch, whose blocks have `length` bytes in all. */
int batch_start(struct peer *peer, const struct weft_batch *request, uint64_t length);

/* Its driver, from when it has passed the fence and the peer's handshake has come. */
int batch_drive(struct weft_module *unused, struct weft_op *public);

/* A batch, or a piece of one, is about to end. */
void batch_note_end(struct op *op);

/* Returns false if no batch has this context. */
bool batch_cancel(struct operations *operations, const void *context);

#endif
