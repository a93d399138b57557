#include "trace_file.h"
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TRACE_VERSION 1

/* The fields of one line. One that is missing or malformed spoils it. */
struct fields {
    char *rest;
    bool spoiled;
};

static const char *take_text(struct fields *fields)
{
    fields->spoiled |= !fields->rest;
    return fields->rest ? strsep(&fields->rest, "\t") : "";
}

static uint64_t take_number(struct fields *fields)
{
    const char *text = take_text(fields);
    char *end;

    errno = 0;

    uint64_t number = strtoull(text, &end, 10);
    fields->spoiled |= *text < '0' || *text > '9' || *end || errno;
    return number;
}

/* A process that was killed may leave half a line at the end, which is left out. */
static struct fields read_line(struct trace_file *file)
{
    char *line = fgets(file->line, sizeof(file->line), file->stream);

    file->line_number++;
    file->ended = !line || feof(file->stream);
    if (file->ended || !strchr(line, '\n'))
        return (struct fields){.spoiled = true};
    line[strcspn(line, "\r\n")] = '\0';
    return (struct fields){line};
}

/* False for an event that a later version has added. */
static bool parse_details(struct fields *fields, const char *event, struct trace_record *record)
{
    if (strcmp(event, "sent") == 0 || strcmp(event, "received") == 0) {
        record->event = *event == 's' ? TRACE_SENT : TRACE_RECEIVED;
        record->length = take_number(fields);
        record->packet = take_text(fields);
    } else if (strcmp(event, "route") == 0) {
        record->event = TRACE_ROUTE;
        record->id = take_number(fields);
        record->kind = take_text(fields);
        record->length = take_number(fields);
        record->route = take_text(fields);
    } else if (strcmp(event, "fallback") == 0) {
        record->event = TRACE_FALLBACK;
        record->id = take_number(fields);
        record->route = take_text(fields);
        record->fallback = take_text(fields);
        record->status = take_text(fields);
    } else if (strcmp(event, "end") == 0) {
        record->event = TRACE_END;
        record->id = take_number(fields);
        record->status = take_text(fields);
    } else if (strcmp(event, "link") == 0) {
        record->event = TRACE_LINK;
        record->change = take_text(fields);
        record->detail = take_text(fields);
    } else {
        return false;
    }
    return true;
}

int trace_file_advance(struct trace_file *file)
{
    for (bool known = false; !known;) {
        struct fields fields = read_line(file);

        if (ferror(file->stream))
            return cli_error("cannot read %s: %s", file->path, strerror(errno));
        if (file->ended)
            return EXIT_OK;
        file->record = (struct trace_record){.time_ns = take_number(&fields)};

        const char *event = take_text(&fields);
        file->record.peer = take_text(&fields);
        file->record.hardware = take_text(&fields);
        known = parse_details(&fields, event, &file->record);
        if (fields.spoiled)
            return cli_error("%s:%lu: the record is damaged", file->path, file->line_number);
    }
    return EXIT_OK;
}

int trace_file_open(struct trace_file *file, const char *path)
{
    file->path = path;
    file->stream = fopen(path, "re");
    if (!file->stream)
        return cli_error("cannot open %s: %s", path, strerror(errno));

    struct fields fields = read_line(file);
    if (ferror(file->stream))
        return cli_error("cannot read %s: %s%s", path, strerror(errno),
                         errno == EISDIR ? "; name the .trace files in it" : "");

    bool is_trace = strcmp(take_text(&fields), "weft-trace") == 0;
    uint64_t version = take_number(&fields);
    if (is_trace && !fields.spoiled && version != TRACE_VERSION)
        return cli_error("%s has trace format %" PRIu64 ", but this weft reads %d", path, version,
                         TRACE_VERSION);
    snprintf(file->endpoint, sizeof(file->endpoint), "%s", take_text(&fields));
    file->pid = take_number(&fields);
    if (!is_trace || fields.spoiled)
        return cli_error("%s is not a trace; record one with WEFT_TRACE=DIR", path);
    return trace_file_advance(file);
}

void trace_file_close(struct trace_file *file)
{
    if (file->stream)
        fclose(file->stream);
}
