/* What the progress thread gains and costs: a read from an owner that computes, and a poller's
 * 8-byte latency and rate with the thread and without. Usage: away [HARDWARE] */
#include "bench.h"
#include "native.h"
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 15
#define TRIPS 20000
#define WINDOW 64
#define READS 101
#define COMPUTE_NS 20e6

static struct {
    atomic_uint arrivals;
    struct weft_address addresses[2];
    struct weft_remote cell;
} * both;

static int rank;

/* An endpoint without the thread, and one with it. */
static struct side sides[2];
static weft_peer_t peers[2];

static void meet(struct side *side)
{
    static unsigned meetings;

    meetings++;
    for (both->arrivals++; both->arrivals < 2 * meetings;)
        check(weft_ep_progress(side->ep));
}

static void await(struct side *side, enum weft_kind kind, size_t count)
{
    while (side->done[kind] < count) {
        check(weft_ep_progress(side->ep));
        if (side->failed[kind])
            errx(1, "an operation failed");
    }
    side->done[kind] = 0;
}

/* Rank 0 sends `burst` messages and rank 1 answers with one. Returns the time of such a trip. */
static double trip_ns(int threaded, size_t burst)
{
    static uint64_t in[WINDOW], out;
    struct side *side = &sides[threaded];
    size_t receives = rank ? burst : 1, sends = rank ? 1 : burst, trips = TRIPS / (1 + burst / 8);

    meet(side);

    double began_ns = now_ns();

    for (size_t trip = 0; trip < trips; trip++) {
        for (size_t i = 0; i < receives; i++)
            check(weft_recv(side->ep, peers[threaded], &in[i], 8, 0, 0, 0, NULL));
        if (rank)
            await(side, WEFT_RECV, receives);
        for (size_t i = 0; i < sends; i++)
            check(weft_send(side->ep, peers[threaded], &out, 8, 0, 0, WEFT_INJECT, NULL));
        if (!rank)
            await(side, WEFT_RECV, receives);
    }
    return (now_ns() - began_ns) / (double)trips;
}

/* Each read starts as its owner stops calling, which is the worst moment. */
static double read_ns(int threaded)
{
    struct side *side = &sides[threaded];
    uint64_t value;

    meet(side);

    double began_ns = now_ns();

    while (now_ns() - began_ns < (rank ? COMPUTE_NS : 20e3))
        ;
    if (rank)
        return 0;
    began_ns = now_ns();
    check(weft_post(side->ep, &(struct weft_request){.size = sizeof(struct weft_request),
                                                     .kind = WEFT_READ,
                                                     .peer = peers[threaded],
                                                     .iov = &(struct iovec){&value, 8},
                                                     .iov_count = 1,
                                                     .remote = &both->cell,
                                                     .remote_count = 1}));
    await(side, WEFT_READ, 1);
    return now_ns() - began_ns;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare);
    return values[count / 2];
}

static void compare_pollers(const char *name, size_t burst)
{
    double ratios[ROUNDS];

    for (size_t round = 0; round < ROUNDS; round++) {
        double without_ns = trip_ns(0, burst);

        ratios[round] = trip_ns(1, burst) / without_ns;
    }
    if (!rank)
        printf("%s takes %.3f times as long with the thread\n", name, median(ratios, ROUNDS));
}

static void time_reads(int threaded)
{
    double times_ns[READS];

    for (size_t i = 0; i < READS; i++)
        times_ns[i] = read_ns(threaded);
    meet(&sides[threaded]);

    double typical_ns = median(times_ns, READS);

    if (!rank)
        printf("a read from an owner that computes for %.0f ms, %s the thread: median %.2f ms, "
               "longest %.2f ms\n",
               COMPUTE_NS / 1e6, threaded ? "with" : "without", typical_ns / 1e6,
               times_ns[READS - 1] / 1e6);
}

static struct weft_context *open_sides(const char *hardware)
{
    static uint64_t cell;
    char setting[80];
    const char *settings[] = {setting, "hw_tcp.interface=lo", "progress.thread=auto", NULL};
    struct weft_context_attr attr = {.size = sizeof(attr), .settings = settings};
    struct weft_context *context;
    struct weft_region *region;

    snprintf(setting, sizeof(setting), "weft.hardware=%s", hardware);
    check(weft_context_open(&attr, &context));
    check(weft_region_open(context, &cell, sizeof(cell), WEFT_REMOTE_READABLE, &region));
    if (rank)
        both->cell = (struct weft_remote){(uintptr_t)&cell, sizeof(cell), weft_region_key(region)};
    for (int threaded = 0; threaded < 2; threaded++) {
        struct side *side = &sides[threaded];

        side_open(side, context, threaded ? WEFT_EP_PROGRESS_THREAD : 0);
        both->addresses[rank] = side->address;
        meet(side);
        check(weft_peer_insert(side->ep, &both->addresses[!rank], NULL, &peers[threaded]));
        meet(side);
    }
    return context;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    both = map_memory(sizeof(*both), MAP_SHARED);

    pid_t child = fork();

    if (child < 0)
        err(1, "fork");
    rank = !child;
    if (rank)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(120);
    take_core(rank);

    struct weft_context *context = open_sides(argc > 1 ? argv[1] : "hw_shm");

    compare_pollers("an 8-byte round trip", 1);
    compare_pollers("a stream of 8-byte messages", WINDOW);
    time_reads(0);
    time_reads(1);
    check(weft_ep_close(sides[0].ep));
    check(weft_ep_close(sides[1].ep));
    check(weft_context_close(context));
    wait(NULL);
    return 0;
}
