/* A trace is lines of fields between tabs. docs/observing.md lists them. */
#include "trace.h"
#include "output.h"
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRACE_VERSION 1
#define FIELD_SIZE 1024
#define RECORD_SIZE (8 * FIELD_SIZE)

/* It has its own buffer, as a forked child's exit() would write a FILE's out a second time. */
struct trace {
    int fd; /* -1 once a write has failed */
    struct log *log;
    uint64_t written;
    size_t used;
    char buffer[128 * 1024];
};

static void add_text(struct trace *trace, const char *text)
{
    trace->used += log_escape(trace->buffer + trace->used, FIELD_SIZE, text ? text : "");
    trace->buffer[trace->used++] = '\t';
}

static void add_number(struct trace *trace, uint64_t number)
{
    trace->used += (size_t)sprintf(trace->buffer + trace->used, "%" PRIu64 "\t", number);
}

static void begin_record(struct trace *trace, const struct trace_point *at, const char *event)
{
    add_number(trace, at->time_ns);
    add_text(trace, event);
    add_text(trace, at->peer);
    add_text(trace, at->hardware);
}

static void end_record(struct trace *trace)
{
    trace->buffer[trace->used - 1] = '\n';
    if (trace->used > sizeof(trace->buffer) - RECORD_SIZE)
        trace_flush(trace);
}

static int create_file(const char *endpoint, struct log *log)
{
    char *directory = output_directory("WEFT_TRACE", log), *path = NULL;
    int fd = directory ? output_create(directory, "", endpoint, ".trace", &path) : -1;

    if (directory && fd < 0)
        log_write(log, WEFT_LOG_NOTICE, "cannot write to WEFT_TRACE: %s", strerror(errno));
    free(path);
    free(directory);
    return fd;
}

struct trace *trace_open(const char *endpoint, struct log *log)
{
    int fd = create_file(endpoint, log);

    if (fd < 0)
        return NULL;

    struct trace *trace = calloc(1, sizeof(*trace));
    if (!trace) {
        log_write(log, WEFT_LOG_NOTICE, "out of memory for the trace");
        close(fd);
        return NULL;
    }
    trace->fd = fd;
    trace->log = log;
    add_text(trace, "weft-trace");
    add_number(trace, TRACE_VERSION);
    add_text(trace, endpoint);
    add_number(trace, (uint64_t)getpid());
    end_record(trace);
    trace_flush(trace);
    return trace;
}

void trace_flush(struct trace *trace)
{
    if (trace->fd >= 0 && !output_write(trace->fd, trace->buffer, trace->used, trace->written)) {
        log_write(trace->log, WEFT_LOG_NOTICE, "the trace ends here: %s", strerror(errno));
        close(trace->fd);
        trace->fd = -1;
    }
    trace->written += trace->used;
    trace->used = 0;
}

void trace_close(struct trace *trace)
{
    if (!trace)
        return;
    trace_flush(trace);
    if (trace->fd >= 0)
        close(trace->fd);
    free(trace);
}

void trace_packet(struct trace *trace, const struct trace_point *at, bool sent, size_t length,
                  const char *description)
{
    begin_record(trace, at, sent ? "sent" : "received");
    add_number(trace, length);
    add_text(trace, description);
    end_record(trace);
}

void trace_route(struct trace *trace, const struct trace_point *at, uint32_t id, uint32_t kind,
                 uint64_t length, const char *route)
{
    begin_record(trace, at, "route");
    add_number(trace, id);
    add_text(trace, output_kind(kind));
    add_number(trace, length);
    add_text(trace, route);
    end_record(trace);
}

void trace_fallback(struct trace *trace, const struct trace_point *at, uint32_t id,
                    const char *from, const char *to, int reason)
{
    begin_record(trace, at, "fallback");
    add_number(trace, id);
    add_text(trace, from);
    add_text(trace, to);
    add_text(trace, weft_status_name(reason));
    end_record(trace);
}

void trace_end(struct trace *trace, const struct trace_point *at, uint32_t id, int status)
{
    begin_record(trace, at, "end");
    add_number(trace, id);
    add_text(trace, weft_status_name(status));
    end_record(trace);
}

void trace_link(struct trace *trace, const struct trace_point *at, enum trace_link_event event,
                const char *text)
{
    static const char *const events[] = {"broke",   "replaced",  "moved", "idle",
                                         "rail_up", "rail_down", "rail"};

    begin_record(trace, at, "link");
    add_text(trace, events[event]);
    add_text(trace, text);
    end_record(trace);
    /* The process may not outlive the trouble. */
    if (event != TRACE_LINK_IDLE && event != TRACE_RAIL_CARRIED)
        trace_flush(trace);
}
