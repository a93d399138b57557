/* Lists what is pending in an endpoint's counters, for `weft stat` on a job that hangs. */
#ifndef FRAMEWORK_PENDING_H
#define FRAMEWORK_PENDING_H

#include "match/match.h"

/* The list has room for so many of each, so that many of one sort cannot hide the others. */
#define LISTED_OPERATIONS 8
#define LISTED_RECEIVES 4
#define LISTED_MESSAGES (WEFT_MAX_PENDING - LISTED_OPERATIONS - LISTED_RECEIVES)

/* No list holds all operations, and the message path should not pay for one. So each refresh looks
 * through a part of the store, and what it finds is kept for as long as it is pending. */
struct pending {
    uint32_t slots[LISTED_OPERATIONS + LISTED_RECEIVES];
    uint32_t count;
    uint32_t next_slot;
};

/* Its cost is bounded, however much is pending. */
void pending_refresh(struct pending *pending, struct matcher *matcher);

#endif
