/* Usage: exercise [--until FILE] PART...
 * A part is a name in the table below. With --until, the parts repeat until that file exists. */
#include "exercise.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int rank, ranks, left, right;

static const struct {
    const char *name;
    void (*run)(void);
} parts[] = {
    {"messages", exercise_messages},     {"collectives", exercise_collectives},
    {"windows", exercise_windows},       {"threads", exercise_threads},
    {"computing", exercise_computing},   {"overlap", exercise_overlap},
    {"eagerness", exercise_eagerness},   {"backlog", exercise_backlog},
    {"multitudes", exercise_multitudes}, {"lateness", exercise_lateness},
};

void fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "rank %d: %s:%d: %s does not hold\n", rank, file, line, what);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static unsigned char byte_at(size_t position, int seed)
{
    return (unsigned char)(((position + 1) * 2654435761u + (size_t)seed * 40503u) >> 11);
}

void *zeros(size_t length)
{
    void *bytes = calloc(length + 1, 1);

    check(bytes);
    return bytes;
}

unsigned char *pattern(size_t length, int seed)
{
    unsigned char *bytes = zeros(length);

    for (size_t i = 0; i < length; i++)
        bytes[i] = byte_at(i, seed);
    return bytes;
}

bool is_pattern(const unsigned char *bytes, size_t length, int seed)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != byte_at(i, seed))
            return false;
    return true;
}

static void run(const char *name)
{
    int part = 0;

    while (part < COUNT(parts) && strcmp(name, parts[part].name) != 0)
        part++;
    check(part < COUNT(parts));
    parts[part].run();
    MPI_Barrier(WORLD);
    if (rank == 0)
        printf("%s: passed on %d ranks\n", name, ranks);
}

static bool has_appeared(const char *file)
{
    int found = access(file, F_OK) == 0;

    MPI_Bcast(&found, 1, MPI_INT, 0, WORLD);
    return found;
}

int main(int argc, char **argv)
{
    int wanted = MPI_THREAD_SINGLE, provided;

    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "threads") == 0)
            wanted = MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    check(provided >= wanted && ranks > 1);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;

    const char *until = argc > 2 && strcmp(argv[1], "--until") == 0 ? argv[2] : NULL;
    do {
        for (int i = until ? 3 : 1; i < argc; i++)
            run(argv[i]);
    } while (until && !has_appeared(until));
    return MPI_Finalize();
}
