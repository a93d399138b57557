/* The path of every packet: a byte ring with one producer and one consumer.
 *
 * The consumer polls the first word of the next frame and nothing else, so a small packet moves
 * one cache line. The producer always owns the granule after its last frame: there it makes sure
 * that old payload does not pass for a frame, and there a wrap frame always fits. */
#include "shm.h"
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_LIMIT MIN_RING_CAPACITY
#define POLL_PACKETS 32        /* from one ring in one poll */
#define POLL_BYTES (16u << 10) /* the same; it also keeps a producer of large packets busy */
#define CALM_ENOUGH 256        /* packets without sleep, after which a waiter counts as polling */
#define CALM_PER_REFILL 16     /* a producer counts only its looks at the tail */
#define FRAMES_PER_LAP 8       /* at least, while the budget lasts: each wrap costs a cache line */
#define CLAIM_DISTANCE (8 * GRANULE)
#define LARGEST_CLAIM (9u << 10)
#define SHRINK_INTERVAL_NS (100 * MILLISECOND_NS)

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define SLOW_PATH __attribute__((noinline))

static frame_word *frame_at(const struct ring *ring, uint64_t position)
{
    return (frame_word *)(ring->frames + (position & ring->mask));
}

static uint64_t next_lap(const struct ring *ring)
{
    return (ring->position | ring->mask) + 1;
}

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* ---- Setting up ---- */

static int ring_map(struct ring *ring, int fd, uint32_t capacity)
{
    ring->header = sealed_file_map(fd, RING_HEADER_SIZE + capacity);
    if (!ring->header)
        return errno;
    ring->frames = (uint8_t *)ring->header + RING_HEADER_SIZE;
    ring->mask = capacity - 1;
    return 0;
}

int ring_create(struct peer *peer, int *fd)
{
    const struct shm *shm = peer->port->shm;

    *fd = sealed_file_create("weft-ring", RING_HEADER_SIZE + shm->ring_capacity);
    if (*fd < 0)
        return errno;
    int error = ring_map(&peer->out, *fd, shm->ring_capacity);
    if (error) {
        close(*fd);
        return error;
    }
    peer->out.header->packets.ringer_takes_barriers = shm->takes_barriers;
    peer->limit = FIRST_LIMIT;
    return 0;
}

int ring_attach(struct ring *ring, const struct shm *shm, int fd, uint32_t capacity)
{
    if (capacity < MIN_RING_CAPACITY || capacity > MAX_RING_CAPACITY || capacity & (capacity - 1))
        return EPROTO;
    int error = ring_map(ring, fd, capacity);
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

/* ---- Bells ----
 * The ringer stores its news and then loads the state; the waiter stores the state and then looks
 * for news. One of them sees the other as long as both fence in between, and a waiter that leaves
 * BELL_POLLING supplies the ringer's fence with membarrier. */

static SLOW_PATH void bell_ring_fenced(struct bell *bell, const struct ring *ring)
{
    uint32_t asleep = BELL_ASLEEP;

    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&bell->state, memory_order_relaxed) == BELL_ASLEEP &&
        atomic_compare_exchange_strong(&bell->state, &asleep, BELL_MAY_SLEEP))
        send(ring->socket.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static inline void bell_ring(struct bell *bell, const struct ring *ring)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&bell->state, memory_order_relaxed) != BELL_POLLING))
        bell_ring_fenced(bell, ring);
}

/* Returns whether the ringer may have been leaving out its fence. */
static bool bell_arm(struct bell *bell, struct ring *ring)
{
    ring->calm = 0;
    return atomic_load_explicit(&bell->state, memory_order_relaxed) != BELL_ASLEEP &&
           atomic_exchange(&bell->state, BELL_ASLEEP) == BELL_POLLING;
}

static inline void bell_calm(struct bell *bell, struct ring *ring, const struct port *port,
                             uint32_t work)
{
    if (unlikely(ring->calm < CALM_ENOUGH)) {
        ring->calm += work;
        if (ring->calm >= CALM_ENOUGH && port->uses_barriers && bell->ringer_takes_barriers)
            atomic_store_explicit(&bell->state, BELL_POLLING, memory_order_relaxed);
    }
}

/* ---- Producing ---- */

static inline void publish(struct ring *ring, enum frame_kind kind, uint64_t length, uint64_t next)
{
    uint64_t position = ring->position;
    frame_word *word = frame_at(ring, position), *following = frame_at(ring, next);
    struct bell *bell = &ring->header->packets;

    if (unlikely(frame_is_at(atomic_load_explicit(following, memory_order_relaxed), next)))
        atomic_store_explicit(following, 0, memory_order_relaxed);
    ring->position = next;
    atomic_store_explicit(word, frame_encode(position, kind, length), memory_order_release);
    bell_ring(bell, ring);
}

static void set_limit(struct peer *peer, uint64_t limit)
{
    peer->port->grown += limit - peer->limit;
    peer->limit = limit;
}

/* Gives what the ring has grown by back to the budget. */
void ring_shrink(struct peer *peer)
{
    if (peer->limit)
        set_limit(peer, FIRST_LIMIT);
    peer->room_end = 0;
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
    uint64_t now_ns = weft_now_ns(port_module(port));

    if (now_ns < port->next_shrink_ns)
        return;
    port->next_shrink_ns = now_ns + SHRINK_INTERVAL_NS;
    for (struct peer *peer = LIST_FIRST(&port->peers); peer; peer = LIST_NEXT(peer, entry)) {
        const struct ring *ring = &peer->out;

        if (peer != busy && peer->limit > FIRST_LIMIT && peer->idle_since == ring->position &&
            ring->header->tail == ring->position) {
            ring_shrink(peer);
            release_pages(ring);
        }
        peer->idle_since = ring->position;
    }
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
        return NULL;
    }
    bell_calm(&ring->header->room, ring, peer->port, CALM_PER_REFILL);
    return frame_at(ring, ring->position) + 1;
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
 * next frame like this one, keeps that wait out of the next send. Its first line is being polled.
 */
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
        bell_ring(&ring->header->room, ring);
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
    return !has_frame(&peer->in);
}

int rings_poll(struct weft_port *public)
{
    struct port *port = public->state;
    int count = 0;

    for (unsigned i = 0; i < port->sender_count; i++)
        count += poll_ring(port->senders[i]);
    if (unlikely(!TAILQ_EMPTY(&port->jobs)))
        count += transfers_advance(port);
    return count;
}

/* ---- Sleeping ---- */

static bool has_news(struct peer *peer)
{
    if (peer->state == PEER_FAILED)
        return false;
    if (peer->in.frames && !peer->held_back && has_frame(&peer->in))
        return true;
    return peer->wanted && reserve_slowly(peer, peer->wanted - 1);
}

int rings_arm(struct weft_port *public)
{
    struct port *port = public->state;
    bool needs_barrier = false;

    if (transfers_can_advance(port))
        return WEFT_ERR_AGAIN;
    for (struct peer *peer = LIST_FIRST(&port->peers); peer; peer = LIST_NEXT(peer, entry)) {
        if (peer->in.frames)
            needs_barrier |= bell_arm(&peer->in.header->packets, &peer->in);
        if (peer->wanted)
            needs_barrier |= bell_arm(&peer->out.header->room, &peer->out);
    }
    if (needs_barrier && !barrier_everywhere()) {
        /* It has been forbidden since. A short first sleep outlasts any store still on its way. */
        port->uses_barriers = false;
        port_service_in(port, MILLISECOND_NS);
        return WEFT_ERR_AGAIN;
    }
    atomic_thread_fence(memory_order_seq_cst);
    for (struct peer *peer = LIST_FIRST(&port->peers); peer; peer = LIST_NEXT(peer, entry))
        if (has_news(peer))
            return WEFT_ERR_AGAIN;
    return WEFT_OK;
}
