/* Structs that carry their size, and so may be older or newer than this library's. */
#ifndef FRAMEWORK_SIZED_H
#define FRAMEWORK_SIZED_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The size of a struct in the release whose last field was `member`. */
#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* Zeroes the fields that `theirs` lacks. False if it uses fields that `ours` lacks. */
static inline bool copy_sized(void *ours, size_t our_size, const void *theirs, size_t their_size)
{
    memset(ours, 0, our_size);
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return false;
    return true;
}

#endif
