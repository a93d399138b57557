/* Structs that start with their size, from a caller built against any release. */
#ifndef FRAMEWORK_API_SIZED_H
#define FRAMEWORK_API_SIZED_H

#include "base/sized.h"
#include <weft/module.h>

/* Copies it, with zeros for the fields that the caller's release lacks. `first_size` is its size
 * in the release that brought it. */
int take_sized(void *to, size_t size, size_t first_size, const void *from, const char *name);

#endif
