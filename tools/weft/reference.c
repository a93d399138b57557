/* The options reference, made from the declarations. docs/options.md is its output. */
#include "reference.h"
#include "table.h"
#include <stdlib.h>
#include <string.h>
#include <weft/config.h>
#include <weft/protocol.h>

static void print_type(const struct weft_option *option)
{
    static const char *const types[] = {"text", "yes or no", "number", "size", "time", "one of "};
    char low[WEFT_MAX_VALUE_TEXT], high[WEFT_MAX_VALUE_TEXT];

    fputs(types[option->type], stdout);
    for (const char *at = option->choices; option->type == WEFT_OPTION_CHOICE && *at; at++)
        printf("%.*s", *at == '|' ? 2 : 1, *at == '|' ? ", " : at);
    if (option->min || option->max)
        printf(" from %s", weft_format_value(option, option->min, low));
    if (option->max)
        printf(" to %s", weft_format_value(option, option->max, high));
}

static void print_sentence(const char *text, unsigned column)
{
    char sentence[1024];

    if (!text || !*text)
        return;
    snprintf(sentence, sizeof(sentence), "%s%s", text, text[strlen(text) - 1] == '.' ? "" : ".");
    printf("%*s", (int)column, "");
    print_wrapped(sentence, column);
}

/* `value` is NULL where each route has its own. */
static void print_option(const struct weft_option *option, const char *key, const char *value)
{
    printf("- `%s%s%s` (", key, !value ? "" : *value ? " = " : " =", value ? value : "");
    print_type(option);
    puts(").");
    print_sentence(option->help, 2);
}

static void print_core(const struct weft_config *defaults)
{
    const char *previous = "";

    for (const struct weft_option *option = weft_core_options(); option->name; option++) {
        int length = (int)strcspn(option->name, ".");

        if (strncmp(previous, option->name, length + 1) != 0)
            printf("\n## [%.*s]\n\n", length, option->name);
        print_option(option, option->name + length + 1,
                     weft_config_find(defaults, option->name)->text);
        previous = option->name;
    }
}

static void print_module(void *arg, const struct weft_module_file *module)
{
    if (!module->info || !module->info->options->name)
        return;
    printf("\n## [%s]\n\n", module->name);
    print_sentence(module->info->help, 0);
    putchar('\n');
    for (const struct weft_option *option = module->info->options; option->name; option++)
        print_option(option, option->name, option->default_text ? option->default_text : "");
}

static void print_routes(void *arg, const struct weft_module_file *module)
{
    if (!module->info || !module->info->protocol)
        return;
    for (const struct weft_route *route = module->info->protocol->routes; route->name; route++)
        printf("| `%s` | %s | %s | %s | %s | %u | %s | %s |\n", route->name, module->name,
               kind_name(route->kind), cli_size(route->min_size).text,
               cli_size(route->max_size ? route->max_size : WEFT_UNLIMITED).text, route->priority,
               route->fallback ? route->fallback : "none", route->help ? route->help : "");
}

static void print_route_overrides(const struct weft_config *defaults)
{
    const struct weft_setting *setting;
    bool any = false;

    for (size_t i = 0; (setting = weft_config_setting(defaults, i)); i++) {
        if (setting->source != WEFT_SOURCE_COMPILED_IN || !strncmp(setting->name, "weft.", 5))
            continue;
        if (!any)
            puts("\nThe compiled-in `weft.ini` changes these:\n");
        printf("- `%s = %s`\n", setting->name, setting->text);
        any = true;
    }
}

static int print_all(const struct weft_config *defaults)
{
    puts("# Options\n\n"
         "Every section and key of the ini, with its default. `weft info --options` prints this "
         "page from the\nmodules' own declarations; [configuration.md](configuration.md) has the "
         "syntax.");
    print_core(defaults);

    int status = weft_config_modules(defaults, print_module, NULL);
    puts("\n## [route.NAME] and [route.NAME.HARDWARE]\n");
    for (const struct weft_option *option = weft_route_options(); option->name; option++)
        print_option(option, option->name, NULL);
    puts("\nEvery route is enabled by default, and declares these:\n\n"
         "| Route | Module | Carries | `min_size` | `max_size` | `priority` | `fallback` | How |\n"
         "|---|---|---|---|---|---|---|---|");
    if (status == WEFT_OK)
        status = weft_config_modules(defaults, print_routes, NULL);
    print_route_overrides(defaults);
    return status;
}

int print_reference(const char *module_path)
{
    char *path_setting;
    struct weft_config *defaults;

    if (asprintf(&path_setting, "weft.module_path=%s", module_path) < 0)
        return cli_error("out of memory");

    /* Shut out every source above the defaults. */
    const char *settings[] = {path_setting, NULL};
    struct weft_context_attr attr = {sizeof(attr), "/dev/null", settings};
    unsetenv("WEFT_SET");

    int status = weft_config_open(&attr, &defaults);
    if (status == WEFT_OK)
        status = print_all(defaults);
    weft_config_close(defaults);
    free(path_setting);
    return status == WEFT_OK ? EXIT_OK : cli_weft_error(status);
}
