/* Loads the counters that a job has left in a directory. */
#include "stat.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CLOSED_PREFIX "weft-"

const char *text_field(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

json_int_t number_field(const json_t *object, const char *key)
{
    return MAX(json_integer_value(json_object_get(object, key)), 0);
}

void add_to_field(json_t *object, const char *key, json_int_t amount)
{
    json_int_t before = number_field(object, key);

    json_object_set_new(object, key, json_integer(before + MIN(amount, LLONG_MAX - before)));
}

json_t *object_field(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

void counters_traffic(const json_t *endpoint, traffic_fn *each, void *arg)
{
    json_t *routes = json_object_get(endpoint, "routes"), *total, *share;
    json_t *all_hardware = json_object_get(endpoint, "hardware");
    const char *route, *hardware;

    json_object_foreach (routes, route, total) {
        json_int_t operations_left = number_field(routes, route);
        json_int_t bytes_left = number_field(json_object_get(endpoint, "route_bytes"), route);

        json_object_foreach (all_hardware, hardware, share) {
            json_int_t operations = number_field(json_object_get(share, "routes"), route);
            json_int_t bytes = number_field(json_object_get(share, "route_bytes"), route);

            if (operations)
                each(arg, hardware, route, operations, bytes);
            operations_left -= MIN(operations, operations_left);
            bytes_left -= MIN(bytes, bytes_left);
        }
        if (operations_left)
            each(arg, "", route, operations_left, bytes_left);
    }
}

void counters_rails(const json_t *endpoint, rail_fn *each, void *arg)
{
    json_t *all_hardware = json_object_get(endpoint, "hardware"), *share, *counters;
    const char *hardware, *rail;

    json_object_foreach (all_hardware, hardware, share)
        json_object_foreach (json_object_get(share, "rails"), rail, counters)
            each(arg, hardware, rail, counters);
}

json_t *counters_as_json(const struct weft_stats *stats)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return NULL;
    weft_stats_print_sized(stats, sizeof(*stats), stream);

    json_t *endpoint = fclose(stream) == 0 ? json_loadb(text, length, 0, NULL) : NULL;
    free(text);
    return endpoint;
}

static int is_counter_file(const struct dirent *file)
{
    return fnmatch(CLOSED_PREFIX "*.json", file->d_name, 0) == 0 ||
           fnmatch(".weft-*" WEFT_STATS_LIVE, file->d_name, 0) == 0 ||
           fnmatch(".weft-*" WEFT_STATS_COPY, file->d_name, 0) == 0;
}

json_t *counters_list(const char *directory)
{
    struct dirent **files;
    int count = scandir(directory, &files, is_counter_file, versionsort);

    if (count < 0)
        return NULL;

    json_t *names = json_object();
    for (int i = 0; i < count; i++) {
        json_object_set_new_nocheck(names, files[i]->d_name, json_true());
        free(files[i]);
    }
    free(files);
    return names;
}

static json_t *read_closed(FILE *file, const char *name)
{
    json_t *endpoint = json_loadf(file, 0, NULL);

    /* The first release put the process in the file's name alone. */
    if (endpoint && !json_object_get(endpoint, "pid"))
        json_object_set_new(endpoint, "pid",
                            json_integer(strtol(name + strlen(CLOSED_PREFIX), NULL, 10)));
    return endpoint;
}

static json_t *read_open(FILE *file)
{
    struct weft_stats stats;

    return sample_read(fileno(file), &stats) ? counters_as_json(&stats) : NULL;
}

/* Leaves *endpoint NULL if the file has gone, as one does when its endpoint closes. */
static int read_file(const char *directory, const char *name, json_t **endpoint)
{
    char path[PATH_MAX];
    bool closed = *name != '.';

    snprintf(path, sizeof(path), "%s/%s", directory, name);

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? EXIT_OK : cli_error("cannot open %s: %s", path, strerror(errno));

    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return cli_error("out of memory");
    }

    json_t *read = closed ? read_closed(file, name) : read_open(file);
    fclose(file);
    if (!json_is_string(json_object_get(read, "endpoint"))) {
        json_decref(read);
        return cli_error("%s is damaged, and left out", path);
    }
    json_object_set_new(read, "closed", json_boolean(closed));
    *endpoint = read;
    return EXIT_OK;
}

/* An endpoint that is just closing has both files. Those of open ones sort first. */
static void add_endpoint(json_t *endpoints, json_t *open_ones, json_t *endpoint)
{
    bool closed = json_is_true(json_object_get(endpoint, "closed"));
    char key[256];

    snprintf(key, sizeof(key), "%lld %s %s", number_field(endpoint, "pid"),
             text_field(endpoint, "endpoint"), text_field(endpoint, "host"));
    if (closed && json_object_get(open_ones, key)) {
        json_array_set_new(endpoints, (size_t)number_field(open_ones, key), endpoint);
        json_object_del(open_ones, key);
        return;
    }
    if (!closed)
        json_object_set_new(open_ones, key, json_integer((json_int_t)json_array_size(endpoints)));
    json_array_append_new(endpoints, endpoint);
}

int counters_load(const char *directory, const json_t *excluded, json_t *endpoints)
{
    json_t *names = counters_list(directory), *listed;
    const char *name;
    int status = EXIT_OK;

    if (!names)
        return cli_error("cannot read %s: %s", directory, strerror(errno));

    json_t *open_ones = json_object();
    json_object_foreach (names, name, listed) {
        json_t *endpoint = NULL;

        if (!json_object_get(excluded, name) && read_file(directory, name, &endpoint) != EXIT_OK)
            status = EXIT_FAILED;
        if (endpoint)
            add_endpoint(endpoints, open_ones, endpoint);
    }
    json_decref(open_ones);
    json_decref(names);
    return status;
}
