/* The rows of the growth benchmark. Each runs in a process of its own, which ends without closing
 * anything, and returns the CPU nanoseconds for one item. */
#ifndef BENCH_GROWTH_H
#define BENCH_GROWTH_H

#include "bench.h"
#include "native.h"
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

/* How an MPI's receives differ from the messages that they are for. */
struct matching {
    uint64_t ignore;
    bool any_source;
    bool any_tag;
};

typedef double row_fn(size_t load, const struct matching *matching);

row_fn receives_first, messages_first, probes, beside_backlog;
row_fn flushes, cancels, claims;
row_fn removals, deaths, idle_progress, wake_ups, idle_queue_reads;

static inline double cpu_ns(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return 1e9 * (double)used.tv_sec + (double)used.tv_nsec;
}

static inline struct weft_context *open_context(void)
{
    /* Each death would be a notice. */
    struct weft_context_attr attr = {.size = sizeof(attr),
                                     .settings = (const char *[]){"log.level=error", NULL}};
    struct weft_context *context;

    check(weft_context_open(&attr, &context));
    return context;
}

/* As fork(), for a child that ends with its parent. */
static inline pid_t start_child(void)
{
    pid_t child = fork();

    if (child < 0)
        err(1, "cannot start a process");
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

#endif
