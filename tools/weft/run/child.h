/* Runs a command as if nothing stood between it and the caller's shell. */
#ifndef WEFT_RUN_CHILD_H
#define WEFT_RUN_CHILD_H

#include <stdbool.h>

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

/* Passes signals on to the command until it ends, and gives its wait status. The signals stay
 * blocked afterwards. False, with the error printed, if there could be no process. */
bool child_run(char **command, int *wait_status);

/* Ends this process by the signal that ended the child, or else returns its exit status. */
int child_imitate(int wait_status);

#endif
