/* What the kernel knows of this process's addresses, at a cost that does not grow with the number
 * of its mappings. Any thread. */
#ifndef FRAMEWORK_MAPPINGS_H
#define FRAMEWORK_MAPPINGS_H

#include "spans.h"

/* Whether the span can be read, or written. Before Linux 6.11, only its two ends are tried. */
bool mappings_allow(struct span span, bool writing);

/* Widens the span to whole mappings. False if a file is behind any of it, or if finding out would
 * cost too much just now. */
bool mappings_widen_anonymous(struct span *span);

#endif
