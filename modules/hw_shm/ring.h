/* What the two ends of a ring share. The path of every packet is here, in ring.c and in poll.c.
 *
 * The consumer polls the first word of the next frame and nothing else, so a small packet moves
 * one cache line. The producer always owns the granule after its last frame: there it makes sure
 * that old payload does not pass for a frame, and there a wrap or end frame always fits. */
#ifndef HW_SHM_RING_H
#define HW_SHM_RING_H

#include "shm.h"

#define CALM_ENOUGH 256 /* packets without sleep, after which a waiter counts as polling */
#define SLOW_PATH __attribute__((noinline))

static inline frame_word *frame_at(const struct ring *ring, uint64_t position)
{
    return (frame_word *)(ring->frames + (position & ring->mask));
}

static inline uint64_t next_lap(const struct ring *ring)
{
    return (ring->position | ring->mask) + 1;
}

/* ---- Bells ----
 * The ringer stores its news and then loads the state; the waiter stores the state and then looks
 * for news. One of them sees the other as long as both fence in between, and a waiter that leaves
 * BELL_POLLING supplies the ringer's fence with membarrier. */

/* The ringer's first look. If it is true, bell_silence() follows. */
static inline bool bell_needs_fence(const struct bell *bell)
{
    atomic_signal_fence(memory_order_seq_cst);
    return unlikely(atomic_load_explicit(&bell->state, memory_order_relaxed) != BELL_POLLING);
}

/* Returns whether the waiter was asleep. Of all who try, only one is told so. */
static inline bool bell_silence(struct bell *bell)
{
    uint32_t asleep = BELL_ASLEEP;

    atomic_thread_fence(memory_order_seq_cst);
    return atomic_load_explicit(&bell->state, memory_order_relaxed) == BELL_ASLEEP &&
           atomic_compare_exchange_strong(&bell->state, &asleep, BELL_MAY_SLEEP);
}

/* Returns whether the ringer may have been leaving out its fence. */
static inline bool bell_arm(struct bell *bell, struct ring *ring)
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

static inline void ring_wake_by_socket(const struct ring *ring)
{
    send(ring->socket.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

#endif
