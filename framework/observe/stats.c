#include "stats.h"
#include "env/context.h"
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>

#define COPY_INTERVAL_NS 250000000U

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif
#ifndef XFS_SUPER_MAGIC
#define XFS_SUPER_MAGIC 0x58465342
#endif

/* ---- The process ---- */

static void describe_process(struct weft_stats *stats)
{
    /* Slurm's come last: under another launcher they describe that launcher's daemon. */
    static const char *const rank[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID", NULL};
    static const char *const ranks[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS",
                                        NULL};

    stats->magic = WEFT_STATS_MAGIC;
    stats->size = sizeof(*stats);
    gethostname(stats->host, sizeof(stats->host) - 1);
    stats->pid = (uint32_t)getpid();
    stats->rank = launcher_number(rank);
    stats->ranks = launcher_number(ranks);
}

/* ---- Opening ---- */

/* Writing the bytes first makes a full disk an error here, and not a SIGBUS later. */
static bool map_file(struct stats_store *store, int fd)
{
    void *memory = MAP_FAILED;

    if (output_write(fd, store->stats, sizeof(*store->stats), 0))
        memory = mmap(NULL, sizeof(*store->stats), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    free(store->stats);
    store->stats = memory;
    store->fd = fd;
    return true;
}

static void map_memory_file(struct stats_store *store)
{
    int fd = descriptor_lift(memfd_create(WEFT_STATS_FILE, MFD_CLOEXEC | MFD_ALLOW_SEALING));

    if (fd < 0 || !map_file(store, fd)) {
        log_write(store->log, WEFT_LOG_INFO, "`weft stat` cannot see this endpoint: %s",
                  strerror(errno));
        if (fd >= 0)
            close(fd);
        return;
    }
    /* Keeps readers from writing. Kernels before 5.1 refuse it, and have only the other seals. */
    fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

/* Elsewhere a store to a mapped page may wait for a server, or raise SIGBUS: when another host
 * deletes the file, or when a disk that copies on write is full. */
static bool is_safe_to_map(const char *directory)
{
    struct statfs system;

    return statfs(directory, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == EXT4_SUPER_MAGIC ||
            system.f_type == XFS_SUPER_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static void remove_lasting_file(struct stats_store *store)
{
    if (store->path)
        unlink(store->path);
    free(store->path);
    store->path = NULL;
}

/* The file is hidden, so that the directory's visible files are all JSON. */
static void open_lasting_file(struct stats_store *store)
{
    bool live = is_safe_to_map(store->directory);
    int fd = output_create(store->directory, ".", store->stats->host,
                           live ? WEFT_STATS_LIVE : WEFT_STATS_COPY, &store->path);

    if (fd >= 0 && live && map_file(store, fd))
        return;
    if (fd >= 0 && !live && output_write(fd, store->stats, sizeof(*store->stats), 0)) {
        store->copy_fd = fd;
        return;
    }
    log_write(store->log, WEFT_LOG_NOTICE, "a crash will lose the counters: cannot write to %s: %s",
              store->directory, strerror(errno));
    if (fd >= 0)
        close(fd);
    remove_lasting_file(store);
}

struct weft_stats *stats_open(struct stats_store *store, struct log *log)
{
    *store = (struct stats_store){calloc(1, sizeof(*store->stats)), log, .fd = -1, .copy_fd = -1};
    if (!store->stats)
        return NULL;
    describe_process(store->stats);
    store->directory = output_directory("WEFT_STATS", log);
    if (store->directory)
        open_lasting_file(store);
    if (store->fd < 0)
        map_memory_file(store);
    return store->stats;
}

/* ---- Leaving ---- */

void stats_refreshed(struct stats_store *store)
{
    struct weft_stats *stats = store->stats;

    stats->refreshed_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (store->copy_fd < 0 || stats->refreshed_ns - store->copied_ns < COPY_INTERVAL_NS)
        return;
    store->copied_ns = stats->refreshed_ns;
    if (output_write(store->copy_fd, stats, sizeof(*stats), 0))
        return;
    log_write(store->log, WEFT_LOG_NOTICE, "the counters in %s end here: %s", store->path,
              strerror(errno));
    close(store->copy_fd);
    store->copy_fd = -1;
}

static bool write_json(const struct weft_stats *stats, int fd)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    if (!stream)
        return false;
    weft_stats_print_sized(stats, sizeof(*stats), stream);

    bool written = fclose(stream) == 0 && output_write(fd, text, length, 0);
    free(text);
    return written;
}

static bool save(const struct stats_store *store)
{
    char *path;
    int fd = output_create(store->directory, "", store->stats->endpoint, ".json", &path);
    bool saved = fd >= 0 && write_json(store->stats, fd);

    if (fd >= 0 && close(fd) != 0)
        saved = false;
    if (!saved)
        log_write(store->log, WEFT_LOG_NOTICE, "cannot write to WEFT_STATS: %s", strerror(errno));
    if (!saved && path)
        unlink(path);
    free(path);
    return saved;
}

void stats_close(struct stats_store *store)
{
    if (!store->stats)
        return;
    /* An endpoint with no name failed to open. */
    if (store->directory && (!*store->stats->endpoint || save(store)))
        remove_lasting_file(store);
    free(store->path);
    free(store->directory);
    if (store->copy_fd >= 0)
        close(store->copy_fd);
    if (store->fd < 0) {
        free(store->stats);
        return;
    }
    munmap(store->stats, sizeof(*store->stats));
    close(store->fd);
}
