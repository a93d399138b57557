/* For Criterion programs that run on the software EFA device. Linking fabric.c gives a main() that
 * starts the program again under `weft efasim`. */
#ifndef TESTS_EFASIM_FABRIC_H
#define TESTS_EFASIM_FABRIC_H

#include "../support/harness.h"

/* A device for this test alone. Returns its name. */
const char *plug(const char *settings);
void change(const char *device, const char *settings);

uint64_t device_registrations(const char *device);

#endif
