/* What every part may ask of a context: the time, chance, the log and a thread. */
#include "context.h"
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

bool context_is_inherited(const struct weft_context *context)
{
    return context->pid != getpid();
}

uint64_t context_now_ns(struct weft_context *context)
{
    if (context->simulator)
        return context->simulator->hardware->now_ns(&context->simulator->public);
    return clock_ns(CLOCK_MONOTONIC);
}

int context_random(struct weft_context *context, void *bytes, size_t length)
{
    if (context->simulator && context->simulator->hardware->random) {
        context->simulator->hardware->random(&context->simulator->public, bytes, length);
        return WEFT_OK;
    }
    for (size_t filled = 0; filled < length;) {
        ssize_t got = getrandom((char *)bytes + filled, length - filled, 0);

        if (got < 0 && errno != EINTR)
            return weft_fail(WEFT_ERR_SYSTEM, "getrandom() failed: %s", strerror(errno));
        filled += got > 0 ? (size_t)got : 0;
    }
    return WEFT_OK;
}

void weft_log(const struct weft_module *self, enum weft_log_level level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_vwrite(self->context->log, level, self->name, format, args);
    va_end(args);
}

uint64_t weft_now_ns(const struct weft_module *self)
{
    return context_now_ns(self->context);
}

int32_t launcher_number(const char *const *variables)
{
    for (; *variables; variables++) {
        const char *text = secure_getenv(*variables);
        char *end;
        long number = text ? strtol(text, &end, 10) : -1;

        if (number >= 0 && number <= INT32_MAX && end != text && !*end)
            return (int32_t)number;
    }
    return -1;
}

int start_quiet_thread(pthread_t *id, const char *name, void *(*run)(void *), void *arg)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(id, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_setname_np(*id, name);
    return error;
}
