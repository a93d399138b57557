/* Opening the devices of a hardware module. */
#ifndef FRAMEWORK_DEVICE_H
#define FRAMEWORK_DEVICE_H

#include "module.h"

/* The two steps of opening the first. module_stop() undoes them. */
int device_start(struct device *device, struct weft_context *context,
                 const struct weft_config *config, unsigned listed);
int device_open(struct device *device);

/* Opens first->rails, unless that has been done, and returns how many there are. Any thread. */
unsigned device_open_rails(struct device *first);

/* Closes it and its rails. */
void device_close(struct device *first);

#endif
