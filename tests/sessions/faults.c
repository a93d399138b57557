/* What the network does to a run. */
#include "run.h"
#include <string.h>

static void record(const struct weft_sim_traffic *traffic)
{
    struct recording *recording = &run.recordings[chance(RECORDED)];

    /* Only frames and what steers them may come twice; other packets only come late. */
    if (traffic->packet && traffic->packet[0] >= 248 &&
        traffic->length <= sizeof(recording->bytes)) {
        *recording = (struct recording){traffic->from, traffic->to, traffic->length};
        memcpy(recording->bytes, traffic->packet, traffic->length);
    }
}

/* A link dies at any packet. From then on, what it takes is lost, late, or never confirmed. */
static enum weft_sim_verdict watch(void *arg, const struct weft_sim_traffic *traffic)
{
    bool *cut = &run.cut[traffic->from == run.sides[1].id];

    record(traffic);
    if (traffic->from != run.sides[0].id && traffic->from != run.sides[1].id)
        return chance(400) < run.cut_percent && traffic->transfer ? WEFT_SIM_FAIL : WEFT_SIM_PASS;
    *cut |= chance(100) < run.cut_percent;
    if (!*cut)
        return WEFT_SIM_PASS;
    if (traffic->packet && chance(2))
        return WEFT_SIM_LOSE;
    return chance(2) ? WEFT_SIM_HOLD : WEFT_SIM_HOLD_TICKET;
}

void faults_begin(void)
{
    run.cut_percent = (unsigned)chance(12);
    run.sim->watch(run.world, watch, NULL);
}

static void notice_cut(unsigned index)
{
    struct side *side = &run.sides[index];

    if (run.cut[index] && weft_peer_hardware(side->ep, side->peer)) {
        require_ok(weft_peer_break_link(side->ep, side->peer));
        run.cut[index] = false;
    }
}

static void replay_old_packet(void)
{
    const struct recording *old = &run.recordings[chance(RECORDED)];

    if (old->length)
        require_ok(run.sim->inject(run.world, old->from, old->to, old->bytes, old->length));
}

static void silence_rail(const struct side *side, uint32_t rail, bool silent)
{
    weft_sim_node_t id = run.sim->rail(run.world, side->id, rail);

    if (id)
        require_ok(run.sim->silence(run.world, id, silent));
}

static void black_out(const struct side *side, uint64_t duration_ns)
{
    require_ok(run.sim->silence(run.world, side->id, true));
    for (uint64_t end_ns = run_now_ns() + duration_ns; run_now_ns() < end_ns;) {
        side_progress(&run.sides[0]);
        side_progress(&run.sides[1]);
    }
    require_ok(run.sim->silence(run.world, side->id, false));
}

static void start_afresh(struct side *side)
{
    require_ok(weft_peer_remove(side->ep, side->peer));
    for (uint64_t turns = chance(30); turns; turns--)
        side_progress(&run.sides[chance(2)]);
    require_ok(weft_peer_insert(side->ep, &side->other->address, NULL, &side->peer));
}

void faults_strike(void)
{
    struct side *side = &run.sides[chance(2)];
    uint64_t pick = chance(400);

    if (pick < 100) {
        notice_cut((unsigned)chance(2));
    } else if (pick < 104) {
        require_ok(weft_peer_break_link(side->ep, side->peer));
    } else if (pick < 107) { /* so that both dial at once */
        require_ok(weft_peer_break_link(side->ep, side->peer));
        require_ok(weft_peer_break_link(side->other->ep, side->other->peer));
    } else if (pick < 120) {
        replay_old_packet();
    } else if (pick < 125) {
        run.sim->shed(run.world, side->id);
    } else if (pick < 127) {
        black_out(side, chance(run.has_rails ? 900 : 300) * MS);
    } else if (pick < 130 && run.resets) {
        start_afresh(side);
    } else if (pick >= 385) {
        silence_rail(side, (uint32_t)chance(MOST_RAILS), chance(3) == 0);
    }
}

void faults_end(void)
{
    run.sim->watch(run.world, NULL, NULL);
    /* Some stay dead for good. */
    for (uint32_t i = 0; i < 2 * MOST_RAILS; i++)
        silence_rail(&run.sides[i % 2], i / 2, chance(8) == 0);
    notice_cut(0);
    notice_cut(1);
    /* A ticket is held only once its packet has arrived. */
    for (uint64_t end_ns = run_now_ns() + 300 * MS; run_now_ns() < end_ns;) {
        run.sim->release(run.world);
        side_progress(&run.sides[0]);
        side_progress(&run.sides[1]);
    }
}
