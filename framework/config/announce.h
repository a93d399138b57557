/* What a context logs about its configuration as it starts. */
#ifndef CONFIG_ANNOUNCE_H
#define CONFIG_ANNOUNCE_H

#include "config.h"
#include "env/context.h"

/* Optional hardware failed to open with this status, for the reason in the error text. */
void announce_no_device(const struct weft_context *context, const struct weft_config *config,
                        const struct config_module *hardware, int status);

/* Names the optional modules that did not load, and then what is in use. */
void announce_start(const struct weft_context *context, const struct weft_config *config);

#endif
