/* Reading what endpoints trace, which alone shows whether a message was plain. */
#ifndef TESTS_SIM_TRACES_H
#define TESTS_SIM_TRACES_H

#include <stddef.h>

/* A plain message has no operation, and so this in place of an id. */
#define PLAIN_ROUTE_RECORD "\t4294967295\tsend\t"

/* Endpoints that open from now on write a trace. */
void traces_begin(void);
/* The text of all those traces, once their endpoints have closed. It lasts until the test ends. */
const char *traces_end(void);

size_t count_in(const char *text, const char *part);

#endif
