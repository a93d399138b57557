/* Many endpoints on one queue. */
#include "site.h"
#include <dlfcn.h>

SUITE(crowds);

#define CROWD 40

static _Atomic uint64_t polls;

/* Stands between the provider and the library, to count. */
WEFT_API int weft_ep_progress(struct weft_ep *ep)
{
    static int (*_Atomic real)(struct weft_ep *);

    if (!real)
        real = (int (*)(struct weft_ep *))dlsym(RTLD_NEXT, "weft_ep_progress");
    polls++;
    return real(ep);
}

static uint64_t polls_of_one_read(struct site *site)
{
    struct fi_cq_tagged_entry entry;
    uint64_t before = polls;

    require_code(fi_cq_read(site->cq, &entry, 1), -FI_EAGAIN);
    return polls - before;
}

static void open_crowd(struct site **crowd, struct plan plan)
{
    sites_open((struct plan){0}, plan);
    plan.beside = b;
    for (size_t i = 0; i < CROWD; i++) {
        crowd[i] = site_open(plan);
        crowd[i]->peer = b->peer;
    }
}

SITES_TEST(crowds, idle_endpoints_are_not_polled_yet_work_at_once)
{
    struct site *crowd[CROWD];

    FOR_EACH_HARDWARE
    {
        open_crowd(crowd, (struct plan){.counters = true});
        for (size_t i = 0; i < CROWD; i++)
            require_done(fi_cancel(&crowd[i]->ep->fid, crowd));
        require_eq(polls_of_one_read(b), CROWD + 1);
        for (size_t i = 0; i < CROWD; i += 3) {
            progress_until(polls_of_one_read(b) <= 4);
            a->peer = site_insert(a, crowd[i]);
            pass_message(a, crowd[i], 200 * KIB);
            progress_until(polls_of_one_read(b) <= 4);
            pass_message(crowd[i + 1 < CROWD ? i + 1 : 1], a, 200 * KIB);
            require_eq(fi_cntr_read(crowd[i]->received), 1);
        }
    }
}

SITES_TEST(crowds, one_read_finds_what_came_for_an_idle_endpoint)
{
    struct site *crowd[CROWD];
    struct fi_cq_tagged_entry entry;

    configure("weft.hardware=hw_shm");
    open_crowd(crowd, (struct plan){0});
    for (size_t i = 0; i < CROWD; i++) {
        a->peer = site_insert(a, crowd[i]);
        pass_message(a, crowd[i], 1);
        posted(fi_recv(crowd[i]->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, crowd[i]));
    }
    for (size_t i = 0; i < CROWD; i++) {
        progress_until(polls_of_one_read(b) <= 4);
        require_done(fi_inject(a->ep, NULL, 0, site_insert(a, crowd[i])));
        require_eq(fi_cq_read(b->cq, &entry, 1), 1);
        require(entry.op_context == crowd[i]);
    }
}

SITES_TEST(crowds, a_removed_address_is_forgotten_by_each_endpoint_that_knew_it)
{
    struct site *crowd[CROWD];

    open_crowd(crowd, (struct plan){.caps = FI_DIRECTED_RECV});
    for (size_t i = 0; i < 3; i++)
        posted(fi_recv(crowd[i]->ep, NULL, 0, NULL, b->peer, b));
    site_close(crowd[1]);
    require_done(fi_av_remove(b->av, &b->peer, 1, 0));
    expect_error(b, b, FI_ECANCELED);
    expect_error(b, b, FI_ECANCELED);
    require_quiet(b);
    require_code(fi_inject(crowd[2]->ep, NULL, 0, b->peer), -FI_EINVAL);
}
