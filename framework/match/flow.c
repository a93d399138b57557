/* The receiver's half of flow control: giving credit, and holding senders back while too much of
 * theirs waits here. docs/flow-control.md has the whole. */
#include "base/bytes.h"
#include "match.h"

#define SMALLEST_WINDOW (4U << 10)
#define LARGEST_WELCOME (2U << 20)
#define LARGEST_WINDOW (8U << 20)
/* An announcement takes about as much memory as a message of this length. */
#define SMALL_MESSAGE 256
/* So many of those in a row show that announcing only costs a sender time. */
#define SMALL_RUN 64
/* An application that has taken nothing of a sender's for this long is not merely slow. */
#define REVIEW_INTERVAL_NS (10 * MILLISECOND_NS)

/* Room past the limit for what a Weft sender without credits had on the way when it was told to
 * stop, and for its announcements. */
#define HEADROOM (96U << 20)
#define ANNOUNCEMENT_HEADROOM (176U << 20)

static const struct core_settings *settings_of(const struct matcher *matcher)
{
    return &matcher->station.context->settings;
}

static bool is_over(const struct matcher *matcher, uint64_t times, uint64_t more)
{
    return matcher->held_bytes > more &&
           (matcher->held_bytes - more) / times > settings_of(matcher)->max_unexpected;
}

/* What any sender may have on the way, and stored, however much the others have. */
static uint64_t least_window(const struct matcher *matcher)
{
    return min_u64(FIRST_CREDIT,
                   max_u64(settings_of(matcher)->max_unexpected / 4, SMALLEST_WINDOW));
}

static bool has_much_stored(const struct peer *peer)
{
    return sender_of(peer)->stored > least_window(matcher_of(peer));
}

static struct peer *peer_in(struct list *node)
{
    return &container_of(node, struct sender, restrained)->queues.peer;
}

static void list_if_restrained(struct peer *peer)
{
    struct sender *sender = sender_of(peer);

    if (!sender->flow.withheld && sender->flow.turn % 2 == 0)
        list_remove(&sender->restrained);
    else if (list_empty(&sender->restrained))
        list_append(&matcher_of(peer)->restrained, &sender->restrained);
}

/* ---- Announcements ---- */

/* Turns are numbered, since two THROTTLE packets may overtake each other. */
static void take_turn(struct peer *peer)
{
    struct headers headers = {
        .packet = {.type = TYPE_THROTTLE, .own = {++sender_of(peer)->flow.turn}}};

    list_if_restrained(peer);
    outbox_control(peer, &headers, NULL, 0);
}

static void throttle(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);

    if (!is_over(matcher, 1, 0) || sender_of(peer)->flow.turn % 2 || !peer_is_weft(peer) ||
        sender_of(peer)->flow.small_run == SMALL_RUN ||
        !(peer_has(peer, EXTENSION_CREDITS) ? has_much_stored(peer) : sender_of(peer)->stored))
        return;
    if (first_time(&matcher->operations, TOLD_UNEXPECTED))
        log_write(matcher->station.context->log, WEFT_LOG_NOTICE,
                  "messages that endpoint %s has not received fill memory.max_unexpected, so "
                  "senders such as %s must hold theirs back: post receives sooner, or raise it",
                  matcher->station.who.name, peer->who.name);
    take_turn(peer);
}

void flow_note_announcement(struct peer *peer, uint64_t length)
{
    struct flow *flow = &sender_of(peer)->flow;

    if (flow->turn % 2 == 0 || !peer_has(peer, EXTENSION_CREDITS))
        return;
    flow->small_run = length <= SMALL_MESSAGE ? flow->small_run + 1 : 0;
    if (flow->small_run == SMALL_RUN)
        take_turn(peer);
}

/* ---- Credit ---- */

/* Windows beyond the least share one budget, which a sender that falls silent cannot use up. */
static void set_bonus(struct peer *peer, bool wants_one)
{
    struct matcher *matcher = matcher_of(peer);
    struct flow *flow = &sender_of(peer)->flow;
    uint64_t budget = settings_of(matcher)->max_unexpected / 2;

    matcher->bonuses -= flow->bonus;
    matcher->bonus_count -= flow->bonus != 0;
    flow->bonus = wants_one ? (uint32_t)min_u64(min_u64(budget / (matcher->bonus_count + 1),
                                                        (budget - matcher->bonuses) / 4),
                                                LARGEST_WINDOW)
                            : 0;
    matcher->bonuses += flow->bonus;
    matcher->bonus_count += flow->bonus != 0;
}

static uint64_t received(const struct flow *flow)
{
    return flow->renew_at - (uint64_t)flow->until_renewal;
}

static void open_window(struct peer *peer, uint64_t window)
{
    struct flow *flow = &sender_of(peer)->flow;
    uint64_t total = received(flow);
    struct headers headers = {.packet.type = TYPE_CREDIT};

    flow->granted = headers.packet.own[0] = max_u64(flow->granted + 1, total + window);
    flow->until_renewal = (int64_t)(flow->granted - total) / 2;
    flow->renew_at = total + (uint64_t)flow->until_renewal;
    flow->withheld = flow->wanted = false;
    list_if_restrained(peer);
    outbox_control(peer, &headers, NULL, 0);
}

static void grant(struct peer *peer)
{
    set_bonus(peer, true);
    open_window(peer, max_u64(least_window(matcher_of(peer)), sender_of(peer)->flow.bonus));
}

void flow_renew(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);
    struct flow *flow = &sender_of(peer)->flow;

    if (!peer_has(peer, EXTENSION_CREDITS)) {
        if (peer->session.handshake_received)
            flow->until_renewal = INT64_MAX;
    } else if (!is_over(matcher, 2, 0) || !has_much_stored(peer)) {
        grant(peer);
    } else if (!flow->withheld) {
        flow->withheld = flow->taken = true;
        list_if_restrained(peer);
        matcher->review_ns = min_u64(matcher->review_ns,
                                     context_now_ns(matcher->station.context) + REVIEW_INTERVAL_NS);
    }
}

void flow_consider(struct peer *peer, size_t size)
{
    if (size > sizeof(struct weft_message) + SMALL_MESSAGE)
        sender_of(peer)->flow.small_run = 0;
    throttle(peer);
}

/* Where peers are few, a first burst need not wait for this side to make progress. */
void flow_welcome(struct peer *peer)
{
    const struct peer_table *peers = &peer->station->peers;
    uint64_t window = min_u64(settings_of(matcher_of(peer))->max_unexpected / 8 /
                                  (peers->used - peers->vacant_count),
                              LARGEST_WELCOME);

    if (peer_has(peer, EXTENSION_CREDITS) && window > FIRST_CREDIT &&
        sender_of(peer)->flow.granted == FIRST_CREDIT)
        open_window(peer, window);
    throttle(peer);
    if (sender_of(peer)->flow.until_renewal < 0)
        flow_renew(peer);
}

void flow_receive(struct peer *peer, const struct weft_packet *packet)
{
    if (!(packet->flags & CREDIT_PLEA))
        credit_receive(peer, packet->own[0]);
    else if (packet->own[0] == sender_of(peer)->flow.granted)
        sender_of(peer)->flow.wanted = true;
}

static void release(struct peer *peer)
{
    if (sender_of(peer)->flow.turn % 2)
        take_turn(peer);
    if (sender_of(peer)->flow.withheld)
        grant(peer);
}

void flow_relieve(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);
    struct sender *sender = sender_of(peer);

    sender->flow.taken = true;
    if (matcher->held_bytes <= settings_of(matcher)->max_unexpected / 2) {
        while (!list_empty(&matcher->restrained))
            release(peer_in(matcher->restrained.next));
    } else if (sender->flow.withheld) {
        flow_renew(peer);
    } else if (!sender->stored && peer_has(peer, EXTENSION_CREDITS)) {
        release(peer);
    }
}

/* ---- Overdrafts ---- */

/* Whether what the application waits for may be behind the messages that it does not take. */
static bool is_awaited(struct peer *peer)
{
    return sender_of(peer)->flow.wanted || matcher_of(peer)->peek_missed ||
           !list_empty(&sender_of(peer)->early) || matcher_awaits(matcher_of(peer), peer);
}

static void consider_overdraft(struct peer *peer)
{
    struct matcher *matcher = matcher_of(peer);
    struct flow *flow = &sender_of(peer)->flow;
    bool taken = flow->taken;

    flow->taken = false;
    if (taken || received(flow) < flow->granted || !is_awaited(peer))
        return;
    /* Early messages cannot be received, and so make no room, until the one before them is here. */
    if (!is_over(matcher, 2, settings_of(matcher)->max_overdraft) ||
        (list_empty(&sender_of(peer)->waiting) && !list_empty(&sender_of(peer)->early)))
        grant(peer);
    else if (first_time(&matcher->operations, TOLD_OVERDRAFT))
        log_write(matcher->station.context->log, WEFT_LOG_NOTICE,
                  "endpoint %s keeps %zu bytes of messages that it has not received, and takes no "
                  "more from %s until it does. If the program hangs, raise memory.max_overdraft",
                  matcher->station.who.name, matcher->held_bytes, peer->who.name);
}

void flow_review(struct matcher *matcher, uint64_t now_ns)
{
    matcher->review_ns = WEFT_UNLIMITED;
    weft_list_each_safe (node, &matcher->restrained) {
        struct peer *peer = peer_in(node);

        if (!sender_of(peer)->flow.withheld)
            continue;
        matcher->review_ns = now_ns + REVIEW_INTERVAL_NS;
        if (is_over(matcher, 2, 0))
            consider_overdraft(peer);
        else
            grant(peer);
    }
    matcher->peek_missed = false;
}

/* ---- Senders that keep to no credit ---- */

bool flow_refuses(const struct peer *peer, const struct decoded *decoded)
{
    const struct matcher *matcher = matcher_of(peer);
    const struct flow *flow = &sender_of(peer)->flow;
    bool may_have_credits = !peer->session.handshake_received || peer_has(peer, EXTENSION_CREDITS);

    /* A message that starts on the last of the credit runs past it. */
    if (!is_over(matcher, 1, 0) ||
        (may_have_credits && received(flow) < flow->granted + FIRST_CREDIT))
        return false;
    if (peer_has(peer, EXTENSION_CREDITS))
        return is_over(matcher, 3,
                       min_u64(settings_of(matcher)->max_overdraft, INT64_MAX) + HEADROOM);
    /* Until its handshake has come, which this packet may be in the way of, it may be Weft. */
    if (peer->session.handshake_received && !peer_is_weft(peer))
        return true;
    return is_over(matcher, 1,
                   decoded->headers.packet.type >= FIRST_PRIVATE_TYPE ? ANNOUNCEMENT_HEADROOM
                                                                      : HEADROOM);
}

void flow_start(struct peer *peer)
{
    set_bonus(peer, false);
    sender_of(peer)->flow = (struct flow){.until_renewal = FIRST_CREDIT / 2,
                                          .renew_at = FIRST_CREDIT / 2,
                                          .granted = FIRST_CREDIT,
                                          .awaited = sender_of(peer)->flow.awaited};
    list_if_restrained(peer);
}

void sender_disconnect(struct peer *peer)
{
    peer->takes_plain = false;
    flow_start(peer);
}
