/* The pull service: the receiver reads an operation's bytes out of the sender's buffer, and then
 * says so, or asks the sender to fall back. Call its functions from a step. */
#ifndef WEFT_PULL_H
#define WEFT_PULL_H

#include <weft/protocol.h>

#define WEFT_PULL_SERVICE "pull"
#define WEFT_PULL_VERSION 1

#define WEFT_FEATURE_RDMA_READ 0

struct weft_pull_service {
    /* Sender: registers the buffer, describes it in ranges[] for the caller's request to carry,
     * and becomes the driver that awaits the answer. Returns the number of ranges or a fallback
     * reason. It may be repeated. */
    int (*offer)(struct weft_module *provider, struct weft_op *op,
                 struct weft_remote ranges[WEFT_MAX_REMOTE]);

    /* Receiver: a step for a request whose payload starts with `count` ranges, which it checks.
     * The bytes before `from` come in such requests, behind the ranges; the rest is read.
     * Call it for each request of the operation. */
    int (*fetch)(struct weft_module *provider, struct weft_op *op, const struct weft_packet *packet,
                 uint64_t count, uint64_t from);
};

#endif
