#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/kit/lock.h>

/* Ending a favour costs about as much as this many turns with the mutex. */
#define STREAK_FOR_FAVOUR 256
/* Most holders let go sooner than a thread could sleep and wake. */
#define TRIES_BEFORE_SLEEPING 128
#define NAP_US 20
#define STORE_DRAIN_US 1000

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

bool lock_has_barrier(void)
{
    long commands = membarrier(MEMBARRIER_CMD_QUERY);

    return commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void lock_barrier(void)
{
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0)
        return;
    membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    /* If it has been forbidden since, outlast any store that is still on its way. */
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        usleep(STORE_DRAIN_US);
}

void lock_init(struct lock *lock)
{
    *lock = (struct lock){.favoured = &lock->nobody, .may_favour = lock_has_barrier()};
    pthread_mutex_init(&lock->mutex, NULL);
}

void lock_fini(struct lock *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

/* The thread's seat, else a vacant one, else NULL. Seats are given out in order. */
static struct lock_seat *find_seat(struct lock *lock, const void *thread)
{
    for (struct lock_seat *seat = lock->seats; seat < lock->seats + LOCK_SEATS; seat++) {
        const void *taken_by = atomic_load_explicit(&seat->thread, memory_order_relaxed);

        if (taken_by == thread || !taken_by)
            return seat;
    }
    return NULL;
}

static bool is_held_by(struct lock *lock, const void *thread)
{
    struct lock_seat *seat = find_seat(lock, thread);

    return atomic_load_explicit(&lock->holder, memory_order_relaxed) == thread ||
           (seat && seat->inside && seat->thread == thread);
}

static void end_favour(struct lock *lock)
{
    lock->favoured = &lock->nobody;
    lock->wanted++;
    lock_barrier();
    for (unsigned tries = 0; lock->seat->inside; tries++) {
        if (tries >= TRIES_BEFORE_SLEEPING)
            usleep(NAP_US);
    }
    lock->wanted--;
    lock->seat = NULL;
}

static void await_mutex(struct lock *lock)
{
    unsigned tries = 0;

    lock->wanted++;
    while (tries < TRIES_BEFORE_SLEEPING && pthread_mutex_trylock(&lock->mutex) != 0)
        tries++;
    if (tries == TRIES_BEFORE_SLEEPING)
        pthread_mutex_lock(&lock->mutex);
    lock->wanted--;
}

bool lock_acquire_slowly(struct lock *lock)
{
    void *self = lock_this_thread();

    if (is_held_by(lock, self))
        return false;
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        await_mutex(lock);
    if (lock->seat)
        end_favour(lock);
    atomic_store_explicit(&lock->holder, self, memory_order_relaxed);
    lock->streak = lock->last_holder == self ? lock->streak + 1 : 0;
    lock->last_holder = self;
    return true;
}

void lock_release_slowly(struct lock *lock)
{
    void *self = lock->last_holder;

    if (lock->streak >= STREAK_FOR_FAVOUR && lock->may_favour && !lock_is_wanted(lock)) {
        lock->streak = 0;
        lock->seat = find_seat(lock, self);
        if (lock->seat) {
            lock->seat->thread = self;
            lock->favoured = lock->seat;
        }
    }
    atomic_store_explicit(&lock->holder, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
}
