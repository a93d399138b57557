/* Putting a context together. */
#ifndef FRAMEWORK_ASSEMBLY_H
#define FRAMEWORK_ASSEMBLY_H

#include "config/device.h"

/* A context with only its settings and log. NULL, with the error text set, if memory ran out. */
struct weft_context *context_new(const struct weft_config *config);
void context_free(struct weft_context *context);

int devices_open(struct weft_context *context, const struct weft_config *config);
void devices_close(struct weft_context *context);

#endif
