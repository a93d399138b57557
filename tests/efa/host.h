/* Weft nodes that each have a software EFA device to themselves. */
#ifndef TESTS_EFA_HOST_H
#define TESTS_EFA_HOST_H

#include "../efasim/fabric.h"

/* Settings that send large messages by one route. */
#define BY_READ "route.runt.enabled=no", "route.longread.min_size=1M"
#define BY_RUNT                                                                                    \
    "route.runt.enabled=yes", "route.runt.min_size=1M", "route.runt.max_size=unlimited",           \
        "route.runt.priority=100"

#define UNSOLICITED "hw_efa.unsolicited_write_recv=yes"
#define NO_SESSIONS "peer.reconnect_timeout=0"
#define BOUNCING "hw_efa.rnr_retry=3"

/* Uses hw_efa alone on that device, unless `settings` (which may be NULL) differ. */
struct node *node_on(const char *device, const char *const *settings);

struct hosts {
    struct pair pair;
    const char *a, *b; /* their devices */
};

/* The arguments are the devices' keys, then Weft's settings. */
struct hosts hosts_open(const char *a_keys, const char *b_keys, const char *const *a_settings,
                        const char *const *b_settings);

/* Sends `length` bytes from a to b, and checks them. */
void exchange(const struct pair *pair, size_t length);

/* Writes from a to a new region of b's, and returns how the write ended. If it went well, checks
 * the bytes and, with WEFT_DATA among the flags, b's completion. */
struct weft_completion write_across(const struct pair *pair, size_t length, uint32_t flags);

#endif
