/* The pull's two ends. <weft/pull.h> describes them. */
#ifndef PROTO_LONGREAD_PULL_H
#define PROTO_LONGREAD_PULL_H

#include <weft/pull.h>

enum {
    EOR = 7,
    READ_NACK = 11,
};

#define FEATURE_READ_NACK 6

int pull_offer(struct weft_module *self, struct weft_op *op,
               struct weft_remote ranges[WEFT_MAX_REMOTE]);
int pull_offer_then(struct weft_module *self, struct weft_op *op,
                    struct weft_remote ranges[WEFT_MAX_REMOTE], struct weft_continuation then);
int pull_receive_end(struct weft_module *self, struct weft_op *op,
                     const struct weft_packet *packet);
int pull_receive_nack(struct weft_module *self, struct weft_op *op,
                      const struct weft_packet *packet);

int pull_fetch(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet,
               uint64_t count, uint64_t from);
int pull_fetch_then(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet,
                    uint64_t count, uint64_t from, struct weft_continuation then);

#endif
