/* What the counters and the trace share on their way out. */
#ifndef FRAMEWORK_OUTPUT_H
#define FRAMEWORK_OUTPUT_H

#include "env/log.h"
#include <stdbool.h>

/* Makes the directory that an environment variable names, and returns its absolute path for the
 * caller to free. NULL if the variable is unset, or with a notice. */
char *output_directory(const char *variable, struct log *log);

/* Makes the new file PREFIXweft-PID-NAME.EXTENSION there. Returns its descriptor, and its path for
 * the caller to free; or -1 and NULL, with errno set. */
int output_create(const char *directory, const char *prefix, const char *name,
                  const char *extension, char **path);

/* Writes all of it at `offset`, or returns false with errno set. It raises no SIGXFSZ. */
bool output_write(int fd, const void *bytes, size_t length, uint64_t offset);

/* "send", "receive" and so on, for an enum weft_kind. */
const char *output_kind(uint32_t kind);

#endif
