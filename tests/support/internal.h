/* What the harness's files need from one another. */
#ifndef TESTS_SUPPORT_INTERNAL_H
#define TESTS_SUPPORT_INTERNAL_H

#include "harness.h"

extern bool in_forked_child;

void close_all_nodes(void);
/* In a child: the parent's nodes are not ours to drive or close. */
void disown_all_nodes(void);
void print_all_logs(void);
void free_test_memory(void);

#endif
