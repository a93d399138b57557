#ifndef FRAMEWORK_CHECK_H
#define FRAMEWORK_CHECK_H

#include <weft/module.h>

/* Adds the request's length to *length. */
int request_check(const struct weft_request *request, uint64_t *length);

#endif
