#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>

#define PORTABLE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static bool make_directory(const char *directory)
{
    char path[PATH_MAX];

    /* Whatever goes wrong here shows in the last step. */
    snprintf(path, sizeof(path), "%s", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    return mkdir(directory, 0777) == 0 || errno == EEXIST;
}

char *output_directory(const char *variable, struct log *log)
{
    const char *named = secure_getenv(variable);

    if (!named || !*named)
        return NULL;

    char *directory = make_directory(named) ? realpath(named, NULL) : NULL;
    if (!directory)
        log_write(log, WEFT_LOG_NOTICE, "cannot make a file in %s, which %s names: %s", named,
                  variable, strerror(errno));
    return directory;
}

int output_create(const char *directory, const char *prefix, const char *name,
                  const char *extension, char **path)
{
    char stem[64], suffix[16] = "";

    snprintf(stem, sizeof(stem), "%.63s", name);
    for (char *at = stem; *(at += strspn(at, PORTABLE));)
        *at = '_';
    make_directory(directory); /* someone may have cleared it away since */
    /* A name that is taken gets a number. */
    for (unsigned copy = 2;; copy++) {
        if (asprintf(path, "%s/%sweft-%d-%s%s%s", directory, prefix, getpid(), stem, suffix,
                     extension) < 0)
            break;

        int fd = descriptor_lift(open(*path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (fd >= 0)
            return fd;
        free(*path);
        if (errno != EEXIST)
            break;
        snprintf(suffix, sizeof(suffix), "-%u", copy);
    }
    *path = NULL;
    return -1;
}

bool output_write(int fd, const void *bytes, size_t length, uint64_t offset)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        limit.rlim_cur = RLIM_INFINITY;
    for (size_t done = 0; done < length;) {
        /* The kernel shortens a write that crosses the limit, and kills for one that starts there.
         */
        if (offset + done >= limit.rlim_cur) {
            errno = EFBIG;
            return false;
        }

        ssize_t written =
            pwrite(fd, (const char *)bytes + done, length - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

const char *output_kind(uint32_t kind)
{
    static const char *const kinds[] = {"send", "write", "read", "atomic", "receive", "flush"};

    return kind <= WEFT_FLUSH ? kinds[kind] : "other";
}
