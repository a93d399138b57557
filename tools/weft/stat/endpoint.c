/* One running endpoint's counters, as tables. */
#include "stat.h"
#include "table.h"
#include <inttypes.h>
#include <sys/param.h>

/* An endpoint that polls refreshes its levels far more often than this. */
#define ABSENT_SECONDS 1

static struct cli_text bytes_per_second(uint64_t bytes, double seconds)
{
    return cli_rounded_size(MIN((double)bytes / seconds, 1e18));
}

/* `before` is the same endpoint `seconds` ago, or NULL. */
static void print_routes(const struct weft_stats *stats, const struct weft_stats *before,
                         double seconds)
{
    struct table table = {"lrrrr", 2};

    for (unsigned i = 0; i < stats->route_count; i++) {
        const struct weft_route_stats *route = &stats->routes[i];
        char rates[80] = "";

        if (!route->operations)
            continue;
        if (!table.rows)
            table_row(&table, "ROUTE\tOPERATIONS\tBYTES%s",
                      before ? "\tOPERATIONS/S\tBYTES/S" : "");
        if (before)
            snprintf(rates, sizeof(rates), "\t%.0f\t%s",
                     (double)(route->operations - before->routes[i].operations) / seconds,
                     bytes_per_second(route->bytes - before->routes[i].bytes, seconds).text);
        table_row(&table, "%s\t%" PRIu64 "\t%s%s", route->name, route->operations,
                  cli_rounded_size(route->bytes).text, rates);
    }
    if (!table.rows)
        table_row(&table, "No operation that it started has ended yet.");
    table_print(&table);
}

static const char *route_name(const struct weft_stats *stats, unsigned index)
{
    return index < stats->route_count ? stats->routes[index].name : "none";
}

static void print_fallbacks(const struct weft_stats *stats)
{
    struct table table = {"lllr", 2};

    if (!stats->fallback_count)
        return;
    putchar('\n');
    table_row(&table, "FALLBACK FROM\tTO\tREASON\tCOUNT");
    for (unsigned i = 0; i < stats->fallback_count; i++) {
        const struct weft_fallback_stats *fallback = &stats->fallbacks[i];

        table_row(&table, "%s\t%s\t%s\t%" PRIu64, route_name(stats, fallback->from),
                  route_name(stats, fallback->to), weft_status_name(fallback->reason),
                  fallback->count);
    }
    table_print(&table);
}

static void print_hardware(const struct weft_stats *stats)
{
    struct table table = {"lrrrr", 2};

    putchar('\n');
    table_row(&table, "HARDWARE\tPEERS\tPASSED OVER%s", stats->size ? "\tOPERATIONS\tBYTES" : "");
    for (unsigned i = 0; i < stats->hardware_count; i++) {
        struct weft_traffic_stats all = {0};
        char traffic[64] = "";

        for (unsigned route = 0; route < stats->route_count; route++) {
            all.operations += stats->carried[i][route].operations;
            all.bytes += stats->carried[i][route].bytes;
        }
        if (stats->size)
            snprintf(traffic, sizeof(traffic), "\t%" PRIu64 "\t%s", all.operations,
                     cli_rounded_size(all.bytes).text);
        table_row(&table, "%s\t%" PRIu64 "\t%" PRIu64 "%s", stats->hardware[i].name,
                  stats->hardware[i].peers, stats->hardware[i].passed_over, traffic);
    }
    table_print(&table);
}

static uint64_t bytes_on(const struct weft_rail_stats *rail)
{
    return rail->bytes_sent + rail->bytes_received;
}

static void print_rails(const struct weft_stats *stats, const struct weft_stats *before,
                        double seconds)
{
    struct table table = {"lllrrrrr", 2};

    if (!stats->rail_count)
        return;
    putchar('\n');
    table_row(&table, "HARDWARE\tRAIL\tSTATE\tPEERS\tFAILURES\tSENT\tRECEIVED%s",
              before ? "\tBYTES/S" : "");
    for (unsigned i = 0; i < stats->rail_count; i++) {
        const struct weft_rail_stats *rail = &stats->rails[i];

        table_row(&table, "%s\t%s\t%s\t%" PRIu32 "\t%" PRIu64 "\t%s\t%s%s%s",
                  stats->hardware[rail->hardware].name, rail->name, rail->peers ? "up" : "down",
                  rail->peers, rail->failures, cli_rounded_size(rail->bytes_sent).text,
                  cli_rounded_size(rail->bytes_received).text, before ? "\t" : "",
                  before
                      ? bytes_per_second(bytes_on(rail) - bytes_on(&before->rails[i]), seconds).text
                      : "");
    }
    table_print(&table);
}

static void print_counters(const struct weft_stats *stats)
{
    /* Queue depths, then traffic, then trouble. */
    const struct counter {
        const char *name;
        uint64_t value;
    } rows[][3] = {
        {{"peers", stats->peers},
         {"messages received", stats->messages_received},
         {"retries", stats->retries}},
        {{"operations in flight", stats->operations},
         {"bytes received", stats->bytes_received},
         {"dropped packets", stats->dropped_packets}},
        {{"posted receives", stats->posted_receives},
         {"unexpected messages", stats->unexpected_messages},
         {"rejected requests", stats->rejected_requests}},
        {{"waiting messages", stats->waiting_messages},
         {"announced messages", stats->announced_messages},
         {"failed operations", stats->failed_operations}},
        {{"waiting bytes", stats->waiting_bytes},
         {"reconfigurations", stats->reconfigurations},
         {"failed peers", stats->failed_peers}},
        {{"registrations", stats->registrations},
         {"replayed packets", stats->replayed_packets},
         {"reconnections", stats->reconnections}},
        {{"evicted links", stats->evictions},
         {"damaged packets", stats->damaged_packets},
         {"hardware fallbacks", stats->hardware_fallbacks}},
    };
    struct table table = {"lrlrlr", 2};

    putchar('\n');
    for (size_t i = 0; i < COUNT(rows); i++)
        table_row(&table, "%s\t%" PRIu64 "\t  %s\t%" PRIu64 "\t  %s\t%" PRIu64, rows[i][0].name,
                  rows[i][0].value, rows[i][1].name, rows[i][1].value, rows[i][2].name,
                  rows[i][2].value);
    table_print(&table);
}

static void print_waiting(const struct weft_stats *stats, double now)
{
    json_t *endpoint = stats->pending_count ? counters_as_json(stats) : NULL;
    double age = now - (double)stats->refreshed_ns / 1e9;

    if (!endpoint)
        return;
    putchar('\n');
    pending_print(endpoint);
    if (age >= ABSENT_SECONDS)
        printf("  That was %.0f s ago. Since then it has slept in a wait, or not been called.\n",
               age);
    json_decref(endpoint);
}

void endpoint_print(const struct weft_stats *stats, double now, const struct weft_stats *before,
                    double then)
{
    print_routes(stats, before, now - then);
    print_fallbacks(stats);
    print_hardware(stats);
    print_rails(stats, before, now - then);
    print_counters(stats);
    print_waiting(stats, now);
}
