/* Blocking, descriptors and threads. */
#include "suite.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

SUITE(waiting);

static const char *const modes[] = {"wait.mode=spin", "wait.mode=yield", "wait.mode=sleep"};

static void need_real_time(void)
{
    if (test_hardware_is("hw_sim"))
        cr_skip_test("simulated endpoints never sleep");
}

static pthread_t spawn(void *(*body)(void *), void *arg)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, body, arg) == 0);
    return thread;
}

static uint64_t thread_cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
}

TEST(waiting, an_idle_wait_lasts_its_time)
{
    need_real_time();
    for (size_t i = 0; i < COUNT(modes); i++) {
        test_case("%s", modes[i]);
        struct node *node = node_open(SETTINGS(modes[i]));
        require_eq(weft_ep_wait(node->ep, 0), 0);
        uint64_t began = now_ms();
        require_eq(weft_ep_wait(node->ep, 30), 0);
        require(now_ms() - began >= 29);
    }
}

TEST(waiting, sleeping_costs_next_to_no_processor_time)
{
    need_real_time();
    struct pair pair = pair_open(SETTINGS("wait.mode=sleep"), NULL);
    pair_greet(&pair);
    uint64_t before = thread_cpu_ms();
    require_eq(weft_ep_wait(pair.a->ep, 400), 0);
    require(thread_cpu_ms() - before < 80);
}

TEST(waiting, a_rare_call_sees_what_has_arrived)
{
    if (!test_hardware_is("hw_shm") && !test_hardware_is("hw_tcp"))
        cr_skip_test("on this hardware, sent does not mean that it is there");
    struct pair pair = pair_open(NULL, NULL);
    pair_greet(&pair);
    for (uint64_t tag = 1; tag <= 8; tag++) {
        exchange(&pair, 8);
        start_send(pair.a, pair.to_b, "x", 1, tag << 32, WEFT_TAGGED | WEFT_INJECT);
        usleep(20000);
        weft_ep_progress(pair.b->ep);
        require_ok(weft_peek(pair.b->ep, pair.to_a, tag << 32, 0, WEFT_TAGGED, NULL, 0, NULL));
        await_ok(pair.b, start_recv(pair.b, pair.to_a, &(char){0}, 1, tag << 32, WEFT_TAGGED));
    }
}

static _Thread_local unsigned yields;

__attribute__((visibility("default"))) int sched_yield(void)
{
    yields++;
    return (int)syscall(SYS_sched_yield);
}

TEST(waiting, only_calls_that_come_back_to_back_yield)
{
    need_real_time();
    struct node *node = node_open(NULL);
    for (int i = 0; i < 200; i++) {
        weft_ep_progress(node->ep);
        usleep(20);
    }
    require_eq(yields, 0);
    for (int i = 0; i < 10000000 && !yields; i++)
        weft_ep_progress(node->ep);
    require(yields);
}

static void ignore_completion(void *arg, const struct weft_completion *completion)
{
}

/* As an MPI does that takes messages which had been waiting, and has an endpoint to spare. */
TEST(waiting, a_loop_that_gets_completions_yields_on_none_of_its_endpoints)
{
    need_real_time();
    struct node *idle = node_open(SETTINGS("wait.spin=200us"));
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = ignore_completion};
    struct weft_request flush = {.size = sizeof(flush), .kind = WEFT_FLUSH, .peer = WEFT_ANY_PEER};
    struct weft_ep *working;
    unsigned turns = 0;
    require_ok(weft_ep_open(idle->context, &attr, &working));
    for (uint64_t end = now_ms() + 30; now_ms() < end || turns < 10000; turns++) {
        weft_post(working, &flush); /* it has nothing to wait for */
        weft_ep_progress(working);
        weft_ep_progress(idle->ep);
    }
    require(yields < turns / 100, "%u yields in %u turns", yields, turns);
    require_ok(weft_ep_close(working));
}

static void *wake_soon(void *ep)
{
    usleep(20000);
    weft_ep_wake(ep);
    return NULL;
}

TEST(waiting, a_wake_ends_the_current_or_the_next_wait)
{
    for (size_t i = 0; i < COUNT(modes); i++) {
        test_case("%s", modes[i]);
        struct node *node = node_open(SETTINGS(modes[i]));
        weft_ep_wake(node->ep);
        require_eq(weft_ep_wait(node->ep, -1), 0);
        pthread_t waker = spawn(wake_soon, node->ep);
        require_eq(weft_ep_wait(node->ep, -1), 0);
        pthread_join(waker, NULL);
    }
}

/* ---- Two threads, each asleep on its own endpoint between turns ---- */

struct player {
    struct node *node;
    weft_peer_t peer;
    bool serves;
    void (*block)(struct weft_ep *ep);
};

static void block_in_wait(struct weft_ep *ep)
{
    require(weft_ep_wait(ep, PATIENCE_MS) > 0, "a wake-up was lost");
}

static void block_on_descriptor(struct weft_ep *ep)
{
    if (weft_ep_progress(ep) > 0 || weft_ep_arm(ep) == WEFT_ERR_AGAIN)
        return;
    struct pollfd readable = {.fd = weft_ep_fd(ep), .events = POLLIN};
    require(poll(&readable, 1, PATIENCE_MS) == 1, "a wake-up was lost");
}

static void *play(void *arg)
{
    const struct player *player = arg;
    struct node *node = player->node;
    uint8_t *buffer = malloc(2 * MIB);
    for (size_t turn = 0; turn < 120; turn++) {
        const size_t length = turn % 13 == 12 ? 2 * MIB : turn * 97;
        const bool sending = turn % 2 == player->serves;
        if (sending) {
            pattern_fill(buffer, length, turn);
            usleep(turn % 7 * 100);
            require_ok(weft_send(node->ep, player->peer, buffer, length, 0, 0, 0, NULL));
        } else {
            require_ok(weft_recv(node->ep, player->peer, buffer, length, 0, 0, 0, NULL));
        }
        while (!untaken(node))
            player->block(node->ep);
        require_ok(await_next(node).status);
        require_pattern(buffer, length, turn);
    }
    free(buffer);
    return NULL;
}

static void rally(void (*block)(struct weft_ep *ep))
{
    need_real_time();
    struct pair pair = pair_open(SETTINGS("wait.mode=sleep"), SETTINGS("wait.mode=sleep"));
    struct player a = {pair.a, pair.to_b, true, block}, b = {pair.b, pair.to_a, false, block};
    pthread_t other = spawn(play, &b);
    play(&a);
    pthread_join(other, NULL);
}

TEST(waiting, a_blocking_wait_misses_nothing)
{
    rally(block_in_wait);
}

TEST(waiting, the_descriptor_misses_nothing)
{
    rally(block_on_descriptor);
}

/* ---- Threads that share one endpoint ---- */

enum {
    THREADS = 4,
    ROUNDS = 300
};

struct worker {
    struct weft_ep *from, *to;
    weft_peer_t peer;
    uint64_t tag;
    atomic_int ended;
};

static void count_ending(void *unused, const struct weft_completion *completion)
{
    struct worker *worker = completion->context;
    if (completion->kind == WEFT_EVENT)
        return; /* one endpoint sees the other close */
    require_ok(completion->status);
    atomic_fetch_add(&worker->ended, 1);
}

static void *work(void *arg)
{
    struct worker *worker = arg;
    uint8_t *out = malloc(MIB), *in = malloc(MIB);
    for (int round = 1; round <= ROUNDS; round++) {
        const size_t length = round % 50 ? (size_t)round * 41 : MIB;
        const uint64_t tag = worker->tag, seed = tag * ROUNDS + round;
        pattern_fill(out, length, seed);
        require_ok(weft_send(worker->from, worker->peer, out, length, tag, 0, WEFT_TAGGED, worker));
        require_ok(weft_recv(worker->to, WEFT_ANY_PEER, in, length, tag, 0, WEFT_TAGGED, worker));
        for (uint64_t deadline = now_ms() + PATIENCE_MS; atomic_load(&worker->ended) < 2 * round;) {
            if (weft_ep_progress(worker->from) + weft_ep_progress(worker->to) == 0)
                sched_yield();
            require(now_ms() < deadline);
        }
        require_pattern(in, length, seed);
    }
    free(out);
    free(in);
    return NULL;
}

static struct weft_ep *open_counting(struct weft_context *context, uint64_t flags)
{
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = count_ending, .flags = flags};
    struct weft_ep *ep;
    require_ok(weft_ep_open(context, &attr, &ep));
    return ep;
}

static struct worker worker_between(struct weft_ep *from, struct weft_ep *to, uint64_t tag)
{
    struct worker worker = {.from = from, .to = to, .tag = tag};
    struct weft_address address;
    weft_ep_address(to, &address);
    require_ok(weft_peer_insert(from, &address, NULL, &worker.peer));
    return worker;
}

static void run_workers(struct worker *workers)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = spawn(work, &workers[i]);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

TEST(waiting, threads_share_endpoints_that_have_a_lock)
{
    struct weft_context *context = node_open(NULL)->context;
    struct weft_ep *eps[] = {open_counting(context, WEFT_EP_SHARED),
                             open_counting(context, WEFT_EP_SHARED)};
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        workers[i] = worker_between(eps[i % 2], eps[1 - i % 2], i);
    run_workers(workers);
    require_ok(weft_ep_close(eps[0]));
    require_ok(weft_ep_close(eps[1]));
}

TEST(waiting, threads_with_their_own_endpoints_share_a_context)
{
    need_real_time();
    struct weft_context *context = node_open(NULL)->context;
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        workers[i] = worker_between(open_counting(context, 0), open_counting(context, 0), i);
    run_workers(workers);
    for (size_t i = 0; i < THREADS; i++) {
        require_ok(weft_ep_close(workers[i].from));
        require_ok(weft_ep_close(workers[i].to));
    }
}

static void *wait_for_two(void *arg)
{
    struct worker *worker = arg;
    while (atomic_load(&worker->ended) < 2)
        weft_ep_wait(worker->to, -1);
    return NULL;
}

TEST(waiting, a_sleeping_thread_does_not_hold_a_shared_endpoint)
{
    need_real_time();
    struct weft_ep *ep =
        open_counting(node_open(SETTINGS("wait.mode=sleep"))->context, WEFT_EP_SHARED);
    struct worker worker = worker_between(ep, ep, 0);
    pthread_t sleeper = spawn(wait_for_two, &worker);
    usleep(20000);
    require_ok(weft_recv(ep, worker.peer, NULL, 0, 0, 0, 0, &worker));
    require_ok(weft_send(ep, worker.peer, NULL, 0, 0, 0, 0, &worker));
    for (uint64_t deadline = now_ms() + PATIENCE_MS; atomic_load(&worker.ended) < 2; usleep(1000))
        require(now_ms() < deadline, "the sleeper never made progress");
    weft_ep_wake(ep);
    pthread_join(sleeper, NULL);
    require_ok(weft_ep_close(ep));
}

static void *wait_idly(void *ep)
{
    uint64_t before = thread_cpu_ms();

    weft_ep_wait(ep, 600);
    return (void *)(uintptr_t)(thread_cpu_ms() - before);
}

TEST(waiting, two_sleepers_go_back_to_sleep_after_a_call_that_completes_nothing)
{
    need_real_time();
    struct weft_ep *ep =
        open_counting(node_open(SETTINGS("wait.mode=sleep"))->context, WEFT_EP_SHARED);
    pthread_t sleepers[] = {spawn(wait_idly, ep), spawn(wait_idly, ep)};
    void *cpu_ms[2];

    usleep(50000);
    require(weft_ep_progress(ep) == 0);
    pthread_join(sleepers[0], &cpu_ms[0]);
    pthread_join(sleepers[1], &cpu_ms[1]);
    require((uintptr_t)cpu_ms[0] + (uintptr_t)cpu_ms[1] < 200, "they spin");
    require_ok(weft_ep_close(ep));
}
