#include "internal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Present only when the program is linked with the leak sanitizer. */
extern int __lsan_do_recoverable_leak_check(void) __attribute__((weak));
extern void __lsan_disable(void) __attribute__((weak));
extern void __lsan_enable(void) __attribute__((weak));

bool in_forked_child;
static char current_case[256];

void test_case(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(current_case, sizeof(current_case), format, args);
    va_end(args);
}

void test_fail(const char *file, int line, const char *what, const char *format, ...)
{
    char detail[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(detail, sizeof(detail), format, args);
    va_end(args);

    char text[2048];
    snprintf(text, sizeof(text), "%s:%d: %s%s (on %s%s%s)", file, line, what, detail,
             test_hardware(), *current_case ? "; " : "", current_case);
    print_all_logs();
    if (in_forked_child) {
        fprintf(stderr, "in a child: %s\n", text);
        _exit(1);
    }
    cr_assert_fail("%s", text);
    abort();
}

void check_equal(const char *file, int line, const char *what, uint64_t got, uint64_t want)
{
    if (got != want)
        test_fail(file, line, what, " is %" PRId64 ", not %" PRId64, (int64_t)got, (int64_t)want);
}

void check_status(const char *file, int line, const char *what, int got, int want)
{
    if (got != want)
        test_fail(file, line, what, " is %s (%d), not %s; last error: %s", weft_status_name(got),
                  got, weft_status_name(want), weft_last_error());
}

void check_text(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        test_fail(file, line, "", "\"%s\" is not in \"%s\"", part, text ? text : "(null)");
}

bool under_sanitizer(void)
{
    return __lsan_do_recoverable_leak_check != NULL;
}

/* Criterion passes a test whose leak is found only at exit, so look while the test still runs. */
void require_no_leaks(void)
{
    require(!under_sanitizer() || !__lsan_do_recoverable_leak_check(), "memory leaked");
}

void excuse_leaks(bool excused)
{
    if (under_sanitizer())
        (excused ? __lsan_disable : __lsan_enable)();
}

void test_finish(void)
{
    close_all_nodes();
    free_test_memory();
    require_no_leaks();
}
