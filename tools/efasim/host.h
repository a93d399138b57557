/* A simulated host: one device on a fabric, and the environment that gives it to a program. */
#ifndef EFASIM_HOST_H
#define EFASIM_HOST_H

#include "fabric.h"

struct host {
    struct fabric *fabric;
    char directory[192];
    bool founder; /* it made the fabric, and removes it */
    int device;
};

/* Joins the fabric of an enclosing launcher or makes one, adds a device, and points this process's
 * environment at it. The calls that return bool explain a failure on standard error. */
bool host_open(struct host *host, const struct settings *settings, const char *log_path);
void host_close(struct host *host);

/* Finds the host that this process already runs on. It needs no closing. */
bool host_find(struct host *host);

/* Prints a line on standard error and returns false. */
bool report(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
