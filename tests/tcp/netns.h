/* Hosts for the tests that a script has isolated. Each test has two of its own, 'a' and 'b'. */
#ifndef TESTS_TCP_NETNS_H
#define TESTS_TCP_NETNS_H

#include "harness.h"

/* Runs commands of netns.sh, in which $a and $b are the hosts. */
void shell(const char *format, ...) WEFT_PRINTF(1, 2);

void move_to(char host);

/* Moves this process to the host, for good: the node that was opened last is the one to call. */
struct node *node_at(char host, const char *const *settings);

#endif
