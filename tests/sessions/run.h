/* One seeded run: two endpoints exchange every kind of operation while their links are abused. */
#ifndef TESTS_SESSIONS_RUN_H
#define TESTS_SESSIONS_RUN_H

#include "harness.h"
#include <weft/sim.h>

#define MS ((uint64_t)1000000)
#define DEEDS 60
#define LONGEST 40000
#define RECORDED 32
#define MOST_RAILS 4

struct deed {
    uint32_t kind;
    size_t length;
    uint8_t *bytes;
    uint64_t fetched;
    unsigned completions, effects; /* here, and at the peer */
    bool awaited;
    int status;
};

struct side {
    struct weft_context *context;
    struct weft_ep *ep;
    struct weft_address address;
    weft_peer_t peer;
    weft_sim_node_t id;
    struct side *other;

    struct deed deeds[DEEDS];
    unsigned count, open;
    int last_message; /* the index of the latest that came from the other side */
    unsigned receives, errors;
    uint8_t inbox[LONGEST];
    struct {
        uint64_t counter;
        uint8_t source[LONGEST];
        uint8_t slots[DEEDS][LONGEST];
    } * memory;
    uint64_t key;
    struct weft_region *region;
};

struct run {
    uint64_t seed, chance;
    struct side sides[2];
    const struct weft_sim_service *sim;
    struct weft_module *world;
    bool connectionless;
    bool has_rails;
    bool resets; /* sessions may end, so operations may fail */

    unsigned cut_percent;
    bool cut[2]; /* what that side sends is going nowhere */
    struct recording {
        weft_sim_node_t from, to;
        size_t length;
        uint8_t bytes[128];
    } recordings[RECORDED];
};

extern struct run run;

uint64_t chance(uint64_t bound);
uint64_t run_now_ns(void);

/* ---- traffic.c ---- */

void side_open(struct side *side, const char *const *settings);
void side_close(struct side *side);
/* Starts a send, write, read or atomic, unless the side has done all its deeds. */
void side_act(struct side *side, uint32_t kind);
void side_progress(struct side *side);
/* Whether all that it started has ended here and, unless someone was told, taken effect there. */
bool side_is_done(const struct side *side);
void side_check(const struct side *side);

/* ---- faults.c ---- */

void faults_begin(void);
void faults_strike(void);
void faults_end(void);

#endif
