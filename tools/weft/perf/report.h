/* Results as tables for people and as JSON for scripts, on standard output. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "compare.h"

/* A table's heading goes before its first row. */
void report_heading(const struct result *result);
void report_row(const struct result *result);
void report_json(const struct result *result);

void report_comparison_heading(const struct comparison *comparison, const char *const files[2]);
void report_comparison_row(const struct comparison *comparison);
void report_comparison_json(const struct comparison *comparison);

/* The figure that a test is about: microseconds for half a round trip, or bytes per second. */
double report_figure(const struct result *result);

#endif
