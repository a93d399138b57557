/* Single operations between two sides, each checked for its bytes and its route. */
#ifndef TESTS_EFA_STEPS_H
#define TESTS_EFA_STEPS_H

#include "side.h"

struct direction {
    struct side *from, *to;
};

struct route {
    const char *name; /* Weft's */
    uint64_t length;
    enum packet_type request, delivery_request;
    enum packet_type abandoned; /* a request that comes first, and is handed back */
};

const char *name_of(const struct side *side);
bool is_old_libfabric(const struct side *side);

/* Names the case, and starts counting. require_route() then checks the packets and counters. */
void begin(struct direction way, const struct route *route, const struct order *order);
struct answer await_success(struct side *side);
void require_route(struct direction way, const struct route *route, const struct order *order);

/* `send` gives only the variant: tagged, with data, delivery complete. */
void send_message(struct direction way, const struct route *route, struct order send,
                  uint64_t receive_at);
void send_every_variant(struct direction way, const struct route *route);

/* Between the two payload areas. */
struct order one_sided(struct direction way, enum verb verb, uint64_t length);
void write_once(struct direction way, const struct route *route, bool has_data, bool delivery);
void write_every_variant(struct direction way, const struct route *route);
void read_once(struct direction way, const struct route *route);

/* Every operation on every type that both libfabric versions offer. */
void atomics(struct direction way);

#endif
