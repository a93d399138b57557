/* What the log, the counters and the trace share on their way out. */
#ifndef FRAMEWORK_OUTPUT_H
#define FRAMEWORK_OUTPUT_H

#include "env/log.h"
#include <stdbool.h>

/* Makes a new file for the endpoint in the directory that an environment variable names, and the
 * directory too. Returns its descriptor; or -1 if the variable is unset, or with a notice. */
int output_create(const char *variable, const char *endpoint, const char *extension,
                  struct log *log);

/* "send", "receive" and so on, for an enum weft_kind. */
const char *output_kind(uint32_t kind);

/* Writes all of it, or returns false with errno set. */
bool output_write(int fd, const char *bytes, size_t length);

#endif
