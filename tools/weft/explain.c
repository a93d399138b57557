/* weft explain: which route carries what, and why the others do not. */
#include "commands.h"
#include "table.h"
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <weft/config.h>
#include <weft/inspect.h>
#include <weft/stats.h>

#define MAX_SIZES 64
#define MAX_SETTINGS 1024

static const char help[] =
    "Usage: weft explain [OPTION]...\n\n"
    "Prints, for each hardware, operation and size range, the route and its fallbacks.\n"
    "A last line says from what size an operation is spread over rails, or why none is.\n\n"
    "  --op OP             Only send, write, write-data, read or atomic\n"
    "  --size SIZE,...     For these sizes, say why each other route lost\n"
    "  --hardware NAME     Only this hardware module\n"
    "  --delivery          For operations that complete on delivery\n"
    "  --peer-config FILE  The peer's ini, where it differs; shows both directions\n"
    "  --peer-set SECTION.KEY=VALUE\n"
    "                      Override one of the peer's settings\n\n"
    "Examples:\n"
    "  weft explain --op send --size 1M\n"
    "  weft explain --config new.ini --peer-config old.ini\n";

static const struct operation {
    const char *name;
    uint32_t kind, traits;
} operations[] = {
    {"send", WEFT_SEND}, {"write", WEFT_WRITE},   {"write-data", WEFT_WRITE, WEFT_TRAIT_DATA},
    {"read", WEFT_READ}, {"atomic", WEFT_ATOMIC}, {0},
};

struct request {
    const struct operation *only;
    const char *hardware;
    uint32_t traits;
    uint64_t sizes[MAX_SIZES];
    unsigned size_count;
    const char *peer_file;
    const char *peer_settings[MAX_SETTINGS + 1];
    unsigned peer_setting_count;
};

/* One of the two configurations, with the hardware that it has loaded. */
struct side {
    struct weft_config *config;
    char hardware[WEFT_MAX_HARDWARE][WEFT_MAX_NAME];
    unsigned hardware_count;
};

/* The verdicts for one size, as far as a row of the overview shows them. */
struct answer {
    char route[WEFT_MAX_NAME];
    char fallbacks[512];
    char note[512];
};

static void summarize(void *arg, const struct weft_verdict *verdict)
{
    struct answer *answer = arg;
    size_t used = strlen(answer->fallbacks);

    if (verdict->outcome == WEFT_CHOSEN) {
        snprintf(answer->route, sizeof(answer->route), "%s", verdict->route);
        if (verdict->reason)
            snprintf(answer->note, sizeof(answer->note), "Falls back at once: %s.",
                     verdict->reason);
    } else if (verdict->outcome == WEFT_FALLBACK) {
        snprintf(answer->fallbacks + used, sizeof(answer->fallbacks) - used, "%s%s",
                 used ? ", " : "", verdict->route);
    }
}

/* One hardware's table, with the notes that go under it. */
struct page {
    struct table table, notes;
    struct answer noted; /* the last that had a note */
    unsigned note_count;
};

static void add_range(struct page *page, const char *operation, uint64_t from, uint64_t to,
                      const struct answer *answer)
{
    char mark[16] = "";

    if (*answer->note && strcmp(answer->note, page->noted.note) != 0) {
        table_row(&page->notes, "[%u]\t%s", ++page->note_count, answer->note);
        page->noted = *answer;
    }
    if (*answer->note)
        snprintf(mark, sizeof(mark), " [%u]", page->note_count);
    table_row(&page->table, "%s\t%s\t%s\t%s%s\t%s", operation, cli_size(from).text,
              cli_size(to).text, *answer->route ? answer->route : "(none)", mark,
              *answer->fallbacks ? answer->fallbacks : "-");
}

static int add_ranges(struct page *page, struct weft_question question, const char *operation)
{
    uint64_t last = question.kind == WEFT_ATOMIC ? WEFT_MAX_ATOMIC : WEFT_UNLIMITED;
    uint64_t first = question.kind == WEFT_ATOMIC, from = first, same_up_to;
    struct answer held = {0};

    for (question.length = first;; question.length = same_up_to + 1) {
        struct answer answer = {0};
        int status = weft_explain(&question, summarize, &answer, &same_up_to);

        if (status != WEFT_OK)
            return status;
        if (question.length > first && memcmp(&answer, &held, sizeof(held)) != 0) {
            add_range(page, operation, from, question.length - 1, &held);
            from = question.length;
        }
        held = answer;
        if (same_up_to >= last)
            break;
    }
    add_range(page, operation, from, last, &held);
    return WEFT_OK;
}

struct verdict_rows {
    struct table *table;
    const char *operation;
    struct cli_text size;
    bool any;
};

static void add_verdict_row(struct verdict_rows *rows, const char *route, const char *outcome,
                            const char *reason)
{
    table_row(rows->table, "%s\t%s\t%s\t%s\t%s", rows->any ? "" : rows->operation,
              rows->any ? "" : rows->size.text, route, outcome, reason ? reason : "");
    rows->any = true;
}

static void add_verdict(void *arg, const struct weft_verdict *verdict)
{
    static const char *const outcomes[] = {"chosen", "fallback", "lost"};
    struct verdict_rows *rows = arg;
    bool hands_over = verdict->outcome == WEFT_CHOSEN && verdict->reason;

    if (!rows->any && verdict->outcome != WEFT_CHOSEN)
        add_verdict_row(rows, "(none)", "", "no route carries it");
    add_verdict_row(rows, verdict->route, hands_over ? "falls back" : outcomes[verdict->outcome],
                    verdict->reason);
}

static int add_verdicts(struct table *table, struct weft_question question, const char *operation,
                        const struct request *request)
{
    for (unsigned i = 0; i < request->size_count; i++) {
        struct verdict_rows rows = {table, operation, cli_size(request->sizes[i])};
        uint64_t same_up_to;

        question.length = request->sizes[i];
        if (question.kind == WEFT_ATOMIC && question.length > WEFT_MAX_ATOMIC) {
            table_row(table, "%s\t%s\t(none)\t\tan atomic has at most %d bytes", operation,
                      rows.size.text, WEFT_MAX_ATOMIC);
            continue;
        }

        int status = weft_explain(&question, add_verdict, &rows, &same_up_to);
        if (status != WEFT_OK)
            return status;
        if (!rows.any)
            add_verdict_row(&rows, "(none)", "", "no listed protocol has a route for it");
    }
    return WEFT_OK;
}

static uint64_t number_of(const struct weft_config *config, const char *name)
{
    return weft_config_find(config, name)->number;
}

static bool may_register(const struct weft_config *config)
{
    return number_of(config, "memory.max_registrations") > 0;
}

static int print_routes(struct weft_question question, const struct request *request)
{
    struct page page = {{request->size_count ? "lrllw" : "lrrlw", 2}, {"lw", 2}};
    int status = WEFT_OK;

    table_row(&page.table, "%s",
              request->size_count ? "OPERATION\tSIZE\tROUTE\tOUTCOME\tREASON"
                                  : "OPERATION\tFROM\tTO\tROUTE\tFALLBACKS");
    for (const struct operation *op = operations; op->name && status == WEFT_OK; op++) {
        if (request->only && request->only != op)
            continue;
        question.kind = op->kind;
        question.traits = op->traits | (op->kind == WEFT_READ ? 0 : request->traits);
        status = request->size_count ? add_verdicts(&page.table, question, op->name, request)
                                     : add_ranges(&page, question, op->name);
    }
    table_print(&page.table);
    if (!may_register(question.config) || !may_register(question.peer_config))
        table_row(&page.notes, "Note:\tmemory.max_registrations is 0, so a route that must "
                               "register memory falls back.");
    table_print(&page.notes);
    return status;
}

/* "auto" reads as 0. */
static uint32_t rail_limit(const struct weft_config *config)
{
    unsigned long limit = strtoul(weft_config_find(config, "peer.rails")->text, NULL, 10);

    return limit ? (uint32_t)limit : WEFT_MAX_RAILS;
}

/* NULL if long operations are spread. */
static const char *why_not_spread(const struct weft_question *question, uint32_t own, uint32_t far)
{
    if (rail_limit(question->config) == 1 || rail_limit(question->peer_config) == 1)
        return "peer.rails is 1";
    if (!number_of(question->config, "peer.reconnect_timeout") ||
        !number_of(question->peer_config, "peer.reconnect_timeout"))
        return "rails need sessions, and peer.reconnect_timeout is 0";
    if (!own || !far)
        return "the hardware offers no rails here";
    if (question->capabilities & WEFT_HW_LOSSLESS)
        return "rails need sessions, and hardware that loses nothing has none";
    return own > 1 || far > 1 ? NULL
                              : "there is one rail here, so only a peer with several gets more";
}

static void print_rails(const struct weft_question *question, uint32_t own, uint32_t far)
{
    const char *reason = why_not_spread(question, own, far);
    uint32_t limit = MIN(rail_limit(question->config), rail_limit(question->peer_config));

    if (reason)
        printf("  Nothing is spread over rails: %s.\n", reason);
    else
        printf("  From %s, an operation is spread over at most %u rails.\n",
               cli_size(number_of(question->config, "peer.stripe_min_size")).text,
               MIN(MAX(own, far), limit));
}

static bool has_hardware(const struct side *side, const char *name)
{
    for (unsigned i = 0; i < side->hardware_count; i++)
        if (strcasecmp(side->hardware[i], name) == 0)
            return true;
    return false;
}

static int explain_hardware(const struct side *from, const struct side *to, const char *hardware,
                            const char *direction, const struct request *request)
{
    struct weft_device device = {0}, peer_device;
    bool present = weft_config_probe_sized(from->config, hardware, &device, sizeof(device), NULL,
                                           NULL) == WEFT_OK;

    peer_device = device;
    if (to != from)
        weft_config_probe_sized(to->config, hardware, &peer_device, sizeof(device), NULL, NULL);
    printf("%s%s (%s%s)\n", hardware, direction, present ? "" : "no device here; typically ",
           device_text(device.mtu, device.capabilities).text);

    struct weft_question question = {.size = sizeof(question),
                                     .config = from->config,
                                     .peer_config = to->config,
                                     .hardware = hardware,
                                     .capabilities = device.capabilities,
                                     .peer_capabilities = peer_device.capabilities,
                                     .mtu = device.mtu};
    int status = print_routes(question, request);

    if (status == WEFT_OK && present &&
        (device.rail_count || !(device.capabilities & WEFT_HW_LOSSLESS)))
        print_rails(&question, device.rail_count, peer_device.rail_count);
    return status;
}

static int explain_sides(const struct side *here, const struct side *peer,
                         const struct request *request)
{
    unsigned shown = 0, shared = 0;
    int status = WEFT_OK;

    if (request->hardware && !has_hardware(here, request->hardware))
        return cli_usage_error("%s is not in weft.hardware, which is: %s", request->hardware,
                               weft_config_find(here->config, "weft.hardware")->text);
    for (unsigned i = 0; i < here->hardware_count && status == WEFT_OK; i++) {
        const char *name = here->hardware[i];

        if (request->hardware && strcasecmp(request->hardware, name) != 0)
            continue;
        if (shown++)
            putchar('\n');
        if (!has_hardware(peer, name)) {
            printf("%s is not used: the peer does not list it\n", name);
            continue;
        }
        shared++;
        status = explain_hardware(here, peer, name, here == peer ? "" : ", to the peer", request);
        if (status == WEFT_OK && here != peer) {
            putchar('\n');
            status = explain_hardware(peer, here, name, ", from the peer", request);
        }
    }
    if (status != WEFT_OK)
        return cli_weft_error(status);
    return shared ? EXIT_OK
                  : cli_error("the two cannot talk: the peer's weft.hardware is %s",
                              weft_config_find(peer->config, "weft.hardware")->text);
}

static void note_hardware(void *arg, const struct weft_module_file *module)
{
    struct side *side = arg;

    if (module->listed && module->info && module->info->hardware)
        snprintf(side->hardware[side->hardware_count++], WEFT_MAX_NAME, "%s", module->name);
}

static int side_open(struct side *side, const struct weft_context_attr *attr)
{
    int status = weft_config_open(attr, &side->config);

    return status == WEFT_OK ? weft_config_modules(side->config, note_hardware, side) : status;
}

static int explain(const struct cli *cli, const struct request *request)
{
    struct weft_context_attr peer_attr = cli->attr;
    bool differ = request->peer_file || request->peer_setting_count;
    struct side here = {0}, peer = {0};
    const char *settings[2 * MAX_SETTINGS + 1];
    unsigned count = 0;

    /* As in weft perf, the peer has this side's configuration with the peer options on top. */
    for (const char *const *own = cli->attr.settings; *own && count < MAX_SETTINGS; own++)
        settings[count++] = *own;
    memcpy(settings + count, request->peer_settings, sizeof(request->peer_settings));
    peer_attr.settings = settings;
    if (request->peer_file)
        peer_attr.config_file = request->peer_file;

    int status = side_open(&here, &cli->attr);
    if (status == WEFT_OK && differ)
        status = side_open(&peer, &peer_attr);
    status = status == WEFT_OK ? explain_sides(&here, differ ? &peer : &here, request)
                               : cli_weft_error(status);
    weft_config_close(peer.config);
    weft_config_close(here.config);
    return status;
}

static int take_operation(struct request *request, const char *name)
{
    for (request->only = operations; request->only->name; request->only++)
        if (strcasecmp(request->only->name, name) == 0)
            return EXIT_OK;
    return cli_usage_error("--op takes send, write, write-data, read or atomic, not \"%s\"", name);
}

static int take_sizes(struct request *request, char *list)
{
    for (const char *size; (size = strsep(&list, ","));) {
        if (request->size_count == MAX_SIZES)
            return cli_usage_error("--size takes at most %d sizes", MAX_SIZES);
        if (weft_parse_size(size + strspn(size, " "), &request->sizes[request->size_count++]))
            return cli_usage_error("--size \"%s\": %s", size, weft_last_error());
    }
    return EXIT_OK;
}

int explain_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"op", required_argument, NULL, 'o'},
        {"size", required_argument, NULL, 's'},
        {"hardware", required_argument, NULL, 'w'},
        {"delivery", no_argument, NULL, 'd'},
        {"peer-config", required_argument, NULL, 'c'},
        {"peer-set", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {0};
    int status = EXIT_OK;

    for (int option; !status && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'o')
            status = take_operation(&request, optarg);
        else if (option == 's')
            status = take_sizes(&request, optarg);
        else if (option == 'w')
            request.hardware = optarg;
        else if (option == 'd')
            request.traits |= WEFT_TRAIT_DELIVERY;
        else if (option == 'c')
            request.peer_file = optarg;
        else if (option == 'p' && request.peer_setting_count == MAX_SETTINGS)
            status = cli_usage_error("more than %d --peer-set; use --peer-config", MAX_SETTINGS);
        else if (option == 'p')
            request.peer_settings[request.peer_setting_count++] = optarg;
        else
            return cli_other_option(option, argv, help);
    }
    if (status == EXIT_OK && optind < argc)
        return cli_usage_error("unexpected \"%s\"", argv[optind]);
    return status == EXIT_OK ? explain(cli, &request) : status;
}
