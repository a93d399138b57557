/* Reads the files that WEFT_TRACE makes. docs/observing.md gives their format. */
#ifndef WEFT_TRACE_FILE_H
#define WEFT_TRACE_FILE_H

#include "cli.h"

enum trace_event {
    TRACE_SENT,
    TRACE_RECEIVED,
    TRACE_ROUTE,
    TRACE_FALLBACK,
    TRACE_END,
    TRACE_LINK,
};

/* Its texts last until the next record is read. Only those of its event are set. */
struct trace_record {
    uint64_t time_ns;
    enum trace_event event;
    const char *peer, *hardware;
    uint64_t id, length;
    const char *packet;
    const char *kind, *route;
    const char *fallback; /* the route that took over */
    const char *status;   /* of the end, or the fallback's reason */
    const char *change;   /* what happened to the link */
    const char *detail;
};

struct trace_file {
    const char *path;
    char endpoint[80];
    uint64_t pid;
    struct trace_record record;
    bool ended; /* there is no record */

    FILE *stream;
    unsigned long line_number;
    char line[8192];
};

/* Each returns an exit status, and has printed any error. Opening reads the first record. */
int trace_file_open(struct trace_file *file, const char *path);
int trace_file_advance(struct trace_file *file);
void trace_file_close(struct trace_file *file);

#endif
