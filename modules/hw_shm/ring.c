/* Setting a ring up, and its producer. */
#include "ring.h"
#include <sys/mman.h>

#define FIRST_LIMIT MIN_RING_CAPACITY
#define CALM_PER_REFILL 16 /* a producer counts only its looks at the tail */
#define FRAMES_PER_LAP 8   /* at least, while the budget lasts: each wrap costs a cache line */
#define CLAIM_DISTANCE (8 * GRANULE)
#define LARGEST_CLAIM (9u << 10)
#define SHRINK_INTERVAL_NS (100 * MILLISECOND_NS)
#define SHRINK_BATCH 128

/* ---- Setting up ---- */

bool ring_capacity_is_valid(uint32_t capacity)
{
    return capacity >= MIN_RING_CAPACITY && capacity <= MAX_RING_CAPACITY &&
           !(capacity & (capacity - 1));
}

static int ring_map(struct ring *ring, int fd, uint64_t offset, uint32_t capacity)
{
    ring->header = sealed_file_map(fd, offset, RING_HEADER_SIZE + capacity);
    if (!ring->header)
        return errno;
    ring->frames = (uint8_t *)ring->header + RING_HEADER_SIZE;
    ring->mask = capacity - 1;
    return 0;
}

int ring_open_out(struct peer *peer, int fd, uint64_t offset, uint32_t capacity)
{
    int error = ring_map(&peer->out, fd, offset, capacity);

    if (!error)
        peer->out.header->packets.ringer_takes_barriers = peer->port->shm->takes_barriers;
    peer->limit = FIRST_LIMIT;
    return error;
}

int ring_open_in(struct ring *ring, const struct shm *shm, int fd, uint64_t offset,
                 uint32_t capacity)
{
    int error = ring_capacity_is_valid(capacity) ? ring_map(ring, fd, offset, capacity) : EPROTO;

    if (!error)
        ring->header->room.ringer_takes_barriers = shm->takes_barriers;
    return error;
}

void ring_unmap(struct ring *ring)
{
    if (ring->frames)
        munmap(ring->header, RING_HEADER_SIZE + ring->mask + 1);
    ring->frames = NULL;
}

/* What lies past FIRST_LIMIT is charged to the port's budget. */
static void set_limit(struct peer *peer, uint64_t limit)
{
    peer->port->grown += limit - peer->limit;
    peer->limit = limit;
    peer->room_end = 0;
    list_remove(&peer->grown);
    if (limit > FIRST_LIMIT)
        list_append(&peer->port->grown_rings, &peer->grown);
}

void ring_close_out(struct peer *peer)
{
    if (peer->out.frames)
        set_limit(peer, FIRST_LIMIT);
    list_remove(&peer->starved);
    ring_unmap(&peer->out);
}

/* ---- Producing ---- */

static SLOW_PATH void wake_consumer(struct ring *ring)
{
    struct peer *peer = container_of(ring, struct peer, out);

    if (!bell_silence(&ring->header->packets))
        return;
    if (peer->inbox)
        visit_ring(peer);
    else
        ring_wake_by_socket(ring);
}

static inline void publish(struct ring *ring, enum frame_kind kind, uint64_t length, uint64_t next)
{
    uint64_t position = ring->position;
    frame_word *word = frame_at(ring, position), *following = frame_at(ring, next);
    struct bell *bell = &ring->header->packets;

    if (unlikely(frame_is_at(atomic_load_explicit(following, memory_order_relaxed), next)))
        atomic_store_explicit(following, 0, memory_order_relaxed);
    ring->position = next;
    atomic_store_explicit(word, frame_encode(position, kind, length), memory_order_release);
    if (bell_needs_fence(bell))
        wake_consumer(ring);
}

/* Frees the pages of an empty ring, but for the one where its next frame goes. */
static void release_pages(const struct ring *ring)
{
    uint64_t page = getpagesize();
    uint64_t kept = (RING_HEADER_SIZE + (ring->position & ring->mask)) / page * page;
    uint64_t first = round_up(RING_HEADER_SIZE, page), end = RING_HEADER_SIZE + ring->mask + 1;
    uint8_t *file = (uint8_t *)ring->header;

    if (kept > first)
        madvise(file + first, kept - first, MADV_REMOVE);
    if (end > kept + page)
        madvise(file + kept + page, end - kept - page, MADV_REMOVE);
}

/* So that the budget goes to the peers that are busy now, not to those that were busy first. */
static void shrink_idle_rings(struct port *port, const struct peer *busy)
{
    uint64_t now_ns = events_now_ns(&port->events);
    struct list seen;

    if (now_ns < port->next_shrink_ns)
        return;
    port->next_shrink_ns = now_ns + SHRINK_INTERVAL_NS;
    list_init(&seen);
    for (int i = 0; i < SHRINK_BATCH && !list_empty(&port->grown_rings); i++) {
        struct peer *peer = container_of(port->grown_rings.next, struct peer, grown);
        struct ring *ring = &peer->out;

        list_move(&seen, &peer->grown);
        if (peer != busy && ring->last_seen == ring->position &&
            ring->header->tail == ring->position) {
            set_limit(peer, FIRST_LIMIT);
            release_pages(ring);
        }
        ring->last_seen = ring->position;
    }
    list_splice(&port->grown_rings, &seen);
}

static bool try_to_grow(struct peer *peer)
{
    struct port *port = peer->port;
    uint64_t capacity = peer->out.mask + 1;
    uint64_t limit = 2 * peer->limit < capacity ? 2 * peer->limit : capacity;

    peer->crowded = false;
    if (limit == peer->limit)
        return false;
    if (port->grown + limit - peer->limit > port->shm->growth_budget) {
        shrink_idle_rings(port, peer);
        return false;
    }
    set_limit(peer, limit);
    return true;
}

/* Makes `needed` bytes free at the ring's position, by growing or wrapping if it has to. */
static bool make_room(struct peer *peer, uint64_t needed)
{
    struct ring *ring = &peer->out;
    uint64_t capacity = ring->mask + 1;
    uint64_t tail = atomic_load_explicit(&ring->header->tail, memory_order_acquire);
    uint64_t free_end = tail + capacity;

    if (tail > ring->position || free_end <= ring->position || tail % GRANULE) {
        peer_corrupt(peer, "the tail of the ring towards it is out of range");
        return false;
    }
    while (needed * FRAMES_PER_LAP > peer->limit && try_to_grow(peer))
        continue;
    if (needed > peer->limit)
        set_limit(peer, round_up(needed, FIRST_LIMIT / 2));
    while ((ring->position & ring->mask) + needed > peer->limit) {
        uint64_t lap = next_lap(ring);

        if ((peer->crowded || lap + needed > free_end) && try_to_grow(peer))
            continue;
        if (lap + GRANULE > free_end)
            return false;
        publish(ring, FRAME_WRAP, 0, lap);
    }
    uint64_t lap_end = (ring->position & ~ring->mask) + peer->limit;
    peer->room_end = (lap_end < free_end ? lap_end : free_end) - GRANULE;
    return ring->position + needed <= free_end;
}

static SLOW_PATH void *reserve_slowly(struct peer *peer, size_t length)
{
    struct ring *ring = &peer->out;

    peer->wanted = 0;
    if (!ring->frames || peer->state != PEER_ALIVE || length > peer->port->shm->mtu)
        return NULL;
    if (!make_room(peer, frame_size(length) + GRANULE)) {
        peer->crowded = true;
        peer->wanted = length + 1;
        list_move(&peer->port->starved, &peer->starved);
        return NULL;
    }
    bell_calm(&ring->header->room, ring, peer->port, CALM_PER_REFILL);
    return frame_at(ring, ring->position) + 1;
}

bool ring_is_empty(const struct ring *out)
{
    return atomic_load_explicit(&out->header->tail, memory_order_acquire) == out->position;
}

bool ring_has_room_again(struct peer *peer)
{
    return reserve_slowly(peer, peer->wanted - 1);
}

void *ring_reserve(struct weft_link *link, size_t length)
{
    struct peer *peer = link->state;

    if (unlikely(peer->out.position + frame_size(length) > peer->room_end))
        return reserve_slowly(peer, length);
    return frame_at(&peer->out, peer->out.position) + 1;
}

static inline void claim_line(const struct ring *ring, uint64_t position)
{
#ifdef __x86_64__
    /* The builtin gives this instruction only if the whole build is told that it exists. */
    __asm__("prefetchw %0" : : "m"(*(const char *)frame_at(ring, position)));
#else
    __builtin_prefetch(frame_at(ring, position), 1);
#endif
}

/* The consumer still has copies of the lines that it read a lap ago. Taking them back now, for a
 * next frame like this one, spares the next send that wait. Its first line is being polled. */
static inline void claim_lines_ahead(const struct peer *peer, uint64_t size)
{
    const struct ring *ring = &peer->out;

    if (size == GRANULE) {
        if (ring->position + CLAIM_DISTANCE < peer->room_end)
            claim_line(ring, ring->position + CLAIM_DISTANCE);
    } else if (size <= LARGEST_CLAIM && ring->position + size <= peer->room_end) {
        for (uint64_t offset = GRANULE; offset < size; offset += GRANULE)
            claim_line(ring, ring->position + offset);
    }
}

int ring_commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    struct peer *peer = link->state;

    publish(&peer->out, FRAME_PACKET, length, peer->out.position + frame_size(length));
    claim_lines_ahead(peer, frame_size(length));
    return WEFT_DONE;
}

bool ring_send_written(struct peer *peer, const struct written *written)
{
    void *body = ring_reserve(peer->link, sizeof(*written));

    if (!body)
        return false;
    memcpy(body, written, sizeof(*written));
    publish(&peer->out, FRAME_WRITTEN, sizeof(*written),
            peer->out.position + frame_size(sizeof(*written)));
    return true;
}

void ring_send_end(struct peer *peer)
{
    struct ring *ring = &peer->out;

    atomic_store_explicit(frame_at(ring, ring->position),
                          frame_encode(ring->position, FRAME_END, 0), memory_order_release);
    wake_consumer(ring);
}
