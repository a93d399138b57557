#include "stats.h"
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static struct weft_stats *map_file(int fd)
{
    void *memory = MAP_FAILED;

    /* Allocating now means that a full tmpfs is an error here, not a SIGBUS later. */
    if (TEMP_FAILURE_RETRY(fallocate(fd, 0, 0, sizeof(struct weft_stats))) == 0)
        memory = mmap(NULL, sizeof(struct weft_stats), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* Keeps readers from writing. Kernels before 5.1 refuse it, and have only the other seals. */
    fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    return memory;
}

struct weft_stats *stats_open(int *fd)
{
    struct weft_stats *stats = NULL;

    *fd = memfd_create(WEFT_STATS_FILE, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd >= 0 && !(stats = map_file(*fd))) {
        close(*fd);
        *fd = -1;
    }
    if (!stats)
        stats = calloc(1, sizeof(*stats));
    if (stats)
        stats->magic = WEFT_STATS_MAGIC;
    return stats;
}

static void save(const struct weft_stats *stats, struct log *log)
{
    int fd = output_create("WEFT_STATS", stats->endpoint, "json", log);

    if (fd < 0)
        return;

    FILE *out = fdopen(fd, "w");
    if (out)
        weft_stats_print(stats, out);
    else
        close(fd);
    if (!out || fclose(out) != 0)
        log_write(log, WEFT_LOG_NOTICE, "cannot write to WEFT_STATS: %s", strerror(errno));
}

void stats_close(struct weft_stats *stats, int fd, struct log *log)
{
    if (!stats)
        return;
    save(stats, log);
    if (fd < 0) {
        free(stats);
        return;
    }
    munmap(stats, sizeof(*stats));
    close(fd);
}

/* The counters may be another process's, so no name or index below is trusted. */

static void print_name(FILE *out, const char *name, size_t size)
{
    fputc('"', out);
    for (size_t i = 0; i < size && name[i]; i++) {
        unsigned char c = (unsigned char)name[i];

        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            fprintf(out, "\\u%04x", c);
        else
            fputc(c, out);
    }
    fputc('"', out);
}

static void print_routes(FILE *out, const struct weft_stats *stats, bool bytes)
{
    const char *separator = "";

    fprintf(out, ", \"%s\": {", bytes ? "route_bytes" : "routes");
    for (unsigned i = 0; i < MIN(stats->route_count, WEFT_MAX_ROUTES); i++) {
        const struct weft_route_stats *route = &stats->routes[i];

        if (!route->operations)
            continue;
        fputs(separator, out);
        print_name(out, route->name, sizeof(route->name));
        fprintf(out, ": %" PRIu64, bytes ? route->bytes : route->operations);
        separator = ", ";
    }
    fputc('}', out);
}

static const char *route_name(const struct weft_stats *stats, unsigned index)
{
    return index < WEFT_MAX_ROUTES ? stats->routes[index].name : "none";
}

static void print_fallbacks(FILE *out, const struct weft_stats *stats)
{
    fputs(", \"fallbacks\": [", out);
    for (unsigned i = 0; i < MIN(stats->fallback_count, WEFT_MAX_FALLBACK_KINDS); i++) {
        const struct weft_fallback_stats *fallback = &stats->fallbacks[i];

        fputs(i ? ", {\"from\": " : "{\"from\": ", out);
        print_name(out, route_name(stats, fallback->from), WEFT_MAX_NAME);
        fputs(", \"to\": ", out);
        print_name(out, route_name(stats, fallback->to), WEFT_MAX_NAME);
        fprintf(out, ", \"reason\": \"%s\", \"count\": %" PRIu64 "}",
                weft_status_name(fallback->reason), fallback->count);
    }
    fputc(']', out);
}

static void print_hardware(FILE *out, const struct weft_stats *stats)
{
    fputs(", \"hardware\": {", out);
    for (unsigned i = 0; i < MIN(stats->hardware_count, WEFT_MAX_HARDWARE); i++) {
        const struct weft_hardware_stats *hardware = &stats->hardware[i];

        fputs(i ? ", " : "", out);
        print_name(out, hardware->name, sizeof(hardware->name));
        fprintf(out,
                ": {\"peers\": %" PRIu64 ", \"reached\": %" PRIu64 ", \"passed_over\": %" PRIu64
                "}",
                hardware->peers, hardware->reached, hardware->passed_over);
    }
    fputc('}', out);
}

#define PRINT_COUNTER(name) fprintf(out, ", \"" #name "\": %" PRIu64, stats->name)

void weft_stats_print(const struct weft_stats *stats, FILE *out)
{
    fputs("{\"endpoint\": ", out);
    print_name(out, stats->endpoint, sizeof(stats->endpoint));
    print_routes(out, stats, false);
    print_fallbacks(out, stats);
    print_routes(out, stats, true);
    print_hardware(out, stats);
    PRINT_COUNTER(messages_received);
    PRINT_COUNTER(bytes_received);
    PRINT_COUNTER(unexpected_messages);
    PRINT_COUNTER(announced_messages);
    PRINT_COUNTER(retries);
    PRINT_COUNTER(dropped_packets);
    PRINT_COUNTER(rejected_requests);
    PRINT_COUNTER(failed_operations);
    PRINT_COUNTER(failed_peers);
    PRINT_COUNTER(reconfigurations);
    PRINT_COUNTER(peers);
    PRINT_COUNTER(operations);
    PRINT_COUNTER(posted_receives);
    PRINT_COUNTER(waiting_messages);
    PRINT_COUNTER(waiting_bytes);
    fputs("}\n", out);
}
