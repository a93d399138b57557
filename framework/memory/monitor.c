/* The monitor is a userfaultfd and a thread that reads it. Mappings are registered for write
 * protection, which is never turned on: that asks for their events, and traps no page fault. */
#include "monitor.h"
#include "env/context.h"
#include "mappings.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>
#include <weft/module.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

#define KEPT_CHANGES 256 /* a reader that is further behind is told that everything changed */

static struct {
    pthread_mutex_t life_lock; /* for starting and stopping */
    unsigned readers;
    int events, stop;
    pthread_t thread;

    /* A thread that unmaps waits for the monitor's, so no holder of this may free memory. */
    pthread_mutex_t lock;
    uint64_t change_count;
    struct span changes[KEPT_CHANGES];
} monitor = {.life_lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};

/* ---- The thread ---- */

static struct span span_of(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMAP)
        return (struct span){event->arg.remap.from, event->arg.remap.from + event->arg.remap.len};
    return (struct span){event->arg.remove.start, event->arg.remove.end};
}

/* Reading lets the unmapping thread go on, so the lock is held until its change is on record. */
static void record_change(void)
{
    struct uffd_msg event;

    pthread_mutex_lock(&monitor.lock);
    if (read(monitor.events, &event, sizeof(event)) == sizeof(event))
        monitor.changes[monitor.change_count++ % KEPT_CHANGES] = span_of(&event);
    pthread_mutex_unlock(&monitor.lock);
}

static void *listen_for_changes(void *unused)
{
    struct pollfd fds[] = {{monitor.events, POLLIN}, {monitor.stop, POLLIN}};

    while (poll(fds, 2, -1) < 0 || !fds[1].revents)
        record_change();
    /* Before the thread's own end unmaps anything, with nobody left to read of it. */
    close(monitor.events);
    return NULL;
}

/* ---- Starting and stopping ---- */

static bool register_span(struct span span)
{
    struct uffdio_register request = {.range = {span.start, span.end - span.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};

    return ioctl(monitor.events, UFFDIO_REGISTER, &request) == 0;
}

/* Returns 0 or an errno. */
static int subscribe(void)
{
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};

    if (ioctl(monitor.events, UFFDIO_API, &api))
        return errno;
    return api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP ? 0 : EOPNOTSUPP;
}

static int start(void)
{
    monitor.events = descriptor_lift(
        (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));
    if (monitor.events < 0)
        return errno;
    monitor.stop = descriptor_lift(eventfd(0, EFD_CLOEXEC));
    int error = monitor.stop < 0 ? errno : subscribe();
    if (!error)
        error = start_quiet_thread(&monitor.thread, "weft-monitor", listen_for_changes, NULL);
    if (error) {
        close(monitor.events);
        if (monitor.stop >= 0)
            close(monitor.stop);
    }
    return error;
}

static void before_fork(void)
{
    pthread_mutex_lock(&monitor.life_lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&monitor.life_lock);
}

/* A copy of the descriptor would keep the parent's munmap waiting after its monitor has gone. */
static void after_fork_in_child(void)
{
    if (monitor.readers) {
        close(monitor.events);
        close(monitor.stop);
    }
    monitor.readers = 0;
    pthread_mutex_init(&monitor.lock, NULL);
    pthread_mutex_unlock(&monitor.life_lock);
}

/* Registered first, so it runs after the progress threads, which may start the monitor, pause. */
__attribute__((constructor)) static void handle_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int monitor_open(void)
{
    pthread_mutex_lock(&monitor.life_lock);
    int error = monitor.readers ? 0 : start();
    monitor.readers += !error;
    pthread_mutex_unlock(&monitor.life_lock);
    if (error)
        return weft_fail(WEFT_ERR_SYSTEM, "unmapping cannot be observed (userfaultfd: %s)",
                         strerror(error));
    return WEFT_OK;
}

void monitor_close(void)
{
    pthread_mutex_lock(&monitor.life_lock);
    if (--monitor.readers == 0) {
        eventfd_write(monitor.stop, 1);
        pthread_join(monitor.thread, NULL);
        close(monitor.stop);
    }
    pthread_mutex_unlock(&monitor.life_lock);
}

/* ---- Watching ---- */

/* Whole mappings, since registering part of one would split it and make the application's mremap
 * fail. Only anonymous ones, since files change unobserved. */
bool monitor_watch(struct span span)
{
    return mappings_widen_anonymous(&span) && register_span(span);
}

/* Another thread can map an address again before the event of its unmapping is even queued. The
 * kernel counts such changes from their start, and answers any request with EAGAIN meanwhile; at
 * other times this empty one is merely invalid. */
bool monitor_is_current(void)
{
    struct uffdio_writeprotect nothing = {0};

    return ioctl(monitor.events, UFFDIO_WRITEPROTECT, &nothing) < 0 && errno == EINVAL;
}

bool monitor_next(struct monitor_reader *reader, struct span *changed)
{
    pthread_mutex_lock(&monitor.lock);
    uint64_t unread = monitor.change_count - reader->next;
    if (unread > KEPT_CHANGES) {
        *changed = (struct span){0, UINTPTR_MAX};
        reader->next = monitor.change_count;
    } else if (unread) {
        *changed = monitor.changes[reader->next++ % KEPT_CHANGES];
    }
    pthread_mutex_unlock(&monitor.lock);
    return unread > 0;
}
