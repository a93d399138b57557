/* What the tests of filters share. */
#ifndef TESTS_FILTERS_SUPPORT_H
#define TESTS_FILTERS_SUPPORT_H

#include "harness.h"
#include <weft/sim.h>

#define CHECKED "weft.filters=filter_check"
#define SHAPED "weft.filters=filter_shape"
#define SIMULATED "weft.hardware=hw_sim"

/* Two settings each. */
struct ground {
    const char *hardware, *option;
};

#define GROUND_COUNT 6
extern const struct ground grounds[GROUND_COUNT];

/* Opens a pair on that ground, each side with one more setting, and both with `common`. */
struct pair pair_on(const struct ground *ground, const char *a, const char *b, const char *common);

/* A message from a to b, with its bytes checked. */
void carry(const struct pair *pair, size_t length, uint32_t flags);

/* Side a reads or writes side b's memory, and the bytes are checked. */
void reach(const struct pair *pair, uint32_t kind, size_t length);

const struct weft_sim_service *sim_of(const struct node *node, struct weft_module **provider);

#endif
