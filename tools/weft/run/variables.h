/* The environment that puts a job on Weft. docs/mpi.md gives the reason for each variable. */
#ifndef WEFT_RUN_VARIABLES_H
#define WEFT_RUN_VARIABLES_H

#include "cli.h"

struct job {
    const struct cli *cli;
    char **command;
    const char *stats; /* the directory for counters, or NULL */
    bool all_traffic;
    bool dry_run;
};

/* Sets the variables in this process. In a dry run it also prints them as lines for a shell.
 * Returns an exit status. */
int variables_set(const struct job *job);

/* Whether Weft's libfabric provider is installed, without which no MPI can use it. */
bool provider_is_installed(void);

#endif
