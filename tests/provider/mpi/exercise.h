/* An ordinary MPI program that checks every byte it receives. It knows nothing of Weft. */
#ifndef TESTS_PROVIDER_MPI_EXERCISE_H
#define TESTS_PROVIDER_MPI_EXERCISE_H

#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* The ranks form a ring. */
extern int rank, ranks, left, right;

#define check(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
void fail(const char *file, int line, const char *what);

/* Zeroed memory, or bytes that depend on the seed and their position. The caller frees them. */
void *zeros(size_t length);
unsigned char *pattern(size_t length, int seed);
bool is_pattern(const unsigned char *bytes, size_t length, int seed);

void exercise_messages(void);
void exercise_collectives(void);
void exercise_windows(void);
void exercise_threads(void);
void exercise_computing(void);
void exercise_overlap(void);
void exercise_eagerness(void);
void exercise_backlog(void);
void exercise_multitudes(void);
void exercise_lateness(void);

#endif
