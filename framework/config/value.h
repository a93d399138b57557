/* The values of typed options. */
#ifndef CONFIG_VALUE_H
#define CONFIG_VALUE_H

#include <weft/config.h>

/* Checks `text` against the declaration. WEFT_ERR_INVALID says what was expected. */
int value_parse(const struct weft_option *option, const char *text, uint64_t *number);

#endif
