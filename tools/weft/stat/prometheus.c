/* Counters in Prometheus's text format. A process's endpoints are added together. */
#include "stat.h"
#include <stdlib.h>
#include <string.h>

/* A name that ends in "_total" is a counter, and the others are gauges. */
static const struct metric {
    const char *name, *help;
    const char *field; /* of an endpoint, if it is a plain number there */
} metrics[] = {
    {"route_operations_total", "Operations started here, by the route that finished them"},
    {"route_bytes_total", "Bytes of those operations"},
    {"fallbacks_total", "Operations that went on by another route"},
    {"rail_sent_bytes_total", "Bytes that left over a rail"},
    {"rail_received_bytes_total", "Bytes that arrived over a rail"},
    {"rail_failures_total", "Times that a rail went silent, or broke under load"},
    {"rail_peers", "Peers to which a rail is up"},
    {"messages_received_total", "Messages that arrived", "messages_received"},
    {"received_bytes_total", "Bytes of those messages", "bytes_received"},
    {"unexpected_messages_total", "Messages that came before their receive", "unexpected_messages"},
    {"announced_messages_total", "Messages sent by header alone", "announced_messages"},
    {"retries_total", "Packets that bounced", "retries"},
    {"dropped_packets_total", "Malformed, stray or stale packets", "dropped_packets"},
    {"damaged_packets_total", "Packets that a filter refused", "damaged_packets"},
    {"rejected_requests_total", "Requests that were rejected", "rejected_requests"},
    {"failed_operations_total", "Operations that failed", "failed_operations"},
    {"failed_peers_total", "Peers that were lost", "failed_peers"},
    {"reconfigurations_total", "Live changes of the routes", "reconfigurations"},
    {"reconnections_total", "Broken links that were replaced", "reconnections"},
    {"replayed_packets_total", "Packets sent again on a new link", "replayed_packets"},
    {"hardware_fallbacks_total", "Moves of a peer to later hardware", "hardware_fallbacks"},
    {"evictions_total", "Idle links that were closed", "evictions"},
    {"peers", "Known peers", "peers"},
    {"operations", "Operations started here and not yet ended", "operations"},
    {"posted_receives", "Receives that wait for a message", "posted_receives"},
    {"waiting_messages", "Messages that wait for a receive", "waiting_messages"},
    {"waiting_bytes", "Memory that those messages take", "waiting_bytes"},
};

struct collector {
    json_t *series; /* by metric, then by the text of the labels */
    const json_t *endpoint;
};

static void print_label(FILE *out, const char *name, const char *value)
{
    if (!*value)
        return;
    fprintf(out, ",%s=\"", name);
    for (; *value; value++) {
        if (*value == '\\' || *value == '"')
            fprintf(out, "\\%c", *value);
        else if ((unsigned char)*value < ' ')
            fprintf(out, "\\\\x%02x", *value);
        else
            fputc(*value, out);
    }
    fputc('"', out);
}

/* `labels` has names and values in turn, and then NULL. */
static void collect(const struct collector *to, const char *metric, const char *const *labels,
                    json_int_t amount)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return;
    fprintf(out, "pid=\"%lld\"", number_field(to->endpoint, "pid"));
    if (json_object_get(to->endpoint, "rank"))
        fprintf(out, ",rank=\"%lld\"", number_field(to->endpoint, "rank"));
    print_label(out, "host", text_field(to->endpoint, "host"));
    for (; labels && *labels; labels += 2)
        print_label(out, labels[0], labels[1]);
    if (fclose(out) == 0)
        add_to_field(object_field(to->series, metric), text, amount);
    free(text);
}

static void collect_traffic(void *collector, const char *hardware, const char *route,
                            json_int_t operations, json_int_t bytes)
{
    const char *labels[] = {"hardware", hardware, "route", route, NULL};

    collect(collector, "route_operations_total", labels, operations);
    collect(collector, "route_bytes_total", labels, bytes);
}

static void collect_rail(void *collector, const char *hardware, const char *rail,
                         const json_t *counters)
{
    const char *labels[] = {"hardware", hardware, "rail", rail, NULL};

    collect(collector, "rail_sent_bytes_total", labels, number_field(counters, "bytes_sent"));
    collect(collector, "rail_received_bytes_total", labels,
            number_field(counters, "bytes_received"));
    collect(collector, "rail_failures_total", labels, number_field(counters, "failures"));
    collect(collector, "rail_peers", labels, number_field(counters, "peers"));
}

static void collect_endpoint(json_t *series, const json_t *endpoint)
{
    struct collector collector = {series, endpoint};
    const json_t *fallback;
    size_t i;

    counters_traffic(endpoint, collect_traffic, &collector);
    counters_rails(endpoint, collect_rail, &collector);
    json_array_foreach (json_object_get(endpoint, "fallbacks"), i, fallback) {
        const char *labels[] = {
            "from",   text_field(fallback, "from"),   "to", text_field(fallback, "to"),
            "reason", text_field(fallback, "reason"), NULL};

        collect(&collector, "fallbacks_total", labels, number_field(fallback, "count"));
    }
    for (const struct metric *metric = metrics; metric < metrics + COUNT(metrics); metric++)
        if (metric->field && json_object_get(endpoint, metric->field))
            collect(&collector, metric->name, NULL, number_field(endpoint, metric->field));
}

static void print_metric(const struct metric *metric, json_t *series)
{
    const char *labels;
    json_t *value;

    printf("# HELP weft_%s %s.\n", metric->name, metric->help);
    printf("# TYPE weft_%s %s\n", metric->name,
           strstr(metric->name, "_total") ? "counter" : "gauge");
    json_object_foreach (series, labels, value)
        printf("weft_%s{%s} %lld\n", metric->name, labels, json_integer_value(value));
}

void prometheus_print(const json_t *endpoints)
{
    json_t *series = json_object();
    const json_t *endpoint;
    size_t i;

    json_array_foreach (endpoints, i, endpoint)
        collect_endpoint(series, endpoint);
    for (const struct metric *metric = metrics; metric < metrics + COUNT(metrics); metric++)
        if (json_object_get(series, metric->name))
            print_metric(metric, json_object_get(series, metric->name));
    json_decref(series);
}
