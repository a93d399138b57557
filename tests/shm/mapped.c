/* Small reads, writes and atomics on a buffer that the initiator can map. */
#include "support.h"

SUITE(mapped);

#define ADDITIONS 20000

static struct window buffer_window(struct node *node, uint32_t access)
{
    struct window window = {0};

    require_ok(weft_buffer_alloc(node->context, KIB, (void **)&window.bytes));
    require_ok(weft_region_open(node->context, window.bytes, KIB, access, &window.region));
    window.whole =
        (struct weft_remote){(uintptr_t)window.bytes, KIB, weft_region_key(window.region)};
    return window;
}

static op_t start_atomic(const struct pair *pair, const struct window *window, size_t offset,
                         enum weft_atomic_op atomic_op, uint64_t operand, uint64_t *result)
{
    return start(pair->a, (struct weft_request){.kind = WEFT_ATOMIC,
                                                .peer = pair->to_b,
                                                IOV(&operand, sizeof(operand)),
                                                REMOTE(window_part(window, offset, 8)),
                                                .datatype = WEFT_UINT64,
                                                .atomic_op = atomic_op,
                                                .compare = &(uint64_t){12},
                                                .result = result});
}

/* The target has taken all that was sent, and does not call any more. */
static struct pair pair_with_absent_target(void)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    settle();
    pair.b->paused = true;
    return pair;
}

TEST(mapped, they_complete_while_the_target_computes_and_messages_go_on_after_them)
{
    struct pair pair = pair_with_absent_target();
    struct window window = buffer_window(pair.b, READ_WRITE);
    uint64_t *word = (uint64_t *)window.bytes + 1, previous;
    char got[100];

    await_ok(pair.a, start_access(&pair, WEFT_WRITE, pattern_alloc(100, 1),
                                  window_part(&window, 101, 100), WEFT_DELIVERY));
    require_pattern(window.bytes + 101, 100, 1);
    await_ok(pair.a, start_access(&pair, WEFT_READ, got, window_part(&window, 101, 100), 0));
    require_pattern(got, 100, 1);

    await_ok(pair.a, start_atomic(&pair, &window, 8, WEFT_ATOMIC_SUM, 5, NULL));
    await_ok(pair.a, start_atomic(&pair, &window, 8, WEFT_ATOMIC_SUM, 7, &previous));
    require_eq(previous, 5);
    await_ok(pair.a, start_atomic(&pair, &window, 8, WEFT_ATOMIC_SWAP_EQ, 40, &previous));
    require_eq(previous, 12);
    await_ok(pair.a, start_atomic(&pair, &window, 8, WEFT_ATOMIC_READ, 0, &previous));
    require_eq(previous, 40);
    require_eq(*word, 40);
    await_ok(pair.a, start(pair.a, (struct weft_request){.kind = WEFT_FLUSH, .peer = pair.to_b}));

    pair.b->paused = false;
    exchange(&pair, 8);
    window_close(&window);
}

TEST(mapped, an_atomic_does_not_overtake_a_message)
{
    struct pair pair = pair_with_absent_target();
    struct window window = buffer_window(pair.b, READ_WRITE);
    uint64_t previous;

    send_pattern(pair.a, pair.to_b, 8, 1);
    op_t atomic = start_atomic(&pair, &window, 0, WEFT_ATOMIC_SUM, 1, &previous);
    settle();
    require(all_zero(window.bytes, KIB));
    pair.b->paused = false;
    await_ok(pair.a, atomic);
    require_eq(*(uint64_t *)window.bytes, 1);
}

TEST(mapped, rights_and_ranges_hold)
{
    struct pair pair = pair_open(NULL, NULL);
    struct window readable = buffer_window(pair.b, WEFT_REMOTE_READABLE);
    struct window writable = buffer_window(pair.b, WEFT_REMOTE_WRITABLE);
    uint64_t word = 1;

    pair_greet(&pair);
    settle();
    await_status(pair.a, start_atomic(&pair, &readable, 0, WEFT_ATOMIC_SUM, 1, &word),
                 WEFT_ERR_ACCESS);
    await_status(pair.a, start_atomic(&pair, &writable, 0, WEFT_ATOMIC_SUM, 1, &word),
                 WEFT_ERR_ACCESS);
    await_status(pair.a,
                 start_access(&pair, WEFT_READ, &word, window_part(&readable, KIB - 7, 8), 0),
                 WEFT_ERR_ACCESS);
    await_status(
        pair.a, start_access(&pair, WEFT_WRITE, &word, window_part(&readable, 0, 8), WEFT_DELIVERY),
        WEFT_ERR_ACCESS);
    require(all_zero(readable.bytes, KIB) && all_zero(writable.bytes, KIB));
}

static void add_from_afar(struct child *parent, void *window)
{
    struct node *node = node_open(NULL);
    struct pair pair = {.a = node, .to_b = child_connect(parent, node)};
    uint64_t previous;

    for (int i = 0; i < ADDITIONS; i++)
        await_ok(node, start_atomic(&pair, window, 0, WEFT_ATOMIC_SUM, 1, &previous));
    await_ok(node, start_atomic(&pair, window, 8, WEFT_ATOMIC_SUM, 1, &previous));
}

TEST(mapped, an_atomic_is_atomic_against_the_owners_processor)
{
    struct node *node = node_open(NULL);
    struct window window = buffer_window(node, READ_WRITE);
    struct child child = child_start(add_from_afar, &window);
    _Atomic uint64_t *words = (_Atomic uint64_t *)window.bytes;
    uint64_t own = 0;

    child_connect(&child, node);
    for (uint64_t end_ms = now_ms() + PATIENCE_MS; !words[1]; pump()) {
        for (int i = 0; i < 1000; i++, own++)
            words[0]++;
        require(now_ms() < end_ms);
    }
    child_join(&child);
    require_eq(words[0], own + ADDITIONS);
}
