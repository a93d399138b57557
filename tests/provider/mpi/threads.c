/* Several threads of each rank pass messages round the ring at once, each with its own tag. */
#include "exercise.h"
#include <pthread.h>

#define THREADS 3
#define ROUNDS 20

static void *circulate(void *arg)
{
    int tag = *(int *)arg;

    for (int round = 0; round < ROUNDS; round++) {
        int length = 1 << round, seed = (round * THREADS + tag) * ranks;
        unsigned char *out = pattern(length, seed + rank), *in = zeros(length);
        MPI_Sendrecv(out, length, MPI_BYTE, right, tag, in, length, MPI_BYTE, left, tag, WORLD,
                     MPI_STATUS_IGNORE);
        check(is_pattern(in, length, seed + left));
        free(out);
        free(in);
    }
    return NULL;
}

void exercise_threads(void)
{
    pthread_t threads[THREADS];
    int tags[THREADS];

    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        check(pthread_create(&threads[i], NULL, circulate, &tags[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        check(pthread_join(threads[i], NULL) == 0);
}
