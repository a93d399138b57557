/* weft conform: tries a module's promises, each in a process of its own. */
#ifndef WEFT_CONFORM_H
#define WEFT_CONFORM_H

#include "cli.h"
#include <limits.h>
#include <stdatomic.h>
#include <weft/sim.h>
#include <weft/stats.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define SIMULATOR "hw_sim" /* what protocols are tried on */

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
    bool is_hardware;
    bool simulated; /* hardware that keeps its own clock, and so lives in one process */
    uint32_t mtu;
    unsigned route_count;
    struct route routes[WEFT_MAX_ROUTES];
};

/* Shared with the trial's process, and so still there if that crashes. */
struct report {
    struct subject subject;
    atomic_ulong pulse;
    bool misconfigured; /* the failure is the user's, not the module's */
    char doing[256];
    char failure[2048];
};

/* One promise, tried on one route with one seed. */
struct trial {
    struct weft_context_attr attr;
    struct report *report;
    const struct subject *subject;
    const struct route *route;
    uint64_t seed;
    uint64_t random_state;
    uint64_t patience_ms;
    bool in_debugger; /* no child process, and a failure traps */
};

typedef void trial_fn(struct trial *trial);

/* ---- isolate.c ---- */

/* Runs `body` in a child. Returns false, with report->failure set, if it fails, crashes or hangs.
 */
bool run_isolated(struct trial *trial, trial_fn *body);
/* Forks a process that cannot outlive this one. */
pid_t fork_dependent(void);

void doing(struct trial *trial, const char *format, ...) WEFT_PRINTF(2, 3);
_Noreturn void broken(struct trial *trial, const char *format, ...) WEFT_PRINTF(2, 3);
/* For a call on Weft that has to succeed. */
void must(struct trial *trial, int status, const char *what);
uint64_t clock_ms(void);
uint64_t random_below(struct trial *trial, uint64_t limit);

/* ---- rig.c: two endpoints that prefer the trial's route ---- */

#define MAX_USER_SETTINGS 200

struct settings {
    const char *list[MAX_USER_SETTINGS + 32];
    unsigned count;
    char text[8192];
    size_t used;
};

/* Starts with the user's settings. A later one replaces an earlier one of the same key. */
void settings_from_user(struct settings *settings, const struct trial *trial);
void settings_add(struct settings *settings, const char *format, ...) WEFT_PRINTF(2, 3);
/* The usual settings of a side: the module is loaded and the route preferred. */
void settings_for_side(struct settings *settings, const struct trial *trial, bool with_module);

struct side {
    struct weft_context *context;
    struct weft_ep *ep;
    weft_peer_t peer;
    bool stalled;
};

struct rig {
    struct trial *trial;
    struct side a, b; /* a starts every operation */
    struct job *jobs;
    bool turbulent; /* operations may fail, though not in silence */
    bool corrupt;   /* not even their bytes can be trusted */
};

void side_open(struct side *side, struct trial *trial, const struct settings *settings,
               weft_sink_fn *sink, void *sink_arg);
void side_close(struct side *side, struct trial *trial);
/* NULL stands for the usual settings. */
void rig_open(struct rig *rig, struct trial *trial, const struct settings *a,
              const struct settings *b);
/* Also requires that every operation has completed, once. */
void rig_close(struct rig *rig);
void rig_pump(struct rig *rig, unsigned rounds);
void rig_wait(struct rig *rig, bool (*is_over)(const void *arg), const void *arg, const char *what);
const struct weft_sim_service *rig_sim(struct rig *rig, struct weft_module **provider);

/* ---- job.c: one operation, seen from both ends ---- */

struct ending {
    struct job *job;
    bool awaited, ended;
    int status;
};

struct job {
    /* Set by job_new(), and free to change until either end is posted. */
    uint32_t kind, flags;
    size_t length, room; /* room: of the receive */
    uint64_t tag;
    unsigned pieces;
    uint64_t key_flaw; /* spoils a one-sided operation's key */
    int status;        /* that the receive, or else the initiator, must end with */

    struct rig *rig;
    struct job *next;
    uint32_t serial;
    uint8_t *source, *target, *expected;
    struct weft_region *region;
    struct ending initiator, responder;
};

struct job *job_new(struct rig *rig, uint32_t kind, size_t length);
/* Of the route's kind, with the flags and the number of pieces left to chance. */
struct job *job_random(struct rig *rig, size_t length);
void job_start(struct job *job);
/* Posts a message's receive. Other kinds need none. */
void job_receive(struct job *job);
void job_wait_initiator(struct job *job);
void job_wait(struct job *job);
/* Both ends, in either order, and the wait. */
void job_run(struct job *job);
/* Makes any further access to the buffers of that side's operations a crash. */
void jobs_forbid(struct rig *rig, const struct side *side);
void jobs_free(struct rig *rig);
weft_sink_fn job_sink;

/* Bytes that depend on their position. With an even seed they are compressible. */
void fill_bytes(uint8_t *bytes, size_t length, uint64_t seed);
size_t random_length(struct trial *trial);

/* ---- The promises ---- */

#define MAX_BURST 48

/* Many operations at once, with their receives posted early or late. */
void run_burst(struct rig *rig, unsigned count);

trial_fn describe_subject;
trial_fn try_sizes, try_order, try_truncation, try_delivery, try_cancel, try_refusal, try_pressure;
trial_fn try_fallback, try_close, try_faults, try_garbage, try_leaks;
trial_fn try_processes;

#endif
