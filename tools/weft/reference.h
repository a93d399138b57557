#ifndef WEFT_REFERENCE_H
#define WEFT_REFERENCE_H

/* Prints the options and routes of the core and of every module that can be found, with their
 * defaults, as Markdown. Returns the exit status. */
int print_reference(const char *module_path);

#endif
