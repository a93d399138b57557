#include "mailbox.h"
#include <stdlib.h>

/* Past this the thread stops, and peers meet back-pressure as they would without it. */
#define MAX_BYTES (16U << 20)
/* For the completions of one turn that end no operation of this endpoint. */
#define SPARE 1024

static bool reserve(struct mailbox *mailbox, size_t capacity)
{
    if (capacity <= mailbox->capacity)
        return true;
    capacity += capacity / 2;

    void *grown = reallocarray(mailbox->completions, capacity, sizeof(struct weft_completion));

    if (!grown)
        return false;
    mailbox->completions = grown;
    mailbox->capacity = capacity;
    return true;
}

bool mailbox_make_room(struct mailbox *mailbox, size_t expected)
{
    return mailbox->count * sizeof(struct weft_completion) + mailbox->text_bytes < MAX_BYTES &&
           reserve(mailbox, mailbox->count + expected + SPARE);
}

void mailbox_add(void *arg, const struct weft_completion *completion)
{
    struct mailbox *mailbox = arg;

    if (!reserve(mailbox, mailbox->count + 1)) {
        mailbox->lost++;
        return;
    }

    struct weft_completion *kept = &mailbox->completions[mailbox->count++];

    *kept = *completion;
    if (completion->error) {
        kept->error = strdup(completion->error);
        mailbox->text_bytes += strlen(completion->error);
    }
}

int mailbox_deliver(struct mailbox *mailbox, struct operations *operations)
{
    int delivered = (int)mailbox->count + (mailbox->lost != 0);

    for (size_t i = 0; i < mailbox->count; i++) {
        struct weft_completion *completion = &mailbox->completions[i];
        char *text = (char *)completion->error;

        if (completion->status && !text)
            completion->error = weft_status_name(completion->status);
        operations_complete(operations, completion);
        free(text);
    }
    if (mailbox->lost)
        operations_complete(
            operations,
            &(struct weft_completion){.kind = WEFT_EVENT,
                                      .status = WEFT_ERR_NO_MEMORY,
                                      .peer = WEFT_ANY_PEER,
                                      .error = "the progress thread ran out of memory, and lost "
                                               "completions"});
    free(mailbox->completions);
    *mailbox = (struct mailbox){0};
    return delivered;
}
