#include "report.h"
#include <inttypes.h>
#include <string.h>

static double latency_us(double round_trip_ns)
{
    return round_trip_ns / 2 / MICROSECOND;
}

static double messages_per_s(const struct result *result)
{
    return SECOND / result_ns_per_operation(result);
}

double report_figure(const struct result *result)
{
    if (result->job.test == TEST_LATENCY)
        return latency_us(result_ns_per_operation(result));
    return messages_per_s(result) * (double)result->job.size;
}

/* ---- Tables ---- */

static struct cli_text rate_text(double per_second, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    struct cli_text result;
    unsigned prefix = 0;

    for (; per_second >= 1000 && prefix < 4; prefix++)
        per_second /= 1000;
    snprintf(result.text, sizeof(result.text), "%7.2f %1s%s/s", per_second, prefixes[prefix], unit);
    return result;
}

static void print_title(const struct result *result, const char *other_hardware)
{
    const struct job *job = &result->job;

    printf("%s of %s over %s", job->test == TEST_LATENCY ? "Latency" : "Stream", op_names[job->op],
           result->hardware);
    if (strcmp(other_hardware, result->hardware) != 0)
        printf(" and %s", other_hardware);
    if (job->test == TEST_LATENCY)
        printf(", as half a round trip");
    if (job->memory == MEMORY_WEFT)
        printf(", in Weft's buffers");
    if (job->content != CONTENT_IGNORED)
        printf(", every %s", job->content == CONTENT_VERIFIED ? "byte verified" : "buffer touched");
    putchar('\n');
}

static void print_routes(const struct result *result)
{
    const struct weft_stats *stats = result->stats;
    const char *separator = "";

    for (unsigned i = 0; i < stats->route_count; i++) {
        if (!result->routes[i])
            continue;
        printf("%s%s", separator, stats->routes[i].name);
        if (result->routes[i] != result->job.count)
            printf(" x%" PRIu64, result->routes[i]);
        separator = ", ";
    }
    for (unsigned i = 0; i < stats->fallback_count; i++)
        if (result->fallbacks[i])
            printf(" (%" PRIu64 " fell back from %s: %s)", result->fallbacks[i],
                   stats->routes[stats->fallbacks[i].from].name,
                   weft_status_name(stats->fallbacks[i].reason));
}

void report_heading(const struct result *result)
{
    print_title(result, result->hardware);
    if (result->job.test == TEST_LATENCY)
        printf("%10s %11s %14s   %s\n", "size", "count", "latency", "route");
    else
        printf("%10s %11s %14s %14s   %s\n", "size", "count", "rate", "bandwidth", "route");
}

void report_row(const struct result *result)
{
    printf("%10s %11" PRIu64, cli_size(result->job.size).text, result->job.count);
    if (result->job.test == TEST_LATENCY)
        printf(" %11.3f us   ", report_figure(result));
    else
        printf(" %14s %14s   ", rate_text(messages_per_s(result), "").text,
               rate_text(report_figure(result), "B").text);
    print_routes(result);
    putchar('\n');
}

void report_comparison_heading(const struct comparison *comparison, const char *const files[2])
{
    const struct result *results = comparison->results;

    print_title(&results[0], results[1].hardware);
    printf("A is %s and B is %s. Over %u rounds, a speed-up above 1 favours B.\n", files[0],
           files[1], comparison->rounds);
    if (results->job.test == TEST_LATENCY)
        printf("%10s %9s %8s %9s %8s", "size", "A p50 us", "p99", "B p50 us", "p99");
    else
        printf("%10s %14s %14s", "size", "A", "B");
    printf(" %9s %13s   %s\n", "speed-up", "p10 to p90", "routes");
}

void report_comparison_row(const struct comparison *comparison)
{
    const struct result *results = comparison->results;
    const struct spread *speedup = &comparison->speedup;

    printf("%10s", cli_size(results->job.size).text);
    for (unsigned side = 0; side < 2; side++) {
        const struct spread *trip = &comparison->round_trip_ns[side];

        if (results->job.test == TEST_LATENCY)
            printf(" %9.3f %8.3f", latency_us(trip->median), latency_us(trip->p99));
        else if (results->job.size < 1024)
            printf(" %14s", rate_text(messages_per_s(&results[side]), "").text);
        else
            printf(" %14s", rate_text(report_figure(&results[side]), "B").text);
    }
    printf(" %9.2f %5.2f to %4.2f   ", speedup->median, speedup->p10, speedup->p90);
    print_routes(&results[0]);
    printf(" | ");
    print_routes(&results[1]);
    putchar('\n');
}

/* ---- JSON. Names of modules and routes are identifiers, and need no escaping. ---- */

static void open_object(const struct job *job)
{
    printf("{\"test\": \"%s\", \"op\": \"%s\", \"size\": %" PRIu64, test_names[job->test],
           op_names[job->op], job->size);
}

static void print_counters(const struct result *result)
{
    const struct weft_stats *stats = result->stats;
    unsigned printed = 0;

    printf("\"routes\": {");
    for (unsigned i = 0; i < stats->route_count; i++)
        if (result->routes[i])
            printf("%s\"%s\": %" PRIu64, printed++ ? ", " : "", stats->routes[i].name,
                   result->routes[i]);
    printf("}, \"fallbacks\": [");
    printed = 0;
    for (unsigned i = 0; i < stats->fallback_count; i++) {
        const struct weft_fallback_stats *fallback = &stats->fallbacks[i];

        if (result->fallbacks[i])
            printf("%s{\"from\": \"%s\", \"to\": \"%s\", \"reason\": \"%s\", \"count\": %" PRIu64
                   "}",
                   printed++ ? ", " : "", stats->routes[fallback->from].name,
                   stats->routes[fallback->to].name, weft_status_name(fallback->reason),
                   result->fallbacks[i]);
    }
    putchar(']');
}

static void print_rails(const struct result *result)
{
    const struct weft_stats *stats = result->stats;

    printf(", \"rails\": {");
    for (unsigned i = 0; i < stats->rail_count; i++) {
        const struct rail_growth *rail = &result->rails[i];

        printf("%s", i ? ", " : "");
        cli_json_string(stdout, stats->rails[i].name);
        printf(": {\"up\": %s, \"failures\": %" PRIu64 ", \"bytes_sent\": %" PRIu64
               ", \"bytes_received\": %" PRIu64 "}",
               stats->rails[i].peers ? "true" : "false", rail->failures, rail->bytes_sent,
               rail->bytes_received);
    }
    putchar('}');
}

static void print_result(const struct result *result)
{
    open_object(&result->job);
    printf(", \"hardware\": \"%s\", \"verified\": %s, ", result->hardware,
           result->job.content == CONTENT_VERIFIED ? "true" : "false");
    if (result->job.test == TEST_LATENCY)
        printf("\"latency_us\": %.4f, \"messages_per_s\": null, \"bytes_per_s\": null, ",
               report_figure(result));
    else
        printf("\"latency_us\": null, \"messages_per_s\": %.6f, \"bytes_per_s\": %.1f, ",
               messages_per_s(result), report_figure(result));
    print_counters(result);
    if (result->stats->rail_count)
        print_rails(result);
    putchar('}');
}

void report_json(const struct result *result)
{
    print_result(result);
    putchar('\n');
}

static void print_spread(const char *name, const struct spread *spread, double scale)
{
    printf(", \"%s\": {\"min\": %.4f, \"p10\": %.4f, \"median\": %.4f, \"p90\": %.4f, "
           "\"p99\": %.4f, \"max\": %.4f}",
           name, scale * spread->min, scale * spread->p10, scale * spread->median,
           scale * spread->p90, scale * spread->p99, scale * spread->max);
}

void report_comparison_json(const struct comparison *comparison)
{
    open_object(&comparison->results->job);
    printf(", \"rounds\": %u", comparison->rounds);
    print_spread("speedup", &comparison->speedup, 1);
    if (comparison->results->job.test == TEST_LATENCY) {
        print_spread("a_latency_us", &comparison->round_trip_ns[0], latency_us(1));
        print_spread("b_latency_us", &comparison->round_trip_ns[1], latency_us(1));
    }
    printf(", \"a\": ");
    print_result(&comparison->results[0]);
    printf(", \"b\": ");
    print_result(&comparison->results[1]);
    puts("}");
}
