/* The kit's lock, as its favour moves among more threads than it has seats. */
#include <err.h>
#include <sched.h>
#include <weft/kit/lock.h>

#define THREADS (LOCK_SEATS + 4)
#define BURSTS 30
#define BURST 1000

static struct lock lock;
static volatile unsigned long count;
static unsigned long favours;

static void *work(void *arg)
{
    for (unsigned turn = 0; turn < BURSTS * BURST; turn++) {
        if (!lock_acquire(&lock))
            errx(1, "a thread that does not hold the lock was refused");

        unsigned long before = count;

        if (turn % BURST == BURST - 1) {
            if (lock_acquire(&lock))
                errx(1, "the holder got the lock again");
            sched_yield(); /* so that others find it held */
        }
        count = before + 1;
        favours += lock.seat != NULL;
        lock_release(&lock);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];

    lock_init(&lock);
    work(NULL);
    if (lock_has_barrier() && favours < count * 9 / 10)
        errx(1, "a lone thread was favoured for only %lu of %lu turns", favours, count);
    for (unsigned i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            errx(1, "cannot start a thread");
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (count != (THREADS + 1UL) * BURSTS * BURST)
        errx(1, "two threads held the lock at once");
    lock_fini(&lock);
    return 0;
}
