#include "thread.h"
#include "ep.h"
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <weft/kit/descriptor.h>

#define SHORTEST_SLICE_NS 100000
#define EXIT_PATIENCE_S 1

struct progress_thread {
    pthread_t id;
    bool running;
    int epoll_fd, stop_fd;
    pthread_mutex_t serving;
    atomic_uint pauses_wanted;
    atomic_uint pauses; /* so far */
    struct list endpoints;
    struct list node;
};

/* The threads of all contexts, for a fork and for the process's end. */
static struct {
    pthread_mutex_t lock;
    struct list threads;
} all = {PTHREAD_MUTEX_INITIALIZER, {&all.threads, &all.threads}};

bool thread_watch(struct progress_thread *thread, int fd, struct weft_ep *ep)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = ep};

    return epoll_ctl(thread->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

void thread_unwatch(struct progress_thread *thread, int fd)
{
    epoll_ctl(thread->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void thread_pause(struct progress_thread *thread)
{
    thread->pauses_wanted++;
    pthread_mutex_lock(&thread->serving);
    thread->pauses_wanted--;
}

void thread_resume(struct progress_thread *thread)
{
    thread->pauses++;
    pthread_mutex_unlock(&thread->serving);
}

void thread_enlist(struct progress_thread *thread, struct weft_ep *ep)
{
    list_append(&thread->endpoints, &ep->stand_in.node);
}

static void serve_last(struct progress_thread *thread)
{
    pthread_mutex_lock(&thread->serving);
    weft_list_each (node, &thread->endpoints)
        stand_in_serve_last(container_of(node, struct weft_ep, stand_in.node));
    pthread_mutex_unlock(&thread->serving);
}

/* From Linux 6.12 on, a thread with a short slice gets a busy core as soon as it wakes. Its share
 * of the core stays the same. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attr = {0};

    if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) != 0 || attr.policy != SCHED_OTHER)
        return;
    attr.runtime_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attr, 0);
}

static void *run(void *arg)
{
    struct progress_thread *thread = arg;

    ask_for_short_slices();
    lock_barrier(); /* the slow first one */
    for (;;) {
        unsigned pauses = thread->pauses;
        struct epoll_event event;
        int count = epoll_wait(thread->epoll_fd, &event, 1, -1);

        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0 || !event.data.ptr) {
            serve_last(thread);
            return NULL;
        }
        while (thread->pauses_wanted) /* a mutex is not fair */
            sched_yield();
        pthread_mutex_lock(&thread->serving);
        /* After a pause the endpoint may be gone. If it is not, its event comes again. */
        if (pauses == thread->pauses)
            stand_in_serve(event.data.ptr);
        pthread_mutex_unlock(&thread->serving);
    }
}

/* ---- The process ---- */

/* A child must not inherit a lock that a thread holds, in Weft or in a library below it. */
static void before_fork(void)
{
    pthread_mutex_lock(&all.lock);
    weft_list_each (node, &all.threads)
        thread_pause(container_of(node, struct progress_thread, node));
}

static void after_fork_in_parent(void)
{
    weft_list_each (node, &all.threads)
        thread_resume(container_of(node, struct progress_thread, node));
    pthread_mutex_unlock(&all.lock);
}

static void after_fork_in_child(void)
{
    after_fork_in_parent();
    list_init(&all.threads);
}

/* At exit with contexts still open, before the libraries under the threads clean up. The wait
 * is limited, since exit() may have interrupted the holder of a lock that one of them needs. */
static void stop_all(void)
{
    struct timespec end;

    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += EXIT_PATIENCE_S;
    if (pthread_mutex_timedlock(&all.lock, &end) != 0)
        return;
    weft_list_each (node, &all.threads) {
        struct progress_thread *thread = container_of(node, struct progress_thread, node);

        eventfd_write(thread->stop_fd, 1);
        thread->running = pthread_timedjoin_np(thread->id, NULL, &end) != 0;
    }
    pthread_mutex_unlock(&all.lock);
}

static void follow_process(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    atexit(stop_all);
}

/* ---- Starting and stopping ---- */

static int start(struct progress_thread *thread)
{
    thread->epoll_fd = descriptor_lift(epoll_create1(EPOLL_CLOEXEC));
    if (thread->epoll_fd < 0)
        return errno;
    thread->stop_fd = descriptor_lift(eventfd(0, EFD_CLOEXEC));
    if (thread->stop_fd < 0 || !thread_watch(thread, thread->stop_fd, NULL))
        return errno;
    int error = start_quiet_thread(&thread->id, "weft-progress", run, thread);
    thread->running = !error;
    return error;
}

static void thread_free(struct progress_thread *thread)
{
    if (thread->stop_fd >= 0)
        close(thread->stop_fd);
    if (thread->epoll_fd >= 0)
        close(thread->epoll_fd);
    pthread_mutex_destroy(&thread->serving);
    free(thread);
}

static struct progress_thread *thread_open(void)
{
    struct progress_thread *thread = malloc(sizeof(*thread));

    if (!thread) {
        weft_fail(WEFT_ERR_NO_MEMORY, "there is no memory for it");
        return NULL;
    }
    *thread = (struct progress_thread){.stop_fd = -1, .serving = PTHREAD_MUTEX_INITIALIZER};
    list_init(&thread->endpoints);

    int error = start(thread);

    if (!error) {
        list_append(&all.threads, &thread->node);
        return thread;
    }
    weft_fail(WEFT_ERR_SYSTEM, "%s",
              error == EAGAIN ? "a limit on threads or memory is reached; raise `ulimit -u`"
                              : error_explain(error, (char[ERROR_TEXT_SIZE]){0}));
    thread_free(thread);
    return NULL;
}

struct progress_thread *thread_get(struct weft_context *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, follow_process);
    pthread_mutex_lock(&all.lock);
    if (!context->thread)
        context->thread = thread_open();

    struct progress_thread *thread = context->thread;

    pthread_mutex_unlock(&all.lock);
    return thread;
}

void thread_close(struct progress_thread *thread)
{
    pthread_mutex_lock(&all.lock);
    list_remove(&thread->node);
    pthread_mutex_unlock(&all.lock);
    eventfd_write(thread->stop_fd, 1);
    if (thread->running)
        pthread_join(thread->id, NULL);
    thread_free(thread);
}
