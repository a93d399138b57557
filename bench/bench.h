/* What the benchmark programs share, none of which is worth a library. */
#ifndef BENCH_H
#define BENCH_H

#include <dirent.h>
#include <err.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static inline double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

/* The same cores as `weft perf` takes: the first two that are allowed. */
static inline cpu_set_t core_of(int rank)
{
    cpu_set_t cores;
    int core = -1;

    if (sched_getaffinity(0, sizeof(cores), &cores) != 0 || CPU_COUNT(&cores) < 2)
        errx(1, "this needs two cores");
    while (rank >= 0)
        rank -= !!CPU_ISSET(++core, &cores);
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return cores;
}

/* As under a launcher that binds, the threads that libraries have started come along. */
static inline void take_core(int rank)
{
    cpu_set_t cores = core_of(rank);
    DIR *threads = opendir("/proc/self/task");

    if (!threads)
        err(1, "cannot list the threads");
    for (const struct dirent *thread; (thread = readdir(threads));)
        if (thread->d_name[0] != '.')
            sched_setaffinity((pid_t)strtol(thread->d_name, NULL, 10), sizeof(cores), &cores);
    closedir(threads);
}

/* Zeroed, and with every page in place. `sharing` is MAP_PRIVATE or MAP_SHARED. */
static inline void *map_memory(size_t length, int sharing)
{
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "cannot map %zu bytes", length);
    return memset(memory, 0, length);
}

static inline size_t parse_count(const char *text, size_t most)
{
    char *end;
    size_t count = strtoul(text, &end, 10);

    if (*end || count < 1 || count > most)
        errx(2, "\"%s\" is not a number from 1 to %zu", text, most);
    return count;
}

/* One column of the table, such as "latency:8" or "stream:65536". */
struct cell {
    bool latency;
    size_t size;
};

static inline struct cell parse_cell(const char *text)
{
    bool latency = strncmp(text, "latency:", 8) == 0;

    if (!latency && strncmp(text, "stream:", 7) != 0)
        errx(2, "\"%s\" is not latency:BYTES or stream:BYTES", text);
    return (struct cell){latency, parse_count(strchr(text, ':') + 1, 1 << 30)};
}

#endif
