/* Reads and writes in slices. To the layers above, the rails are hardware that takes a transfer
 * whole, and returns its ticket once every slice has landed. */
#include "base/bytes.h"
#include "memory/registry.h"
#include "rails.h"
#include <stdlib.h>

/* A rest that is shorter goes with the slice before it. */
#define SMALLEST_REST (8U << 10)
/* So much is on its way at a time while the rails lack the key, so that work is left for them. */
#define WHILE_ASKING (128U << 10)

struct job {
    struct list node; /* in rails.ended */
    struct station *station;
    struct weft_op *ticket;
    struct weft_transfer transfer;
    unsigned hardware, slices;
    uint64_t shunned; /* rails that cannot register its buffer */
    bool doubted;     /* the peer has been asked for its keys again */
    int status, vendor_code;
    char *cause;
};

struct slice {
    struct own_ticket own;
    struct list node;
    struct job *job;
    struct rail *rail; /* that carries it; NULL if its session is over */
    uint32_t generation;
    bool has_kept_key; /* which may be out of date */
    uint64_t offset, length;
};

/* ---- Endings ---- */

static void fail_job(struct job *job, int status, int vendor_code)
{
    if (job->status)
        return;
    job->status = status;
    job->vendor_code = vendor_code;
    job->cause = strdup(weft_last_error());
}

static void end_job(struct job *job, bool returns_ticket)
{
    struct station *station = job->station;
    struct weft_op *ticket = job->ticket;
    int status = job->status, vendor_code = job->vendor_code;

    if (status)
        weft_fail(status, "%s", job->cause ? job->cause : "a slice failed");
    free(job->cause);
    pool_put(&station->pool, job);
    if (returns_ticket)
        station->above->transmitted(ticket, status, vendor_code);
}

/* Returns its job, if that has no other. */
static struct job *drop_slice(struct slice *slice)
{
    struct job *job = slice->job;

    list_remove(&slice->node);
    pool_put(&job->station->pool, slice);
    return --job->slices ? NULL : job;
}

/* The job's ticket goes back later, since this may be inside a step of its operation. */
static void retire_slice(struct rails *rails, struct slice *slice)
{
    struct job *job = drop_slice(slice);

    if (job) {
        list_append(&rails->ended, &job->node);
        peer_schedule(rails->peer);
    }
}

static void wait_first(struct rails *rails, struct slice *slice)
{
    list_move(rails->waiting.next, &slice->node);
    rails->waiting_bytes += slice->length;
    peer_schedule(rails->peer);
}

/* Acts on what hardware made of a slice. */
static void settle(struct slice *slice, int status, int vendor_code)
{
    struct rail *rail = slice->rail;
    struct rails *rails = rail->rails;
    struct job *job = slice->job;
    bool is_current = slice->generation == rail->generation && rail_link(rail);
    bool blames_link = status == WEFT_ERR_PEER_LOST ||
                       (status && status != WEFT_ERR_ACCESS && rail_slot(rail) != MAIN_RAIL);

    if (!status && is_current) {
        rail_link(rail)->heard = true;
        load_drain(rail, slice->length, job->transfer.write);
    } else {
        if (blames_link && is_current)
            rail_fail(rail);
        rail->load.bytes -= slice->length;
    }
    if (blames_link) {
        /* The fault may be the job's own, which the session's link will then report. */
        job->shunned |= (uint64_t)(status != WEFT_ERR_PEER_LOST) << rail_slot(rail);
    } else if (status == WEFT_ERR_ACCESS && slice->has_kept_key) {
        if (!job->doubted)
            keys_forget(rails, job->transfer.remote.key, false);
        job->doubted = true;
    } else {
        if (status)
            fail_job(job, status, vendor_code);
        retire_slice(rails, slice);
        peer_schedule(rails->peer);
        return;
    }
    wait_first(rails, slice);
}

void slice_returned(struct weft_op *ticket, int status, int vendor_code)
{
    struct slice *slice = (struct slice *)ticket;

    slice->job->station->yard->slices_out--;
    if (slice->rail) {
        settle(slice, status, vendor_code);
        return;
    }

    struct job *job = drop_slice(slice);

    if (job)
        end_job(job, true);
}

/* ---- Handing out ---- */

static unsigned far_number(const struct rail *rail)
{
    return rail_slot(rail) == MAIN_RAIL ? MAIN_RAIL : rail->theirs;
}

static bool needs_keys(const struct rail *rail)
{
    const struct rails *rails = rail->rails;

    return rail_slot(rail) == MAIN_RAIL ? peer_has(rails->peer, EXTENSION_OTHER_KEYS)
                                        : rails->base->device->hardware->register_memory != NULL;
}

/* What is known for one job, at one moment. */
struct prospect {
    const struct far_keys *keys;
    bool awaits_keys;
    uint64_t usable;
};

static void consider(struct rail *rail, const struct job *job, struct prospect *prospect)
{
    if (job->shunned >> rail_slot(rail) & 1)
        return;
    if (needs_keys(rail) && !prospect->keys && !prospect->awaits_keys) {
        prospect->keys = keys_find(rail->rails, job->transfer.remote.key);
        prospect->awaits_keys = !prospect->keys;
    }
    if (!needs_keys(rail) || (prospect->keys && prospect->keys->known >> far_number(rail) & 1))
        prospect->usable |= UINT64_C(1) << rail_slot(rail);
}

/* The session's link shares a wire with one of the rails, so it helps only where they are few. */
static struct prospect survey(struct rails *rails, const struct job *job)
{
    struct prospect prospect = {0};

    for (unsigned slot = 0; slot < rails->count && rails_apply(rails); slot++) {
        if (rails->all[slot].state == RAIL_UP)
            consider(&rails->all[slot], job, &prospect);
    }
    if (!(prospect.usable & (prospect.usable - 1)) && rail_link(&rails->all[MAIN_RAIL]))
        consider(&rails->all[MAIN_RAIL], job, &prospect);
    return prospect;
}

/* Splits off the front of the oldest slice, if that is worth it and there is memory. */
static struct slice *cut(struct slice *rest, uint64_t length, uint64_t longest)
{
    if (length + SMALLEST_REST > rest->length)
        length = rest->length;
    length = min_u64(length, longest ? longest : length);

    struct slice *front =
        length < rest->length ? pool_get(&rest->job->station->pool, sizeof(*front)) : rest;

    if (!front || front == rest)
        return front;
    *front = *rest;
    list_append(&rest->node, &front->node);
    front->length = length;
    rest->offset += length;
    rest->length -= length;
    rest->job->slices++;
    return front;
}

/* Returns false if the hardware has no room for it. */
static bool send_slice(struct rail *rail, struct slice *slice, const struct far_keys *keys)
{
    struct link *link = rail_link(rail);
    struct job *job = slice->job;
    struct weft_transfer transfer = job->transfer;

    if (transfer.registration && link_is_rail(link) &&
        !(transfer.registration =
              registration_on_rail(transfer.registration, link_port(link)->device))) {
        job->shunned |= UINT64_C(1) << rail_slot(rail);
        return true;
    }
    transfer.local = (void *)((uintptr_t)transfer.local + slice->offset);
    transfer.remote.address += slice->offset;
    transfer.remote.length = slice->length;
    if (keys)
        transfer.remote.key = transfer.remote.key >> 32 << 32 | keys->halves[far_number(rail)];
    slice->has_kept_key = keys && !job->doubted;
    slice->rail = rail;
    slice->generation = rail->generation;
    link->public.hints = 0;
    /* Hardware may fail the link in the call, and must then be seen to hold the slice. */
    list_move(&rail->load.slices, &slice->node);

    int result =
        link_port(link)->hardware->transfer(&link->public, &transfer, (struct weft_op *)slice);

    if (result == WEFT_ERR_AGAIN) {
        list_move(rail->rails->waiting.next, &slice->node);
        return false;
    }
    rail->rails->waiting_bytes -= slice->length;
    load_add(rail, slice->length);
    if (result == WEFT_POSTED)
        job->station->yard->slices_out++;
    else
        settle(slice, result, 0);
    return true;
}

/* The operation makes its transfer again on whatever link comes next. */
static bool has_lost_way(const struct rails *rails, const struct job *job)
{
    const struct link *link = rails->peer->link;

    return link ? port_index(link_port(link)) != job->hardware : !rails->up;
}

static bool hand_out(struct rails *rails)
{
    uint64_t full = 0, length;

    for (struct slice *slice; (slice = list_first(&rails->waiting, struct slice, node));) {
        struct job *job = slice->job;

        if (has_lost_way(rails, job))
            fail_job(job, weft_fail(WEFT_ERR_PEER_LOST, "its link is closed"), 0);
        if (job->status) {
            rails->waiting_bytes -= slice->length;
            retire_slice(rails, slice);
            continue;
        }
        if (rails->peer->numbering->awaits_sync || (job->transfer.write && rails->unfenced))
            break;

        struct prospect prospect = survey(rails, job);

        if (!prospect.usable && !prospect.awaits_keys) {
            fail_job(
                job,
                weft_fail(job->transfer.write ? WEFT_ERR_WRITE_DENIED : WEFT_ERR_READ_DENIED,
                          "the memory is not registered with any device that reaches the peer"),
                0);
            continue;
        }

        struct rail *rail =
            load_choose(rails, prospect.usable & ~full, rails->waiting_bytes, &length);

        if (!rail)
            break;
        if (prospect.awaits_keys && rails->up > 1) {
            if (rail->load.bytes >= WHILE_ASKING)
                break;
            length = min_u64(length, WHILE_ASKING / 2);
        }
        slice = cut(slice, length, rail_link(rail)->public.port->device->max_transfer);
        if (!slice || !send_slice(rail, slice, needs_keys(rail) ? prospect.keys : NULL))
            full |= UINT64_C(1) << rail_slot(rail);
    }
    return !full;
}

bool stripes_attend(struct rails *rails)
{
    bool had_room = hand_out(rails);

    for (struct list *node; (node = list_pop(&rails->ended));)
        end_job(container_of(node, struct job, node), true);
    return had_room;
}

static bool needs_slices(struct link *link, bool is_long)
{
    const struct rails *rails = rails_of(link->peer);

    return link_is_rail(link) || peer_has(link->peer, EXTENSION_OTHER_KEYS) ||
           (is_long && rails && rails->up && rails_apply(rails));
}

int stripe_transfer(struct link *link, const struct weft_transfer *transfer, struct weft_op *ticket)
{
    struct peer *peer = link->peer;
    bool is_long = link->public.hints & HINT_SPREAD;

    link->public.hints &= ~HINT_SPREAD;
    if (is_long)
        rails_want(peer);
    if (transfer->write && rails_of(peer) && rails_of(peer)->unfenced)
        return WEFT_ERR_AGAIN;
    if (!needs_slices(link, is_long))
        return link_port(link)->hardware->transfer(&link->public, transfer, ticket);

    struct pool *pool = &peer->station->pool;
    struct rails *rails = rails_prepare(peer);
    struct job *job = rails ? pool_get(pool, sizeof(*job)) : NULL;
    struct slice *slice = job ? pool_get(pool, sizeof(*slice)) : NULL;

    if (!slice) {
        pool_put(pool, job);
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory to spread a transfer over rails");
    }
    *job = (struct job){.station = peer->station,
                        .ticket = ticket,
                        .transfer = *transfer,
                        .hardware = port_index(link_port(link)),
                        .slices = 1};
    *slice =
        (struct slice){.own.kind = TICKET_SLICE, .job = job, .length = transfer->remote.length};
    list_append(&rails->waiting, &slice->node);
    rails->waiting_bytes += slice->length;
    keys_forget(rails, transfer->remote.key, true);
    if (!hand_out(rails))
        peer_schedule(peer);
    return WEFT_POSTED;
}

/* ---- When a link or the session ends ---- */

bool stripes_hold_writes(const struct rail *rail)
{
    weft_list_each (node, &rail->load.slices) {
        if (container_of(node, struct slice, node)->job->transfer.write)
            return true;
    }
    return false;
}

void stripes_clear(struct rails *rails)
{
    struct yard *yard = rails->peer->station->yard;

    weft_fail(WEFT_ERR_PEER_LOST, "its session is over");
    for (struct rail *rail = rails->all; rail <= rails->all + MAIN_RAIL; rail++) {
        for (struct slice *slice; (slice = list_first(&rail->load.slices, struct slice, node));) {
            fail_job(slice->job, WEFT_ERR_PEER_LOST, 0);
            slice->rail = NULL;
            list_move(&yard->abandoned, &slice->node);
        }
    }
    for (struct slice *slice; (slice = list_first(&rails->waiting, struct slice, node));) {
        fail_job(slice->job, WEFT_ERR_PEER_LOST, 0);
        retire_slice(rails, slice);
    }
    stripes_attend(rails);
}

void stripes_fini(struct station *station)
{
    weft_list_each_safe (node, &station->yard->abandoned) {
        struct job *job = drop_slice(container_of(node, struct slice, node));

        if (job)
            end_job(job, false);
    }
}
