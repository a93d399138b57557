/* The promises that hold when nothing goes wrong. */
#include "conform.h"
#include <string.h>
#include <sys/param.h>

#define LARGEST (2 << 20 | 1)

static uint64_t carried_by_route(struct rig *rig)
{
    const struct weft_stats *stats = weft_ep_stats(rig->a.ep);

    for (uint32_t i = 0; i < stats->route_count; i++)
        if (strcmp(stats->routes[i].name, rig->trial->route->name) == 0)
            return stats->routes[i].operations;
    return 0;
}

void try_sizes(struct trial *trial)
{
    const struct route *route = trial->route;
    const size_t mtu = trial->subject->mtu;
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    for (size_t length = 0; length < 10; length++)
        job_run(job_random(&rig, length));
    for (size_t length = mtu - 96 + trial->seed % 4; length <= mtu + 4; length += 4)
        job_run(job_random(&rig, length));
    for (int i = 0; i < 12; i++)
        job_run(job_random(&rig, random_length(trial)));
    job_run(job_near(&rig, LARGEST));
    for (int i = 0; i < 64 && route->own && !carried_by_route(&rig); i++)
        job_run(job_new(&rig, route->kind, length_near(route, random_length(trial))));
    doing(trial, "reading the counters");
    if (route->own && !carried_by_route(&rig))
        broken(trial, "the route carried nothing, even when preferred; `weft explain` says why");
    rig_close(&rig);
}

void run_burst(struct rig *rig, unsigned count)
{
    struct trial *trial = rig->trial;
    struct job *jobs[MAX_BURST];
    unsigned started = 0, received = 0;

    /* With one tag for all, only their order tells them apart. */
    for (unsigned i = 0; i < count; i++) {
        jobs[i] = job_random(rig, random_length(trial) >> i % 2 * 6);
        jobs[i]->tag = 0;
    }
    while (started < count || received < count) {
        if (started < count && (received == count || random_below(trial, 5) < 3))
            job_start(jobs[started++]);
        else
            job_receive(jobs[received++]);
        rig_pump(rig, random_below(trial, 3));
    }
    for (unsigned i = 0; i < count; i++)
        job_wait(jobs[i]);
}

void try_order(struct trial *trial)
{
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    run_burst(&rig, MAX_BURST);
    rig_close(&rig);
}

void try_truncation(struct trial *trial)
{
    const size_t lengths[] = {length_near(trial->route, 500), length_near(trial->route, 400003)};
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    for (size_t i = 0; i < 3 * COUNT(lengths); i++) {
        struct job *job = job_random(&rig, MAX(lengths[i / 3], 1));
        const size_t rooms[] = {0, random_below(trial, job->length), job->length - 1};

        job->room = rooms[i % 3];
        job->status = WEFT_ERR_TRUNCATED;
        job_run(job);
        job_run(job_random(&rig, random_length(trial) / 16));
    }
    rig_close(&rig);
}

void try_delivery(struct trial *trial)
{
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    for (size_t wish = 3; wish < LARGEST; wish *= 11) {
        struct job *job = job_near(&rig, wish);

        job->flags |= WEFT_DELIVERY;
        job_start(job);
        rig_pump(&rig, 200);
        job_receive(job);
        job_wait(job);
    }
    rig_close(&rig);
}

void try_cancel(struct trial *trial)
{
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    for (int i = 0; i < 8; i++) {
        struct job *job = job_near(&rig, random_length(trial));
        struct job *successor = job_new(&rig, WEFT_SEND, job->length);

        /* The cancel races the message: whichever receive is left must get all of it. */
        job->flags &= ~WEFT_DELIVERY;
        job_start_both_ends(job);
        rig_pump(&rig, i % 2 * random_below(trial, 12));
        job->status = WEFT_ERR_CANCELED;
        if (weft_cancel(rig.b.ep, &job->responder) == WEFT_OK) {
            successor->flags = job->flags;
            successor->tag = job->tag;
            successor->serial = job->serial;
            memcpy(successor->expected, job->expected, job->length);
            job_receive(successor);
            job_wait(successor);
        } else {
            job->status = WEFT_OK;
        }
        job_wait(job);
    }
    rig_close(&rig);
}

void try_refusal(struct trial *trial)
{
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    for (size_t wish = 100; wish < LARGEST; wish *= 50) {
        struct job *job = job_new(&rig, trial->route->kind, length_near(trial->route, wish));

        job->key_flaw = random_below(trial, UINT64_MAX) | 0x0100000101000001;
        job->status = WEFT_ERR_ACCESS;
        job_run(job);
        job_run(job_random(&rig, job->length));
    }
    rig_close(&rig);
}

void try_batches(struct trial *trial)
{
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    for (size_t length = 1; length < 100000; length = 5 * length + random_below(trial, 5))
        job_run(job_batch(&rig, 2 + random_below(trial, MIN(1000, 400000 / length)), length));
    rig_close(&rig);
}

static void stall_receiver(struct trial *trial, const char *max_unexpected)
{
    struct job *jobs[400];
    struct settings receiver;
    struct rig rig;

    settings_for_side(&receiver, trial, true);
    settings_add(&receiver, "memory.max_unexpected=%s", max_unexpected);
    rig_open(&rig, trial, NULL, &receiver);
    job_run(job_random(&rig, 8));
    rig.b.stalled = true;
    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = job_near(&rig, random_below(trial, 16000));
        job_start(jobs[i]);
    }
    rig_pump(&rig, 20);
    rig.b.stalled = false;
    rig_pump(&rig, 200);
    for (size_t i = 0; i < COUNT(jobs); i++)
        job_receive(jobs[i]);
    for (size_t i = 0; i < COUNT(jobs); i++)
        job_wait(jobs[i]);
    rig_close(&rig);
}

/* With little memory at the receiver, a route of small messages runs out of credit before it finds
 * the hardware full. Hardware itself is filled by the routes of writes, which need no credit. */
void try_pressure(struct trial *trial)
{
    if (!trial->subject->is_hardware && trial->route->kind == WEFT_SEND)
        stall_receiver(trial, "64M");
    stall_receiver(trial, "128K");
}
