/* Numbered packets, for hardware that can lose what it has accepted. Each travels in a frame, and
 * its sender keeps it until the peer has acknowledged it, to send it again on a new link. */
#ifndef FRAMEWORK_NUMBERING_H
#define FRAMEWORK_NUMBERING_H

#include "wire/wire.h"
#include <weft/kit/list.h>

/* The most that may be unacknowledged. */
#define WINDOW_PACKETS 32768
#define WINDOW_BYTES (8U << 20)

/* A packet that is too long for the link goes in pieces, which start at multiples of this. */
#define PIECE_UNIT 512

struct link;
struct peer;
struct station;

/* A ticket that no operation stands behind. Like one, it starts with its kind. */
struct own_ticket {
    _Alignas(struct weft_op) uint32_t kind;
    uint32_t out; /* how often hardware holds it */
};

enum {
    TICKET_PROBE = WEFT_EVENT,
    TICKET_KEPT,
    TICKET_SLICE,
};

static inline uint32_t ticket_kind(const struct weft_op *ticket)
{
    return *(const uint32_t *)ticket;
}

struct numbering {
    bool on;
    bool awaits_sync; /* nothing is sent until the peer has said what it has */
    bool owes_sync, owes_ack;
    bool deaf;    /* packets with no frame are of an old session */
    bool moved;   /* it has been on more than one kind of hardware */
    bool in_use;  /* since the last search for idle links */
    bool checked; /* its link has been opened once since it was closed as idle */
    uint16_t sync_flags;
    uint32_t mtu; /* of the first link, for good: operations and kept packets rely on it */
    uint64_t epoch;
    uint64_t scouted_ns; /* when the hardware that it fell back from was last tried */

    uint32_t next;         /* the number of the next packet */
    uint32_t told_of_park; /* the peer asks for those before this if it lacks any */
    struct list kept;      /* by number */
    struct list lent;      /* those whose payload is still in an operation's buffer */
    struct kept *unsent;   /* the first that the link has not been given */
    size_t unsent_offset, kept_bytes;
    struct kept *spare;   /* for the reserved packet */
    uint8_t *room;        /* the hardware's, or NULL if the packet goes in pieces */
    struct link *carrier; /* whose room it is */
    uint64_t ask_at_ns, ask_pause_ns;

    uint32_t received; /* all before this number have been taken */
    uint32_t unacknowledged_cost;
    uint64_t *ahead; /* a bit for each later one that has */
    struct list assemblies;
    size_t assembly_bytes;

    struct rails *rails; /* NULL until an operation needs them */
};

/* ---- keep.c: the sending side ---- */

/* Stands in, read-only, for that of a peer that has no sessions. */
extern const struct numbering no_numbering;

void numbering_init(struct numbering *numbering);

/* What a numbered session sends through, in place of its link's hardware. */
extern const struct weft_hardware numbered_hardware;

void kept_returned(struct weft_op *ticket, int status);

/* Frees the packets before this number. */
void kept_acknowledge(struct peer *peer, uint32_t received);

/* Has all that is kept sent again. */
void kept_rewind(struct peer *peer);

/* Sends what the link has not been given, and any acknowledgement that is owed, and frees
 * operations' buffers. Returns false if some must wait for room. */
bool kept_flush(struct peer *peer);

/* Gives operations their tickets back without waiting for a link. */
void kept_let_go(struct peer *peer);

/* Drops all that the two sides keep, and returns the tickets. */
void numbering_clear(struct peer *peer);

/* Frees those whose tickets closed hardware has forgotten. */
void kept_fini(struct station *station);

/* ---- take.c: the receiving side ---- */

typedef int frame_deliver_fn(struct link *link, const uint8_t *packet, size_t size);

/* Hands the frame's packet on, unless that has been done. Returns as weft_link_receive(). */
int frame_take(struct link *link, const uint8_t *frame, size_t size, frame_deliver_fn *deliver);

void frames_clear(struct peer *peer);

#endif
