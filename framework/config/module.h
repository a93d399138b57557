#ifndef FRAMEWORK_MODULE_H
#define FRAMEWORK_MODULE_H

#include "config.h"
#include "env/context.h"

int module_start(struct module *module, struct weft_context *context,
                 const struct weft_config *config, const struct config_module *loaded);
void module_stop(struct module *module);

#endif
