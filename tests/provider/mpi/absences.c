/* Ranks that stop calling MPI, or have very much under way. Rank 0 sends, and the last receives.
 *
 * To "compute" is to wait outside MPI for a file that the other rank makes once it has what it
 * should. So these parts need one working directory, and no clock decides them. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "exercise.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#define KIB 1024
#define NAP_US 2000
#define MAX_NAPS 15000
#define LAST (ranks - 1)

static void compute_until(const char *sign)
{
    for (int naps = 0; unlink(sign); naps++, usleep(NAP_US))
        check(naps < MAX_NAPS);
}

static void give(const char *sign)
{
    check(close(creat(sign, 0600)) == 0);
}

static void receive_all(int from, int count, int length)
{
    unsigned char *in = zeros(length);

    for (int i = 0; i < count; i++) {
        MPI_Recv(in, length, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
        check(i % 64 || is_pattern(in, length, length));
    }
    free(in);
}

static MPI_Request *start_all(const void *out, int to, int count, int length)
{
    MPI_Request *requests = zeros(count * sizeof(MPI_Request));

    for (int i = 0; i < count; i++)
        MPI_Isend(out, length, MPI_BYTE, to, 0, WORLD, &requests[i]);
    return requests;
}

static void finish_all(MPI_Request *requests, int count)
{
    for (int i = 0; i < count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    free(requests);
}

static void send_then_compute(int count, int length, bool blocking)
{
    unsigned char *out = pattern(length, length);

    if (rank == 0) {
        int started = blocking ? 0 : count;
        MPI_Request *requests = start_all(out, LAST, started, length);
        for (int i = started; i < count; i++)
            MPI_Send(out, length, MPI_BYTE, LAST, 0, WORLD);
        compute_until("arrived");
        finish_all(requests, started);
    } else if (rank == LAST) {
        usleep(50000); /* so that the sender runs out of room */
        receive_all(0, count, length);
        give("arrived");
    }
    free(out);
}

/* As the first part, this begins with the ranks' first contact. */
void exercise_computing(void)
{
    send_then_compute(1, 8, true);
    send_then_compute(1000, KIB, true);
    send_then_compute(4, 8, false);
    send_then_compute(4, 6 * KIB, false);
}

/* This needs hardware that can read, or the progress thread. */
void exercise_overlap(void)
{
    for (int i = 0; i < 4; i++)
        MPI_Barrier(WORLD); /* a long message waits for the handshake */
    send_then_compute(1, 4 * KIB * KIB, false);
}

static void both_send_first(int length)
{
    unsigned char *out = pattern(length, length);

    MPI_Send(out, length, MPI_BYTE, right, 0, WORLD);
    receive_all(left, 1, length);
    free(out);
}

static void send_before_a_barrier(int count, int length)
{
    unsigned char *out = pattern(length, length);
    MPI_Request *requests = start_all(out, right, count, length);

    MPI_Barrier(WORLD);
    receive_all(left, count, length);
    finish_all(requests, count);
    free(out);
}

static void receive_before_any_send(int count)
{
    MPI_Request *requests = zeros(count * sizeof(MPI_Request));
    int *in = zeros(count * sizeof *in);

    for (int i = 0; i < count; i++)
        MPI_Irecv(&in[i], 1, MPI_INT, left, 0, WORLD, &requests[i]);
    for (int i = 0; i < count; i++)
        MPI_Send(&i, 1, MPI_INT, right, 0, WORLD);
    finish_all(requests, count);
    for (int i = 0; i < count; i++)
        check(in[i] == i);
    free(in);
}

void exercise_eagerness(void)
{
    static const int lengths[] = {4 * KIB + 1, 8000, 16 * KIB, 32 * KIB, 64 * KIB};

    for (int i = 0; i < COUNT(lengths); i++)
        both_send_first(lengths[i]);
}

void exercise_backlog(void)
{
    send_before_a_barrier(6000, 32 * KIB);
}

void exercise_multitudes(void)
{
    send_before_a_barrier(80000, 4 * KIB + 1);
    receive_before_any_send(300000);
}

static atomic_int skipped_s;

/* Lets a rank skip ahead in time, as Weft sees it. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    static int (*_Atomic real)(clockid_t, struct timespec *);

    if (!real)
        real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE)
        now->tv_sec += skipped_s;
    return result;
}

/* As the first part, the last rank is away for seven minutes before it ever hears from rank 0. */
void exercise_lateness(void)
{
    const int length = KIB * KIB;

    if (rank == 0) {
        unsigned char *out = pattern(length, length);
        MPI_Request *request = start_all(out, LAST, 1, length);
        for (int done; skipped_s < 7 * 60; skipped_s++, usleep(500)) {
            MPI_Test(request, &done, MPI_STATUS_IGNORE);
            check(!done);
        }
        give("late");
        finish_all(request, 1);
        free(out);
    } else if (rank == LAST) {
        compute_until("late");
        receive_all(0, 1, length);
    }
}
