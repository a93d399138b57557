/* The promise of hardware that offers several devices. */
#include "conform.h"

#define LONG (1 << 20 | 1)
#define MAX_TURNS 64
#define PARTNER_PATIENCE_MS 2000

static unsigned count_rails(const struct rig *rig, bool busy)
{
    const struct weft_stats *stats = weft_ep_stats(rig->a.ep);
    unsigned count = 0;

    for (const struct weft_rail_stats *rail = stats->rails; rail < stats->rails + stats->rail_count;
         rail++)
        count += busy ? rail->bytes_sent || rail->bytes_received : rail->peers > 0;
    return count;
}

static bool two_are_up(const void *rig)
{
    return count_rails(rig, false) > 1;
}

static bool two_have_carried(const void *rig)
{
    return count_rails(rig, true) > 1;
}

/* Returns false if the hardware pairs none of its devices within this host. */
static bool bring_up(struct rig *rig)
{
    const uint64_t end_ms = now_ms() + PARTNER_PATIENCE_MS;

    job_run(job_new(rig, WEFT_SEND, LONG));
    doing(rig->trial, "waiting for rails");
    while (rig->trial->subject->chooses_partners && !count_rails(rig, false)) {
        if (now_ms() > end_ms)
            return false;
        rig_pump(rig, 100);
    }
    rig_wait(rig, two_are_up, rig, "fewer than two came up; --debug shows why");
    return true;
}

static void use_rails(struct rig *rig)
{
    for (unsigned turn = 0; turn < MAX_TURNS && (turn < 2 || !two_have_carried(rig)); turn++)
        job_run(job_new(rig, rig->trial->route->kind, LONG));
    doing(rig->trial, "reading the counters");
    rig_wait(rig, two_have_carried, rig, "fewer than two rails carried bytes");
    run_burst(rig, MAX_BURST / 2);

    struct job *job = job_near(rig, LONG);

    job_start_both_ends(job);
    rig_pump(rig, random_below(rig->trial, 4));
    must(rig->trial, weft_peer_break_link(rig->a.ep, rig->a.peers[SIDE_B]), "breaking a link");
    jobs_wait(rig);
    jobs_check_once(rig);
}

void try_rails(struct trial *trial)
{
    struct settings keen;
    struct rig rig;

    settings_for_side(&keen, trial, true);
    settings_add(&keen, "peer.rails=auto");
    settings_add(&keen, "peer.stripe_min_size=1K");
    rig_open(&rig, trial, &keen, &keen);
    if (bring_up(&rig))
        use_rails(&rig);
    else
        trial->report->untried = "Its devices have no partners within this host";
    rig_close(&rig);
}
