/* Calls with which a test shapes the fabric from inside `weft efasim`.
 *
 * The preloaded library defines them, so find them with dlsym(RTLD_DEFAULT, ...). Settings are
 * written "key=value,key=value". A refusal is explained on standard error. */
#ifndef EFASIM_CONTROL_H
#define EFASIM_CONTROL_H

/* Gives this process one more device, listed after the ones it has. Returns its name, or NULL. */
const char *efasim_plug(const char *settings);

/* Changes any device of the fabric while it runs. Returns 0, or -1. */
int efasim_change(const char *device, const char *settings);

/* How many registrations that device has made, or -1. */
long efasim_registrations(const char *device);

#endif
