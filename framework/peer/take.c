/* Taking each numbered packet once, in whatever order and however often it comes. */
#include "base/bytes.h"
#include "peer.h"
#include <stdlib.h>

/* With no packet of ours to carry it, an acknowledgement goes by itself after this much. */
#define ACK_COST (512U << 10)
#define FRAME_COST 128

#define LONGEST_PACKET (16U << 20)

/* A packet that is coming in pieces. */
struct assembly {
    struct list node;
    uint32_t number;
    size_t length, missing_units;
    uint8_t bytes[]; /* then a flag for each unit that has come */
};

static bool is_ahead(const struct numbering *numbering, uint32_t number)
{
    return numbering->ahead && numbering->ahead[number % WINDOW_PACKETS / 64] >> number % 64 & 1;
}

static void flip_ahead(struct numbering *numbering, uint32_t number)
{
    numbering->ahead[number % WINDOW_PACKETS / 64] ^= UINT64_C(1) << number % 64;
}

static void drop_assembly(struct numbering *numbering, struct assembly *assembly)
{
    numbering->assembly_bytes -= assembly->length;
    list_remove(&assembly->node);
    free(assembly);
}

static struct assembly *find_assembly(struct numbering *numbering, uint32_t number)
{
    weft_list_each (node, &numbering->assemblies) {
        if (container_of(node, struct assembly, node)->number == number)
            return container_of(node, struct assembly, node);
    }
    return NULL;
}

static size_t units_in(size_t length)
{
    return (length + PIECE_UNIT - 1) / PIECE_UNIT;
}

/* The assembly that the piece has been added to. NULL if it does not fit one. */
static struct assembly *add_piece(struct numbering *numbering, uint32_t number,
                                  const uint8_t *frame, size_t size)
{
    if (size <= PIECE_SIZE)
        return NULL;

    size_t offset = load32(frame + PIECE_OFFSET), total = load32(frame + PIECE_TOTAL);
    size_t length = size - PIECE_SIZE, end = offset + length;
    struct assembly *assembly = find_assembly(numbering, number);

    if (total <= PIECE_UNIT || total > LONGEST_PACKET || end > total || offset % PIECE_UNIT ||
        (end % PIECE_UNIT && end != total))
        return NULL;
    if (!assembly && numbering->assembly_bytes <= WINDOW_BYTES &&
        (assembly = calloc(1, sizeof(*assembly) + total + units_in(total)))) {
        *assembly = (struct assembly){.number = number, .length = total, units_in(total)};
        numbering->assembly_bytes += total;
        list_append(&numbering->assemblies, &assembly->node);
    }
    if (!assembly || assembly->length != total)
        return NULL;
    memcpy(assembly->bytes + offset, frame + PIECE_SIZE, length);
    for (size_t unit = offset / PIECE_UNIT; unit < units_in(end); unit++) {
        assembly->missing_units -= !assembly->bytes[total + unit];
        assembly->bytes[total + unit] = true;
    }
    return assembly;
}

static void note_taken(struct peer *peer, uint32_t number, size_t size)
{
    struct numbering *numbering = peer->numbering;
    struct assembly *assembly = find_assembly(numbering, number);

    if (assembly)
        drop_assembly(numbering, assembly);
    if (number != numbering->received) {
        flip_ahead(numbering, number);
    } else {
        while (is_ahead(numbering, ++numbering->received))
            flip_ahead(numbering, numbering->received);
    }
    numbering->in_use = true;
    numbering->unacknowledged_cost += (uint32_t)size + FRAME_COST;
    peer_watch(peer);
    if (numbering->unacknowledged_cost >= ACK_COST) {
        numbering->owes_ack = true;
        peer_schedule(peer);
    }
}

/* Its sender still has it, and sends it again when asked. */
static int lose_frame(struct peer *peer)
{
    peer->station->stats->dropped_packets++;
    epoch_sync(peer, SYNC_ASK);
    return WEFT_OK;
}

int frame_take(struct link *link, const uint8_t *frame, size_t size, frame_deliver_fn *deliver)
{
    struct peer *peer = link->peer;
    uint32_t number = load32(frame + FRAME_NUMBER), epoch = load32(frame + FRAME_EPOCH);
    const uint8_t *packet = frame + FRAME_SIZE;
    size_t length = size - FRAME_SIZE;

    if (link->ended || peer->state == PEER_FAILED ||
        (unlikely(!peer_is_numbered(peer) || epoch != (uint32_t)peer->numbering->epoch) &&
         !epoch_admit(peer, epoch)))
        return WEFT_OK;

    struct numbering *numbering = peer->numbering;

    link->heard = true;
    kept_acknowledge(peer, load32(frame + FRAME_RECEIVED));
    if (!length || number - numbering->received >= WINDOW_PACKETS || is_ahead(numbering, number))
        return WEFT_OK;
    if (number != numbering->received && !numbering->ahead &&
        !(numbering->ahead = calloc(WINDOW_PACKETS / 64, sizeof(*numbering->ahead))))
        return lose_frame(peer);
    if (unlikely(load32(frame) >> 16 & FRAME_PIECE)) {
        const struct assembly *assembly = add_piece(numbering, number, frame, size);

        if (!assembly)
            return lose_frame(peer);
        if (assembly->missing_units)
            return WEFT_OK;
        packet = assembly->bytes;
        length = assembly->length;
    }

    int status = deliver(link, packet, length);

    /* A goodbye ends the session that it came in. */
    if (status == WEFT_OK && epoch == (uint32_t)numbering->epoch)
        note_taken(peer, number, length);
    return status;
}

void frames_clear(struct peer *peer)
{
    struct numbering *numbering = peer->numbering;

    weft_list_each_safe (node, &numbering->assemblies)
        drop_assembly(numbering, container_of(node, struct assembly, node));
    free(numbering->ahead);
    numbering->ahead = NULL;
}
