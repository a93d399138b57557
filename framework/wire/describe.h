#ifndef FRAMEWORK_DESCRIBE_H
#define FRAMEWORK_DESCRIBE_H

#include "wire.h"

/* As weft_packet_describe(). */
int wire_describe(const struct packet_type *types, const void *packet, size_t captured,
                  size_t length, char *text, size_t text_size);

#endif
