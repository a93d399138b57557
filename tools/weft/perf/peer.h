/* The process at the far end, which does as the driver asks. */
#ifndef PERF_PEER_H
#define PERF_PEER_H

#include "control.h"
#include "options.h"

/* Serves the parent on a socket. Failures go to the parent. Both return an exit status. */
int peer_serve_parent(const struct options *options, int fd);

/* Prints an address, and serves the first client. */
int peer_listen(const struct options *options);

/* Keeps this process on the first (0) or second (1) of its allowed cores, if it has two. */
void pin_to_core(unsigned rank);

#endif
