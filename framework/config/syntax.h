/* The syntax of an ini. */
#ifndef CONFIG_SYNTAX_H
#define CONFIG_SYNTAX_H

#include "entries.h"

/* Fills an empty list with the entries of an ini, whose includes come first. `text` is followed by
 * a NUL, and is changed. */
int ini_read(struct entries *entries, enum weft_source source, const char *file, char *text,
             size_t length);

#endif
