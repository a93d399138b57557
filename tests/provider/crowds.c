/* Many endpoints on one queue, and threads with objects of their own. */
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

#define THREADS 3
#define ROUNDS 200

struct worker {
    pthread_t thread;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct fid_cntr *common; /* may be NULL */
};

static void talk_to_self(const struct worker *worker, uint64_t word)
{
    struct fi_cq_entry entry;
    uint8_t name[64];
    fi_addr_t self;
    uint64_t got;

    require_done(fi_getname(&worker->ep->fid, name, &(size_t){sizeof name}));
    require_eq(fi_av_insert(a->av, name, 1, &self, 0, NULL), 1);
    require_done(fi_recv(worker->ep, &got, sizeof got, NULL, FI_ADDR_UNSPEC, NULL));
    require_done(fi_send(worker->ep, &word, sizeof word, NULL, self, NULL));
    for (int i = 0; i < 2; i++)
        require_eq(fi_cq_sread(worker->cq, &entry, 1, NULL, PATIENCE_MS), 1);
    require_eq(got, word);
}

/* Each new endpoint ties the thread's queue to the common counter while the others are at work. */
static void *work(void *arg)
{
    struct worker *worker = arg;
    struct fi_cq_attr attr = {.wait_obj = FI_WAIT_UNSPEC};

    for (uint64_t round = 0; round < ROUNDS; round += 20) {
        require_done(fi_cq_open(a->domain, &attr, &worker->cq, NULL));
        require_done(fi_endpoint(a->domain, a->info, &worker->ep, NULL));
        require_done(fi_ep_bind(worker->ep, &a->av->fid, 0));
        require_done(fi_ep_bind(worker->ep, &worker->cq->fid, FI_TRANSMIT | FI_RECV));
        if (worker->common)
            require_done(fi_ep_bind(worker->ep, &worker->common->fid, FI_RECV));
        require_done(fi_enable(worker->ep));
        for (uint64_t i = 0; i < 20; i++)
            talk_to_self(worker, round + i);
        require_done(fi_close(&worker->ep->fid));
        require_done(fi_close(&worker->cq->fid));
    }
    return NULL;
}

SITES_TEST(crowds, threads_open_bind_and_close_while_others_work)
{
    struct worker workers[2 * THREADS] = {0};

    a = site_open(
        (struct plan){.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC, .counters = true});
    for (size_t i = 0; i < COUNT(workers); i++) {
        workers[i].common = i % 2 ? a->received : NULL;
        require_done(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    require_done(fi_cntr_wait(a->received, (uint64_t)THREADS * ROUNDS, PATIENCE_MS));
    for (size_t i = 0; i < COUNT(workers); i++)
        require_done(pthread_join(workers[i].thread, NULL));
    require_eq(fi_cntr_read(a->received), (uint64_t)THREADS * ROUNDS);
}
