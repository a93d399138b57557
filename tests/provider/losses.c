/* What becomes of a peer that is lost or removed, and of the texts that tell of it. */
#include "site.h"
#include <stdlib.h>
#include <unistd.h>

SUITE(losses);

/* Not on TCP, where another process may take the port of an endpoint that has closed. */
static void acquaint(struct plan for_a)
{
    setenv("WEFT_SET", "weft.hardware=hw_shm", 1);
    sites_open(for_a, (struct plan){0});
    pass_message(a, b, 1);
    pass_message(b, a, 1);
}

static void await_event(struct site *site, struct fi_eq_err_entry *event)
{
    progress_until(fi_eq_readerr(site->eq, event, 0) > 0);
}

/* Only a new session finds the peer unreachable: the old one had shaken hands. */
static void require_new_session(void)
{
    require_done(fi_send(a->ep, "x", 1, NULL, a->peer, a));
    expect_error(a, a, FI_EHOSTUNREACH);
}

SITES_TEST(losses, a_send_after_a_failed_operation_starts_a_new_session)
{
    acquaint((struct plan){.caps = FI_DIRECTED_RECV});
    posted(fi_recv(a->ep, NULL, 0, NULL, a->peer, b));
    site_close(b);
    expect_error(a, b, FI_ECONNABORTED);
    require_new_session();
    require_new_session();
}

SITES_TEST(losses, a_send_after_a_refused_receive_starts_a_new_session)
{
    acquaint((struct plan){.caps = FI_DIRECTED_RECV});
    site_close(b);
    usleep(100000); /* the progress thread mostly finds the loss first */
    int result = (int)fi_recv(a->ep, NULL, 0, NULL, a->peer, b);
    if (result)
        require_code(result, -FI_ECONNABORTED);
    else
        expect_error(a, b, FI_ECONNABORTED);
    require_new_session();
}

SITES_TEST(losses, a_send_after_an_event_starts_a_new_session)
{
    acquaint((struct plan){.events = true});
    site_close(b);
    await_event(a, &(struct fi_eq_err_entry){0});
    require_new_session();
}

SITES_TEST(losses, a_loss_that_nobody_heard_of_fails_one_call_first)
{
    ssize_t result;

    acquaint((struct plan){0});
    site_close(b);
    progress_until((result = fi_inject(a->ep, "x", 1, a->peer)) && result != -FI_EAGAIN);
    require_code(result, -FI_ECONNABORTED);
    require_new_session();
}

SITES_TEST(losses, an_entry_can_be_reused_as_it_came_back)
{
    struct entry error = {0};
    struct fi_eq_err_entry event = {0};

    for (int round = 0; round < 2; round++) {
        sites_open((struct plan){.events = true}, (struct plan){0});
        pass_message(a, b, 1);
        for (int i = 0; i < 8; i++) {
            posted(fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1 << 4 * i, 0, NULL));
            posted(fi_tinject(b->ep, "abc", 3, b->peer, 1 << 4 * i));
            progress_until(fi_cq_readerr(a->cq, &error.fi, 0) == 1);
            require_text(error.fi.err_data, "post a larger one");
            require_eq(error.fi.err_data_size, 0);
        }
        site_close(b);
        await_event(a, &event);
        require_text(event.err_data, "peer");
        require_eq(event.err_data_size, 0);
        sites_close();
    }
}

SITES_TEST(losses, removing_a_live_peer_gives_back_its_descriptors)
{
    FOR_EACH_HARDWARE
    {
        sites_open((struct plan){0}, (struct plan){0});
        size_t before = descriptor_count();
        for (int round = 0; round < 3; round++) {
            pass_message(a, b, 1);
            require_done(fi_av_remove(a->av, &a->peer, 1, 0));
            progress_until(descriptor_count() <= before);
            a->peer = site_insert(a, b);
        }
    }
}

SITES_TEST(losses, a_close_that_loses_an_inject_says_so)
{
    const char *text = pattern_alloc(4 * KIB, 0);

    configure("weft.hardware=hw_tcp;peer.drain_timeout=50ms");
    sites_open((struct plan){.bind_flags = FI_SELECTIVE_COMPLETION}, (struct plan){0});
    posted(fi_inject(a->ep, NULL, 0, a->peer));
    /* With more to follow, these are accepted beyond what a peer that is away can take. */
    struct fi_msg message = {&(struct iovec){(void *)text, 4 * KIB}, NULL, 1, a->peer};
    for (int i = 0; i < 2000; i++)
        require_done(fi_sendmsg(a->ep, &message, FI_INJECT | FI_MORE));
    capture_errors();
    int result = fi_close(&a->ep->fid);
    require_text(captured_errors(), "weft: ");
    require_code(result, -FI_EIO);
    a->ep = NULL;
    site_close(a);
}
