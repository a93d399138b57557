/* What the filters in weft.filters come to, taken together. */
#ifndef CONFIG_FILTERS_H
#define CONFIG_FILTERS_H

#include "config.h"

/* In front of every packet that filters have changed. docs/wire.md has the format. */
#define ENVELOPE_SIZE 8
#define ENVELOPE_SENDER_SIZE 32 /* follows on hardware with raw addresses */

/* They move bytes that are in no packet. */
#define TRANSFER_CAPABILITIES (WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_UNSOLICITED_WRITE)

/* The name of the first filter with one of these flags, or NULL. */
const char *filters_find(const struct weft_config *config, uint32_t flags);

/* What is left of the hardware's capabilities. */
uint32_t filters_capabilities(const struct weft_config *config, uint32_t capabilities);

/* On hardware with these capabilities: the envelope, or 0; and that with all overhead. */
uint32_t filters_envelope_size(const struct weft_config *config, uint32_t capabilities);
uint32_t filters_overhead(const struct weft_config *config, uint32_t capabilities);

/* Those that peers must share, as "a (version 1), b (version 2)" or "none". */
#define FILTER_LIST_SIZE ((size_t)WEFT_MAX_FILTERS * (WEFT_MAX_NAME + 24))
void filters_list(const struct weft_config *config, char text[FILTER_LIST_SIZE]);

#endif
