#include "sized.h"

#define LARGEST_STRUCT 4096

int take_sized(void *to, size_t size, size_t first_size, const void *from, const char *name)
{
    size_t given = from ? *(const size_t *)from : 0;

    if (!from || given < first_size || given > LARGEST_STRUCT)
        return weft_fail(WEFT_ERR_INVALID, "pass a %s with `size` set to its sizeof", name);
    if (!copy_sized(to, size, from, given))
        return weft_fail(WEFT_ERR_UNSUPPORTED, "the %s uses fields of a Weft newer than %s", name,
                         weft_version());
    return WEFT_OK;
}
