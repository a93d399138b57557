/* Patterns of communication that applications are made of, between two ranks, with every result
 * checked. For each it prints "PATTERN NANOSECONDS MESSAGES": the time of one repetition, and how
 * many point-to-point messages were timed.
 *
 *     patterns MILLISECONDS WARM_UP_MILLISECONDS PATTERN...
 */
#include "bench.h"
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#define POOL_BYTES ((size_t)64 << 20)
#define COMPUTE_NS 300e3
#define BURST 2000
#define SMALLEST_WARMED (64u << 10) /* less than this takes no cross-memory copy */

/* Memory that is handed out in turn, so that a buffer has left the core's caches when it returns.
 */
struct pool {
    uint64_t *words;
    size_t next;
};

struct pattern {
    const char *name;
    void (*repeat)(size_t bytes);
    size_t default_bytes;
    size_t messages;
    bool one_sided;
};

static int rank, other;
static uint64_t serial; /* of the repetition; the same on both ranks */
static struct pool outgoing, incoming, exposed;
static MPI_Win window;
static uint64_t additions;
static double goal_ns, warm_up_ns; /* for each pattern */

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    warnx("rank %d got a wrong %s", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The first cross-memory reads of a page cost the kernel more than later ones. Otherwise each
 * contender would pay for that in the first pattern that it happens to copy that way. */
static uint64_t *map_pool(size_t bytes)
{
    static char scratch[1 << 16];
    char *pool = map_memory(bytes, MAP_PRIVATE);

    for (size_t at = 0; at < 3 * POOL_BYTES; at += sizeof(scratch))
        process_vm_readv(getpid(), &(struct iovec){scratch, sizeof(scratch)}, 1,
                         &(struct iovec){pool + at % POOL_BYTES, sizeof(scratch)}, 1, 0);
    return (uint64_t *)pool;
}

static uint64_t *take(struct pool *pool, size_t bytes)
{
    size_t words = (bytes + 63) / 64 * 8;

    if (pool->next + words > POOL_BYTES / 8)
        pool->next = 0;
    pool->next += words;
    return pool->words + pool->next - words;
}

static uint64_t *fill(uint64_t *words, size_t bytes, uint64_t first)
{
    for (size_t i = 0; i < bytes / 8; i++)
        words[i] = first + i;
    return words;
}

static void verify(const uint64_t *words, size_t bytes, uint64_t first, uint64_t stride)
{
    uint64_t difference = 0;

    for (size_t i = 0; i < bytes / 8; i++, first += stride)
        difference |= words[i] ^ first;
    require(difference == 0, "payload");
}

static uint64_t stamp(int sender, int part)
{
    return serial << 32 | (uint64_t)part << 1 | (uint64_t)sender;
}

static void compute(void)
{
    for (double end = now_ns() + COMPUTE_NS; now_ns() < end;)
        continue;
}

/* ---- The patterns ---- */

/* In a ring of two, the other rank is the neighbour on both sides. */
static void halo(size_t bytes)
{
    MPI_Request requests[4];
    uint64_t *faces[2];

    for (int side = 0; side < 2; side++) {
        faces[side] = take(&incoming, bytes);
        MPI_Irecv(faces[side], (int)bytes, MPI_BYTE, other, side, MPI_COMM_WORLD, &requests[side]);
    }
    for (int side = 0; side < 2; side++)
        MPI_Isend(fill(take(&outgoing, bytes), bytes, stamp(rank, side)), (int)bytes, MPI_BYTE,
                  other, side, MPI_COMM_WORLD, &requests[2 + side]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int side = 0; side < 2; side++)
        verify(faces[side], bytes, stamp(other, side), 1);
}

static void allreduce(size_t bytes)
{
    uint64_t *sums = take(&incoming, bytes);

    MPI_Allreduce(fill(take(&outgoing, bytes), bytes, stamp(rank, 0)), sums, (int)(bytes / 8),
                  MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    verify(sums, bytes, stamp(0, 0) + stamp(1, 0), 2);
}

/* The two ranks compute at the same time only if the message moves without its sender's calls. */
static void overlap(size_t bytes)
{
    uint64_t *words = take(rank == 0 ? &outgoing : &incoming, bytes);
    MPI_Request request;

    if (rank == 0) {
        MPI_Isend(fill(words, bytes, stamp(0, 0)), (int)bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                  &request);
        compute();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(words, (int)bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(words, bytes, stamp(0, 0), 1);
        compute();
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void probe(size_t bytes)
{
    static MPI_Request requests[BURST];

    for (int i = 0; rank == 0 && i < BURST; i++)
        MPI_Isend(fill(take(&outgoing, bytes), bytes, stamp(0, i)), (int)bytes, MPI_BYTE, 1, i,
                  MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; rank == 1 && i < BURST; i++) {
        uint64_t *words = take(&incoming, bytes);
        MPI_Status status;
        int length;

        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &length);
        require(status.MPI_TAG == i && length == (int)bytes, "envelope");
        MPI_Recv(words, length, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        verify(words, bytes, stamp(0, i), 1);
    }
    /* The analyzer does not follow the loop that made the requests. */
    if (rank == 0)
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE); // NOLINT(*MPI-Checker)
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The counter is the word after the exposed pool. */
static void fetch_add(size_t bytes)
{
    uint64_t one = 1, before;

    MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 1, POOL_BYTES / 8, MPI_SUM, window);
    MPI_Win_flush(1, window);
    require(before == additions++, "count");
}

static void get(size_t bytes)
{
    uint64_t *words = take(&incoming, bytes);
    MPI_Aint place = take(&exposed, bytes) - exposed.words;

    /* The pools turn in step, so the buffer may hold the right words from its last turn. */
    words[0] = words[bytes / 8 - 1] = UINT64_MAX;
    MPI_Get(words, (int)bytes, MPI_BYTE, 1, place, (int)bytes, MPI_BYTE, window);
    MPI_Win_flush(1, window);
    verify(words, bytes, (uint64_t)place, 1);
}

static const struct pattern patterns[] = {
    {"halo", halo, 1024, 4, false},          {"allreduce", allreduce, 8, 0, false},
    {"overlap", overlap, 1 << 20, 1, false}, {"probe", probe, 32, BURST, false},
    {"fetch-add", fetch_add, 8, 0, true},    {"get", get, 65536, 0, true},
};

/* ---- Timing ---- */

/* Returns rank 0's time on both ranks. The target of one-sided operations waits in the barrier. */
static double time_ns(const struct pattern *pattern, size_t bytes, size_t count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double elapsed = -now_ns();

    for (size_t i = 0; i < count; i++, serial++)
        if (rank == 0 || !pattern->one_sided)
            pattern->repeat(bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    elapsed += now_ns();
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return elapsed;
}

static void open_window(void)
{
    if (!exposed.words)
        exposed.words = fill(map_pool(POOL_BYTES + 8), POOL_BYTES, 0);
    MPI_Win_create(exposed.words, POOL_BYTES + 8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
}

static void measure(const char *label, const struct pattern *pattern, size_t bytes)
{
    size_t count = 1;
    double elapsed;

    if (pattern->one_sided)
        open_window();
    /* The first repetition may have to connect, so it says nothing of the pace. */
    for (double spent = time_ns(pattern, bytes, 1);; spent += elapsed) {
        elapsed = time_ns(pattern, bytes, count);
        if (elapsed < goal_ns / 8)
            count *= 2;
        else if (bytes < SMALLEST_WARMED || spent + elapsed >= warm_up_ns)
            break;
    }
    count = 1 + (size_t)((double)count * goal_ns / elapsed);
    elapsed = time_ns(pattern, bytes, count);
    if (rank == 0)
        printf("%s %.1f %zu\n", label, elapsed / (double)count, count * pattern->messages);
    if (pattern->one_sided) {
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
    }
}

/* A label is NAME or NAME:BYTES. */
static void run(const char *label)
{
    size_t length = strcspn(label, ":");

    for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++) {
        const struct pattern *pattern = &patterns[i];
        size_t bytes = pattern->default_bytes;

        if (strlen(pattern->name) != length || strncmp(label, pattern->name, length) != 0)
            continue;
        if (label[length])
            bytes = parse_count(label + length + 1,
                                POOL_BYTES / (pattern->messages ? pattern->messages : 1));
        if (bytes % 8)
            errx(2, "the size in \"%s\" is not a multiple of 8", label);
        measure(label, pattern, bytes);
        return;
    }
    errx(2, "there is no pattern \"%s\"", label);
}

int main(int argc, char **argv)
{
    int ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 4 || ranks != 2)
        errx(2,
             "usage: mpiexec -n 2 patterns MILLISECONDS WARM_UP_MILLISECONDS PATTERN[:BYTES]...");
    goal_ns = 1e6 * (double)parse_count(argv[1], 60000);
    warm_up_ns = 1e6 * (double)parse_count(argv[2], 60000);
    other = 1 - rank;
    take_core(rank);
    outgoing.words = map_pool(POOL_BYTES);
    incoming.words = map_pool(POOL_BYTES);
    for (int i = 3; i < argc; i++)
        run(argv[i]);
    MPI_Finalize();
    return 0;
}
