/* weft trace: merges recorded runs by time, and prints them as text or as a timeline. */
#include "commands.h"
#include "trace_file.h"
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char help[] =
    "Usage: weft trace [--perfetto] FILE...\n\n"
    "Prints the packets, routes, fallbacks and link events that a program recorded\n"
    "under WEFT_TRACE=DIR. Files from one host are merged by time.\n\n"
    "  --perfetto  Write a timeline instead, as JSON that Perfetto opens\n\n"
    "Example:\n"
    "  WEFT_TRACE=run weft perf --size 1M --count 3\n"
    "  weft trace run/*.trace\n"
    "  weft trace --perfetto run/*.trace >run.json\n";

struct run {
    struct trace_file *files;
    size_t count;
    uint64_t start_ns;
    int name_width;
};

static struct cli_text microseconds(const struct run *run, uint64_t time_ns)
{
    uint64_t ns = time_ns - MIN(time_ns, run->start_ns);
    struct cli_text result;

    snprintf(result.text, sizeof(result.text), "%" PRIu64 ".%03" PRIu64, ns / 1000, ns % 1000);
    return result;
}

static void describe(const struct trace_record *record, char *text, size_t size)
{
    if (record->event == TRACE_ROUTE)
        snprintf(text, size, "op %" PRIu64 ": %s of %" PRIu64 " bytes by %s", record->id,
                 record->kind, record->length, record->route);
    else if (record->event == TRACE_FALLBACK)
        snprintf(text, size, "op %" PRIu64 ": falls back from %s to %s: %s", record->id,
                 record->route, record->fallback, record->status);
    else if (record->event == TRACE_END)
        snprintf(text, size, "op %" PRIu64 ": ends %s", record->id, record->status);
    else if (record->event == TRACE_LINK)
        snprintf(text, size, "link %s%s%s", record->change, *record->detail ? ": " : "",
                 record->detail);
    else
        snprintf(text, size, "%s (%" PRIu64 " bytes)", record->packet, record->length);
}

static void print_line(const struct run *run, const struct trace_file *file)
{
    const struct trace_record *record = &file->record;
    const char *arrow = record->event == TRACE_SENT       ? "->"
                        : record->event == TRACE_RECEIVED ? "<-"
                                                          : "";
    char line[2 * sizeof(file->line)];
    int used = snprintf(line, sizeof(line), "%12s  %-*s %2s %-*s  %-8s  ",
                        microseconds(run, record->time_ns).text, run->name_width, file->endpoint,
                        arrow, run->name_width, record->peer, record->hardware);

    describe(record, line + used, sizeof(line) - (size_t)used);
    cli_plain_string(stdout, line);
    putchar('\n');
}

static void print_text(const char *key, const char *text)
{
    printf(", \"%s\": ", key);
    cli_json_string(stdout, text);
}

/* Starts an event of the Chrome trace format, and leaves its "args" open. Each endpoint is a
 * process there. */
static void begin_event(const struct run *run, const struct trace_file *file, char phase,
                        const char *name)
{
    const struct trace_record *record = &file->record;
    size_t process = (size_t)(file - run->files) + 1;

    printf(",\n{\"ph\": \"%c\", \"pid\": %zu, \"tid\": %zu, \"ts\": %s", phase, process, process,
           microseconds(run, record->time_ns).text);
    print_text("name", name);
    if (phase == 'i')
        printf(", \"cat\": \"%s\", \"s\": \"t\"", record->event == TRACE_LINK ? "link" : "packet");
    else
        printf(", \"cat\": \"operation\", \"id2\": {\"local\": \"0x%" PRIx64 "\"}", record->id);
    fputs(", \"args\": {\"peer\": ", stdout);
    cli_json_string(stdout, record->peer);
    print_text("hardware", record->hardware);
}

static void print_event(const struct run *run, const struct trace_file *file)
{
    const struct trace_record *record = &file->record;
    char name[128];

    if (record->event == TRACE_ROUTE) {
        /* A slice must end under the name that it began with, so its route is a mark inside. */
        begin_event(run, file, 'b', "operation");
        fputs("}}", stdout);
        snprintf(name, sizeof(name), "%s by %s", record->kind, record->route);
        begin_event(run, file, 'n', name);
        printf(", \"bytes\": %" PRIu64, record->length);
    } else if (record->event == TRACE_FALLBACK) {
        snprintf(name, sizeof(name), "fallback from %s to %s", record->route, record->fallback);
        begin_event(run, file, 'n', name);
        print_text("reason", record->status);
    } else if (record->event == TRACE_END) {
        begin_event(run, file, 'e', "operation");
        print_text("status", record->status);
    } else if (record->event == TRACE_LINK) {
        snprintf(name, sizeof(name), "link %s", record->change);
        begin_event(run, file, 'i', name);
        print_text("detail", record->detail);
    } else {
        snprintf(name, sizeof(name), "%s %.*s", record->event == TRACE_SENT ? "sent" : "received",
                 (int)strcspn(record->packet, " "), record->packet);
        begin_event(run, file, 'i', name);
        print_text("packet", record->packet);
        printf(", \"bytes\": %" PRIu64, record->length);
    }
    fputs("}}", stdout);
}

static void begin_timeline(const struct run *run)
{
    fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", stdout);
    for (size_t i = 0; i < run->count; i++) {
        char name[128];

        snprintf(name, sizeof(name), "%s (process %" PRIu64 ")", run->files[i].endpoint,
                 run->files[i].pid);
        printf(
            "%s\n{\"ph\": \"M\", \"pid\": %zu, \"name\": \"process_name\", \"args\": {\"name\": ",
            i ? "," : "", i + 1);
        cli_json_string(stdout, name);
        fputs("}}", stdout);
    }
}

static struct trace_file *earliest(const struct run *run)
{
    struct trace_file *best = NULL;

    for (struct trace_file *file = run->files; file < run->files + run->count; file++)
        if (!file->ended && (!best || file->record.time_ns < best->record.time_ns))
            best = file;
    return best;
}

static int print_run(struct run *run, bool timeline)
{
    struct trace_file *file = earliest(run);
    int status = EXIT_OK;

    run->start_ns = file ? file->record.time_ns : 0;
    run->name_width = (int)strlen("ENDPOINT");
    for (size_t i = 0; i < run->count; i++)
        run->name_width = MAX(run->name_width, (int)strlen(run->files[i].endpoint));
    if (timeline)
        begin_timeline(run);
    else
        printf("%12s  %-*s    %-*s  %-8s  %s\n", "MICROSECONDS", run->name_width, "ENDPOINT",
               run->name_width, "PEER", "HARDWARE", "EVENT");
    for (; file && status == EXIT_OK; file = earliest(run)) {
        (timeline ? print_event : print_line)(run, file);
        status = trace_file_advance(file);
    }
    if (timeline)
        puts("\n]}");
    return status;
}

int trace_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"perfetto", no_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool timeline = false;
    int status = EXIT_OK;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'p')
            return cli_other_option(option, argv, help);
        timeline = true;
    }
    if (optind == argc)
        return cli_usage_error("expected a trace file");

    struct run run = {.count = (size_t)(argc - optind)};
    run.files = calloc(run.count, sizeof(*run.files));
    if (!run.files)
        return cli_error("out of memory");
    for (size_t i = 0; i < run.count && status == EXIT_OK; i++)
        status = trace_file_open(&run.files[i], argv[optind + i]);
    if (status == EXIT_OK)
        status = print_run(&run, timeline);
    for (size_t i = 0; i < run.count; i++)
        trace_file_close(&run.files[i]);
    free(run.files);
    return status;
}
