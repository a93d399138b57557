/* Rows whose load is peers or endpoints. The peers are in another process, whose time is not
 * counted. */
#include "fabric.h"
#include "growth.h"
#include <poll.h>
#include <sys/wait.h>

#define RECEIVES_PER_PEER 100
#define WAKE_UPS 200
#define IDLE_NS 50e6

static struct side hub;
static weft_peer_t *peers;
static pid_t crowd;
static int prompts[2];

static void send_to_hub(struct side *side, weft_peer_t peer, uint32_t flags)
{
    size_t before = side->done[WEFT_SEND];

    check(weft_send(side->ep, peer, &side->address, sizeof(side->address), 0, 0, flags, NULL));
    while (side->done[WEFT_SEND] == before)
        check(weft_ep_wait(side->ep, -1));
}

/* Each endpoint sends its address and falls silent. The last sends again whenever it is prompted.
 */
static void be_crowd(size_t load)
{
    struct weft_context *context = open_context();
    struct side *sides = map_memory(load * sizeof(*sides), MAP_PRIVATE);
    weft_peer_t peer = 0;
    char prompt;

    for (size_t i = 0; i < load; i++) {
        side_open(&sides[i], context, 0);
        peer = side_insert(&sides[i], &hub);
        send_to_hub(&sides[i], peer, WEFT_DELIVERY);
    }
    while (read(prompts[0], &prompt, 1) == 1)
        send_to_hub(&sides[load - 1], peer, 0);
    _exit(1);
}

static void gather_crowd(size_t load)
{
    struct side spoke;

    side_open(&hub, open_context(), 0);
    peers = map_memory(load * sizeof(*peers), MAP_PRIVATE);
    if (pipe(prompts) != 0)
        err(1, "cannot make a pipe");
    crowd = start_child();
    if (crowd == 0)
        be_crowd(load);
    for (size_t i = 0; i < load; i++) {
        check(
            weft_recv(hub.ep, WEFT_ANY_PEER, &spoke.address, sizeof(spoke.address), 0, 0, 0, NULL));
        while (hub.done[WEFT_RECV] <= i) {
            if (weft_ep_wait(hub.ep, 100) == 0 && waitpid(crowd, NULL, WNOHANG) != 0)
                errx(1, "the peers' process ended after %zu of them", i);
        }
        peers[i] = side_insert(&hub, &spoke);
    }
    check(weft_ep_wait(hub.ep, 20));
    hub.done[WEFT_RECV] = 0;
}

static void await_crowd(size_t load)
{
    gather_crowd(load);
    for (size_t i = 0; i < load * RECEIVES_PER_PEER; i++)
        check(weft_recv(hub.ep, peers[i % load], NULL, 0, i, 0, WEFT_TAGGED, NULL));
}

static double each_lost(double start, size_t load)
{
    while (hub.failed[WEFT_RECV] < load * RECEIVES_PER_PEER)
        check(weft_ep_wait(hub.ep, -1));
    return (cpu_ns() - start) / (double)load;
}

double removals(size_t load, const struct matching *matching)
{
    await_crowd(load);
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++)
        check(weft_peer_remove(hub.ep, peers[i]));
    return each_lost(start, load);
}

double deaths(size_t load, const struct matching *matching)
{
    await_crowd(load);
    kill(crowd, SIGKILL);
    waitpid(crowd, NULL, 0);
    return each_lost(cpu_ns(), load);
}

/* Repeats a call for a fixed CPU time, in growing batches since reading that clock is slow. */
static double each_idle(void (*call)(void *), void *arg)
{
    double start = cpu_ns(), used = 0;
    size_t calls = 0;

    for (size_t batch = 16; used < IDLE_NS; batch *= 2) {
        for (size_t i = 0; i < batch; i++)
            call(arg);
        calls += batch;
        used = cpu_ns() - start;
    }
    return used / (double)calls;
}

static void progress_once(void *ep)
{
    check(weft_ep_progress(ep));
}

double idle_progress(size_t load, const struct matching *matching)
{
    gather_crowd(load);
    return each_idle(progress_once, hub.ep);
}

static void arm_hub(void)
{
    int status;

    while ((status = weft_ep_arm(hub.ep)) == WEFT_ERR_AGAIN)
        check(weft_ep_progress(hub.ep));
    check(status);
}

/* A message is prompted only once the endpoint is ready to sleep. */
double wake_ups(size_t load, const struct matching *matching)
{
    struct weft_address message;

    gather_crowd(load);
    struct pollfd readable = {weft_ep_fd(hub.ep), POLLIN, 0};
    double start = cpu_ns();

    for (size_t i = 0; i < WAKE_UPS; i++) {
        check(weft_recv(hub.ep, WEFT_ANY_PEER, &message, sizeof(message), 0, 0, 0, NULL));
        arm_hub();
        if (write(prompts[1], "", 1) != 1)
            err(1, "cannot prompt the peers' process");
        while (hub.done[WEFT_RECV] <= i) {
            poll(&readable, 1, -1);
            check(weft_ep_progress(hub.ep));
            if (hub.done[WEFT_RECV] <= i)
                arm_hub();
        }
    }
    return (cpu_ns() - start) / WAKE_UPS;
}

static void read_once(void *cq)
{
    if (fabric_read(cq))
        errx(1, "an idle queue gave a completion");
}

/* Endpoints that share one completion queue. */
double idle_queue_reads(size_t load, const struct matching *matching)
{
    struct fabric fabric;

    fabric_open(&fabric, FI_THREAD_DOMAIN);
    struct fid_cq *cq = fabric_queue(&fabric);

    for (size_t i = 0; i < load; i++)
        fabric_endpoint(&fabric, cq);
    return each_idle(read_once, cq);
}
