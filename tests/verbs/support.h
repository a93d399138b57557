/* What the tests of hw_verbs share. They run in the guest, across its devices. */
#ifndef TESTS_VERBS_SUPPORT_H
#define TESTS_VERBS_SUPPORT_H

#include "harness.h"

#define HERE "weft.hardware=hw_verbs", "hw_verbs.device=rxe0"
#define THERE "weft.hardware=hw_verbs", "hw_verbs.device=absent, rxe1:1"
#define BOTH_WAYS (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)

/* One of the module's own. */
uint64_t counter(struct node *node, const char *name);
uint64_t key_of(struct node *node, void *memory, size_t length);

/* From a to b, with `local` as its context. An atomic adds one 64-bit number. */
void reach(const struct pair *pair, uint32_t kind, uint32_t flags, void *local,
           struct weft_remote remote);

/* Sends a message from a to b, and requires that it arrives as the pattern of that seed. */
void carry(const struct pair *pair, const void *source, size_t length, uint64_t seed);

/* "up" or "down". */
void set_cable(int number, const char *state);

#endif
