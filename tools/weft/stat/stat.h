/* Reading counters and showing them, for `weft stat` and `weft run`. */
#ifndef WEFT_STAT_H
#define WEFT_STAT_H

#include "cli.h"
#include <jansson.h>
#include <weft/stats.h>

/* ---- A running process ---- */

/* All of its endpoints at one moment. The caller frees `endpoints`. */
struct sample {
    struct weft_stats *endpoints;
    size_t count;
    double seconds; /* by CLOCK_MONOTONIC */
};

/* Returns 0 or an errno. */
int sample_take(unsigned long pid, struct sample *sample);

/* Reads a struct of any release from the file, zero past its end. False if it holds none. */
bool sample_read(int fd, struct weft_stats *stats);

/* `before` is the same endpoint at the time `then`, or NULL. */
void endpoint_print(const struct weft_stats *stats, double now, const struct weft_stats *before,
                    double then);

/* ---- A job: an array of endpoints, each an object as docs/observing.md describes ---- */

/* NULL if it cannot be done. */
json_t *counters_as_json(const struct weft_stats *stats);

/* The names of the directory's files of counters, as the keys of an object. NULL, with errno set,
 * if it cannot be read. */
json_t *counters_list(const char *directory);

/* Appends the directory's endpoints, but for the files that the list `excluded` names. Returns an
 * exit status. A damaged file is an error, after which the others are still read. */
int counters_load(const char *directory, const json_t *excluded, json_t *endpoints);

/* A field of an object; "" or 0 if it is missing or something else. */
const char *text_field(const json_t *object, const char *key);
json_int_t number_field(const json_t *object, const char *key);

/* Adds to a number of the object, which starts at 0 and stops at the largest. */
void add_to_field(json_t *object, const char *key, json_int_t amount);

/* The object under the key, which starts empty. */
json_t *object_field(json_t *object, const char *key);

/* Calls `each` for each route that the endpoint used on each hardware. The hardware is "" for what
 * the counters do not attribute. */
typedef void traffic_fn(void *arg, const char *hardware, const char *route, json_int_t operations,
                        json_int_t bytes);
void counters_traffic(const json_t *endpoint, traffic_fn *each, void *arg);

/* Calls `each` with the counters of each of the endpoint's rails. */
typedef void rail_fn(void *arg, const char *hardware, const char *rail, const json_t *counters);
void counters_rails(const json_t *endpoint, rail_fn *each, void *arg);

/* Returns how many operations the job carried. */
json_int_t summary_print(const json_t *endpoints);
void prometheus_print(const json_t *endpoints);
void pending_print(const json_t *endpoint);

#endif
