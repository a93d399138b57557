/* What hw_tcp costs, in system calls. This program's own definitions of them do the counting. */
#include "../suite/suite.h"

#include <malloc.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

SUITE(cost);

static _Thread_local size_t looks, landings, sends, questions, early_alarms;

int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    looks++;
    return epoll_pwait(fd, events, count, timeout, NULL);
}

ssize_t recv(int fd, void *bytes, size_t length, int flags)
{
    looks++;
    return recvfrom(fd, bytes, length, flags, NULL, NULL);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    landings++;
    return syscall(SYS_recvmsg, fd, message, flags);
}

ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    sends++;
    return sendto(fd, bytes, length, flags, NULL, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    sends++;
    return syscall(SYS_sendmsg, fd, message, flags);
}

int timerfd_settime(int fd, int flags, const struct itimerspec *alarm, struct itimerspec *old)
{
    struct timespec now, due = alarm->it_value;

    clock_gettime(CLOCK_MONOTONIC, &now);
    early_alarms +=
        due.tv_sec && (due.tv_sec - now.tv_sec) * 1000000000 + due.tv_nsec - now.tv_nsec < 100000;
    return (int)syscall(SYS_timerfd_settime, fd, flags, alarm, old);
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    questions++;
    return (int)syscall(SYS_getsockopt, fd, level, name, value, length);
}

TEST(cost, an_idle_connection_is_rarely_looked_at_yet_heard)
{
    enum {
        POLLS = 500000
    };
    struct pair pair = pair_open(NULL, SETTINGS("wait.mode=spin"));

    for (int i = 0; i < 10; i++)
        exchange(&pair, 8);
    looks = 0;
    for (int i = 0; i < POLLS; i++)
        weft_ep_progress(pair.b->ep);
    require(looks > 0 && looks < POLLS / 5, "%zu system calls", looks);
    exchange(&pair, 8);
}

TEST(cost, a_burst_arrives_while_its_sender_computes)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    for (uint64_t tag = 0; tag < 100; tag++)
        start_send(pair.a, pair.to_b, "8 bytes", 8, tag, WEFT_TAGGED);
    pair.a->paused = true;
    await_arrival(pair.b, 99);
}

TEST(cost, after_spinning_a_rare_call_sees_what_has_arrived)
{
    struct pair pair = pair_open(NULL, SETTINGS("wait.mode=spin"));

    pair_greet(&pair);
    start_recv(pair.b, pair.to_a, NULL, 0, 0, 0);
    for (int i = 0; i < 50000; i++)
        weft_ep_progress(pair.b->ep);
    start_send(pair.a, pair.to_b, NULL, 0, 0, 0);
    usleep(20000);
    require_eq(weft_ep_progress(pair.b->ep), 1);
}

TEST(cost, sends_that_promise_more_leave_with_the_last)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    sends = 0;
    for (uint64_t tag = 0; tag < 100; tag++)
        start_send(pair.a, pair.to_b, "8 bytes", 8, tag, WEFT_TAGGED | (tag < 99 ? WEFT_MORE : 0));
    require_eq(sends, 1);
    pair.a->paused = true;
    await_arrival(pair.b, 99);
}

TEST(cost, the_packets_of_one_message_leave_together)
{
    static const char *const routes[] = {"medium", "runt", "longcts"};

    for (size_t i = 0; i < COUNT(routes); i++) {
        test_case("%s", routes[i]);
        struct pair pair = pair_on(route_named(routes[i]), SETTINGS("hw_tcp.mtu=2K"), NULL);

        pair_greet(&pair);
        sends = 0;
        exchange(&pair, 32 * KIB);
        require(sends > 0 && sends < 8, "%zu system calls", sends);
        pair_close(&pair);
    }
}

TEST(cost, receipts_for_what_arrives_together_leave_together)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    for (uint64_t tag = 0; tag < 100; tag++)
        start_send(pair.a, pair.to_b, "8 bytes", 8, tag, WEFT_TAGGED | WEFT_ARRIVAL);
    pair.a->paused = true;
    sends = 0;
    await_arrival(pair.b, 99);
    require(sends < 20, "%zu system calls", sends);
    pair.a->paused = false;
    pair.b->paused = true;
    pump_until(untaken(pair.a) == 100);
}

/* Sends b a message that wants a receipt. Returns how many system calls b made as it took it. */
static size_t ask(const struct pair *pair, op_t *question)
{
    op_t recv = start_recv(pair->b, pair->to_a, NULL, 0, 0, 0);

    *question = start_send(pair->a, pair->to_b, NULL, 0, 0, WEFT_ARRIVAL);
    sends = 0;
    for (uint64_t end = now_ms() + PATIENCE_MS; !untaken(pair->b); weft_ep_progress(pair->b->ep))
        require(now_ms() < end);
    await_ok(pair->b, recv);
    return sends;
}

static void answer(const struct pair *pair, op_t question)
{
    require_ok(weft_send(pair->b->ep, pair->to_a, NULL, 0, 0, 0, WEFT_INJECT, NULL));
    await_ok(pair->a, start_recv(pair->a, pair->to_b, NULL, 0, 0, 0));
    await_ok(pair->a, question);
}

/* Returns the question whose receipt b holds. */
static op_t talk_until_receipts_wait(const struct pair *pair)
{
    uint64_t end = now_ms() + PATIENCE_MS;
    op_t question;

    if (under_sanitizer())
        cr_skip_test("no answer is prompt under a sanitizer");
    pair_greet(pair);
    for (int in_a_row = 0; (in_a_row = ask(pair, &question) ? 0 : in_a_row + 1) < 3;) {
        require(now_ms() < end, "no receipt waits for its answer");
        answer(pair, question);
    }
    return question;
}

TEST(cost, a_receipt_that_waits_for_an_answer_leaves_when_none_comes)
{
    for (int closes = 0; closes <= 1; closes++) {
        /* So that no acknowledgement or probe takes the receipt along. */
        const char *const *settings =
            SETTINGS("progress.thread=yes", "peer.reconnect_timeout=0", "peer.probe_interval=600s");
        struct pair pair = pair_open(settings, settings);
        op_t question = talk_until_receipts_wait(&pair);

        if (closes)
            node_close_ep(pair.b);
        pair.b->paused = true;
        await_ok(pair.a, question);
        pair_close(&pair);
    }
}

static struct {
    struct pair pair;
    op_t question;
} at_exit;

static void await_receipt(void)
{
    at_exit.pair.b->paused = true;
    await_ok(at_exit.pair.a, at_exit.question);
    _exit(0);
}

static void talk_and_exit(struct child *parent, void *unused)
{
    const char *const *settings =
        SETTINGS("progress.thread=yes", "peer.reconnect_timeout=0", "peer.probe_interval=600s");

    require_ok(atexit(await_receipt)); /* before Weft's own, so that it runs after that */
    at_exit.pair = pair_open(settings, settings);
    at_exit.question = talk_until_receipts_wait(&at_exit.pair);
    exit(1);
}

TEST(cost, a_receipt_that_waits_for_an_answer_leaves_at_exit)
{
    if (under_sanitizer())
        cr_skip_test("no answer is prompt under a sanitizer");

    struct child child = child_start(talk_and_exit, NULL);

    child_join(&child);
}

static void dawdle(void *other, const struct weft_completion *completion)
{
    usleep(5000);
    weft_ep_progress(other);
}

TEST(cost, calls_that_make_no_progress_do_not_keep_the_thread_out)
{
    struct node *a = node_open(NULL), *owner = node_open(SETTINGS("progress.thread=yes"));
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = dawdle, .sink_arg = a->ep};
    struct node b = {0};

    require_ok(weft_ep_open(owner->context, &attr, &b.ep));
    weft_ep_address(b.ep, &b.address);

    op_t question = start_send(a, node_connect(a, &b), NULL, 0, 0, WEFT_ARRIVAL);

    for (uint64_t end = now_ms() + PATIENCE_MS; !untaken(a);) {
        require(now_ms() < end);
        require_ok(weft_recv(b.ep, WEFT_ANY_PEER, NULL, 0, 1, 0, WEFT_TAGGED, &b));
        require_ok(weft_cancel(b.ep, &b));
    }
    await_ok(a, question);
    require_ok(weft_ep_close(b.ep));
}

TEST(cost, without_the_thread_no_receipt_waits)
{
    struct pair pair = pair_open(NULL, SETTINGS("progress.thread=no"));
    op_t question;

    pair_greet(&pair);
    for (int i = 0; i < 500; i++) {
        require(ask(&pair, &question) > 0);
        answer(&pair, question);
    }
}

TEST(cost, small_blocks_share_system_calls)
{
    enum {
        BLOCKS = 200,
        BLOCK = 8 * KIB
    };
    struct pair pair = pair_open(NULL, NULL);
    struct window window = window_open(pair.b, (size_t)BLOCKS * BLOCK, READ_WRITE);
    struct weft_block blocks[BLOCKS];
    struct weft_batch batch = {.size = sizeof(batch),
                               .peer = pair.to_b,
                               .buffer = test_alloc(window.whole.length),
                               .length = window.whole.length,
                               .remote = window.whole,
                               .blocks = blocks,
                               .block_count = BLOCKS};

    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (struct weft_block){i * BLOCK, (BLOCKS - 1 - i) * BLOCK, BLOCK};
    pair_greet(&pair);
    for (size_t round = 1; round <= 2; round++) {
        batch.kind = round == 1 ? WEFT_WRITE : WEFT_READ;
        landings = 0;
        require_ok(weft_post_batch(pair.a->ep, &batch));
        pump_until(untaken(pair.a) == round);
        require(landings < BLOCKS / 2, "%zu system calls", landings);
    }
    window_close(&window);
}

/* Returns whether the send called the thread early. */
static bool send_long(const struct pair *pair, bool stays_away)
{
    static uint8_t source[MIB], target[MIB];
    op_t recv = start_recv(pair->b, pair->to_a, target, MIB, 0, 0);

    pattern_fill(source, MIB, (uintptr_t)recv);
    early_alarms = 0;

    op_t send = start_send(pair->a, pair->to_b, source, MIB, 0, 0);
    bool hurried = early_alarms;

    if (stays_away)
        usleep(20000);
    else
        weft_ep_progress(pair->a->ep);
    pair->a->paused = stays_away;
    await_ok(pair->b, recv);
    require_pattern(target, MIB, (uintptr_t)recv);
    pair->a->paused = false;
    await_ok(pair->a, send);
    return hurried;
}

TEST(cost, a_long_send_calls_the_thread_early_unless_its_caller_keeps_coming_back)
{
    struct pair pair = pair_open(SETTINGS("progress.thread=yes"), NULL);

    pair_greet(&pair);
    require(send_long(&pair, true));
    pump_until(!send_long(&pair, false));
    send_long(&pair, true);
    require(send_long(&pair, true));
}

static int send_now(const struct pair *pair, const void *bytes, size_t length, uint64_t tag)
{
    return weft_send(pair->a->ep, pair->to_b, bytes, length, tag, 0,
                     WEFT_TAGGED | WEFT_INJECT | WEFT_NOW, NULL);
}

TEST(cost, a_full_socket_takes_a_now_send_whole_or_not_at_all)
{
    static const size_t lengths[] = {8, 700, 3001, 4096};

    for (size_t i = 0; i < COUNT(lengths); i++) {
        test_case("%zu bytes", lengths[i]);
        struct pair pair =
            pair_open(SETTINGS(i % 2 ? "hw_tcp.send_buffer=1" : "hw_tcp.send_buffer=16K"),
                      SETTINGS("hw_tcp.receive_buffer=8K"));
        void *bytes = test_alloc(lengths[i]);
        uint64_t sent = 0;

        pair_greet(&pair);
        pump_until(send_now(&pair, bytes, lengths[i], 0) == WEFT_OK);
        for (uint64_t end = now_ms() + 100; now_ms() < end;)
            sent += send_now(&pair, bytes, lengths[i], sent + 1) == WEFT_OK;
        pair.a->paused = true;
        await_arrival(pair.b, sent);
        pair_close(&pair);
    }
}

TEST(cost, now_sends_rarely_ask_the_kernel_for_room)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    questions = 0;
    for (uint64_t tag = 0; tag < 1000; tag++)
        pump_until(send_now(&pair, "8 bytes", 8, tag) == WEFT_OK);
    require(questions > 0 && questions < 100, "%zu system calls", questions);
}

TEST(cost, when_configured_the_first_packet_leaves_at_once_and_the_rest_together)
{
    struct pair pair = pair_open(SETTINGS("hw_tcp.hold_bursts=yes"), NULL);

    pair_greet(&pair);
    sends = 0;
    for (uint64_t tag = 0; tag < 100; tag++) {
        start_send(pair.a, pair.to_b, "8 bytes", 8, tag, WEFT_TAGGED);
        require_eq(sends, 1);
    }
    weft_ep_progress(pair.a->ep);
    require_eq(sends, 2);
    require_eq(untaken(pair.a), 100);

    for (size_t injects = 1; injects <= 3; injects++) {
        require_ok(weft_send(pair.a->ep, pair.to_b, "x", 1, 0, 0, WEFT_INJECT, NULL));
        require_eq(sends, 2 + injects);
    }
    await_arrival(pair.b, 99);
}

TEST(cost, a_connection_that_awaits_an_answer_holds_little_memory)
{
    enum {
        PEERS = 20
    };
    struct node *node = node_on(route_named("read_direct"), NULL), *owner = node_open(NULL);
    struct window window = window_open(owner, 8, READ_WRITE);
    struct pair pairs[PEERS];
    void *bytes = test_alloc(8);

    if (under_sanitizer())
        cr_skip_test("the sanitizer has its own allocator");
    for (size_t i = 0; i < PEERS; i++) {
        struct node *peer = node_open_beside(owner);
        pairs[i] = (struct pair){node, peer, node_connect(node, peer), node_connect(peer, node)};
        pair_greet(&pairs[i]);
    }
    settle();
    struct mallinfo2 before = mallinfo2();
    for (size_t i = 0; i < PEERS; i++)
        start_access(&pairs[i], WEFT_READ, bytes, window.whole, 0);
    struct mallinfo2 after = mallinfo2();
    size_t each = (after.uordblks + after.hblkhd - before.uordblks - before.hblkhd) / PEERS;
    require(each > KIB && each < 16 * KIB, "%zu bytes", each);
    window_close(&window);
}
