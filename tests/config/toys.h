/* Configurations over the toy modules. */
#ifndef TESTS_TOYS_H
#define TESTS_TOYS_H

#include "harness.h"
#include <weft/config.h>

/* Attributes whose defaults list hw_toy, hw_toy_reader and proto_toy, and whose file has this
 * text. The file's name ends in ":N" when it is an origin. */
struct weft_context_attr toy_attr(const char *ini, const char *const *settings);
struct weft_context_attr toy_attr_bytes(const void *ini, size_t length);

struct weft_config *toy_open(const char *ini, const char *const *settings);

void require_setting(const struct weft_config *config, const char *name, const char *text);

/* Requires that the ini gives the setting this value. */
void require_reads(const char *ini, const char *name, const char *text);

/* Requires that the ini is refused at this line, with this in the message. */
void require_refused(const char *ini, unsigned line, const char *part);

#endif
