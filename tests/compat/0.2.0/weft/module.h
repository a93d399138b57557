/* What protocols, hardware and filters have in common: the descriptor, options and the log.
 *
 * Descriptors are static and constant. Their arrays end with a zeroed entry, their structs only
 * ever grow at the end, and zero always means "not used". */
#ifndef WEFT_MODULE_H
#define WEFT_MODULE_H

#include <stdbool.h>
#include <weft/weft.h>

#define WEFT_MODULE_ABI 1
#define WEFT_MAX_NAME 32    /* of a module, route or service, with its NUL */
#define WEFT_MAX_COUNTERS 8 /* of a hardware module's own */
#define WEFT_UNLIMITED UINT64_MAX

/* Results that modules use beside the negative statuses. */
enum weft_step {
    WEFT_DONE = 0,   /* finished; nothing follows */
    WEFT_POSTED = 1, /* under way; something later carries it on */
};

enum weft_option_type {
    WEFT_OPTION_TEXT,
    WEFT_OPTION_BOOL,
    WEFT_OPTION_NUMBER, /* also "unlimited" */
    WEFT_OPTION_SIZE,   /* bytes; also "unlimited" */
    WEFT_OPTION_TIME,   /* nanoseconds; also "unlimited" */
    WEFT_OPTION_CHOICE, /* the index into `choices` */
};

/* One key of the module's own ini section. */
struct weft_option {
    const char *name;
    enum weft_option_type type;
    const char *default_text;
    const char *help;
    uint64_t min;
    uint64_t max;        /* 0: no limit */
    const char *choices; /* "spin|yield|sleep" */
    /* For text: returns NULL if it is good, else what was expected, as a static string. */
    const char *(*check)(const char *text);
};

/* Functions that one module offers to others. Each takes its provider as first argument. */
struct weft_service {
    const char *name;
    uint32_t version; /* consumers ask for exactly this one */
    const void *functions;
};

/* A started module: one for each context. The core owns it. */
struct weft_module {
    void *state; /* the module's own */
    struct weft_context *context;
    const char *name;
};

struct weft_protocol;
struct weft_hardware;
struct weft_filter;

struct weft_module_info {
    uint32_t size;
    uint32_t abi;
    uint32_t option_size;
    uint32_t service_size;
    const char *name; /* equal to the file's name without ".so" */
    const char *help;
    uint32_t wire_version; /* peers share a module only if this is equal */
    const struct weft_option *options;
    const struct weft_service *services;
    /* Both optional. A start that fails returns weft_fail(...), and leaves nothing to stop. */
    int (*start)(struct weft_module *self);
    void (*stop)(struct weft_module *self);
    /* Exactly one of the three. */
    const struct weft_protocol *protocol;
    const struct weft_hardware *hardware;
    const struct weft_filter *filter;
};

/* A module's one exported symbol. */
WEFT_API const struct weft_module_info *weft_module_entry(void);

/* Defines the entry point: WEFT_MODULE(.name = "proto_lab", .protocol = &protocol) */
#define WEFT_MODULE(...)                                                                           \
    const struct weft_module_info *weft_module_entry(void)                                         \
    {                                                                                              \
        static const struct weft_module_info info = {.size = sizeof(struct weft_module_info),      \
                                                     .abi = WEFT_MODULE_ABI,                       \
                                                     .option_size = sizeof(struct weft_option),    \
                                                     .service_size = sizeof(struct weft_service),  \
                                                     __VA_ARGS__};                                 \
        return &info;                                                                              \
    }

/* Any thread may make the calls below. */

/* The checked value of a declared option. It is a search, so read options in start().
 * Text lives as long as the module. */
WEFT_API uint64_t weft_option_number(const struct weft_module *self, const char *name);
WEFT_API const char *weft_option_text(const struct weft_module *self, const char *name);

/* For applications: a service of one of the context's hardware modules, and its provider. Both last
 * as long as the context. NULL, with the error text set, if there is none. */
WEFT_API const void *weft_hardware_service(struct weft_context *context, const char *name,
                                           uint32_t version, struct weft_module **provider);

/* Sets the thread's error text and returns status. Say the cause and what to try. */
WEFT_API int weft_fail(int status, const char *format, ...) WEFT_PRINTF(2, 3);

/* One line, rate-limited for each format string. */
WEFT_API void weft_log(const struct weft_module *self, enum weft_log_level level,
                       const char *format, ...) WEFT_PRINTF(3, 4);

/* The context's monotonic clock, which is virtual under simulation. */
WEFT_API uint64_t weft_now_ns(const struct weft_module *self);

#endif
