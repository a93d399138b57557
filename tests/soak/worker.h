/* What the parts of one worker share. */
#ifndef TESTS_SOAK_WORKER_H
#define TESTS_SOAK_WORKER_H

#include "soak.h"
#include <weft/stats.h>

#define SENDS 4 /* to each peer */
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct task {
    bool busy;
    uint64_t started_ms;
    struct weft_completion done;
    uint8_t *bytes;
};

/* The dealings with one other worker's current life. */
struct contact {
    unsigned life;
    weft_peer_t peer;
    uint64_t sent;
    struct task sends[SENDS];
    bool sent_last_word;
    /* Goes round: a write, a read of the same bytes, an increment. */
    struct task access;
    uint64_t accesses, counter;
    size_t written;
    bool unsure; /* an access has failed, and may yet take effect */
};

extern struct worker {
    struct board *board;
    struct life *self;
    unsigned life;
    struct weft_context *context;
    struct weft_ep *ep;
    const struct weft_stats *stats;
    struct contact contacts[WORKERS];
    uint64_t received[MAX_LIVES];
} worker;

/* ---- worker.c ---- */

void check(int status);
void insert(struct contact *contact);

/* ---- settings.c: a list that lasts until the next call ---- */

const char *const *choose_settings(void);

/* The same, with other routes. */
const char *const *choose_routes(void);

/* ---- traffic.c ---- */

weft_sink_fn on_completion;
void traffic_start(unsigned lane);
void take_messages(void);
void keep_busy(struct contact *contact);
bool is_idle(struct contact *contact);

/* Returns whether all is done, and nothing more will be sent. */
bool wind_down(struct contact *contact);

/* ---- upsets.c ---- */

void plug_devices(void);
bool talks_to_itself(void);
void upset_now_and_then(void);

/* From the sink: outside a call, the progress thread may be writing the counters. */
void look_at_rails(void);

#endif
