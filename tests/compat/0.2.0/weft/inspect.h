/* Asking how a configuration would route, and what a packet says. Any thread may call, and no
 * argument is kept. */
#ifndef WEFT_INSPECT_H
#define WEFT_INSPECT_H

#include <weft/protocol.h>

struct weft_config;

struct weft_question {
    size_t size;
    const struct weft_config *config;
    const struct weft_config *peer_config; /* NULL: the same */
    /* The device as it is here and at the peer. For one that is absent, use the descriptor's. */
    const char *hardware;
    uint32_t capabilities;
    uint32_t peer_capabilities;
    uint32_t mtu;
    uint32_t kind;
    uint32_t traits;
    uint32_t padding;
    uint64_t length;
};

enum weft_outcome {
    WEFT_CHOSEN,
    WEFT_FALLBACK, /* in the chosen route's list, and able to carry the operation */
    WEFT_LOST,
};

/* One route's part in the answer. Valid during the callback. */
struct weft_verdict {
    const char *route;
    enum weft_outcome outcome;
    /* Why it did not win. For the chosen one: NULL, or why it will fall back at once. */
    const char *reason;
    bool able; /* it could carry the operation, whatever the ini prefers */
};

/* Calls `each` for the chosen route, its fallbacks in order, then the other routes of that kind.
 * *same_up_to is the largest length for which the verdicts stay the same. */
WEFT_API int weft_explain(const struct weft_question *question,
                          void (*each)(void *arg, const struct weft_verdict *verdict), void *arg,
                          uint64_t *same_up_to);

/* Decodes a packet, as this context numbers types, into "NAME field=value ... payload=N", with
 * values in decimal, but flags, tags, data, connids, addresses and keys in 0x hex. Only the first
 * `captured` of its `length` bytes need be there. WEFT_ERR_PROTOCOL if it is malformed. */
WEFT_API int weft_packet_describe(struct weft_context *context, const void *packet, size_t captured,
                                  size_t length, char *text, size_t text_size);

#endif
