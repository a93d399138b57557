/* What becomes of a trip between its ends: the part that a network and its devices play. */
#include "world.h"
#include <stdlib.h>
#include <string.h>

#define TRIES_BEFORE_GIVING_UP 8

struct trip *trip_open(struct path *path, enum cargo cargo, size_t length)
{
    /* The packet ends with the allocation, so that a sanitizer sees a parser overrun it. */
    struct trip *trip = malloc(sizeof *trip + length);

    if (!trip) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for simulated traffic");
        return NULL;
    }
    *trip = (struct trip){.path = path, .cargo = cargo, .length = length, .holders = 1};
    return trip;
}

void trip_drop(struct trip *trip)
{
    if (--trip->holders == 0)
        free(trip);
}

void trip_consume(struct trip *trip)
{
    if (!trip->one_way)
        trip->path->unread--;
    trip_drop(trip);
}

static void set_out(struct trip *trip)
{
    struct path *path = trip->path;
    const struct behaviour *sender = &path->from->behaviour;
    uint64_t bytes = trip->length + trip->transfer.remote.length;

    if (path->free_at_ns < world.now_ns)
        path->free_at_ns = world.now_ns;
    path->free_at_ns += (uint64_t)((double)bytes * 1e9 / (double)sender->bandwidth);

    uint64_t due_ns = path->free_at_ns + sender->delay_ns + world_chance(sender->reorder_ns);

    if (path->last_arrival_ns < due_ns)
        path->last_arrival_ns = due_ns;
    trip->give_up_ns = due_ns + sender->patience_ns;
    trip->muted = path->from->silent;
    timetable_add(trip, due_ns);
}

void trip_depart(struct trip *trip)
{
    trip->generation = trip->path->generation;
    if (!trip->one_way)
        trip->path->unread++;
    if (trip->verdict == WEFT_SIM_HOLD)
        queue_push(&world.held, trip, SENDER);
    else
        set_out(trip);
}

static void set_back(struct trip *trip)
{
    const struct behaviour *sender = &trip->path->from->behaviour;

    timetable_add(trip, world.now_ns + sender->delay_ns + world_chance(sender->reorder_ns));
}

size_t trips_release(const struct path *path)
{
    size_t released = 0;

    for (size_t left = world.held.count; left > 0; left--) {
        struct trip *trip = queue_pop(&world.held, SENDER);

        if (path && trip->path != path) {
            queue_push(&world.held, trip, SENDER);
            continue;
        }
        released++;
        if (trip->outcome == UNDER_WAY)
            set_out(trip);
        else
            set_back(trip);
    }
    return released;
}

/* ---- Arriving ---- */

/* Time slows down, so that the node can poll before much of it has passed. */
static void note_news(void)
{
    world.unpolled++;
    world.busy_at_ns = world.now_ns;
}

static void hand_to_receiver(struct trip *trip)
{
    struct node *receiver = trip->path->to;

    if (!receiver->port)
        return;
    trip->holders++;
    if (!trip->one_way)
        trip->path->unread++;
    queue_push(&receiver->arrived, trip, RECEIVER);
    note_news();
}

static bool is_not_ready(const struct trip *trip)
{
    return world_chance(100) < trip->path->to->behaviour.rnr_percent;
}

static enum outcome land_packet(struct trip *trip)
{
    if (!trip->one_way && (trip->verdict == WEFT_SIM_BOUNCE || is_not_ready(trip)))
        return BOUNCED;
    /* Reading the payload this late shows up a sender that reuses it too early. */
    if (trip->payload_length)
        memcpy(trip->packet + trip->length - trip->payload_length, trip->payload,
               trip->payload_length);
    hand_to_receiver(trip);
    return DELIVERED;
}

static enum outcome land_transfer(struct trip *trip)
{
    const struct weft_transfer *transfer = &trip->transfer;
    const struct node *sender = trip->path->from, *receiver = trip->path->to;
    void *remote = (void *)(uintptr_t)transfer->remote.address;
    uint32_t access = transfer->write ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE;

    if (trip->verdict == WEFT_SIM_DENY)
        return DENIED;
    if (transfer->has_data) {
        bool unsolicited = node_has(receiver, WEFT_HW_UNSOLICITED_WRITE);

        if (unsolicited != node_has(sender, WEFT_HW_UNSOLICITED_WRITE))
            return DISAGREED;
        if (trip->verdict == WEFT_SIM_BOUNCE || (!unsolicited && is_not_ready(trip)))
            return BOUNCED;
        hand_to_receiver(trip);
    }
    if (transfer->remote.length == 0)
        return DELIVERED;
    if (!memory_allows(receiver, &transfer->remote, access))
        return REFUSED;
    if (transfer->write)
        memmove(remote, transfer->local, transfer->remote.length);
    else
        memmove(transfer->local, remote, transfer->remote.length);
    return DELIVERED;
}

/* Whether it needs memory of a sender that has since let go of the link. */
static bool is_orphan(const struct trip *trip)
{
    const struct path *path = trip->path;

    if (trip->cargo != CARGO_TRANSFER && !trip->payload_length)
        return false;
    return !path->link || path->generation != trip->generation || path->from->dead;
}

static enum outcome land(struct trip *trip)
{
    const struct node *sender = trip->path->from, *receiver = trip->path->to;

    if (trip->cargo == CARGO_HANGUP || trip->cargo == CARGO_KEEPALIVE) {
        if (trip->cargo == CARGO_HANGUP || sender->silent)
            hand_to_receiver(trip);
        return DELIVERED;
    }
    if (is_orphan(trip))
        return UNANSWERED;
    if (receiver->silent || (trip->muted && sender->silent))
        return world.now_ns < trip->give_up_ns &&
                       trip->generation > trip->path->abandoned_generation
                   ? UNDER_WAY
                   : UNANSWERED;
    trip->path->answered = trip->path->reverse->answered = true;
    if (trip->verdict == WEFT_SIM_FAIL)
        return FAULTED;
    if (trip->verdict == WEFT_SIM_LOSE || trip->cargo == CARGO_PROBE)
        return DELIVERED;
    return trip->cargo == CARGO_PACKET ? land_packet(trip) : land_transfer(trip);
}

static void arrive(struct trip *trip)
{
    uint64_t patience_ns = trip->path->from->behaviour.patience_ns;

    trip->outcome = land(trip);
    if (trip->outcome == UNDER_WAY)
        timetable_add(trip, world.now_ns + 1 + patience_ns / TRIES_BEFORE_GIVING_UP);
    else if (trip->one_way)
        trip_drop(trip);
    else if (trip->verdict == WEFT_SIM_HOLD_TICKET && trip->path->link)
        queue_push(&world.held, trip, SENDER);
    else
        set_back(trip);
}

static void come_back(struct trip *trip)
{
    struct node *sender = trip->path->from;

    trip->path->unread--;
    if (!sender->port) {
        trip_drop(trip);
        return;
    }
    queue_push(&sender->returned, trip, SENDER);
    note_news();
}

void trips_run(void)
{
    for (struct trip *trip; (trip = timetable_take_due());) {
        if (trip->outcome == UNDER_WAY)
            arrive(trip);
        else
            come_back(trip);
    }
}

/* ---- Endings ---- */

/* The news arrives after all that was sent before it, and before all that is sent after. */
void path_hang_up(struct path *path, enum cargo cargo)
{
    if (!path->to->port || !node_has(path->to, WEFT_HW_REPORTS_DEATH))
        return;

    struct trip *trip = trip_open(path, cargo, 0);
    uint64_t due_ns = world.now_ns + path->from->behaviour.delay_ns;

    if (!trip)
        return;
    trip->one_way = true;
    if (due_ns < path->last_arrival_ns)
        due_ns = path->last_arrival_ns;
    if (cargo == CARGO_KEEPALIVE)
        due_ns += path->to->behaviour.patience_ns;
    else
        path->free_at_ns = due_ns;
    timetable_add(trip, due_ns);
}

void node_kill(struct node *node)
{
    if (node->dead)
        return;
    node->dead = node->silent = true;
    for (struct path *path = node->paths; path; path = path->next)
        path_hang_up(path, CARGO_HANGUP);
}
