/* Reads the sources of a configuration, from the lowest to the highest. */
#ifndef CONFIG_SOURCES_H
#define CONFIG_SOURCES_H

#include "files.h"

extern const char compiled_in_ini[];

int sources_read(struct entries *entries, struct file_list *files,
                 const struct weft_context_attr *attr);

#endif
