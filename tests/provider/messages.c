/* Sends and receives. */
#include "site.h"

SUITE(messages);

static void open_plain(void)
{
    sites_open((struct plan){0}, (struct plan){0});
}

SITES_TEST(messages, every_size_arrives_on_each_hardware)
{
    const char *settings[] = {"weft.hardware=hw_shm", "weft.hardware=hw_tcp"};

    for (size_t i = 0; i < COUNT(settings); i++) {
        configure(settings[i]);
        open_plain();
        for (size_t length = 0; length < 4 * MIB; length = 5 * length + 1)
            pass_message(a, b, length);
    }
}

SITES_TEST(messages, vectors_gather_and_scatter)
{
    char in[] = "........";
    struct iovec from[] = {{"ab", 2}, {"", 0}, {"cde", 3}}, to[] = {{in + 5, 3}, {in, 4}};

    open_plain();
    posted(fi_recvv(b->ep, to, NULL, COUNT(to), FI_ADDR_UNSPEC, to));
    posted(fi_sendv(a->ep, from, NULL, COUNT(from), a->peer, from));
    struct entry got = expect_entry(b, to);
    require(got.fi.flags == (FI_MSG | FI_RECV) && got.fi.len == 5);
    require_text(in, "de...abc");
    require_eq(expect_entry(a, from).fi.flags, FI_MSG | FI_SEND);

    posted(fi_trecvv(b->ep, to, NULL, COUNT(to), FI_ADDR_UNSPEC, 0xf0, 0x0f, to));
    posted(fi_tsendv(a->ep, from + 2, NULL, 1, a->peer, 0xf3, from));
    require_eq(expect_entry(b, to).fi.tag, 0xf3);
    require_text(in, "de...cde");
}

SITES_TEST(messages, an_inject_frees_its_buffer_and_has_no_entry)
{
    size_t limit = WEFT_MAX_INJECT;
    void *out = pattern_alloc(limit + 1, 1), *in = test_alloc(limit);

    open_plain();
    require_eq(a->info->tx_attr->inject_size, limit);
    require_code(fi_inject(a->ep, out, limit + 1, a->peer), -FI_EMSGSIZE);
    posted(fi_injectdata(a->ep, out, limit, UINT64_MAX, a->peer));
    require_code(fi_inject(a->ep, out, limit + 1, a->peer), -FI_EMSGSIZE);
    memset(out, 0, limit);
    posted(fi_recv(b->ep, in, limit, NULL, FI_ADDR_UNSPEC, in));
    require_eq(expect_entry(b, in).fi.data, UINT64_MAX);
    require_pattern(in, limit, 1);
    require_quiet(a);
}

SITES_TEST(messages, the_source_is_named_once_it_is_inserted)
{
    char byte;

    sites_open((struct plan){0}, (struct plan){.caps = FI_SOURCE | FI_DIRECTED_RECV});
    struct site *c = site_open((struct plan){0});
    c->peer = site_insert(c, b);
    posted(fi_inject(c->ep, "1", 1, c->peer));
    posted(fi_recv(b->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    require_eq(expect_entry(b, NULL).source, FI_ADDR_NOTAVAIL);

    posted(fi_inject(c->ep, "2", 1, c->peer));
    posted(fi_recv(b->ep, &byte, 1, NULL, b->peer, NULL));
    require_quiet(b);
    fi_addr_t from_c = site_insert(b, c);
    posted(fi_inject(a->ep, "3", 1, a->peer));
    require_eq(expect_entry(b, NULL).source, b->peer);
    require_eq(byte, '3');
    posted(fi_recv(b->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    require_eq(expect_entry(b, NULL).source, from_c);
}

SITES_TEST(messages, without_directed_receives_the_source_is_ignored)
{
    open_plain();
    posted(fi_recv(b->ep, NULL, 0, NULL, 12345, b));
    posted(fi_inject(a->ep, NULL, 0, a->peer));
    expect_entry(b, b);
}

static void ask(uint64_t tag, uint64_t flags, struct fi_context *context, char *byte)
{
    struct iovec iov = {byte, 1};
    struct fi_msg_tagged message = {&iov, NULL, byte != NULL, FI_ADDR_UNSPEC, tag, 0, context};

    posted(fi_trecvmsg(b->ep, &message, flags));
}

SITES_TEST(messages, peek_claim_and_discard)
{
    struct fi_context first, second;
    char byte;

    open_plain();
    ask(5, FI_PEEK, &first, NULL);
    struct entry miss = {.fi = {.err_data = &byte, .err_data_size = 100}};
    byte = 'x';
    require_eq(fi_cq_readerr(b->cq, &miss.fi, 0), 1);
    require(miss.fi.err == FI_ENOMSG && miss.fi.op_context == &first);
    require(miss.fi.err_data_size == 0 && byte == 'x');
    for (const char *letter = "abcd"; *letter; letter++)
        posted(fi_tinjectdata(a->ep, letter, 1, *letter, a->peer, 5));
    pass_message(a, b, 0); /* so the others are there too */

    ask(5, FI_PEEK, &first, NULL);
    struct entry seen = expect_entry(b, &first);
    require(seen.fi.len == 1 && seen.fi.tag == 5 && seen.fi.data == 'a');
    ask(5, FI_PEEK | FI_CLAIM, &first, NULL);
    require_eq(expect_entry(b, &first).fi.data, 'a');
    ask(5, FI_PEEK | FI_DISCARD, &second, NULL);
    require_eq(expect_entry(b, &second).fi.data, 'b');
    ask(5, FI_PEEK | FI_CLAIM, &second, NULL);
    require_eq(expect_entry(b, &second).fi.data, 'c');
    ask(5, FI_CLAIM | FI_DISCARD, &second, NULL);
    expect_entry(b, &second);

    ask(5, 0, &second, &byte);
    expect_entry(b, &second);
    require_eq(byte, 'd');
    ask(5, FI_CLAIM, &first, &byte);
    expect_entry(b, &first);
    require_eq(byte, 'a');
    require_quiet(b);
}

SITES_TEST(messages, a_cancelled_receive_is_an_error_entry)
{
    char byte;

    open_plain();
    posted(fi_trecv(b->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, 1, 0, &byte));
    require_done(fi_cancel(&b->ep->fid, &byte));
    require_eq(expect_error(b, &byte, FI_ECANCELED).fi.flags, FI_TAGGED | FI_RECV);
    require_done(fi_cancel(&b->ep->fid, &byte));
    require_quiet(b);
}

SITES_TEST(messages, a_multi_receive_buffer_is_released_last)
{
    char buffer[10];
    size_t least = 3, size = sizeof least;

    sites_open((struct plan){0},
               (struct plan){.caps = FI_MULTI_RECV, .receive_flags = FI_MULTI_RECV});
    require_done(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, size));
    least = 0;
    require_done(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &size));
    require_eq(least, 3);
    posted(fi_recv(b->ep, buffer, sizeof buffer, NULL, FI_ADDR_UNSPEC, buffer));
    for (size_t at = 0; at < 8; at += 4) {
        posted(fi_inject(a->ep, &"abcdefgh"[at], 4, a -> peer));
        struct entry part = expect_entry(b, buffer);
        require(part.fi.flags == (FI_MSG | FI_RECV) && part.fi.len == 4);
        require(part.fi.buf == buffer + at);
    }
    require_eq(expect_entry(b, buffer).fi.flags, FI_MULTI_RECV);
    require(memcmp(buffer, "abcdefgh", 8) == 0);
}

SITES_TEST(messages, a_match_completes_only_after_the_receive)
{
    char byte;
    struct fi_msg message = {&(struct iovec){"x", 1}, NULL, 1, 0, &message};

    open_plain();
    message.addr = a->peer;
    posted(fi_sendmsg(a->ep, &message, FI_TRANSMIT_COMPLETE));
    expect_entry(a, &message);
    posted(fi_sendmsg(a->ep, &message, FI_MATCH_COMPLETE));
    posted(fi_recv(b->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    require_quiet(a);
    posted(fi_recv(b->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    expect_entry(a, &message);
    require_code(fi_sendmsg(a->ep, &message, FI_COMMIT_COMPLETE), -FI_EBADFLAGS);
}

SITES_TEST(messages, selective_completion_hides_only_successes)
{
    struct plan selective = {.bind_flags = FI_SELECTIVE_COMPLETION};
    char in[2];
    struct fi_msg message = {&(struct iovec){"xy", 2}, NULL, 1, 0, &message};

    sites_open(selective, selective);
    message.addr = a->peer;
    posted(fi_recv(b->ep, in, 2, NULL, FI_ADDR_UNSPEC, in));
    posted(fi_recv(b->ep, in, 1, NULL, FI_ADDR_UNSPEC, in + 1));
    posted(fi_send(a->ep, "ab", 2, NULL, a->peer, a));
    posted(fi_sendmsg(a->ep, &message, FI_COMPLETION));
    expect_entry(a, &message);
    expect_error(b, in + 1, FI_ETRUNC);
    require_quiet(a);

    uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    require_done(fi_control(&a->ep->fid, FI_SETOPSFLAG, &flags));
    posted(fi_send(a->ep, "ab", 2, NULL, a->peer, a));
    expect_entry(a, a);
}
