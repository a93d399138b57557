/* What the application and the peer are told about how an operation ended. */
#include "base/bytes.h"
#include "memory/registry.h"
#include "op.h"
#include <inttypes.h>

#define MAX_COMPLAINT 400

/* What the id of a REJECT is. */
enum reject_flag {
    REJECT_OP = 0x1,
    REJECT_MSG_ID = 0x2,
};

static uint32_t reported_kind(const struct op *op)
{
    if (!op->public.incoming)
        return op->public.kind;
    return op->public.kind == WEFT_SEND ? WEFT_RECV : WEFT_REMOTE_WRITE;
}

static void describe(const struct op *op, const char *cause, char *text)
{
    static const char *const names[] = {"send",    "write", "read",           "atomic",
                                        "receive", "flush", "write with data"};
    uint32_t kind = reported_kind(op);
    char size[40] = "", tag[40] = "";

    if (kind != WEFT_FLUSH)
        snprintf(size, sizeof(size), " of %" PRIu64 " bytes",
                 op->public.length || kind != WEFT_RECV ? op->public.length : op->public.capacity);
    if (op->public.flags & WEFT_TAGGED)
        snprintf(tag, sizeof(tag), " with tag 0x%" PRIx64, op->tag);
    snprintf(text, ERROR_SIZE, "%s%s%s %s %s failed: %s", names[kind], size, tag,
             op->public.incoming || kind == WEFT_READ ? "from" : "to",
             op->peer ? op->peer->who.name : "any peer",
             cause ? cause : weft_status_name(op->status));
}

static __attribute__((noinline)) void report_error(struct op *op,
                                                   struct weft_completion *completion)
{
    char cause[160], text[ERROR_SIZE];

    if (!op->status)
        snprintf(cause, sizeof(cause),
                 "the buffer holds only %" PRIu64
                 " bytes, so the rest was dropped: post a larger one",
                 op->public.capacity);
    describe(op, op->status ? op->cause : cause, text);
    completion->error = text;
    op->owner->station.stats->failed_operations +=
        op->status != WEFT_ERR_CANCELED || completion->kind != WEFT_RECV;
    operations_complete(op->owner, completion);
}

static void count(const struct op *op)
{
    struct weft_stats *stats = op->owner->station.stats;

    if (op->route) {
        struct weft_traffic_stats *carried = op->owner->station.carried[op->table->terms.hardware];

        carried[op->route->counter].operations++;
        carried[op->route->counter].bytes += op->public.length;
        stats->routes[op->route->counter].operations++;
        stats->routes[op->route->counter].bytes += op->public.length;
    } else if (reported_kind(op) == WEFT_RECV && !(op->public.flags & WEFT_MULTI)) {
        stats->messages_received++;
        stats->bytes_received += op->public.length;
    }
}

/* Whether the application hears of it, and as what. */
static bool choose_kind(const struct op *op, bool reported, uint32_t *kind)
{
    *kind = reported_kind(op);
    if (op->marks & OP_PIECE)
        return false;
    if (*kind == WEFT_REMOTE_WRITE)
        return op->public.kind == WEFT_WRITE && (op->public.flags & WEFT_DATA);
    if (!reported && !(op->public.flags & WEFT_INJECT))
        return true;
    *kind = WEFT_EVENT;
    /* Cancelling does not undo what has left, and a lost peer has an event of its own. */
    if (op->status == WEFT_ERR_CANCELED)
        return !reported;
    return op->status && op->peer->state != PEER_FAILED;
}

static __attribute__((noinline)) void report_access(struct op *op, const struct weft_region *region)
{
    operations_complete(op->owner, &(struct weft_completion){.kind = WEFT_REMOTE_ACCESS,
                                                             .peer = op->peer->handle,
                                                             .peer_context = op->peer->context,
                                                             .tag = weft_region_key(region),
                                                             .data = op->exposed_for});
}

void op_report(struct op *op)
{
    const struct weft_op *public = &op->public;
    bool reported = op->marks & OP_REPORTED;
    uint32_t kind;

    op->owner->unfinished -= (op->marks & OP_UNFINISHED) != 0;
    op->marks = (op->marks | OP_REPORTED) & ~(uint32_t)OP_UNFINISHED;
    if (!reported && !op->status)
        count(op);
    for (unsigned i = 0; i < op->exposed_count && !reported && !op->status; i++)
        if (region_is_reported(op->exposed[i]))
            report_access(op, op->exposed[i]);
    if (!choose_kind(op, reported, &kind))
        return;

    struct weft_completion completion = {
        .kind = kind,
        .flags = public->flags & ~(op->marks & OP_ON_ARRIVAL ? WEFT_DELIVERY : 0U),
        .status = op->status,
        .vendor_code = op->vendor_code,
        .context = op->context,
        .peer = op->peer ? op->peer->handle : WEFT_ANY_PEER,
        .peer_context = op->peer ? op->peer->context : NULL,
        .tag = op->tag,
        .data = op->data,
        .length = op->status ? 0 : min_u64(public->length, public->capacity),
        .full_length = public->length,
        .buffer = kind == WEFT_RECV && op->iov_count ? op->iov[0].iov_base : NULL,
    };

    if (!op->status && public->length > public->capacity && !(public->flags & WEFT_DISCARD))
        completion.status = WEFT_ERR_TRUNCATED;
    if (completion.status)
        report_error(op, &completion);
    else
        operations_complete(op->owner, &completion);
}

static void complain(struct peer *peer, struct headers *headers, int status, const char *cause)
{
    headers->packet.own[0] = (uint32_t)-status;
    outbox_control(peer, headers, cause, cause ? strnlen(cause, MAX_COMPLAINT) : 0);
}

static void reject(struct peer *peer, uint16_t flags, uint32_t id, int status, const char *cause)
{
    struct headers headers = {.packet = {.type = TYPE_REJECT, .flags = flags, .own = {0, id}}};

    complain(peer, &headers, status, cause);
}

void reject_message(struct peer *peer, uint32_t msg_id)
{
    peer->station->stats->rejected_requests++;
    reject(peer, REJECT_MSG_ID, msg_id, WEFT_ERR_REJECTED, weft_last_error());
}

void reject_op(struct peer *peer, uint32_t remote_id, int status)
{
    reject(peer, REJECT_OP, remote_id, status, weft_last_error());
}

/* The peer takes messages in order, so it must learn that this one will not come. */
static void abandon(struct op *op)
{
    struct peer *peer = op->peer;
    struct session *session = &peer->session;
    struct headers headers = {.packet.type = TYPE_ABANDON};
    bool unseen = !(op->marks & (OP_ROUTE_SENT | OP_ANNOUNCED));

    if (unseen && op->msg_id + 1 == session->next_msg_id) {
        session->next_msg_id--;
        return;
    }
    session->owes_msg_id |= unseen;
    if (unseen && session->handshake_received && !peer_is_weft(peer)) {
        weft_fail(op->status,
                  "a message to it could not be sent, and only a Weft peer can go on "
                  "after that: %s",
                  op->cause ? op->cause : "");
        peer_lose(peer, op->status, 0);
    }
    headers.field[WEFT_FIELD_MSG_ID] = op->msg_id;
    complain(peer, &headers, op->status, op->cause);
}

void op_tell_peer(struct op *op)
{
    bool is_request = op->public.incoming && op->public.kind != WEFT_SEND;

    op->owner->station.stats->rejected_requests += is_request;
    if (!op->public.incoming && (op->marks & OP_HAS_MSG_ID))
        abandon(op);
    else if (op->marks & OP_HAS_REMOTE_ID)
        reject(op->peer, REJECT_OP, op->remote_id, op->status, op->cause);
    else if (is_request)
        reject(op->peer, 0, 0, op->status, op->cause);
}

int peer_complaint(const struct decoded *decoded)
{
    const struct weft_packet *packet = &decoded->headers.packet;
    size_t length = min_u64(packet->payload_length, MAX_COMPLAINT);
    char text[MAX_COMPLAINT + 1];
    int status =
        packet->own[0] > 1 && packet->own[0] < 256 ? -(int)packet->own[0] : WEFT_ERR_REJECTED;

    for (size_t i = 0; i < length; i++) {
        uint8_t byte = packet->payload[i];

        text[i] = byte >= ' ' && byte <= '~' ? (char)byte : '?';
    }
    text[length] = '\0';
    return weft_fail(status, "the peer gave it up: %s", length ? text : weft_status_name(status));
}

/* Messages are rejected in order, so the one that is meant is among the oldest. */
static struct op *find_by_msg_id(struct peer *peer, uint32_t msg_id)
{
    weft_list_each (node, &queues_of(peer)->tied) {
        struct op *op = container_of(node, struct op, sibling);

        if ((op->marks & OP_HAS_MSG_ID) && !op->public.incoming && !op->status &&
            (int32_t)(op->msg_id - msg_id) >= 0)
            return op->msg_id == msg_id ? op : NULL;
    }
    return NULL;
}

void reject_receive(struct peer *peer, const struct decoded *decoded)
{
    const struct weft_packet *packet = &decoded->headers.packet;
    uint32_t id = (uint32_t)packet->own[1];
    int status = peer_complaint(decoded);
    struct op *op = NULL;
    char text[ERROR_SIZE];

    if (packet->flags & REJECT_OP)
        op = op_find(peer, id);
    else if (packet->flags & REJECT_MSG_ID)
        op = find_by_msg_id(peer, id);
    if (op) {
        op->marks |= OP_PEER_KNOWS;
        op_fail(op, status);
    } else if (!(packet->flags & REJECT_OP)) {
        snprintf(text, sizeof(text), "an operation to %s failed after it had completed: %s",
                 peer->who.name, weft_last_error());
        peer->station->stats->failed_operations++;
        operations_complete(operations_of(peer),
                            &(struct weft_completion){.kind = WEFT_EVENT,
                                                      .status = status,
                                                      .peer = peer->handle,
                                                      .peer_context = peer->context,
                                                      .error = text});
    }
}

void weft_link_written(struct weft_link *link, uint32_t data, uint64_t length, int status)
{
    struct peer *peer = ((struct link *)link)->peer;
    char text[ERROR_SIZE];

    peer->heard = true;
    if (status) {
        snprintf(text, sizeof(text), "write with data from %s failed: %s", peer->who.name,
                 weft_last_error());
        peer->station->stats->rejected_requests++;
    }
    operations_complete(operations_of(peer),
                        &(struct weft_completion){.kind = WEFT_REMOTE_WRITE,
                                                  .flags = WEFT_DATA,
                                                  .status = status,
                                                  .peer = peer->handle,
                                                  .peer_context = peer->context,
                                                  .data = data,
                                                  .length = status ? 0 : length,
                                                  .full_length = length,
                                                  .error = status ? text : NULL});
}
