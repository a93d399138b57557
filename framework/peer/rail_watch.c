/* Telling a dead rail from a busy peer. When a link with work falls silent, all links are pinged.
 * It is dead only if it stays silent while others answer. */
#include "base/bytes.h"
#include "rails.h"

#define LOOK_INTERVAL_NS (100 * MILLISECOND_NS)
#define STRIKES 4
/* A link that is only slow comes straight back, and is then borne with for up to 2^this as long. */
#define MAX_PATIENCE 3
#define STRAIGHT_BACK_NS (200 * MILLISECOND_NS)
#define STEADY_NS (60000 * MILLISECOND_NS)

/* The fields of a PING. */
enum {
    OWN_RAIL,
    OWN_MARK, /* the bytes of packets that went before; a pong repeats it */
    OWN_SENT,
    OWN_RECEIVED
};

/* ---- Pings. They have no frame, since they speak only for their link. ---- */

static bool send_ping(struct rail *rail, struct link *link, bool is_pong)
{
    const struct tally *tally = &rail->tally;
    struct headers headers = {
        .packet = {.type = TYPE_PING,
                   .flags = is_pong ? PING_ANSWER : 0,
                   .own = {rail_id(rail), is_pong ? tally->their_mark : tally->packed, tally->sent,
                           tally->received}}};

    yard_stir(link->peer->station->yard);
    return outbox_send_on(link, &headers) != WEFT_ERR_AGAIN;
}

bool ping_flush(struct rail *rail)
{
    if (rail->owes_pong && rail_link(rail))
        rail->owes_pong = !send_ping(rail, rail_link(rail), true);
    if (rail->owes_ping && rail_link(rail) && send_ping(rail, rail_link(rail), false)) {
        rail->owes_ping = false;
        rail->asked = true;
        rail->tally.marked = rail->tally.packed;
        rail->tally.told = rail->tally.sent + rail->tally.received;
    }
    return !rail_link(rail) || !(rail->owes_ping || rail->owes_pong);
}

static void count_news(uint64_t *counter, uint64_t *known, uint64_t told)
{
    *counter += max_u64(told, *known) - *known;
    *known = max_u64(told, *known);
}

static void take_pong(struct rail *rail, uint64_t mark)
{
    struct tally *tally = &rail->tally;

    rail->asked = false;
    if (rail->state == RAIL_JOINING) {
        bool straight_back = peer_now_ns(rail->rails->peer) - rail->changed_ns < STRAIGHT_BACK_NS;

        rail->patience += rail->was_up && straight_back && rail->patience < MAX_PATIENCE;
        rail_joined(rail);
    }
    if (mark > tally->confirmed && mark <= tally->marked) {
        load_drain(rail, mark - tally->confirmed, true);
        tally->confirmed = mark;
    }
}

static struct rail *rail_named(struct link *link, uint64_t id)
{
    struct rails *rails = rails_of(link->peer);
    struct rail *rail = rails && !link_is_rail(link) ? &rails->all[MAIN_RAIL] : link_rail(link);

    return rail && rail_id(rail) == id && !link->broken ? rail : NULL;
}

void ping_receive(struct link *link, const struct weft_packet *packet)
{
    struct rail *rail = rail_named(link, packet->own[OWN_RAIL]);

    if (!rail)
        return;
    link->heard = true;
    peer_schedule(link->peer);
    if (link_is_rail(link)) {
        struct weft_rail_stats *stats = rail_port(rail)->stats;

        count_news(&stats->bytes_received, &rail->tally.their_sent, packet->own[OWN_SENT]);
        count_news(&stats->bytes_sent, &rail->tally.their_received, packet->own[OWN_RECEIVED]);
    }
    if (packet->flags & PING_ANSWER) {
        take_pong(rail, packet->own[OWN_MARK]);
        return;
    }
    rail->tally.their_mark = max_u64(rail->tally.their_mark, packet->own[OWN_MARK]);
    rail->owes_pong = true;
    /* The peer has called. */
    if (link_is_rail(link) && rail->state != RAIL_UP && rail->rails->leads && !rail->asked) {
        rail->dials = rail->state == RAIL_CALLING && !rail->owes_ping;
        rail->owes_ping = true;
    }
}

/* ---- Looking ---- */

void rails_watch(struct rails *rails)
{
    struct yard *yard = rails->peer->station->yard;

    if (!rails->count || !list_empty(&rails->watched))
        return;
    list_append(&yard->watched, &rails->watched);
    if (yard->look_ns == WEFT_UNLIMITED)
        yard->look_ns = peer_now_ns(rails->peer) + LOOK_INTERVAL_NS;
}

static bool has_work(const struct rail *rail, const struct link *link)
{
    const struct numbering *numbering = link->peer->numbering;

    return rail->asked || rail->owes_ping || rail->load.bytes || !list_empty(&rail->load.slices) ||
           (link == link->peer->link && rail->rails->up &&
            (numbering->awaits_sync || !list_empty(&numbering->kept)));
}

struct survey {
    uint64_t linked, heard, working; /* rails, as bits */
};

static struct survey take_survey(struct rails *rails)
{
    struct survey survey = {0};

    for (unsigned slot = 0; slot <= MAIN_RAIL; slot++) {
        struct link *link = rail_link(&rails->all[slot]);

        if (!link)
            continue;
        survey.linked |= UINT64_C(1) << slot;
        survey.heard |= (uint64_t)link->heard << slot;
        survey.working |= (uint64_t)has_work(&rails->all[slot], link) << slot;
        link->heard = false;
    }
    return survey;
}

static void judge(struct rail *rail, bool is_silent, bool others_answer)
{
    struct rails *rails = rail->rails;
    bool is_main = rail_slot(rail) == MAIN_RAIL;

    if (!is_silent) {
        rail->strikes = 0;
        if (peer_now_ns(rails->peer) - rail->changed_ns > STEADY_NS)
            rail->patience = 0;
    } else if (others_answer && rail->asked && (!is_main || rails->up) &&
               ++rail->strikes >= STRIKES << rail->patience) {
        weft_fail(WEFT_ERR_LINK_DOWN, "it is silent while other links answer: check its network");
        rail_fail(rail);
    }
}

/* Whether a rail would serve the session better than the link that it has, if any. */
static bool lacks_link(const struct rails *rails)
{
    const struct peer *peer = rails->peer;

    if (!rails->up || peer->state == PEER_IDLE)
        return false;
    return !peer->link || port_index(link_port(peer->link)) > port_index(rails->base);
}

/* Returns whether it has to look again. */
static bool look(struct rails *rails)
{
    struct survey survey = take_survey(rails);
    uint64_t silent = survey.working & ~survey.heard;
    bool in_doubt = silent || lacks_link(rails), asks = false;

    for (uint64_t left = survey.linked; left; left &= left - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(left);

        judge(&rails->all[slot], silent >> slot & 1, survey.heard);
    }
    for (uint64_t left = survey.linked; left; left &= left - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(left);
        struct rail *rail = &rails->all[slot];
        bool has_news = rail->tally.sent + rail->tally.received != rail->tally.told;

        if (rail->state == RAIL_UP && survey.heard >> slot & 1 && lacks_link(rails))
            seek_rail(rail->link, true);
        /* A peer that is away gets one ping, not ten a second. */
        if ((rail->asked ? in_doubt && survey.heard : in_doubt || has_news) &&
            (slot == MAIN_RAIL || rail->state == RAIL_UP || rail->asked))
            asks = rail->owes_ping = true;
    }
    if (asks)
        peer_schedule(rails->peer);
    return asks || survey.working;
}

void rails_look(struct yard *yard)
{
    struct list due;

    list_init(&due);
    list_splice(&due, &yard->watched);
    yard->look_ns = WEFT_UNLIMITED;
    for (struct list *node; (node = list_pop(&due));) {
        struct rails *rails = container_of(node, struct rails, watched);

        if (!peer_is_lost(rails->peer) && look(rails))
            rails_watch(rails);
    }
}
