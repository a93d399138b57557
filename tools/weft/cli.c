/* What the commands share: messages, formats, and how they begin. */
#include "cli.h"
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <weft/config.h>

static char speaker[64] = "weft";

void cli_set_command(const char *name)
{
    snprintf(speaker, sizeof(speaker), "weft %s", name);
}

static WEFT_PRINTF(1, 0) void complain(const char *format, va_list args)
{
    char text[4096];

    vsnprintf(text, sizeof(text), format, args);
    fflush(stdout);
    fprintf(stderr, "%s: ", speaker);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        cli_plain_string(stderr, line);
        fputc('\n', stderr);
    }
}

int cli_error(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    complain(format, args);
    va_end(args);
    return EXIT_FAILED;
}

int cli_usage_error(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    complain(format, args);
    va_end(args);
    fprintf(stderr, "Try `%s --help`.\n", speaker);
    return EXIT_USAGE;
}

int cli_weft_error(int status)
{
    cli_error("%s", weft_last_error());
    return status == WEFT_ERR_CONFIG ? EXIT_USAGE : EXIT_FAILED;
}

int cli_option_error(int option, char **argv)
{
    const char *word = argv[optind - 1];

    if (option == ':')
        return cli_usage_error("%s needs a value", word);
    if (optopt && strncmp(word, "--", 2) != 0)
        return cli_usage_error("unknown option -%c", optopt);
    return cli_usage_error("unknown option %s", word);
}

int cli_other_option(int option, char **argv, const char *help)
{
    if (option != 'h')
        return cli_option_error(option, argv);
    fputs(help, stdout);
    return EXIT_OK;
}

/* The length of the UTF-8 character at `at`, or 0 if there is none. */
static size_t character_length(const unsigned char *at)
{
    size_t length = *at < 0x80 ? 1 : *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and what is past U+10FFFF. */
    unsigned low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    unsigned high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;

    if (*at > 0xf4)
        return 0;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (at[i] < low || at[i] > high)
            return 0;
    return length;
}

void cli_json_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = character_length(at);

        if (!length)
            fputs("\\ufffd", out);
        else if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else if (*at < ' ' || *at == 0x7f)
            fprintf(out, "\\u%04x", *at);
        else
            fwrite(at, 1, length, out);
        at += length ? length : 1;
    }
    fputc('"', out);
}

void cli_plain_string(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = character_length(at);

        if (!length || *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
            fprintf(out, "\\x%02x", *at++);
        else
            at += fwrite(at, 1, length, out) ? length : 1;
    }
}

struct cli_text cli_size(uint64_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G"};
    struct cli_text result = {"unlimited"};
    unsigned unit = 0;

    if (bytes == UINT64_MAX)
        return result;
    for (; bytes && bytes % 1024 == 0 && unit < 3; unit++)
        bytes /= 1024;
    snprintf(result.text, sizeof(result.text), "%" PRIu64 "%s", bytes, units[unit]);
    return result;
}

struct cli_text cli_rounded_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct cli_text result;
    double value = (double)bytes;
    unsigned unit = 0;

    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(result.text, sizeof(result.text), "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return result;
}

int cli_check_configuration(const struct cli *cli)
{
    struct weft_config *config;
    int status = weft_config_open(&cli->attr, &config);

    if (status != WEFT_OK)
        return cli_weft_error(status);
    weft_config_close(config);
    return EXIT_OK;
}

pid_t cli_fork_dependent(void)
{
    pid_t parent = getpid();

    fflush(NULL);

    pid_t child = fork();

    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_FAILED);
    return child;
}
