/* Queues, counters, errors and waiting. */
#include "site.h"
#include <unistd.h>

SUITE(completions);

SITES_TEST(completions, a_queue_outgrows_its_size_and_keeps_its_order)
{
    enum {
        MANY = 5000,
        CUT = 3333
    };
    uint32_t *in = test_alloc(MANY * sizeof *in);

    sites_open((struct plan){0}, (struct plan){0});
    pass_message(a, b, 1); /* so that the ring grows while it is wrapped */
    for (uint32_t i = 0; i < MANY; i++) {
        posted(fi_recv(b->ep, &in[i], i == CUT ? 2 : sizeof i, NULL, FI_ADDR_UNSPEC, &in[i]));
        posted(fi_inject(a->ep, &i, sizeof i, a->peer));
    }
    progress_until(in[MANY - 1]);
    for (uint32_t i = 0; i < MANY; i++) {
        expect_error(b, &in[i], i == CUT ? FI_ETRUNC : 0);
        require_eq(in[i], i);
    }
    require_quiet(b);
}

SITES_TEST(completions, each_format_has_its_own_stride)
{
    static const size_t sizes[] = {
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };

    for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
        void *words[16] = {0};
        size_t stride = sizes[format] / sizeof *words;
        sites_open((struct plan){0}, (struct plan){.format = format, .counters = true});
        for (int i = 0; i < 2; i++) {
            posted(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &words[i]));
            posted(fi_injectdata(a->ep, NULL, 0, 1, a->peer));
        }
        progress_until(fi_cntr_read(b->received) == 2);
        require_eq(fi_cq_read(b->cq, words, 2), 2);
        require(words[0] == &words[0] && words[stride] == &words[1]);
        require(all_zero(&words[2 * stride], sizeof words - 2 * sizes[format]));
    }
}

SITES_TEST(completions, an_error_has_its_facts_and_its_whole_text)
{
    char in[3], start[12];
    struct entry error = {.fi = {.err_data = start, .err_data_size = sizeof start}, 99};

    sites_open((struct plan){0}, (struct plan){.caps = FI_SOURCE});
    posted(fi_trecv(b->ep, in, sizeof in, NULL, FI_ADDR_UNSPEC, 4, 0, in));
    posted(fi_tinjectdata(a->ep, "abcdefghij", 10, 42, a->peer, 4));
    progress_until(fi_cq_read(b->cq, NULL, 0) == -FI_EAVAIL);
    require_eq(fi_cq_readerr(b->cq, &error.fi, 0), 1);
    require(error.fi.err == FI_ETRUNC && error.fi.len == 3 && error.fi.olen == 7);
    require(error.fi.tag == 4 && error.fi.data == 42);
    require_eq(error.error_source, fi_version() >= FI_VERSION(1, 20) ? b->peer : 99);

    require(error.fi.err_data == start && strlen(start) == sizeof start - 1);
    const char *text = fi_cq_strerror(b->cq, error.fi.prov_errno, start, NULL, 0);
    require_text(text, start);
    require_text(text, "10");
    require(strlen(text) > 2 * sizeof start);
    require_text(fi_cq_strerror(b->cq, error.fi.prov_errno, NULL, NULL, 0), "truncated");
    require_code(fi_cq_readerr(b->cq, &error.fi, 0), -FI_EAGAIN);
}

SITES_TEST(completions, counters_count_quiet_operations_too)
{
    struct plan plan = {
        .counters = true,
        .bind_flags = FI_SELECTIVE_COMPLETION,
        .wait = FI_WAIT_UNSPEC,
    };
    uint64_t word = 1, previous;

    sites_open(plan, plan);
    struct exposed far = expose(b, sizeof word);
    posted(fi_inject(a->ep, "x", 1, a->peer));
    posted(fi_tsend(a->ep, "x", 1, NULL, a->peer, 0, NULL));
    posted(fi_recv(b->ep, &previous, 1, NULL, FI_ADDR_UNSPEC, NULL));
    progress_until(fi_cntr_read(a->sent) == 2 && fi_cntr_read(b->received) == 1);
    posted(fi_inject_write(a->ep, &word, sizeof word, a->peer, far.address, far.key));
    posted(fi_inject_atomic(a->ep, &word, 1, a->peer, far.address, far.key, FI_UINT64, FI_BOR));
    posted(fi_fetch_atomic(a->ep, &word, 1, NULL, &previous, NULL, a->peer, far.address, far.key,
                           FI_UINT64, FI_BOR, NULL));
    progress_until(fi_cntr_read(a->written) == 2 && fi_cntr_read(a->read) == 1);
    require_quiet(a);

    require_done(fi_cntr_wait(a->sent, 2, -1));
    require_code(fi_cntr_wait(a->sent, 3, 20), -FI_ETIMEDOUT);
    posted(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
    require_code(fi_cntr_wait(b->received, 2, PATIENCE_MS), -FI_EAVAIL);
    require(fi_cntr_readerr(b->received) == 1 && fi_cntr_read(b->received) == 1);
    require_done(fi_cntr_set(a->sent, 10));
    require_done(fi_cntr_add(a->sent, 5));
    require_eq(fi_cntr_read(a->sent), 15);
}

SITES_TEST(completions, a_lost_peer_is_an_event_and_fails_only_its_own_operations)
{
    struct fi_eq_err_entry event = {0};
    uint32_t type;
    char byte;

    sites_open((struct plan){.caps = FI_DIRECTED_RECV, .events = true}, (struct plan){0});
    pass_message(a, b, 1);
    pass_message(b, a, 1);
    posted(fi_recv(a->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    posted(fi_recv(a->ep, &byte, 1, NULL, a->peer, &byte));
    site_close(b);
    expect_error(a, &byte, FI_ECONNABORTED);
    progress_until(fi_eq_read(a->eq, &type, NULL, 0, 0) == -FI_EAVAIL);
    require_eq(fi_eq_readerr(a->eq, &event, 0), sizeof event);
    require(event.err == FI_ECONNABORTED && event.fid == &a->ep->fid && event.data == a->peer);
    require_text(fi_eq_strerror(a->eq, event.prov_errno, event.err_data, NULL, 0), "peer");
    require_quiet(a);
}

static bool readable(struct fid *fid, int timeout_ms)
{
    struct pollfd poller = {.events = POLLIN};

    require_done(fi_control(fid, FI_GETWAIT, &poller.fd));
    return poll(&poller, 1, timeout_ms) == 1;
}

SITES_TEST(completions, an_event_queue_returns_what_was_written)
{
    uint32_t type;
    char got[4];

    a = site_open((struct plan){.events = true});
    struct fid *eq = &a->eq->fid;
    require_code(fi_eq_sread(a->eq, &type, got, sizeof got, 10, 0), -FI_EAGAIN);
    require_done(fi_trywait(a->fabric, &eq, 1));
    require_eq(fi_eq_write(a->eq, FI_NOTIFY, "abc", 4, 0), 4);
    require(readable(eq, 0));
    require_code(fi_eq_read(a->eq, &type, got, 3, 0), -FI_ETOOSMALL);
    require_eq(fi_eq_read(a->eq, &type, got, sizeof got, FI_PEEK), 4);
    require_eq(fi_eq_sread(a->eq, &type, got, sizeof got, -1, 0), 4);
    require(type == FI_NOTIFY && strcmp(got, "abc") == 0 && !readable(eq, 0));
}

SITES_TEST(completions, a_wait_descriptor_announces_a_message)
{
    FOR_EACH_HARDWARE
    {
        sites_open((struct plan){0}, (struct plan){.wait = FI_WAIT_FD});
        pass_message(a, b, 1);
        struct fid *cq = &b->cq->fid;
        posted(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, b));
        progress_until(fi_trywait(b->fabric, &cq, 1) == 0 && !readable(cq, 50));
        posted(fi_inject(a->ep, NULL, 0, a->peer));
        require(readable(cq, PATIENCE_MS));
        progress_until(fi_trywait(b->fabric, &cq, 1) == -FI_EAGAIN);
        expect_entry(b, b);
    }
}

static void *signal_soon(void *cq)
{
    usleep(30000);
    require_done(fi_cq_signal(cq));
    return NULL;
}

SITES_TEST(completions, a_blocking_read_ends_on_time_or_on_a_signal)
{
    struct fi_cq_tagged_entry entry;
    pthread_t thread;

    a = site_open((struct plan){.wait = FI_WAIT_UNSPEC});
    uint64_t start = now_ms();
    require_code(fi_cq_sread(a->cq, &entry, 1, NULL, 40), -FI_EAGAIN);
    require(now_ms() - start >= 40);
    require_done(pthread_create(&thread, NULL, signal_soon, a->cq));
    require_code(fi_cq_sread(a->cq, &entry, 1, NULL, -1), -FI_EAGAIN);
    require_done(pthread_join(thread, NULL));
}

#define THREADS 3
#define ROUNDS 300

struct player {
    struct site *site;
    uint64_t tag;
    _Atomic uint64_t completed;
    pthread_t thread;
};

/* Any thread may reap any player's entry, so none sleeps for long. */
static void await_completions(struct player *player, uint64_t count)
{
    struct fi_cq_tagged_entry entry;

    while (player->completed < count) {
        ssize_t result = fi_cq_sread(player->site->cq, &entry, 1, NULL, 1);
        if (result == 1)
            ((struct player *)entry.op_context)->completed++;
        else
            require_code(result, -FI_EAGAIN);
    }
}

static void *play(void *arg)
{
    struct player *player = arg;
    struct site *site = player->site;

    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t out = round * THREADS + player->tag, in;
        require_done(
            fi_trecv(site->ep, &in, sizeof in, NULL, FI_ADDR_UNSPEC, player->tag, 0, player));
        require_done(fi_tsend(site->ep, &out, sizeof out, NULL, site->peer, player->tag, player));
        await_completions(player, 2 * (round + 1));
        require_eq(in, out);
    }
    return NULL;
}

SITES_TEST(completions, threads_share_an_endpoint_and_a_queue)
{
    struct plan plan = {.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC};
    struct player players[2 * THREADS] = {0};

    sites_open(plan, plan);
    require_eq(a->info->domain_attr->threading, FI_THREAD_SAFE);
    for (size_t i = 0; i < COUNT(players); i++) {
        players[i].site = i % 2 ? a : b;
        players[i].tag = i / 2;
        require_done(pthread_create(&players[i].thread, NULL, play, &players[i]));
    }
    for (size_t i = 0; i < COUNT(players); i++)
        require_done(pthread_join(players[i].thread, NULL));
}

static void *await_receives(void *count)
{
    require_done(fi_cntr_wait(a->received, (uintptr_t)count, PATIENCE_MS));
    return NULL;
}

SITES_TEST(completions, sleepers_hear_of_what_another_thread_completes)
{
    pthread_t threads[THREADS];

    a = site_open(
        (struct plan){.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC, .counters = true});
    a->peer = site_insert(a, a);
    for (uintptr_t i = 0; i < THREADS; i++)
        require_done(pthread_create(&threads[i], NULL, await_receives, (void *)(i + 1)));
    uint64_t start = now_ms();
    for (size_t i = 0; i < THREADS; i++) {
        usleep(20000);
        require_done(fi_recv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
        posted(fi_inject(a->ep, NULL, 0, a->peer));
        require_done(pthread_join(threads[i], NULL));
    }
    require(now_ms() - start < PATIENCE_MS / 2, "only the time limit woke them");
}
