/* Taking descriptors in a process that is someone else's. */
#ifndef WEFT_KIT_DESCRIPTOR_H
#define WEFT_KIT_DESCRIPTOR_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Wrap every call that makes a descriptor: descriptor_lift(socket(...)). A program that has closed
 * its standard streams would otherwise print into it. Returns one above 2, or -1 with errno set. */
static inline int descriptor_lift(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int lifted = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int error = errno == EINVAL ? EMFILE : errno; /* EINVAL: the limit is 3 or less */

    close(fd);
    errno = error;
    return lifted;
}

/* Whether the errno says that this host lacks something, rather than that the peer does. */
static inline bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

#define ERROR_TEXT_SIZE 128

/* strerror(), or the limit that was hit and how to raise it. */
static inline const char *error_explain(int error, char text[ERROR_TEXT_SIZE])
{
    struct rlimit limit;

    if (error == ENFILE)
        return "the system's limit of open files is reached; raise fs.file-max";
    if (error != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return strerror(error);
    snprintf(text, ERROR_TEXT_SIZE,
             "the limit of %llu open descriptors (RLIMIT_NOFILE) is reached; raise `ulimit -n`",
             (unsigned long long)limit.rlim_cur);
    return text;
}

#endif
