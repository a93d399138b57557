/* What Weft's tests share. Link with $(HARNESS_LIBS) and compile with $(HARNESS_CFLAGS).
 *
 *     SUITE(messages);
 *
 *     TEST(messages, a_send_arrives)
 *     {
 *         struct pair pair = pair_open(NULL, SETTINGS("memory.max_registrations=0"));
 *         char got[4];
 *         require_ok(weft_recv(pair.b->ep, pair.to_a, got, 4, 0, 0, 0, got));
 *         require_ok(weft_send(pair.a->ep, pair.to_b, "abc", 4, 0, 0, WEFT_INJECT, NULL));
 *         require_eq(await_ok(pair.b, got).length, 4);
 *     }
 *
 * Every function here fails the test if it cannot do its job, so none returns an error. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <criterion/criterion.h>
#include <stdbool.h>
#include <sys/types.h>
#include <weft/stats.h>
#include <weft/weft.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Tests and checks ---- */

/* Criterion has no time-out unless the suite sets one. */
#define SUITE(suite) TestSuite(suite, .timeout = 180)

/* A Criterion test that closes the nodes left open, and then fails on a leak under ASan. */
#define TEST(suite, name)                                                                          \
    static void suite##_##name##_body(void);                                                       \
    Test(suite, name)                                                                              \
    {                                                                                              \
        suite##_##name##_body();                                                                   \
        test_finish();                                                                             \
    }                                                                                              \
    static void suite##_##name##_body(void)

void test_finish(void);
void require_no_leaks(void);
/* What is allocated between a call with true and one with false may leak. */
void excuse_leaks(bool excused);
bool under_sanitizer(void);

/* Says what a loop is trying now. A failure shows the latest such text. */
void test_case(const char *format, ...) WEFT_PRINTF(1, 2);

/* Unlike cr_assert, these also work in a forked child, and cost nothing when they hold. */
#define require(condition, ...)                                                                    \
    ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, #condition, " " __VA_ARGS__))
#define require_eq(got, want) check_equal(__FILE__, __LINE__, #got, (got), (want))
#define require_status(got, want) check_status(__FILE__, __LINE__, #got, (got), (want))
#define require_ok(call) require_status(call, WEFT_OK)
#define require_text(text, part) check_text(__FILE__, __LINE__, (text), (part))

_Noreturn void test_fail(const char *file, int line, const char *what, const char *format, ...)
    WEFT_PRINTF(4, 5);
void check_equal(const char *file, int line, const char *what, uint64_t got, uint64_t want);
void check_status(const char *file, int line, const char *what, int got, int want);
void check_text(const char *file, int line, const char *text, const char *part);

/* ---- Bytes that depend on their position and a seed ---- */

void pattern_fill(void *buffer, size_t length, uint64_t seed);
/* The offset of the first wrong byte, or `length`. */
size_t pattern_mismatch(const void *buffer, size_t length, uint64_t seed);
#define require_pattern(buffer, length, seed)                                                      \
    require_eq(pattern_mismatch(buffer, length, seed), length)

/* Memory that lasts until the test ends: zeroed, or filled with a pattern. */
void *test_alloc(size_t length);
void *pattern_alloc(size_t length, uint64_t seed);
bool all_zero(const void *buffer, size_t length);

/* ---- Nodes: a context and an endpoint that record their completions and log ---- */

struct node {
    struct weft_context *context;
    struct weft_ep *ep;
    struct weft_address address;
    bool paused; /* pump() leaves it alone */
    int network; /* a namespace that it is polled and closed in; 0 for the caller's */

    struct weft_completion *completions; /* all so far, in order; the array moves as it grows */
    size_t completion_count;
    char *log; /* every line so far */

    /* The harness's own. */
    bool *taken;
    size_t taken_count, first_untaken, capacity;
    bool owns_context;
    struct node *next;
};

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* WEFT_TEST_HARDWARE, or "hw_shm". */
const char *test_hardware(void);
bool test_hardware_is(const char *name);

/* Uses test_hardware() with TCP on loopback, unless `settings` (which may be NULL) differ. */
struct node *node_open(const char *const *settings);
/* Another endpoint in the same context. Close it first. */
struct node *node_open_beside(struct node *owner);
/* Closes only the endpoint, so that what it completed on closing can be examined. */
void node_close_ep(struct node *node);
void node_close(struct node *node);

/* Moves this thread to the node's network, if it has one. */
void node_enter(const struct node *node);

/* The handle by which `from` knows `to`. */
weft_peer_t node_connect(struct node *from, const struct node *to);

struct pair {
    struct node *a, *b;
    weft_peer_t to_b, to_a; /* on a, and on b */
};

struct pair pair_open(const char *const *a_settings, const char *const *b_settings);
/* Sends a message each way, so that the handshake is over. It shows in the counters. */
void pair_greet(const struct pair *pair);
void pair_close(const struct pair *pair);

uint64_t route_count(struct node *node, const char *route);
/* NULL, or a reason of WEFT_OK, stands for any. */
uint64_t fallback_count(struct node *node, const char *from, const char *to, int reason);
/* How many times the log has this text. */
size_t log_count(const struct node *node, const char *text);

/* ---- Progress ---- */

#define PATIENCE_MS 30000

uint64_t now_ms(void);

/* Skips the test in a run with the progress thread on. Pausing a node does so too. */
void need_no_thread(void);

/* One round of progress on every node of this process that is not paused. */
void pump(void);
/* Long enough for what is under way to happen: use it before checking that nothing did. */
void settle(void);

#define pump_until(condition) pump_within(PATIENCE_MS, condition)
#define pump_within(limit_ms, condition)                                                           \
    for (uint64_t deadline_ = now_ms() + (limit_ms); !(condition); pump())                         \
        if (now_ms() > deadline_)                                                                  \
    test_fail(__FILE__, __LINE__, #condition, " did not come true in time")

/* Pump until there is such a completion, and take it: each is handed out once. Its error text
 * lasts as long as the node. */
struct weft_completion await(struct node *node, const void *context);
struct weft_completion await_status(struct node *node, const void *context, int status);
struct weft_completion await_ok(struct node *node, const void *context);
struct weft_completion await_kind(struct node *node, enum weft_kind kind);
struct weft_completion await_next(struct node *node);
/* How many completions nobody has taken. */
size_t untaken(const struct node *node);

/* ---- Peers in other processes ---- */

/* Each side's end of the line to the other. */
struct child {
    pid_t pid; /* 0 in the child */
    int fd;
};

/* Runs `body` in a forked child that dies with the test and starts with no nodes. The child may
 * use this harness, but not cr_assert. */
struct child child_start(void (*body)(struct child *parent, void *arg), void *arg);
/* Pumps until the child has ended, and requires that it succeeded. */
void child_join(struct child *child);
void child_kill(struct child *child);

/* Either side calls these, and pumps while it waits. */
void child_tell(struct child *other, const void *bytes, size_t length);
void child_hear(struct child *other, void *bytes, size_t length);
void child_barrier(struct child *other);
/* Swaps addresses, and inserts the other side's. */
weft_peer_t child_connect(struct child *other, struct node *node);

size_t descriptor_count(void);

#endif
