/* The pull service: the receiver reads an operation's bytes out of the sender's buffer, and then
 * says so, or asks the sender to fall back. Call its functions from a step. */
#ifndef WEFT_PULL_H
#define WEFT_PULL_H

#include <weft/continuation.h>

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

/* The same pull, for a protocol that has more to do afterwards. It is a matter for one side alone,
 * so a route that uses it still names WEFT_PULL_SERVICE as what it needs of a peer.
 *
 * `then` becomes the driver, with zeroed state, and runs: at the receiver when all bytes are in
 * place and it has said so, and at the sender when it hears that. It does not run after a failure
 * or a fallback. Keep what it needs in weft_op_scratch(). */
#define WEFT_PULL_THEN_SERVICE "pull_then"
#define WEFT_PULL_THEN_VERSION 1

struct weft_pull_then_service {
    int (*offer)(struct weft_module *provider, struct weft_op *op,
                 struct weft_remote ranges[WEFT_MAX_REMOTE], struct weft_continuation then);
    int (*fetch)(struct weft_module *provider, struct weft_op *op, const struct weft_packet *packet,
                 uint64_t count, uint64_t from, struct weft_continuation then);
};

#endif
