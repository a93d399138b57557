#include "table.h"
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <weft/hardware.h>

#define MAX_COLUMNS 12
#define PAGE_WIDTH 100
#define GAP 2

void table_row(struct table *table, const char *format, ...)
{
    char row[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(row, sizeof(row), format, args);
    va_end(args);
    if (!table->rows)
        table->rows = open_memstream(&table->text, &table->length);

    /* With no memory the row goes out at once, unaligned. */
    FILE *out = table->rows ? table->rows : stdout;
    char *rest = row;
    for (size_t left = strlen(table->alignment); rest; left--) {
        const char *cell = strsep(&rest, left > 1 ? "\t" : "");

        cli_plain_string(out, cell);
        fputc(rest ? '\t' : '\n', out);
    }
}

void print_wrapped(const char *text, unsigned column)
{
    size_t room = MAX(PAGE_WIDTH - (int)column, PAGE_WIDTH / 3);

    while (strlen(text) > room) {
        const char *space = memrchr(text, ' ', room + 1);

        if (!space && !(space = strchr(text, ' ')))
            break;
        printf("%.*s\n%*s", (int)(space - text), text, (int)column, "");
        text = space + 1;
    }
    puts(text);
}

static void measure(const char *text, unsigned widths[MAX_COLUMNS])
{
    for (unsigned column = 0; *text; text++) {
        size_t length = strcspn(text, "\t\n");

        widths[column] = MAX(widths[column], length);
        text += length;
        column = *text == '\t' ? column + 1 : 0;
    }
}

/* Spaces are owed until there is text after them, so that no line ends in any. */
static void print_row(const struct table *table, char *row, const unsigned widths[MAX_COLUMNS])
{
    unsigned start = table->indent, printed = 0;

    for (unsigned column = 0; row; start += widths[column++] + GAP) {
        const char *cell = strsep(&row, "\t");
        char alignment = table->alignment[column];
        unsigned at = alignment == 'r' ? start + widths[column] - strlen(cell) : start;

        if (!*cell)
            continue;
        printf("%*s", (int)(at - printed), "");
        if (alignment == 'w') {
            print_wrapped(cell, at);
            return;
        }
        printed = at + printf("%s", cell);
    }
    putchar('\n');
}

void table_print(struct table *table)
{
    unsigned widths[MAX_COLUMNS] = {0};

    if (table->rows && fclose(table->rows) == 0 && table->text) {
        measure(table->text, widths);
        for (char *rest = table->text; rest && *rest;)
            print_row(table, strsep(&rest, "\n"), widths);
    }
    free(table->text);
    *table = (struct table){table->alignment, table->indent};
}

const char *kind_name(uint32_t kind)
{
    static const char *const names[] = {"send", "write", "read", "atomic"};

    return names[kind];
}

struct device_text device_text(uint32_t mtu, uint32_t capabilities)
{
    struct device_text result;

    snprintf(result.text, sizeof(result.text), "MTU %s%s%s%s%s", cli_size(mtu).text,
             capabilities & WEFT_HW_READ ? ", reads" : "",
             capabilities & WEFT_HW_WRITE ? ", writes" : "",
             capabilities & WEFT_HW_UNSOLICITED_WRITE ? ", unsolicited writes" : "",
             capabilities & (WEFT_HW_READ | WEFT_HW_WRITE) ? "" : ", packets only");
    return result;
}
