/* Point-to-point: each rank sends to its right and receives from its left. */
#include "exercise.h"
#include <string.h>

/* Around the inject limit and each route's usual range. */
static const int sizes[] = {0, 1, 4096, 4097, 20000, 100000, 3000001};

static void check_status(const MPI_Status *status, int tag, int length)
{
    int count;

    MPI_Get_count(status, MPI_BYTE, &count);
    check(status->MPI_SOURCE == left && status->MPI_TAG == tag && count == length);
}

static void pass_expected(int length, int tag, bool synchronous)
{
    unsigned char *out = pattern(length, rank + tag), *in = zeros(length);
    MPI_Request request;
    MPI_Status status;

    MPI_Irecv(in, length, MPI_BYTE, left, tag, WORLD, &request);
    if (synchronous)
        MPI_Ssend(out, length, MPI_BYTE, right, tag, WORLD);
    else
        MPI_Send(out, length, MPI_BYTE, right, tag, WORLD);
    memset(out, 0, length);
    MPI_Wait(&request, &status);
    check_status(&status, tag, length);
    check(is_pattern(in, length, left + tag));
    free(out);
    free(in);
}

static void pass_probed(int length, int tag, bool matched)
{
    unsigned char *out = pattern(length, rank + tag), *in = zeros(length);
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int found;

    MPI_Isend(out, length, MPI_BYTE, right, tag, WORLD, &request);
    if (matched)
        MPI_Mprobe(MPI_ANY_SOURCE, tag, WORLD, &message, &status);
    else
        MPI_Probe(MPI_ANY_SOURCE, tag, WORLD, &status);
    check_status(&status, tag, length);
    MPI_Iprobe(left, tag, WORLD, &found, MPI_STATUS_IGNORE);
    check(found == !matched);
    if (matched)
        MPI_Mrecv(in, length, MPI_BYTE, &message, &status);
    else
        MPI_Recv(in, length, MPI_BYTE, left, tag, WORLD, &status);
    check_status(&status, tag, length);
    check(is_pattern(in, length, left + tag));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(out);
    free(in);
}

static void pass_truncated(int length, int tag)
{
    unsigned char *out = pattern(length, rank), *in = zeros(length);
    MPI_Request request;
    int class;

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Isend(out, length, MPI_BYTE, right, tag, WORLD, &request);
    MPI_Error_class(MPI_Recv(in, length / 2, MPI_BYTE, left, tag, WORLD, MPI_STATUS_IGNORE),
                    &class);
    check(class == MPI_ERR_TRUNCATE);
    for (int i = length / 2; i < length; i++)
        check(in[i] == 0);
    check(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    free(out);
    free(in);
}

static void cancel_leaves_the_message_to_the_next_receive(int tag)
{
    int first = -1, second = -1, cancelled;
    MPI_Request request;
    MPI_Status status;

    MPI_Irecv(&first, 1, MPI_INT, left, tag, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    check(cancelled);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, right, tag, &second, 1, MPI_INT, left, tag, WORLD, &status);
    check(first == -1 && second == left);
}

/* Far more than the queue size that either MPI asks for, short and long mixed. */
static void a_burst_keeps_its_order(void)
{
    enum {
        BURST = 1500,
        LONG = 70000
    };
    static MPI_Request requests[BURST];
    unsigned char *out = pattern(LONG, rank), *in = zeros(LONG);
    MPI_Status status;

    MPI_Barrier(WORLD);
    for (int i = 0; i < BURST; i++)
        MPI_Isend(out, i % 300 ? i : LONG, MPI_BYTE, right, i, WORLD, &requests[i]);
    for (int i = 0; i < BURST; i++) {
        MPI_Recv(in, LONG, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_status(&status, i, i % 300 ? i : LONG);
        check(is_pattern(in, i % 300 ? i : LONG, left));
    }
    for (int i = 0; i < BURST; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    free(out);
    free(in);
}

/* Sends every other block, and receives into every third. */
static void pass_strided(int blocks, int block, int tag)
{
    size_t span = (size_t)blocks * block;
    unsigned char *out = pattern(2 * span, rank), *sent = pattern(2 * span, left);
    unsigned char *in = zeros(3 * span);
    MPI_Datatype every_other, every_third;

    MPI_Type_vector(blocks, block, 2 * block, MPI_BYTE, &every_other);
    MPI_Type_vector(blocks, block, 3 * block, MPI_BYTE, &every_third);
    MPI_Type_commit(&every_other);
    MPI_Type_commit(&every_third);
    MPI_Sendrecv(out, 1, every_other, right, tag, in, 1, every_third, left, tag, WORLD,
                 MPI_STATUS_IGNORE);
    for (size_t i = 0; i < 3 * span; i++) {
        size_t row = i / block, column = i % block;
        check(in[i] == (row % 3 ? 0 : sent[row / 3 * 2 * block + column]));
    }
    MPI_Type_free(&every_other);
    MPI_Type_free(&every_third);
    free(out);
    free(sent);
    free(in);
}

static void pass_to_self(int length)
{
    unsigned char *out = pattern(length, rank), *in = zeros(length);

    MPI_Sendrecv(out, length, MPI_BYTE, 0, 0, in, length, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    check(is_pattern(in, length, rank));
    free(out);
    free(in);
}

void exercise_messages(void)
{
    int tag = 0;

    for (int i = 0; i < COUNT(sizes); i++) {
        pass_expected(sizes[i], tag++, false);
        pass_expected(sizes[i], tag++, true);
        pass_probed(sizes[i], tag++, false);
        pass_probed(sizes[i], tag++, true);
        if (sizes[i] > 1)
            pass_truncated(sizes[i], tag++);
        pass_to_self(sizes[i]);
    }
    cancel_leaves_the_message_to_the_next_receive(tag++);
    pass_strided(1000, 3, tag++);
    pass_strided(4, 50000, tag++);
    pass_strided(40, 30000, tag);
    a_burst_keeps_its_order();
}
