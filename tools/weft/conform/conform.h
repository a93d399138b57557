/* weft conform: tries a module's promises, each in a process of its own. */
#ifndef WEFT_CONFORM_H
#define WEFT_CONFORM_H

#include "cli.h"
#include "clock.h"
#include <limits.h>
#include <stdatomic.h>
#include <weft/sim.h>
#include <weft/stats.h>

#define MAX_USER_SETTINGS 200
#define ROOM_FOR_FILTER 320 /* in an MTU: the largest overhead, and an envelope */
#define SIMULATOR "hw_sim"  /* what protocols and filters are tried on */

struct route {
    char name[WEFT_MAX_NAME];
    uint32_t kind;
    uint32_t capabilities;
    uint64_t smallest, largest;
    bool own; /* the module under test brings it */
};

/* What is known of the module under test. */
struct subject {
    char name[WEFT_MAX_NAME];
    char path[PATH_MAX];
    char other_protocols[2048]; /* a list for the ini */
    bool is_hardware, is_filter;
    bool is_local;              /* a filter that the peer need not have */
    bool simulated;             /* hardware that keeps its own clock, and so lives in one process */
    uint32_t capabilities, mtu; /* of the hardware that trials run on */
    bool has_rails;
    bool chooses_partners; /* of its rails, and so may have none within a host */
    unsigned route_count;
    struct route routes[WEFT_MAX_ROUTES];
};

/* Shared with the trial's process, and so still there if that crashes. */
struct report {
    struct subject subject;
    atomic_ulong pulse;
    bool misconfigured;  /* the failure is the user's, not the module's */
    const char *untried; /* why the promise cannot be tried here, in static memory */
    char doing[256];
    char failure[2048];
};

/* One promise, tried on one route with one seed. */
struct trial {
    struct weft_context_attr attr;
    const char *peer_settings[MAX_USER_SETTINGS + 1]; /* for side b alone */
    struct report *report;
    const struct subject *subject;
    const struct route *route;
    uint64_t seed;
    uint64_t random_state;
    uint64_t patience_ms;
    uint64_t pause_ms; /* how long an application stays away from real hardware */
    bool in_debugger;  /* no child process, and a failure traps */
};

typedef void trial_fn(struct trial *trial);

/* ---- locate.c ---- */

/* Names the subject after `module`, a name or a path. For a path, it makes `settings`, which has
 * room for one more, search that directory first. Returns an exit status. */
int locate_subject(const struct cli *cli, const char *module, struct subject *subject,
                   const char **settings);

/* ---- isolate.c ---- */

/* Runs `body` in a child. False, with report->failure set, if it fails, crashes or hangs. */
bool run_isolated(struct trial *trial, trial_fn *body);

void doing(struct trial *trial, const char *format, ...) WEFT_PRINTF(2, 3);
_Noreturn void broken(struct trial *trial, const char *format, ...) WEFT_PRINTF(2, 3);
/* For a call on Weft that has to succeed. */
void must(struct trial *trial, int status, const char *what);
uint64_t random_below(struct trial *trial, uint64_t limit);

/* ---- rig.c: endpoints that prefer the trial's route ---- */

struct settings {
    const char *list[2 * MAX_USER_SETTINGS + 32];
    unsigned count;
    char text[8192];
    size_t used;
};

/* A later one replaces an earlier one of the same key. */
void settings_add(struct settings *settings, const char *format, ...) WEFT_PRINTF(2, 3);
/* Those of --peer-set. */
void settings_add_peers(struct settings *settings, const struct trial *trial);
/* The usual settings of a side: the module is loaded and the route preferred. */
void settings_for_side(struct settings *settings, const struct trial *trial, bool with_module);

enum role {
    SIDE_A,
    SIDE_B,
    SIDE_C,
    SIDES
};

struct side {
    enum role role;
    struct weft_context *context;
    struct weft_ep *ep;
    weft_peer_t peers[SIDES];
    bool stalled; /* its application makes no calls */
};

struct rig {
    struct trial *trial;
    struct side a, b, c; /* c is closed in most trials */
    struct job *jobs;
    unsigned alarms; /* failures that an application was told of, other than a job's */
    bool turbulent;  /* operations may fail, though not in silence */
    bool corrupt;    /* not even their bytes can be trusted */
};

void side_open(struct side *side, enum role role, struct trial *trial,
               const struct settings *settings, weft_sink_fn *sink, void *sink_arg);
void side_meet(struct side *side, const struct side *other, struct trial *trial);
/* Returns whether the endpoint claims to have delivered every send that succeeded. */
bool side_close_endpoint(struct side *side, struct trial *trial);
void side_close(struct side *side, struct trial *trial);
/* NULL stands for the usual settings. */
void rig_open(struct rig *rig, struct trial *trial, const struct settings *a,
              const struct settings *b);
/* Also requires that every operation has completed, once. */
void rig_close(struct rig *rig);
void rig_pump(struct rig *rig, unsigned rounds);
void rig_wait(struct rig *rig, bool (*is_over)(const void *arg), const void *arg, const char *what);
/* The others go on for a long time, while this side's application is away. */
void rig_pause(struct rig *rig, struct side *side);
const struct weft_sim_service *rig_sim(struct rig *rig, struct weft_module **provider);

/* ---- job.c: one operation, seen from both ends ---- */

struct ending {
    struct job *job;
    bool awaited, ended;
    int status;
};

struct job {
    /* Set by job_new(), and free to change until either end is posted. */
    struct side *from, *to;
    uint32_t kind, flags;
    size_t length, room; /* room: of the receive */
    uint64_t tag;
    unsigned pieces;
    size_t block_count; /* above 0, it is a batch: see job_batch() */
    uint64_t key_flaw;  /* spoils a one-sided operation's key */
    int status;         /* that the receive, or else the initiator, must end with */

    struct rig *rig;
    struct job *next;
    uint32_t serial;
    uint8_t *source, *target, *expected;
    struct weft_region *region;
    struct ending initiator, responder;
};

/* From side a to side b. */
struct job *job_new(struct rig *rig, uint32_t kind, size_t length);
/* Of the route's kind, with the flags and the number of pieces left to chance. */
struct job *job_random(struct rig *rig, size_t length);
/* The same, at a length near `wish` that the route can carry. */
struct job *job_near(struct rig *rig, size_t wish);
/* A write or read of the route's kind, as a batch that puts its blocks in reverse order. */
struct job *job_batch(struct rig *rig, size_t block_count, size_t block_length);
/* Makes it go the other way, and returns it. */
struct job *job_reverse(struct job *job);
void job_start(struct job *job);
/* Starts a message with WEFT_NOW. Returns false if it cannot leave yet. */
bool job_start_now(struct job *job);
/* Posts a message's receive. Other kinds need none. */
void job_receive(struct job *job);
/* The receive first, so that a message is expected. */
void job_start_both_ends(struct job *job);
void job_wait_initiator(struct job *job);
void job_wait_responder(struct job *job, const char *complaint);
void job_wait(struct job *job);
void jobs_wait(struct rig *rig);
/* Both ends, in either order, and the wait. */
void job_run(struct job *job);
/* Requires that no message is left over, and that nothing has landed a second time. */
void jobs_check_once(struct rig *rig);
/* Makes any further access to the buffers of that side's operations a crash. */
void jobs_forbid(struct rig *rig, const struct side *side);
void jobs_free(struct rig *rig);
weft_sink_fn job_sink;

/* Bytes that depend on their position. With an even seed they are compressible. */
void fill_bytes(uint8_t *bytes, size_t length, uint64_t seed);
size_t random_length(struct trial *trial);
/* A length that the route can carry, if there is one near `wish`. */
size_t length_near(const struct route *route, size_t wish);

/* ---- The promises ---- */

#define MAX_BURST 48

/* Many operations at once, with their receives posted early or late. */
void run_burst(struct rig *rig, unsigned count);

trial_fn describe_subject;
trial_fn try_sizes, try_order, try_truncation, try_delivery, try_cancel, try_refusal, try_pressure;
trial_fn try_batches, try_fallback, try_close, try_faults, try_garbage, try_leaks;
trial_fn try_sent, try_deadlock, try_pauses;
trial_fn try_company, try_absence, try_links, try_rails, try_restart;
trial_fn try_processes;
trial_fn try_alone, try_stumps;

#endif
