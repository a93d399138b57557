/* weft info: what this host offers, and what stands in the way. */
#include "commands.h"
#include "reference.h"
#include "table.h"
#include <getopt.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <weft/config.h>
#include <weft/protocol.h>

#define FEW_DESCRIPTORS 1024

static const char help[] =
    "Usage: weft info [--options]\n\n"
    "Shows this host's limits, devices, modules and options, with a remedy for each problem.\n"
    "The exit status is 1 if hardware that the configuration needs cannot open.\n\n"
    "  --options  Print the reference of every option and route instead, as Markdown\n\n"
    "Example:\n"
    "  weft info --config site.ini\n";

struct survey {
    const struct weft_config *config;
    struct table findings, protocols, filters, others;
    unsigned opened, failed;
};

static void add_finding(void *arg, const char *subject, const char *finding, const char *remedy)
{
    table_row(arg, "%s\t%s", subject, finding);
    if (remedy)
        table_row(arg, "\tremedy: %s", remedy);
}

static void print_host(const struct weft_config *config, struct table *findings)
{
    struct rlimit limit;
    cpu_set_t cores;
    char text[64];

    puts("\nHost");
    if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
        table_row(findings, "cores\t%d", CPU_COUNT(&cores));
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        snprintf(text, sizeof(text), "%ju", (uintmax_t)limit.rlim_cur);
        add_finding(findings, "descriptors", text,
                    limit.rlim_cur < FEW_DESCRIPTORS
                        ? "peers need descriptors: raise the limit with `ulimit -n`"
                        : NULL);
    }
    /* Hardware that pins memory says for itself whether this is enough. */
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        table_row(findings, "locked memory\t%s",
                  limit.rlim_cur == RLIM_INFINITY ? "unlimited"
                                                  : cli_rounded_size(limit.rlim_cur).text);
    weft_config_probe_cache(config, add_finding, findings);
    table_print(findings);
}

/* Adds the section's settings as one row, so that they take little room. */
static void add_options(struct table *table, const char *label, const struct weft_config *config,
                        const char *section)
{
    const struct weft_setting *setting;
    size_t length = strlen(section), used = 0;
    char text[2048];

    for (size_t i = 0; (setting = weft_config_setting(config, i)) && used < sizeof(text); i++)
        if (strncmp(setting->name, section, length) == 0 && setting->name[length] == '.')
            used += (size_t)snprintf(text + used, sizeof(text) - used, "%s%s=%s", used ? ", " : "",
                                     setting->name + length + 1, setting->text);
    if (used)
        table_row(table, "%s\t%s", label, text);
}

static void print_hardware(struct survey *survey, const struct weft_module_file *module)
{
    struct table *findings = &survey->findings;
    struct weft_device device;

    table_row(findings, "file\t%s", module->path);
    add_options(findings, "options", survey->config, module->name);

    int status = weft_config_probe(survey->config, module->name, &device, add_finding, findings);
    if (status == WEFT_OK) {
        printf("\nHardware %s: ready (%s)\n", module->name,
               device_text(device.mtu, device.capabilities).text);
    } else {
        table_row(findings, "cause\t%s", weft_last_error());
        printf("\nHardware %s: %s\n", module->name,
               module->optional ? "unavailable, and optional" : "UNAVAILABLE");
    }
    table_print(findings);
    survey->opened += status == WEFT_OK;
    survey->failed += status != WEFT_OK && !module->optional;
}

static void add_protocol(struct survey *survey, const struct weft_module_file *module)
{
    const struct weft_route *route = module->info->protocol->routes;
    char routes[2048] = "";

    for (size_t used = 0; route->name && used < sizeof(routes); route++)
        used += (size_t)snprintf(routes + used, sizeof(routes) - used, "%s%s",
                                 used ? ", " : "routes: ", route->name);
    table_row(&survey->protocols, "%s\t%s", module->name,
              module->info->help ? module->info->help : module->path);
    if (*routes)
        table_row(&survey->protocols, "\t%s", routes);
    add_options(&survey->protocols, "", survey->config, module->name);
}

static void add_filter(struct survey *survey, const struct weft_module_file *module)
{
    table_row(&survey->filters, "%s\t%s", module->name,
              module->info->help ? module->info->help : module->path);
    add_options(&survey->filters, "", survey->config, module->name);
}

static void visit_module(void *arg, const struct weft_module_file *module)
{
    struct survey *survey = arg;

    if (!module->path)
        table_row(&survey->others, "%s\tnot installed: %s", module->name, module->problem);
    else if (!module->info)
        table_row(&survey->others, "%s\tcannot load %s: %s", module->name, module->path,
                  module->problem);
    else if (!module->listed)
        table_row(&survey->others, "%s\tnot in weft.%s%s%s", module->name,
                  module->info->hardware ? "hardware"
                  : module->info->filter ? "filters"
                                         : "protocols",
                  module->info->help ? ". " : "", module->info->help ? module->info->help : "");
    else if (module->info->hardware)
        print_hardware(survey, module);
    else if (module->info->filter)
        add_filter(survey, module);
    else
        add_protocol(survey, module);
}

static void print_core_options(struct survey *survey)
{
    char section[WEFT_MAX_NAME] = "";

    puts("\nLimits and options");
    for (const struct weft_option *option = weft_core_options(); option->name; option++) {
        int length = (int)strcspn(option->name, ".");

        if (strncmp(section, option->name, length) == 0 && !section[length])
            continue;
        snprintf(section, sizeof(section), "%.*s", length, option->name);
        if (strcmp(section, "weft") != 0)
            add_options(&survey->findings, section, survey->config, section);
    }
    table_print(&survey->findings);
}

static int print_survey(const struct weft_config *config)
{
    struct survey survey = {config, {"lw", 2}, {"lw", 2}, {"lw", 2}, {"lw", 2}};
    const char *file = weft_config_file(config);

    printf("Weft %s, configured by %s", weft_version(), file ? "" : "its defaults");
    cli_plain_string(stdout, file ? file : "");
    putchar('\n');
    print_host(config, &survey.findings);

    int status = weft_config_modules(config, visit_module, &survey);
    if (status != WEFT_OK)
        return cli_weft_error(status);
    puts("\nProtocols");
    table_print(&survey.protocols);
    if (survey.filters.rows)
        puts("\nFilters");
    table_print(&survey.filters);
    if (survey.others.rows)
        puts("\nModules not in use");
    table_print(&survey.others);
    print_core_options(&survey);
    if (survey.failed || !survey.opened)
        return cli_error("this configuration cannot start here: see the unavailable hardware");
    return EXIT_OK;
}

int info_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"options", no_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct weft_config *config;
    bool reference = false;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'o')
            return cli_other_option(option, argv, help);
        reference = true;
    }
    if (optind < argc)
        return cli_usage_error("unexpected \"%s\"", argv[optind]);

    int status = weft_config_open(&cli->attr, &config);
    if (status != WEFT_OK)
        return cli_weft_error(status);
    status = reference ? print_reference(weft_config_find(config, "weft.module_path")->text)
                       : print_survey(config);
    weft_config_close(config);
    return status;
}
