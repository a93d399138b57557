/* What a message must not cost: allocations and system calls. They are counted, not timed. */
#include "support.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

SUITE(cost);

static atomic_size_t allocations;

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif

#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(const volatile void *bytes, size_t size)
{
    allocations++;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *bytes, size_t size);

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *bytes, size_t size)
{
    allocations++;
    return __libc_realloc(bytes, size);
}
#endif

#define WARM_UP 1000
#define MESSAGES 20000

/* Two endpoints whose sink, unlike the harness's, only counts. */
struct rig {
    struct weft_ep *from, *to;
    weft_peer_t peer;
    size_t completions, length;
    void *source, *target;
};

static void count_completion(void *arg, const struct weft_completion *completion)
{
    require_ok(completion->status);
    ((struct rig *)arg)->completions++;
}

static void run(struct rig *rig, int messages)
{
    for (int i = 0; i < messages; i++) {
        size_t wanted = rig->completions + 2;

        require_ok(
            weft_recv(rig->to, WEFT_ANY_PEER, rig->target, rig->length, 1, 0, WEFT_TAGGED, NULL));
        require_ok(
            weft_send(rig->from, rig->peer, rig->source, rig->length, 1, 0, WEFT_TAGGED, NULL));
        while (rig->completions < wanted) {
            weft_ep_progress(rig->to);
            weft_ep_progress(rig->from);
        }
    }
}

/* Stops itself before and after the messages that count. */
static void send_under_watch(struct child *parent, void *length)
{
    struct weft_context *context = node_open(SETTINGS(BY_LONGREAD))->context;
    struct rig rig = {.length = *(size_t *)length, .target = test_alloc(*(size_t *)length)};
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = count_completion, .sink_arg = &rig};
    struct weft_address address;

    require_ok(weft_buffer_alloc(context, rig.length, &rig.source));
    require_ok(weft_ep_open(context, &attr, &rig.from));
    require_ok(weft_ep_open(context, &attr, &rig.to));
    weft_ep_address(rig.to, &address);
    require_ok(weft_peer_insert(rig.from, &address, NULL, &rig.peer));
    run(&rig, WARM_UP);
    size_t before = allocations;
    require(before > 0);

    require(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    raise(SIGSTOP);
    run(&rig, MESSAGES);
    raise(SIGSTOP);
    require_eq(allocations - before, 0);
    require_ok(weft_ep_close(rig.from));
    require_ok(weft_ep_close(rig.to));
}

/* A tracer makes each call so slow that the endpoint takes the next for one after a long absence,
 * and looks at its descriptors again. So those looks are not counted. */
static bool enters_counted_call(pid_t pid)
{
    struct __ptrace_syscall_info call = {0};

    require(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call) > 0);
#ifdef SYS_epoll_wait
    if (call.entry.nr == SYS_epoll_wait)
        return false;
#endif
    return call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr != SYS_epoll_pwait;
}

static size_t system_calls_for(size_t length)
{
    struct child child = child_start(send_under_watch, &length);
    size_t calls = 0;
    int status;

    require(waitpid(child.pid, &status, 0) == child.pid && WIFSTOPPED(status));
    require(ptrace(PTRACE_SETOPTIONS, child.pid, NULL, PTRACE_O_TRACESYSGOOD) == 0);
    do {
        require(ptrace(PTRACE_SYSCALL, child.pid, NULL, NULL) == 0);
        require(waitpid(child.pid, &status, 0) == child.pid && WIFSTOPPED(status));
        calls += enters_counted_call(child.pid);
    } while (WSTOPSIG(status) == (SIGTRAP | 0x80));
    require(ptrace(PTRACE_DETACH, child.pid, NULL, NULL) == 0);
    child_join(&child);
    return calls;
}

/* What is left is slow work, such as fetching random bytes for a batch of keys. */
static void require_no_cost_per_message(size_t length)
{
    size_t calls = system_calls_for(length);

    cr_log_info("%zu system calls for %d messages of %zu bytes", calls, MESSAGES, length);
    require(calls < MESSAGES / 10, "%zu system calls", calls);
}

TEST(cost, a_small_message_to_a_polling_peer_needs_no_allocation_or_system_call)
{
    require_no_cost_per_message(8);
}

TEST(cost, nor_does_registering_and_reading_a_buffer)
{
    require_no_cost_per_message(64 * KIB);
}
