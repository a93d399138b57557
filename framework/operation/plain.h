/* The first case of sending. A plain message fits one packet of its route's plain types and has
 * nothing in its way, so it needs no operation and no step.
 *
 * `form` is WEFT_TAGGED and WEFT_DATA. It is a constant, so each form gets its own straight code.
 */
#ifndef FRAMEWORK_PLAIN_H
#define FRAMEWORK_PLAIN_H

#include "base/bytes.h"
#include "op.h"

#define FORM_FLAGS (WEFT_TAGGED | WEFT_DATA)
#define FOR_EACH_FORM static inline __attribute__((always_inline))

/* Writes the records that its operation would have. */
void plain_trace(struct peer *peer, const uint8_t *packet, size_t size, size_t length);

static inline size_t plain_header_size(uint32_t form)
{
    return PLAIN_HEADER_SIZE + (form & WEFT_TAGGED ? 8 : 0) + (form & WEFT_DATA ? 8 : 0);
}

static inline bool is_plain(const struct peer *peer, const void *buffer, size_t length,
                            uint32_t flags)
{
    return length < peer->plain_limit &&
           (flags & queues_of(peer)->plain_mask) == queues_of(peer)->plain_flags &&
           (buffer || !length) &&
           (flags & (WEFT_COPY | WEFT_INJECT)
                ? length <= WEFT_MAX_INJECT && (~flags & (WEFT_INJECT | WEFT_HANDOVER))
                : !(flags & WEFT_NOW));
}

/* Builds the packet in the hardware's memory. Returns false if it has not left. */
FOR_EACH_FORM bool plain_transmit(uint32_t form, struct operations *operations, struct peer *peer,
                                  const void *buffer, size_t length, uint64_t tag, uint64_t data,
                                  uint32_t flags)
{
    struct weft_link *link = &peer->link->public;
    size_t size = plain_header_size(form) + length;
    uint64_t wire_flags =
        WIRE_MESSAGE | (form & WEFT_TAGGED ? WIRE_TAGGED : 0) | (form & WEFT_DATA ? WIRE_DATA : 0);

    link->hints = hints_of(flags);

    uint8_t *room = peer->hardware->reserve(link, size);

    if (unlikely(!room))
        return false;
    /* The receiver polls the first cache line, so that is written last and in one go. */
    copy_bytes(room + plain_header_size(form), buffer, length);
    store64(room, queues_of(peer)->plain_types[form & WEFT_TAGGED] | WIRE_VERSION << 8 |
                      wire_flags << 16 | (uint64_t)peer->session.next_msg_id << 32);
    if (form & WEFT_TAGGED)
        store64(room + PLAIN_HEADER_SIZE, tag);
    if (form & WEFT_DATA)
        store64(room + plain_header_size(form) - 8, data);
    if (unlikely(operations->station.trace))
        plain_trace(peer, room, size, length);
    if (unlikely(peer->hardware->commit(link, size, NULL) < 0))
        return false;
    peer->session.next_msg_id++;
    credit_spend(peer, size);
    return true;
}

/* Sends and completes the message if it is plain. Otherwise it changes nothing. */
FOR_EACH_FORM bool plain_send(uint32_t form, struct operations *operations, weft_peer_t handle,
                              const void *buffer, size_t length, uint64_t tag, uint64_t data,
                              uint32_t flags, void *context)
{
    struct peer *peer = peer_find(&operations->station, handle);

    if (unlikely(!peer || !is_plain(peer, buffer, length, flags) || !operations->room ||
                 !plain_transmit(form, operations, peer, buffer, length, tag, data, flags)))
        return false;
    queues_of(peer)->plain_stats->operations++;
    queues_of(peer)->plain_stats->bytes += length;
    queues_of(peer)->plain_carried->operations++;
    queues_of(peer)->plain_carried->bytes += length;
    operations->unpolled_cost += MESSAGE_COST + length;
    if (flags & WEFT_INJECT)
        return true;

    /* Field by field, since gcc would start an initializer with a slow string instruction. */
    struct weft_completion completion;

    completion.kind = WEFT_SEND;
    completion.flags = flags;
    completion.status = completion.vendor_code = 0;
    completion.context = context;
    completion.peer = handle;
    completion.peer_context = peer->context;
    completion.tag = tag;
    completion.data = data;
    completion.length = completion.full_length = length;
    completion.buffer = NULL;
    completion.error = NULL;
    operations_complete(operations, &completion);
    return true;
}

#endif
