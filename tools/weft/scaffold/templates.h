/* The files in templates/, which the build turns into strings. */
#ifndef WEFT_SCAFFOLD_TEMPLATES_H
#define WEFT_SCAFFOLD_TEMPLATES_H

extern const char protocol_template[], hardware_template[], filter_template[], makefile_template[];

#endif
