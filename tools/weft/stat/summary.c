/* Sums up a job for people. */
#include "stat.h"
#include "table.h"
#include <string.h>
#include <sys/param.h>

#define MAX_UNCLOSED_SHOWN 8
#define KEY_SIZE 256

/* Each is an object, which serves as a set or as a table of sums. */
struct sums {
    json_t *hosts, *processes, *ranks;
    json_t *traffic;   /* by hardware, then by route */
    json_t *rails;     /* by hardware, then by name */
    json_t *fallbacks; /* by their description */
    json_t *counters;
};

static const char *plural(json_int_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static void add_traffic(void *arg, const char *hardware, const char *route, json_int_t operations,
                        json_int_t bytes)
{
    struct sums *sums = arg;
    json_t *share = object_field(object_field(sums->traffic, hardware), route);

    add_to_field(share, "operations", operations);
    add_to_field(share, "bytes", bytes);
    add_to_field(sums->counters, "operations carried", operations);
    add_to_field(sums->counters, "bytes carried", bytes);
}

static void add_rail(void *arg, const char *hardware, const char *rail, const json_t *counters)
{
    struct sums *sums = arg;
    json_t *sum = object_field(object_field(sums->rails, hardware), rail), *value;
    const char *name;

    json_object_foreach ((json_t *)counters, name, value)
        add_to_field(sum, name, number_field(counters, name));
}

static void add_endpoint(struct sums *sums, json_t *endpoint)
{
    const char *host = text_field(endpoint, "host"), *name;
    char key[KEY_SIZE];
    json_t *value;
    size_t i;

    if (*host)
        add_to_field(sums->hosts, host, 1);
    snprintf(key, sizeof(key), "%lld %lld %s", number_field(endpoint, "pid"),
             number_field(endpoint, "rank"), host);
    add_to_field(sums->processes, key, 1);
    snprintf(key, sizeof(key), "%lld", number_field(endpoint, "rank"));
    if (json_object_get(endpoint, "rank"))
        add_to_field(sums->ranks, key, 1);
    counters_traffic(endpoint, add_traffic, sums);
    counters_rails(endpoint, add_rail, sums);
    json_array_foreach (json_object_get(endpoint, "fallbacks"), i, value) {
        snprintf(key, sizeof(key), "%s to %s (%s)", text_field(value, "from"),
                 text_field(value, "to"), text_field(value, "reason"));
        add_to_field(sums->fallbacks, key, number_field(value, "count"));
    }
    json_object_foreach (endpoint, name, value)
        add_to_field(sums->counters, name, number_field(endpoint, name));
}

static void print_headline(const struct sums *sums, json_int_t job_size)
{
    json_int_t processes = (json_int_t)json_object_size(sums->processes);
    json_int_t ranks = (json_int_t)json_object_size(sums->ranks);
    json_int_t hosts = (json_int_t)json_object_size(sums->hosts);
    json_int_t operations = number_field(sums->counters, "operations carried");

    printf("Weft carried %lld operation%s, %s, for ", operations, plural(operations, "s"),
           cli_rounded_size((uint64_t)number_field(sums->counters, "bytes carried")).text);
    if (ranks == processes)
        printf("%lld rank%s", ranks, plural(ranks, "s"));
    else
        printf("%lld process%s", processes, plural(processes, "es"));
    if (hosts)
        printf(" on %lld host%s", hosts, plural(hosts, "s"));
    puts(".");
    if (ranks < job_size)
        printf("Only %lld of the job's %lld ranks left counters here. The others did not use "
               "Weft,\nor their hosts do not share this directory.\n",
               ranks, job_size);
}

static void print_traffic(const struct sums *sums)
{
    struct table table = {"llrr", 2};
    const char *hardware, *route;
    json_t *routes, *share;

    if (!json_object_size(sums->traffic))
        return;
    table_row(&table, "HARDWARE\tROUTE\tOPERATIONS\tBYTES");
    json_object_foreach (sums->traffic, hardware, routes)
        json_object_foreach (routes, route, share)
            table_row(&table, "%s\t%s\t%lld\t%s", *hardware ? hardware : "-", route,
                      number_field(share, "operations"),
                      cli_rounded_size((uint64_t)number_field(share, "bytes")).text);
    table_print(&table);
}

/* Rails of one name are added up over all hosts. */
static void print_rails(const struct sums *sums)
{
    struct table table = {"llrrrr", 2};
    const char *hardware, *name;
    json_t *rails, *rail;

    if (!json_object_size(sums->rails))
        return;
    table_row(&table, "HARDWARE\tRAIL\tSENT\tRECEIVED\tFAILURES\tSTILL UP");
    json_object_foreach (sums->rails, hardware, rails)
        json_object_foreach (rails, name, rail)
            table_row(&table, "%s\t%s\t%s\t%s\t%lld\t%lld", hardware, name,
                      cli_rounded_size((uint64_t)number_field(rail, "bytes_sent")).text,
                      cli_rounded_size((uint64_t)number_field(rail, "bytes_received")).text,
                      number_field(rail, "failures"), number_field(rail, "peers"));
    table_print(&table);
}

/* A line of counts, which says "none" if it gets none. */
struct line {
    const char *title;
    bool begun;
};

static void line_add(struct line *line, const char *name, json_int_t count)
{
    if (!count)
        return;
    if (line->begun)
        fputs(", ", stdout);
    else
        printf("%s: ", line->title);
    line->begun = true;
    printf("%lld ", count);
    cli_plain_string(stdout, name);
}

static void line_add_noun(struct line *line, const char *noun, json_int_t count)
{
    line_add(line, noun, count);
    fputs(count ? plural(count, "s") : "", stdout);
}

static void line_end(const struct line *line)
{
    if (!line->begun)
        printf("%s: none", line->title);
    puts(".");
}

/* Ranks do not end at the same instant, and the later ones lose the earlier. */
static bool ended_in_order(const struct sums *sums, const json_t *endpoints, json_int_t job_size)
{
    const json_t *endpoint;
    size_t i;

    json_array_foreach (endpoints, i, endpoint)
        if (json_is_false(json_object_get(endpoint, "closed")))
            return false;
    return job_size && (json_int_t)json_object_size(sums->ranks) >= job_size &&
           !number_field(sums->counters, "failed_operations");
}

static void print_trouble(const struct sums *sums, bool in_order)
{
    struct line fallbacks = {"Fallbacks"}, links = {"Reconnections"}, errors = {"Errors"};
    const json_t *counters = sums->counters;
    json_int_t lost = number_field(counters, "failed_peers");
    const char *name;
    json_t *count;

    json_object_foreach (sums->fallbacks, name, count)
        line_add(&fallbacks, name, json_integer_value(count));
    line_add(&fallbacks, "to later hardware", number_field(counters, "hardware_fallbacks"));
    line_end(&fallbacks);
    line_add(&links, "after a link broke", number_field(counters, "reconnections"));
    /* Packets are also sent twice when both sides start a session at once. */
    if (links.begun)
        line_add_noun(&links, "resent packet", number_field(counters, "replayed_packets"));
    line_add_noun(&links, "closed idle link", number_field(counters, "evictions"));
    line_end(&links);
    line_add_noun(&errors, "failed operation", number_field(counters, "failed_operations"));
    line_add_noun(&errors, "lost peer", in_order ? 0 : lost);
    line_add_noun(&errors, "rejected request", number_field(counters, "rejected_requests"));
    line_add_noun(&errors, "dropped packet", number_field(counters, "dropped_packets"));
    line_add_noun(&errors, "damaged packet", number_field(counters, "damaged_packets"));
    line_end(&errors);
    if (in_order && lost)
        printf("%lld peer%s left without failing an operation, as a rank that ends first does.\n",
               lost, plural(lost, "s"));
}

static void print_one_unclosed(const json_t *endpoint)
{
    fputs("\nNot closed: endpoint ", stdout);
    cli_plain_string(stdout, text_field(endpoint, "endpoint"));
    if (json_object_get(endpoint, "rank"))
        printf(", rank %lld", number_field(endpoint, "rank"));
    printf(", process %lld on ", number_field(endpoint, "pid"));
    cli_plain_string(stdout, text_field(endpoint, "host"));
    puts(".");
    pending_print(endpoint);
}

static void print_unclosed(const json_t *endpoints)
{
    const json_t *endpoint;
    size_t count = 0, i;

    json_array_foreach (endpoints, i, endpoint)
        if (json_is_false(json_object_get(endpoint, "closed")) && ++count <= MAX_UNCLOSED_SHOWN)
            print_one_unclosed(endpoint);
    if (count > MAX_UNCLOSED_SHOWN)
        printf("\n%zu more are not closed; `weft stat --json DIR` has them all.\n",
               count - MAX_UNCLOSED_SHOWN);
}

json_int_t summary_print(const json_t *endpoints)
{
    json_t *all = json_object(), *endpoint;
    struct sums sums = {
        object_field(all, "hosts"),    object_field(all, "processes"),
        object_field(all, "ranks"),    object_field(all, "traffic"),
        object_field(all, "rails"),    object_field(all, "fallbacks"),
        object_field(all, "counters"),
    };
    json_int_t job_size = 0;
    size_t i;

    json_array_foreach (endpoints, i, endpoint) {
        add_endpoint(&sums, endpoint);
        job_size = MAX(job_size, number_field(endpoint, "ranks"));
    }
    print_headline(&sums, job_size);
    print_traffic(&sums);
    print_rails(&sums);
    print_trouble(&sums, ended_in_order(&sums, endpoints, job_size));
    print_unclosed(endpoints);

    json_int_t operations = number_field(sums.counters, "operations carried");
    json_decref(all);
    return operations;
}
