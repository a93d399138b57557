/* The consumer of rings: which ones a poll looks at, and going to sleep.
 *
 * A lane that has been idle for a while is parked: its bell is set as for sleep, and polls pass it
 * by until its sender rings the inbox's doorbell. So a poll costs what the busy peers make it cost.
 * A ring with a socket has no doorbell, and is always polled. */
#include "ring.h"

#define POLL_PACKETS 32        /* from one ring in one poll */
#define POLL_BYTES (16u << 10) /* the same; it also keeps a producer of large packets busy */
#define FEW_LANES 4            /* so few cost less to poll than to park */
#define LOOKS_PER_SWEEP 8192
#define SWEEPS_PER_BARRIER 128 /* parking a lane in BELL_POLLING interrupts other processes */

/* ---- Consuming ---- */

static inline uint64_t next_word(const struct ring *ring)
{
    return atomic_load_explicit(frame_at(ring, ring->position), memory_order_acquire);
}

static inline bool has_frame(const struct ring *ring)
{
    return frame_is_at(next_word(ring), ring->position);
}

static SLOW_PATH bool take_control_frame(struct peer *peer, uint32_t kind_and_length)
{
    struct ring *ring = &peer->in;
    struct written written;

    if (kind_and_length == FRAME_WRAP << FRAME_LENGTH_BITS) {
        ring->position = next_lap(ring);
        return true;
    }
    if (kind_and_length == FRAME_END << FRAME_LENGTH_BITS) {
        peer_gone(peer);
        return false;
    }
    if (kind_and_length != (FRAME_WRITTEN << FRAME_LENGTH_BITS | sizeof(written))) {
        peer_corrupt(peer, "its ring holds a frame of an unknown kind or an impossible length");
        return false;
    }
    memcpy(&written, frame_at(ring, ring->position) + 1, sizeof(written));
    ring->position += frame_size(sizeof(written));
    weft_link_written(peer->link, written.data, written.length,
                      written.refused
                          ? weft_fail(WEFT_ERR_ACCESS, "its key, range or access right was refused")
                          : WEFT_OK);
    return true;
}

/* Returns whether the frame is done with. */
static inline bool take_frame(struct peer *peer, uint64_t word)
{
    struct ring *ring = &peer->in;
    uint64_t offset = ring->position & ring->mask;
    uint32_t length = (uint32_t)word; /* any kind but FRAME_PACKET makes this too long */

    if (unlikely(offset + frame_size(length) > ring->mask))
        return take_control_frame(peer, length);
    peer->held_back = weft_link_receive(peer->link, ring->frames + offset + sizeof(frame_word),
                                        length) == WEFT_ERR_AGAIN;
    if (unlikely(peer->held_back))
        return false;
    ring->position += frame_size(length);
    return true;
}

static SLOW_PATH void wake_producer(struct peer *peer)
{
    if (!bell_silence(&peer->in.header->room))
        return;
    if (peer->lane)
        port_wake(peer->port, peer->lane->name, false);
    else
        ring_wake_by_socket(&peer->in);
}

/* Takes a batch of frames, of which `word` starts the first. */
static SLOW_PATH int consume(struct peer *peer, uint64_t word)
{
    struct ring *ring = &peer->in;
    uint64_t end = ring->position + POLL_BYTES;
    int count = 0;

    if (unlikely(peer->state == PEER_FAILED))
        return 0;
    while (take_frame(peer, word) && ++count < POLL_PACKETS && ring->position < end) {
        word = next_word(ring);
        if (!frame_is_at(word, ring->position))
            break;
    }
    if (count) {
        atomic_store_explicit(&ring->header->tail, ring->position, memory_order_release);
        if (bell_needs_fence(&ring->header->room))
            wake_producer(peer);
        bell_calm(&ring->header->packets, ring, peer->port, count);
    }
    return count;
}

static inline int poll_ring(struct peer *peer)
{
    uint64_t word = next_word(&peer->in);

    return frame_is_at(word, peer->in.position) ? consume(peer, word) : 0;
}

bool ring_drain(struct peer *peer)
{
    if (!peer->in.frames)
        return true;
    /* The rest of this lap and all of the next is the most that can be waiting. */
    uint64_t end = next_lap(&peer->in) + peer->in.mask;
    while (peer->in.position < end && poll_ring(peer))
        continue;
    return !has_frame(&peer->in) ||
           next_word(&peer->in) == frame_encode(peer->in.position, FRAME_END, 0);
}

/* ---- Parking ---- */

static void count_lane(struct port *port, int change)
{
    port->polled_lanes += change;
    port->chores &= ~CHORE_PARKING;
    if (port->polled_lanes > FEW_LANES)
        port->chores |= CHORE_PARKING;
}

void poll_start(struct peer *peer)
{
    if (!list_empty(&peer->polled))
        return;
    list_append(&peer->port->polled, &peer->polled);
    peer->idle_sweeps = 0;
    if (peer->lane)
        count_lane(peer->port, 1);
}

void poll_stop(struct peer *peer)
{
    if (peer->lane && !list_empty(&peer->polled))
        count_lane(peer->port, -1);
    list_remove(&peer->polled);
}

/* Orders the arming of bells before the looks that follow. Returns false if it cannot. */
static bool fence_bells(struct port *port, bool needs_barrier)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (!needs_barrier || barrier_everywhere())
        return true;
    port->uses_barriers = false; /* it has been forbidden since */
    return false;
}

/* For a lane whose bell has been armed. One whose sender has seen that comes back by the doorbell,
 * and must not be armed again before it has. */
static void park_unless(struct peer *peer, bool news)
{
    if (!news || !bell_silence(&peer->in.header->packets))
        poll_stop(peer);
}

static bool has_idled(struct peer *peer)
{
    struct ring *ring = &peer->in;

    if (ring->last_seen != ring->position || peer->held_back)
        peer->idle_sweeps = 0;
    ring->last_seen = ring->position;
    return peer->idle_sweeps++ >= (ring->calm < CALM_ENOUGH ? 1 : SWEEPS_PER_BARRIER);
}

static void park_idle_lanes(struct port *port)
{
    unsigned spare = port->polled_lanes - FEW_LANES;
    bool needs_barrier = false;
    struct list idle;

    port->looks = 0;
    list_init(&idle);
    weft_list_each_safe (node, &port->polled) {
        struct peer *peer = container_of(node, struct peer, polled);

        if (peer->lane && has_idled(peer) && spare) {
            spare--;
            needs_barrier |= bell_arm(&peer->in.header->packets, &peer->in);
            list_move(&idle, node);
        }
    }

    bool fenced = fence_bells(port, needs_barrier);

    weft_list_each_safe (node, &idle) {
        struct peer *peer = container_of(node, struct peer, polled);

        park_unless(peer, !fenced || has_frame(&peer->in));
    }
    list_splice(&port->polled, &idle);
}

/* ---- Polling ---- */

static inline int poll_rings(struct port *port)
{
    int count = 0;

    weft_list_each (node, &port->polled)
        count += poll_ring(container_of(node, struct peer, polled));
    return count;
}

static SLOW_PATH int poll_with_chores(struct port *port)
{
    if ((port->chores & CHORE_PARKING) && (port->looks += port->polled_lanes) >= LOOKS_PER_SWEEP)
        park_idle_lanes(port);
    if (atomic_load_explicit(port->doorbell, memory_order_relaxed))
        inbox_answer(port);

    int count = poll_rings(port);

    return port->chores & CHORE_JOBS ? count + transfers_advance(port) : count;
}

int rings_poll(struct weft_port *public)
{
    struct port *port = public->state;

    if (unlikely(atomic_load_explicit(port->doorbell, memory_order_relaxed) | port->chores))
        return poll_with_chores(port);
    return poll_rings(port);
}

/* ---- Sleeping ---- */

/* Nothing that comes behind a refused packet, or after the end, is worth waking for. */
static bool awaits_packets(const struct peer *peer)
{
    return peer->state == PEER_ALIVE && !peer->held_back;
}

/* Returns whether that takes a barrier. */
static bool arm_bells(struct port *port)
{
    bool needs_barrier = false;

    weft_list_each (node, &port->polled) {
        struct peer *peer = container_of(node, struct peer, polled);

        if (awaits_packets(peer))
            needs_barrier |= bell_arm(&peer->in.header->packets, &peer->in);
    }
    weft_list_each_safe (node, &port->starved) {
        struct peer *peer = container_of(node, struct peer, starved);

        if (peer->wanted && peer->state == PEER_ALIVE)
            needs_barrier |= bell_arm(&peer->out.header->room, &peer->out);
        else
            list_remove(node);
    }
    if (port->inbox)
        atomic_store_explicit(&port->inbox->nap, ++port->naps << 1 | 1, memory_order_relaxed);
    return needs_barrier;
}

static bool find_room(struct port *port)
{
    bool found = false;
    struct list starved;

    list_init(&starved);
    list_splice(&starved, &port->starved);
    for (struct list *node; (node = list_pop(&starved));)
        found |= ring_has_room_again(container_of(node, struct peer, starved));
    return found;
}

int rings_arm(struct weft_port *public)
{
    struct port *port = public->state;

    if (transfers_can_advance(port))
        return WEFT_ERR_AGAIN;

    bool fenced = fence_bells(port, arm_bells(port));
    bool news = !fenced || atomic_load_explicit(port->doorbell, memory_order_relaxed);

    /* Without the barrier, a turn through service() outlasts any store that is still on its way. */
    if (!fenced)
        port->public->service_at_ns = 0;
    weft_list_each_safe (node, &port->polled) {
        struct peer *peer = container_of(node, struct peer, polled);

        if (!awaits_packets(peer))
            continue;

        bool has_news = !fenced || has_frame(&peer->in);

        if (peer->lane)
            park_unless(peer, has_news);
        news |= has_news;
    }
    return find_room(port) || news ? WEFT_ERR_AGAIN : WEFT_OK;
}
