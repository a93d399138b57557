/* The log, and the counters as JSON. */
#include "toys.h"
#include <stdlib.h>
#include <string.h>

SUITE(observe);

struct lines {
    unsigned count;
    char first[256], last[256];
};

static void keep(void *arg, enum weft_log_level level, const char *text)
{
    struct lines *lines = arg;

    snprintf(lines->count++ ? lines->last : lines->first, sizeof(lines->last), "%s", text);
}

static struct lines log_of(const char *const *settings)
{
    struct weft_context_attr attr = toy_attr("weft.hardware = hw_toy", settings);
    struct weft_context *context;
    struct lines lines = {0};

    attr.log = keep;
    attr.log_arg = &lines;
    require_ok(weft_context_open(&attr, &context));
    require_ok(weft_context_close(context));
    return lines;
}

TEST(observe, the_level_filters_the_log)
{
    require_eq(log_of(SETTINGS("hw_toy.lines=1", "log.level=error")).count, 0);
    require_eq(log_of(SETTINGS("hw_toy.lines=1")).count, 1);
    require_text(log_of(SETTINGS("log.level=info")).first, "hw_toy: started");
}

TEST(observe, a_flood_is_cut_and_counted)
{
    struct lines lines = log_of(SETTINGS("hw_toy.lines=1000"));

    require_eq(lines.count, 21);
    require_text(lines.last, "980 repeated lines");
}

TEST(observe, hostile_text_stays_one_line_of_the_log)
{
    struct lines lines =
        log_of(SETTINGS("hw_toy.lines=1", "hw_toy.label=a\nweft: %n\033[2J\xc2\x9b\u00e9"));

    require_text(lines.first, "hw_toy: label a\\x0aweft: %n\\x1b[2J\\xc2\\x9b\u00e9");
}

static char *json_of(const struct weft_stats *stats)
{
    char *text = test_alloc(MIB);
    FILE *out = fmemopen(text, MIB, "w");

    weft_stats_print_sized(stats, sizeof(*stats), out);
    fclose(out);
    return text;
}

TEST(observe, counters_print_as_json_without_idle_routes)
{
    static const struct weft_stats stats = {
        .retries = 7,
        .reconnections = 3,
        .route_count = 2,
        .routes = {{"longread"}, {"longcts", 1000, 4096}},
        .fallback_count = 1,
        .fallbacks = {{0, 1, WEFT_ERR_NO_REGISTRATION, 1000}},
    };
    const char *json = json_of(&stats);

    require_text(json, "\"routes\": {\"longcts\": 1000}, \"fallbacks\": [{\"from\": \"longread\", "
                       "\"to\": \"longcts\", \"reason\": \"no_registration\", \"count\": 1000}]");
    require_text(json, "\"route_bytes\": {\"longcts\": 4096}");
    require_text(json, "\"retries\": 7,");
    require_text(json, "\"reconnections\": 3,");
}

TEST(observe, hostile_counters_stay_json)
{
    struct weft_stats *stats = memset(test_alloc(sizeof(*stats)), 0xff, sizeof(*stats));

    strcpy(stats->endpoint, "\"\\\n");

    const char *json = json_of(stats);
    require_text(json, "{\"endpoint\": \"\\u0022\\u005c\\u000a\", \"routes\": {\"\\u00ff");
    require_text(json, "{\"from\": \"none\", \"to\": \"none\"");
    require(!strchr(json, 0xff) && strchr(json, '\n') == json + strlen(json) - 1);
}
