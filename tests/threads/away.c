/* The progress thread: what goes on while the application makes no call. */
#include "suite.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

SUITE(away);

#define THREADED "progress.thread=yes"
#define UNTHREADED "progress.thread=no"

/* b has the thread, and is never called unless the test does so. */
static struct pair pair_with_b_away(void)
{
    struct pair pair = pair_open(SETTINGS(UNTHREADED), SETTINGS(THREADED));
    pair.b->paused = true;
    return pair;
}

static bool is_readable(struct node *node, int timeout_ms)
{
    return poll(&(struct pollfd){weft_ep_fd(node->ep), POLLIN}, 1, timeout_ms) == 1;
}

static void arm(struct node *node)
{
    while (weft_ep_arm(node->ep) == WEFT_ERR_AGAIN)
        weft_ep_progress(node->ep);
}

/* A field of the progress thread's status in /proc, or 0 if there is no such thread. */
static uint64_t thread_status(const char *field, int base)
{
    DIR *tasks = opendir("/proc/self/task");
    uint64_t value = 0;
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], text[4096] = "";
        snprintf(path, sizeof(path), "/proc/self/task/%s/status", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        if (fread(text, 1, sizeof(text) - 1, file) && strstr(text, "weft-progress"))
            value += strtoull(strstr(text, field) + strlen(field), NULL, base);
        fclose(file);
    }
    closedir(tasks);
    return value;
}

static bool has_thread(void)
{
    return thread_status("\nPid:", 10);
}

static uint64_t thread_sleeps(void)
{
    return thread_status("\nvoluntary_ctxt_switches:", 10);
}

static struct weft_ep *open_ep(struct node *node, uint64_t flags, int status)
{
    struct weft_ep *ep = NULL;
    struct weft_ep_attr attr = {sizeof(attr), (weft_sink_fn *)(void (*)(void))abort, NULL, flags};
    require_status(weft_ep_open(node->context, &attr, &ep), status);
    return ep;
}

TEST(away, the_setting_and_the_flag_decide)
{
    static const struct {
        const char *setting;
        bool without_flag, with_flag;
    } cases[] = {{"progress.thread=auto", false, true}, {THREADED, true, true}, {UNTHREADED}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        test_case("%s", cases[i].setting);
        struct node *node = node_open(SETTINGS(cases[i].setting));
        require_eq(has_thread(), cases[i].without_flag);
        struct weft_ep *ep = open_ep(node, WEFT_EP_PROGRESS_THREAD, WEFT_OK);
        require_eq(has_thread(), cases[i].with_flag);
        require_ok(weft_ep_close(ep));
        node_close(node);
        pump_until(!has_thread());
    }
    node_open(SETTINGS(THREADED, "weft.hardware=hw_sim"));
    require(!has_thread(), "a simulation would not replay");
}

TEST(away, an_owner_that_never_called_serves_accesses)
{
    struct pair pair = pair_with_b_away();
    struct window window = window_open(pair.b, 2 * MIB, READ_WRITE);
    for (size_t length = 8; length <= 2 * MIB; length *= 64) {
        void *out = pattern_alloc(length, length), *in = test_alloc(length);
        struct weft_remote part = window_part(&window, 0, length);
        await_ok(pair.a, start_access(&pair, WEFT_WRITE, out, part, WEFT_DELIVERY));
        await_ok(pair.a, start_access(&pair, WEFT_READ, in, part, 0));
        require_pattern(in, length, length);
    }
    uint64_t one = 1, before, expected;
    memcpy(&expected, window.bytes, 8);
    await_ok(pair.a, start(pair.a, (struct weft_request){.kind = WEFT_ATOMIC,
                                                         .peer = pair.to_b,
                                                         IOV(&one, 8),
                                                         REMOTE(window_part(&window, 0, 8)),
                                                         .datatype = WEFT_UINT64,
                                                         .atomic_op = WEFT_ATOMIC_SUM,
                                                         .result = &before}));
    require_eq(before, expected);
}

TEST(away, a_long_message_leaves_its_sender)
{
    struct pair pair = pair_with_b_away();
    void *in = test_alloc(4 * MIB);
    op_t send = start_send(pair.b, pair.to_a, pattern_alloc(4 * MIB, 3), 4 * MIB, 0, 0);
    await_ok(pair.a, start_recv(pair.a, pair.to_b, in, 4 * MIB, 0, 0));
    require_pattern(in, 4 * MIB, 3);
    require_eq(pair.b->completion_count, 0);
    pair.b->paused = false;
    await_ok(pair.b, send);
}

TEST(away, completions_wait_in_order_with_their_texts)
{
    struct pair pair = pair_with_b_away();
    op_t receives[3];
    for (size_t i = 0; i < COUNT(receives); i++)
        receives[i] = start_recv(pair.b, pair.to_a, test_alloc(8), i == 1 ? 3 : 8, 0, 0);
    for (size_t i = 0; i < COUNT(receives); i++)
        await_ok(pair.a, start_send(pair.a, pair.to_b, "1234567", 8, 0, WEFT_DELIVERY));
    require(is_readable(pair.b, PATIENCE_MS));
    require_eq(pair.b->completion_count, 0);

    require_eq(weft_ep_wait(pair.b->ep, -1), 3);
    for (size_t i = 0; i < COUNT(receives); i++)
        require(pair.b->completions[i].context == receives[i]);
    require_text(pair.b->completions[1].error, "holds only 3 bytes");
}

TEST(away, any_call_delivers_them)
{
    struct pair pair = pair_with_b_away();
    for (size_t call = 0; call < 5; call++) {
        test_case("call %zu", call);
        op_t recv = start_recv(pair.b, pair.to_a, NULL, 0, 0, 0);
        arm(pair.b);
        await_ok(pair.a, start_send(pair.a, pair.to_b, NULL, 0, 0, WEFT_DELIVERY));
        require(is_readable(pair.b, PATIENCE_MS));
        if (call == 0)
            require_eq(weft_ep_progress(pair.b->ep), 1);
        else if (call == 1)
            require_status(weft_ep_arm(pair.b->ep), WEFT_ERR_AGAIN);
        else if (call == 2)
            require_status(weft_cancel(pair.b->ep, recv), WEFT_ERR_NOT_FOUND);
        else if (call == 3)
            start_send(pair.b, pair.to_a, NULL, 0, 0, WEFT_INJECT);
        else
            node_close_ep(pair.b);
        require_eq(pair.b->completion_count, call + 1);
        await_ok(pair.b, recv);
    }
}

TEST(away, completions_take_bounded_memory)
{
    if (!test_hardware_is("hw_shm"))
        cr_skip_test("once is enough");
    struct pair pair = pair_with_b_away();
    struct weft_remote cell = window_open(pair.b, 8, READ_WRITE).whole;
    struct weft_request write = {sizeof(write), WEFT_WRITE,    WEFT_DATA | WEFT_INJECT,
                                 pair.to_b,     IOV(&cell, 8), REMOTE(cell)};
    /* The log is written on the thread, so it is read only when that has stopped taking writes. */
    for (uint64_t moved_ms = now_ms(); now_ms() - moved_ms < 300 || write.data < 100000;) {
        weft_ep_progress(pair.a->ep);
        if (weft_post(pair.a->ep, &write) == WEFT_OK)
            write.data++, moved_ms = now_ms();
        require(write.data < 1000000, "the thread takes all that comes");
    }
    pair.b->paused = false;
    pump_until(pair.b->completion_count == write.data);
    for (size_t i = 0; i < write.data; i++)
        require_eq(pair.b->completions[i].data, i);
    require_eq(log_count(pair.b, "has no room for more"), 1);
}

TEST(away, it_sleeps_when_idle_and_takes_no_signal)
{
    struct pair pair = pair_with_b_away();
    await_ok(pair.a, start_send(pair.a, pair.to_b, "x", 1, 0, 0));
    settle();
    uint64_t sleeps = thread_sleeps();
    clock_t used = clock();
    usleep(300000);
    require(thread_sleeps() - sleeps < 30);
    require(clock() - used < CLOCKS_PER_SEC / 20);

    uint64_t blocked = thread_status("\nSigBlk:", 16);
    for (int signal = 1; signal < 32; signal++)
        require_eq(blocked >> (signal - 1) & 1, signal != SIGKILL && signal != SIGSTOP);
}

static uint64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static long sleeps_of_other_threads(void)
{
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

/* Returns false if the scheduler held the poller up, which does wake the thread. */
static bool poll_for_us(struct node *node, uint64_t duration_us)
{
    for (uint64_t last_us = now_us(), end_us = last_us + duration_us; last_us < end_us;) {
        weft_ep_progress(node->ep);
        uint64_t before_us = last_us;
        if ((last_us = now_us()) - before_us > 200)
            return false;
    }
    return true;
}

TEST(away, a_poller_does_not_wake_it)
{
    struct node *node = node_open(SETTINGS(THREADED, "wait.mode=spin"));
    long wakes = 0;
    for (int clean_ms = 0, tries = 0; clean_ms < 100; tries++) {
        if (tries == 5000)
            cr_skip_test("the machine never lets this process run for a millisecond");
        if (!poll_for_us(node, 200))
            continue;
        long before = sleeps_of_other_threads();
        if (poll_for_us(node, 1000)) {
            wakes += sleeps_of_other_threads() - before;
            clean_ms++;
        }
    }
    require(wakes < 35, "%ld in 100 ms", wakes);
}

TEST(away, it_takes_up_a_live_swap)
{
    struct pair pair = pair_with_b_away();
    struct weft_remote cell = window_open(pair.b, 8, READ_WRITE).whole;
    char hardware[64], in[8];
    snprintf(hardware, sizeof(hardware), "weft.hardware=%s", test_hardware());
    const struct weft_stats *stats = weft_ep_stats(pair.b->ep);
    await_ok(pair.a, start_access(&pair, WEFT_READ, in, cell, 0));
    require_ok(weft_context_reconfigure(
        pair.b->context,
        &(struct weft_context_attr){sizeof(struct weft_context_attr),
                                    .settings = SETTINGS(hardware, "hw_tcp.interface=lo", THREADED,
                                                         "route.longread.enabled=false")}));
    await_ok(pair.a, start_access(&pair, WEFT_READ, in, cell, 0));
    pump_until(__atomic_load_n(&stats->reconfigurations, __ATOMIC_RELAXED) == 1);
}

static void use_a_thread_of_its_own(struct child *parent, void *inherited)
{
    require_ok(weft_ep_close(((struct node *)inherited)->ep));
    require_ok(weft_context_close(((struct node *)inherited)->context));
    struct pair pair = pair_with_b_away();
    struct weft_remote cell = window_open(pair.b, 8, READ_WRITE).whole;
    await_ok(pair.a, start_access(&pair, WEFT_READ, &(uint64_t){0}, cell, 0));
}

TEST(away, a_fork_in_mid_transfer_harms_neither_side)
{
    struct pair pair = pair_with_b_away();
    struct window window = window_open(pair.b, 16 * KIB, READ_WRITE);
    pattern_fill(window.bytes, 16 * KIB, 5);
    for (int forks = 0; forks < 3; forks++) {
        op_t reads[64];
        char *in = test_alloc(COUNT(reads) * 16 * KIB);
        for (size_t i = 0; i < COUNT(reads); i++)
            reads[i] = start_access(&pair, WEFT_READ, in + i * 16 * KIB, window.whole, 0);
        struct child child = child_start(use_a_thread_of_its_own, pair.b);
        child_join(&child);
        for (size_t i = 0; i < COUNT(reads); i++) {
            await_ok(pair.a, reads[i]);
            require_pattern(in + i * 16 * KIB, 16 * KIB, 5);
        }
    }
}

/* No thread can have such a stack. */
static void forbid_threads(void)
{
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, (size_t)1 << 60);
    require(pthread_setattr_default_np(&attr) == 0);
    pthread_attr_destroy(&attr);
}

TEST(away, a_thread_that_cannot_start_is_logged_or_refused)
{
    struct pair pair = pair_open(SETTINGS("progress.thread=auto"), SETTINGS(UNTHREADED));
    struct node demanding = {0};
    require_ok(weft_context_open(
        &(struct weft_context_attr){sizeof(struct weft_context_attr),
                                    .settings = SETTINGS(THREADED, "weft.hardware=hw_shm")},
        &demanding.context));
    size_t descriptors = descriptor_count();
    forbid_threads();

    require_ok(weft_ep_close(open_ep(pair.a, WEFT_EP_PROGRESS_THREAD, WEFT_OK)));
    require_eq(log_count(pair.a, "progress thread cannot start"), 1);
    open_ep(&demanding, 0, WEFT_ERR_SYSTEM);
    require_text(weft_last_error(), "`ulimit -u`");
    require_eq(descriptor_count(), descriptors);
    require_ok(weft_context_close(demanding.context));
}
