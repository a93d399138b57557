/* Reads an ini file and those that it includes. */
#ifndef CONFIG_FILES_H
#define CONFIG_FILES_H

#include "entries.h"

#define MAX_FILES 64

/* The files that were read, the outermost first. After a failure, also the one that failed. */
struct file_list {
    const char *paths[MAX_FILES];
    unsigned count;
};

/* Appends the entries of each file as a layer, an included file before the one that includes it.
 * `named_by` follows "cannot open the configuration" in that error. */
int files_read(struct entries *entries, struct file_list *files, const char *path,
               const char *named_by);

#endif
