/* Aligned tables and wrapped text on standard output. */
#ifndef WEFT_TABLE_H
#define WEFT_TABLE_H

#include "cli.h"

/* Set the first two and zero the rest. */
struct table {
    const char *alignment; /* 'l' or 'r' for each column; a last 'w' wraps its text */
    unsigned indent;
    FILE *rows;
    char *text;
    size_t length;
};

/* Adds a row, with tabs between its cells. */
void table_row(struct table *table, const char *format, ...) WEFT_PRINTF(2, 3);

/* Prints the rows and forgets them. */
void table_print(struct table *table);

/* Prints text and a newline from `column` on, where further lines start too. */
void print_wrapped(const char *text, unsigned column);

/* "send", "write", "read" or "atomic". */
const char *kind_name(uint32_t kind);

/* "MTU 8K, read, write", from a weft_device's fields. */
struct device_text {
    char text[96];
};
struct device_text device_text(uint32_t mtu, uint32_t capabilities);

#endif
