/* What is pending in an endpoint, and what each thing waits for. */
#include "stat.h"
#include "table.h"
#include <string.h>

static const char *explain(const char *awaits)
{
    static const char *const texts[][2] = {
        {"message", "a matching message"},      {"receive", "a matching receive"},
        {"link", "a link to the peer"},         {"handshake", "the peer's handshake"},
        {"room", "room on the link"},           {"credit", "the peer to take earlier messages"},
        {"hardware", "the hardware to finish"}, {"peer", "the peer's answer or data"},
        {"others", "earlier operations"},
    };

    for (size_t i = 0; i < COUNT(texts); i++)
        if (strcmp(awaits, texts[i][0]) == 0)
            return texts[i][1];
    return awaits;
}

static const char *or_else(const char *text, const char *otherwise)
{
    return *text ? text : otherwise;
}

static void add_row(struct table *table, const json_t *pending)
{
    const char *kind = text_field(pending, "kind"), *ignore = text_field(pending, "ignore");
    bool is_send = strcmp(kind, "send") == 0, is_receive = strcmp(kind, "receive") == 0;
    bool arrived = !is_receive && json_is_true(json_object_get(pending, "incoming"));
    char tag[64] = "-";

    if (is_send || is_receive)
        snprintf(tag, sizeof(tag), strcmp(ignore, "0x0") == 0 ? "%s" : "%s, ignore %s",
                 text_field(pending, "tag"), ignore);
    table_row(table, "%s%s\t%s\t%s\t%s\t%s\t%s", arrived ? "incoming " : "",
              arrived && is_send ? "message" : kind, or_else(text_field(pending, "peer"), "any"),
              cli_rounded_size((uint64_t)number_field(pending, "length")).text, tag,
              or_else(text_field(pending, "route"), "-"), explain(text_field(pending, "awaits")));
}

void pending_print(const json_t *endpoint)
{
    const json_t *list = json_object_get(endpoint, "pending"), *pending;
    struct table table = {"llrlll", 2};
    size_t i;

    if (!json_array_size(list))
        return;
    table_row(&table, "PENDING\tPEER\tSIZE\tTAG\tROUTE\tWAITS FOR");
    json_array_foreach (list, i, pending)
        add_row(&table, pending);
    table_print(&table);
}
