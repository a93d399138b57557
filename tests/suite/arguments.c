/* A bad call gets an error with a text, and changes nothing. */
#include "suite.h"

SUITE(arguments);

#define require_invalid(call) (require_status(call, WEFT_ERR_INVALID), require(*weft_last_error()))
#define require_limit(call) (require_status(call, WEFT_ERR_LIMIT), require(*weft_last_error()))

static struct pair pair;
static uint8_t bytes[2 * WEFT_MAX_INJECT] __attribute__((aligned(16)));

static int post(struct weft_request request)
{
    request.size = sizeof(request);
    request.peer = request.peer ? request.peer : pair.to_b;
    return weft_post(pair.a->ep, &request);
}

#define POST(...) post((struct weft_request){__VA_ARGS__})

static void require_unharmed(void)
{
    exchange(&pair, 8);
    require_quiet(&pair);
}

TEST(arguments, of_messages)
{
    pair = pair_open(NULL, NULL);
    struct weft_ep *ep = pair.a->ep;
    require_invalid(weft_send(ep, WEFT_ANY_PEER, bytes, 1, 0, 0, 0, NULL));
    require_invalid(weft_send(ep, pair.to_b + 12345, bytes, 1, 0, 0, 0, NULL));
    require_invalid(weft_recv(ep, pair.to_b + 12345, bytes, 1, 0, 0, 0, NULL));
    require_invalid(weft_send(ep, pair.to_b, NULL, 1, 0, 0, 0, NULL));
    require_invalid(weft_recv(ep, pair.to_b, NULL, 1, 0, 0, 0, NULL));
    require_limit(weft_send(ep, pair.to_b, bytes, WEFT_MAX_INJECT + 1, 0, 0, WEFT_INJECT, NULL));
    require_limit(weft_send(ep, pair.to_b, bytes, WEFT_MAX_INJECT + 1, 0, 0, WEFT_COPY, NULL));
    require_unharmed();
}

TEST(arguments, of_flags)
{
    static const uint32_t not_for_sends[] = {1 << 20, WEFT_MULTI, WEFT_PART, WEFT_DISCARD};
    static const uint32_t not_for_receives[] = {1 << 20, WEFT_INJECT, WEFT_COPY, WEFT_PART};
    pair = pair_open(NULL, NULL);
    pair_greet(&pair);
    for (size_t i = 0; i < COUNT(not_for_sends); i++) {
        test_case("flags %#x and %#x", not_for_sends[i], not_for_receives[i]);
        require_invalid(weft_send(pair.a->ep, pair.to_b, bytes, 1, 0, 0, not_for_sends[i], NULL));
        require_invalid(POST(.kind = WEFT_SEND, .flags = not_for_sends[i]));
        require_invalid(
            weft_recv(pair.a->ep, pair.to_b, bytes, 1, 0, 0, not_for_receives[i], NULL));
        require_invalid(POST(.kind = WEFT_RECV, .flags = not_for_receives[i]));
    }
    require_unharmed();
}

TEST(arguments, of_vectors)
{
    pair = pair_open(NULL, NULL);
    struct iovec many[WEFT_MAX_IOV + 1] = {{bytes, 1}};
    struct iovec overflowing[] = {{bytes, SIZE_MAX}, {bytes, 2}};
    for (uint32_t kind = WEFT_SEND; kind <= WEFT_RECV; kind += WEFT_RECV - WEFT_SEND) {
        test_case("kind %u", kind);
        require_limit(POST(.kind = kind, .iov = many, .iov_count = COUNT(many)));
        require_invalid(POST(.kind = kind, .iov = NULL, .iov_count = 1));
        require_invalid(POST(.kind = kind, .iov = overflowing, .iov_count = 2));
        require_invalid(POST(.kind = kind, IOV(NULL, 8)));
    }
    require_invalid(POST(.kind = WEFT_REMOTE_WRITE));
    require_invalid(POST(.kind = 1000));
    require_unharmed();
}

TEST(arguments, of_writes_and_reads)
{
    pair = pair_open(NULL, NULL);
    struct window window = window_open(pair.b, 8, READ_WRITE);
    struct weft_remote many[WEFT_MAX_REMOTE + 1] = {window.whole};
    for (uint32_t kind = WEFT_WRITE; kind <= WEFT_READ; kind++) {
        test_case("kind %u", kind);
        require_invalid(POST(.kind = kind, IOV(bytes, 7), REMOTE(window.whole)));
        require_invalid(POST(.kind = kind, IOV(bytes, 9), REMOTE(window.whole)));
        require_invalid(POST(.kind = kind, IOV(bytes, 8)));
        require_invalid(POST(.kind = kind, IOV(bytes, 8), .remote_count = 1));
        require_limit(
            POST(.kind = kind, IOV(bytes, 8), .remote = many, .remote_count = COUNT(many)));
        require_invalid(
            POST(.kind = kind, .peer = WEFT_ANY_PEER, IOV(bytes, 8), REMOTE(window.whole)));
    }
    require_invalid(
        POST(.kind = WEFT_READ, .flags = WEFT_INJECT, IOV(bytes, 8), REMOTE(window.whole)));
    require_unharmed();
}

TEST(arguments, of_atomics)
{
    pair = pair_open(NULL, NULL);
    struct window window = window_open(pair.b, 2 * WEFT_MAX_ATOMIC, READ_WRITE);
#define ATOMIC(length, type, op, ...)                                                              \
    POST(.kind = WEFT_ATOMIC, IOV(bytes, length), REMOTE(window_part(&window, 0, length)),         \
         .datatype = (type), .atomic_op = (op), __VA_ARGS__)
    require_invalid(ATOMIC(8, WEFT_UINT128 + 1, WEFT_ATOMIC_SUM));
    require_invalid(ATOMIC(8, WEFT_UINT64, WEFT_ATOMIC_SWAP_MASKED + 1));
    require_invalid(ATOMIC(8, WEFT_DOUBLE, WEFT_ATOMIC_BXOR));
    require_invalid(ATOMIC(12, WEFT_UINT64, WEFT_ATOMIC_SUM));
    require_limit(ATOMIC(WEFT_MAX_ATOMIC + 8, WEFT_UINT64, WEFT_ATOMIC_SUM));
    require_invalid(ATOMIC(8, WEFT_UINT64, WEFT_ATOMIC_SWAP_EQ, .result = bytes));
    require_invalid(ATOMIC(8, WEFT_UINT64, WEFT_ATOMIC_READ));
    require_eq(weft_atomic_size(UINT32_MAX, WEFT_ATOMIC_SUM), 0);
    require_eq(weft_atomic_size(WEFT_INT8, UINT32_MAX), 0);
    require_unharmed();
}

TEST(arguments, a_larger_struct_is_fine_while_its_tail_is_zero)
{
    pair = pair_open(NULL, NULL);
    struct {
        struct weft_request request;
        uint64_t newer_field;
    } newer = {{.size = sizeof(newer), .kind = WEFT_FLUSH, .peer = pair.to_b, .context = &newer}};
    require_ok(weft_post(pair.a->ep, &newer.request));
    await_ok(pair.a, &newer);
    newer.newer_field = 1;
    require_status(weft_post(pair.a->ep, &newer.request), WEFT_ERR_UNSUPPORTED);
    newer.request.size = 0;
    require_invalid(weft_post(pair.a->ep, &newer.request));
    require_unharmed();
}

static void ignore(void *arg, const struct weft_completion *completion)
{
}

TEST(arguments, of_endpoints_regions_and_buffers)
{
    pair = pair_open(NULL, NULL);
    struct weft_context *context = pair.a->context;
    struct weft_ep *ep;
    const size_t size = sizeof(struct weft_ep_attr);
    require_invalid(weft_ep_open(context, &(struct weft_ep_attr){.size = size}, &ep));
    require_invalid(weft_ep_open(context, &(struct weft_ep_attr){.sink = ignore}, &ep));
    require_invalid(weft_ep_open(
        context, &(struct weft_ep_attr){.size = size, .sink = ignore, .flags = 1 << 30}, &ep));

    struct weft_region *region;
    require_invalid(weft_region_open(context, bytes, 8, 1 << 9, &region));
    require_invalid(weft_region_open(context, NULL, 8, READ_WRITE, &region));
    require_invalid(weft_region_open(context, bytes, SIZE_MAX, READ_WRITE, &region));

    void *buffer;
    require(weft_buffer_alloc(context, SIZE_MAX, &buffer) < 0);
    require_invalid(weft_buffer_free(context, bytes));
    require_unharmed();
}
