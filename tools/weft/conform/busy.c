/* The promises to applications that compute, and so make no calls for a long time. */
#include "conform.h"
#include <inttypes.h>
#include <sys/param.h>

#define MAX_INJECTS 300 /* more than most hardware has room for */
#define EARLY_MESSAGES 120

/* For small messages, which the trial's route might carry in a way that waits for their receive. */
static void open_without_preference(struct rig *rig, struct trial *trial)
{
    struct trial usual = *trial;
    struct settings settings;

    usual.route = NULL;
    settings_for_side(&settings, &usual, true);
    rig_open(rig, trial, &settings, &settings);
}

/* ---- Sent means sent ---- */

static void receive_without_sender(struct rig *rig, struct job *const *jobs, unsigned count)
{
    rig->a.stalled = true;
    rig->b.stalled = false;
    for (unsigned i = 0; i < count; i++) {
        job_receive(jobs[i]);
        job_wait_responder(jobs[i], "it was sent, but did not arrive while its sender was away");
    }
    rig->a.stalled = false;
}

static bool has_left_now(const void *job)
{
    return job_start_now((struct job *)job);
}

/* The first may have to wait for a link. The others go for as long as the hardware takes them. */
static void inject_and_leave(struct rig *rig)
{
    struct job *jobs[MAX_INJECTS];
    unsigned count = 1;

    jobs[0] = job_random(rig, 8);
    rig_wait(rig, has_left_now, jobs[0], "WEFT_NOW was refused for ever");
    for (; count < COUNT(jobs); count++) {
        jobs[count] = job_random(rig, random_below(rig->trial, WEFT_MAX_INJECT + 1));
        if (!job_start_now(jobs[count]))
            break;
    }
    receive_without_sender(rig, jobs, count);
}

/* Returns once the sender has been told that all of a burst has gone. */
static void send_burst(struct rig *rig, struct job **jobs, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        jobs[i] = job_near(rig, random_length(rig->trial) >> i % 2 * 6);
        jobs[i]->flags &= ~WEFT_DELIVERY;
        job_receive(jobs[i]);
    }
    for (unsigned i = 0; i < count; i++)
        job_start(jobs[i]);
    for (unsigned i = 0; i < count; i++)
        job_wait_initiator(jobs[i]);
}

static void complete_and_leave(struct rig *rig)
{
    struct job *jobs[8];

    send_burst(rig, jobs, COUNT(jobs));
    rig->a.stalled = true;
    for (unsigned i = 0; i < COUNT(jobs); i++)
        job_wait_responder(jobs[i], "it completed, but did not arrive while its sender was away");
    rig->a.stalled = false;
}

static void complete_and_close(struct rig *rig)
{
    struct job *jobs[8];

    send_burst(rig, jobs, COUNT(jobs));
    rig->turbulent = true;
    if (!side_close_endpoint(&rig->a, rig->trial))
        return; /* it has told of the loss */
    for (unsigned i = 0; i < COUNT(jobs); i++) {
        job_wait(jobs[i]);
        if (jobs[i]->responder.status != WEFT_OK)
            broken(rig->trial, "it completed and its sender closed with WEFT_OK, but it was lost");
    }
}

void try_sent(struct trial *trial)
{
    struct rig rig;

    open_without_preference(&rig, trial);
    inject_and_leave(&rig);
    inject_and_leave(&rig);
    rig_close(&rig);

    rig_open(&rig, trial, NULL, NULL);
    complete_and_leave(&rig);
    complete_and_close(&rig);
    rig_close(&rig);
}

/* ---- No deadlock ---- */

/* Each side waits for its own send before it posts a receive. */
static void both_send_first(struct rig *rig, size_t length)
{
    struct job *jobs[] = {job_random(rig, length), job_reverse(job_random(rig, length))};

    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i]->flags = (jobs[i]->flags & ~WEFT_DELIVERY) | WEFT_ARRIVAL;
        job_start(jobs[i]);
    }
    for (size_t i = 0; i < COUNT(jobs); i++)
        job_wait_initiator(jobs[i]);
    for (size_t i = 0; i < COUNT(jobs); i++)
        job_receive(jobs[i]);
    jobs_wait(rig);
}

/* Both sides send far more than the other may keep, and then ask for the last message first. */
static void receive_backwards(struct rig *rig)
{
    for (unsigned i = 0; i < 2 * EARLY_MESSAGES; i++) {
        struct job *job = job_near(rig, random_below(rig->trial, 32 << 10));

        job->flags |= WEFT_TAGGED;
        job->tag = i;
        job_start(i % 2 ? job_reverse(job) : job);
    }
    rig_pump(rig, 100);
    for (struct job *job = rig->jobs; job; job = job->next) {
        job_receive(job);
        job_wait_responder(job, "it was stuck behind earlier messages that had no receive yet");
    }
    jobs_wait(rig);
}

void try_deadlock(struct trial *trial)
{
    struct settings tight;
    struct rig rig;

    settings_for_side(&tight, trial, true);
    settings_add(&tight, "memory.max_unexpected=256K");
    rig_open(&rig, trial, &tight, &tight);
    receive_backwards(&rig);
    rig_close(&rig);

    open_without_preference(&rig, trial);
    for (size_t length = 1; trial->subject->is_hardware && length <= 64 << 10; length *= 16)
        both_send_first(&rig, length);
    rig_close(&rig);
}

/* ---- A busy peer is not a dead one ---- */

/* Starts operations in both directions, lets them get some way, and takes one side away. */
static void pause_after(struct rig *rig, struct side *side, unsigned rounds)
{
    for (unsigned i = 0; i < 6; i++) {
        struct job *job = job_near(rig, random_length(rig->trial));

        if (i % 3 == 2 && rounds)
            job_reverse(job);
        job_start_both_ends(job);
    }
    rig_pump(rig, rounds);
    rig_pause(rig, side);
    jobs_wait(rig);
}

void try_pauses(struct trial *trial)
{
    struct settings watchful;
    struct rig rig;

    settings_for_side(&watchful, trial, true);
    if (trial->subject->is_hardware && !trial->subject->simulated)
        settings_add(&watchful, "peer.probe_interval=%" PRIu64 "ms", MAX(trial->pause_ms / 16, 1));

    /* At either end of the first contact, and then in mid-traffic. */
    for (int caller_leaves = 0; caller_leaves < 2; caller_leaves++) {
        rig_open(&rig, trial, &watchful, &watchful);
        pause_after(&rig, caller_leaves ? &rig.a : &rig.b, caller_leaves * random_below(trial, 4));
        pause_after(&rig, caller_leaves ? &rig.b : &rig.a, 1 + random_below(trial, 12));
        rig_close(&rig);
    }
}
