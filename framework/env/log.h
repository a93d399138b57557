/* The log of one context. Any thread may write to it. */
#ifndef FRAMEWORK_LOG_H
#define FRAMEWORK_LOG_H

#include <stdarg.h>
#include <weft/weft.h>

struct log;

/* Writes to attr's callback, or else to standard error. NULL if memory ran out. */
struct log *log_open(const struct weft_context_attr *attr, enum weft_log_level level);
void log_close(struct log *log);

/* One line, with control characters escaped, rate-limited for each format string. */
void log_write(struct log *log, enum weft_log_level level, const char *format, ...)
    WEFT_PRINTF(3, 4);
void log_vwrite(struct log *log, enum weft_log_level level, const char *source, const char *format,
                va_list args) WEFT_PRINTF(4, 0);

/* Copies as much of `text` as fits, with control characters as \xNN. Returns the copy's length. */
size_t log_escape(char *to, size_t size, const char *text);

#endif
