/* The promises about peers: many of them, absent ones, and ones whose links break. */
#include "conform.h"
#include <string.h>

#define BREAKS 6
#define JOBS_PER_BREAK 5
#define RETRY_MS 50

/* Everybody calls everybody at once, so that calls cross. */
void try_company(struct trial *trial)
{
    struct rig rig;
    struct side *const sides[] = {&rig.a, &rig.b, &rig.c};

    rig_open(&rig, trial, NULL, NULL);
    side_open(&rig.c, SIDE_C, trial, NULL, job_sink, &rig);
    for (unsigned pair = 0; pair < SIDES * SIDES; pair++)
        side_meet(sides[pair / SIDES], sides[pair % SIDES], trial);
    for (unsigned pair = 0; pair < 2 * SIDES * SIDES; pair++) {
        struct job *job = job_near(&rig, random_length(trial) / 8);

        job->from = sides[pair / SIDES % SIDES];
        job->to = sides[pair % SIDES];
        job_start_both_ends(job);
    }
    jobs_wait(&rig);
    rig_close(&rig);
}

void try_absence(struct trial *trial)
{
    struct settings impatient;
    struct rig rig;

    /* For hardware that cannot tell an absent peer from a busy one. */
    settings_for_side(&impatient, trial, true);
    settings_add(&impatient, "peer.handshake_timeout=3s");
    rig_open(&rig, trial, &impatient, NULL);
    side_open(&rig.c, SIDE_C, trial, NULL, job_sink, &rig);
    side_meet(&rig.a, &rig.c, trial);
    side_close(&rig.c, trial);

    struct job *job = job_near(&rig, 8);

    job->to = &rig.c;
    job->flags |= WEFT_DELIVERY;
    rig.turbulent = true;
    job_start(job);
    job_wait_initiator(job);
    if (job->initiator.status == WEFT_OK)
        broken(trial, "it succeeded, though its peer had closed long before");
    rig_pump(&rig, 100);
    rig.turbulent = false;
    run_burst(&rig, 4);
    rig_close(&rig);
}

/* ---- A peer outlives its links ---- */

static void break_link(struct rig *rig, struct side *side)
{
    doing(rig->trial, "breaking a link");
    must(rig->trial, weft_peer_break_link(side->ep, side->peers[side == &rig->a ? SIDE_B : SIDE_A]),
         "breaking a link");
}

void try_links(struct trial *trial)
{
    struct settings lossy;
    struct rig rig;

    settings_for_side(&lossy, trial, true);
    if (trial->subject->is_hardware && !trial->subject->simulated)
        settings_add(&lossy, "peer.probe_interval=40ms"); /* how long a new link may stay mute */
    if (!trial->subject->is_hardware || strcmp(trial->subject->name, SIMULATOR) == 0)
        settings_add(&lossy, SIMULATOR ".loses_packets=yes");
    rig_open(&rig, trial, &lossy, &lossy);
    for (unsigned round = 0; round < BREAKS; round++) {
        const unsigned breakers = 1 + random_below(trial, 3);

        /* So that there is a link in both directions, while earlier jobs may still be going. */
        job_run(job_random(&rig, 8));
        job_run(job_reverse(job_random(&rig, 8)));
        for (unsigned i = 0; i < JOBS_PER_BREAK; i++) {
            struct job *job = job_near(&rig, random_length(trial) >> i % 2 * 6);

            job->tag = 0;
            job_start_both_ends(random_below(trial, 3) ? job : job_reverse(job));
        }
        rig_pump(&rig, random_below(trial, 4));
        if (breakers & 1)
            break_link(&rig, &rig.a);
        if (breakers & 2)
            break_link(&rig, &rig.b);
    }
    jobs_wait(&rig);
    jobs_check_once(&rig);
    if (!weft_ep_stats(rig.a.ep)->reconnections && !weft_ep_stats(rig.b.ep)->reconnections)
        broken(trial, "no broken link was counted as replaced");
    rig_close(&rig);
}

/* ---- A fresh start on one side ---- */

struct watch {
    const struct job *job;
    unsigned alarms;
};

static bool has_arrived_or_failed(const void *arg)
{
    const struct watch *watch = arg;
    const struct job *job = watch->job;

    return job->responder.ended || job->initiator.status < 0 || job->rig->alarms > watch->alarms;
}

/* Returns whether it arrived. If not, somebody has been told. */
static bool send_across_restart(struct rig *rig, bool reverse)
{
    struct job *job = job_near(rig, random_length(rig->trial) / 64);
    const struct watch watch = {job, rig->alarms};

    job->flags = WEFT_TAGGED;
    job->tag = job->serial;
    if (reverse)
        job_reverse(job);
    /* As an application does that has heard of a loss. It changes nothing otherwise. */
    side_meet(&rig->a, &rig->b, rig->trial);
    side_meet(&rig->b, &rig->a, rig->trial);
    job_start_both_ends(job);
    rig_wait(rig, has_arrived_or_failed, &watch, "it never arrived, and nobody was told");
    weft_cancel(job->to->ep, &job->responder);
    rig_pump(rig, 100);
    if (job->responder.ended && job->responder.status == WEFT_OK)
        return true;
    /* A call to a side that is still losing its peer would be lost with it, and so on for ever. */
    for (uint64_t end_ms = now_ms() + RETRY_MS; now_ms() < end_ms;)
        rig_pump(rig, 1);
    return false;
}

static void remove_peer(struct rig *rig, struct side *side)
{
    must(rig->trial, weft_peer_remove(side->ep, side->peers[SIDE_B]), "removing a peer");
}

static void restart_by(struct trial *trial, void (*forget)(struct rig *rig, struct side *side),
                       const struct settings *settings)
{
    struct rig rig;

    rig_open(&rig, trial, settings, settings);
    rig.turbulent = true;
    for (int reverse = 0; reverse < 2; reverse++) {
        unsigned arrived = 0;

        for (int i = 0; i < 20 && arrived < 6; i++)
            arrived += send_across_restart(&rig, (reverse + arrived) % 2);
        forget(&rig, &rig.a);
        rig_pump(&rig, random_below(trial, 2) * 100);
        arrived = 0;
        for (int i = 0; i < 20 && arrived < 4; i++)
            arrived += send_across_restart(&rig, (reverse + arrived) % 2);
        if (arrived < 4)
            broken(trial, "messages kept failing after one side had started afresh");
    }
    rig_close(&rig);
}

void try_restart(struct trial *trial)
{
    struct settings fragile;

    restart_by(trial, remove_peer, NULL);
    if (trial->subject->simulated || trial->subject->capabilities & WEFT_HW_RAW_ADDRESS)
        return; /* there are no connections */
    /* With no epochs to compare, only the end of its link tells the other side. */
    settings_for_side(&fragile, trial, true);
    settings_add(&fragile, "peer.reconnect_timeout=0");
    restart_by(trial, break_link, &fragile);
}
