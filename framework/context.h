/* A context: the started modules and devices of one configuration. */
#ifndef FRAMEWORK_CONTEXT_H
#define FRAMEWORK_CONTEXT_H

#include "config/config.h"
#include "observe/log.h"
#include <pthread.h>
#include <stdatomic.h>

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
    unsigned index;
};

struct weft_context {
    struct core_settings settings;
    struct log *log;
    struct registry *registry;
    struct device devices[WEFT_MAX_HARDWARE];
    unsigned device_count;
    struct device *simulator; /* the device that supplies time and chance, if any */

    _Atomic(struct plan *) plan; /* the protocols and routes in force */
    pthread_mutex_t lock;        /* for changing the plan, and what follows */
    unsigned endpoint_count;
    struct follower *follower;
};

uint64_t context_now_ns(struct weft_context *context);

/* Bytes that are hard to guess. */
int context_random(struct weft_context *context, void *bytes, size_t length);

int module_start(struct module *module, struct weft_context *context,
                 const struct weft_config *config, const struct config_module *loaded);
void module_stop(struct module *module);

#endif
