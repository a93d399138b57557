/* Putting a context together. */
#ifndef FRAMEWORK_ASSEMBLY_H
#define FRAMEWORK_ASSEMBLY_H

#include "config/module.h"

/* A context with only its settings and log. NULL, with the error text set, if memory ran out. */
struct weft_context *context_new(const struct weft_config *config);
void context_free(struct weft_context *context);

/* The two steps of opening one device. module_stop() undoes them. */
int device_start(struct device *device, struct weft_context *context,
                 const struct weft_config *config, unsigned listed);
int device_open(struct device *device);

int devices_open(struct weft_context *context, const struct weft_config *config);
void devices_close(struct weft_context *context);

#endif
