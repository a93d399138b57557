/* weft check: validates the configuration and prints what it comes to. */
#include "commands.h"
#include <getopt.h>
#include <string.h>
#include <weft/config.h>

#define ORIGIN_COLUMN 48

static const char help[] =
    "Usage: weft check [--origins]\n\n"
    "Validates the configuration without opening a device, then prints every effective\n"
    "setting. The output is itself a valid ini.\n\n"
    "  --origins  Add where each value came from\n\n"
    "Example:\n"
    "  weft check --config site.ini --set route.longread.min_size=256K --origins\n";

/* Quotes a value that would not read back as it is. */
static size_t print_value(const char *text)
{
    const char *quote = !strpbrk(text, "#;\"'") ? "" : strchr(text, '"') ? "'" : "\"";

    if (!*text)
        return 0;
    printf(" %s", quote);
    cli_plain_string(stdout, text);
    fputs(quote, stdout);
    return 1 + strlen(text) + 2 * strlen(quote);
}

static void print_setting(const struct weft_setting *setting, bool with_origin)
{
    size_t width = (size_t)printf("%s =", setting->name);

    width += print_value(setting->text);
    if (with_origin) {
        printf("%*s  ; ", width < ORIGIN_COLUMN ? (int)(ORIGIN_COLUMN - width) : 0, "");
        cli_plain_string(stdout,
                         setting->source == WEFT_SOURCE_SETTINGS ? "--set" : setting->origin);
    }
    putchar('\n');
}

int check_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"origins", no_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const struct weft_setting *setting;
    struct weft_config *config;
    bool with_origins = false;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'o')
            return cli_other_option(option, argv, help);
        with_origins = true;
    }
    if (optind < argc)
        return cli_usage_error("to check a file, say --config %s", argv[optind]);

    int status = weft_config_open(&cli->attr, &config);
    if (status != WEFT_OK)
        return cli_weft_error(status);
    for (size_t i = 0; (setting = weft_config_setting(config, i)); i++)
        print_setting(setting, with_origins);
    weft_config_close(config);
    return EXIT_OK;
}
