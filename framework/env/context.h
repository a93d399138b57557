/* A context: the started modules and devices of one configuration. */
#ifndef FRAMEWORK_CONTEXT_H
#define FRAMEWORK_CONTEXT_H

#include "log.h"
#include "settings.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>
#include <time.h>
#include <weft/filter.h>
#include <weft/hardware.h>
#include <weft/stats.h>

#define MILLISECOND_NS UINT64_C(1000000)
/* Holds any text of weft_last_error(). */
#define ERROR_SIZE 1536

struct module {
    struct weft_module public;
    const struct config_module *loaded;
    const struct weft_config *config; /* the one it started with */
    unsigned index;                   /* among the protocols */
    uint8_t *numbers;                 /* of its packet types */
};

struct device {
    struct weft_device public;
    struct module module;
    const struct weft_hardware *hardware;
    unsigned index;  /* of weft_context.devices; a rail has that of its first */
    unsigned listed; /* of weft_config.hardware */
    atomic_uint outages;
    char outage[192];     /* the cause of the last, under the context's lock */
    struct device *rails; /* NULL until they have been opened */
    unsigned open_rails;
};

struct weft_context {
    struct core_settings settings;
    pid_t pid; /* of the process that opened it */
    struct log *log;
    struct registry *registry;
    struct progress_thread *thread; /* NULL until an endpoint needs it */
    struct device devices[WEFT_MAX_HARDWARE];
    unsigned device_count;
    struct module filters[WEFT_MAX_FILTERS];
    unsigned filter_count;
    struct device *simulator; /* the device that supplies time and chance, if any */

    _Atomic(struct plan *) plan; /* the protocols and routes in force */
    pthread_mutex_t lock;        /* for changing the plan, and what follows */
    pthread_mutex_t plans_lock;  /* for counting plans' users; no other is taken inside it */
    unsigned endpoint_count;
    struct config_watch *watch; /* with weft.follow and a file */
    uint64_t seen_at_ns;
};

/* Real time, even in a simulation. */
static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* In a forked child. Its sockets, rings and devices are the parent's, so closing does nothing. */
bool context_is_inherited(const struct weft_context *context);

uint64_t context_now_ns(struct weft_context *context);

/* Bytes that are hard to guess. */
int context_random(struct weft_context *context, void *bytes, size_t length);

/* The number in the first of these environment variables that holds one, or -1. */
int32_t launcher_number(const char *const *variables);

/* Starts a thread that takes none of the application's signals. Returns 0 or an errno. */
int start_quiet_thread(pthread_t *id, const char *name, void *(*run)(void *), void *arg);

#endif
