#include "exercise.h"

static void broadcast(MPI_Comm comm, int length)
{
    int me, size;

    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
    unsigned char *bytes = me == size - 1 ? pattern(length, size) : zeros(length);
    MPI_Bcast(bytes, length, MPI_BYTE, size - 1, comm);
    check(is_pattern(bytes, length, size));
    free(bytes);
}

static void sum(int count)
{
    long *values = zeros(count * sizeof *values);

    for (int i = 0; i < count; i++)
        values[i] = (long)i * (rank + 1);
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_LONG, MPI_SUM, WORLD);
    for (int i = 0; i < count; i++)
        check(values[i] == (long)i * ranks * (ranks + 1) / 2);
    free(values);
}

static void all_to_all(int count)
{
    int total = count * ranks;
    int *out = zeros(total * sizeof *out), *in = zeros(total * sizeof *in);

    for (int i = 0; i < total; i++)
        out[i] = rank * total + i;
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD);
    for (int i = 0; i < total; i++)
        check(in[i] == i / count * total + rank * count + i % count);
    free(out);
    free(in);
}

void exercise_collectives(void)
{
    MPI_Comm half;

    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    for (int count = 2; count < 1000000; count *= 60) {
        broadcast(WORLD, 4 * count);
        broadcast(half, count);
        sum(count);
        all_to_all(count);
    }
    MPI_Comm_free(&half);
}
