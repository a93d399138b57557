/* Routing the operations that this side starts: fences, the wait for the handshake, the choice of
 * a route, and its fallbacks. */
#include "batch.h"

#define UNSENT_MESSAGE (OP_STARTING | OP_HAS_MSG_ID)

#define PLAIN_FLAGS                                                                                \
    (WEFT_TAGGED | WEFT_DATA | WEFT_COPY | WEFT_INJECT | WEFT_NOW | WEFT_MORE | WEFT_USER_FLAGS)

static struct op *first_op(const struct list *list)
{
    return list_first(list, struct op, queue);
}

void queues_init(struct peer *peer)
{
    list_init(&queues_of(peer)->fenced);
    list_init(&queues_of(peer)->held);
    list_init(&queues_of(peer)->runnable);
    list_init(&queues_of(peer)->starved);
    list_init(&queues_of(peer)->tied);
    scope_init(&queues_of(peer)->scope);
}

void queues_refresh(struct peer *peer)
{
    struct queues *queues = queues_of(peer);
    const struct table *table = peer->session.table;

    peer->plain_limit = 0;
    if (!peer->link || !peer->session.greeted || !table->plain_route || queues->their_turn % 2 ||
        queues->fence_stands || !list_empty(&queues->fenced) || !list_empty(&queues->held) ||
        !list_empty(&queues->runnable) || !list_empty(&peer->backlog) || queues->credit.left <= 0 ||
        !list_empty(&queues->starved) || port_can(link_port(peer->link), WEFT_HW_RAW_ADDRESS) ||
        !peer->station->context->settings.plain)
        return;
    /* Where transmitting takes time, only an inject has no completion to wait for it. */
    queues->plain_flags = port_can(link_port(peer->link), WEFT_HW_INSTANT) ? 0 : WEFT_INJECT;
    queues->plain_mask = ~PLAIN_FLAGS | queues->plain_flags;
    if (port_can(link_port(peer->link), WEFT_HW_HANDS_OVER) && !queues->plain_flags)
        queues->plain_mask &= ~(uint32_t)WEFT_HANDOVER;
    queues->plain_stats = &peer->station->stats->routes[table->plain_route->counter];
    queues->plain_carried =
        &peer->station->carried[table->terms.hardware][table->plain_route->counter];
    memcpy(queues->plain_types, table->plain_route->declared->plain_types, 2);
    peer->plain_limit = table->plain_limit;
    if (peer->hardware->send_gather && peer->plain_limit > SMALLEST_GATHER)
        peer->plain_limit = SMALLEST_GATHER;
}

static int announce(struct op *op)
{
    struct weft_outgoing out = {.type = op->public.flags & WEFT_TAGGED ? TYPE_ANNOUNCE_TAGGED
                                                                       : TYPE_ANNOUNCE};
    int64_t sent = weft_op_send(&op->public, &out);

    if (sent < 0)
        return (int)sent;
    op->marks |= OP_ANNOUNCED;
    op->owner->station.stats->announced_messages++;
    return WEFT_POSTED;
}

static bool must_announce(const struct op *op)
{
    return queues_of(op->peer)->their_turn % 2 && op->public.kind == WEFT_SEND &&
           !(op->public.flags & WEFT_NOW);
}

/* Flow control has its say as a message leaves, which may be long after it was posted. */
static bool may_start(struct op *op)
{
    if (!credit_admits(op))
        return false;
    if (unlikely(must_announce(op))) {
        op_forget_route(op);
        op->route = NULL;
    }
    return true;
}

/* Runs the operation's next step. Returns false if it must wait for room. */
static bool step(struct op *op)
{
    struct list *runnable = &queues_of(op->peer)->runnable;
    uint32_t stage = op->marks & (OP_STARTING | OP_HAS_MSG_ID | OP_ROUTE_SENT | OP_ANNOUNCED);
    int result = WEFT_POSTED;

    if (stage == UNSENT_MESSAGE && !may_start(op))
        return true;
    if (op->marks & OP_STARTING)
        result =
            op->route ? op->route->declared->start(op->route->module, &op->public) : announce(op);
    else if (op->driver)
        result = op->driver(op->driver_module, &op->public);
    if (result != WEFT_ERR_AGAIN) {
        op->marks &= ~(uint32_t)OP_STARTING;
        /* Unless it has just paused, and so moved to another list. */
        if (runnable->next == &op->queue)
            list_remove(&op->queue);
    }
    op_advance(op, result);
    /* A message that falls back keeps its place, or later ones would complete and yet be stuck. */
    if (unlikely(is_fallback_reason(result)) && stage == UNSENT_MESSAGE &&
        runnable->prev == &op->queue) {
        list_remove(&op->queue);
        list_append(runnable->next, &op->queue);
    }
    return result != WEFT_ERR_AGAIN;
}

static void begin(struct op *op)
{
    op->marks |= OP_STARTING;
    if (list_empty(&queues_of(op->peer)->runnable))
        step(op);
    else
        op_enqueue(op);
}

static void enter_route(struct op *op, const struct route *route)
{
    int objection =
        select_objection(op->table->plan->config, &op->table->terms, route->index, op->traits);

    op->route = route;
    if (objection)
        send_fall_back(op, objection);
    else
        begin(op);
}

static void hold(struct op *op)
{
    struct peer *peer = op->peer;

    if (!peer->session.held_since_ns)
        peer->session.held_since_ns = context_now_ns(op->owner->station.context);
    list_append(&queues_of(peer)->held, &op->queue);
    peer->plain_limit = 0;
    handshake_request(peer);
}

static bool may_leave_before_handshake(const struct op *op, const struct route *route)
{
    /* What a peer makes of several ranges depends on who it is. */
    return route && route->baseline && !op->peer->session.holds && op->public.remote_count <= 1 &&
           !(op->marks & OP_ON_ARRIVAL);
}

static void fail_for_no_route(struct op *op)
{
    const struct weft_config *config = op->table->plan->config;
    char reasons[1024] = "", reason[REASON_SIZE];
    size_t used = 0;

    for (unsigned i = 0; i < config->route_count && used < sizeof(reasons); i++) {
        if (config->routes[i].route->kind != op->public.kind)
            continue;
        if (select_able(config, &op->table->terms, i, op->public.length, op->traits, reason))
            snprintf(reason, sizeof(reason), "it is not enabled");
        used += (size_t)snprintf(reasons + used, sizeof(reasons) - used, "%s%s: %s",
                                 used ? "; " : "", config->routes[i].route->name, reason);
    }
    op_fail(op, weft_fail(WEFT_ERR_NO_ROUTE,
                          "no route carries it (%s). Check weft.protocols on both sides",
                          used ? reasons : "no loaded module has a route of its kind"));
}

/* Protocols know one way to be sure of the far end, so the weaker wishes borrow it. */
static void ask_for_receipt(struct op *op)
{
    uint32_t flags = op->public.flags;

    if ((flags & WEFT_DELIVERY) ||
        (!(flags & WEFT_ARRIVAL) && port_can(link_port(op->peer->link), WEFT_HW_HANDS_OVER)))
        return;
    op->public.flags |= WEFT_DELIVERY;
    op->traits |= WEFT_TRAIT_DELIVERY;
    op->marks |= OP_ON_ARRIVAL;
}

static bool is_able(const struct op *op, const struct route *route)
{
    const struct weft_config *config = op->table->plan->config;
    const struct terms *terms = &op->table->terms;

    return config->routes[route->index].on[terms->hardware].enabled &&
           select_able(config, terms, route->index, op->public.length, op->traits, NULL);
}

/* What must arrive with no further call cannot wait for an answer, whatever is preferred. */
static const struct route *route_for_now(const struct op *op, const struct route *preferred)
{
    const struct plan *plan = op->table->plan;

    if ((preferred->declared->flags & WEFT_ROUTE_ONE_PACKET) || op->public.kind == WEFT_ATOMIC ||
        (op->public.kind == WEFT_WRITE && (preferred->declared->capabilities & WEFT_HW_WRITE) &&
         op->public.remote_count == 1 && !(op->public.flags & WEFT_DATA)))
        return preferred;
    for (const struct route *route = plan->routes; route < plan->routes + plan->config->route_count;
         route++) {
        if (route->declared->kind == op->public.kind &&
            (route->declared->flags & WEFT_ROUTE_ONE_PACKET) && is_able(op, route))
            return route;
    }
    return preferred;
}

static void choose_route(struct op *op)
{
    struct peer *peer = op->peer;
    const struct session *session = &peer->session;

    /* One that passed a held one would complete, and yet need this side's next call to arrive. */
    if (!peer->link || !list_empty(&queues_of(peer)->held) ||
        ((op->marks & OP_BATCH) && !session->greeted)) {
        hold(op);
        return;
    }
    if (op->marks & OP_BATCH) {
        op->driver = batch_drive;
        op_enqueue(op);
        return;
    }
    if (op->public.flags & (WEFT_ARRIVAL | WEFT_HANDOVER))
        ask_for_receipt(op);

    const struct route *route =
        table_lookup(session->table, op->public.kind, op->public.length, op->traits);

    op->table = session->table;
    if ((op->public.flags & WEFT_NOW) && route)
        route = route_for_now(op, route);
    if (!session->greeted && !may_leave_before_handshake(op, route)) {
        hold(op);
    } else if (!route) {
        fail_for_no_route(op);
    } else {
        if (unlikely(op->owner->station.trace)) {
            struct trace_point at = peer_trace_point(peer, NULL);

            trace_route(op->owner->station.trace, &at, op->id, op->public.kind, op->public.length,
                        route->declared->name);
        }
        enter_route(op, route);
    }
}

static void pass_fence(struct op *op)
{
    struct queues *queues = queues_of(op->peer);
    bool was_in_line = queues->in_line || !queues->one_sided_running;
    uint32_t id = op->id;

    if (!op_is_one_sided(op)) {
        choose_route(op);
        return;
    }
    if ((op->public.flags & WEFT_FENCE) && queues->one_sided_running) {
        queues->fence_stands = true;
        op->peer->plain_limit = 0;
    }
    op->marks |= OP_RUNNING;
    queues->one_sided_running++;
    queues->in_line = false;
    choose_route(op);
    if (op->id == id)
        queues->in_line = was_in_line && ordered_is_in_line(op);
}

static bool must_wait_at_fence(struct op *op)
{
    const struct queues *queues = queues_of(op->peer);

    return queues->one_sided_running && ((op->public.flags & WEFT_FENCE) || queues->fence_stands) &&
           !ordered_may_follow(op);
}

static void admit(struct op *op)
{
    struct peer *peer = op->peer;

    op_activate(op);
    op->owner->room--;
    op->owner->copied_bytes += op_copied_bytes(op);
    peer->session.addressed = true;
    if (op->public.kind == WEFT_SEND || op->public.kind == WEFT_ATOMIC) {
        op->marks |= OP_HAS_MSG_ID;
        op->msg_id = peer->session.next_msg_id++;
    }
    if (op_is_one_sided(op))
        scopes_enter(op);
}

void send_piece(struct op *op, const struct route *route)
{
    admit(op);
    op->table = op->peer->session.table;
    if (route)
        enter_route(op, route);
    else
        choose_route(op);
}

void send_submit(struct op *op)
{
    struct peer *peer = op->peer;

    admit(op);
    if (peer->state == PEER_IDLE)
        peer_connect(peer);
    if (list_empty(&queues_of(peer)->fenced) && !must_wait_at_fence(op)) {
        pass_fence(op);
        return;
    }
    list_append(&queues_of(peer)->fenced, &op->queue);
    peer->plain_limit = 0;
}

void send_matched(struct op *op)
{
    if ((op->marks & OP_ANNOUNCED) && !op->route && list_empty(&op->queue))
        choose_route(op);
    else
        op->owner->station.stats->dropped_packets++;
}

void send_forget_tables(struct operations *operations)
{
    struct station *station = &operations->station;

    for (uint32_t slot = 0; slot < station->peers.used; slot++) {
        if (station->peers.slots[slot])
            table_keep(station->peers.slots[slot]->session.table);
    }
    for (uint32_t i = 0; i < operations->store.count; i++)
        table_keep(op_at(operations, i)->table);
    tables_prune(&station->tables);
}

void send_throttle(struct peer *peer, uint32_t turn)
{
    if ((int32_t)(turn - queues_of(peer)->their_turn) > 0)
        queues_of(peer)->their_turn = turn;
    queues_refresh(peer);
}

static void release_waiting(struct peer *peer)
{
    struct list held;
    struct op *op;

    peer->may_release = false;
    credit_settle(peer);
    list_init(&held);
    list_splice(&held, &queues_of(peer)->held);
    while ((op = first_op(&held))) {
        list_remove(&op->queue);
        choose_route(op);
    }
    if (list_empty(&queues_of(peer)->held))
        peer->session.held_since_ns = 0;
    while ((op = first_op(&queues_of(peer)->fenced)) && !must_wait_at_fence(op)) {
        list_remove(&op->queue);
        pass_fence(op);
    }
}

bool send_resume(struct peer *peer)
{
    struct op *op;

    if (peer->may_release)
        release_waiting(peer);
    do {
        while ((op = first_op(&queues_of(peer)->runnable))) {
            if (!step(op))
                return false;
        }
    } while (credit_release_one(peer));
    return true;
}

static bool can_take_over(const struct op *op, const struct route *route)
{
    uint32_t resumes =
        WEFT_ROUTE_RESUMES | (op->table->terms.peer_is_weft ? WEFT_ROUTE_RESUMES_WITH_WEFT : 0);

    return !op_is_packed(op) && is_able(op, route) &&
           (!op->public.resumed || (route->declared->flags & resumes)) &&
           (op->peer->session.greeted || route->baseline);
}

static void count_fallback(struct op *op, const struct route *to, int reason, const char *cause)
{
    const struct route *from = op->route;
    struct weft_stats *stats = op->owner->station.stats;
    struct weft_fallback_stats *entry = stats->fallbacks;
    struct weft_fallback_stats *end = entry + stats->fallback_count;

    if (unlikely(op->owner->station.trace)) {
        struct trace_point at = peer_trace_point(op->peer, NULL);

        trace_fallback(op->owner->station.trace, &at, op->id, from->declared->name,
                       to->declared->name, reason);
    }
    while (entry < end &&
           (entry->from != from->counter || entry->to != to->counter || entry->reason != reason))
        entry++;
    if (entry < end) {
        entry->count++;
        return;
    }
    log_write(op->owner->station.context->log, WEFT_LOG_NOTICE,
              "%s falls back to %s for peer %s of endpoint %s (%s): %s", from->declared->name,
              to->declared->name, op->peer->who.name, op->owner->station.who.name,
              weft_status_name(reason), cause);
    if (stats->fallback_count < WEFT_MAX_FALLBACK_KINDS) {
        *entry =
            (struct weft_fallback_stats){(uint16_t)from->counter, (uint16_t)to->counter, reason, 1};
        stats->fallback_count++;
    }
}

void send_fall_back(struct op *op, int reason)
{
    const struct plan *plan = op->table->plan;
    const struct route *from = op->route;
    const struct route_settings *settings =
        &plan->config->routes[from->index].on[op->table->terms.hardware];
    char cause[512];

    snprintf(cause, sizeof(cause), "%s", weft_last_error());
    op->public.resumed = op->public.kind == WEFT_SEND && (op->marks & OP_ROUTE_SENT);
    for (unsigned i = 0; i < settings->fallback_count; i++) {
        const struct route *to = &plan->routes[settings->fallback[i]];

        if (!can_take_over(op, to))
            continue;
        op_leave_route(op);
        if (!op->public.resumed)
            op->public.done = 0;
        op->marks &= ~(uint32_t)(OP_STARTING | OP_FINISHED | OP_AWAITS_RECEIPT | OP_HAS_REMOTE_ID);
        op->vendor_code = 0;
        count_fallback(op, to, reason, cause);
        enter_route(op, to);
        return;
    }
    op_fail(op,
            weft_fail(reason, "%s (%s), and route.%s.fallback names no route that can take over",
                      cause, weft_status_name(reason), from->declared->name));
}
