/* FI_PROGRESS_AUTO: things happen while nobody calls. */
#include "site.h"
#include <unistd.h>

SUITE(automatic);

#define LONG (4 * MIB)

static const struct plan automatic = {.automatic = true, .wait = FI_WAIT_FD, .counters = true};

/* Sleeps on the descriptor for as long as fi_trywait() allows it. */
static void sleep_until_news(struct site *site, struct fid *fid)
{
    struct pollfd poller = {.events = POLLIN};
    int result;

    require_done(fi_control(fid, FI_GETWAIT, &poller.fd));
    while ((result = fi_trywait(site->fabric, &fid, 1)) == 0)
        require_eq(poll(&poller, 1, PATIENCE_MS), 1);
    require_code(result, -FI_EAGAIN);
}

SITES_TEST(automatic, a_target_that_never_calls_is_written_and_read)
{
    FOR_EACH_HARDWARE
    {
        struct plan target = {.automatic = true, .caps = FI_RMA_EVENT};
        sites_open((struct plan){.transmit_flags = FI_DELIVERY_COMPLETE}, target);
        require_eq(b->info->domain_attr->data_progress, FI_PROGRESS_AUTO);
        b->away = true;
        struct exposed far = expose(b, LONG);
        write_and_read_back(a, far, 8);
        write_and_read_back(a, far, LONG);
        require(fi_cntr_read(b->written_by_peers) == 2 && fi_cntr_read(b->read_by_peers) == 2);
    }
}

SITES_TEST(automatic, a_sender_that_is_away_finds_its_entry_and_its_count)
{
    FOR_EACH_HARDWARE
    {
        void *out = pattern_alloc(LONG, 3), *in = test_alloc(LONG);
        sites_open(automatic, (struct plan){0});
        a->away = true;
        require_done(fi_sendmsg(a->ep,
                                &(struct fi_msg){&(struct iovec){out, LONG}, NULL, 1, a->peer, out},
                                FI_MATCH_COMPLETE));
        posted(fi_recv(b->ep, in, LONG, NULL, FI_ADDR_UNSPEC, in));
        expect_entry(b, in);
        require_pattern(in, LONG, 3);
        expect_entry(a, out);
        require_eq(fi_cntr_read(a->sent), 1);
    }
}

SITES_TEST(automatic, wait_descriptors_announce_what_the_thread_has_completed)
{
    struct fi_cq_tagged_entry entry;

    FOR_EACH_HARDWARE
    {
        void *out = pattern_alloc(LONG, 4), *in = test_alloc(LONG);
        sites_open(automatic, automatic);
        for (uint64_t round = 1; round <= 4; round++) {
            require_done(fi_recv(b->ep, in, LONG, NULL, FI_ADDR_UNSPEC, in));
            require_done(fi_send(a->ep, out, LONG, NULL, a->peer, out));
            if (round % 2)
                usleep(30000); /* so that the thread is ahead of the sleeper, or not */
            while (fi_cntr_read(a->sent) < round)
                sleep_until_news(a, &a->sent->fid);
            while (fi_cq_read(b->cq, &entry, 1) != 1)
                sleep_until_news(b, &b->cq->fid);
            require(entry.op_context == in);
        }
        require_pattern(in, LONG, 4);
    }
}
