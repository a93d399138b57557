/* The loops of `weft perf`, on two MPI ranks. For each cell it prints the cell, the nanoseconds
 * for one message, and how many messages it timed.
 *
 *     mpi_bench MILLISECONDS reuse|touch CELL...
 */
#include "bench.h"
#include <mpi.h>
#include <stdio.h>

#define WINDOW 64
#define TOUCHED_BYTES (8 << 20) /* in all the buffers of a window */
#define TAG 7

struct run {
    int rank, size, slots;
    bool touch;
    size_t stride; /* between a window's buffers: 0 unless they are touched */
    char *out, *in;
};

static void produce(const struct run *run, char *bytes, long message)
{
    if (run->touch)
        memset(bytes, (char)message, (size_t)run->size);
}

static void consume(const struct run *run, const char *bytes, long message)
{
    for (int at = 0; run->touch && at < run->size; at += 64)
        if (bytes[at] != (char)message)
            errx(1, "byte %d of message %ld is wrong", at, message);
}

static void ping_pong(const struct run *run, long count)
{
    for (long i = 0; i < count; i++) {
        if (i % 2 == run->rank) {
            produce(run, run->out, i);
            MPI_Send(run->out, run->size, MPI_BYTE, !run->rank, TAG, MPI_COMM_WORLD);
        } else {
            MPI_Recv(run->in, run->size, MPI_BYTE, !run->rank, TAG, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            consume(run, run->in, i);
        }
    }
}

static void stream(const struct run *run, long count)
{
    static MPI_Request requests[WINDOW];
    int slot = 0;

    for (long i = 0; i < count + run->slots; i++, slot = slot + 1 < run->slots ? slot + 1 : 0) {
        char *bytes = (run->rank ? run->in : run->out) + (size_t)slot * run->stride;

        if (i >= run->slots && i - run->slots < count) {
            MPI_Wait(&requests[slot], MPI_STATUS_IGNORE);
            if (run->rank)
                consume(run, bytes, i - run->slots);
        }
        if (i < count && run->rank) {
            MPI_Irecv(bytes, run->size, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, &requests[slot]);
        } else if (i < count) {
            produce(run, bytes, i);
            MPI_Isend(bytes, run->size, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[slot]);
        }
    }
}

/* Both ranks get the time until the slower had finished. */
static double time_ns(const struct run *run, struct cell cell, long count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_ns();

    (cell.latency ? ping_pong : stream)(run, count);
    double mine = now_ns() - start, longest;

    MPI_Allreduce(&mine, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return longest;
}

static void measure(int rank, bool touch, const char *name, double wanted_ns)
{
    struct cell cell = parse_cell(name);
    struct run run = {.rank = rank, .size = (int)cell.size, .slots = WINDOW, .touch = touch};

    if (touch) {
        run.stride = (cell.size + 63) / 64 * 64;
        while (run.slots > 2 && (size_t)run.slots * cell.size > TOUCHED_BYTES)
            run.slots--;
    }
    size_t length = cell.size + (size_t)(run.slots - 1) * run.stride;

    run.out = memset(map_memory(length, MAP_PRIVATE), 0x5a, length);
    run.in = map_memory(length, MAP_PRIVATE);

    long count = 2;
    double elapsed_ns;

    /* The first run connects. Those that turn out too short are the warm-up. */
    time_ns(&run, cell, count);
    for (int runs = 1; (elapsed_ns = time_ns(&run, cell, count)) < wanted_ns / 2 || runs < 3;
         runs++)
        count = 2 + 2 * (long)((double)count / 2 * (runs < 2 ? 0.1 : 1) * wanted_ns / elapsed_ns);
    if (rank == 0)
        printf("%s %.3f %ld\n", name, elapsed_ns / (double)count, count);
    else if (!touch && memcmp(run.in, run.out, cell.size) != 0)
        errx(1, "%s: the payload did not arrive", name);
    munmap(run.out, length);
    munmap(run.in, length);
}

int main(int argc, char **argv)
{
    int rank, ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 4 || ranks != 2)
        errx(2, "usage, on two ranks: mpi_bench MILLISECONDS reuse|touch CELL...");
    take_core(rank);
    for (int i = 3; i < argc; i++)
        measure(rank, strcmp(argv[2], "touch") == 0, argv[i],
                1e6 * (double)parse_count(argv[1], 60000));
    MPI_Finalize();
    return 0;
}
