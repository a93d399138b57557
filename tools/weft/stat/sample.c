/* Reads a running process's counters from its files, without its help. */
#include "clock.h"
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

/* The process is free to write anything there. */
static void make_safe(struct weft_stats *stats)
{
    stats->endpoint[sizeof(stats->endpoint) - 1] = '\0';
    stats->hardware_count = MIN(stats->hardware_count, WEFT_MAX_HARDWARE);
    stats->route_count = MIN(stats->route_count, WEFT_MAX_ROUTES);
    stats->fallback_count = MIN(stats->fallback_count, WEFT_MAX_FALLBACK_KINDS);
    stats->rail_count = MIN(stats->rail_count, WEFT_MAX_RAIL_PORTS);
    for (unsigned i = 0; i < WEFT_MAX_HARDWARE; i++)
        stats->hardware[i].name[WEFT_MAX_NAME - 1] = '\0';
    for (unsigned i = 0; i < WEFT_MAX_ROUTES; i++)
        stats->routes[i].name[WEFT_MAX_NAME - 1] = '\0';
    for (unsigned i = 0; i < WEFT_MAX_RAIL_PORTS; i++) {
        stats->rails[i].name[WEFT_MAX_NAME - 1] = '\0';
        stats->rails[i].hardware = MIN(stats->rails[i].hardware, WEFT_MAX_HARDWARE - 1);
    }
}

bool sample_read(int fd, struct weft_stats *stats)
{
    const ssize_t first_release = offsetof(struct weft_stats, host);
    ssize_t length = pread(fd, memset(stats, 0, sizeof(*stats)), sizeof(*stats), 0);

    make_safe(stats);
    return length >= first_release && stats->magic == WEFT_STATS_MAGIC &&
           (uint64_t)length >= MIN(stats->size, sizeof(*stats));
}

/* Returns 0, also for a descriptor that is something else or has closed meanwhile, or an errno. */
static int read_descriptor(int directory, const char *name, struct sample *sample)
{
    char target[PATH_MAX] = "";
    struct weft_stats stats;

    if (readlinkat(directory, name, target, sizeof(target) - 1) < 0)
        return errno == EACCES ? errno : 0;
    if (strcmp(target, "/memfd:" WEFT_STATS_FILE " (deleted)") != 0 &&
        fnmatch("*/.weft-*" WEFT_STATS_LIVE, target, 0) != 0 &&
        fnmatch("*/.weft-*" WEFT_STATS_LIVE " (deleted)", target, 0) != 0)
        return 0;

    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;

    bool whole = sample_read(fd, &stats);
    close(fd);
    if (!whole)
        return 0;

    struct weft_stats *grown = reallocarray(sample->endpoints, sample->count + 1, sizeof(stats));
    if (!grown)
        return ENOMEM;
    grown[sample->count++] = stats;
    sample->endpoints = grown;
    return 0;
}

int sample_take(unsigned long pid, struct sample *sample)
{
    char path[48];
    int error = 0;

    *sample = (struct sample){0};
    snprintf(path, sizeof(path), "/proc/%lu/fd", pid);

    DIR *descriptors = opendir(path);
    if (!descriptors)
        return errno;
    for (const struct dirent *entry; !error && (entry = readdir(descriptors));)
        error = read_descriptor(dirfd(descriptors), entry->d_name, sample);
    closedir(descriptors);
    sample->seconds = (double)now_ns() / SECOND;
    return error;
}
