/* Threads doing at once all that weft.h lets them. It checks its data in any build; under
 * ThreadSanitizer it also finds races. It needs nothing but the library and its modules. */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

#define WORKERS 4 /* worker N talks to worker N ^ 1 */
#define ROUNDS 24
#define LONGEST 300000
#define PATIENCE_S 120

struct layout {
    const char *name;
    unsigned contexts, endpoints;
    bool wander; /* workers stay away for a while, and the progress thread stands in */
};

struct site {
    struct weft_context *context;
    struct weft_region *region;
    uint64_t visits; /* every endpoint of the context adds to it for its peers */
};

struct worker {
    unsigned index;
    bool wanders;
    struct site *site;
    const struct site *far_site;
    struct weft_ep *ep;
    weft_peer_t peer;
    uint8_t out[LONGEST], in[LONGEST], window[LONGEST];
};

static atomic_uint working;
static _Thread_local bool is_application;

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", weft_last_error());
}

static void on_completion(void *arg, const struct weft_completion *done)
{
    if (!is_application)
        errx(1, "the sink ran on a thread of the library");
    if (done->kind == WEFT_EVENT && !working)
        return; /* the other endpoint closed first */
    if (done->status != WEFT_OK)
        errx(1, "%s", done->error);
    *(atomic_bool *)done->context = true;
}

/* On a shared endpoint another thread may take the completion, so the wait is short. */
static void await(struct worker *worker, const atomic_bool *done)
{
    static atomic_uint turns;

    while (!*done) {
        if (worker->wanders && turns++ % 7 == 0)
            usleep(900 + turns % 400);
        check(weft_ep_wait(worker->ep, 1));
    }
}

static void post_and_await(struct worker *worker, struct weft_request request, void *buffer,
                           size_t length)
{
    struct iovec iov = {buffer, length};
    atomic_bool done = false;
    int status;

    request.size = sizeof(request);
    request.peer = worker->peer;
    request.context = &done;
    request.iov = &iov;
    request.iov_count = 1;
    request.remote_count = request.remote != NULL;
    while ((status = weft_post(worker->ep, &request)) == WEFT_ERR_AGAIN)
        check(weft_ep_wait(worker->ep, 1));
    check(status);
    await(worker, &done);
}

static void exchange(struct worker *worker, void *out, void *in, size_t length)
{
    struct weft_request send = {.kind = WEFT_SEND, .flags = WEFT_TAGGED, .tag = worker->index ^ 1};
    atomic_bool received = false;

    check(weft_recv(worker->ep, worker->peer, in, length, worker->index, 0, WEFT_TAGGED,
                    (void *)&received));
    post_and_await(worker, send, out, length);
    await(worker, &received);
}

static void expect_bytes(const uint8_t *bytes, size_t length, unsigned value, const char *what)
{
    if (bytes[0] != value || memcmp(bytes, bytes + 1, length - 1) != 0)
        errx(1, "%s of %zu bytes has the wrong data", what, length);
}

/* Writes to a region that the partner opens for this round only, and reads it back. */
static void write_and_read(struct worker *worker, size_t length)
{
    struct weft_remote mine = {(uintptr_t)worker->window, length}, theirs;
    struct weft_request write = {.kind = WEFT_WRITE, .flags = WEFT_DELIVERY, .remote = &theirs};
    struct weft_request read = {.kind = WEFT_READ, .remote = &theirs};
    struct weft_region *region;
    int status;

    check(weft_region_open(worker->site->context, worker->window, length,
                           WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &region));
    mine.key = weft_region_key(region);
    exchange(worker, &mine, &theirs, sizeof(mine));
    post_and_await(worker, write, worker->out, length);
    post_and_await(worker, read, worker->in, length);
    expect_bytes(worker->in, length, worker->out[0], "a write read back");

    exchange(worker, &mine, &theirs, sizeof(mine)); /* both are done with the regions */
    while ((status = weft_region_close(region)) == WEFT_ERR_AGAIN)
        check(weft_ep_wait(worker->ep, 1));
    check(status);
}

static void visit(struct worker *worker)
{
    uint64_t one = 1, before;
    struct weft_remote visits = {(uintptr_t)&worker->far_site->visits, sizeof(one),
                                 weft_region_key(worker->far_site->region)};
    struct weft_request add = {.kind = WEFT_ATOMIC,
                               .remote = &visits,
                               .datatype = WEFT_UINT64,
                               .atomic_op = WEFT_ATOMIC_SUM,
                               .result = &before};

    post_and_await(worker, add, &one, sizeof(one));
}

static void *work(void *arg)
{
    static const size_t lengths[] = {8, 3000, 40000, LONGEST};
    struct worker *worker = arg;

    is_application = true;
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t length = lengths[round % 4];

        memset(worker->out, (int)(round * WORKERS + worker->index), length);
        exchange(worker, worker->out, worker->in, length);
        expect_bytes(worker->in, length, round * WORKERS + (worker->index ^ 1), "a message");
        write_and_read(worker, length);
        visit(worker);
    }
    for (working--; working;)
        check(weft_ep_wait(worker->ep, 1));
    return NULL;
}

/* The calls that any thread may make, on the worker's context and endpoint. */
static void meddle(const struct worker *worker, const char *const *settings)
{
    struct weft_context_attr attr = {.size = sizeof(attr), .settings = settings};
    struct weft_ep_attr ep_attr = {
        .size = sizeof(ep_attr), .sink = on_completion, .flags = WEFT_EP_PROGRESS_THREAD};
    struct weft_context *context = worker->site->context;
    struct weft_region *region;
    struct weft_ep *ep;
    void *buffer;

    weft_ep_wake(worker->ep);
    check(weft_context_reconfigure(context, &attr));
    check(weft_buffer_alloc(context, LONGEST, &buffer));
    check(weft_region_open(context, buffer, LONGEST, WEFT_REMOTE_READABLE, &region));
    check(weft_ep_open(context, &ep_attr, &ep));
    check(weft_ep_close(ep));
    check(weft_region_close(region));
    check(weft_buffer_free(context, buffer));
}

static void open_site(struct site *site, const char *const *settings)
{
    struct weft_context_attr attr = {.size = sizeof(attr), .settings = settings};

    check(weft_context_open(&attr, &site->context));
    check(weft_region_open(site->context, &site->visits, sizeof(site->visits),
                           WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &site->region));
}

static void connect_workers(struct worker *workers, struct site *sites, const struct layout *layout)
{
    struct weft_ep_attr attr = {.size = sizeof(attr),
                                .sink = on_completion,
                                .flags = layout->endpoints < WORKERS ? WEFT_EP_SHARED : 0};
    struct weft_address address;

    attr.flags |= layout->wander ? WEFT_EP_PROGRESS_THREAD : 0;
    for (unsigned i = 0; i < WORKERS; i++) {
        workers[i].index = i;
        workers[i].wanders = layout->wander;
        workers[i].site = &sites[i % layout->contexts];
        workers[i].far_site = &sites[(i ^ 1) % layout->contexts];
        if (i < layout->endpoints)
            check(weft_ep_open(workers[i].site->context, &attr, &workers[i].ep));
        else
            workers[i].ep = workers[i % layout->endpoints].ep;
    }
    for (unsigned i = 0; i < WORKERS; i++) {
        weft_ep_address(workers[i ^ 1].ep, &address);
        check(weft_peer_insert(workers[i].ep, &address, NULL, &workers[i].peer));
    }
}

static void run(const char *hardware, const struct layout *layout)
{
    static struct worker workers[WORKERS];
    const char *const settings[][3] = {{hardware}, {hardware, "route.longread.enabled=false"}};
    struct site sites[2] = {0};
    pthread_t threads[WORKERS];

    printf("%s: %s\n", hardware, layout->name);
    fflush(stdout);
    alarm(PATIENCE_S);
    for (unsigned i = 0; i < layout->contexts; i++)
        open_site(&sites[i], settings[0]);
    connect_workers(workers, sites, layout);

    working = WORKERS;
    for (unsigned i = 0; i < WORKERS; i++)
        if (pthread_create(&threads[i], NULL, work, &workers[i]) != 0)
            errx(1, "cannot start a thread");
    for (unsigned turn = 0; working; turn++, usleep(5000))
        meddle(&workers[turn % WORKERS], settings[turn / WORKERS % 2]);
    for (unsigned i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);

    for (unsigned i = 0; i < layout->endpoints; i++)
        check(weft_ep_close(workers[i].ep));
    for (unsigned i = 0; i < layout->contexts; i++) {
        if (sites[i].visits != WORKERS * ROUNDS / layout->contexts)
            errx(1, "an atomic was lost or doubled");
        check(weft_context_close(sites[i].context));
    }
}

int main(void)
{
    static const struct layout layouts[] = {
        {"shared endpoints of one context", 1, 2},
        {"shared endpoints of two contexts", 2, 2},
        {"separate endpoints of one context", 1, WORKERS},
        {"separate endpoints of two contexts", 2, WORKERS},
        {"shared endpoints with progress threads", 2, 2, true},
        {"separate endpoints with one progress thread", 1, WORKERS, true},
    };

    is_application = true;
    for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++) {
        run("weft.hardware=hw_shm", &layouts[i]);
        run("weft.hardware=hw_tcp", &layouts[i]);
    }
    return 0;
}
