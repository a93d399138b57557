/* Completions that arose on the progress thread, kept for the application's next call. */
#ifndef FRAMEWORK_MAILBOX_H
#define FRAMEWORK_MAILBOX_H

#include "operation/op.h"

struct mailbox {
    struct weft_completion *completions; /* each owns its text */
    size_t count, capacity;
    size_t text_bytes;
    size_t lost; /* for want of memory */
};

/* Whether another turn of progress may add to it. If so, there is room for `expected` more. */
bool mailbox_make_room(struct mailbox *mailbox, size_t expected);

/* A sink, whose argument is the mailbox. */
void mailbox_add(void *mailbox, const struct weft_completion *completion);

/* Gives them all to the sink, in order, and frees its memory. Returns how many. */
int mailbox_deliver(struct mailbox *mailbox, struct operations *operations);

#endif
