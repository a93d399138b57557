/* Records one endpoint's run into WEFT_TRACE. Only trace_close() takes a NULL trace. */
#ifndef FRAMEWORK_TRACE_H
#define FRAMEWORK_TRACE_H

#include "env/log.h"
#include <stdbool.h>

struct trace;

/* What each record starts with. */
struct trace_point {
    uint64_t time_ns;
    const char *peer;
    const char *hardware;
};

/* NULL if tracing is off, or (with a notice) if the file cannot be made. */
struct trace *trace_open(const char *endpoint, struct log *log);
void trace_close(struct trace *trace);

/* `description` is what weft_packet_describe() gives, so reading a trace needs no modules. */
void trace_packet(struct trace *trace, const struct trace_point *at, bool sent, size_t length,
                  const char *description);

/* An operation's life. `id` is reused only after its end. */
void trace_route(struct trace *trace, const struct trace_point *at, uint32_t id, uint32_t kind,
                 uint64_t length, const char *route);
void trace_fallback(struct trace *trace, const struct trace_point *at, uint32_t id,
                    const char *from, const char *to, int reason);
void trace_end(struct trace *trace, const struct trace_point *at, uint32_t id, int status);

enum trace_link_event {
    TRACE_LINK_BROKE,
    TRACE_LINK_REPLACED, /* by another on the same hardware */
    TRACE_LINK_MOVED,    /* to the hardware that `at` names */
    TRACE_LINK_IDLE,     /* closed to save descriptors */
    TRACE_RAIL_UP,
    TRACE_RAIL_DOWN,
    TRACE_RAIL_CARRIED, /* bytes have arrived over it */
};

/* `text` gives the cause or other detail, and may be NULL. */
void trace_link(struct trace *trace, const struct trace_point *at, enum trace_link_event event,
                const char *text);

/* Writes out what is buffered; the endpoint calls it a few times a second. */
void trace_flush(struct trace *trace);

#endif
