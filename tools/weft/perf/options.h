/* The command lines of `weft perf` and `weft tune`. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "cli.h"
#include "job.h"

#define MAX_SIZES 64
#define MAX_ROUNDS 1000
#define MAX_PEER_SETTINGS 64

struct options {
    const struct cli *cli;
    struct job job; /* the operation, content, memory, window, and any count */
    bool tests[TEST_COUNT];
    bool op_given;
    uint64_t sizes[MAX_SIZES];
    unsigned size_count;
    unsigned rounds;
    uint64_t time_ns; /* of one measurement without a count */
    const char *route;
    const char *compared[2];
    const char *plot;
    const char *peer_config;
    const char *peer_settings[MAX_PEER_SETTINGS + 1];
    unsigned peer_setting_count;
    struct weft_address address;
    bool connect, listen, json, help;
};

extern const char *const test_names[TEST_COUNT];
extern const char *const op_names[OP_COUNT];

/* Takes only the options in `allowed`, such as "--op --size", or all for NULL. What was not given
 * stays zero, except the tests and the window. Returns an exit status. */
int options_parse(struct options *options, const struct cli *cli, const char *allowed, int argc,
                  char **argv);

#endif
