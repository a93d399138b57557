/* Live endpoints that an input drives like a script: it posts operations on every route, makes
 * progress, and in between lets the target do mischief. Each buffer is freed as its operation
 * completes, so that a sanitizer sees any later use, and each operation must complete once. */
#ifndef FUZZ_SCENE_H
#define FUZZ_SCENE_H

#include "fuzz.h"

#define REGION_SIZE 16384

/* Settings that bring every route and limit within reach of small messages, at an MTU of 1K. */
#define SMALL_ROUTES                                                                               \
    "route.medium.max_size=3K", "route.runt.min_size=4K", "route.runt.max_size=6K",                \
        "route.runt.priority=65", "route.longread.min_size=6K", "route.split.min_size=10K",        \
        "route.split.priority=60", "route.write_longread.min_size=6K", "proto_runt.budget=2K",     \
        "proto_longcts.window=2", "memory.max_unexpected=16K", "limits.operations=32"

struct actor {
    struct weft_ep *ep; /* NULL: the target plays this part */
    struct weft_address address;
    weft_peer_t peer;
    struct weft_region *region;
    uint8_t *memory;
    uint64_t key;
    unsigned in_flight;
    void *latest; /* the context of its last operation, which may have ended */
};

struct scene {
    struct actor actors[2];
    void (*mischief)(struct scene *scene, struct input *input);
};

void actor_open(struct actor *actor, struct weft_context *context);
void scene_introduce(struct scene *scene);
void scene_progress(struct scene *scene, unsigned rounds);
void scene_play(struct scene *scene, struct input input);
void scene_close(struct scene *scene);

/* A packet from the input, into room for MAX_FORGERY bytes. It may name the victim's region, or be
 * the handshake of a peer that is not Weft. Returns its length. */
#define MAX_FORGERY 1024
size_t forge_packet(const struct actor *victim, struct input *input, uint8_t *packet);

#endif
