/* How the provider's message rate grows from one thread to two, in one FI_THREAD_SAFE domain.
 *
 * Each thread has a core, and two endpoints with a queue each. It sends windows of 8-byte messages
 * from one to the other. Usage: threads [MESSAGES], with FI_PROVIDER_PATH set. */
#include "bench.h"
#include "fabric.h"
#include <pthread.h>
#include <stdio.h>

#define WINDOW 16
#define TRIALS 7

struct worker {
    struct fid_cq *sending_cq, *receiving_cq;
    struct fid_ep *sending_ep, *receiving_ep;
    fi_addr_t receiver;
    int core;
    pthread_t thread;
};

static size_t messages = 4000000;

static void pass_window(const struct worker *worker)
{
    uint64_t received[WINDOW];
    ssize_t status;

    for (size_t i = 0; i < WINDOW; i++)
        CHECK_FI(fi_trecv(worker->receiving_ep, &received[i], 8, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));

    size_t arrived = 0;

    for (uint64_t i = 0; i < WINDOW; i++) {
        while ((status = fi_tinject(worker->sending_ep, &i, 8, worker->receiver, 0)) == -FI_EAGAIN)
            arrived += fabric_read(worker->sending_cq) + fabric_read(worker->receiving_cq);
        check_fi(status, "fi_tinject");
    }
    while (arrived < WINDOW)
        arrived += fabric_read(worker->receiving_cq);
    if (received[WINDOW - 1] != WINDOW - 1)
        errx(1, "a message is wrong");
}

static void *work(void *arg)
{
    const struct worker *worker = arg;
    cpu_set_t core = core_of(worker->core);

    sched_setaffinity(0, sizeof(core), &core);
    for (size_t sent = 0; sent < messages; sent += WINDOW)
        pass_window(worker);
    return NULL;
}

/* In millions of messages a second, by all threads together. */
static double rate(struct worker *workers, int count)
{
    double start = now_ns();

    for (int i = 0; i < count; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            errx(1, "cannot start a thread");
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    return 1e3 * count * (double)messages / (now_ns() - start);
}

int main(int argc, char **argv)
{
    struct worker workers[2];
    struct fabric fabric;
    double best[2] = {0};

    if (argc > 1)
        messages = parse_count(argv[1], 1000000000);
    fabric_open(&fabric, FI_THREAD_SAFE);
    for (int i = 0; i < 2; i++) {
        struct worker *worker = &workers[i];

        worker->core = i;
        worker->sending_cq = fabric_queue(&fabric);
        worker->receiving_cq = fabric_queue(&fabric);
        worker->sending_ep = fabric_endpoint(&fabric, worker->sending_cq);
        worker->receiving_ep = fabric_endpoint(&fabric, worker->receiving_cq);
        worker->receiver = fabric_insert(&fabric, worker->receiving_ep);
    }
    for (int trial = 0; trial < 2 * TRIALS; trial++) {
        double measured = rate(workers, 1 + trial % 2);

        if (measured > best[trial % 2])
            best[trial % 2] = measured;
    }
    printf("one thread %.2f M/s, two threads %.2f M/s, ratio %.2f (best of %d each)\n", best[0],
           best[1], best[1] / best[0], TRIALS);
    return 0;
}
