#include "log.h"
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define LINE_SIZE 2048
#define LINES_PER_WINDOW 20
#define WINDOW_SECONDS 10
#define QUOTA_COUNT 256

/* What one format string has used of the current window. */
struct quota {
    const char *format;
    time_t window_start;
    unsigned written;
    uint64_t withheld;
};

struct log {
    enum weft_log_level level;
    void (*callback)(void *arg, enum weft_log_level level, const char *text);
    void *arg;
    pthread_mutex_t lock;
    struct quota quotas[QUOTA_COUNT];
};

struct log *log_open(const struct weft_context_attr *attr, enum weft_log_level level)
{
    struct log *log = calloc(1, sizeof(*log));

    if (!log)
        return NULL;
    log->level = level;
    log->callback = attr ? attr->log : NULL;
    log->arg = attr ? attr->log_arg : NULL;
    pthread_mutex_init(&log->lock, NULL);
    return log;
}

void log_close(struct log *log)
{
    uint64_t withheld = 0;

    if (!log)
        return;
    for (unsigned i = 0; i < QUOTA_COUNT; i++)
        withheld += log->quotas[i].withheld;
    if (withheld)
        log_write(log, WEFT_LOG_NOTICE, "%" PRIu64 " repeated lines were not logged", withheld);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

/* Whether the line may be written, and if so how many like it were not. */
static bool admit(struct log *log, const char *format, uint64_t *withheld)
{
    struct quota *quota = log->quotas;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    pthread_mutex_lock(&log->lock);
    /* If there are more formats than quotas, the rest share the last. */
    while (quota->format && quota->format != format && quota < &log->quotas[QUOTA_COUNT - 1])
        quota++;
    if (!quota->format || now.tv_sec - quota->window_start >= WINDOW_SECONDS)
        *quota = (struct quota){format, now.tv_sec, 0, quota->withheld};

    bool admitted = quota->written < LINES_PER_WINDOW;
    *withheld = quota->withheld;
    quota->withheld = admitted ? 0 : quota->withheld + 1;
    quota->written += admitted;
    pthread_mutex_unlock(&log->lock);
    return admitted;
}

/* Standard error may be a pipe with no reader, or a file at the process's size limit. The signal
 * for either would kill the host, so it is held back and taken. */
static void print_line(const char *level, const char *text)
{
    sigset_t fatal, before, pending;

    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    sigpending(&pending);
    if (fprintf(stderr, "weft[%d] %s: %s\n", getpid(), level, text) < 0 &&
        (errno == EPIPE || errno == EFBIG)) {
        int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;

        sigdelset(&fatal, raised == SIGPIPE ? SIGXFSZ : SIGPIPE);
        if (!sigismember(&pending, raised))
            sigtimedwait(&fatal, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void deliver(struct log *log, enum weft_log_level level, const char *text)
{
    const char *name = level <= WEFT_LOG_ERROR    ? "error"
                       : level == WEFT_LOG_NOTICE ? "notice"
                       : level == WEFT_LOG_INFO   ? "info"
                                                  : "debug";

    if (log->callback)
        log->callback(log->arg, level, text);
    else
        print_line(name, text);
}

void log_vwrite(struct log *log, enum weft_log_level level, const char *source, const char *format,
                va_list args)
{
    char raw[LINE_SIZE], line[LINE_SIZE + 64];
    int saved_errno = errno, length = 0;
    uint64_t withheld;

    if (level > log->level || !admit(log, format, &withheld))
        return;
    if (source)
        length = snprintf(raw, sizeof(raw), "%.64s: ", source);
    vsnprintf(raw + length, sizeof(raw) - (size_t)length, format, args);

    size_t used = log_escape(line, LINE_SIZE, raw);
    if (withheld)
        snprintf(line + used, sizeof(line) - used, " (and %" PRIu64 " more like it)", withheld);
    deliver(log, level, line);
    errno = saved_errno;
}

void log_write(struct log *log, enum weft_log_level level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_vwrite(log, level, NULL, format, args);
    va_end(args);
}

size_t log_escape(char *to, size_t size, const char *text)
{
    size_t length = 0;
    bool second_half = false; /* of a C1 control in UTF-8, which terminals obey too */

    for (const uint8_t *at = (const uint8_t *)text; *at && length + sizeof("\\xNN") <= size; at++) {
        bool first_half = *at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

        if (*at < ' ' || *at == 0x7f || first_half || second_half)
            length += (size_t)sprintf(to + length, "\\x%02x", *at);
        else
            to[length++] = (char)*at;
        second_half = first_half;
    }
    to[length] = '\0';
    return length;
}
