/* What must hold for a message, whichever route carries it. */
#include "suite.h"

SUITE(routes);

enum timing {
    EXPECTED,
    UNEXPECTED
};

#define each_timing(timing) for (enum timing timing = EXPECTED; (timing) <= UNEXPECTED; (timing)++)

/* Posts the two in the order that `timing` says, and returns the receive's completion. */
static struct weft_completion carry(const struct pair *pair, struct weft_request send,
                                    struct weft_request recv, enum timing timing)
{
    send.kind = WEFT_SEND;
    send.peer = pair->to_b;
    recv.kind = WEFT_RECV;
    recv.peer = pair->to_a;

    op_t receiving = timing == EXPECTED ? start(pair->b, recv) : NULL;
    op_t sending = start(pair->a, send);
    if (timing == UNEXPECTED) {
        pump_until(weft_ep_stats(pair->b->ep)->waiting_messages == 1);
        receiving = start(pair->b, recv);
    }
    struct weft_completion sent = await_ok(pair->a, sending);
    require_eq(sent.kind, WEFT_SEND);
    require_eq(sent.peer, pair->to_b);
    return await(pair->b, receiving);
}

static void check_message(const struct pair *pair, size_t length, uint32_t flags,
                          enum timing timing)
{
    static uint64_t seed;
    const uint64_t tag = flags & WEFT_TAGGED ? 0xfedcba9876543210 : 0, data = 0x8877665544332211;
    uint8_t *source = malloc(length), *target = calloc(length + 1, 1);
    pattern_fill(source, length, ++seed);

    struct weft_completion got = carry(
        pair, (struct weft_request){IOV(source, length), .flags = flags, .tag = tag, .data = data},
        (struct weft_request){IOV(target, length + 1), .flags = flags & WEFT_TAGGED, .tag = tag},
        timing);

    require_ok(got.status);
    require_eq(got.kind, WEFT_RECV);
    require_eq(got.peer, pair->to_a);
    require_eq(got.tag, tag);
    require_eq(got.length, length);
    require_eq(got.full_length, length);
    require(got.buffer == target);
    require_eq(got.flags & (WEFT_DATA | WEFT_TAGGED), flags & (WEFT_DATA | WEFT_TAGGED));
    require(!(flags & WEFT_DATA) || got.data == data);
    require_pattern(target, length, seed);
    require_eq(target[length], 0);
    free(source);
    free(target);
}

TEST(routes, carry_every_size_with_or_without_tag_and_data)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        uint64_t expected = route_count(pair.a, route->name);
        each_size (length, route)
            each_timing (timing)
                for (uint32_t flags = 0; flags <= (WEFT_TAGGED | WEFT_DATA); flags++) {
                    test_case("%s, %zu bytes, flags %u, timing %d", route->name, length, flags,
                              timing);
                    check_message(&pair, length, flags, timing);
                    require_eq(route_count(pair.a, route->name), ++expected);
                }
        require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
        require_quiet(&pair);
        pair_close(&pair);
    }
}

TEST(routes, the_defaults_leave_no_gap_around_powers_of_two)
{
    struct pair pair = pair_open(NULL, NULL);
    for (size_t power = 2; power <= 2 * MIB; power *= 2)
        for (size_t length = power - 1; length <= power + 1; length++) {
            test_case("%zu bytes", length);
            check_message(&pair, length, WEFT_TAGGED, length % 2);
        }
}

TEST(routes, lengths_around_one_packet_fit_whatever_the_headers)
{
    struct pair pair = pair_open(NULL, NULL);
    for (size_t length = hardware_mtu() - 100; length <= hardware_mtu() + 4; length++) {
        test_case("%zu bytes", length);
        check_message(&pair, length, 0, EXPECTED);
        check_message(&pair, length, WEFT_TAGGED | WEFT_DATA | WEFT_DELIVERY, UNEXPECTED);
    }
}

TEST(routes, an_empty_message_needs_no_buffer)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        each_timing (timing) {
            struct weft_request null_buffer = {IOV(NULL, 0)}, no_vector = {.flags = WEFT_DELIVERY};
            struct weft_completion got = carry(&pair, null_buffer, null_buffer, timing);
            require(got.status == WEFT_OK && got.length == 0);
            got = carry(&pair, no_vector, (struct weft_request){0}, timing);
            require(got.status == WEFT_OK && got.length == 0);
        }
        require_quiet(&pair);
        pair_close(&pair);
    }
}

static void check_truncation(const struct pair *pair, size_t length, size_t room,
                             enum timing timing)
{
    uint8_t *target = test_alloc(length);
    struct weft_completion got =
        carry(pair, (struct weft_request){IOV(pattern_alloc(length, room), length)},
              (struct weft_request){IOV(target, room)}, timing);

    require_status(got.status, WEFT_ERR_TRUNCATED);
    require_eq(got.length, room);
    require_eq(got.full_length, length);
    require_pattern(target, room, room);
    require(all_zero(target + room, length - room));

    char number[24];
    snprintf(number, sizeof(number), "%zu", length);
    require_text(got.error, number);
    snprintf(number, sizeof(number), "%zu", room);
    require_text(got.error, number);
}

TEST(routes, truncation_is_one_error_and_the_next_message_is_fine)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical, rooms[] = {0, 100, length / 2, length - 1};
        each_timing (timing)
            for (size_t i = 0; i < COUNT(rooms); i++) {
                test_case("%s, room for %zu, timing %d", route->name, rooms[i], timing);
                check_truncation(&pair, length, rooms[i], timing);
                exchange(&pair, length);
            }
        require_quiet(&pair);
        pair_close(&pair);
    }
}

/* Cuts the buffer into uneven pieces, the second of them empty. */
static void cut(uint8_t *buffer, size_t length, struct iovec *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t piece = i + 1 == count ? length : i == 1 ? 0 : length / 3;
        pieces[i] = (struct iovec){buffer, piece};
        buffer += piece;
        length -= piece;
    }
}

TEST(routes, vectors_gather_and_scatter)
{
    static const size_t counts[][2] = {{3, 1}, {1, 3}, {4, WEFT_MAX_IOV}, {WEFT_MAX_IOV, 5}};
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        each_timing (timing)
            for (size_t i = 0; i < COUNT(counts); i++) {
                const size_t length = route->typical;
                test_case("%s, %zu pieces to %zu", route->name, counts[i][0], counts[i][1]);
                uint8_t *target = test_alloc(length);
                struct iovec from[WEFT_MAX_IOV], to[WEFT_MAX_IOV];
                cut(pattern_alloc(length, i), length, from, counts[i][0]);
                cut(target, length, to, counts[i][1]);

                struct weft_completion got =
                    carry(&pair, (struct weft_request){.iov = from, .iov_count = counts[i][0]},
                          (struct weft_request){.iov = to, .iov_count = counts[i][1]}, timing);
                require(got.status == WEFT_OK && got.length == length);
                require_pattern(target, length, i);
            }
        pair_close(&pair);
    }
}

TEST(routes, pieces_need_not_be_adjacent_or_ascending)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical, head = length / 3, tail = length - head;
        uint8_t *source = pattern_alloc(length, 5), *target = test_alloc(length);
        struct iovec from[] = {{source + head, tail}, {source, head}};
        struct iovec to[] = {{target + head, tail}, {target, head}};
        require_ok(carry(&pair, (struct weft_request){.iov = from, .iov_count = 2},
                         (struct weft_request){IOV(target, length)}, EXPECTED)
                       .status);
        require(memcmp(target, source + head, tail) == 0);
        require(memcmp(target + tail, source, head) == 0);
        require_ok(carry(&pair, (struct weft_request){.iov = from, .iov_count = 2},
                         (struct weft_request){.iov = to, .iov_count = 2}, EXPECTED)
                       .status);
        require_pattern(target, length, 5);
        pair_close(&pair);
    }
}

TEST(routes, delivery_complete_waits_for_the_receive)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        void *target = test_alloc(length);
        op_t send = start_send(pair.a, pair.to_b, pattern_alloc(length, 1), length, 1,
                               WEFT_TAGGED | WEFT_DELIVERY);
        await_arrival(pair.b, 1);
        require_quiet(&pair);

        op_t recv = start_recv(pair.b, pair.to_a, target, length, 1, WEFT_TAGGED);
        await_ok(pair.a, send);
        require_pattern(target, length, 1);
        await_ok(pair.b, recv);
        pair_close(&pair);
    }
}

TEST(routes, delivery_complete_ends_on_a_truncated_receive_too)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        struct weft_request send = {IOV(test_alloc(route->typical), route->typical),
                                    .flags = WEFT_DELIVERY};
        each_timing (timing)
            require_status(
                carry(&pair, send, (struct weft_request){IOV(test_alloc(5), 5)}, timing).status,
                WEFT_ERR_TRUNCATED);
        pair_close(&pair);
    }
}

TEST(routes, discard_drops_the_bytes_and_frees_the_sender)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        struct weft_request send = {IOV(test_alloc(route->typical), route->typical)};
        each_timing (timing) {
            struct weft_completion got =
                carry(&pair, send, (struct weft_request){.flags = WEFT_DISCARD}, timing);
            require_ok(got.status);
            require_eq(got.full_length, route->typical);
        }
        exchange(&pair, route->typical);
        pair_close(&pair);
    }
}

TEST(routes, a_claimed_message_is_kept_for_its_claimant)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        void *first = test_alloc(length), *second = test_alloc(length);
        start_send(pair.a, pair.to_b, pattern_alloc(length, 1), length, 7, WEFT_TAGGED);
        start_send(pair.a, pair.to_b, pattern_alloc(length, 2), length, 7, WEFT_TAGGED);
        await_arrival(pair.b, 7);

        struct weft_completion found;
        struct weft_message *message;
        require_ok(
            weft_peek(pair.b->ep, pair.to_a, 7, 0, WEFT_TAGGED, &found, sizeof(found), &message));
        require_eq(found.full_length, length);
        await_ok(pair.b, start_recv(pair.b, pair.to_a, second, length, 7, WEFT_TAGGED));
        await_ok(pair.b, start(pair.b, (struct weft_request){.kind = WEFT_RECV,
                                                             .flags = WEFT_TAGGED,
                                                             .peer = pair.to_a,
                                                             .message = message,
                                                             IOV(first, length)}));
        require_pattern(first, length, 1);
        require_pattern(second, length, 2);
        pair_close(&pair);
    }
}

TEST(routes, many_messages_cross_in_both_directions)
{
    enum {
        EACH_WAY = 12
    };
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        struct node *nodes[] = {pair.a, pair.b};
        const weft_peer_t peers[] = {pair.to_b, pair.to_a};
        const size_t length = route->typical / 4;
        void *targets[2 * EACH_WAY];
        for (size_t i = 0; i < COUNT(targets); i++)
            start_send(nodes[i % 2], peers[i % 2], pattern_alloc(length, i), length, 0, 0);
        for (size_t i = 0; i < COUNT(targets); i++) {
            targets[i] = test_alloc(length);
            start_recv(nodes[!(i % 2)], peers[!(i % 2)], targets[i], length, 0, 0);
        }
        for (size_t i = 0; i < 2 * COUNT(targets); i++)
            require_ok(await_next(nodes[i % 2]).status);
        for (size_t i = 0; i < COUNT(targets); i++)
            require_pattern(targets[i], length, i);
        pair_close(&pair);
    }
}

TEST(routes, an_endpoint_can_send_to_itself)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        weft_peer_t self = node_connect(pair.a, pair.a);
        struct pair loop = {pair.a, pair.a, self, self};
        each_timing (timing) {
            check_message(&loop, route->typical, WEFT_TAGGED | WEFT_DATA, timing);
            check_message(&loop, route->typical, WEFT_DELIVERY, timing);
        }
        pair_close(&pair);
    }
}

TEST(routes, shared_buffers_work_wherever_memory_does)
{
    each_route (route, WEFT_SEND) {
        struct pair pair = pair_on(route, NULL, NULL);
        const size_t length = route->typical;
        for (uint64_t round = 0; round < 2; round++) {
            void *source, *target;
            require_ok(weft_buffer_alloc(pair.a->context, length, &source));
            require_ok(weft_buffer_alloc(pair.b->context, length, &target));
            require((uintptr_t)source % 4096 == 0 && all_zero(source, length));
            pattern_fill(source, length, round);
            require_ok(carry(&pair, (struct weft_request){IOV(source, length)},
                             (struct weft_request){IOV(target, length)}, EXPECTED)
                           .status);
            require_pattern(target, length, round);
            require_ok(weft_buffer_free(pair.a->context, source));
            require_ok(weft_buffer_free(pair.b->context, target));
        }
        pair_close(&pair);
    }
}
