#include "stats.h"
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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
