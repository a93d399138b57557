/* Long operations from a to b, with every byte checked, and what the rails' counters say. */
#ifndef TESTS_RAILS_TRAFFIC_H
#define TESTS_RAILS_TRAFFIC_H

#include "../suite/suite.h"

#define LONG (2 * MIB)

enum way {
    BY_SEND,
    BY_WRITE,
    BY_READ,
    BY_WRITE_BATCH,
    BY_READ_BATCH,
    WAYS
};

struct traffic {
    struct pair pair;
    uint8_t *near;     /* on a */
    struct window far; /* on b: the one region that serves all rails */
    uint64_t seed;
    enum way way;
    op_t started, receive;
};

struct traffic traffic_open(struct node *a, struct node *b);
/* Requires that no operation failed, and that neither side reports a loss when it closes. */
void traffic_close(struct traffic *traffic);

void traffic_start(struct traffic *traffic, enum way way);
void traffic_finish(struct traffic *traffic);
void traffic_move(struct traffic *traffic, enum way way);

/* Keeps operations going while it waits. */
#define move_until(traffic, way, condition) pump_until((traffic_move(traffic, way), (condition)))

/* Counts a rail once for each of the peer's that it is up to. */
unsigned rails_up(struct node *node);
void await_rails(struct traffic *traffic, unsigned count);

const struct weft_rail_stats *rail_named(struct node *node, const char *name);
uint64_t rail_bytes(const struct weft_rail_stats *rail);
uint64_t carried_by_rails(struct node *node);

/* Goes on until each of a's rails that is up has carried `least` bytes more, and both sides have
 * counted the same. */
void require_shared(struct traffic *traffic, enum way way, uint64_t least);
void require_all_shared(struct traffic *traffic, uint64_t least);

#endif
