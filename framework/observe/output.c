#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PORTABLE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static int open_directory(const char *directory)
{
    char path[PATH_MAX];

    /* Whatever goes wrong here shows in the last step. */
    snprintf(path, sizeof(path), "%s", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    if (mkdir(directory, 0777) != 0 && errno != EEXIST)
        return -1;
    return open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A simulation repeats its endpoints' names, so a name that is taken gets a number. */
static int create_in(int directory, const char *endpoint, const char *extension)
{
    char stem[64], name[128];
    int fd = -1;

    snprintf(stem, sizeof(stem), "%.63s", endpoint);
    for (char *at = stem; *(at += strspn(at, PORTABLE));)
        *at = '_';
    snprintf(name, sizeof(name), "weft-%d-%s.%s", getpid(), stem, extension);
    for (unsigned copy = 2; fd < 0; copy++) {
        fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0 && errno != EEXIST)
            break;
        snprintf(name, sizeof(name), "weft-%d-%s-%u.%s", getpid(), stem, copy, extension);
    }
    return fd;
}

int output_create(const char *variable, const char *endpoint, const char *extension,
                  struct log *log)
{
    const char *path = secure_getenv(variable);

    if (!path || !*path)
        return -1;

    int directory = open_directory(path);
    int fd = directory < 0 ? -1 : create_in(directory, endpoint, extension);
    if (fd < 0)
        log_write(log, WEFT_LOG_NOTICE, "cannot make a file in %s, which %s names: %s", path,
                  variable, strerror(errno));
    if (directory >= 0)
        close(directory);
    return fd;
}

const char *output_kind(uint32_t kind)
{
    static const char *const kinds[] = {"send", "write", "read", "atomic", "receive", "flush"};

    return kind <= WEFT_FLUSH ? kinds[kind] : "other";
}

bool output_write(int fd, const char *bytes, size_t length)
{
    while (length) {
        ssize_t written = write(fd, bytes, length);

        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        bytes += written;
        length -= (size_t)written;
    }
    return true;
}
