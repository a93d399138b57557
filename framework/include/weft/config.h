/* Reading a configuration without starting it. Any thread may call. */
#ifndef WEFT_CONFIG_H
#define WEFT_CONFIG_H

#include <weft/hardware.h>

struct weft_config;

/* Reads and checks every source, as weft_context_open() does. attr may be NULL. */
WEFT_API int weft_config_open(const struct weft_context_attr *attr, struct weft_config **config);
WEFT_API void weft_config_close(struct weft_config *config);

/* The configuration in force. It lasts until the context closes. */
WEFT_API const struct weft_config *weft_context_config(struct weft_context *context);

/* Starts the listed hardware module by itself, tries to open its device, and stops it again.
 * Fills in *found (all but `module`) with the device's values, or else with the descriptor's, and
 * passes on the module's findings if `report` is not NULL. Returns what opening returned. */
WEFT_API int weft_config_probe(const struct weft_config *config, const char *hardware,
                               struct weft_device *found, weft_report_fn *report, void *arg);

#endif
