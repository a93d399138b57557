#include "pull.h"
#include <string.h>

/* Only peers that also have this bit are known to answer a READ_NACK for a write correctly. */
#define FEATURE_UNSOLICITED_WRITE 8
#define RETRY_NS 1000000

struct fetch {
    uint64_t from;    /* the bytes before this come in packets */
    uint64_t arrived; /* of those */
    int reason;       /* why the read cannot be done */
    bool read;
    struct weft_continuation then;
};

static int await_answer(struct weft_module *self, struct weft_op *op)
{
    return WEFT_POSTED;
}

int pull_offer_then(struct weft_module *self, struct weft_op *op,
                    struct weft_remote ranges[WEFT_MAX_REMOTE], struct weft_continuation then)
{
    *(struct weft_continuation *)weft_op_drive(op, self, await_answer) = then;
    return weft_op_register(op, WEFT_REMOTE_READABLE, ranges);
}

int pull_offer(struct weft_module *self, struct weft_op *op,
               struct weft_remote ranges[WEFT_MAX_REMOTE])
{
    return pull_offer_then(self, op, ranges, (struct weft_continuation){0});
}

int pull_receive_end(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet)
{
    const struct weft_continuation *then = weft_op_state(op, await_answer);

    return then ? weft_op_continue(op, *then) : WEFT_STRAY;
}

/* libfabric never reads the recv_id of a READ_NACK, so between Weft peers it carries the reason. */
int pull_receive_nack(struct weft_module *self, struct weft_op *op,
                      const struct weft_packet *packet)
{
    if (!weft_op_state(op, await_answer))
        return WEFT_STRAY;
    if (weft_op_peer_is_weft(op) && packet->own[0] == (uint64_t)-WEFT_ERR_READ_DENIED)
        return weft_fail(
            WEFT_ERR_READ_DENIED,
            "the peer is not allowed to read this process's memory "
            "(`weft info` there says why), or its traffic has moved to other hardware");
    return weft_fail(WEFT_ERR_NO_REGISTRATION, "the peer cannot register its buffer: raise its "
                                               "memory.max_registrations or locked-memory limit");
}

/* A Weft peer that offers a pull does, even if its roster after a live swap has yet to say so. */
static bool takes_nack(const struct weft_op *op)
{
    if (weft_op_peer_is_weft(op))
        return true;
    return weft_op_peer_has(op, FEATURE_READ_NACK) &&
           (op->kind == WEFT_SEND || weft_op_peer_has(op, FEATURE_UNSOLICITED_WRITE));
}

/* Reads what fits the buffer. Returns WEFT_DONE also once it is clear that it cannot. */
static int read_rest(struct weft_op *op, struct fetch *fetch)
{
    uint64_t to = op->capacity < op->length ? op->capacity : op->length;
    int result =
        fetch->from < to ? weft_op_transfer(op, WEFT_TRANSFER_READ, fetch->from, to) : WEFT_DONE;

    if (result == WEFT_DONE) {
        fetch->read = true;
    } else if ((result == WEFT_ERR_NO_REGISTRATION || result == WEFT_ERR_READ_DENIED) &&
               takes_nack(op)) {
        fetch->reason = result;
        return WEFT_DONE;
    } else if (result == WEFT_ERR_NO_REGISTRATION) {
        /* The peer cannot be asked to fall back, or has yet to say that it can. */
        return weft_op_pause(op, RETRY_NS);
    }
    return result;
}

static int drive_fetch(struct weft_module *self, struct weft_op *op)
{
    struct fetch *fetch = weft_op_state(op, drive_fetch);

    if (!fetch->read && !fetch->reason) {
        int result = read_rest(op, fetch);

        if (result != WEFT_DONE)
            return result;
    }
    /* A fallback carries on behind the packets' bytes, so either answer waits for them all. */
    if (fetch->arrived < fetch->from)
        return WEFT_POSTED;
    if (fetch->from == op->length)
        return weft_op_continue(op, fetch->then);

    struct weft_outgoing out = {.type = fetch->reason ? READ_NACK : EOR,
                                .own = {(uint64_t)-fetch->reason}};
    int64_t sent = weft_op_send(op, &out);

    if (sent < 0)
        return (int)sent;
    return fetch->reason ? WEFT_HANDED_BACK : weft_op_continue(op, fetch->then);
}

static bool take_ranges(struct weft_op *op, const uint8_t *ranges, uint64_t count)
{
    uint64_t total = 0;

    memcpy(op->remote, ranges, count * sizeof(*op->remote));
    op->remote_count = (uint8_t)count;
    for (uint64_t i = 0; i < count; i++) {
        if (__builtin_add_overflow(total, op->remote[i].length, &total))
            return false;
    }
    return total >= op->length;
}

int pull_fetch_then(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet,
                    uint64_t count, uint64_t from, struct weft_continuation then)
{
    struct fetch *fetch = weft_op_state(op, drive_fetch);
    size_t ranges_size = count * sizeof(struct weft_remote);

    if (count > WEFT_MAX_REMOTE || ranges_size > packet->payload_length || from > op->length)
        return weft_fail(WEFT_ERR_PROTOCOL,
                         "the peer's request does not hold the ranges it counts");
    if (!fetch) {
        if (op->done)
            return WEFT_STRAY;
        if (!take_ranges(op, packet->payload, count) && from < op->length)
            return weft_fail(WEFT_ERR_PROTOCOL, "the peer's ranges are shorter than its message");
        fetch = weft_op_drive(op, self, drive_fetch);
        fetch->from = from;
        fetch->then = then;
    }

    size_t length = packet->payload_length - ranges_size;

    if (from != fetch->from || packet->offset > from || length > from - packet->offset)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer sent bytes that it had left to be read");

    int status = weft_op_store(op, packet->offset, packet->payload + ranges_size, length);

    fetch->arrived += length;
    return status ? status : drive_fetch(self, op);
}

int pull_fetch(struct weft_module *self, struct weft_op *op, const struct weft_packet *packet,
               uint64_t count, uint64_t from)
{
    return pull_fetch_then(self, op, packet, count, from, (struct weft_continuation){0});
}
