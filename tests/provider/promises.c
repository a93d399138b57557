/* What the return of an inject and each level of completion promise, with one side away. */
#include "site.h"

SUITE(promises);

enum inject {
    MESSAGE,
    QUIET_MESSAGE,
    WRITE,
    ATOMIC
};

static ssize_t inject(enum inject kind, struct exposed far, uint64_t value)
{
    struct fi_msg message = {&(struct iovec){&value, sizeof value}, NULL, 1, a->peer, a};

    switch (kind) {
    case MESSAGE:
        return fi_inject(a->ep, &value, sizeof value, a->peer);
    case QUIET_MESSAGE:
        return fi_sendmsg(a->ep, &message, FI_INJECT);
    case WRITE:
        return fi_inject_write(a->ep, &value, sizeof value, a->peer, far.address, far.key);
    default:
        return fi_inject_atomic(a->ep, &value, 1, a->peer, far.address, far.key, FI_UINT64, FI_MAX);
    }
}

static void require_arrival(enum inject kind, struct exposed far, uint64_t first, uint64_t last)
{
    a->away = true;
    b->away = false;
    for (uint64_t value = first; kind < WRITE && value <= last; value++) {
        posted(fi_recv(b->ep, far.bytes, sizeof value, NULL, FI_ADDR_UNSPEC, b));
        expect_entry(b, b);
        require_eq(*(uint64_t *)far.bytes, value);
    }
    progress_until(*(uint64_t *)far.bytes == last);
    a->away = false;
}

SITES_TEST(promises, an_inject_that_returned_needs_no_further_call)
{
    for (int round = 0; round < 2 * (ATOMIC + 1); round++) {
        enum inject kind = round / 2;

        FOR_EACH_HARDWARE
        {
            sites_open((struct plan){.counters = round % 2, .bind_flags = FI_SELECTIVE_COMPLETION},
                       (struct plan){0});
            struct exposed far = expose(b, sizeof(uint64_t));
            posted(inject(kind, far, 1));
            require_arrival(kind, far, 1, 1);

            uint64_t last = 1;
            ssize_t result = 0;
            b->away = true;
            while (last < 20000 && !(result = inject(kind, far, last + 1)))
                last++;
            require(!result || result == -FI_EAGAIN);
            require_arrival(kind, far, 2, last);
        }
    }
}

static void send_at(uint64_t level, size_t length)
{
    struct fi_msg message = {&(struct iovec){test_alloc(length), length}, NULL, 1, a->peer, a};

    posted(fi_sendmsg(a->ep, &message, level));
}

SITES_TEST(promises, delivery_waits_for_the_peer_and_only_a_match_for_its_receive)
{
    FOR_EACH_HARDWARE
    {
        sites_open((struct plan){0}, (struct plan){0});
        pass_message(a, b, 1);
        for (size_t length = 16; length <= 64 * KIB; length *= 64) {
            b->away = true;
            send_at(FI_DELIVERY_COMPLETE, length);
            require_quiet(a);
            b->away = false;
            expect_entry(a, a);

            send_at(FI_MATCH_COMPLETE, length);
            for (int i = 0; i < 2; i++) {
                require_quiet(a);
                posted(fi_recv(b->ep, test_alloc(length), length, NULL, FI_ADDR_UNSPEC, b));
                expect_entry(b, b);
            }
            expect_entry(a, a);
        }
    }
}

SITES_TEST(promises, a_transmitted_message_outlives_its_sender)
{
    FOR_EACH_HARDWARE
    {
        sites_open((struct plan){0}, (struct plan){0});
        for (int i = 0; i < 20; i++) {
            send_at(FI_TRANSMIT_COMPLETE, 4 * KIB);
            expect_entry(a, a);
        }
        site_close(a);
        for (int i = 0; i < 20; i++) {
            posted(fi_recv(b->ep, test_alloc(4 * KIB), 4 * KIB, NULL, FI_ADDR_UNSPEC, b));
            expect_entry(b, b);
        }
    }
}

SITES_TEST(promises, a_batch_leaves_with_its_last_message)
{
    FOR_EACH_HARDWARE
    {
        sites_open((struct plan){0}, (struct plan){0});
        pass_message(a, b, 1);
        a->away = true;
        for (int i = 0; i < 4; i++)
            send_at(i < 3 ? FI_MORE : 0, 8);
        for (int i = 0; i < 4; i++) {
            posted(fi_recv(b->ep, test_alloc(8), 8, NULL, FI_ADDR_UNSPEC, b));
            expect_entry(b, b);
        }
    }
}

static ssize_t raise_flag(struct exposed flag)
{
    struct fi_rma_iov range = {flag.address, 1, flag.key};
    struct fi_msg_rma message = {&(struct iovec){"!", 1}, NULL, 1, a->peer, &range, 1, flag.bytes};

    return fi_writemsg(a->ep, &message, FI_FENCE);
}

SITES_TEST(promises, a_fence_waits_for_earlier_writes_and_messages)
{
    const size_t length = 4 * MIB;
    void *out = pattern_alloc(length, 1);

    FOR_EACH_HARDWARE
    {
        sites_open((struct plan){.caps = FI_FENCE}, (struct plan){0});
        struct exposed far = expose(b, length), flag = expose(b, 1), next_flag = expose(b, 1);
        posted(fi_write(a->ep, out, length, NULL, a->peer, far.address, far.key, out));
        posted(raise_flag(flag));
        progress_until(*(char *)flag.bytes);
        require_pattern(far.bytes, length, 1);
        expect_entry(a, out);
        expect_entry(a, flag.bytes);

        void *in = test_alloc(length);
        posted(fi_inject(a->ep, NULL, 0, a->peer));
        posted(fi_tsend(a->ep, out, length, NULL, a->peer, 0, out));
        require_quiet(a);
        require_code(raise_flag(next_flag), -FI_EAGAIN);
        posted(fi_trecv(b->ep, in, length, NULL, FI_ADDR_UNSPEC, 0, 0, in));
        posted(raise_flag(next_flag));
        require_pattern(in, length, 1);
        expect_entry(a, out);
        expect_entry(a, next_flag.bytes);

        require_code(fi_sendmsg(b->ep, &(struct fi_msg){.addr = b->peer}, FI_FENCE), -FI_EBADFLAGS);
    }
}
