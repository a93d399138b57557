/* The counters as JSON. They may be another process's, so no name or index is trusted. */
#include "output.h"
#include <inttypes.h>
#include <sys/param.h>
#include <weft/stats.h>

static void print_name(FILE *out, const char *name, size_t size)
{
    fputc('"', out);
    for (size_t i = 0; i < size && name[i]; i++) {
        unsigned char c = (unsigned char)name[i];

        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            fprintf(out, "\\u%04x", c);
        else
            fputc(c, out);
    }
    fputc('"', out);
}

static const char *route_name(const struct weft_stats *stats, unsigned index)
{
    return index < WEFT_MAX_ROUTES ? stats->routes[index].name : "none";
}

static void print_fallbacks(FILE *out, const struct weft_stats *stats)
{
    fputs(", \"fallbacks\": [", out);
    for (unsigned i = 0; i < MIN(stats->fallback_count, WEFT_MAX_FALLBACK_KINDS); i++) {
        const struct weft_fallback_stats *fallback = &stats->fallbacks[i];

        fputs(i ? ", {\"from\": " : "{\"from\": ", out);
        print_name(out, route_name(stats, fallback->from), WEFT_MAX_NAME);
        fputs(", \"to\": ", out);
        print_name(out, route_name(stats, fallback->to), WEFT_MAX_NAME);
        fprintf(out, ", \"reason\": \"%s\", \"count\": %" PRIu64 "}",
                weft_status_name(fallback->reason), fallback->count);
    }
    fputc(']', out);
}

/* `on` is one hardware's share, or NULL for all. */
static void print_routes(FILE *out, const struct weft_stats *stats,
                         const struct weft_traffic_stats *on, bool bytes)
{
    const char *separator = "";

    fprintf(out, ", \"%s\": {", bytes ? "route_bytes" : "routes");
    for (unsigned i = 0; i < MIN(stats->route_count, WEFT_MAX_ROUTES); i++) {
        const struct weft_route_stats *route = &stats->routes[i];
        uint64_t operations = on ? on[i].operations : route->operations;

        if (!operations)
            continue;
        fputs(separator, out);
        print_name(out, route->name, sizeof(route->name));
        fprintf(out, ": %" PRIu64, !bytes ? operations : on ? on[i].bytes : route->bytes);
        separator = ", ";
    }
    fputc('}', out);
}

static void print_module(FILE *out, const struct weft_module_stats *module)
{
    if (!*module->names[0])
        return;
    for (unsigned i = 0; i < WEFT_MAX_COUNTERS && *module->names[i]; i++) {
        fputs(i ? ", " : ", \"counters\": {", out);
        print_name(out, module->names[i], sizeof(module->names[i]));
        fprintf(out, ": %" PRIu64, module->values[i]);
    }
    fputc('}', out);
}

static void print_rails(FILE *out, const struct weft_stats *stats, unsigned hardware)
{
    bool any = false;

    for (unsigned i = 0; i < MIN(stats->rail_count, WEFT_MAX_RAIL_PORTS); i++) {
        const struct weft_rail_stats *rail = &stats->rails[i];

        if (rail->hardware != hardware)
            continue;
        fputs(any ? ", " : ", \"rails\": {", out);
        print_name(out, rail->name, sizeof(rail->name));
        fprintf(out,
                ": {\"peers\": %" PRIu32 ", \"failures\": %" PRIu64 ", \"bytes_sent\": %" PRIu64
                ", \"bytes_received\": %" PRIu64 "}",
                rail->peers, rail->failures, rail->bytes_sent, rail->bytes_received);
        any = true;
    }
    fputs(any ? "}" : "", out);
}

static void print_hardware(FILE *out, const struct weft_stats *stats, bool whole)
{
    fputs(", \"hardware\": {", out);
    for (unsigned i = 0; i < MIN(stats->hardware_count, WEFT_MAX_HARDWARE); i++) {
        const struct weft_hardware_stats *hardware = &stats->hardware[i];

        fputs(i ? ", " : "", out);
        print_name(out, hardware->name, sizeof(hardware->name));
        fprintf(out,
                ": {\"peers\": %" PRIu64 ", \"reached\": %" PRIu64 ", \"passed_over\": %" PRIu64,
                hardware->peers, hardware->reached, hardware->passed_over);
        if (whole) {
            print_routes(out, stats, stats->carried[i], false);
            print_routes(out, stats, stats->carried[i], true);
            print_module(out, &stats->modules[i]);
            print_rails(out, stats, i);
        }
        fputc('}', out);
    }
    fputc('}', out);
}

static void print_process(FILE *out, const struct weft_stats *stats)
{
    fputs(", \"host\": ", out);
    print_name(out, stats->host, sizeof(stats->host));
    fprintf(out, ", \"pid\": %" PRIu32, stats->pid);
    if (stats->rank >= 0)
        fprintf(out, ", \"rank\": %" PRId32, stats->rank);
    if (stats->ranks >= 0)
        fprintf(out, ", \"ranks\": %" PRId32, stats->ranks);
}

static void print_one_pending(FILE *out, const struct weft_pending_stats *pending)
{
    static const char *const obstacles[] = {"other", "message", "receive",  "link", "handshake",
                                            "room",  "credit",  "hardware", "peer", "others"};

    fprintf(out, "{\"kind\": \"%s\", \"incoming\": %s, \"peer\": ", output_kind(pending->kind),
            pending->incoming ? "true" : "false");
    print_name(out, pending->peer, sizeof(pending->peer));
    fputs(", \"route\": ", out);
    print_name(out, pending->route, sizeof(pending->route));
    /* Tags are text, since many readers of JSON would round them. */
    fprintf(out,
            ", \"length\": %" PRIu64 ", \"tag\": \"0x%" PRIx64 "\", \"ignore\": \"0x%" PRIx64
            "\", \"awaits\": \"%s\"}",
            MIN(pending->length, INT64_MAX), pending->tag, pending->ignore,
            obstacles[pending->obstacle <= WEFT_AWAITS_OTHERS ? pending->obstacle : 0]);
}

static void print_pending(FILE *out, const struct weft_stats *stats)
{
    fputs(", \"pending\": [", out);
    for (unsigned i = 0; i < MIN(stats->pending_count, WEFT_MAX_PENDING); i++) {
        fputs(i ? ", " : "", out);
        print_one_pending(out, &stats->pending[i]);
    }
    fputc(']', out);
}

#define PRINT_COUNTER(name) fprintf(out, ", \"" #name "\": %" PRIu64, stats->name)

void weft_stats_print_sized(const struct weft_stats *stats, size_t size, FILE *out)
{
    /* The caller's header, or the library that counted, may know a shorter struct. */
    bool whole = MIN(size, stats->size) >= sizeof(*stats);

    fputs("{\"endpoint\": ", out);
    print_name(out, stats->endpoint, sizeof(stats->endpoint));
    print_routes(out, stats, NULL, false);
    print_fallbacks(out, stats);
    print_routes(out, stats, NULL, true);
    print_hardware(out, stats, whole);
    PRINT_COUNTER(messages_received);
    PRINT_COUNTER(bytes_received);
    PRINT_COUNTER(unexpected_messages);
    PRINT_COUNTER(announced_messages);
    PRINT_COUNTER(retries);
    PRINT_COUNTER(dropped_packets);
    PRINT_COUNTER(rejected_requests);
    PRINT_COUNTER(failed_operations);
    PRINT_COUNTER(failed_peers);
    PRINT_COUNTER(reconfigurations);
    PRINT_COUNTER(peers);
    PRINT_COUNTER(operations);
    PRINT_COUNTER(posted_receives);
    PRINT_COUNTER(waiting_messages);
    PRINT_COUNTER(waiting_bytes);
    PRINT_COUNTER(reconnections);
    PRINT_COUNTER(replayed_packets);
    PRINT_COUNTER(hardware_fallbacks);
    PRINT_COUNTER(evictions);
    PRINT_COUNTER(damaged_packets);
    PRINT_COUNTER(registrations);
    if (whole) {
        print_process(out, stats);
        print_pending(out, stats);
    }
    fputs("}\n", out);
}

void weft_stats_print(const struct weft_stats *stats, FILE *out)
{
    weft_stats_print_sized(stats, offsetof(struct weft_stats, host), out);
}
